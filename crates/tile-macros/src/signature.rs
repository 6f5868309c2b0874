//! A function's parameters: what each is, and whether a kernel can take it.

use proc_macro2::TokenStream;
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, Ident, Pat, ReturnType, Signature, Type, parse_quote_spanned};

use crate::syntax::{Ends, take_attribute};
use crate::types::{Kind, Types, bare, is_tile, optional_tensor, tensor_arguments};

pub struct Parameter {
    pub attributes: Vec<Attribute>,
    pub pattern: Pat,
    pub ty: Type,
    pub kind: Kind,
    /// Whether it is marked `#[constant]`.
    pub constant: bool,
    pub ends: Ends,
    /// Whether it was written as a `Tensor` with no `&`. One is added, so that no error follows.
    by_value: bool,
}

impl Parameter {
    /// Every parameter but `self`.
    pub fn all(signature: &Signature, types: &Types) -> Vec<Parameter> {
        let parameter = |input: &FnArg| {
            let FnArg::Typed(typed) = input else { return None };
            let mut attributes = typed.attrs.clone();
            let (written, by_value) = (&typed.ty, tensor_arguments(&typed.ty).is_some());
            let ty = if by_value {
                parse_quote_spanned!(written.span()=> &#written)
            } else {
                (**written).clone()
            };
            Some(Parameter {
                constant: take_attribute(&mut attributes, "constant"),
                attributes,
                pattern: (*typed.pat).clone(),
                kind: types.kind(&ty),
                ty,
                by_value,
                ends: Ends(Ends::of(&typed.pat).0, Ends::of(&typed.ty).1),
            })
        };
        signature.inputs.iter().filter_map(parameter).collect()
    }

    pub fn name(&self) -> Option<&Ident> {
        let Pat::Ident(binding) = &self.pattern else { return None };
        Some(&binding.ident)
    }

    /// For a tensor, the type behind the reference, and whether it can be written.
    pub fn tensor(&self) -> Option<(&Type, bool)> {
        match bare(optional_tensor(&self.ty).unwrap_or(&self.ty)) {
            Type::Reference(it) if self.kind == Kind::Tensor => {
                Some((&it.elem, it.mutability.is_some()))
            }
            _ => None,
        }
    }

    /// Whether it is a tensor that a call may leave out.
    pub fn is_optional(&self) -> bool {
        optional_tensor(&self.ty).is_some()
    }

    /// What is wrong with it in any function.
    fn mistake(&self) -> Option<TokenStream> {
        let (problem, fix) = if self.by_value {
            (
                "a tensor is passed by reference",
                "write `&Tensor<..>` to read it, or `&mut Tensor<..>` to write it",
            )
        } else if self.constant && (self.kind == Kind::Tensor || is_tile(&self.ty)) {
            ("tensors and tiles cannot be `#[constant]`", "remove `#[constant]`")
        } else {
            return None;
        };
        Some(Ends::of(&self.ty).error(problem, fix))
    }

    /// What is wrong with it in a kernel alone.
    fn kernel_mistake(&self) -> Option<TokenStream> {
        if self.name().is_none() {
            let fix = "write `name: Type`; a name that starts with `_` may go unused";
            return Some(Ends::of(&self.pattern).error("a kernel's parameter needs a name", fix));
        }
        let fix = match self.kind {
            _ if self.constant => return None,
            Kind::Scalar | Kind::Tensor | Kind::Named | Kind::Compound => return None,
            Kind::Tile if !is_tile(&self.ty) => {
                "give the type parameter a bound such as `Number` or `Float`, or mark the parameter `#[constant]`"
            }
            Kind::Tile => "pass a `&Tensor` and `load` the tile from it",
            Kind::Mutable | Kind::Shared | Kind::Opaque => {
                "pass data as `&Tensor<T, N>` or `&mut Tensor<T, N>`, and mark a setting `#[constant]`"
            }
        };
        let problem =
            "a kernel takes tensors, scalars and `#[constant]` values, and this is none of them";
        Some(Ends::of(&self.ty).error(problem, fix))
    }
}

/// The errors in the signature of a kernel or a helper.
pub fn mistakes(signature: &Signature, parameters: &[Parameter]) -> TokenStream {
    let Signature { constness, asyncness, unsafety, abi, .. } = signature;
    let qualifiers = quote::quote!(#constness #asyncness #unsafety #abi);
    let qualified = (!qualifiers.is_empty()).then(|| {
        Ends::of(&qualifiers).error("a kernel or a helper is a plain `fn`", "remove this")
    });
    qualified.into_iter().chain(parameters.iter().filter_map(Parameter::mistake)).collect()
}

/// The further errors in the signature of a kernel.
pub fn kernel_mistakes(signature: &Signature, parameters: &[Parameter]) -> TokenStream {
    let mut errors: TokenStream = parameters.iter().filter_map(Parameter::kernel_mistake).collect();
    if let Some(receiver) = signature.receiver() {
        let fix = "make it a free function, or mark it `#[tile_fn]` and call it from a kernel";
        errors.extend(Ends::of(receiver).error("a kernel cannot be a method", fix));
    }
    if let ReturnType::Type(_, ty) = &signature.output {
        let fix =
            "store the result in a `&mut Tensor`; a function that kernels call is a `#[tile_fn]`";
        errors.extend(Ends::of(ty).error("a kernel returns nothing", fix));
    }
    errors
}
