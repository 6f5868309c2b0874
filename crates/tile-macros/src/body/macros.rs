//! The macros that a kernel can call. Any other could hide control flow, so it is refused.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Expr, Macro, Pat, Token, parse_quote_spanned};

use super::{Rewriter, refuse};
use crate::source::text_of;
use crate::syntax::{Ends, hidden};

fn name_of(call: &Macro) -> String {
    call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
}

pub fn never_returns(call: &Macro) -> bool {
    matches!(name_of(call).as_str(), "panic" | "unreachable" | "unimplemented" | "todo")
}

fn arguments(call: &Macro) -> syn::Result<Vec<Expr>> {
    call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).map(Vec::from_iter)
}

/// A `bool` expression, which the user's build decides for a `debug_assert!`.
fn is_tested_at_run_time(call: &Macro) -> TokenStream {
    if name_of(call).starts_with("debug_") {
        quote!(::core::cfg!(debug_assertions))
    } else {
        quote!(true)
    }
}

impl Rewriter<'_> {
    /// What a call of a macro becomes.
    pub(super) fn macro_call(&mut self, call: &Macro) -> TokenStream {
        let name = name_of(call);
        let value = match name.strip_prefix("debug_").unwrap_or(&name) {
            "assert" => self.assertion(call),
            "assert_eq" => self.equality_assertion(call, true),
            "assert_ne" => self.equality_assertion(call, false),
            "print" | "println" | "eprint" | "eprintln" => self.print(call),
            "matches" => self.matches(call),
            "cfg" => return call.to_token_stream(),
            _ if never_returns(call) => return self.failure(call),
            _ => return unsupported(call),
        };
        self.at(call, value.unwrap_or_else(syn::Error::into_compile_error))
    }

    /// The user's format string and its arguments, or else `default`.
    fn message(&mut self, parts: &[Expr], default: TokenStream) -> TokenStream {
        let parts = parts.iter().map(|part| match part {
            Expr::Assign(named) => {
                let (name, value) = (&named.left, self.expr(&named.right));
                quote!(#name = #value)
            }
            _ => self.expr(part),
        });
        let parts = parts.reduce(|all, part| quote!(#all, #part)).unwrap_or(default);
        quote!(::core::format_args!(#parts))
    }

    fn print(&mut self, call: &Macro) -> syn::Result<TokenStream> {
        let (name, mut message) = (name_of(call), self.message(&arguments(call)?, quote!("")));
        if name.ends_with("ln") {
            message = quote!(::core::format_args!("{}\n", #message));
        }
        Ok(Ends::of(call).call(name.trim_end_matches("ln"), message))
    }

    fn assertion(&mut self, call: &Macro) -> syn::Result<TokenStream> {
        let parts = arguments(call)?;
        let Some((condition, message)) = parts.split_first() else {
            return Err(syn::Error::new_spanned(call, "an assertion needs a condition"));
        };
        let (text, value) = (text_of(condition), self.expr(condition));
        let message = self.message(message, quote!("`{}`", #text));
        let tested = is_tested_at_run_time(call);
        Ok(Ends::of(condition).call("Assertion::check", quote!(#value, #tested, #message)))
    }

    fn equality_assertion(&mut self, call: &Macro, equal: bool) -> syn::Result<TokenStream> {
        let parts = arguments(call)?;
        let [left, right, message @ ..] = &parts[..] else {
            return Err(syn::Error::new_spanned(call, "this assertion needs two values"));
        };
        let (function, sign) = if equal { ("eq", "==") } else { ("ne", "!=") };
        let (ends, text) =
            (Ends::of(&call.tokens), format!("{} {sign} {}", text_of(left), text_of(right)));
        let operands = self.operands(&[left, right]);
        let (values, [a, b]) = (&operands.values, ["left", "right"].map(hidden));
        let message = self.message(message, quote!("`{}`", #text));
        let message =
            quote!(::core::format_args!("{}; the values are {:?} and {:?}", #message, #a, #b));
        let (holds, tested) = (ends.call(function, quote!(#a, #b)), is_tested_at_run_time(call));
        let check = ends.call("Assertion::check", quote!(#holds, #tested, #message));
        Ok(operands.around(quote!(match (#(&#values,)*) { (#a, #b) => #check })))
    }

    fn matches(&mut self, call: &Macro) -> syn::Result<TokenStream> {
        let expr = call.parse_body_with(|input: ParseStream| {
            let (subject, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input.parse::<Option<Token![if]>>()?;
            let condition: Option<Expr> = guard.map(|_| input.parse()).transpose()?;
            input.parse::<Option<Token![,]>>()?;
            Ok(parse_quote_spanned!(call.bang_token.span=>
                match #subject { #pattern #guard #condition => true, _ => false }
            ))
        })?;
        Ok(self.expr(&expr))
    }

    fn failure(&mut self, call: &Macro) -> TokenStream {
        let (ends, default) = (Ends::of(call), format!("`{}!` was reached", name_of(call)));
        let message = match arguments(call) {
            Ok(parts) => self.message(&parts, quote!(#default)),
            Err(error) => return error.into_compile_error(),
        };
        let (panic, skip) = (self.at(call, ends.call("panic", message)), self.skip_after_panic());
        quote_spanned!(crate::syntax::generated(ends.0)=> { #panic; #skip })
    }
}

pub fn unsupported(call: &Macro) -> TokenStream {
    let name = name_of(call);
    let fix = match name.as_str() {
        "dbg" | "format" | "write" | "writeln" => "use `println!`, as in `println!(\"{x}\")`",
        "vec" => "write an array, `[a, b]`, or make a tile with `zeros` or `full`",
        "launch" | "compile" => "launch each kernel from the host; a kernel calls `#[tile_fn]`s",
        _ => "call a `#[tile_fn]`, or a plain Rust function of constants",
    };
    refuse(&call.path, &format!("the macro `{name}!`"), fix)
}
