//! Gives each elementwise op its meaning, from instructions that leave some cases undefined.
//!
//! An 8- or 16-bit integer lives in a 32-bit register, extended as its sign says. Guards against
//! a zero divisor or a long shift cost nothing where facts rule the case out.

use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, Scalar, UnaryOp};

use super::cast::{cast, wrap};
use super::{math, words};
use crate::thread::{Builder, Kind, Reg};

/// One lane of an elementwise op whose first operand has type `dtype`.
pub(super) fn apply(b: &mut Builder, kind: OpKind, dtype: Dtype, operands: &[Reg]) -> Reg {
    match (kind, operands) {
        (OpKind::Unary(op), &[x]) => {
            let result = unary(b, op, dtype, x);
            wrap(b, result, dtype)
        }
        (OpKind::Binary(op), &[x, y]) => {
            let result = binary(b, op, dtype, x, y);
            wrap(b, result, dtype)
        }
        (OpKind::Compare(op), &[x, y]) => {
            let [x, y] = [x, y].map(|side| {
                if dtype == Dtype::Bool { cast(b, side, dtype, Dtype::U32) } else { side }
            });
            b.compare(op, x, y)
        }
        (OpKind::Math(function), &[x @ y] | &[x, y]) => math::apply(b, function, x, y),
        (OpKind::MulAdd, _) => b.pure(Kind::MulAdd, operands),
        (OpKind::Select, _) => b.pure(Kind::Select, operands),
        (OpKind::Cast(to), &[x]) => cast(b, x, dtype, to),
        (OpKind::Bitcast(to), _) => {
            let word = words::pack(b, dtype, operands);
            words::unpack(b, to, &word, 1)[0]
        }
        _ => unreachable!("`{}` is not elementwise", kind.name()),
    }
}

fn unary(b: &mut Builder, op: UnaryOp, dtype: Dtype, x: Reg) -> Reg {
    if !matches!(op, UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::ReverseBits) {
        return b.pure(Kind::Unary(op), &[x]);
    }
    let word = b.bitcast(x, words::word_type(dtype));
    let (own, unused) = (
        b.with(BinaryOp::And, word, u64::MAX >> (64 - dtype.bits())),
        b.dtype(word).bits() - dtype.bits(),
    );
    let of_word = b.pure(Kind::Unary(op), &[own]);
    let result = match op {
        UnaryOp::LeadingZeros => b.with(BinaryOp::Sub, of_word, unused),
        UnaryOp::ReverseBits => b.with(BinaryOp::Shr, of_word, unused),
        _ => of_word,
    };
    b.convert(result, b.dtype(x))
}

fn binary(b: &mut Builder, op: BinaryOp, dtype: Dtype, x: Reg, y: Reg) -> Reg {
    match op {
        BinaryOp::Min if dtype == Dtype::Bool => b.and(x, y),
        BinaryOp::Max if dtype == Dtype::Bool => b.binary(BinaryOp::Or, x, y),
        BinaryOp::Rem if dtype.is_float() => float_remainder(b, x, y),
        BinaryOp::Div | BinaryOp::Rem if dtype.is_int() => divide(b, op, x, y),
        BinaryOp::Shl | BinaryOp::Shr => {
            let count = b.convert(y, Dtype::U32);
            let count = b.with(BinaryOp::And, count, dtype.bits() - 1);
            b.binary(op, x, count)
        }
        BinaryOp::SaturatingSub => saturating_sub(b, x, y),
        _ => b.binary(op, x, y),
    }
}

pub(super) fn saturating_sub(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    let facts = b.facts(x).unwrapped(BinaryOp::SaturatingSub, b.dtype(x), b.facts(y));
    let taken = b.binary(BinaryOp::Min, x, y);
    b.binary_within(BinaryOp::Sub, x, taken, facts.expect("a difference has facts"))
}

fn divide(b: &mut Builder, op: BinaryOp, x: Reg, y: Reg) -> Reg {
    let dtype = b.dtype(x);
    let (zero, one) = (b.int(dtype, 0), b.int(dtype, 1));
    let by_zero = b.is(y, CompareOp::Eq, 0);
    let negates = if dtype.is_signed_int() { b.is(y, CompareOp::Eq, -1) } else { b.truth(false) };
    let undefined = b.binary(BinaryOp::Or, by_zero, negates);
    let divisor = b.select(undefined, one, y);
    let quotient = b.binary(BinaryOp::Div, x, divisor);
    if op == BinaryOp::Div {
        let negated = b.binary(BinaryOp::Sub, zero, x);
        let quotient = b.select(negates, negated, quotient);
        return b.select(by_zero, zero, quotient);
    }
    // Targets disagree on the sign of a signed remainder.
    let remainder = if dtype.is_signed_int() {
        let whole = b.binary(BinaryOp::Mul, quotient, divisor);
        b.binary(BinaryOp::Sub, x, whole)
    } else {
        b.binary(BinaryOp::Rem, x, divisor)
    };
    b.select(by_zero, x, remainder)
}

/// The exact remainder, by long division: every step doubles, halves or subtracts without rounding.
fn float_remainder(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    let dtype = b.dtype(x);
    let [zero, half, infinity, nan] =
        [0.0, 0.5, f64::INFINITY, f64::NAN].map(|value| b.constant(Scalar::from_f64(dtype, value)));
    let [dividend, divisor] = [x, y].map(|side| b.pure(Kind::Unary(UnaryOp::Abs), &[side]));
    let (finite, positive) =
        (b.compare(CompareOp::Lt, dividend, infinity), b.compare(CompareOp::Gt, divisor, zero));
    let (defined, reaches) = (b.and(finite, positive), b.compare(CompareOp::Ge, dividend, divisor));
    let enter = b.and(defined, reaches);

    let multiple = b.open_loop(&[divisor])[0];
    let doubled = b.binary(BinaryOp::Add, multiple, multiple);
    let fits = b.compare(CompareOp::Le, doubled, dividend);
    let next = b.select(fits, doubled, multiple);
    let largest = b.close_loop(enter, &[divisor], fits, &[next])[0];

    let initial = [dividend, largest];
    let [rest, multiple] = b.open_loop(&initial)[..] else {
        unreachable!("two values are carried")
    };
    let (fits, less) =
        (b.compare(CompareOp::Ge, rest, multiple), b.binary(BinaryOp::Sub, rest, multiple));
    let next = [b.select(fits, less, rest), b.binary(BinaryOp::Mul, multiple, half)];
    let again = b.compare(CompareOp::Gt, multiple, divisor);
    let magnitude = b.close_loop(enter, &initial, again, &next)[0];

    let [magnitude, bits] = [magnitude, x].map(|float| b.bitcast(float, words::word_type(dtype)));
    let sign = b.with(BinaryOp::And, bits, 1_u64 << (dtype.bits() - 1));
    let signed = b.binary(BinaryOp::Or, magnitude, sign);
    let signed = b.bitcast(signed, dtype);
    b.select(defined, signed, nan)
}
