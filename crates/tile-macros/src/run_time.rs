//! `#[derive(RunTime)]`: lets a struct of tiles cross branches, loops and calls.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Field, parse_quote_spanned};

use crate::syntax::Ends;
use crate::types::is_native;

pub fn derive(item: DeriveInput) -> TokenStream {
    let Data::Struct(data) = &item.data else {
        let fix = "hold an integer tag in a tile, or keep the enum `#[constant]`";
        return Ends::of(&item.ident).error("only a struct can be a run-time value", fix);
    };
    if let Some(Field { ty, .. }) = data.fields.iter().find(|field| is_native(&field.ty)) {
        let fix = format!(
            "write `Tile<{}>`; or, if every field is a number, derive `Element` instead",
            quote!(#ty)
        );
        return Ends::of(ty).error("each field of a run-time struct holds tiles", &fix);
    }
    let (name, support) = (&item.ident, quote!(::tile_kernel::__private));
    let mut generics = item.generics.clone();
    for Field { ty, .. } in &data.fields {
        let bound = parse_quote_spanned!(ty.span()=> #ty: ::tile_kernel::__private::Flatten);
        generics.make_where_clause().predicates.push(bound);
    }
    let (generics, arguments, bounds) = generics.split_for_impl();
    let members: Vec<_> = data.fields.members().collect();
    quote! {
        impl #generics #support::Flatten for #name #arguments #bounds {
            fn visit(&mut self, visit: &mut dyn ::core::ops::FnMut(&mut #support::Handle)) {
                #(#support::Flatten::visit(&mut self.#members, visit);)*
            }

            fn look(&self, look: &mut dyn ::core::ops::FnMut(#support::Handle)) {
                #(#support::Flatten::look(&self.#members, look);)*
            }

            fn poisoned() -> Self {
                #name { #(#members: #support::Flatten::poisoned()),* }
            }
        }

        #[diagnostic::do_not_recommend]
        impl #generics ::tile_kernel::RunTime for #name #arguments #bounds {
            type Traced = Self;

            fn into_run_time(self) -> Self { self }
        }

        impl #generics ::tile_kernel::MapTiles for #name #arguments #bounds {}
    }
}
