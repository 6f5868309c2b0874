//! The hyperbolic functions and their inverses, from `exp` and `ln_1p` of the magnitude. Near zero,
//! where the exponentials cancel, a polynomial serves.

use std::f64::consts::LN_2;

use super::real::{Fit, Real};
use super::{Arithmetic, exp, ln};

/// `(sinh(x) - x) / x³` in powers of `x²`, for `|x| <= 1`.
const SINH: Fit = Fit {
    single: &[2.7839258e-6, 0.00019842635, 0.008333311, 0.16666667],
    double: &[
        7.775688537401105e-13,
        1.6056687138387982e-10,
        2.505213067561202e-8,
        2.755731910848351e-6,
        0.0001984126984158925,
        0.008333333333332915,
        0.16666666666666669,
    ],
};

/// `(tanh(x) - x) / x³` in powers of `x²`, up to [`TANH_PAST_HALF`].
const TANH: Fit = Fit {
    single: &[0.016437579, -0.052671812, 0.13320725, -0.33332947],
    double: &[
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
    ],
};

/// Just past where `tanh` reaches ½, above which taking it from 1 loses nothing.
const TANH_PAST_HALF: f64 = 0.55;

/// Here `tanh` has rounded to 1, and `exp(2x)` is still far from overflow.
const TANH_SATURATED: f64 = 20.0;

#[inline(always)]
pub(super) fn sinh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (size, half) = (x.abs(), exp::half_exp(x));
    size.above(1.0).select(half - 0.25 / half, size.odd_series(&SINH)).flipped(x.sign())
}

#[inline(always)]
pub(super) fn cosh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let half = exp::half_exp(x);
    half + 0.25 / half
}

/// `1 - 2 / (exp(2x) + 1)`.
#[inline(always)]
pub(super) fn tanh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let size = x.abs();
    let (series, power) = exp::factors(size.at_most(TANH_SATURATED) * 2.0);
    let far = 1.0 - 2.0 / series.mul_add(power, 1.0);
    size.above(TANH_PAST_HALF).select(far, size.odd_series(&TANH)).flipped(x.sign())
}

/// `ln(1 + x + rest)`, where `rest` nears `x` as that grows, but is computed from its square.
#[inline(always)]
fn ln_1p_of_sum<A: Arithmetic>(x: Real<A>, rest: Real<A>) -> Real<A> {
    let huge = x.above(A::WHOLE);
    ln::ln_1p(huge.select(x, x + rest)) + huge.select(LN_2, 0.0)
}

/// `ln(x + √(x² + 1))`.
#[inline(always)]
pub(super) fn asinh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    ln_1p_of_sum(x.abs(), x * x / (x.mul_add(x, 1.0).sqrt() + 1.0)).flipped(x.sign())
}

/// `ln(x + √(x² - 1))`.
#[inline(always)]
pub(super) fn acosh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    x.below(1.0).select(f64::NAN, ln_1p_of_sum(x - 1.0, x.mul_add(x, -1.0).sqrt()))
}

/// `ln((1 + x) / (1 - x)) / 2`.
#[inline(always)]
pub(super) fn atanh<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let size = x.abs();
    (ln::ln_1p(size * 2.0 / (1.0 - size)) * 0.5).flipped(x.sign())
}
