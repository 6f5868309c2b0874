//! `launch!`, `warm_up!` and `compile!`: a call of a kernel, then named options.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use crate::syntax::{Ends, bare, generated, support};

/// One of the macros.
pub struct Form {
    name: &'static str,
    options_type: &'static str,
    required: &'static str,
    example: &'static str,
    optional: &'static [&'static str],
}

pub const LAUNCH: Form = Form {
    name: "launch",
    options_type: "LaunchOptions",
    required: "grid",
    example: "[n.div_ceil(128)]",
    optional: &["schedule", "device", "queue", "check"],
};

pub const WARM_UP: Form = Form { name: "warm_up", ..LAUNCH };

pub const TUNE: Form = Form {
    name: "tune",
    options_type: "TuneOptions",
    optional: &["schedules", "tolerance", "compare", "cache", "device", "queue"],
    ..LAUNCH
};

pub const COMPILE: Form = Form {
    name: "compile",
    options_type: "CompileOptions",
    required: "target",
    example: "Target::Sm80",
    optional: &["schedule", "grid"],
};

/// The parts of a use of a macro.
pub struct Parsed<'a> {
    pub call: &'a Expr,
    pub required: &'a Expr,
    /// A call of a method for each other option.
    pub setters: TokenStream,
}

pub fn expand(form: &Form, input: TokenStream) -> TokenStream {
    match Punctuated::<Expr, Token![,]>::parse_terminated.parse2(input) {
        Ok(parts) => form.expand(&Vec::from_iter(parts)).unwrap_or_else(|error| error),
        Err(error) => error.into_compile_error(),
    }
}

impl Form {
    fn expand(&self, parts: &[Expr]) -> Result<TokenStream, TokenStream> {
        let Parsed { call, required, setters } = self.parse(parts)?;
        let options = support(Span::call_site(), self.options_type);
        let (whole, call) = (Ends(Span::call_site(), Span::call_site()), let_views_coerce(call));
        Ok(whole.call(self.name, quote!(#options::new(#required) #setters, #call)))
    }

    pub fn parse<'a>(&self, parts: &'a [Expr]) -> Result<Parsed<'a>, TokenStream> {
        let Form { name, required, example, .. } = self;
        let usage = format!("write `{name}!(kernel(arguments), {required} = {example})`");
        let whole = Ends(Span::call_site(), Span::call_site());
        let Some(call) = parts.first().filter(|call| matches!(bare(call), Expr::Call(_))) else {
            let at = parts.first().map_or(whole, Ends::of);
            return Err(at.error(&format!("`{name}!` starts with a call of a kernel"), &usage));
        };
        let mut options = self.options(&parts[1..], &usage)?;
        let Some(at) = options.iter().position(|(option, _)| option == required) else {
            return Err(whole.error(&format!("`{name}!` needs a `{required}`"), &usage));
        };
        let (_, first) = options.remove(at);
        let setters = options
            .iter()
            .map(|(option, value)| quote_spanned!(generated(option.span())=> .#option(#value)));
        Ok(Parsed { call, required: first, setters: setters.collect() })
    }

    fn options<'a>(
        &self,
        parts: &'a [Expr],
        usage: &str,
    ) -> Result<Vec<(Ident, &'a Expr)>, TokenStream> {
        let Form { name, required, optional, .. } = self;
        let mut options: Vec<(Ident, &Expr)> = Vec::new();
        for part in parts {
            let Some((option, value)) = named(part) else {
                return Err(Ends::of(part).error("an option needs a name", usage));
            };
            if option != required && !optional.iter().any(|known| option == known) {
                let (last, others) = optional.split_last().expect("each macro has options");
                let others = others.join("`, `");
                let known = format!("its options are `{required}`, `{others}` and `{last}`");
                let problem = format!("`{name}!` has no option `{option}`");
                return Err(Ends::of(option).error(&problem, &known));
            }
            if options.iter().any(|(earlier, _)| earlier == option) {
                let problem = format!("`{option}` is given twice");
                return Err(Ends::of(option).error(&problem, "remove one"));
            }
            options.push((option.clone(), value));
        }
        Ok(options)
    }
}

/// Writes an argument `&x.flip(0)?` as `&*&x.flip(0)?`. Otherwise rustc expects the `?` itself to
/// give a `Tensor`, and never tries the coercion from `&View`.
pub fn let_views_coerce(call: &Expr) -> Expr {
    let mut call = bare(call).clone();
    if let Expr::Call(call) = &mut call {
        for argument in &mut call.args {
            if let Expr::Reference(borrow) = bare(argument)
                && borrow.mutability.is_none()
                && matches!(bare(&borrow.expr), Expr::Try(_))
            {
                let span = generated(borrow.and_token.span);
                *argument = Expr::Verbatim(quote_spanned!(span=> &*#borrow));
            }
        }
    }
    call
}

/// `name = value`, or a variable alone, which is short for `name = name`.
fn named(part: &Expr) -> Option<(&Ident, &Expr)> {
    let (name, value) = match part {
        Expr::Assign(assign) => (&*assign.left, &*assign.right),
        _ => (part, part),
    };
    let Expr::Path(name) = bare(name) else { return None };
    Some((name.path.get_ident()?, value))
}
