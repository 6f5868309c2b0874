//! `ln(x) = n ln 2 + ln(1 + f)`, where `x = 2^n (1 + f)` and `1 + f` is between `√½` and `√2`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::{Arithmetic, Format, polynomial};

/// `(ln(1 + f) - f) / f²`.
const SINGLE: [f64; 8] = [
    0.0873486,
    -0.14307533,
    0.14917973,
    -0.16570507,
    0.19962072,
    -0.25001755,
    0.3333395,
    -0.4999999,
];

/// `(2 - 2 atanh(s) / s) / s²`, in powers of `s²`.
const DOUBLE: [f64; 7] = [
    -0.147959514775205,
    -0.1531405037515895,
    -0.18183564332920987,
    -0.2222219857305918,
    -0.2857142874238872,
    -0.39999999999414676,
    -0.6666666666666734,
];

#[inline(always)]
pub(super) fn ln<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let (n, f) = split(a, x);
    let near_one = if a.is_double() { ln_1p_double(a, f) } else { ln_1p_single(a, f) };
    let ln_2 = a.constant(LN_2);
    let ordinary = a.mul_add(n, ln_2, near_one);

    let (zero, infinity, nan) = (a.constant(0.0), a.constant(f64::INFINITY), a.constant(f64::NAN));
    let (negative, positive, finite) = (a.less(x, zero), a.less(zero, x), a.less(x, infinity));
    let of_positive = a.select(finite, ordinary, x);
    let of_zero_or_nan = a.sub(x, infinity);
    let of_others = a.select(negative, nan, of_zero_or_nan);
    a.select(positive, of_positive, of_others)
}

/// `n` and `f`, for a positive and finite `x`.
#[inline(always)]
fn split<A: Arithmetic>(a: &mut A, x: A::Float) -> (A::Float, A::Float) {
    let Format { fraction_bits, bias } = Format::of(a);
    let unit = 1_i64 << fraction_bits;
    let (one, scale) = (a.constant(1.0), a.constant(unit as f64));
    // Scaling every number below one is exact, and makes the subnormal ones normal.
    let (small, scaled) = (a.less(x, one), a.mul(x, scale));
    let normal = a.select(small, scaled, x);

    // Adding the gap between the bits of √½ and of 1 carries into the exponent just at √2.
    let gap = ((2.0 - 2.0 * FRAC_1_SQRT_2) * unit as f64) as i64;
    let (bits, carry) = (a.bits_of(normal), a.int_constant(gap));
    let bits = a.int_add(bits, carry);
    let (mask, least) = (a.int_constant(unit - 1), a.int_constant(bias * unit - gap));
    let fraction = a.int_and(bits, mask);
    let mantissa = a.int_add(fraction, least);
    let mantissa = a.with_bits(mantissa);

    // The floats from `scale` up count in ones, so adding to its bits converts an integer.
    let (exponent, scale_bits) = (a.shift_right(bits, fraction_bits), a.bits_of(scale));
    let counted = a.int_add(exponent, scale_bits);
    let counted = a.with_bits(counted);
    let excess = a.constant((unit + bias) as f64);
    let scaled_excess = a.constant((unit + bias + i64::from(fraction_bits)) as f64);
    let excess = a.select(small, scaled_excess, excess);
    (a.sub(counted, excess), a.sub(mantissa, one))
}

#[inline(always)]
fn ln_1p_single<A: Arithmetic>(a: &mut A, f: A::Float) -> A::Float {
    let (series, square) = (polynomial(a, f, &SINGLE), a.mul(f, f));
    a.mul_add(series, square, f)
}

/// One division saves a dozen terms: `ln(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`. As
/// `2s = f - s f`, the leading term can be `f`, which is exact.
#[inline(always)]
fn ln_1p_double<A: Arithmetic>(a: &mut A, f: A::Float) -> A::Float {
    let minus_two = a.constant(-2.0);
    let divisor = a.sub(minus_two, f);
    let minus_s = a.div(f, divisor);
    let square = a.mul(minus_s, minus_s);
    let series = polynomial(a, square, &DOUBLE);
    let rest = a.mul_add(series, square, f);
    a.mul_add(minus_s, rest, f)
}
