//! Where in the user's code an op came from.
//!
//! The text of each kernel and helper travels with the IR, so that an error can be drawn over it
//! on a machine that has no source files.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::message::Message;

/// The text of one kernel or helper.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The path of its file, as rustc names it.
    pub file: Cow<'static, str>,
    /// The line of the file that `text` starts on, from 1.
    pub first_line: u32,
    /// Whole lines, so that columns are the file's. Empty where the text is not known.
    pub text: Cow<'static, str>,
}

/// A [`Source`] in a [`SourceMap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(pub(crate) u32);

impl SourceId {
    /// Its position among the map's sources.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    /// The line, from 1.
    pub line: u32,
    /// The character in that line, from 1.
    pub column: u32,
}

/// A stretch of source, and the helper call that led there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The kernel or helper that holds it.
    pub source: SourceId,
    /// Its first character.
    pub start: Position,
    /// The character after its last.
    pub end: Position,
    /// The call of the helper that holds it, or [`Span::UNKNOWN`] in the kernel itself.
    pub caller: Span,
}

/// A [`Location`] in a [`SourceMap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span(u32);

impl Span {
    /// No place: for IR that was not made from Rust source.
    pub const UNKNOWN: Span = Span(u32::MAX);
}

/// The sources and locations that a kernel's spans refer to, and the messages that its logs do.
#[derive(Clone, Debug, Default)]
pub struct SourceMap {
    sources: Vec<Source>,
    locations: Vec<Location>,
    spans: FxHashMap<Location, Span>,
    messages: Vec<Message>,
}

impl SourceMap {
    /// Adds `source`, unless it is there already.
    pub fn add_source(&mut self, source: &Source) -> SourceId {
        let index = self.sources.iter().position(|known| known == source).unwrap_or_else(|| {
            self.sources.push(source.clone());
            self.sources.len() - 1
        });
        SourceId(index as u32)
    }

    /// The span of `location`. Equal locations have equal spans.
    pub fn span(&mut self, location: Location) -> Span {
        *self.spans.entry(location).or_insert_with(|| {
            self.locations.push(location);
            Span(self.locations.len() as u32 - 1)
        })
    }

    /// Adds `message`, and gives its number, counted from 1.
    pub fn add_message(&mut self, message: Message) -> usize {
        self.messages.push(message);
        self.messages.len()
    }

    /// Every message, in the order of their numbers.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Every source, in the order of their ids.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The source with this id.
    pub fn source(&self, id: SourceId) -> &Source {
        &self.sources[id.index()]
    }

    /// Where `span` is, unless it is unknown.
    pub fn location(&self, span: Span) -> Option<&Location> {
        self.locations.get(span.0 as usize)
    }

    /// Where `span` is, then each helper call on the way out to the kernel.
    pub fn call_chain(&self, span: Span) -> impl Iterator<Item = &Location> {
        std::iter::successors(self.location(span), |location| self.location(location.caller))
    }
}
