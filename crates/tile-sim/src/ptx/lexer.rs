//! Splits PTX into tokens, and gives the parser a cursor over them.
//!
//! A token is its text. An opcode keeps its modifiers (`ld.shared::cta.b32`), a string its quotes.

use crate::Error;

pub(super) struct Tokens<'a> {
    /// Each with its line. The last is empty, and marks the end.
    tokens: Vec<(&'a str, u32)>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        if let Some(index) = text.lines().position(|line| !line.is_ascii() || line.contains('\0')) {
            let message = "PTX must be ASCII with no NUL, even in comments";
            return Err(Error::at_line(index as u32 + 1, message));
        }
        let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
        while !rest.is_empty() {
            let (length, kept) = scan(rest).map_err(|message| Error::at_line(line, message))?;
            let token;
            (token, rest) = rest.split_at(length);
            if kept {
                tokens.push((token, line));
            } else {
                line += token.bytes().filter(|&byte| byte == b'\n').count() as u32;
            }
        }
        tokens.push(("", line));
        Ok(Tokens { tokens, position: 0 })
    }

    pub fn peek(&self) -> &'a str {
        self.tokens[self.position].0
    }

    /// The line of the next token.
    pub fn line(&self) -> u32 {
        self.tokens[self.position].1
    }

    pub fn advance(&mut self) -> &'a str {
        let token = self.peek();
        self.position += usize::from(!token.is_empty());
        token
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Error> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    /// Takes the next token if `read` makes sense of it.
    pub fn take<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Error> {
        let value = read(self.peek()).ok_or_else(|| self.unexpected(what))?;
        self.advance();
        Ok(value)
    }

    pub fn name(&mut self) -> Result<&'a str, Error> {
        self.take("a name", |token| is_name(token).then_some(token))
    }

    pub fn count(&mut self) -> Result<u32, Error> {
        self.take("a 32-bit count", |token| integer(token)?.try_into().ok())
    }

    pub fn string(&mut self) -> Result<&'a str, Error> {
        self.take("a string", |token| token.strip_prefix('"')?.strip_suffix('"'))
    }

    /// Reads one or more items with commas between.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn skip_past(&mut self, end: &str) -> Result<(), Error> {
        while self.peek() != end && !self.advance().is_empty() {}
        self.expect(end)
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let message = match self.peek() {
            "" => format!("expected {wanted}, found the end of the text"),
            token => format!("expected {wanted}, found `{token}`"),
        };
        Error::at_line(self.line(), message)
    }
}

/// The length of what starts `text`, and whether it is a token rather than space or a comment.
fn scan(text: &str) -> Result<(usize, bool), &'static str> {
    let bytes = text.as_bytes();
    Ok(match bytes {
        [b'/', b'/', ..] => (text.find('\n').unwrap_or(text.len()), false),
        [b'/', b'*', ..] => (text[2..].find("*/").ok_or("unclosed comment")? + 4, false),
        [b'"', ..] => {
            let end = text[1..].find(['"', '\n']).filter(|&end| bytes[end + 1] == b'"');
            (end.ok_or("unclosed string")? + 2, true)
        }
        [b'.', rest @ ..] => (1 + rest.iter().take_while(|&&byte| in_word(byte)).count(), true),
        [first, ..] if in_word(*first) || *first == b'%' => (word_length(bytes), true),
        _ => (1, !bytes[0].is_ascii_whitespace()),
    })
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn word_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    loop {
        match bytes[length..] {
            [b':', b':', ..] => length += 2,
            [byte, ..] if in_word(byte) || byte == b'.' => length += 1,
            _ => return length,
        }
    }
}

pub(super) fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c))
}

/// Reads a decimal, hexadecimal, binary or octal literal.
pub(super) fn integer(token: &str) -> Option<u64> {
    let token = token.strip_suffix('U').unwrap_or(token);
    let (digits, radix) = match token.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&token[2..], 16),
        [b'0', b'b' | b'B', ..] => (&token[2..], 2),
        [b'0', ..] => (token, 8),
        _ => (token, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
