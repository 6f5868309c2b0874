//! The text of a function and places in it, which travel with the IR.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ItemFn;

use crate::syntax::{Ends, hidden};

/// A line and a column, both from 1.
type Position = (usize, usize);

fn start(span: Span) -> Position {
    (span.unwrap().line(), span.unwrap().column())
}

fn end(span: Span) -> Position {
    start(span.unwrap().end().into())
}

/// `syntax` as the user wrote it, on one line.
pub fn text_of(syntax: &impl ToTokens) -> String {
    let (mut text, mut cursor) = (String::new(), None);
    for token in syntax.to_token_stream() {
        if cursor.is_some_and(|cursor| cursor != start(token.span())) {
            text.push(' ');
        }
        text += &token.span().source_text().unwrap_or_else(|| token.to_string());
        cursor = Some(end(token.span()));
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Where a function is, and what it says.
pub struct Source {
    file: String,
    first_line: usize,
    text: String,
    body: Span,
}

impl Source {
    /// Rustc gives the text of one token or bracketed group at a time, so each is put back at its
    /// place. Those that a `macro_rules!` brought from elsewhere are left out.
    pub fn of(function: &ItemFn) -> Source {
        let body = function.block.brace_token.span.join();
        let (file, fn_token) = (body.unwrap().file(), function.sig.fn_token.span);
        let has_head = fn_token.unwrap().file() == file && start(fn_token) < start(body);
        let first_line = start(if has_head { fn_token } else { body }).0;
        let head = function.vis.to_token_stream().into_iter().chain(function.sig.to_token_stream());
        let head = head.map(|token| token.span());
        let head = head.filter(|&span| span.unwrap().file() == file && end(span) <= start(body));

        let (mut text, mut cursor) = (String::new(), (first_line, 1));
        for span in head.chain([body]) {
            let (line, column) = start(span);
            let Some(piece) = span.source_text().filter(|_| (line, column) >= cursor) else {
                continue;
            };
            text += &"\n".repeat(line - cursor.0);
            text += &" ".repeat(column.saturating_sub(if line == cursor.0 { cursor.1 } else { 1 }));
            text += &piece;
            cursor = end(span);
        }
        Source { file, first_line, text, body }
    }

    /// The statement that starts a call of the function.
    pub fn enter(&self) -> TokenStream {
        let Source { file, text, .. } = self;
        let (frame, line) = (hidden("frame"), Literal::usize_unsuffixed(self.first_line));
        quote!(let #frame = ::tile_kernel::__private::Frame::enter(#file, #line, #text);)
    }

    /// `value` in place of the syntax at `ends`, with its ops attributed to `site`.
    pub fn at(&self, ends: Ends, site: Ends, value: TokenStream) -> TokenStream {
        let site = self.site(site);
        ends.call("at", quote!(#site, #value))
    }

    /// A statement that makes `site` current for the rest of its block.
    pub fn enter_site(&self, site: Ends) -> TokenStream {
        let (held, site) = (hidden("site"), self.site(site));
        quote!(let #held = #site;)
    }

    fn site(&self, site: Ends) -> TokenStream {
        let inside = |span: Span| {
            span.unwrap().file() == self.file
                && start(span).0 >= self.first_line
                && end(span) <= end(self.body)
        };
        let site = match (inside(site.0), inside(site.1)) {
            (true, true) => site,
            (true, false) => Ends(site.0, site.0),
            (false, true) => Ends(site.1, site.1),
            (false, false) => Ends(self.body, self.body),
        };
        let (from, to) = (start(site.0), end(site.1));
        let numbers = [from.0, from.1, to.0, to.1].map(Literal::usize_unsuffixed);
        let frame = hidden("frame");
        quote!(#frame.site(#(#numbers),*))
    }
}
