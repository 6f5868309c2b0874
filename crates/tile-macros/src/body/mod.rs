//! Rewrites a body into Rust that builds IR. Whatever needs no change stays as it was written.

mod arguments;
mod bindings;
mod branch;
mod calls;
mod habits;
mod jumps;
mod loops;
mod macros;
mod operators;
mod origin;
mod patterns;
mod places;
mod scope;
mod structs;
mod views;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, ExprForLoop, ExprLoop, ExprWhile, Item, Receiver, Stmt};

use self::jumps::Target;
use self::origin::Need;
use self::scope::{Access, Role, Scope, is_field_path};
use crate::source::Source;
use crate::syntax::{Ends, bare, take_attribute};
use crate::types::Types;

pub struct Rewriter<'a> {
    source: &'a Source,
    types: &'a Types,
    scope: Scope,
    /// What a jump from here can leave, outermost first.
    targets: Vec<Target>,
    /// Whether this is part of a value that must be known at compile time.
    in_constant: bool,
    /// Whether this is in a closure, the types of whose parameters rustc may not know yet.
    in_untyped_closure: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(source: &'a Source, types: &'a Types, receiver: Option<&Receiver>) -> Self {
        let mut scope = Scope::default();
        if let Some(receiver) = receiver {
            let role = match (&receiver.reference, receiver.mutability) {
                (Some(_), Some(_)) => Role::Reference,
                (None, Some(_)) => Role::Variable,
                (_, None) => Role::Value,
            };
            scope.bind(&receiver.self_token.into(), role, None);
        }
        Rewriter {
            source,
            types,
            scope,
            targets: Vec::new(),
            in_constant: false,
            in_untyped_closure: false,
        }
    }

    /// `expr` rewritten, where it needs no parentheses.
    fn expr(&mut self, expr: &Expr) -> TokenStream {
        self.operand(bare(expr))
    }

    /// `expr` rewritten, with its parentheses.
    fn operand(&mut self, expr: &Expr) -> TokenStream {
        let mut expr = expr.clone();
        self.visit_expr_mut(&mut expr);
        expr.into_token_stream()
    }

    /// `value` in place of `expr`, with its ops attributed to `expr`.
    fn at(&self, expr: &impl ToTokens, value: TokenStream) -> TokenStream {
        let ends = Ends::of(expr);
        self.source.at(ends, ends, value)
    }

    /// What to put in place of `expr`, unless only its parts need rewriting.
    fn replacement(&mut self, expr: &Expr) -> Option<TokenStream> {
        if let Some(error) = unsupported(expr).or_else(|| self.habit(expr)) {
            return Some(error);
        }
        match expr {
            Expr::Path(_) => self.scope.note(expr, Access::Read),
            // This uses a part of the variable, and not the whole.
            Expr::Field(_) if is_field_path(expr) => {
                self.scope.note(expr, Access::Read);
                return Some(expr.to_token_stream());
            }
            Expr::Reference(it) if it.mutability.is_some() => {
                self.scope.note(&it.expr, Access::Write)
            }
            _ => {}
        }
        if self.is_constant(expr) {
            return None;
        }
        Some(match expr {
            Expr::Array(array) => self.array(array)?,
            Expr::Assign(assign) => self.assign(assign),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Call(call) => self.call(call),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Closure(closure) => self.closure(closure, false),
            Expr::Block(block) => self.labelled_block(block, block.label.as_ref()?),
            Expr::Break(jump) => self.break_out(jump),
            Expr::Continue(jump) => self.next_iteration(jump),
            Expr::Return(jump) => self.early_return(jump),
            Expr::ForLoop(ExprForLoop { attrs, .. })
            | Expr::While(ExprWhile { attrs, .. })
            | Expr::Loop(ExprLoop { attrs, .. }) => {
                self.any_loop(expr, take_attribute(&mut attrs.clone(), "unroll"))?
            }
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Match(cases) => self.match_arms(cases),
            Expr::If(branch) => self.if_else(branch),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Range(range) if self.origin(expr).is_some() => {
                self.constant_range(range, Need::Range)
            }
            Expr::Struct(literal) => self.struct_literal(literal)?,
            Expr::Unary(unary) => self.unary(unary)?,
            _ => return None,
        })
    }

    /// The statements of `block` rewritten, with its value passed through `finish`.
    fn statements(
        &mut self,
        block: &Block,
        finish: impl Fn(&mut Self, &Expr) -> TokenStream,
    ) -> TokenStream {
        let outer = self.scope.depth();
        let mut output = TokenStream::new();
        for (at, statement) in block.stmts.iter().enumerate() {
            let is_last = at + 1 == block.stmts.len();
            output.extend(match statement {
                Stmt::Local(local) => self.local(local),
                Stmt::Item(Item::Macro(item)) => macros::unsupported(&item.mac),
                Stmt::Item(item) => item.to_token_stream(),
                Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) => {
                    let call = syn::ExprMacro { attrs: attrs.clone(), mac: mac.clone() }.into();
                    self.statement(&call, semi_token.is_none() && is_last, &finish)
                }
                Stmt::Expr(expr, semicolon) => {
                    self.statement(expr, semicolon.is_none() && is_last, &finish)
                }
            });
        }
        self.scope.leave(outer);
        output
    }

    fn statement(
        &mut self,
        expr: &Expr,
        is_value: bool,
        finish: &impl Fn(&mut Self, &Expr) -> TokenStream,
    ) -> TokenStream {
        if is_value {
            return self.attributed(expr, finish);
        }
        let value = self.attributed(expr, &Self::expr);
        let discard = calls::is_atomic_update(expr).then(|| quote!(let _ =));
        quote!(#discard #value;)
    }

    /// A statement's attributes stay in front of whatever it becomes.
    fn attributed(
        &mut self,
        expr: &Expr,
        rewrite: &impl Fn(&mut Self, &Expr) -> TokenStream,
    ) -> TokenStream {
        let split = |input: ParseStream| {
            let attributes = input.call(Attribute::parse_outer)?;
            let rest = if attributes.is_empty() {
                Expr::Verbatim(input.parse()?)
            } else {
                input.parse()?
            };
            Ok((attributes, rest))
        };
        let Some((mut attributes, rest)) =
            split.parse2(expr.to_token_stream()).ok().filter(|(found, _)| !found.is_empty())
        else {
            return rewrite(self, expr);
        };
        let unroll = take_attribute(&mut attributes, "unroll");
        let value = if take_attribute(&mut attributes, "constant") {
            Ends::of(expr).error(
                "`#[constant]` goes on a parameter, a `let` or a `#[tile_fn]`",
                "remove it: an `if` on a constant is decided at compile time, and so is a loop marked `#[unroll]`",
            )
        } else if unroll && !matches!(rest, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_)) {
            Ends::of(expr).error("`#[unroll]` goes on a loop", "remove it")
        } else {
            // A loop reads its own attribute.
            rewrite(self, if unroll { expr } else { &rest })
        };
        quote!(#(#attributes)* { #value })
    }
}

impl VisitMut for Rewriter<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match (self.replacement(expr), expr) {
            (Some(tokens), expr) => *expr = Expr::Verbatim(tokens),
            (None, Expr::Const(_)) => {}
            (None, Expr::Repeat(repeat)) => self.visit_expr_mut(&mut repeat.expr),
            (None, expr) => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let statements = self.statements(block, Self::expr);
        block.stmts = vec![Stmt::Expr(Expr::Verbatim(statements), None)];
    }

    // The expressions in types and paths are rustc's own constants.
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_path_mut(&mut self, _: &mut syn::Path) {}
}

/// The error for syntax that kernels do not have.
fn unsupported(expr: &Expr) -> Option<TokenStream> {
    let (what, fix) = match expr {
        Expr::Try(it) => {
            return Some(refuse(
                &it.question_token,
                "`?`",
                "a kernel cannot fail: check this before the launch",
            ));
        }
        Expr::Await(it) => {
            return Some(refuse(&it.await_token, "`await`", "do this before the launch"));
        }
        Expr::Async(_) | Expr::Yield(_) | Expr::TryBlock(_) => {
            ("this kind of block", "do this before the launch")
        }
        Expr::Unsafe(_) | Expr::RawAddr(_) => {
            ("unsafe code", "use `load` and `store`, which never leave the tensor")
        }
        _ => return None,
    };
    let keyword = Ends::of(expr).0;
    Some(Ends(keyword, keyword).error(&format!("{what} is not supported in a kernel"), fix))
}

fn refuse(syntax: &impl ToTokens, what: &str, fix: &str) -> TokenStream {
    Ends::of(syntax).error(&format!("{what} is not supported in a kernel"), fix)
}
