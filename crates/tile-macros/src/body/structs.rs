//! Struct literals. For a struct that kernels can hold, one makes its run-time form.

use proc_macro2::{Delimiter, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{ExprStruct, Ident};

use super::Rewriter;
use super::patterns::names_variant;
use crate::syntax::{Ends, generated, support};

/// `(a, (b, c))`, which has no limit on its length.
fn nested(parts: impl DoubleEndedIterator<Item = TokenStream>) -> Option<TokenStream> {
    parts.rev().reduce(|rest, part| quote!((#part, #rest)))
}

impl Rewriter<'_> {
    /// `literal` rewritten, unless only its fields need that.
    pub(super) fn struct_literal(&mut self, literal: &ExprStruct) -> Option<TokenStream> {
        let ExprStruct { path, fields, rest, brace_token, .. } = literal;
        let is_complex = path.segments.last()?.ident == "Complex";
        if self.in_constant || fields.is_empty() || is_complex || names_variant(path) {
            return None;
        }
        let written: Vec<_> = fields.iter().map(|it| &it.expr).chain(rest.as_deref()).collect();
        let values: Vec<_> = written.iter().map(|value| self.expr(value)).collect();
        // These have the user's spans, so that rustc shows a wrong type at its value.
        let names: Vec<_> = (written.iter().enumerate())
            .map(|(at, value)| Ident::new(&format!("__tile_field{at}"), value.span()))
            .collect();
        let (values, held) =
            (nested(values.into_iter())?, nested(names.iter().map(|it| quote!(#it)))?);
        let members: Vec<_> = fields.iter().map(|field| &field.member).collect();
        let (ends, braces) = (Ends::of(literal), Ends(path.span(), brace_token.span.join()));
        let make = |values: &[TokenStream]| {
            let rest = values.get(members.len()).into_iter();
            let fields = braces.group(Delimiter::Brace, quote!(#(#members: #values,)* #(..#rest)*));
            quote!(#path #fields)
        };
        let (span, any) = (generated(path.span()), support(generated(path.span()), "any"));
        let witness = make(&vec![quote!(#any()); names.len()]);
        let plain = make(&names.iter().map(|it| quote!(#it)).collect::<Vec<_>>());
        let (base, probe) = (names.get(members.len()).into_iter(), support(span, "probe_result"));
        let arguments = quote_spanned!(span=>
            #values,
            |#held| #plain,
            |twin, fields, #held| {
                #(*twin = fields.give(#base);)*
                #(twin.#members = fields.give(#names);)*
            }
        );
        let value =
            super::operators::probed(&quote!(#probe(|| #witness)), "construct", ends, arguments);
        Some(self.at(literal, value))
    }
}
