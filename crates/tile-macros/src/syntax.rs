//! Making tokens that point at the user's.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, Expr};

/// The first and last token of some syntax. Stable Rust cannot join them into one span, but gives
/// generated syntax that starts and ends with them the whole stretch.
#[derive(Clone, Copy)]
pub struct Ends(pub Span, pub Span);

impl Ends {
    pub fn of(syntax: &impl ToTokens) -> Ends {
        let mut spans = syntax.to_token_stream().into_iter().map(|token| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Ends(first, spans.last().unwrap_or(first))
    }

    /// The item at `path` among those that `tile-kernel` keeps for its macros, which rustc takes
    /// for this stretch.
    pub fn path(self, path: &str) -> TokenStream {
        let segments = path.split("::").map(|segment| Ident::new(segment, self.1));
        quote_spanned!(self.0=> ::tile_kernel::__private #(::#segments)*)
    }

    /// A call of such an item.
    pub fn call(self, path: &str, arguments: TokenStream) -> TokenStream {
        let mut call = self.path(path);
        call.extend(self.group(Delimiter::Parenthesis, arguments));
        call
    }

    /// Brackets that end where this stretch does.
    pub fn group(self, delimiter: Delimiter, inside: TokenStream) -> TokenStream {
        let mut group = Group::new(delimiter, inside);
        group.set_span(self.1);
        group.into_token_stream()
    }

    /// An error over this stretch. As an expression it has every type, so no error follows it.
    pub fn error(self, problem: &str, fix: &str) -> TokenStream {
        let message = format!("{problem}\nhelp: {fix}");
        let mut error = quote_spanned!(self.0=> ::core::compile_error!);
        error.extend(self.group(Delimiter::Brace, quote!(#message)));
        error
    }
}

/// [`Ends::path`] at one token.
pub fn support(span: Span, path: &str) -> TokenStream {
    Ends(span, span).path(path)
}

/// A variable that the user's code cannot see.
pub fn hidden(name: &str) -> Ident {
    hidden_at(name, Span::call_site())
}

/// The same, which rustc shows at `span`.
pub fn hidden_at(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__{name}"), generated(span))
}

/// A span at `span` that lints know to be generated.
pub fn generated(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// Removes `#[name]` from `attributes`, and says whether it was there.
pub fn take_attribute(attributes: &mut Vec<Attribute>, name: &str) -> bool {
    let is_marker = |attribute: &mut Attribute| {
        attribute.meta.require_path_only().is_ok_and(|path| path.is_ident(name))
    };
    attributes.extract_if(.., is_marker).count() > 0
}

/// `expr` without the parentheses around it.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// The last segment of the path that `call` calls.
pub fn callee(call: &syn::ExprCall) -> Option<&syn::PathSegment> {
    let Expr::Path(path) = bare(&call.func) else { return None };
    path.path.segments.last()
}
