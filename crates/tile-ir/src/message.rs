//! What a kernel prints, or says when it fails, and the logs that carry it to the host.
//!
//! The words of a [`Message`] stay in the [`SourceMap`](crate::SourceMap), which no back end copies
//! them from. The kernel only appends a record of numbers to a [`Log`], with ordinary ops.

use std::fmt::Alignment;

use crate::{Shape, Span, Type};

/// One `print!`, `assert!` or `panic!` that is decided at run time.
#[derive(Clone, Debug)]
pub struct Message {
    /// What it is for.
    pub purpose: Purpose,
    /// Where it is written.
    pub span: Span,
    /// What it says.
    pub pieces: Vec<Piece>,
}

/// What becomes of a [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It goes to standard output.
    Stdout,
    /// It goes to standard error.
    Stderr,
    /// It fails the launch, at one lane of a condition of this shape.
    Failure(Shape),
}

/// A part of a [`Message`].
#[derive(Clone, Debug)]
pub enum Piece {
    /// Words, and values that were known at compile time.
    Text(String),
    /// A run-time value.
    Value {
        /// The type of each field.
        ty: Type,
        /// 1, or 2 for a complex number.
        fields: usize,
        /// How to write each lane.
        style: Style,
    },
}

/// What a placeholder such as `{:+8.3e}` asks for, in the terms of [`std::fmt`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each field is the `Formatter` method of its name")]
pub struct Style {
    pub notation: Notation,
    pub fill: char,
    pub align: Option<Alignment>,
    pub sign_plus: bool,
    pub alternate: bool,
    pub sign_aware_zero_pad: bool,
    pub width: Option<usize>,
    pub precision: Option<usize>,
}

/// A formatting trait of [`std::fmt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the trait of its name")]
pub enum Notation {
    Display,
    Debug,
    LowerExp,
    UpperExp,
    LowerHex,
    UpperHex,
    Octal,
    Binary,
}

/// A hidden parameter that follows the user's: a contiguous `u64` vector, zero at the launch.
///
/// Records follow its header. Each has its message's number counted from 1, the block's position in
/// the grid, and the lane that failed. Then, for each field of each value, come the bits of its
/// lanes, and a word for each lane that is 1 unless the lane is padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    /// What was printed.
    Prints,
    /// What failed. It is apart, so that no amount of printing can crowd a failure out.
    Failures,
}

impl Log {
    /// The word that counts the words that records have asked for, whether or not they fit.
    pub const CURSOR: usize = 0;
    /// The word that counts the records that did not fit.
    pub const DROPPED: usize = 1;
    /// The word with the complement of the least position of a block that has failed.
    pub const LEAST_BLOCK: usize = 2;
    /// The words ahead of the first record.
    pub const HEADER: usize = 3;
    /// The words of a record ahead of its values.
    pub const RECORD_HEAD: usize = 3;

    /// Its parameter's name, which none of the user's can have.
    pub fn name(self) -> &'static str {
        match self {
            Log::Prints => "log.prints",
            Log::Failures => "log.failures",
        }
    }

    /// The log whose parameter has this name.
    pub fn named(name: &str) -> Option<Log> {
        [Log::Prints, Log::Failures].into_iter().find(|log| log.name() == name)
    }
}

impl Message {
    /// Where its records go.
    pub fn log(&self) -> Log {
        if matches!(self.purpose, Purpose::Failure(_)) { Log::Failures } else { Log::Prints }
    }

    /// The length of each of its records.
    pub fn words(&self) -> usize {
        let words = |piece: &Piece| match piece {
            Piece::Text(_) => 0,
            Piece::Value { ty, fields, .. } => 2 * fields * ty.shape.elements(),
        };
        Log::RECORD_HEAD + self.pieces.iter().map(words).sum::<usize>()
    }
}
