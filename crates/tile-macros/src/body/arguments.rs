//! The arguments of a function that may be plain Rust, passed so that rustc can say what is wrong
//! if it is.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprCall, UnOp};

use super::Rewriter;
use super::operators::stand_in;
use super::scope::{Role, root_name};
use crate::syntax::{Ends, bare, callee};

/// Whether `expr` is a place that can be named twice, which a `&mut` must be to be reborrowed.
fn is_place(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Field(it) => is_place(&it.base),
        Expr::Unary(it) => matches!(it.op, UnOp::Deref(_)) && is_place(&it.expr),
        Expr::Index(it) => is_place(&it.expr) && matches!(*it.index, Expr::Lit(_) | Expr::Path(_)),
        other => matches!(other, Expr::Path(_)),
    }
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), name),
        token => matches!(token, TokenTree::Ident(it) if it == *name),
    })
}

impl Rewriter<'_> {
    /// Whether `call` is of a function, and not of a closure, a variant or a tuple struct.
    pub(super) fn may_be_plain(&self, call: &ExprCall) -> bool {
        callee(call).is_some_and(|it| !it.ident.to_string().starts_with(char::is_uppercase))
            && self.scope.root(&call.func).is_none()
    }

    pub(super) fn plain_arguments(&mut self, call: &ExprCall) -> TokenStream {
        let each = call.args.iter().enumerate().map(|(at, expr)| {
            // In `f(y, y.dim(0))`, Rust borrows `y` mutably only after the last argument.
            let role = self.scope.root(expr).map(|binding| binding.role);
            let lent =
                root_name(expr).filter(|_| !matches!(role, Some(Role::Fixed | Role::Variable)));
            let mut later = call.args.iter().skip(at + 1);
            match lent.is_some_and(|name| later.any(|it| mentions(it.to_token_stream(), name))) {
                true => self.expr(expr),
                false => self.passed(expr, Ends::of(&call.func)),
            }
        });
        quote!(#(#each),*)
    }

    /// `expr` rewritten, with an error at `function` if that takes a constant and `expr` is not one.
    fn passed(&mut self, expr: &Expr, function: Ends) -> TokenStream {
        let (value, ends) = (self.expr(expr), Ends::of(bare(expr)));
        let is_computed = match bare(expr) {
            Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)),
            it => {
                matches!(it, Expr::Binary(_) | Expr::Call(_) | Expr::Cast(_) | Expr::MethodCall(_))
            }
        };
        if self.is_constant(expr) || !is_computed && !is_place(expr) {
            return value;
        }
        let (parameter, held) = (stand_in("parameter", expr), stand_in("argument", expr));
        let new = ends.call("parameter", TokenStream::new());
        let (subject, pattern, value) = match is_computed {
            true => (quote!(#new, #value), quote!(#parameter, #held), quote!(#held)),
            false => (quote!(#new,), quote!(#parameter,), value),
        };
        // Every argument has the same spans here, for rustc to see that their errors are one.
        let blamed = function.group(Delimiter::Parenthesis, TokenStream::new());
        let (method, arguments) = (Ident::new("argument", ends.1), quote!(#value, #blamed));
        let arguments = ends.group(Delimiter::Parenthesis, arguments);
        let passed = quote_spanned!(ends.0=> #parameter.beside(&#value).#method #arguments);
        let given = ends.call("given", quote!(#parameter, #passed));
        let arms = ends.group(Delimiter::Brace, quote_spanned!(ends.0=> (#pattern) => #given));
        quote_spanned!(ends.0=> match (#subject) #arms)
    }
}
