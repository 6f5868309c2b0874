//! Rewrites a body into Rust that builds IR. Whatever needs no change stays as it was written.

mod bindings;
mod calls;
mod control;
mod operators;
mod origin;
mod scope;
mod views;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, Item, Receiver, Stmt};

use self::scope::{Access, Role, Scope};
use crate::source::Source;
use crate::syntax::{Ends, bare, take_attribute};
use crate::types::Types;

pub struct Rewriter<'a> {
    source: &'a Source,
    types: &'a Types,
    scope: Scope,
}

impl<'a> Rewriter<'a> {
    pub fn new(source: &'a Source, types: &'a Types, receiver: Option<&Receiver>) -> Self {
        let mut scope = Scope::default();
        if let Some(receiver) = receiver {
            scope.bind(&receiver.self_token.into(), Role::Value, None);
        }
        Rewriter { source, types, scope }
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
        if let Some(error) = unsupported(expr) {
            return Some(error);
        }
        match expr {
            Expr::Path(_) => self.scope.note(expr, Access::Read),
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
            Expr::ForLoop(repeat) if take_attribute(&mut repeat.attrs.clone(), "unroll") => {
                self.unrolled_loop(repeat)
            }
            Expr::ForLoop(repeat) => self.for_loop(repeat),
            Expr::If(branch) => self.if_else(branch),
            Expr::MethodCall(call) => self.method_call(call),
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
            output.extend(match statement {
                Stmt::Local(local) => self.local(local),
                Stmt::Item(Item::Macro(item)) => macro_error(&item.mac),
                Stmt::Item(item) => item.to_token_stream(),
                Stmt::Macro(it) => macro_error(&it.mac),
                Stmt::Expr(expr, None) if at + 1 == block.stmts.len() => {
                    self.attributed(expr, &finish)
                }
                Stmt::Expr(expr, semicolon) => {
                    let (value, semicolon) =
                        (self.attributed(expr, &Self::expr), semicolon.unwrap_or_default());
                    quote!(#value #semicolon)
                }
            });
        }
        self.scope.leave(outer);
        output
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
        let Some((mut attributes, mut rest)) =
            split.parse2(expr.to_token_stream()).ok().filter(|(found, _)| !found.is_empty())
        else {
            return rewrite(self, expr);
        };
        let unroll = take_attribute(&mut attributes, "unroll");
        let value = match &mut rest {
            _ if take_attribute(&mut attributes, "constant") => Ends::of(expr).error(
                "`#[constant]` goes on a parameter, a `let` or a `#[tile_fn]`",
                "remove it: an `if` on a constant is decided at compile time, and so is a `for` marked `#[unroll]`",
            ),
            Expr::ForLoop(repeat) if unroll => self.unrolled_loop(repeat),
            _ if unroll => Ends::of(expr).error("`#[unroll]` goes on a `for` loop", "remove it"),
            _ => rewrite(self, &rest),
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
    let counted = "write `for i in 0..n`, with an `if` inside to skip iterations";
    let (what, fix) = match expr {
        Expr::While(_) => ("`while`", counted),
        Expr::Loop(_) => ("`loop`", counted),
        Expr::Break(_) => {
            ("`break`", "keep a `let mut done`, and put the loop's body under `if !done`")
        }
        Expr::Continue(_) => ("`continue`", "put the rest of the loop's body under an `if`"),
        Expr::Return(_) => {
            ("`return`", "put the rest under an `if`, and give a result as the last expression")
        }
        Expr::Match(_) => {
            ("`match`", "write `if` and `else if`, or match on a constant in a plain Rust function")
        }
        Expr::Let(_) => {
            ("`if let`", "take a constant apart in a plain Rust function, and call that")
        }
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
        Expr::Macro(it) => return Some(macro_error(&it.mac)),
        _ => return None,
    };
    let keyword = Ends::of(expr).0;
    Some(Ends(keyword, keyword).error(&format!("{what} is not supported in a kernel"), fix))
}

fn refuse(syntax: &impl ToTokens, what: &str, fix: &str) -> TokenStream {
    Ends::of(syntax).error(&format!("{what} is not supported in a kernel"), fix)
}

fn macro_error(call: &syn::Macro) -> TokenStream {
    let name = call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    let fix = match name.as_str() {
        "print" | "println" | "eprintln" | "dbg" => {
            "store the value in a tensor, and print that on the host"
        }
        "assert" | "assert_eq" | "assert_ne" | "panic" => {
            "check const generics with `const { assert!(..) }`, and anything else before the launch"
        }
        "vec" => "write an array, `[a, b]`",
        _ => "call a `#[tile_fn]`, or a plain Rust function of constants",
    };
    refuse(&call.path, &format!("the macro `{name}!`"), fix)
}
