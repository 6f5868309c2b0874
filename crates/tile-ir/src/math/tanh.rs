//! `tanh(x) = 1 - 2 / (exp(2x) + 1)`, except near zero, where that cancels and a polynomial serves.

use super::{Arithmetic, Format, exp, polynomial};

/// Just past where `tanh` reaches ½, above which the subtraction loses nothing.
const NEAR_ZERO: f64 = 0.55;

/// Here `tanh` has rounded to 1, and `exp(2x)` is still far from overflow.
const SATURATED: f64 = 20.0;

/// `(tanh(x) - x) / x³`, in powers of `x²`.
const SINGLE: [f64; 4] = [0.016437579, -0.052671812, 0.13320725, -0.33332947];
const DOUBLE: [f64; 10] = [
    5.102148094610818e-5,
    -0.00021030240698003577,
    0.0005791370218365427,
    -0.0014532167587835852,
    0.0035917196977287807,
    -0.008863194504055722,
    0.021869485974789927,
    -0.053968253876077954,
    0.13333333333168704,
    -0.33333333333332316,
];

#[inline(always)]
pub(super) fn tanh<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let all_but_sign = a.int_constant(if a.is_double() { i64::MAX } else { i32::MAX.into() });
    let bits = a.bits_of(x);
    let magnitude = a.int_and(bits, all_but_sign);
    let sign = a.int_sub(bits, magnitude);
    let x = a.with_bits(magnitude);

    let (near, far, boundary) = (near_zero(a, x), from_exp(a, x), a.constant(NEAR_ZERO));
    let is_far = a.less(boundary, x);
    let unsigned = a.select(is_far, far, near);
    let unsigned = a.bits_of(unsigned);
    let signed = a.int_add(unsigned, sign);
    a.with_bits(signed)
}

#[inline(always)]
fn near_zero<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let square = a.mul(x, x);
    let series =
        if a.is_double() { polynomial(a, square, &DOUBLE) } else { polynomial(a, square, &SINGLE) };
    let series = a.mul(series, square);
    a.mul_add(series, x, x)
}

#[inline(always)]
fn from_exp<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let Format { fraction_bits, bias } = Format::of(a);
    let (one, two, limit) = (a.constant(1.0), a.constant(2.0), a.constant(SATURATED));
    let below = a.less(x, limit);
    let x = a.select(below, x, limit);
    let twice = a.add(x, x);
    let (series, whole) = exp::split(a, twice, bias);
    let power = a.shift_left(whole, fraction_bits);
    let power = a.with_bits(power);
    let divisor = a.mul_add(series, power, one);
    let deficit = a.div(two, divisor);
    a.sub(one, deficit)
}
