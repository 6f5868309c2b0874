//! `#[tile_kernel]` and `#[tile_fn]`: the functions around a rewritten body.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericParam, Ident, ItemFn, Lifetime, ReturnType, TraitItemFn, Type, TypeReference};

use crate::body::Rewriter;
use crate::signature::{self, Parameter};
use crate::source::Source;
use crate::syntax::{Ends, generated, hidden, support, take_attribute};
use crate::types::{Kind, Types, is_fallible, tensor_arguments};

/// A kernel or a helper, parsed.
pub struct Function {
    item: ItemFn,
    source: Source,
    types: Types,
    parameters: Vec<Parameter>,
    has_body: bool,
}

pub fn expand(
    options: TokenStream,
    item: TokenStream,
    expand: fn(Function) -> TokenStream,
) -> TokenStream {
    let mut output = TokenStream::new();
    if !options.is_empty() {
        let fix = "remove them; a schedule is given to `launch!`";
        output = Ends::of(&options).error("this attribute takes no options", fix);
    }
    let declared = syn::parse2::<TraitItemFn>(item.clone()).ok().and_then(with_empty_body);
    let has_body = declared.is_none();
    match declared.map_or_else(|| syn::parse2::<ItemFn>(item.clone()), Ok) {
        Ok(item) => {
            let (source, types) = (Source::of(&item), Types::of(&item.sig));
            let parameters = Parameter::all(&item.sig, &types);
            output.extend(expand(Function { item, source, types, parameters, has_body }));
        }
        Err(_) if syn::parse2::<syn::Item>(item.clone()).is_ok() => {
            let first = Ends::of(&item).0;
            let fix = "put it on each function; a struct takes `#[derive(Element)]` or `#[derive(RunTime)]`";
            output
                .extend([Ends(first, first).error("this attribute goes on a function", fix), item]);
        }
        Err(error) => output.extend([error.into_compile_error(), item]),
    }
    output
}

/// A trait's method that has no body, with an empty one.
fn with_empty_body(method: TraitItemFn) -> Option<ItemFn> {
    let block = syn::parse_quote_spanned!(method.semi_token?.span=> {});
    Some(ItemFn { attrs: method.attrs, vis: syn::Visibility::Inherited, sig: method.sig, block })
}

/// A function of the same name that builds IR in the kernel being traced.
pub fn helper(mut function: Function) -> TokenStream {
    let constant = take_attribute(&mut function.item.attrs, "constant");
    let Function { item, source, types, parameters, has_body } = &function;
    let ItemFn { attrs, vis, sig, .. } = item;
    let errors = signature::mistakes(sig, parameters);
    let is_value = |ty| !matches!(types.kind(ty), Kind::Opaque | Kind::Shared | Kind::Mutable);
    let result = match &sig.output {
        ReturnType::Type(_, ty) if !constant && is_value(ty) => Some(&**ty),
        _ => None,
    };
    let output = match result.map(|ty| types.traced(ty)) {
        Some(traced) => quote!(-> #traced),
        None => sig.output.to_token_stream(),
    };
    let (frame, enter) = (hidden("frame"), source.enter());
    let skip = (result.is_some() || matches!(sig.output, ReturnType::Default)).then(
        || quote!(if #frame.is_halted() { return ::tile_kernel::__private::Flatten::poisoned(); }),
    );
    let mut rewriter = Rewriter::new(source, types, sig.receiver());
    let (inputs, body) =
        rewriter.helper(parameters, &item.block, result, matches!(sig.output, ReturnType::Default));
    let (name, generics, bounds) = (&sig.ident, &sig.generics, &sig.generics.where_clause);
    let (fn_token, receiver) = (sig.fn_token, sig.receiver().into_iter());
    let (allowed, mentions) = (allowed_lints(), function.mention_tensor_types());
    let check = sig.receiver().map(|it| {
        let span = it.self_token.span;
        quote_spanned!(span=> ::tile_kernel::__private::probe_element::<Self>().refuse_element(());)
    });
    let block = quote_spanned!(item.block.span()=> { #mentions #check #enter #skip #body });
    let block = match &sig.output {
        ReturnType::Type(_, ty) if !constant && is_fallible(ty) => {
            let fix = "return a value and a `bool`, or mark the function `#[constant]` if only constants decide the variant";
            let error = Ends::of(ty).error("a run-time result cannot be an enum", fix);
            quote!({ #error })
        }
        _ => block,
    };
    let block = if *has_body { block } else { quote!(;) };
    quote! {
        #errors
        #(#attrs)*
        #allowed
        #vis #fn_token #name #generics(#(#receiver,)* #(#inputs),*) #output #bounds #block
    }
}

/// A function of the same name that takes host arguments and gives a `KernelCall`.
pub fn kernel(function: Function) -> TokenStream {
    let Function { item: ItemFn { attrs, vis, sig, .. }, parameters, .. } = &function;
    let mut errors = signature::mistakes(sig, parameters);
    errors.extend(signature::kernel_mistakes(sig, parameters));

    let lifetime = Lifetime::new("'launch", Span::call_site());
    let mut generics = sig.generics.clone();
    generics.params.insert(0, syn::parse_quote!(#lifetime));
    for param in generics.type_params_mut() {
        param.bounds.push(syn::parse_quote!('static));
    }
    let names: Vec<_> = (parameters.iter().enumerate())
        .map(|(at, it)| it.name().cloned().unwrap_or_else(|| hidden(&format!("argument{at}"))))
        .collect();
    let types: Vec<_> = parameters.iter().map(|it| host_type(it, &lifetime)).collect();
    let serve = if errors.is_empty() {
        function.serve(&names)
    } else {
        quote!(let _ = (#(#names,)*); ::core::unreachable!())
    };
    let (fn_token, name, bounds) = (sig.fn_token, &sig.ident, &generics.where_clause);
    let allowed = allowed_lints();
    quote! {
        #errors
        #(#attrs)*
        #allowed
        #vis #fn_token #name #generics(#(#names: #types),*)
            -> ::tile_kernel::KernelCall<(#(#types,)*)> #bounds
        {
            #serve
        }
    }
}

/// Lints that see generated code as the user's, because it keeps the user's spans; and one that a
/// kernel cannot heed, as it cannot take its arguments in a struct.
fn allowed_lints() -> TokenStream {
    quote!(#[allow(unreachable_code, clippy::diverging_sub_expression, clippy::unit_arg, clippy::multiple_bound_locations, clippy::type_complexity, clippy::too_many_arguments, clippy::extra_unused_lifetimes)])
}

fn host_type(parameter: &Parameter, lifetime: &Lifetime) -> TokenStream {
    let span = generated(parameter.ty.span());
    let ty = match parameter.tensor() {
        Some((tensor, false)) => quote_spanned!(span=> &#lifetime #tensor),
        Some((tensor, true)) => {
            let arguments = tensor_arguments(tensor);
            quote_spanned!(span=> &#lifetime mut dyn ::tile_kernel::TensorMut #arguments)
        }
        None => match &parameter.ty {
            // The type is repeated in the result, where a lifetime cannot be left out.
            Type::Reference(TypeReference { lifetime: None, mutability, elem, .. }) => {
                quote_spanned!(span=> &#lifetime #mutability #elem)
            }
            ty => ty.to_token_stream(),
        },
    };
    if parameter.is_optional() { quote_spanned!(span=> ::core::option::Option<#ty>) } else { ty }
}

impl Function {
    /// The body of a kernel's host function. The kernel's own is an inner function, whose type
    /// tells its instances apart.
    fn serve(&self, names: &[Ident]) -> TokenStream {
        let Function { item: ItemFn { sig, block, .. }, source, types, parameters, .. } = self;
        let (inputs, body) = Rewriter::new(source, types, None).kernel(parameters, block);
        let (generics, bounds) = (&sig.generics, &sig.generics.where_clause);
        let generic_names = generics.params.iter().filter_map(|param| match param {
            GenericParam::Type(param) => Some(&param.ident),
            GenericParam::Const(param) => Some(&param.ident),
            GenericParam::Lifetime(_) => None,
        });
        let (mut inner, frame, request) = (sig.ident.clone(), hidden("frame"), hidden("request"));
        inner.set_span(generated(inner.span()));
        let instance = quote!(#inner::<#(#generic_names),*>);

        let named = || parameters.iter().zip(names);
        let constants = named().filter(|(parameter, _)| parameter.constant).rfold(
            quote!(()),
            |rest, (_, name)| quote!((::core::clone::Clone::clone(&#name), #rest)),
        );
        // Which tensors are given is one more constant.
        let optional = named().filter(|(parameter, _)| parameter.is_optional()).map(|it| it.1);
        let (given, optional): (Vec<_>, Vec<_>) = optional.map(|it| (is_given(it), it)).unzip();
        let constants = given.iter().fold(constants, |rest, given| quote!((#given, #rest)));
        let arguments = host_arguments(parameters, names);
        let traced = named().map(|(parameter, name)| self.traced_argument(parameter, name));
        let (enter, mentions) = (source.enter(), self.mention_tensor_types());
        let name = syn::ext::IdentExt::unraw(&sig.ident).to_string();
        let block = quote_spanned!(block.span()=> { #body });
        let support = quote!(::tile_kernel::__private);
        // The inner function has a block of its own, where it cannot hide a parameter of its name.
        // The `unsafe` block is sound: the cache is this kernel's own, the instance and the constants fix
        // the arguments' types, and the body is safe code, whose windows all come from the library's views.
        quote! {
            #mentions
            ::tile_kernel::KernelCall::new((#(#names,)*), {
                fn #inner #generics(#frame: #support::Frame, #(#inputs),*) #bounds #block

                |(#(#names,)*), #request| unsafe {
                    static __CACHE: #support::KernelCache = #support::KernelCache::new();
                    #(let #given = #optional.is_some();)*
                    #request.serve(
                        &__CACHE,
                        #support::type_id_of(#instance),
                        #constants,
                        &#arguments,
                        || #support::trace(#name, || {
                            #enter
                            #instance(#frame, #(#traced),*)
                        }),
                    )
                }
            })
        }
    }

    /// What the kernel's body is given for a parameter.
    fn traced_argument(&self, parameter: &Parameter, name: &Ident) -> TokenStream {
        let Parameter { ty, ends, .. } = parameter;
        let text = syn::ext::IdentExt::unraw(name).to_string();
        let declare = |call| self.source.at(*ends, *ends, call);
        match parameter.tensor() {
            _ if parameter.constant => name.to_token_stream(),
            Some((written, writable)) => {
                let tensor = declare(ends.call("tensor_parameter", quote!(#text, #writable)));
                let (given, arguments) = (is_given(name), tensor_arguments(written));
                let mutability = writable.then(|| quote!(mut));
                let unsize = quote!(|it: &#mutability ::tile_kernel::__private::Declared #arguments| it as _);
                match (parameter.is_optional(), writable) {
                    (false, false) => quote!(&#tensor),
                    (false, true) => quote!(&mut #tensor),
                    (true, false) => quote!(#given.then(|| #tensor).as_ref().map(#unsize)),
                    (true, true) => quote!(#given.then(|| #tensor).as_mut().map(#unsize)),
                }
            }
            None => {
                let function = support(ty.span(), "scalar_parameter");
                declare(quote!(#function::<#ty>(#text)))
            }
        }
    }

    /// Names each `Tensor` that the signature no longer does, so that its import counts as used.
    fn mention_tensor_types(&self) -> TokenStream {
        let tensors = self.parameters.iter().filter_map(Parameter::tensor).map(|(ty, _)| ty);
        quote!(#(let _: &#tensors;)*)
    }
}

/// The variable that says whether the optional tensor `name` is given.
fn is_given(name: &Ident) -> Ident {
    hidden(&format!("has_{}", syn::ext::IdentExt::unraw(name)))
}

/// The list that the runtime is given, which has nothing for a tensor that is left out.
fn host_arguments(parameters: &[Parameter], names: &[Ident]) -> TokenStream {
    let listed = parameters.iter().zip(names);
    let listed = listed.filter_map(|(it, name)| Some((it, name, host_argument(it, name)?)));
    if !parameters.iter().any(Parameter::is_optional) {
        let arguments = listed.map(|(.., argument)| argument);
        return quote!([#(#arguments),*]);
    }
    let arguments = listed.map(|(parameter, name, argument)| match parameter.is_optional() {
        true => quote!(#name.map(|#name| #argument)),
        false => quote!(::core::option::Option::Some(#argument)),
    });
    quote!(::tile_kernel::__private::Argument::given([#(#arguments),*]))
}

/// What the runtime is given for a parameter.
fn host_argument(parameter: &Parameter, name: &Ident) -> Option<TokenStream> {
    let ends = Ends::of(&parameter.ty);
    Some(match parameter.tensor() {
        _ if parameter.constant => return None,
        Some((_, true)) => ends.call("Argument::tensor_mut", quote!(#name)),
        Some((_, false)) => ends.call("Argument::tensor", quote!(#name)),
        None => {
            let (function, ty) = (support(ends.0, "Argument::scalar"), &parameter.ty);
            quote!(#function::<#ty>(&#name))
        }
    })
}
