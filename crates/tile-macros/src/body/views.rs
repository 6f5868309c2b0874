//! Views of tensors, which a kernel can name and use as it does its tensor parameters.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ExprArray, ExprRange, Pat, PatIdent};

use super::Rewriter;
use super::scope::Role;
use crate::syntax::{Ends, bare};

/// The methods that give a view of a tensor. Each has a twin that ends in `_mut`.
const VIEWS: &[&str] = &["slice", "index_axis", "permute", "flip", "reshape"];

/// The methods of an optional tensor that leave it the tensor that it was.
pub(super) const LOANS: &[&str] = &["as_deref", "as_deref_mut", "is_some", "is_none"];

impl Rewriter<'_> {
    /// Whether `expr` is plainly a tensor, or a view of one.
    pub(super) fn is_tensor(&self, expr: &Expr) -> bool {
        match bare(expr) {
            Expr::MethodCall(call) => {
                VIEWS.contains(&call.method.to_string().trim_end_matches("_mut"))
                    && self.is_tensor(&call.receiver)
            }
            Expr::Path(_) => self.scope.root(expr).is_some_and(|it| it.role == Role::Tensor),
            _ => false,
        }
    }

    /// `let pattern = view;`. The name cannot be `mut`, since a tensor is chosen at compile time.
    pub(super) fn bind_view(&mut self, pattern: &Pat, view: TokenStream) -> TokenStream {
        let (mut pattern, mut error) = (pattern.clone(), None);
        if let Pat::Ident(PatIdent { mutability, .. }) = &mut pattern {
            let fix = "remove `mut`: a writable view is a `&mut` already, so it can store, and goes to a helper as it is";
            error = mutability.take().map(|it| Ends::of(&it).error("a view cannot be `mut`", fix));
        }
        let (pattern, _) = self.declare(&pattern, Role::Tensor, &|_| None);
        quote!(#error let #pattern = #view;)
    }

    /// A list of ranges, each brought to one type whatever its form and its bounds' stages.
    pub(super) fn ranges(&mut self, list: &ExprArray) -> TokenStream {
        let ranges = list.elems.iter().map(|item| {
            let Expr::Range(ExprRange { start, limits, end, .. }) = bare(item) else {
                let fix = "write `a..b`, `a..`, `..b` or `..`; `index_axis` takes one index";
                return Ends::of(item).error("a slice needs a range for each axis", fix);
            };
            let [start, end] = [start, end]
                .map(|bound| bound.as_ref().map(|it| Ends::of(it).call("index", self.expr(it))));
            Ends::of(item).call("bounds", quote!(#start #limits #end))
        });
        quote_spanned!(list.bracket_token.span.join()=> [#(#ranges),*])
    }
}
