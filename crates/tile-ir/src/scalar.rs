//! The meaning of every elementwise op, on one element. The constant folder uses it, and every
//! device must agree with it.

use std::fmt;

use half::{bf16, f16};

use crate::math::MathFn;
use crate::{BinaryOp, CompareOp, Dtype, OpKind, UnaryOp};

/// One element of any type. Two are equal if their types and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: Dtype,
    bits: u64,
}

impl Scalar {
    /// The element with the low bits of `bits`.
    pub fn from_bits(dtype: Dtype, bits: u64) -> Scalar {
        let mask = if dtype == Dtype::Bool { 1 } else { u64::MAX >> (64 - dtype.bits()) };
        Scalar { dtype, bits: bits & mask }
    }

    /// `true` or `false`.
    pub fn from_bool(value: bool) -> Scalar {
        Scalar::from_bits(Dtype::Bool, value.into())
    }

    /// `value as dtype`: wrapped for an integer, rounded once for a float.
    pub fn from_int(dtype: Dtype, value: i128) -> Scalar {
        match dtype {
            Dtype::Bool => Scalar::from_bool(value != 0),
            Dtype::F64 => Scalar::from_f64(dtype, value as f64),
            _ if dtype.is_float() => {
                // Bits too low for an f64 matter only in whether any is set.
                let magnitude = value.unsigned_abs();
                let low = (128 - magnitude.leading_zeros()).saturating_sub(53);
                let sticky = u128::from(magnitude.trailing_zeros() < low);
                let exact = (((magnitude >> low) | sticky) << low) as f64;
                Scalar::from_f64(dtype, if value < 0 { -exact } else { exact })
            }
            _ => Scalar::from_bits(dtype, value as u64),
        }
    }

    /// `value as dtype`: saturated for an integer, rounded once for a float. An 8-bit float
    /// saturates too, even from infinity.
    pub fn from_f64(dtype: Dtype, value: f64) -> Scalar {
        let bits = match dtype {
            Dtype::Bool => (value != 0.0).into(),
            Dtype::E4M3 | Dtype::E5M2 => Byte::of(dtype).encode(value),
            Dtype::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            Dtype::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            Dtype::F32 => (value as f32).to_bits().into(),
            Dtype::F64 => value.to_bits(),
            _ => (value as i128).clamp(dtype.int_range().0, dtype.int_range().1) as u64,
        };
        Scalar::from_bits(dtype, bits)
    }

    /// Its type.
    pub fn dtype(self) -> Dtype {
        self.dtype
    }

    /// Its bits, with zeros above them.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or `bool`; the bits of a float.
    pub fn to_int(self) -> i128 {
        let unused = 64 - self.dtype.bits();
        if self.dtype.is_signed_int() {
            ((self.bits << unused) as i64 >> unused).into()
        } else {
            self.bits.into()
        }
    }

    /// Its value, which is exact for a float.
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            Dtype::E4M3 | Dtype::E5M2 => Byte::of(self.dtype).decode(self.bits),
            Dtype::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Dtype::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            Dtype::F32 => f32::from_bits(self.bits as u32).into(),
            Dtype::F64 => f64::from_bits(self.bits),
            _ => self.to_int() as f64,
        }
    }

    /// The result of an elementwise op on well-typed operands, or `None` for any other op.
    pub fn evaluate(kind: OpKind, operands: &[Scalar]) -> Option<Scalar> {
        Some(match (kind, operands) {
            (OpKind::Unary(op), &[x]) => x.unary(op),
            (OpKind::Math(function), &[x @ y] | &[x, y]) => x.math(function, y),
            (OpKind::Binary(op), &[x, y]) => x.binary(op, y),
            (OpKind::Compare(op), &[x, y]) => Scalar::from_bool(x.compare(op, y)),
            (OpKind::MulAdd, &[x, y, z]) => x.mul_add(y, z),
            (OpKind::Select, &[mask, x, y]) => {
                if mask.bits != 0 {
                    x
                } else {
                    y
                }
            }
            (OpKind::Cast(dtype), &[x]) => x.cast(dtype),
            (OpKind::Bitcast(dtype), &[x]) => Scalar::from_bits(dtype, x.bits),
            _ => return None,
        })
    }

    /// `self as dtype`.
    pub fn cast(self, dtype: Dtype) -> Scalar {
        match self.dtype {
            from if from == dtype => self,
            from if from.is_float() => Scalar::from_f64(dtype, self.to_f64()),
            _ => Scalar::from_int(dtype, self.to_int()),
        }
    }

    /// This `f32` with 10 bits of fraction, rounded to nearest and away from zero at a tie.
    pub fn to_tf32(self) -> Scalar {
        let rounded =
            if self.to_f64().is_nan() { 0x7fff_e000 } else { (self.bits + 0x1000) & !0x1fff };
        Scalar::from_bits(self.dtype, rounded)
    }

    /// `op self`.
    pub fn unary(self, op: UnaryOp) -> Scalar {
        let (x, sign) = (self.to_f64(), 1 << (self.dtype.bits() - 1));
        let unused = 64 - self.dtype.bits();
        let float = |value| Scalar::from_f64(self.dtype, value);
        match op {
            UnaryOp::Neg if self.dtype.is_float() => {
                Scalar::from_bits(self.dtype, self.bits ^ sign)
            }
            UnaryOp::Abs if self.dtype.is_float() => {
                Scalar::from_bits(self.dtype, self.bits & !sign)
            }
            UnaryOp::Neg => Scalar::from_int(self.dtype, -self.to_int()),
            UnaryOp::Abs => Scalar::from_int(self.dtype, self.to_int().abs()),
            UnaryOp::Not => Scalar::from_bits(self.dtype, !self.bits),
            UnaryOp::CountOnes => Scalar::from_int(self.dtype, self.bits.count_ones().into()),
            UnaryOp::LeadingZeros => {
                Scalar::from_int(self.dtype, (self.bits.leading_zeros() - unused).into())
            }
            UnaryOp::ReverseBits => {
                Scalar::from_bits(self.dtype, self.bits.reverse_bits() >> unused)
            }
            UnaryOp::Sqrt => float(x.sqrt()),
            UnaryOp::Floor => float(x.floor()),
            UnaryOp::Ceil => float(x.ceil()),
            UnaryOp::Trunc => float(x.trunc()),
            UnaryOp::RoundTiesEven => float(x.round_ties_even()),
        }
    }

    /// `self op other`.
    pub fn binary(self, op: BinaryOp, other: Scalar) -> Scalar {
        if self.dtype.is_float() {
            // An f64 is so much wider than the others that rounding twice changes nothing.
            return Scalar::from_f64(self.dtype, float_binary(op, self.to_f64(), other.to_f64()));
        }
        let (x, y) = (self.to_int(), other.to_int());
        let shift = other.bits % u64::from(self.dtype.bits());
        let result = match op {
            BinaryOp::Add => x + y,
            BinaryOp::Sub => x - y,
            BinaryOp::Mul => x.wrapping_mul(y),
            BinaryOp::Div => x.checked_div(y).unwrap_or(0),
            BinaryOp::Rem => x.checked_rem(y).unwrap_or(x),
            BinaryOp::Min => x.min(y),
            BinaryOp::Max => x.max(y),
            BinaryOp::And => x & y,
            BinaryOp::Or => x | y,
            BinaryOp::Xor => x ^ y,
            BinaryOp::Shl => x << shift,
            BinaryOp::Shr => x >> shift,
            BinaryOp::SaturatingSub => (x - y).max(0),
        };
        Scalar::from_int(self.dtype, result)
    }

    /// Whether `self op other` holds.
    pub fn compare(self, op: CompareOp, other: Scalar) -> bool {
        let order = if self.dtype.is_float() {
            self.to_f64().partial_cmp(&other.to_f64())
        } else {
            Some(self.to_int().cmp(&other.to_int()))
        };
        order.map_or(op == CompareOp::Ne, |order| match op {
            CompareOp::Eq => order.is_eq(),
            CompareOp::Ne => order.is_ne(),
            CompareOp::Lt => order.is_lt(),
            CompareOp::Le => order.is_le(),
            CompareOp::Gt => order.is_gt(),
            CompareOp::Ge => order.is_ge(),
        })
    }

    fn math(self, function: MathFn, other: Scalar) -> Scalar {
        let (x, y) = (self.to_f64(), other.to_f64());
        let result = if self.dtype == Dtype::F64 {
            function.of_f64(x, y)
        } else {
            function.of_f32(x as f32, y as f32).into()
        };
        Scalar::from_f64(self.dtype, result)
    }

    fn mul_add(self, factor: Scalar, addend: Scalar) -> Scalar {
        let [x, y, z] = [self, factor, addend].map(Scalar::to_f64);
        let sum = if self.dtype == Dtype::F64 {
            x.mul_add(y, z)
        } else {
            (x as f32).mul_add(y as f32, z as f32).into()
        };
        Scalar::from_f64(self.dtype, sum)
    }
}

/// An 8-bit float format.
struct Byte {
    fraction_bits: i32,
    /// The exponent of the least normal number.
    least_exponent: i32,
    /// The bits of the greatest finite number.
    greatest: u64,
}

impl Byte {
    const SIGN: u64 = 0x80;
    const NAN: u64 = 0x7f;
    /// Only E5M2 has it; in E4M3 these bits are a finite number.
    const INFINITY: u64 = 0x7c;

    fn of(dtype: Dtype) -> Byte {
        match dtype {
            Dtype::E4M3 => Byte { fraction_bits: 3, least_exponent: -6, greatest: 0x7e },
            _ => Byte { fraction_bits: 2, least_exponent: -14, greatest: 0x7b },
        }
    }

    fn encode(&self, value: f64) -> u64 {
        if value.is_nan() {
            return Byte::NAN;
        }
        let magnitude = value.abs().min(self.decode(self.greatest));
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(self.least_exponent);
        // A count of steps that reaches the next power of two carries into the exponent.
        let steps =
            (magnitude * 2_f64.powi(self.fraction_bits - exponent)).round_ties_even() as u64;
        let bits = (((exponent - self.least_exponent) as u64) << self.fraction_bits) + steps;
        if value.is_sign_negative() { bits | Byte::SIGN } else { bits }
    }

    fn decode(&self, bits: u64) -> f64 {
        let magnitude = match bits & !Byte::SIGN {
            finite if finite <= self.greatest => {
                let raised = (finite >> self.fraction_bits).saturating_sub(1);
                let steps = finite - (raised << self.fraction_bits);
                steps as f64 * 2_f64.powi(raised as i32 + self.least_exponent - self.fraction_bits)
            }
            Byte::INFINITY => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & Byte::SIGN == 0 { magnitude } else { -magnitude }
    }
}

fn float_binary(op: BinaryOp, x: f64, y: f64) -> f64 {
    match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x * y,
        BinaryOp::Div => x / y,
        BinaryOp::Rem => x % y,
        BinaryOp::Min | BinaryOp::Max if x.is_nan() => y,
        BinaryOp::Min | BinaryOp::Max if y.is_nan() => x,
        BinaryOp::Min => std::cmp::min_by(x, y, f64::total_cmp),
        BinaryOp::Max => std::cmp::max_by(x, y, f64::total_cmp),
        _ => unreachable!("`{}` is not defined for floats", op.name()),
    }
}

/// The nearest f32 whose last bit is set, unless `x` is one exactly. Rounding that to a narrower
/// float gives what rounding `x` itself would.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let (wanted, got) = (x.abs(), f64::from(nearest).abs());
    let inexact = !x.is_nan() && wanted != got;
    f32::from_bits((nearest.to_bits() - u32::from(got > wanted)) | u32::from(inexact))
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Dtype::Bool => write!(f, "{}", self.bits != 0),
            Dtype::F64 => write!(f, "{:?}", self.to_f64()),
            dtype if dtype.is_float() => write!(f, "{:?}", self.to_f64() as f32),
            _ => write!(f, "{}", self.to_int()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.dtype)
    }
}
