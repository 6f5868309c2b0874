//! Splits text into words, quoted strings and punctuation, and reads the small pieces of the grammar.

use std::str::FromStr;

use super::ParseError;
use crate::{Dtype, Kernel, ParamId, Position, Shape, Type};

pub(super) type Parsed<T> = Result<T, ParseError>;

/// A cursor over the tokens of a text. The last token is empty, and is never passed.
pub(super) struct Tokens<'t> {
    text: &'t str,
    tokens: Vec<(usize, &'t str)>,
    next: usize,
}

/// Whether `name` can be written without quotes.
pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The length of the token that `rest` starts with, unless that is a string with no end.
fn token_length(rest: &str) -> Option<usize> {
    if rest.starts_with('"') {
        let mut escaped = true;
        let closes = |c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        return rest.find(closes).map(|at| at + 1);
    }
    if let Some(range) = ["..=", ".."].iter().find(|range| rest.starts_with(**range)) {
        return Some(range.len());
    }
    let ends_word = |&(at, c): &(usize, char)| {
        !(c.is_ascii_alphanumeric() || "_%.+-".contains(c)) || rest[at..].starts_with("..")
    };
    Some(match rest.char_indices().find(ends_word) {
        Some((0, c)) => c.len_utf8(),
        Some((at, _)) => at,
        None => rest.len(),
    })
}

/// The text between a string's quotes, with Rust's escapes undone.
fn unescape(quoted: &str) -> Option<String> {
    let (mut chars, mut text) = (quoted[1..quoted.len() - 1].chars(), String::new());
    while let Some(c) = chars.next() {
        text.push(match if c == '\\' { chars.next() } else { None } {
            None => c,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('0') => '\0',
            Some(c @ ('\\' | '"' | '\'')) => c,
            Some('u') => {
                let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
                chars = rest.chars();
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
            }
            Some(_) => return None,
        });
    }
    Some(text)
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str) -> Parsed<Tokens<'t>> {
        let mut all = Tokens { text, tokens: Vec::new(), next: 0 };
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let at = text.len() - rest.len();
            let length = if rest.starts_with("//") {
                rest.find('\n').unwrap_or(rest.len())
            } else {
                let length = token_length(rest);
                let length = length.ok_or_else(|| all.error_at(at, "this string has no end"))?;
                all.tokens.push((at, &rest[..length]));
                length
            };
            rest = rest[length..].trim_start();
        }
        all.tokens.push((text.len(), ""));
        Ok(all)
    }

    pub fn peek(&self) -> &'t str {
        self.tokens[self.next].1
    }

    /// The byte at which the next token starts.
    pub fn offset(&self) -> usize {
        self.tokens[self.next].0
    }

    /// Passes the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Passes the next token if `read` can make `what` of it.
    pub fn take<T>(&mut self, what: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Parsed<T> {
        let token = Some(self.peek()).filter(|token| !token.is_empty());
        let item = token.and_then(read).ok_or_else(|| self.expected(what))?;
        self.next += 1;
        Ok(item)
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.take("a number in range", |token| token.parse().ok())
    }

    /// An identifier or a quoted string.
    pub fn name(&mut self) -> Parsed<String> {
        self.take("a name", |token| match token.starts_with('"') {
            true => unescape(token),
            false => is_identifier(token).then(|| token.to_string()),
        })
    }

    /// A parameter of `kernel`, by its name or its number.
    pub fn param(&mut self, kernel: &Kernel) -> Parsed<ParamId> {
        let (at, mut params) = (self.offset(), kernel.params());
        let found = if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            params.nth(self.number()?)
        } else {
            let name = self.name()?;
            params.find(|(_, param)| param.name == name)
        };
        found.map(|(id, _)| id).ok_or_else(|| self.error_at(at, "no such parameter"))
    }

    pub fn dtype(&mut self) -> Parsed<Dtype> {
        self.take("an element type", dtype_named)
    }

    pub fn value_type(&mut self) -> Parsed<Type> {
        let (dtype, at) = (self.dtype()?, self.offset());
        let extents = if self.peek() == "[" { self.list(Tokens::number)? } else { Vec::new() };
        let shape = Shape::new(&extents).map_err(|error| self.error_at(at, error.to_string()))?;
        Ok(Type { dtype, shape })
    }

    /// `[item, item]`
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        self.expect("[")?;
        while !self.eat("]") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let message = match self.peek() {
            "" => format!("expected {what}, but the text ends"),
            found => format!("expected {what}, found `{found}`"),
        };
        self.error_at(self.offset(), message)
    }

    pub fn error_at(&self, offset: usize, message: impl Into<String>) -> ParseError {
        let lines = self.text[..offset].split('\n');
        let column = lines.clone().next_back().map_or(0, |line| line.chars().count()) as u32 + 1;
        let position = Position { line: lines.count() as u32, column };
        ParseError { position, message: message.into() }
    }
}

pub(super) fn dtype_named(name: &str) -> Option<Dtype> {
    Dtype::ALL.iter().copied().find(|dtype| dtype.name() == name)
}
