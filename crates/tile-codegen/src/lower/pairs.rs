//! Casts two neighbouring elements at once.
//!
//! The hardware's single conversions run at an eighth of its usual rate, or not at all for 8-bit
//! floats. But a register holds two 16-bit floats, and one instruction computes both. A small integer
//! becomes a float by going into the low bits of a large one, which is then subtracted. All is exact.

use tile_ir::{BinaryOp, Dtype, Scalar};

use super::cast::cast;
use super::tile::Tile;
use super::words;
use crate::layout::Bit;
use crate::thread::{Builder, Kind, Reg};

type Pair = [Reg; 2];

/// `tile` cast from one type to another, if threads hold it in pairs.
pub(super) fn cast_tile(b: &mut Builder, tile: &Tile, from: Dtype, to: Dtype) -> Option<Tile> {
    let layout = tile.layout;
    let mut bits = (0..layout.shape.rank()).rev().map(|axis| Bit::new(axis, 0));
    let bit = bits.find(|&bit| layout.in_registers(bit) && bit.divides(layout.shape))?;
    let mut result = Tile::filled(layout, tile.regs[0]);
    for first in tile.map.groups(&[bit]) {
        let offsets = [first, bit.flipped(&first)];
        let results = cast_both(b, offsets.map(|offset| tile.at(&offset)), from, to);
        offsets.iter().zip(results).for_each(|(offset, reg)| result.set(offset, reg));
    }
    Some(result)
}

pub(super) fn cast_both(b: &mut Builder, pair: Pair, from: Dtype, to: Dtype) -> Pair {
    let varies = pair.iter().any(|&reg| b.constant_of(reg).is_none());
    let gains = varies && from != to && to.is_float() && b.target.is_since_ampere();
    let together = gains.then(|| cast_together(b, pair, from, to)).flatten();
    together.unwrap_or_else(|| pair.map(|reg| cast(b, reg, from, to)))
}

fn cast_together(b: &mut Builder, pair: Pair, from: Dtype, to: Dtype) -> Option<Pair> {
    use Dtype::{BF16, E4M3, E5M2, F16, F32};
    Some(match (from, to) {
        (E4M3 | E5M2, _) => {
            let word = widen_fp8(b, pair, from);
            halves(b, word, F16).map(|half| match to {
                BF16 => {
                    let single = b.convert(half, F32);
                    truncated(b, single)
                }
                _ => cast(b, half, F16, to),
            })
        }
        (F16 | BF16 | F32, E4M3 | E5M2) if b.target.converts_fp8() => {
            let singles = pair.map(|reg| b.convert(reg, F32));
            let word = b.pure(Kind::PackConverted(to), &singles);
            halves(b, word, to)
        }
        (F32, F16 | BF16) => {
            let word = narrow_arithmetic(b, pair, to)?;
            halves(b, word, to)
        }
        (_, F16 | BF16 | F32) if from.is_int() => {
            let fields = [Field::of(b, pair[0])?, Field::of(b, pair[1])?];
            if to == F16 || to == BF16 && fields.iter().all(|field| field.bits < 8) {
                let word = fields_as_halves(b, fields, to);
                halves(b, word, to)
            } else {
                let singles = fields.map(|field| field.as_single(b));
                if to == F32 { singles } else { singles.map(|single| truncated(b, single)) }
            }
        }
        _ => return None,
    })
}

fn halves(b: &mut Builder, word: Reg, dtype: Dtype) -> Pair {
    let elements = words::unpack(b, dtype, &[word], 2);
    [elements[0], elements[1]]
}

/// The word of these two numbers.
fn word_of(b: &mut Builder, dtype: Dtype, values: [f64; 2]) -> Reg {
    let parts = values.map(|value| b.constant(Scalar::from_f64(dtype, value)));
    b.pure(Kind::Pack(dtype), &parts)
}

/// The `bf16` of an `f32` that needs no rounding.
fn truncated(b: &mut Builder, single: Reg) -> Reg {
    let bits = b.bitcast(single, Dtype::U32);
    b.pure(Kind::Unpack(Dtype::BF16, 1), &[bits])
}

/// The word of two `f32` sums, differences or products rounded to `dtype`, if their operands had that
/// type. Rounding once gives the same, as an `f32` has over twice the digits.
fn narrow_arithmetic(b: &mut Builder, pair: Pair, dtype: Dtype) -> Option<Reg> {
    let [(Kind::Binary(op), &[x0, y0]), (second, &[x1, y1])] =
        [b.definition(pair[0])?, b.definition(pair[1])?]
    else {
        return None;
    };
    if second != Kind::Binary(op) || !matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) {
        return None;
    }
    let mut packed = |pair: Pair| {
        let parts = [b.narrow_source(pair[0], dtype)?, b.narrow_source(pair[1], dtype)?];
        Some(b.pure(Kind::Pack(dtype), &parts))
    };
    let (x, y) = (packed([x0, x1])?, packed([y0, y1])?);
    let operands = match op {
        BinaryOp::Add => [y, word_of(b, dtype, [1.0; 2]), x],
        BinaryOp::Sub => [y, word_of(b, dtype, [-1.0; 2]), x],
        _ => [x, y, word_of(b, dtype, [-0.0; 2])],
    };
    Some(b.pure(Kind::PairMulAdd(dtype), &operands))
}

/// The word of two `f16` that equal these 8-bit floats.
fn widen_fp8(b: &mut Builder, pair: Pair, dtype: Dtype) -> Reg {
    let bytes = b.pure(Kind::Pack(Dtype::U8), &pair);
    if b.target.converts_fp8() {
        return b.pure(Kind::WidenPair(dtype), &[bytes]);
    }
    let zero = b.int(Dtype::U32, 0);
    let raised = b.pure(Kind::Bytes([4, 0, 4, 1]), &[bytes, zero]);
    if dtype == Dtype::E5M2 {
        return raised;
    }
    // An `f16` has one more bit of exponent, which a carry sets if the others make a NaN.
    let both = |half: u32| half << 16 | half;
    let (signs, moved) =
        (b.with(BinaryOp::And, raised, both(0x8000)), b.with(BinaryOp::Shr, raised, 1));
    let sizes = b.with(BinaryOp::And, moved, both(0x3f80));
    let carried = b.with(BinaryOp::Add, sizes, both(0x80));
    let nans = b.with(BinaryOp::And, carried, both(0x4000));
    let small =
        [nans, signs].into_iter().fold(sizes, |word, bits| b.binary(BinaryOp::Or, word, bits));
    let operands = [small, word_of(b, Dtype::F16, [256.0; 2]), word_of(b, Dtype::F16, [-0.0; 2])];
    b.pure(Kind::PairMulAdd(Dtype::F16), &operands)
}

/// An integer that is some bits of a word.
#[derive(Clone, Copy)]
struct Field {
    word: Reg,
    shift: u32,
    bits: u32,
    is_signed: bool,
}

impl Field {
    /// `reg` as at most 8 bits, in the word that it was taken from if that is known.
    fn of(b: &mut Builder, reg: Reg) -> Option<Field> {
        let is_signed = !b.facts(reg).fits(Dtype::U8);
        if is_signed && !b.facts(reg).fits(Dtype::I8) {
            return None;
        }
        Some(Field::trace(b, reg).filter(|field| field.bits <= 8).unwrap_or_else(|| Field {
            word: b.convert(reg, Dtype::U32),
            shift: 0,
            bits: 8,
            is_signed,
        }))
    }

    fn trace(b: &Builder, reg: Reg) -> Option<Field> {
        let unsigned = |x, constant| {
            Some((
                Field::trace(b, x).filter(|field| !field.is_signed)?,
                b.constant_of(constant)?.bits() as u32,
            ))
        };
        match b.definition(reg) {
            Some((Kind::Unpack(byte @ (Dtype::U8 | Dtype::I8), index), &[word])) => {
                Some(Field { word, shift: 8 * index as u32, bits: 8, is_signed: byte == Dtype::I8 })
            }
            Some((Kind::Binary(BinaryOp::Shr), &[x, count]))
                if let Some((field, count)) = unsigned(x, count) =>
            {
                Some(Field {
                    shift: field.shift + count,
                    bits: field.bits.checked_sub(count)?,
                    ..field
                })
            }
            Some((Kind::Binary(BinaryOp::And), &[x, mask]))
                if let Some((field, mask)) = unsigned(x, mask)
                    && mask.count_ones() == mask.trailing_ones() =>
            {
                Some(Field { bits: field.bits.min(mask.count_ones()), ..field })
            }
            _ => (b.dtype(reg) == Dtype::U32).then_some(Field {
                word: reg,
                shift: 0,
                bits: 32,
                is_signed: false,
            }),
        }
    }

    /// What makes it never negative.
    fn bias(self) -> u32 {
        if self.is_signed { 128 } else { 0 }
    }

    /// Its word, moved so that it starts a byte, and that byte's index.
    fn aligned(self, b: &mut Builder) -> (Reg, u8) {
        (b.with(BinaryOp::Shr, self.word, self.shift % 8), self.shift as u8 / 8)
    }

    /// The same, with just it and its bias in that byte. Its neighbours share the work.
    fn isolated(self, b: &mut Builder) -> (Reg, u8) {
        const EACH_BYTE: u32 = 0x0101_0101;
        let (word, index) = self.aligned(b);
        let masked = b.with(BinaryOp::And, word, ((1 << self.bits) - 1) * EACH_BYTE);
        (b.with(BinaryOp::Xor, masked, self.bias() * EACH_BYTE), index)
    }

    fn as_single(self, b: &mut Builder) -> Reg {
        const LARGE: f32 = (1 << 23) as f32;
        let ((word, index), large) = (self.isolated(b), b.int(Dtype::U32, LARGE.to_bits()));
        let bits = b.pure(Kind::Bytes([index, 5, 6, 7]), &[word, large]);
        let extra =
            b.constant(Scalar::from_f64(Dtype::F32, f64::from(LARGE) + f64::from(self.bias())));
        let raised = b.bitcast(bits, Dtype::F32);
        b.binary(BinaryOp::Sub, raised, extra)
    }
}

fn fields_as_halves(b: &mut Builder, fields @ [low, high]: [Field; 2], dtype: Dtype) -> Reg {
    let large = if dtype == Dtype::F16 { 1024.0 } else { 128.0 };
    let larges = word_of(b, dtype, [large; 2]);
    let raised = match fields.map(|field| field.isolated(b)) {
        [(word, first), (other, second)] if word == other => {
            b.pure(Kind::Bytes([first, 5, second, 5]), &[word, larges])
        }
        _ => {
            let [(word, first), (other, second)] = fields.map(|field| field.aligned(b));
            let bytes = b.pure(Kind::Bytes([first, first, 4 + second, 4 + second]), &[word, other]);
            let masks = ((1_u32 << high.bits) - 1) << 16 | ((1 << low.bits) - 1);
            let biases = high.bias() << 16 | low.bias();
            // One instruction does both steps, if one of the constants is in a register.
            let (marks, zero) = (b.with(BinaryOp::Xor, larges, biases), b.hidden_zero());
            let (masked, marks) = (b.with(BinaryOp::And, bytes, masks), b.add(zero, marks));
            b.binary(BinaryOp::Xor, masked, marks)
        }
    };
    let extras = fields.map(|field| -large - f64::from(field.bias()));
    let operands = [raised, word_of(b, dtype, [1.0; 2]), word_of(b, dtype, extras)];
    b.pure(Kind::PairMulAdd(dtype), &operands)
}
