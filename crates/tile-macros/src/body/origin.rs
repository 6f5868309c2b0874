//! Says where a run-time value came from, when it is used where a constant is needed.
//!
//! The origin is a guess from syntax, so it only words the error. Rustc decides, from the value's
//! type, whether there is one.

use proc_macro2::{Delimiter, Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::visit::{self, Visit};

use super::Rewriter;
use super::scope::{Role, Scope};
use crate::source::text_of;
use crate::syntax::{Ends, bare, callee, generated, hidden};

/// What makes a value run-time.
#[derive(Clone)]
pub struct Origin {
    pub cause: Cause,
    /// The variable or expression, as it was written.
    pub text: String,
    pub ends: Ends,
}

#[derive(Clone, Copy)]
pub enum Cause {
    Parameter,
    Variable,
    Counter,
    Extent,
    Block,
    Data,
}

/// Why a constant is needed.
#[derive(Clone, Copy)]
pub enum Need {
    Shape,
    ConstantLet,
    UnrolledLoop,
    Range,
}

impl Origin {
    pub fn new(cause: Cause, syntax: &impl ToTokens) -> Origin {
        Origin { cause, text: text_of(syntax), ends: Ends::of(syntax) }
    }

    /// What it is, and the two ways to a constant.
    fn explain(&self) -> [String; 3] {
        let text = &self.text;
        let generic = || "or take it as a const generic: `const N: usize`".to_string();
        let fixed =
            "to fix it, choose the value on the host and pass it in a `#[constant]` parameter";
        match self.cause {
            Cause::Parameter => [
                format!("`{text}` is a parameter that is not marked `#[constant]`"),
                format!(
                    "to fix it, write `#[constant]` before `{text}`; each value then gets its own compiled code"
                ),
                format!("or make it a const generic: `const {}: usize`", text.to_uppercase()),
            ],
            Cause::Variable => [
                format!("`{text}` is declared with `let mut`, which makes a run-time variable"),
                "to fix it, remove `mut`".into(),
                format!(
                    "or write `#[constant] let mut {text}`, and change it only at compile time"
                ),
            ],
            Cause::Counter => [
                format!("`{text}` counts a loop that runs on the device"),
                "to fix it, mark the loop `#[unroll]`, with constant bounds".into(),
                "or use one value for all iterations: a `#[constant]` parameter or a const generic"
                    .into(),
            ],
            Cause::Extent => [
                format!(
                    "`{text}` differs from launch to launch; a tile need not fit the tensor, as `load` pads and `store` clips"
                ),
                fixed.into(),
                generic(),
            ],
            Cause::Block => [
                format!("`{text}` depends on the grid, and all blocks run the same code"),
                fixed.into(),
                generic(),
            ],
            Cause::Data => [format!("`{text}` is data on the device"), fixed.into(), generic()],
        }
    }
}

/// Finds the first run-time value that an expression depends on.
struct Search<'a> {
    scope: &'a Scope,
    found: Option<Origin>,
}

impl<'ast> Visit<'ast> for Search<'_> {
    fn visit_expr(&mut self, expr: &'ast Expr) {
        let new = |cause| Some(Origin::new(cause, expr));
        self.found = match expr {
            _ if self.found.is_some() => return,
            Expr::Path(_) => self.scope.root(expr).and_then(|binding| binding.origin.clone()),
            Expr::MethodCall(call)
                if self.scope.root(&call.receiver).is_some_and(|it| it.role == Role::Tensor) =>
            {
                let is_extent = call.method == "dim" || call.method == "shape";
                new(if is_extent { Cause::Extent } else { Cause::Data })
            }
            Expr::MethodCall(call) if call.method == "shape" => None,
            Expr::Call(call)
                if callee(call)
                    .is_some_and(|it| it.ident == "block_id" || it.ident == "num_blocks") =>
            {
                new(Cause::Block)
            }
            Expr::Closure(_) => None,
            _ => return visit::visit_expr(self, expr),
        };
    }
}

impl Rewriter<'_> {
    pub(super) fn origin(&self, expr: &Expr) -> Option<Origin> {
        let mut search = Search { scope: &self.scope, found: None };
        search.visit_expr(expr);
        search.found
    }

    /// `range` rewritten, with an error for each bound that is a run-time value.
    pub(super) fn constant_range(&mut self, range: &syn::ExprRange, need: Need) -> TokenStream {
        let bounds = [&range.start, &range.end].map(Option::as_deref);
        let [first, second] = bounds.map(|bound| Some(self.origin(bound?)?.text));
        // Both errors of `k..k + 1` are about the whole range, so rustc shows them as one.
        let whole = (first.is_some() && first == second).then(|| Expr::Range(range.clone()));
        let [start, end] = bounds
            .map(|bound| bound.map(|it| self.constant_in(it, whole.as_ref().unwrap_or(it), need)));
        let limits = range.limits;
        quote!(#start #limits #end)
    }

    /// `expr` rewritten, with an error if it is a run-time value.
    pub(super) fn constant(&mut self, expr: &Expr, need: Need) -> TokenStream {
        self.constant_in(expr, expr, need)
    }

    /// The same, with the error at `shown`.
    fn constant_in(&mut self, expr: &Expr, shown: &Expr, need: Need) -> TokenStream {
        let outer = std::mem::replace(&mut self.in_constant, true);
        let (ends, origin, value) = (Ends::of(bare(shown)), self.origin(expr), self.expr(expr));
        self.in_constant = outer;
        if self.is_constant(expr) {
            return value;
        }
        let Some(origin) = origin else {
            let [marker, known] = ["RunTimeValue", "KnownAtCompileTime"].map(|it| ends.path(it));
            return checked(value, ends, TokenStream::new(), known, marker);
        };
        let (what, label) = match need {
            Need::Shape => ("a tile's shape", "used in a shape"),
            Need::ConstantLet => ("a `#[constant]` variable", "used as a constant"),
            Need::UnrolledLoop => ("the range of an `#[unroll]` loop", "used to unroll a loop"),
            Need::Range => ("a range outside the header of a `for`", "used in a range"),
        };
        let (used, text) = (text_of(bare(shown)), &origin.text);
        let culprit = if used == *text {
            format!("`{text}`")
        } else {
            format!("`{used}` depends on `{text}`, which")
        };
        let message = format!(
            "{what} must be known at compile time, but {culprit} is known only at run time"
        );
        require_constant(value, ends, &origin, [&message, label], &origin.explain())
    }
}

/// `value`, or if that is run-time, one error that underlines both `used` and `origin`.
///
/// When a type lacks a trait, rustc shows where the type is declared. So a type is declared whose
/// tokens have the spans of the origin.
pub fn require_constant(
    value: TokenStream,
    used: Ends,
    origin: &Origin,
    [message, label]: [&str; 2],
    notes: &[String],
) -> TokenStream {
    let escape = |text: &str| text.replace('{', "{{").replace('}', "}}");
    let (message, notes) = (escape(message), notes.iter().map(|note| escape(note)));
    let name = syn::parse_str(&origin.text);
    let mut marker = name.unwrap_or_else(|_| Ident::new("this_value", origin.ends.1));
    marker.set_span(origin.ends.1);
    let (keyword, known) =
        (syn::Token![struct](origin.ends.0), Ident::new("KnownAtCompileTime", used.0));
    let fields = origin.ends.group(Delimiter::Brace, TokenStream::new());
    let items = quote! {
        #[allow(non_camel_case_types)]
        #keyword #marker #fields
        #[diagnostic::on_unimplemented(message = #message, label = #label #(, note = #notes)*)]
        trait #known: ::core::marker::Sized { fn check(self) {} }
        #[diagnostic::do_not_recommend]
        impl<T: ::tile_kernel::__private::KnownAtCompileTime> #known for T {}
    };
    checked(value, used, items, known.to_token_stream(), quote!(#marker {}))
}

fn checked(
    value: TokenStream,
    used: Ends,
    items: TokenStream,
    known: TokenStream,
    marker: TokenStream,
) -> TokenStream {
    let held = hidden("value");
    let probe = used.call("probe", quote!(&#held));
    let stage = used.group(Delimiter::Parenthesis, marker);
    let argument = used.group(Delimiter::Parenthesis, quote!(#probe.stage #stage));
    let check = quote_spanned!(used.1=> #known::check #argument);
    quote_spanned!(generated(used.0)=> match #value { #held => { #items #check; #probe.constant(#held) } })
}
