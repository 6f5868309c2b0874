//! Branches and loops. Their bodies stay inline, between calls that open and close IR regions.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, ExprBinary, ExprForLoop, ExprIf, ExprRange, RangeLimits, Stmt};

use super::Rewriter;
use super::operators::{beside, is_literal};
use super::origin::{Cause, Need, Origin, require_constant};
use super::scope::{Region, Role};
use crate::syntax::{Ends, bare, generated, hidden_at, support};

/// One side of a branch.
struct Arm<'a> {
    value: TokenStream,
    /// The literal that it consists of, which takes the other side's element type.
    literal: Option<&'a Expr>,
}

impl Arm<'_> {
    fn new(value: TokenStream) -> Self {
        Arm { value, literal: None }
    }
}

impl Rewriter<'_> {
    fn block(&mut self, block: &Block, prelude: &[TokenStream]) -> TokenStream {
        let statements = self.statements(block, Self::expr);
        quote_spanned!(generated(block.span())=> { #(#prelude)* #statements })
    }

    fn arm<'a>(&mut self, block: &'a Block) -> Arm<'a> {
        let literal = match &block.stmts[..] {
            [Stmt::Expr(value, None)] if is_literal(value) => Some(value),
            _ => None,
        };
        Arm { value: self.block(block, &[]), literal }
    }

    pub(super) fn if_else(&mut self, branch: &ExprIf) -> TokenStream {
        let ExprIf { if_token, cond, then_branch, else_branch, .. } = branch;
        let condition = self.expr(cond);
        if binds_names(cond) {
            // The arms would not find those names.
            return condition;
        }
        self.scope.open_region();
        let then = self.arm(then_branch);
        let otherwise = match else_branch.as_ref().map(|(_, arm)| &**arm) {
            Some(Expr::Block(arm)) => self.arm(&arm.block),
            Some(arm) => Arm::new(self.expr(arm)),
            None => Arm::new(quote!({})),
        };
        let region = self.scope.close_region();
        let ends = Ends::of(branch);
        let value = fork(if_token.span, (cond, condition), &region, [then, otherwise]);
        self.source.at(ends, Ends::of(cond), value)
    }

    /// `a && b` is `if a { b } else { false }`.
    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> TokenStream {
        let ExprBinary { left, op, right, .. } = binary;
        let condition = self.expr(left);
        self.scope.open_region();
        let rest = Arm::new(self.expr(right));
        let region = self.scope.close_region();
        let arms = match op {
            BinOp::And(_) => [rest, Arm::new(quote!(false))],
            _ => [Arm::new(quote!(true)), rest],
        };
        self.at(binary, fork(op.span(), (left, condition), &region, arms))
    }

    pub(super) fn for_loop(&mut self, repeat: &ExprForLoop) -> TokenStream {
        let ExprForLoop { for_token, pat, expr, body, .. } = repeat;
        let Expr::Range(ExprRange { start: Some(start), limits, end: Some(end), .. }) = bare(expr)
        else {
            let fix = "count with `for i in 0..n` and compute from `i`, or mark the loop `#[unroll]` to go through constants";
            return Ends::of(expr)
                .error("a run-time loop needs a range `start..end` or `start..=end`", fix);
        };
        let bounds = self.operands(&[start, end]);
        let outer = self.scope.depth();
        self.scope.open_region();
        let origin = |name: &Ident| Some(Origin::new(Cause::Counter, name));
        let (pattern, prelude) = self.declare(pat, Role::Fixed, &origin);
        let body = self.block(body, &prelude);
        let region = self.scope.close_region();
        self.scope.leave(outer);
        if let Some((name, place)) = region.changed_constant() {
            let problem =
                format!("`{name}` is `#[constant]`, so it cannot change in a run-time loop");
            return place.error(&problem, "remove `#[constant]`, or mark the loop `#[unroll]`");
        }

        let (values, inclusive) = (&bounds.values, matches!(limits, RangeLimits::Closed(_)));
        let (borrows, names) = (region.borrows(for_token.span), region.names());
        let new =
            Ends::of(expr).call("Loop::new", quote!(#(#values,)* #inclusive, #borrows, #names));
        let (new, state, variables) =
            (bounds.around(new), hidden_at("loop", for_token.span), region.variables());
        let value = quote_spanned!(generated(for_token.span)=> {
            let mut #state = #new;
            while let ::core::option::Option::Some(#pattern) = #state.next(#variables) #body
        });
        self.source.at(Ends::of(repeat), header(repeat), value)
    }

    pub(super) fn unrolled_loop(&mut self, repeat: &ExprForLoop) -> TokenStream {
        let ExprForLoop { for_token, pat, in_token, expr, body, .. } = repeat;
        let items = match bare(expr) {
            Expr::Range(ExprRange { start, limits, end, .. }) => {
                let [start, end] = [start, end].map(|bound| {
                    bound.as_ref().map(|bound| self.constant(bound, Need::UnrolledLoop))
                });
                quote!(#start #limits #end)
            }
            items => self.expr(items),
        };
        let (outer, origin) = (self.scope.depth(), self.origin(expr));
        let (pattern, prelude) = self.declare(pat, Role::Value, &|_| origin.clone());
        let body = self.block(body, &prelude);
        self.scope.leave(outer);
        let items = Ends::of(expr).call("unroll", items);
        let value = quote!(#for_token #pattern #in_token #items #body);
        self.source.at(Ends::of(repeat), header(repeat), value)
    }
}

fn header(repeat: &ExprForLoop) -> Ends {
    Ends(repeat.for_token.span, Ends::of(&repeat.expr).1)
}

fn binds_names(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(both) => binds_names(&both.left) || binds_names(&both.right),
        _ => false,
    }
}

/// The code for a branch, given its condition as written and as rewritten.
fn fork(
    keyword: Span,
    (written, mut condition): (&Expr, TokenStream),
    region: &Region,
    arms: [Arm<'_>; 2],
) -> TokenStream {
    if let Some((name, place)) = region.changed_constant() {
        let message =
            format!("`{name}` is `#[constant]`, so it cannot change under a run-time condition");
        let notes =
            [format!("to fix it, remove `#[constant]` from `{name}`, or test only constants")];
        let origin = Origin { text: "this_condition".into(), ..Origin::new(Cause::Data, written) };
        condition = require_constant(condition, place, &origin, [&message, "changed here"], &notes);
    }
    let (borrows, names, variables) = (region.borrows(keyword), region.names(), region.variables());
    let condition = Ends::of(written).call("condition", condition);
    let new = Ends::of(written).call("Branch::new", quote!(#condition, #borrows, #names));
    let (state, span) = (hidden_at("branch", keyword), generated(keyword));
    let results = [hidden_at("then", keyword), hidden_at("otherwise", keyword)];
    let (mut steps, mut literals) = (TokenStream::new(), TokenStream::new());
    for (at, enter) in ["then", "otherwise"].map(|it| Ident::new(it, span)).into_iter().enumerate()
    {
        let (result, mut value) = (&results[at], arms[at].value.clone());
        if let (Some(literal), None) = (arms[at].literal, arms[1 - at].literal) {
            // Its type is known only after the other arm.
            let (probe, other) = (support(span, "probe_arm"), &results[1 - at]);
            let literal = beside(&quote!(#probe(&#other)), literal);
            literals = quote!(let #result = #result.and(::core::option::Option::Some(#literal)););
            value = quote!(());
        }
        steps.extend(quote_spanned!(span=>
            let #result = if #state.#enter(#variables) {
                ::core::option::Option::Some(#value)
            } else {
                ::core::option::Option::None
            };
        ));
    }
    let finish = Ends(span, span).call("Branch::finish", quote!(#state, #variables, #(#results),*));
    quote_spanned!(span=> { let mut #state = #new; #steps #literals #finish })
}
