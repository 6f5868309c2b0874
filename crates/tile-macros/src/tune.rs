//! `tune!`: a launch with lists of values, each written `name in list`.
//!
//! The lists become nested loops that note each candidate and its grid. The call becomes a closure
//! of the names. Arguments that use none of them are evaluated once, outside it. Where a name
//! stands for a const generic, the closure chooses among copies of the call, one for each value.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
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

impl List {
    /// The value of each name in each entry, which must be written out.
    fn entries(&self) -> syn::Result<Vec<Vec<&Expr>>> {
        let refuse = |at: &Expr, shape: &str| {
            let names = self.names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>();
            let message = format!(
                "a const generic takes its values from this list of {}, so write {shape}",
                names.join(", ")
            );
            syn::Error::new_spanned(at, message)
        };
        let Expr::Array(array) = bare(&self.values) else {
            return Err(refuse(&self.values, "it out, as in `[64, 128]`"));
        };
        let entry = |entry| match bare(entry) {
            _ if self.names.len() == 1 => Ok(vec![entry]),
            Expr::Tuple(tuple) if tuple.elems.len() == self.names.len() => {
                Ok(tuple.elems.iter().collect())
            }
            _ => Err(refuse(entry, "each entry as a tuple with a value for each name")),
        };
        array.elems.iter().map(entry).collect()
    }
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
    let support = quote!(::tile_kernel::__private);
    let accept = match instances(lists, &call, &visit, &[]) {
        Ok(accept) => accept,
        Err(error) => return error.into_compile_error(),
    };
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

/// Has `visit` accept the instance of `call` that the names of `lists` choose. The names before
/// those have the values that are `known`.
fn instances(
    lists: &[List],
    call: &Expr,
    visit: &Ident,
    known: &[(&Ident, Expr)],
) -> syn::Result<TokenStream> {
    let Expr::Call(parts) = call else { unreachable!("the form starts with a call") };
    let generics = generic_arguments(&parts.func);
    let Some((list, later)) = lists.split_first() else {
        let func =
            Expr::Verbatim(with_values(parts.func.to_token_stream(), known, Delimiter::Brace));
        let call =
            let_views_coerce(&Expr::Call(syn::ExprCall { func: func.into(), ..parts.clone() }));
        return Ok(Ends(Span::call_site(), Span::call_site()).call("visit", quote!(#visit, #call)));
    };
    let is_generic = |name: &Ident| uses(generics.clone(), &[name]);
    if !list.names.iter().any(is_generic) {
        return instances(later, call, visit, known);
    }
    let mut arms = TokenStream::new();
    for entry in list.entries()? {
        let fixed = list.names.iter().zip(entry).filter(|(name, _)| is_generic(name));
        let fixed: Vec<_> = fixed
            .map(|(name, value)| {
                (
                    name,
                    Expr::Verbatim(with_values(
                        value.to_token_stream(),
                        known,
                        Delimiter::Parenthesis,
                    )),
                )
            })
            .collect();
        let tests = fixed.iter().map(|(name, value)| quote!(#name == (#value)));
        let accept = instances(later, call, visit, &[known, &fixed].concat())?;
        arms.extend(quote!(if #(#tests)&&* { #accept } else));
    }
    Ok(quote!(#arms { ::core::unreachable!("the values come from the list") }))
}

fn generic_arguments(func: &Expr) -> TokenStream {
    let Expr::Path(func) = bare(func) else { return TokenStream::new() };
    func.path.segments.iter().map(|segment| segment.arguments.to_token_stream()).collect()
}

/// `tokens`, with the value of each `known` name in its place: within `delimiter`, or in parentheses
/// inside any group.
fn with_values(tokens: TokenStream, known: &[(&Ident, Expr)], delimiter: Delimiter) -> TokenStream {
    let replace = |token| match token {
        TokenTree::Ident(name)
            if let Some((_, value)) = known.iter().find(|(own, _)| **own == name) =>
        {
            Group::new(delimiter, value.to_token_stream()).into_token_stream()
        }
        TokenTree::Group(group) => {
            let mut changed = Group::new(
                group.delimiter(),
                with_values(group.stream(), known, Delimiter::Parenthesis),
            );
            changed.set_span(group.span());
            changed.into_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(replace).collect()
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
