//! Gives instructions their exact meaning on Vulkan, out of ones that SPIR-V leaves loose.
//!
//! SPIR-V's conversions are undefined out of range, its minimum may give either zero, its division
//! and square root are off by a few places, and its `Fma` may round twice.

mod fused;
mod rounded;

use tile_ir::UnaryOp::{Ceil, Floor, RoundTiesEven, Trunc};
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, UnaryOp};

use super::{Builder, Kind, Reg, Rough};
use crate::DeviceFeature;

impl Builder {
    /// What takes the place of a pure instruction that SPIR-V does not have.
    pub(super) fn for_vulkan(&mut self, kind: Kind, operands: &[Reg]) -> Option<Reg> {
        let from = self.dtype(operands[0]);
        Some(match (kind, operands) {
            (Kind::Binary(BinaryOp::Div), &[x, y]) if from.is_float() => self.quotient(x, y),
            (Kind::Binary(BinaryOp::Div), &[x, y]) if from.is_signed_int() => {
                self.signed_quotient(x, y)
            }
            (Kind::Binary(op @ (BinaryOp::Min | BinaryOp::Max)), &[x, y]) if from.is_float() => {
                self.extreme(op, x, y)
            }
            (Kind::Unary(UnaryOp::Sqrt), &[x]) => self.square_root(x),
            (Kind::Unary(op @ (Floor | Ceil | Trunc | RoundTiesEven)), &[x])
                if from == Dtype::F64 && self.machine.mishandles_64_bits =>
            {
                self.whole_double(op, x)
            }
            (Kind::Unary(op), &[x]) if from == Dtype::U64 => self.of_halves(op, x)?,
            (Kind::MulAdd, &[x, y, z]) => self.fused(x, y, z)?,
            (Kind::Convert(to), &[x]) if from.is_float() && to.is_int() => self.truncated(x, to),
            (Kind::Convert(Dtype::F16), &[x]) if !self.rounds_to_half() => self.half(x),
            (Kind::Approximate(op @ (Rough::Log2 | Rough::Rsqrt | Rough::Sqrt)), &[x]) => {
                self.of_positive(op, x)
            }
            _ => return None,
        })
    }

    fn rounds_to_half(&self) -> bool {
        use DeviceFeature::{Even16, Float16, Specials16};
        [Float16, Even16, Specials16].into_iter().all(|feature| self.machine.has(feature))
    }

    /// An instruction as SPIR-V has it, with a result of type `dtype`.
    fn raw(&mut self, kind: Kind, operands: &[Reg], dtype: Dtype) -> Reg {
        self.share(kind, operands, dtype, tile_ir::facts::IntFacts::of_type(dtype))
    }

    /// A constant of the type of `like`.
    fn float(&mut self, like: Reg, value: f64) -> Reg {
        self.constant(Scalar::from_f64(self.dtype(like), value))
    }

    fn holds(&mut self, x: Reg, op: CompareOp, value: f64) -> Reg {
        let y = self.float(x, value);
        self.compare(op, x, y)
    }

    fn unary(&mut self, op: UnaryOp, x: Reg) -> Reg {
        self.pure(Kind::Unary(op), &[x])
    }

    /// `x` as an unsigned integer of its size.
    fn bits(&mut self, x: Reg) -> Reg {
        self.bitcast(x, if self.dtype(x).size() == 8 { Dtype::U64 } else { Dtype::U32 })
    }

    fn signed_quotient(&mut self, x: Reg, y: Reg) -> Reg {
        let [dividend, divisor] = [x, y].map(|side| {
            let magnitude = self.unary(UnaryOp::Abs, side);
            self.bits(magnitude)
        });
        let magnitude = self.binary(BinaryOp::Div, dividend, divisor);
        let (magnitude, signs) =
            (self.bitcast(magnitude, self.dtype(x)), self.binary(BinaryOp::Xor, x, y));
        let (differ, negated) =
            (self.is(signs, CompareOp::Lt, 0), self.unary(UnaryOp::Neg, magnitude));
        self.select(differ, negated, magnitude)
    }

    /// `NMin` and `NMax` need not keep the sign of any zero. Equal operands differ in nothing but
    /// that sign, so their bits can be merged.
    fn extreme(&mut self, op: BinaryOp, x: Reg, y: Reg) -> Reg {
        let (dtype, beats) =
            (self.dtype(x), if op == BinaryOp::Min { CompareOp::Lt } else { CompareOp::Gt });
        let (is_better, is_alone) = (self.compare(beats, x, y), self.compare(CompareOp::Ne, y, y));
        let wins = self.binary(BinaryOp::Or, is_better, is_alone);
        let chosen = self.select(wins, x, y);
        if [x, y].iter().any(|&side| self.constant_of(side).is_some_and(|c| c.to_f64() != 0.0)) {
            return chosen;
        }
        let (equal, sides) = (self.compare(CompareOp::Eq, x, y), [self.bits(x), self.bits(y)]);
        let merge = if op == BinaryOp::Min { BinaryOp::Or } else { BinaryOp::And };
        let merged = self.binary(merge, sides[0], sides[1]);
        let merged = self.bitcast(merged, dtype);
        self.select(equal, merged, chosen)
    }

    /// An `f64` rounded to a whole number, without the driver's help.
    fn whole_double(&mut self, op: UnaryOp, x: Reg) -> Reg {
        let (size, shifter) = (self.unary(UnaryOp::Abs, x), self.float(x, 2_f64.powi(52)));
        let shifted = self.add(size, shifter);
        let nearest = self.binary(BinaryOp::Sub, shifted, shifter);
        let [below, above] = [(CompareOp::Gt, -1.0), (CompareOp::Lt, 1.0)].map(|(past, step)| {
            let (is_past, step) = (self.compare(past, nearest, size), self.float(x, step));
            let next = self.add(nearest, step);
            self.select(is_past, next, nearest)
        });
        let is_negative = self.holds(x, CompareOp::Lt, 0.0);
        let rounded = match op {
            Floor => self.select(is_negative, above, below),
            Ceil => self.select(is_negative, below, above),
            Trunc => below,
            _ => nearest,
        };
        let (bits, own) = (self.bits(rounded), self.bits(x));
        let sign = self.with(BinaryOp::And, own, 1_u64 << 63);
        let signed = self.binary(BinaryOp::Or, bits, sign);
        let (has_fraction, signed) =
            (self.compare(CompareOp::Lt, size, shifter), self.bitcast(signed, Dtype::F64));
        self.select(has_fraction, signed, x)
    }

    /// Vulkan counts and reverses only 32 bits.
    fn of_halves(&mut self, op: UnaryOp, x: Reg) -> Option<Reg> {
        if !matches!(op, UnaryOp::CountOnes | UnaryOp::LeadingZeros | UnaryOp::ReverseBits) {
            return None;
        }
        let halves = [x, self.with(BinaryOp::Shr, x, 32)].map(|x| self.convert(x, Dtype::U32));
        let [low, high] = halves.map(|half| self.unary(op, half));
        Some(match op {
            UnaryOp::CountOnes => self.add(low, high),
            UnaryOp::ReverseBits => self.pure(Kind::Join, &[high, low]),
            _ => {
                let (is_short, both) = (self.is(halves[1], CompareOp::Eq, 0), self.add(low, high));
                self.select(is_short, both, high)
            }
        })
    }

    /// `x as to`. The clamp skips NaN, and stops at the last float that the integer holds.
    fn truncated(&mut self, x: Reg, to: Dtype) -> Reg {
        let (from, (least, greatest)) = (self.dtype(x), to.int_range());
        let past = Scalar::from_int(from, greatest + 1);
        let limits =
            [Scalar::from_int(from, least), Scalar::from_bits(from, past.bits() - 1), past];
        let [least, last, past] = limits.map(|limit| self.constant(limit));
        let raised = self.raw(Kind::Binary(BinaryOp::Max), &[x, least], from);
        let clamped = self.raw(Kind::Binary(BinaryOp::Min), &[raised, last], from);
        let converted = self.raw(Kind::Convert(to), &[clamped], to);
        let (is_past, greatest) = (self.compare(CompareOp::Ge, x, past), self.int(to, greatest));
        self.select(is_past, greatest, converted)
    }

    /// The `f16` nearest an `f32`. Adding a half leaves a subnormal's steps in the low bits.
    fn half(&mut self, x: Reg) -> Reg {
        use BinaryOp::{Add, And, Min, Or, Shr, Sub};
        const REBIAS: i32 = (127 - 15) << 23;
        let (magnitude, half) = (self.unary(UnaryOp::Abs, x), self.float(x, 0.5));
        let (bits, shifted) = (self.bits(magnitude), self.add(magnitude, half));
        let shifted = self.bits(shifted);
        let subnormal = self.with(Sub, shifted, 0.5_f32.to_bits());
        let kept = self.with(Shr, bits, 13);
        let is_odd = self.with(And, kept, 1);
        let raised = self.add(bits, is_odd);
        let raised = self.with(Add, raised, 0xfff - REBIAS);
        let normal = self.with(Shr, raised, 13);
        let normal = self.with(Min, normal, 0x7c00);
        let is_small = self.holds(magnitude, CompareOp::Lt, 2_f64.powi(-14));
        let finite = self.select(is_small, subnormal, normal);
        let (is_nan, nan) = (self.compare(CompareOp::Ne, x, x), self.int(Dtype::U32, 0x7e00));
        let (unsigned, whole) = (self.select(is_nan, nan, finite), self.bits(x));
        let upper = self.with(Shr, whole, 16);
        let sign = self.with(And, upper, 0x8000);
        let word = self.binary(Or, sign, unsigned);
        self.pure(Kind::Unpack(Dtype::F16, 0), &[word])
    }

    /// A function that SPIR-V defines only above zero.
    fn of_positive(&mut self, op: Rough, x: Reg) -> Reg {
        let (is_positive, one) = (self.holds(x, CompareOp::Gt, 0.0), self.float(x, 1.0));
        let safe = self.select(is_positive, x, one);
        let value = self.raw(Kind::Approximate(op), &[safe], self.dtype(x));
        let at_zero = match op {
            Rough::Log2 => self.float(x, f64::NEG_INFINITY),
            Rough::Rsqrt => self.pure(Kind::Approximate(Rough::Recip), &[x]),
            _ => x,
        };
        let (is_zero, nan) = (self.holds(x, CompareOp::Eq, 0.0), self.float(x, f64::NAN));
        let otherwise = self.select(is_zero, at_zero, nan);
        self.select(is_positive, value, otherwise)
    }
}
