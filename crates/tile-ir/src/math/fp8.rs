//! Conversions between `f32` and the bits of an 8-bit float, with no table and no branch.

use super::Arithmetic;
use super::native::Single;
use super::real::{Bits, Real, two_to};
use crate::Dtype;

/// An 8-bit float format. Its conversions agree with [`Scalar::cast`](crate::Scalar::cast).
#[derive(Clone, Copy, Debug)]
pub struct Fp8 {
    fraction_bits: u32,
    /// The exponent of the least normal number.
    least_exponent: i64,
    greatest: f64,
    has_infinity: bool,
}

impl Fp8 {
    /// [`Dtype::E4M3`].
    pub const E4M3: Fp8 =
        Fp8 { fraction_bits: 3, least_exponent: -6, greatest: 448.0, has_infinity: false };
    /// [`Dtype::E5M2`].
    pub const E5M2: Fp8 =
        Fp8 { fraction_bits: 2, least_exponent: -14, greatest: 57344.0, has_infinity: true };

    /// The format of `dtype`, if that is an 8-bit float.
    pub fn of(dtype: Dtype) -> Option<Fp8> {
        match dtype {
            Dtype::E4M3 => Some(Fp8::E4M3),
            Dtype::E5M2 => Some(Fp8::E5M2),
            _ => None,
        }
    }

    /// The value of `byte`, which has zeros above its 8 bits. `a` works in `f32`.
    #[inline(always)]
    pub fn decode<A: Arithmetic>(self, a: A, byte: A::Int) -> A::Float {
        let (byte, least) = (Bits(a, byte), two_to(self.least_exponent));
        let moved = (byte & 0x7f) << (A::FRACTION_BITS - self.fraction_bits);
        let normal = (moved + ((A::BIAS + self.least_exponent - 1) << A::FRACTION_BITS)).real();
        // A subnormal number has been given a leading one, and half its scale.
        let finite = normal.below(least).select(normal.mul_add(2.0, -least), normal);
        let mut size = normal.above(self.greatest).select(f64::NAN, finite);
        if self.has_infinity {
            size = normal.equals(65536.0).select(f64::INFINITY, size);
        }
        size.flipped((byte & 0x80) << 24).1
    }

    /// The bits of the finite number nearest `x`, or of NaN. `a` works in `f32`.
    #[inline(always)]
    pub fn encode<A: Arithmetic>(self, a: A, x: A::Float) -> A::Int {
        let (x, dropped) = (Real(a, x), A::FRACTION_BITS - self.fraction_bits);
        let size = x.abs().at_most(self.greatest);
        let exponent =
            size.at_least(two_to(self.least_exponent)).bits() & (0xff << A::FRACTION_BITS);
        // This sum rounds to a count of steps, which carries into the exponent if need be.
        let steps = exponent.real().mul_add(two_to(dropped.into()), size).bits();
        let least = (A::BIAS + self.least_exponent) << self.fraction_bits;
        let byte = (steps + (exponent >> dropped) - least) ^ (x.sign() >> 24);
        let nan = Bits(a, a.int_constant(0x7f));
        (x.equals(x).select(byte.real(), nan.real()).bits() & 0xff).1
    }

    /// [`Fp8::decode`] of one byte.
    #[inline(always)]
    pub fn to_f32(self, byte: u8) -> f32 {
        self.decode(Single::<false>, byte.into())
    }

    /// [`Fp8::encode`] of one `f32`.
    #[inline(always)]
    pub fn to_byte(self, x: f32) -> u8 {
        self.encode(Single::<false>, x) as u8
    }
}
