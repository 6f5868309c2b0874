//! Assignments, and the places that they write.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprAssign, ExprBinary, Token};

use super::Rewriter;
use super::operators::{beside, is_literal, probe, stand_in};
use super::scope::{Access, Role, is_field_path};
use crate::syntax::{Ends, bare, generated};

/// The left of an assignment.
struct Place {
    written: TokenStream,
    /// A place of the same type, which can be named without doing anything.
    like: TokenStream,
}

impl Rewriter<'_> {
    pub(super) fn assign(&mut self, assign: &ExprAssign) -> TokenStream {
        let ExprAssign { left, eq_token, right, .. } = assign;
        let value = self.assigned(left, right);
        let place = self.assignee(left);
        self.at(assign, quote_spanned!(generated(assign.span())=> { #place #eq_token #value; }))
    }

    /// `value` rewritten, with the type and the stage of the place that it goes to.
    fn assigned(&mut self, place: &Expr, value: &Expr) -> TokenStream {
        if let (Expr::Tuple(places), Expr::Tuple(values)) = (bare(place), bare(value))
            && places.elems.len() == values.elems.len()
        {
            let parts =
                places.elems.iter().zip(&values.elems).map(|(to, it)| self.assigned(to, it));
            return quote_spanned!(values.span()=> (#(#parts,)*));
        }
        let rewritten = if is_literal(value) && self.scope.root(place).is_some() {
            beside(&probe(&self.place(place).like), value)
        } else {
            self.expr(value)
        };
        if self.is_run_time_place(place) {
            Ends::of(value).call("run_time", rewritten)
        } else {
            rewritten
        }
    }

    fn is_run_time_place(&self, place: &Expr) -> bool {
        match bare(place) {
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter().any(|part| self.is_run_time_place(part))
            }
            _ => match self.scope.root(place).map(|binding| binding.role) {
                // A variable that is not `mut` can be written only through.
                Some(Role::Value) => !matches!(bare(place), Expr::Path(_)),
                role => !matches!(role, None | Some(Role::Constant)),
            },
        }
    }

    /// The left of `=` rewritten.
    fn assignee(&mut self, expr: &Expr) -> TokenStream {
        let mut parts = |parts: &Punctuated<Expr, Token![,]>| {
            let places = parts.iter().map(|it| self.assignee(it));
            quote!(#(#places,)*)
        };
        match bare(expr) {
            Expr::Tuple(tuple) => {
                let places = parts(&tuple.elems);
                quote_spanned!(tuple.span()=> (#places))
            }
            Expr::Array(array) => {
                let places = parts(&array.elems);
                quote_spanned!(array.span()=> [#places])
            }
            place => {
                self.scope.note(place, Access::Write);
                self.place(place).written
            }
        }
    }

    /// An index that may be a run-time value goes through `Position`, which can write to it.
    fn place(&mut self, expr: &Expr) -> Place {
        let is_tensor = self.scope.root(expr).is_some_and(|it| it.role == Role::Tensor);
        match expr {
            Expr::Field(field) if !is_field_path(expr) => {
                let (Place { written, like }, member) = (self.place(&field.base), &field.member);
                Place { written: quote!(#written.#member), like: quote!(#like.#member) }
            }
            Expr::Index(item) => {
                let (Place { written, like }, index) =
                    (self.place(&item.expr), self.expr(&item.index));
                let (ends, span) = (Ends::of(&item.index), item.bracket_token.span.join());
                if is_tensor || self.is_constant(&item.index) {
                    let index = quote_spanned!(span=> [#index]);
                    return Place { written: quote!(#written #index), like: quote!(#like #index) };
                }
                let slot =
                    ends.call("Position::slot", quote_spanned!(span=> #index, &mut #written[..]));
                let written = quote_spanned!(generated(span)=> (*#slot));
                Place { written, like: quote_spanned!(span=> #like[0]) }
            }
            _ => {
                let written = self.operand(expr);
                Place { like: written.clone(), written }
            }
        }
    }

    /// The right side comes first, as it does for Rust's numbers, so it may itself use the place.
    pub(super) fn compound_assign(&mut self, binary: &ExprBinary) -> TokenStream {
        let ExprBinary { left, op, right, .. } = binary;
        let (name, mut value) = (stand_in("right", right), self.expr(right));
        self.scope.note(left, Access::Write);
        let Place { written, like } = self.place(left);
        if is_literal(right) {
            value = beside(&probe(&like), right);
        }
        quote!(match (#value,) { (#name,) => { #written #op #name; } })
    }
}
