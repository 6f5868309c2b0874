//! Turns `format_args!` into the pieces of a message, so rustc parses and checks the user's string.
//!
//! The arguments are formatted while the kernel is traced. Words and constants arrive as text. A
//! tile writes nothing: its formatting traits note the tile, and the style that it was asked for.

use std::fmt::{self, Arguments, Formatter, Write};

use tile_ir::message::{Notation, Style};
use tile_ir::{Diagnostic, Mistake};

use super::{Handle, refuse, with};
use crate::parts::parts;
use crate::{Integer, Lane, Number, Tile};

/// A part of a message whose values are yet to be logged.
pub(super) enum Draft {
    Text(String),
    Value(Vec<Handle>, Style),
}

/// The parts of `message`, in order.
pub(super) fn drafts(message: Arguments<'_>) -> Vec<Draft> {
    let outer = with(|tracer| tracer.drafts.replace(Vec::new()));
    // Only a `Display` of the user's own can fail, and what it wrote until then is kept.
    let _ = Drafts.write_fmt(message);
    with(|tracer| std::mem::replace(&mut tracer.drafts, outer)).unwrap_or_default()
}

/// What is known of a message at compile time.
pub(super) fn text(drafts: &[Draft]) -> String {
    let each = drafts.iter().map(|draft| match draft {
        Draft::Text(text) => text,
        Draft::Value(..) => "<a run-time value>",
    });
    each.collect()
}

/// The message being formatted.
struct Drafts;

impl Drafts {
    fn push(draft: Draft) -> Option<()> {
        with(|tracer| tracer.drafts.as_mut().map(|drafts| drafts.push(draft)))
    }
}

impl Write for Drafts {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        Drafts::push(Draft::Text(text.into()));
        Ok(())
    }
}

fn note(fields: Vec<Handle>, notation: Notation, f: &mut Formatter<'_>) -> fmt::Result {
    let style = Style {
        notation,
        fill: f.fill(),
        align: f.align(),
        sign_plus: f.sign_plus(),
        alternate: f.alternate(),
        sign_aware_zero_pad: f.sign_aware_zero_pad(),
        width: f.width(),
        precision: f.precision(),
    };
    if Drafts::push(Draft::Value(fields, style)).is_some() {
        return Ok(());
    }
    refuse(|span| {
        Diagnostic::new(Mistake::Misplaced, span, "a run-time value cannot become a string")
            .help("give it to `print!` or `assert!` as it is")
    });
    f.write_str("<a run-time value>")
}

macro_rules! notations {
    ($($bound:ident: $($notation:ident)*;)*) => {$($(
        /// For `print!`, `assert!` and `panic!` in a kernel. The style applies to each lane.
        impl<T: $bound> fmt::$notation for Tile<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                note(parts(*self), Notation::$notation, f)
            }
        }
    )*)*};
}

notations! {
    Lane: Display Debug;
    Number: LowerExp UpperExp;
    Integer: LowerHex UpperHex Octal Binary;
}
