//! `#[derive(Element)]`: a struct's layout for the runtime, and its twin with a tile in each field.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Field, Fields, Generics, Ident, WherePredicate, parse_quote,
};

use crate::syntax::Ends;

pub fn derive(item: DeriveInput) -> TokenStream {
    let fields = match fields_of(&item) {
        Ok(fields) => fields,
        Err(error) => return error,
    };
    let generics = bounded(&item.generics, fields);
    // A generic struct is an element for just those arguments that make its fields so.
    let checks = fields.iter().filter(|_| item.generics.params.is_empty()).map(|Field { ty, .. }| {
        quote_spanned!(ty.span()=> let _ = ::tile_kernel::__private::is_field::<#ty>;)
    });
    let twin = format_ident!("{}Tiles", item.ident);
    let declaration = declare_twin(&item, &twin, &generics, fields);
    let implementations = implement(&item.ident, &twin, &generics, fields);
    quote! {
        #declaration

        #[allow(private_bounds)]
        const _: () = { #(#checks)* #implementations };
    }
}

/// `generics`, with the bound that each field is an element. The idle lifetime makes rustc assume a
/// bound that it can see to be false, so such a field gives one error and not one for each item.
fn bounded(generics: &Generics, fields: &Fields) -> Generics {
    let mut generics = generics.clone();
    let bounds = fields.iter().map(|Field { ty, .. }| -> WherePredicate {
        parse_quote!(for<'__idle> #ty: ::tile_kernel::__private::Field)
    });
    generics.make_where_clause().predicates.extend(bounds);
    for param in generics.type_params_mut() {
        param.bounds.push(parse_quote!(::tile_kernel::__private::HostElement));
    }
    generics
}

fn fields_of(item: &DeriveInput) -> Result<&Fields, TokenStream> {
    let (problem, fix) = match &item.data {
        Data::Enum(_) | Data::Union(_) => (
            "only a struct can be an element",
            "store an integer tag, with a field for each variant's data",
        ),
        Data::Struct(it) if it.fields.is_empty() => ("an element needs a field", "give it one"),
        Data::Struct(_) if item.attrs.iter().any(is_packed) => {
            ("devices cannot reach the unaligned fields of a packed struct", "remove `packed`")
        }
        Data::Struct(it) => return Ok(&it.fields),
    };
    Err(Ends::of(&item.ident).error(problem, fix))
}

fn is_packed(attribute: &Attribute) -> bool {
    let syn::Meta::List(list) = &attribute.meta else { return false };
    let is_packed = |token| matches!(token, proc_macro2::TokenTree::Ident(it) if it == "packed");
    list.path.is_ident("repr") && list.tokens.clone().into_iter().any(is_packed)
}

fn declare_twin(
    item: &DeriveInput,
    twin: &Ident,
    generics: &Generics,
    fields: &Fields,
) -> TokenStream {
    let each = fields.iter().map(|Field { attrs, vis, ident, colon_token, ty, .. }| {
        let docs = attrs.iter().filter(|it| it.path().is_ident("doc"));
        let tiles = quote_spanned!(ty.span()=> <#ty as ::tile_kernel::__private::Field>::Tiles);
        quote!(#(#docs)* #vis #ident #colon_token #tiles)
    });
    let (vis, bounds) = (&item.vis, &generics.where_clause);
    let body = match fields {
        Fields::Named(_) => quote!(#bounds { #(#each),* }),
        _ => quote!((#(#each),*) #bounds;),
    };
    let doc = format!("What [`{}`] is in a kernel: each field is a tile.", item.ident);
    quote! {
        #[doc = #doc]
        #[allow(dead_code, private_bounds)]
        #vis struct #twin #generics #body
    }
}

fn implement(name: &Ident, twin: &Ident, generics: &Generics, fields: &Fields) -> TokenStream {
    let (generics, arguments, bounds) = generics.split_for_impl();
    let (host, tiles) = (quote!(#name #arguments), quote!(#twin #arguments));
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let (root, support) = (quote!(::tile_kernel), quote!(::tile_kernel::__private));
    let converted =
        quote!(#twin { #(#members: <#types as #support::Field>::into_tiles(self.#members)),* });
    let conversions = [(&host, converted), (&tiles, quote!(self))].map(|(ty, value)| {
        quote! {
            #[diagnostic::do_not_recommend]
            impl #generics #root::RunTime for #ty #bounds {
                type Traced = #tiles;

                fn into_run_time(self) -> #tiles { #value }
            }

            #[diagnostic::do_not_recommend]
            impl #generics #root::IntoTile<#host> for #ty #bounds {
                fn into_tile(self) -> #tiles { #root::RunTime::into_run_time(self) }
            }
        }
    });
    // The `unsafe impl` is sound: the compiler gives the size and the offsets, and aligns each
    // field of a struct that is not packed.
    quote! {
        #(#conversions)*

        unsafe impl #generics #support::HostElement for #host #bounds {
            const TYPE: &'static #support::ElementType = &#support::ElementType::Compound {
                size: ::core::mem::size_of::<Self>(),
                parts: &[#((
                    ::core::mem::offset_of!(Self, #members),
                    <#types as #support::HostElement>::TYPE,
                )),*],
            };
        }

        #[diagnostic::do_not_recommend]
        impl #generics #root::Element for #host #bounds {
            type Tiles = #tiles;
        }

        impl #generics #root::Tiles for #tiles #bounds {
            type Element = #host;
        }

        impl #generics #root::MapTiles for #tiles #bounds {}

        impl #generics ::core::marker::Copy for #tiles #bounds {}

        impl #generics ::core::clone::Clone for #tiles #bounds {
            fn clone(&self) -> Self { *self }
        }

        impl #generics #support::Flatten for #tiles #bounds {
            fn visit(&mut self, visit: &mut dyn ::core::ops::FnMut(&mut #support::Handle)) {
                #(#support::Flatten::visit(&mut self.#members, visit);)*
            }

            fn look(&self, look: &mut dyn ::core::ops::FnMut(#support::Handle)) {
                #(#support::Flatten::look(&self.#members, look);)*
            }

            fn poisoned() -> Self {
                #twin { #(#members: #support::Flatten::poisoned()),* }
            }
        }
    }
}
