//! Rust's `as` between any two element types, rounding once.

use tile_ir::math::Fp8;
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, UnaryOp};

use super::math;
use crate::thread::{Builder, Kind, Reg, register_type};

pub(super) fn cast(b: &mut Builder, x: Reg, from: Dtype, to: Dtype) -> Reg {
    let number = |b: &mut Builder, dtype, value| b.constant(Scalar::from_int(dtype, value));
    match (from, to) {
        _ if from == to => x,
        (Dtype::Bool, _) => {
            let (one, zero) = (number(b, to, 1), number(b, to, 0));
            b.select(x, one, zero)
        }
        _ if from.is_narrow_float() => {
            let wide = match Fp8::of(from) {
                Some(format) => math::decode(b, format, x),
                None => b.convert(x, Dtype::F32),
            };
            cast(b, wide, Dtype::F32, to)
        }
        (_, Dtype::Bool) => {
            let zero = number(b, from, 0);
            b.compare(CompareOp::Ne, x, zero)
        }
        _ if to.is_narrow_float() => {
            let single = to_single_for_narrowing(b, x, from);
            match Fp8::of(to) {
                Some(format) => math::encode(b, format, single),
                None => b.convert(single, to),
            }
        }
        _ if from.is_float() && to.is_int() => saturate(b, x, to),
        _ => {
            let converted = b.convert(x, register_type(to));
            wrap(b, converted, to)
        }
    }
}

/// A 32-bit register brought back into the range of `dtype`, if that is narrower.
pub(super) fn wrap(b: &mut Builder, x: Reg, dtype: Dtype) -> Reg {
    if register_type(dtype) == dtype || b.facts(x).fits(dtype) {
        return x;
    }
    let word = b.bitcast(x, Dtype::U32);
    b.pure(Kind::Unpack(dtype, 0), &[word])
}

fn saturate(b: &mut Builder, x: Reg, to: Dtype) -> Reg {
    let (least, greatest) = to.int_range();
    let converted = b.convert(x, register_type(to));
    let raised = b.with(BinaryOp::Max, converted, least);
    let clamped = b.with(BinaryOp::Min, raised, greatest);
    let (is_nan, zero) = (b.compare(CompareOp::Ne, x, x), b.int(to, 0));
    b.select(is_nan, zero, clamped)
}

/// An `f32` that rounds to any narrower float as `x` itself would: where `x` does not fit, the last
/// bit is set to stand for all that were dropped.
fn to_single_for_narrowing(b: &mut Builder, x: Reg, from: Dtype) -> Reg {
    if from == Dtype::F32 || from.size() < 4 {
        return b.convert(x, Dtype::F32);
    }
    let x = if from.is_int() && from.size() == 8 { sticky_integer(b, x) } else { x };
    let exact = b.convert(x, Dtype::F64);
    let nearest = b.convert(exact, Dtype::F32);
    let [wanted, got] = [exact, b.convert(nearest, Dtype::F64)]
        .map(|value| b.pure(Kind::Unary(UnaryOp::Abs), &[value]));
    let [over, under] = [CompareOp::Gt, CompareOp::Lt].map(|op| {
        let missed = b.compare(op, got, wanted);
        cast(b, missed, Dtype::Bool, Dtype::U32)
    });
    let (bits, inexact) = (b.bitcast(nearest, Dtype::U32), b.binary(BinaryOp::Or, over, under));
    let truncated = b.binary(BinaryOp::Sub, bits, over);
    let odd = b.binary(BinaryOp::Or, truncated, inexact);
    b.bitcast(odd, Dtype::F32)
}

/// A 64-bit integer with few enough bits for an `f64`, by the same device.
fn sticky_integer(b: &mut Builder, x: Reg) -> Reg {
    const LOW: i128 = (1 << 11) - 1;
    let low = b.with(BinaryOp::And, x, LOW);
    let carried = b.with(BinaryOp::Add, low, LOW);
    let marked = b.binary(BinaryOp::Or, x, carried);
    let coarse = b.with(BinaryOp::And, marked, !LOW);
    let magnitude =
        if b.dtype(x).is_signed_int() { b.pure(Kind::Unary(UnaryOp::Abs), &[x]) } else { x };
    let is_long = b.is(magnitude, CompareOp::Ge, 1_u64 << 53);
    b.select(is_long, coarse, x)
}
