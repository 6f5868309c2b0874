//! Branches. Their arms stay inline, between calls that open and close IR regions.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, ExprBinary, ExprIf, Stmt};

use super::Rewriter;
use super::jumps::{block_diverges, diverges};
use super::operators::{beside, is_literal};
use super::origin::{Cause, Origin, require_constant};
use super::scope::Region;
use crate::syntax::{Ends, bare, generated, hidden, hidden_at, support};

/// One side of a branch.
pub struct Arm {
    pub value: TokenStream,
    /// The literal that it consists of, which takes the other side's element type.
    pub literal: Option<Expr>,
    /// Whether it plainly never reaches its end, and so has no type.
    pub diverges: bool,
}

impl Arm {
    pub fn new(value: TokenStream) -> Arm {
        Arm { value, literal: None, diverges: false }
    }

    /// The arm, after `statements`.
    pub fn after(self, statements: TokenStream) -> Arm {
        let value = self.value;
        Arm { value: quote!({ #statements #value }), ..self }
    }
}

/// Rewrites an arm, once the branch around it is open.
pub type MakeArm<'a, 'b> = &'a dyn Fn(&mut Rewriter<'b>) -> Arm;

/// A branch's condition.
pub struct Test {
    pub keyword: Span,
    /// What the user wrote for it.
    pub ends: Ends,
    pub value: TokenStream,
    /// A further `bool`, without which the first arm is not even compiled.
    pub possible: Option<TokenStream>,
}

impl Test {
    pub fn new(keyword: Span, written: &impl ToTokens, value: TokenStream) -> Test {
        Test { keyword, ends: Ends::of(written), value, possible: None }
    }
}

impl<'b> Rewriter<'b> {
    pub(super) fn block(&mut self, block: &Block, prelude: &[TokenStream]) -> TokenStream {
        let statements = self.statements(block, Self::expr);
        quote_spanned!(generated(block.span())=> { #(#prelude)* #statements })
    }

    pub(super) fn block_arm(&mut self, block: &Block) -> Arm {
        let literal = match &block.stmts[..] {
            [Stmt::Expr(value, None)] if is_literal(value) => Some(value.clone()),
            _ => None,
        };
        Arm { value: self.block(block, &[]), literal, diverges: block_diverges(block) }
    }

    pub(super) fn arm(&mut self, expr: &Expr) -> Arm {
        match expr {
            Expr::Block(it) if it.label.is_none() => self.block_arm(&it.block),
            _ => {
                let literal = is_literal(expr).then(|| expr.clone());
                Arm { value: self.expr(expr), literal, diverges: diverges(expr) }
            }
        }
    }

    pub(super) fn if_else(&mut self, branch: &ExprIf) -> TokenStream {
        let ExprIf { if_token, cond, then_branch, else_branch, .. } = branch;
        let then = |this: &mut Self| this.block_arm(then_branch);
        let otherwise = |this: &mut Self| match else_branch {
            Some((_, arm)) => this.arm(arm),
            None => Arm::new(quote!({})),
        };
        let value = self.conditional(if_token.span, cond, [&then, &otherwise]).value;
        self.source.at(Ends::of(branch), Ends::of(cond), value)
    }

    /// A branch on `condition`, which may be a chain with `let`s in it.
    pub(super) fn conditional(
        &mut self,
        keyword: Span,
        condition: &Expr,
        [then, otherwise]: [MakeArm<'_, 'b>; 2],
    ) -> Arm {
        match condition {
            Expr::Let(it) => self.if_let(keyword, it, [then, otherwise]),
            Expr::Binary(both) if binds_names(condition) => {
                let rest =
                    |this: &mut Self| this.conditional(keyword, &both.right, [then, otherwise]);
                self.conditional(keyword, &both.left, [&rest, otherwise])
            }
            Expr::Binary(both) if matches!(both.op, BinOp::And(_)) => {
                // `CAUSAL && i > j` is a tile, yet with `CAUSAL` false its arm need not be compiled.
                let (value, possible) = (self.conjunction(condition), hidden("possible"));
                let test = Test {
                    possible: Some(quote!(#possible)),
                    ..Test::new(keyword, condition, value)
                };
                self.fork(test, [then, otherwise]).after(quote!(let mut #possible = true;))
            }
            _ => {
                let test = Test::new(keyword, condition, self.expr(condition));
                self.fork(test, [then, otherwise])
            }
        }
    }

    /// A chain of `&&`, which notes whether any part is a compile-time `false`.
    fn conjunction(&mut self, expr: &Expr) -> TokenStream {
        if let Expr::Binary(ExprBinary { left, op: BinOp::And(op), right, .. }) = bare(expr) {
            let test = Test::new(op.span(), bare(left), self.conjunction(left));
            let rest = |this: &mut Self| Arm::new(this.conjunction(right));
            let value = self.fork(test, [&rest, &|_| Arm::new(quote!(false))]).value;
            return self.at(expr, value);
        }
        let (ends, possible) = (Ends::of(bare(expr)), hidden("possible"));
        let value = ends.call("condition", self.expr(expr));
        ends.call("conjunct", quote!(#value, &mut #possible))
    }

    /// `a && b` is `if a { b } else { false }`.
    pub(super) fn short_circuit(&mut self, binary: &ExprBinary) -> TokenStream {
        let ExprBinary { left, op, right, .. } = binary;
        let test = Test::new(op.span(), bare(left), self.expr(left));
        let is_and = matches!(op, BinOp::And(_));
        let rest = |this: &mut Self| this.arm(right);
        let known = |_: &mut Self| Arm::new((!is_and).into_token_stream());
        let value = self.fork(test, if is_and { [&rest, &known] } else { [&known, &rest] }).value;
        self.at(binary, value)
    }

    /// The code for a branch.
    pub(super) fn fork(&mut self, test: Test, arms: [MakeArm<'_, 'b>; 2]) -> Arm {
        self.scope.open_region();
        let arms = arms.map(|make| {
            self.scope.open_guardable_region();
            let arm = make(self);
            (arm, self.scope.close_region())
        });
        let region = self.scope.close_region();
        let (keyword, ends, possible) = (test.keyword, test.ends, test.possible.clone());
        let (borrows, names) = (region.borrows(keyword), region.names());
        let condition = ends.call("condition", checked_condition(test, &region));
        let new = ends.call("Branch::new", quote!(#condition, #borrows, #names));
        let (state, span, variables) =
            (hidden_at("branch", keyword), generated(keyword), region.variables());
        let results = [hidden_at("then", keyword), hidden_at("otherwise", keyword)];
        let steps = run_arms(&state, &variables, possible, &arms, &results);
        let diverges = arms.iter().all(|(arm, _)| arm.diverges);
        let arguments = quote!(#state, #variables, #(#results),*);
        let finish = if region.jumps() {
            let outcome = Ends(span, span).call("Branch::finish_or_jump", arguments);
            self.resume(&region, outcome, diverges)
        } else {
            let finish = Ends(span, span).call("Branch::finish", arguments);
            if diverges { quote!(#finish; ::core::unreachable!()) } else { finish }
        };
        let value = quote_spanned!(span=> { let mut #state = #new; #steps #finish });
        Arm { value, literal: None, diverges }
    }
}

fn binds_names(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(both) => binds_names(&both.left) || binds_names(&both.right),
        _ => false,
    }
}

/// The condition, with an error if it is run-time and its arms change a constant.
fn checked_condition(test: Test, region: &Region) -> TokenStream {
    let Some((name, place)) = region.changed_constant() else { return test.value };
    let message =
        format!("`{name}` is `#[constant]`, so it cannot change under a run-time condition");
    let notes = [format!("to fix it, remove `#[constant]` from `{name}`, or test only constants")];
    let origin = Origin { text: "this_condition".into(), cause: Cause::Data, ends: test.ends };
    require_constant(test.value, place, &origin, [&message, "changed here"], &notes)
}

/// Statements that leave each arm's value in its name of `results`, if it ran to its end.
fn run_arms(
    state: &Ident,
    variables: &TokenStream,
    mut possible: Option<TokenStream>,
    arms: &[(Arm, Region); 2],
    results: &[Ident; 2],
) -> TokenStream {
    let span = state.span();
    let (mut steps, mut retyped) = (TokenStream::new(), TokenStream::new());
    for (at, enter) in ["then", "otherwise"].map(|it| Ident::new(it, span)).iter().enumerate() {
        let ((arm, region), (other, _)) = (&arms[at], &arms[1 - at]);
        let (result, other_result) = (&results[at], &results[1 - at]);
        // A literal and an arm that never ends get their type from the other arm, afterwards.
        let value = match (&arm.literal, &arm.value) {
            (Some(literal), _) if other.literal.is_none() && !other.diverges => {
                let probe = support(span, "probe_arm");
                let literal = beside(&quote!(#probe(&#other_result)), literal);
                retyped =
                    quote!(let #result = #result.and(::core::option::Option::Some(#literal)););
                quote!(())
            }
            (_, value) if arm.diverges => {
                let never = support(span, "never");
                retyped = quote!(let _ = #result; let #result = #never(&#other_result););
                quote_spanned!(span=> ::core::mem::drop::<()>({ #value; }))
            }
            (_, value) => value.clone(),
        };
        let value = super::jumps::guarded_arm(region, value);
        let possible = possible.take().into_iter();
        steps.extend(quote_spanned!(span=>
            let #result = if #state.#enter(#variables) #(&& #possible)* { #value } else { ::core::option::Option::None };
        ));
    }
    quote!(#steps #retyped)
}
