//! Transcendental functions, written once over [`Arithmetic`].
//!
//! A GPU back end implements the trait by emitting instructions, and the CPU device with SIMD
//! registers, so every device computes the same bits and none needs a maths library.
//!
//! Each polynomial is a Remez fit that minimises the function's greatest relative error.

mod exp;
mod ln;
mod native;
mod tanh;
#[cfg(test)]
mod tests;

use crate::Dtype;
use crate::op::op_table;

op_table! {
    /// A function of one float that is accurate to a stated bound, rather than correctly rounded.
    MathFn {
        /// `e` to the power `x`.
        Exp "exp" Dtype::is_float,
        /// The natural logarithm: `-inf` at zero, and NaN below.
        Ln "ln" Dtype::is_float,
        /// The hyperbolic tangent.
        Tanh "tanh" Dtype::is_float,
    }
}

impl MathFn {
    /// Computes the function of `x` with `a`.
    #[inline(always)]
    pub fn apply<A: Arithmetic>(self, a: &mut A, x: A::Float) -> A::Float {
        match self {
            MathFn::Exp => exp::exp(a, x),
            MathFn::Ln => ln::ln(a, x),
            MathFn::Tanh => tanh::tanh(a, x),
        }
    }

    /// The function of one `f32`.
    #[inline(always)]
    pub fn of_f32(self, x: f32) -> f32 {
        self.apply(&mut native::Single, x)
    }

    /// The function of one `f64`.
    #[inline(always)]
    pub fn of_f64(self, x: f64) -> f64 {
        self.apply(&mut native::Double, x)
    }
}

/// Correctly rounded operations on `f32` or `f64`, none of which may be fused with another.
pub trait Arithmetic {
    /// A float, or several.
    type Float: Copy;
    /// A signed integer as wide as the float. Its arithmetic wraps.
    type Int: Copy;
    /// The result of a comparison.
    type Mask: Copy;

    /// Whether the float is `f64`.
    fn is_double(&self) -> bool;
    /// `value`, rounded to the float's type.
    fn constant(&mut self, value: f64) -> Self::Float;
    /// `x + y`.
    fn add(&mut self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x - y`.
    fn sub(&mut self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x * y`.
    fn mul(&mut self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x / y`.
    fn div(&mut self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x * y + z`, rounded once.
    fn mul_add(&mut self, x: Self::Float, y: Self::Float, z: Self::Float) -> Self::Float;
    /// `x < y`, which is false with a NaN.
    fn less(&mut self, x: Self::Float, y: Self::Float) -> Self::Mask;
    /// `x` where `mask` holds, else `y`.
    fn select(&mut self, mask: Self::Mask, x: Self::Float, y: Self::Float) -> Self::Float;
    /// The bits of `x`.
    fn bits_of(&mut self, x: Self::Float) -> Self::Int;
    /// The float with these bits.
    fn with_bits(&mut self, bits: Self::Int) -> Self::Float;
    /// `value`, wrapped to the integer's width.
    fn int_constant(&mut self, value: i64) -> Self::Int;
    /// `x + y`.
    fn int_add(&mut self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x - y`.
    fn int_sub(&mut self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x & y`.
    fn int_and(&mut self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x << count`.
    fn shift_left(&mut self, x: Self::Int, count: u32) -> Self::Int;
    /// `x >> count`, shifting zeros in.
    fn shift_right(&mut self, x: Self::Int, count: u32) -> Self::Int;

    /// `x` brought into `low..=high`, neither being zero. A NaN stays NaN.
    #[inline(always)]
    fn clamp(&mut self, x: Self::Float, low: f64, high: f64) -> Self::Float {
        let (low, high) = (self.constant(low), self.constant(high));
        let (below, above) = (self.less(x, low), self.less(high, x));
        let raised = self.select(below, low, x);
        self.select(above, high, raised)
    }
}

/// How a float's bits are laid out.
struct Format {
    fraction_bits: u32,
    bias: i64,
}

impl Format {
    #[inline(always)]
    fn of(a: &impl Arithmetic) -> Format {
        let (fraction_bits, bias) = if a.is_double() { (52, 1023) } else { (23, 127) };
        Format { fraction_bits, bias }
    }
}

/// The polynomial in `x` with these coefficients, the highest power's first.
#[inline(always)]
fn polynomial<A: Arithmetic>(a: &mut A, x: A::Float, coefficients: &[f64]) -> A::Float {
    let mut sum = a.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        let coefficient = a.constant(coefficient);
        sum = a.mul_add(sum, x, coefficient);
    }
    sum
}
