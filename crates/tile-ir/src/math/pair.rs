//! Numbers with twice a float's digits, as the sum of a float and a much smaller one.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::Arithmetic;
use super::real::Real;

/// A constant, as the sum of two `f64`.
#[derive(Clone, Copy)]
pub(super) struct Precise(f64, f64);

impl Precise {
    pub const LN_2: Precise = Precise(LN_2, 2.3190468138462996e-17);
    pub const LOG2_E: Precise = Precise(LOG2_E, 2.0355273740931033e-17);
    pub const LOG10_E: Precise = Precise(LOG10_E, 1.098319650216765e-17);
    pub const LOG10_2: Precise = Precise(LOG10_2, -2.8037281277851704e-18);
    pub const FRAC_PI_2: Precise = Precise(FRAC_PI_2, 6.123233995736766e-17);
    pub const THIRD: Precise = Precise(1.0 / 3.0, 1.850371707708594e-17);

    /// Its high and low parts in the floats of `A`.
    #[inline(always)]
    pub fn parts<A: Arithmetic>(self) -> (f64, f64) {
        let high = if A::DOUBLE { self.0 } else { f64::from(self.0 as f32) };
        (high, self.0 - high + self.1)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pair<A: Arithmetic> {
    pub high: Real<A>,
    pub low: Real<A>,
}

impl<A: Arithmetic> Pair<A> {
    /// `x + y`, exactly.
    #[inline(always)]
    pub fn sum(x: Real<A>, y: Real<A>) -> Self {
        let high = x + y;
        let taken = high - x;
        Pair { high, low: (x - (high - taken)) + (y - taken) }
    }

    /// `x + y`, exactly, where `x` is zero or no smaller than `y`.
    #[inline(always)]
    pub fn ordered_sum(x: Real<A>, y: Real<A>) -> Self {
        let high = x + y;
        Pair { high, low: y - (high - x) }
    }

    /// `x * y`, exactly.
    #[inline(always)]
    pub fn product(x: Real<A>, y: Real<A>) -> Self {
        let high = x * y;
        Pair { high, low: x.mul_add(y, -high) }
    }

    /// `self + x`, which stays accurate when they cancel.
    #[inline(always)]
    pub fn plus(self, x: Real<A>) -> Self {
        let sum = Pair::sum(self.high, x);
        Pair::ordered_sum(sum.high, sum.low + self.low)
    }

    /// `self + other`, where `self` is zero or the greater, and they hardly cancel.
    #[inline(always)]
    pub fn plus_smaller(self, other: Self) -> Self {
        let sum = Pair::ordered_sum(self.high, other.high);
        Pair { low: sum.low + (self.low + other.low), ..sum }
    }

    /// `self * x`.
    #[inline(always)]
    pub fn scaled(self, x: Real<A>) -> Self {
        let product = Pair::product(self.high, x);
        Pair { low: self.low.mul_add(x, product.low), ..product }
    }

    /// `self * other`.
    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        let product = self.scaled(other.high);
        Pair { low: self.high.mul_add(other.low, product.low), ..product }
    }
}

impl<A: Arithmetic> Real<A> {
    /// A constant with the same arithmetic.
    #[inline(always)]
    pub fn pair(self, constant: Precise) -> Pair<A> {
        let (high, low) = constant.parts::<A>();
        Pair { high: self.constant(high), low: self.constant(low) }
    }

    /// `self * factor + addend`, without the error of rounding `factor`.
    #[inline(always)]
    pub fn precise_mul_add(self, factor: Precise, addend: Self) -> Self {
        let (high, low) = factor.parts::<A>();
        self.mul_add(high, self.mul_add(low, addend))
    }
}
