//! Gives each elementwise op its meaning, from instructions that leave some cases undefined.
//!
//! An 8- or 16-bit integer lives in a 32-bit register, extended as its sign says. Guards against
//! a zero divisor or a long shift cost nothing where facts rule the case out.

use tile_ir::math::Arithmetic;
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, Scalar, UnaryOp};

use super::cast::{cast, wrap};
use super::words;
use crate::thread::{Builder, Kind, Reg};

/// One lane of an elementwise op whose first operand has type `dtype`.
pub(super) fn apply(b: &mut Builder, kind: OpKind, dtype: Dtype, operands: &[Reg]) -> Reg {
    match (kind, operands) {
        (OpKind::Unary(op), _) => {
            let result = b.pure(Kind::Unary(op), operands);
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
        (OpKind::Math(function), &[x]) => function.apply(&mut Floats { b, dtype }, x),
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
    let doubled = b.pure(Kind::Unfused(BinaryOp::Add), &[multiple, multiple]);
    let fits = b.compare(CompareOp::Le, doubled, dividend);
    let next = b.select(fits, doubled, multiple);
    let largest = b.close_loop(enter, &[divisor], fits, &[next])[0];

    let initial = [dividend, largest];
    let [rest, multiple] = b.open_loop(&initial)[..] else {
        unreachable!("two values are carried")
    };
    let (fits, less) = (
        b.compare(CompareOp::Ge, rest, multiple),
        b.pure(Kind::Unfused(BinaryOp::Sub), &[rest, multiple]),
    );
    let next =
        [b.select(fits, less, rest), b.pure(Kind::Unfused(BinaryOp::Mul), &[multiple, half])];
    let again = b.compare(CompareOp::Gt, multiple, divisor);
    let magnitude = b.close_loop(enter, &initial, again, &next)[0];

    let [magnitude, bits] = [magnitude, x].map(|float| b.bitcast(float, words::word_type(dtype)));
    let sign = b.with(BinaryOp::And, bits, 1_u64 << (dtype.bits() - 1));
    let signed = b.binary(BinaryOp::Or, magnitude, sign);
    let signed = b.bitcast(signed, dtype);
    b.select(defined, signed, nan)
}

/// The maths library's arithmetic, as instructions on `dtype`.
struct Floats<'a> {
    b: &'a mut Builder,
    dtype: Dtype,
}

impl Arithmetic for Floats<'_> {
    type Float = Reg;
    type Int = Reg;
    type Mask = Reg;

    fn is_double(&self) -> bool {
        self.dtype == Dtype::F64
    }
    fn constant(&mut self, value: f64) -> Reg {
        self.b.constant(Scalar::from_f64(self.dtype, value))
    }
    fn add(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Add), &[x, y])
    }
    fn sub(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Sub), &[x, y])
    }
    fn mul(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Mul), &[x, y])
    }
    fn div(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.binary(BinaryOp::Div, x, y)
    }
    fn mul_add(&mut self, x: Reg, y: Reg, z: Reg) -> Reg {
        self.b.pure(Kind::MulAdd, &[x, y, z])
    }
    fn less(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.compare(CompareOp::Lt, x, y)
    }
    fn select(&mut self, mask: Reg, x: Reg, y: Reg) -> Reg {
        self.b.select(mask, x, y)
    }
    fn bits_of(&mut self, x: Reg) -> Reg {
        self.b.bitcast(x, words::word_type(self.dtype))
    }
    fn with_bits(&mut self, bits: Reg) -> Reg {
        self.b.bitcast(bits, self.dtype)
    }
    fn int_constant(&mut self, value: i64) -> Reg {
        self.b.int(words::word_type(self.dtype), value)
    }
    fn int_add(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.add(x, y)
    }
    fn int_sub(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.binary(BinaryOp::Sub, x, y)
    }
    fn int_and(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.and(x, y)
    }
    fn shift_left(&mut self, x: Reg, count: u32) -> Reg {
        self.b.with(BinaryOp::Shl, x, count)
    }
    fn shift_right(&mut self, x: Reg, count: u32) -> Reg {
        self.b.with(BinaryOp::Shr, x, count)
    }

    fn clamp(&mut self, x: Reg, low: f64, high: f64) -> Reg {
        [(low, BinaryOp::Max, CompareOp::Lt), (high, BinaryOp::Min, CompareOp::Gt)]
            .into_iter()
            .fold(x, |x, (limit, op, past)| {
                let limit = self.constant(limit);
                if self.is_double() {
                    let is_past = self.b.compare(past, x, limit);
                    self.b.select(is_past, limit, x)
                } else {
                    self.b.pure(Kind::KeepingNan(op), &[x, limit])
                }
            })
    }
}
