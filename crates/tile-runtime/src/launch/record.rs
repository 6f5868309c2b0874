//! The records of a log, turned back into the text that `std::fmt` would have given.

use std::fmt::{self, Alignment, Display};

use tile_ir::message::{Log, Message, Notation, Piece, Purpose, Style};
use tile_ir::{Dtype, Kernel, Location, Scalar, Type};

use super::options::block_at;
use crate::Failure;
use crate::tensor::write_axis;

pub(super) struct Record<'a> {
    pub message: &'a Message,
    block: u64,
    lane: u64,
    values: &'a [u64],
}

impl<'a> Record<'a> {
    /// Those in `words`, in order of block and then of time.
    pub fn all(messages: &'a [Message], mut words: &'a [u64]) -> Vec<Record<'a>> {
        let mut records = Vec::new();
        // A record that did not fit has left zeros.
        while let &[number @ (1..), block, lane, ..] = words {
            let message = &messages[number as usize - 1];
            let (own, rest) = words.split_at(message.words());
            records.push(Record { message, block, lane, values: &own[Log::RECORD_HEAD..] });
            words = rest;
        }
        records.sort_by_key(|record| record.block);
        records
    }

    pub fn text(&self) -> String {
        let (mut text, mut values) = (String::new(), self.values);
        for piece in &self.message.pieces {
            match *piece {
                Piece::Text(ref words) => text += words,
                Piece::Value { ty, fields, style } => {
                    let (own, rest) = values.split_at(2 * fields * ty.shape.elements());
                    text += &tile(ty, style, own).to_string();
                    values = rest;
                }
            }
        }
        text
    }

    pub fn failure(&self, kernel: &Kernel, grid: [u64; 3]) -> Failure {
        let sources = kernel.sources();
        let place = |at: &Location| (sources.source(at.source).file.to_string(), at.start.line);
        let mut places = sources.call_chain(self.message.span).map(place);
        let (file, line) = places.next().unwrap_or_default();
        let mut lane = match self.message.purpose {
            Purpose::Failure(shape) => shape.to_vec(),
            _ => Vec::new(),
        };
        let mut position = self.lane as usize;
        for extent in lane.iter_mut().rev() {
            (*extent, position) = (position % *extent, position / *extent);
        }
        Failure {
            kernel: kernel.name.clone(),
            message: self.text(),
            file,
            line,
            callers: places.collect(),
            block: block_at(self.block, grid),
            lane,
        }
    }
}

/// A value laid out as a tensor would be, with `_` for padding.
fn tile(ty: Type, style: Style, words: &[u64]) -> impl Display {
    let count = ty.shape.elements();
    let lane = move |at: usize| {
        let fields = || words.chunks(2 * count);
        if fields().any(|field| field[count + at] == 0) {
            return pad("_", style, Alignment::Right);
        }
        let mut scalars = fields().map(|field| Scalar::from_bits(ty.dtype, field[at]));
        let mut text = digits(scalars.next().expect("a value has a field"), style);
        if let Some(imaginary) = scalars.next() {
            text += &(digits(imaginary, Style { sign_plus: true, ..style }) + "i");
        }
        match ty.dtype {
            Dtype::Bool => pad(&text, style, Alignment::Left),
            _ if style.sign_aware_zero_pad => pad_with_zeros(text, style),
            _ => pad(&text, style, Alignment::Right),
        }
    };
    let whole = |&extent: &usize| std::iter::once(0..extent).collect();
    let axes: Vec<_> = ty.shape.iter().map(whole).collect();
    fmt::from_fn(move |f| write_axis(f, &axes, 0, &mut (0..count).map(lane), Display::fmt))
}

/// `value` with all of `style` but its width.
fn digits(value: Scalar, style: Style) -> String {
    macro_rules! written {
        ($value:expr, $($notation:ident $letter:literal)*) => {
            match (style.notation, style.precision) {
                $((Notation::$notation, None) => format!(concat!("{:", $letter, "}"), $value),
                (Notation::$notation, Some(digits)) => {
                    format!(concat!("{:.*", $letter, "}"), digits, $value)
                })*
                _ => unreachable!("a tile has only the traits of its elements"),
            }
        };
    }
    let text = match (value.dtype(), style.notation) {
        (Dtype::Bool, _) => return written!(value.bits() != 0, Display "" Debug "?"),
        (_, Notation::LowerHex | Notation::UpperHex | Notation::Octal | Notation::Binary) => {
            let digits = written!(value.bits(), LowerHex "x" UpperHex "X" Octal "o" Binary "b");
            format!("{}{digits}", radix_prefix(style))
        }
        (Dtype::F64, _) => written!(value.to_f64(), Display "" Debug "?" LowerExp "e" UpperExp "E"),
        (dtype, _) if dtype.is_float() => {
            written!(value.to_f64() as f32, Display "" Debug "?" LowerExp "e" UpperExp "E")
        }
        _ => written!(value.to_int(), Display "" Debug "?" LowerExp "e" UpperExp "E"),
    };
    if style.sign_plus && !text.starts_with(['-', 'N']) { format!("+{text}") } else { text }
}

fn radix_prefix(style: Style) -> &'static str {
    match style.notation {
        Notation::LowerHex | Notation::UpperHex if style.alternate => "0x",
        Notation::Octal if style.alternate => "0o",
        Notation::Binary if style.alternate => "0b",
        _ => "",
    }
}

fn missing(text: &str, style: Style) -> usize {
    style.width.unwrap_or(0).saturating_sub(text.len())
}

fn pad_with_zeros(mut text: String, style: Style) -> String {
    let digits_start = usize::from(text.starts_with(['+', '-'])) + radix_prefix(style).len();
    text.insert_str(digits_start, &"0".repeat(missing(&text, style)));
    text
}

fn pad(text: &str, style: Style, default: Alignment) -> String {
    let missing = missing(text, style);
    let before = match style.align.unwrap_or(default) {
        Alignment::Left => 0,
        Alignment::Center => missing / 2,
        Alignment::Right => missing,
    };
    let fill = |count| style.fill.to_string().repeat(count);
    fill(before) + text + &fill(missing - before)
}
