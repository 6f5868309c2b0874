//! `exp(x) = 2^n exp(r)`, where `n` is the whole number nearest `x / ln 2` and `r = x - n ln 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Arithmetic, Format, polynomial};

/// `exp(r)` for `|r| <= ln 2 / 2`.
const SINGLE: [f64; 7] = [0.0013814598, 0.008368717, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0];
const DOUBLE: [f64; 12] = [
    2.5000052268243442e-8,
    2.7630248322931814e-7,
    2.7557586404700574e-6,
    2.480149309923063e-5,
    0.0001984126950654238,
    0.0013888888943629574,
    0.008333333333494479,
    0.04166666666653016,
    0.16666666666666413,
    0.5000000000000011,
    1.0,
    1.0,
];

#[inline(always)]
pub(super) fn exp<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let Format { fraction_bits, bias } = Format::of(a);
    let limit = if a.is_double() { 746.0 } else { 104.0 };
    let x = a.clamp(x, -limit, limit);
    let (series, whole) = split(a, x, 2 * bias);

    // 2^n comes as two factors, so that each is a normal number even when the result is not.
    let half = a.shift_right(whole, 1);
    let rest = a.int_sub(whole, half);
    let (half, rest) = (a.shift_left(half, fraction_bits), a.shift_left(rest, fraction_bits));
    let (half, rest) = (a.with_bits(half), a.with_bits(rest));
    let partly = a.mul(series, half);
    a.mul(partly, rest)
}

/// `exp(r)`, and an integer whose low bits are `n + offset`.
#[inline(always)]
pub(super) fn split<A: Arithmetic>(a: &mut A, x: A::Float, offset: i64) -> (A::Float, A::Int) {
    let (ln_2_high, ln_2_low) = if a.is_double() {
        (LN_2, 2.319_046_813_846_299_6e-17)
    } else {
        (f64::from(LN_2 as f32), LN_2 - f64::from(LN_2 as f32))
    };
    // This addend is so large that the sum rounds to a whole number.
    let shifter = a.constant(((3 << (Format::of(a).fraction_bits - 1)) + offset) as f64);
    let log2_e = a.constant(LOG2_E);
    let shifted = a.mul_add(x, log2_e, shifter);
    let n = a.sub(shifted, shifter);
    let (high, low) = (a.constant(-ln_2_high), a.constant(-ln_2_low));
    let r = a.mul_add(n, high, x);
    let r = a.mul_add(n, low, r);
    let series = if a.is_double() { polynomial(a, r, &DOUBLE) } else { polynomial(a, r, &SINGLE) };
    (series, a.bits_of(shifted))
}
