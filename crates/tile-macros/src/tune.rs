//! `tune!`: a launch with lists of values, each written `name in list`.
//!
//! The lists become nested loops that note each candidate and its grid. The call becomes a closure
//! of the names. Arguments that use none of them are evaluated once, outside it.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use crate::launch::{Parsed, TUNE, let_views_coerce};
use crate::syntax::{Ends, bare, hidden, hidden_at};

/// `name in values`, or `(first, second) in pairs`.
struct List {
    names: Vec<Ident>,
    values: Expr,
}

enum Part {
    List(List),
    Other(Expr),
}

impl Parse for Part {
    fn parse(input: ParseStream) -> syn::Result<Part> {
        if !input.peek2(Token![in]) {
            return input.parse().map(Part::Other);
        }
        let names = if input.peek(syn::token::Paren) {
            let inside;
            syn::parenthesized!(inside in input);
            Vec::from_iter(inside.parse_terminated(Ident::parse, Token![,])?)
        } else {
            vec![input.parse()?]
        };
        input.parse::<Token![in]>()?;
        Ok(Part::List(List { names, values: input.parse()? }))
    }
}

pub fn expand(input: TokenStream) -> TokenStream {
    let parts = match Punctuated::<Part, Token![,]>::parse_terminated.parse2(input) {
        Ok(parts) => parts,
        Err(error) => return error.into_compile_error(),
    };
    let (mut lists, mut others) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::List(list) => lists.push(list),
            Part::Other(other) => others.push(other),
        }
    }
    TUNE.parse(&others).map_or_else(|error| error, |parsed| tuned_launch(&lists, parsed))
}

fn tuned_launch(lists: &[List], Parsed { call, required: grid, setters }: Parsed) -> TokenStream {
    let names: Vec<_> = lists.iter().flat_map(|list| &list.names).collect();
    let text = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let text = if names.len() == 1 { text } else { format!("({text})") };
    let [options, values, visit] = ["options", "values", "visit"].map(hidden);

    let note = quote!(#options.list((#(::core::clone::Clone::clone(&#names)),*), #grid););
    let loops = lists.iter().rfold(note, |inner, List { names, values }| {
        quote!(#[allow(unused_parens)] for (#(#names),*) in #values { #inner })
    });
    let mut call = bare(call).clone();
    let (variables, arguments) = take_fixed_arguments(&mut call, &names);
    let call = let_views_coerce(&call);
    let support = quote!(::tile_kernel::__private);
    let whole = Ends(Span::call_site(), Span::call_site());
    let accept = whole.call("visit", quote!(#visit, #call));
    // A `match` keeps the temporaries of its operand alive.
    quote! {
        match #support::TuneOptions::new(#text) #setters {
            mut #options => {
                static __TUNED: #support::TuningCache = #support::TuningCache::new();
                #loops
                match (#(#arguments,)*) {
                    (#(#variables,)*) => __TUNED.launch(#options, |#values, #visit| {
                        #[allow(unused_parens, unused_variables)]
                        let (#(#names),*) = #values;
                        #accept
                    }),
                }
            }
        }
    }
}

/// Puts a variable in place of each argument that is computed, but from none of `names`.
fn take_fixed_arguments(call: &mut Expr, names: &[&Ident]) -> (Vec<Ident>, Vec<Expr>) {
    let Expr::Call(call) = call else { unreachable!("the form starts with a call") };
    let is_fixed =
        |argument: &Expr| !is_plain(argument) && !uses(argument.to_token_stream(), names);
    let fixed = call.args.iter_mut().enumerate().filter(|(_, argument)| is_fixed(argument));
    let replace = |(at, argument): (usize, &mut Expr)| {
        let variable = hidden_at(&format!("argument{at}"), Ends::of(argument).0);
        let taken = std::mem::replace(argument, Expr::Verbatim(variable.to_token_stream()));
        (variable, taken)
    };
    fixed.map(replace).unzip()
}

/// Evaluating it again does nothing, and a `&mut` in it must be reborrowed rather than moved.
fn is_plain(argument: &Expr) -> bool {
    match bare(argument) {
        Expr::Field(field) => is_plain(&field.base),
        other => matches!(other, Expr::Lit(_) | Expr::Path(_)),
    }
}

fn uses(tokens: TokenStream, names: &[&Ident]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => names.contains(&&name),
        TokenTree::Group(group) => uses(group.stream(), names),
        _ => false,
    })
}
