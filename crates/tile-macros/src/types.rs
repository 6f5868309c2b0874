//! What a written type means in a kernel: `f32` is a `Tile<f32>`, and a `Tensor` a `KernelTensor`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, PathArguments, Type, TypeParamBound, TypeReference, WherePredicate};

const NATIVE: &[&str] =
    &["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];

/// The kinds of type that are told apart by their syntax.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// An element type, or a type parameter that stands for one.
    Scalar,
    Tile,
    /// A tuple or an array.
    Compound,
    /// `&Tensor` or `&mut Tensor`.
    Tensor,
    /// `&mut` of a scalar, a tile or a compound.
    Mutable,
    /// Any other name, such as an alias: rustc decides whether it can be a run-time value.
    Named,
    /// What exists only at compile time, such as a closure or a shared reference.
    Opaque,
}

/// The type parameters of a function.
pub struct Types {
    scalars: Vec<Ident>,
    closures: Vec<Ident>,
}

impl Types {
    pub fn of(generics: &Generics) -> Types {
        let is_closure = |param: &&syn::TypeParam| {
            let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
            let later = predicates.filter_map(|predicate| match predicate {
                WherePredicate::Type(it) if is_named(&it.bounded_ty, &param.ident) => {
                    Some(&it.bounds)
                }
                _ => None,
            });
            param.bounds.iter().chain(later.flatten()).any(is_call_bound)
        };
        let (closures, scalars): (Vec<_>, Vec<_>) = generics.type_params().partition(is_closure);
        // A bare `Element` may be a tuple or a struct, which is not one `Tile`.
        let may_be_compound = |param: &syn::TypeParam| {
            !param.bounds.is_empty() && param.bounds.iter().all(is_element_bound)
        };
        let scalars: Vec<_> = scalars.into_iter().filter(|it| !may_be_compound(it)).collect();
        let names =
            |params: Vec<&syn::TypeParam>| params.iter().map(|it| it.ident.clone()).collect();
        Types { scalars: names(scalars), closures: names(closures) }
    }

    pub fn kind(&self, ty: &Type) -> Kind {
        match bare(ty) {
            Type::Tuple(_) | Type::Array(_) => Kind::Compound,
            Type::Reference(reference) if tensor_arguments(&reference.elem).is_some() => {
                Kind::Tensor
            }
            Type::Reference(TypeReference { mutability: Some(_), elem, .. })
                if matches!(self.kind(elem), Kind::Scalar | Kind::Tile | Kind::Compound) =>
            {
                Kind::Mutable
            }
            Type::Path(path) => self.path_kind(path),
            _ => Kind::Opaque,
        }
    }

    fn path_kind(&self, ty: &syn::TypePath) -> Kind {
        let segments = &ty.path.segments;
        let (first, last) = (&segments[0].ident, segments[segments.len() - 1].ident.to_string());
        if self.closures.contains(first) || last == "TileShape" {
            Kind::Opaque
        } else if self.scalars.contains(first)
            || NATIVE
                .iter()
                .chain(&["e4m3", "e5m2", "f16", "bf16", "Acc"])
                .any(|&name| name == last)
        {
            Kind::Scalar
        } else if last == "Tile" {
            Kind::Tile
        } else {
            Kind::Named
        }
    }

    /// Whether a value annotated with `ty` may be of that type or a run-time one.
    pub fn has_two_stages(&self, ty: &Type) -> bool {
        let run_time = |ty| self.kind(ty) == Kind::Tile || self.has_two_stages(ty);
        match bare(ty) {
            Type::Tuple(tuple) => !tuple.elems.is_empty() && tuple.elems.iter().all(run_time),
            Type::Array(array) => self.has_two_stages(&array.elem),
            ty => self.kind(ty) == Kind::Scalar,
        }
    }

    /// The type of a run-time value that is written as `ty`.
    pub fn traced(&self, ty: &Type) -> TokenStream {
        let span = ty.span();
        match (self.kind(ty), bare(ty)) {
            (Kind::Scalar, _) => quote_spanned!(span=> ::tile_kernel::Tile<#ty>),
            (Kind::Named, _) => quote_spanned!(span=> <#ty as ::tile_kernel::RunTime>::Traced),
            (_, Type::Tuple(tuple)) => {
                let fields = tuple.elems.iter().map(|field| self.traced(field));
                quote_spanned!(span=> (#(#fields,)*))
            }
            (_, Type::Array(array)) => {
                let (item, len) = (self.traced(&array.elem), &array.len);
                quote_spanned!(span=> [#item; #len])
            }
            (Kind::Tensor | Kind::Mutable, Type::Reference(reference)) => {
                let TypeReference { and_token, lifetime, mutability, elem } = reference;
                let referent = match tensor_arguments(elem) {
                    Some(it) => quote_spanned!(elem.span()=> ::tile_kernel::KernelTensor #it),
                    None => self.traced(elem),
                };
                quote!(#and_token #lifetime #mutability #referent)
            }
            _ => ty.to_token_stream(),
        }
    }
}

/// `ty` without the parentheses around it.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        _ => ty,
    }
}

/// Whether Rust's own `as` converts to `ty`.
pub fn is_native(ty: &Type) -> bool {
    NATIVE.iter().any(|name| is_named(ty, name))
}

/// The `<T, N>` of `Tensor<T, N>`.
pub fn tensor_arguments(ty: &Type) -> Option<&PathArguments> {
    let Type::Path(path) = bare(ty) else { return None };
    path.path.segments.last().filter(|last| last.ident == "Tensor").map(|last| &last.arguments)
}

fn is_named<Name: ?Sized>(ty: &Type, name: &Name) -> bool
where
    Ident: PartialEq<Name>,
{
    matches!(bare(ty), Type::Path(path) if path.path.is_ident(name))
}

fn is_call_bound(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.iter().any(|it| matches!(it.arguments, PathArguments::Parenthesized(_)))
}

fn is_element_bound(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.last().is_some_and(|it| it.ident == "Element")
}
