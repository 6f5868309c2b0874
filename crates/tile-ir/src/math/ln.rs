//! `ln(x) = n ln 2 + ln(1 + f)`, where `x = 2^n (1 + f)` and `1 + f` is between `√½` and `√2`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::Arithmetic;
use super::pair::{Pair, Precise};
use super::real::{Bits, Fit, Real, two_to};

/// `(ln(1 + f) - f) / f²`.
const SINGLE: &[f64] = &[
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
const DOUBLE: &[f64] = &[
    -0.147959514775205,
    -0.1531405037515895,
    -0.18183564332920987,
    -0.2222219857305918,
    -0.2857142874238872,
    -0.39999999999414676,
    -0.6666666666666734,
];

/// `(atanh(s) - s - s³ / 3) / s⁵`, in powers of `s²`.
const ATANH_TAIL: Fit = Fit {
    single: &[0.11709816, 0.14273545, 0.20000076],
    double: &[
        0.06598165532357132,
        0.06628408818056664,
        0.07693378664319792,
        0.09090892183676637,
        0.11111111259959222,
        0.14285714285049803,
        0.20000000000001128,
    ],
};

/// The gap between the bits of √½ and of 1. Adding it carries into the exponent just at √2.
#[inline(always)]
fn gap<A: Arithmetic>() -> i64 {
    ((2.0 - 2.0 * FRAC_1_SQRT_2) * A::WHOLE) as i64
}

/// `n + BIAS` and `1 + f`, for a positive normal `x`.
#[inline(always)]
fn fields<A: Arithmetic>(x: Real<A>) -> (Bits<A>, Real<A>) {
    let (unit, gap) = (A::WHOLE as i64, gap::<A>());
    let bits = x.bits() + gap;
    (bits >> A::FRACTION_BITS, ((bits & (unit - 1)) + (A::BIAS * unit - gap)).real())
}

/// `WHOLE + count`. The floats from there count in ones, so adding to its bits converts an integer.
#[inline(always)]
fn counted<A: Arithmetic>(count: Bits<A>) -> Real<A> {
    (count + ((A::BIAS + i64::from(A::FRACTION_BITS)) << A::FRACTION_BITS)).real()
}

/// `n` and `1 + f`, for a positive and finite `x`.
#[inline(always)]
pub(super) fn split<A: Arithmetic>(x: Real<A>) -> (Real<A>, Real<A>) {
    if let Some([n, mantissa]) = x.0.unscale(x.1) {
        let (n, mantissa) = (Real(x.0, n), Real(x.0, mantissa));
        let low = mantissa.below(2.0 - gap::<A>() as f64 / A::WHOLE);
        return (low.select(n, n + 1.0), low.select(mantissa, mantissa * 0.5));
    }
    // Scaling every number below one is exact, and makes the subnormal ones normal.
    let (small, excess) = (x.below(1.0), A::WHOLE + A::BIAS as f64);
    let (exponent, mantissa) = fields(small.select(x * A::WHOLE, x));
    (counted(exponent) - small.select(excess + f64::from(A::FRACTION_BITS), excess), mantissa)
}

/// Two factors of `ln(1 + f) - f`.
#[inline(always)]
fn tail<A: Arithmetic>(f: Real<A>) -> (Real<A>, Real<A>) {
    if !A::DOUBLE {
        return (f.horner(SINGLE), f * f);
    }
    // One division saves a dozen terms: `ln(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`. As
    // `2s = f - s f`, the leading term can be `f`, which is exact.
    let minus_s = f / (-2.0 - f);
    let square = minus_s * minus_s;
    (minus_s, square.horner(DOUBLE).mul_add(square, f))
}

#[inline(always)]
fn join<A: Arithmetic>(n: Real<A>, f: Real<A>) -> Real<A> {
    let (first, second) = tail(f);
    n.mul_add(LN_2, first.mul_add(second, f))
}

/// `ordinary` if `x` is positive and finite, and otherwise the logarithm of `x`.
#[inline(always)]
pub(super) fn with_edges<A: Arithmetic>(x: Real<A>, ordinary: Real<A>) -> Real<A> {
    let of_positive = x.below(f64::INFINITY).select(ordinary, x);
    x.above(0.0).select(of_positive, x.below(0.0).select(f64::NAN, x - f64::INFINITY))
}

#[inline(always)]
pub(super) fn ln<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (n, mantissa) = split(x);
    with_edges(x, join(n, mantissa - 1.0))
}

/// `n`, and `ln(1 + f)` times `factor`.
#[inline(always)]
fn rebased<A: Arithmetic>(x: Real<A>, factor: Precise) -> (Real<A>, Real<A>) {
    let (n, mantissa) = split(x);
    let f = mantissa - 1.0;
    let (first, second) = tail(f);
    (n, f.precise_mul_add(factor, first * second * factor.parts::<A>().0))
}

#[inline(always)]
pub(super) fn log2<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (n, rest) = rebased(x, Precise::LOG2_E);
    with_edges(x, n + rest)
}

#[inline(always)]
pub(super) fn log10<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (n, rest) = rebased(x, Precise::LOG10_E);
    with_edges(x, n.precise_mul_add(Precise::LOG10_2, rest))
}

/// Takes `n` from the rounded `1 + x`, but `f = 2^-n x + (2^-n - 1)` from `x` itself.
#[inline(always)]
pub(super) fn ln_1p<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let sum = x + 1.0;
    let (exponent, _) = fields(sum);
    // Four times `2^-n`, which is normal for every `n`.
    let scale = (2 * A::BIAS + 2 - exponent).power();
    let f = (x * 0.25).mul_add(scale, scale.mul_add(0.25, -1.0));
    let n = counted(exponent) - (A::WHOLE + A::BIAS as f64);
    x.abs().below(two_to(-60)).select(x, with_edges(sum, join(n, f)))
}

/// `ln(x)` with a dozen bits to spare, for a positive and finite `x`.
#[inline(always)]
pub(super) fn ln_as_pair<A: Arithmetic>(x: Real<A>) -> Pair<A> {
    let (n, mantissa) = split(x);
    let (f, inverse) = (mantissa - 1.0, 1.0 / (mantissa + 1.0));
    let high = f * inverse;
    let s = Pair { high, low: (-high).mul_add(f, high.mul_add(-2.0, f)) * inverse };

    let (square, third) = (s.times(s), x.pair(Precise::THIRD));
    let series = Pair::ordered_sum(third.high, square.high.polynomial(&ATANH_TAIL) * square.high);
    let series = Pair { low: series.low + third.low, ..series };
    let atanh = s.plus_smaller(s.times(square).times(series));
    // `whole.plus_smaller(2 atanh)`, with each doubling done by its addition.
    let whole = x.pair(Precise::LN_2).scaled(n);
    let high = atanh.high.mul_add(2.0, whole.high);
    Pair {
        high,
        low: atanh.high.mul_add(2.0, whole.high - high) + atanh.low.mul_add(2.0, whole.low),
    }
}
