//! What a written type means in a kernel: `f32` is a `Tile<f32>`, and a `Tensor` a `KernelTensor`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{PathArguments, Signature, Type, TypeParamBound, TypeReference, WherePredicate};

const NATIVE: &[&str] =
    &["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];

/// Types that exist only at compile time, whatever they hold.
const COMPILE_TIME: &[&str] = &["TileShape", "str", "String", "Option", "Result", "Vec", "Box"];

/// The kinds of type that are told apart by their syntax.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// An element type, or a type parameter that stands for one.
    Scalar,
    /// A `Tile`, or a type parameter that is taken as it is.
    Tile,
    /// A tuple or an array.
    Compound,
    /// `&Tensor` or `&mut Tensor`, or an `Option` of one.
    Tensor,
    /// `&mut` of a scalar, a tile or a compound.
    Mutable,
    /// `&` of a scalar, a compound or any other name.
    Shared,
    /// Any other name, such as an alias: rustc decides whether it can be a run-time value.
    Named,
    /// What exists only at compile time, such as a closure or a slice.
    Opaque,
}

/// The bounds that make a type parameter stand for the elements of one tile.
const SCALAR_BOUNDS: &[&str] =
    &["Primitive", "Lane", "Number", "Signed", "Unsigned", "Integer", "Bitwise", "Float"];

/// The type parameters of a function, each with its kind.
pub struct Types {
    parameters: Vec<(Ident, Kind)>,
}

impl Types {
    pub fn of(signature: &Signature) -> Types {
        let generics = &signature.generics;
        let classify = |param: &syn::TypeParam| {
            let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
            let later = predicates.filter_map(|predicate| match predicate {
                WherePredicate::Type(it) if is_named(&it.bounded_ty, &param.ident) => {
                    Some(&it.bounds)
                }
                _ => None,
            });
            let bounds: Vec<_> = param.bounds.iter().chain(later.flatten()).collect();
            let has = |names: &[&str]| bounds.iter().any(|bound| is_one_of(bound, names));
            let kind = if has(&["Fn", "FnMut", "FnOnce"]) {
                Kind::Opaque
            } else if has(SCALAR_BOUNDS) {
                Kind::Scalar
            } else if has(&["Element"]) || is_held(signature, &param.ident) {
                // It may be a tuple or a struct, which is not one `Tile`.
                Kind::Named
            } else {
                Kind::Tile
            };
            (param.ident.clone(), kind)
        };
        let mut parameters: Vec<_> = generics.type_params().map(classify).collect();
        // The receiver is taken as it is, so its type is already that of a kernel's value.
        if signature.receiver().is_some() {
            parameters.push((Ident::new("Self", Span::call_site()), Kind::Tile));
        }
        Types { parameters }
    }

    pub fn kind(&self, ty: &Type) -> Kind {
        match bare(ty) {
            Type::Tuple(_) | Type::Array(_) => Kind::Compound,
            ty if optional_tensor(ty).is_some() => Kind::Tensor,
            Type::Reference(reference) if tensor_arguments(&reference.elem).is_some() => {
                Kind::Tensor
            }
            Type::Reference(TypeReference { mutability: Some(_), elem, .. })
                if matches!(
                    self.kind(elem),
                    Kind::Scalar | Kind::Tile | Kind::Compound | Kind::Named
                ) =>
            {
                Kind::Mutable
            }
            Type::Reference(TypeReference { mutability: None, elem, .. })
                if matches!(self.kind(elem), Kind::Scalar | Kind::Compound | Kind::Named) =>
            {
                Kind::Shared
            }
            Type::Path(path) => self.path_kind(path),
            _ => Kind::Opaque,
        }
    }

    fn path_kind(&self, ty: &syn::TypePath) -> Kind {
        let segments = &ty.path.segments;
        let (first, last) = (&segments[0].ident, segments[segments.len() - 1].ident.to_string());
        let parameter = self.parameters.iter().find(|(name, _)| name == first).map(|it| it.1);
        if let (Some(kind), 1) = (parameter, segments.len()) {
            kind
        } else if parameter == Some(Kind::Opaque)
            || COMPILE_TIME.contains(&&*last)
            || last.starts_with("Kernel")
        {
            Kind::Opaque
        } else if parameter == Some(Kind::Scalar)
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
        if let Some(tensor) = optional_tensor(ty) {
            let tensor = self.traced(tensor);
            return quote_spanned!(span=> ::core::option::Option<#tensor>);
        }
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
            (Kind::Tensor | Kind::Mutable | Kind::Shared, Type::Reference(reference)) => {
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

pub fn is_tile(ty: &Type) -> bool {
    ends_in(ty, "Tile")
}

pub fn is_fallible(ty: &Type) -> bool {
    ends_in(ty, "Option") || ends_in(ty, "Result")
}

fn ends_in(ty: &Type, name: &str) -> bool {
    matches!(bare(ty), Type::Path(it) if it.path.segments.last().is_some_and(|it| it.ident == name))
}

/// The `<T, N>` of `Tensor<T, N>`.
pub fn tensor_arguments(ty: &Type) -> Option<&PathArguments> {
    let Type::Path(path) = bare(ty) else { return None };
    path.path.segments.last().filter(|last| last.ident == "Tensor").map(|last| &last.arguments)
}

/// The reference in `Option<&Tensor<T, N>>` or `Option<&mut Tensor<T, N>>`.
pub fn optional_tensor(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = bare(ty) else { return None };
    let option = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(list) = &option.arguments else { return None };
    let syn::GenericArgument::Type(held) = list.args.first()? else { return None };
    matches!(bare(held), Type::Reference(it) if tensor_arguments(&it.elem).is_some())
        .then_some(held)
}

fn is_named<Name: ?Sized>(ty: &Type, name: &Name) -> bool
where
    Ident: PartialEq<Name>,
{
    matches!(bare(ty), Type::Path(path) if path.path.is_ident(name))
}

fn is_one_of(bound: &TypeParamBound, names: &[&str]) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}

/// Whether `signature` has a tile or a tensor of `param`.
fn is_held(signature: &Signature, param: &Ident) -> bool {
    struct Search<'a>(&'a Ident, bool);

    impl Visit<'_> for Search<'_> {
        fn visit_path_segment(&mut self, segment: &syn::PathSegment) {
            if let PathArguments::AngleBracketed(list) = &segment.arguments
                && let Some(syn::GenericArgument::Type(first)) = list.args.first()
            {
                let holds = segment.ident == "Tile" || segment.ident == "Tensor";
                self.1 |= holds && is_named(first, self.0);
            }
            visit::visit_path_segment(self, segment);
        }
    }

    let mut search = Search(param, false);
    search.visit_signature(signature);
    search.1
}
