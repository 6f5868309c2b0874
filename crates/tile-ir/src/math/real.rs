//! Values that carry their [`Arithmetic`] with them, so that formulae can use Rust's operators.

use std::ops::{Add, BitAnd, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use super::Arithmetic;

/// A float.
#[derive(Clone, Copy)]
pub(super) struct Real<A: Arithmetic>(pub A, pub A::Float);

/// An integer as wide as a float.
#[derive(Clone, Copy)]
pub(super) struct Bits<A: Arithmetic>(pub A, pub A::Int);

/// The result of a comparison.
#[derive(Clone, Copy)]
pub(super) struct Test<A: Arithmetic>(A, A::Mask);

/// The coefficients of a polynomial for `f32` and for `f64`, the highest power's first.
pub(super) struct Fit {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

/// `2^n`, for a normal `f64`.
#[inline(always)]
pub(super) const fn two_to(n: i64) -> f64 {
    f64::from_bits(((1023 + n) as u64) << 52)
}

/// A [`Real`] or a constant.
pub(super) trait Operand<A: Arithmetic>: Copy {
    fn float(self, a: A) -> A::Float;
}

impl<A: Arithmetic> Operand<A> for Real<A> {
    #[inline(always)]
    fn float(self, _: A) -> A::Float {
        self.1
    }
}

impl<A: Arithmetic> Operand<A> for f64 {
    #[inline(always)]
    fn float(self, a: A) -> A::Float {
        a.constant(self)
    }
}

/// Implements each operator with the method of [`Arithmetic`] that is named after it.
macro_rules! operators {
    ($type:ident, $constant:ident $make:ident: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<A: Arithmetic> $trait for $type<A> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                $type(self.0, self.0.$op(self.1, other.1))
            }
        }

        impl<A: Arithmetic> $trait<$constant> for $type<A> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: $constant) -> Self {
                $type(self.0, self.0.$op(self.1, self.0.$make(other)))
            }
        }

        impl<A: Arithmetic> $trait<$type<A>> for $constant {
            type Output = $type<A>;

            #[inline(always)]
            fn $method(self, other: $type<A>) -> $type<A> {
                $type(other.0, other.0.$op(other.0.$make(self), other.1))
            }
        }
    )*};
}

operators!(Real, f64 constant: Add add add, Sub sub sub, Mul mul mul, Div div div);
operators!(Bits, i64 int_constant: Add add int_add, Sub sub int_sub);
operators!(Bits, i64 int_constant: BitAnd bitand int_and, BitXor bitxor int_xor);

impl<A: Arithmetic> Neg for Real<A> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Real(self.0, self.0.neg(self.1))
    }
}

impl<A: Arithmetic> Shl<u32> for Bits<A> {
    type Output = Self;

    #[inline(always)]
    fn shl(self, count: u32) -> Self {
        Bits(self.0, self.0.shift_left(self.1, count))
    }
}

impl<A: Arithmetic> Shr<u32> for Bits<A> {
    type Output = Self;

    #[inline(always)]
    fn shr(self, count: u32) -> Self {
        Bits(self.0, self.0.shift_right(self.1, count))
    }
}

impl<A: Arithmetic> Real<A> {
    /// The position of the sign bit.
    pub const SIGN: u32 = if A::DOUBLE { 63 } else { 31 };

    /// Adding this rounds a small number to a whole one, which the low bits of the sum then hold.
    pub const SHIFTER: f64 = 1.5 * A::WHOLE;

    /// A constant with the same arithmetic.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Real(self.0, self.0.constant(value))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Real(self.0, self.0.abs(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Real(self.0, self.0.sqrt(self.1))
    }

    #[inline(always)]
    pub fn round(self) -> Self {
        Real(self.0, self.0.round(self.1))
    }

    #[inline(always)]
    pub fn at_most(self, limit: f64) -> Self {
        Real(self.0, self.0.at_most(self.1, limit))
    }

    #[inline(always)]
    pub fn at_least(self, limit: f64) -> Self {
        Real(self.0, self.0.at_least(self.1, limit))
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<A>, addend: impl Operand<A>) -> Self {
        Real(self.0, self.0.mul_add(self.1, factor.float(self.0), addend.float(self.0)))
    }

    #[inline(always)]
    pub fn below(self, other: impl Operand<A>) -> Test<A> {
        Test(self.0, self.0.less(self.1, other.float(self.0)))
    }

    #[inline(always)]
    pub fn above(self, other: impl Operand<A>) -> Test<A> {
        Test(self.0, self.0.less(other.float(self.0), self.1))
    }

    #[inline(always)]
    pub fn equals(self, other: impl Operand<A>) -> Test<A> {
        Test(self.0, self.0.equal(self.1, other.float(self.0)))
    }

    #[inline(always)]
    pub fn bits(self) -> Bits<A> {
        Bits(self.0, self.0.bits_of(self.1))
    }

    /// The sign bit, in place.
    #[inline(always)]
    pub fn sign(self) -> Bits<A> {
        self.bits() & (1 << Self::SIGN)
    }

    /// Negated where `sign`, which has no other bit, has the sign bit.
    #[inline(always)]
    pub fn flipped(self, sign: Bits<A>) -> Self {
        (self.bits() ^ sign).real()
    }

    /// The polynomial in `self` that `fit` has for this type.
    #[inline(always)]
    pub fn polynomial(self, fit: &Fit) -> Self {
        self.horner(if A::DOUBLE { fit.double } else { fit.single })
    }

    /// The polynomial in `self` with these coefficients, the highest power's first.
    #[inline(always)]
    pub fn horner(self, coefficients: &[f64]) -> Self {
        let mut sum = self.constant(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(self, coefficient);
        }
        sum
    }

    /// `self + self³ P(self²)`.
    #[inline(always)]
    pub fn odd_series(self, fit: &Fit) -> Self {
        let square = self * self;
        (square.polynomial(fit) * square).mul_add(self, self)
    }
}

impl<A: Arithmetic> Bits<A> {
    /// The float with these bits.
    #[inline(always)]
    pub fn real(self) -> Real<A> {
        Real(self.0, self.0.with_bits(self.1))
    }

    /// The power of two whose exponent field is the low bits of this.
    #[inline(always)]
    pub fn power(self) -> Real<A> {
        (self << A::FRACTION_BITS).real()
    }

    #[inline(always)]
    pub fn is_zero(self) -> Test<A> {
        Test(self.0, self.0.int_is_zero(self.1))
    }
}

impl<A: Arithmetic> Test<A> {
    /// `x` where this holds, else `y`.
    #[inline(always)]
    pub fn select(self, x: impl Operand<A>, y: impl Operand<A>) -> Real<A> {
        Real(self.0, self.0.select(self.1, x.float(self.0), y.float(self.0)))
    }

    /// [`Arithmetic::rarely`].
    #[inline(always)]
    pub fn rarely(self, rare: impl FnOnce() -> Real<A>, common: Real<A>) -> Real<A> {
        Real(self.0, self.0.rarely(self.1, || rare().1, common.1))
    }
}
