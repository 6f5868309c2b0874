//! `exp(x) = 2^n exp(r)`, where `n` is the whole number nearest `x / ln 2` and `r = x - n ln 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::Arithmetic;
use super::pair::{Pair, Precise};
use super::real::{Bits, Fit, Real, two_to};

/// `exp(r)` for `|r| <= ln 2 / 2`.
const EXP: Fit = Fit {
    single: &[0.0013814598, 0.008368717, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0],
    double: &[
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
    ],
};

/// `(exp(r) - 1 - r) / r²` for the same `r`, closely enough for `exp(r) - 1`.
const TAIL: Fit = Fit {
    single: &[0.00019795602, 0.0013932652, 0.00833353, 0.041666497, 0.16666666, 0.5],
    double: &[
        2.089472642707452e-9,
        2.5108614628311573e-8,
        2.755732513468655e-7,
        2.755724531621454e-6,
        2.4801587286252414e-5,
        0.00019841269885245897,
        0.0013888888888889486,
        0.008333333333321799,
        0.04166666666666669,
        0.16666666666666677,
        0.5,
    ],
};

/// `(2^r - 1) / r` for `|r| <= ½`.
const EXP2: Fit = Fit {
    single: &[0.00015473222, 0.0013386466, 0.009617843, 0.0555037, 0.24022655, LN_2],
    double: &[
        4.438925764098283e-10,
        7.073235347955233e-9,
        1.0178159584310056e-7,
        1.3215438822296062e-6,
        1.5252733635200533e-5,
        0.00015403530449062104,
        0.0013333558146544915,
        0.009618129107601589,
        0.05550410866482173,
        0.24022650695910108,
        LN_2,
    ],
};

/// Beyond this, `exp` of either sign has overflowed or vanished.
#[inline(always)]
fn limit<A: Arithmetic>() -> f64 {
    if A::DOUBLE { 746.0 } else { 104.0 }
}

/// `n`, and an integer whose low bits are `n + offset`.
#[inline(always)]
fn doublings<A: Arithmetic>(x: Real<A>, offset: i64) -> (Real<A>, Bits<A>) {
    let shifter = Real::<A>::SHIFTER + offset as f64;
    let shifted = x.mul_add(LOG2_E, shifter);
    (shifted - shifter, shifted.bits())
}

/// `r`, `n`, and an integer whose low bits are `n + offset`.
#[inline(always)]
fn reduce<A: Arithmetic>(x: Real<A>, offset: i64) -> (Real<A>, Real<A>, Bits<A>) {
    let ((n, whole), (high, low)) = (doublings(x, offset), Precise::LN_2.parts::<A>());
    (n.mul_add(-low, n.mul_add(-high, x)), n, whole)
}

/// `x 2^n`, given also `n + 2 BIAS`. There are two factors, so that each is normal when `2^n` is not.
#[inline(always)]
fn scale<A: Arithmetic>(x: Real<A>, n: Real<A>, whole: Bits<A>) -> Real<A> {
    if let Some(scaled) = x.0.scale(x.1, n.1) {
        return Real(x.0, scaled);
    }
    let half = whole >> 1;
    x * half.power() * (whole - half).power()
}

/// `exp(r)` and `2^n`, where that is a normal number.
#[inline(always)]
pub(super) fn factors<A: Arithmetic>(x: Real<A>) -> (Real<A>, Real<A>) {
    let (r, _, whole) = reduce(x, A::BIAS);
    (r.polynomial(&EXP), whole.power())
}

/// `exp(x) 2^doublings`, for `x` within [`limit`].
#[inline(always)]
fn scaled_exp<A: Arithmetic>(x: Real<A>, doublings: i64) -> Real<A> {
    let (r, n, whole) = reduce(x, 2 * A::BIAS + doublings);
    scale(r.polynomial(&EXP), if doublings == 0 { n } else { n + doublings as f64 }, whole)
}

#[inline(always)]
pub(super) fn exp<A: Arithmetic>(x: Real<A>) -> Real<A> {
    scaled_exp(x.at_least(-limit::<A>()).at_most(limit::<A>()), 0)
}

/// `exp(|x|) / 2`, which is finite a little further than `exp` is.
#[inline(always)]
pub(super) fn half_exp<A: Arithmetic>(x: Real<A>) -> Real<A> {
    scaled_exp(x.abs().at_most(limit::<A>()), -1)
}

#[inline(always)]
pub(super) fn exp2<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (limit, shifter) = (1.5 * A::BIAS as f64, Real::<A>::SHIFTER + 2.0 * A::BIAS as f64);
    let x = x.at_least(-limit).at_most(limit);
    let shifted = x + shifter;
    let n = shifted - shifter;
    let r = x - n;
    scale(r.polynomial(&EXP2).mul_add(r, 1.0), n, shifted.bits())
}

/// `2^n (exp(r) - 1) + (2^n - 1)`, worked at half size because `2^n` can overflow first.
#[inline(always)]
pub(super) fn exp_m1<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let overflowed = if A::DOUBLE { 710.0 } else { 89.0 };
    let (r, _, whole) = reduce(x.at_least(-40.0).at_most(overflowed), A::BIAS - 1);
    let (grown, power) = (r.polynomial(&TAIL).mul_add(r * r, r), whole.power());
    x.abs().below(two_to(-60)).select(x, grown.mul_add(power, power - 0.5) * 2.0)
}

/// `exp` of a pair. Only the last addition loses much, so a result that is a float is exact.
#[inline(always)]
pub(super) fn exp_of_pair<A: Arithmetic>(x: Pair<A>) -> Real<A> {
    let x_low = x.high.abs().below(limit::<A>()).select(x.low, 0.0);
    let x = x.high.at_least(-limit::<A>()).at_most(limit::<A>());
    let ((n, whole), (high, low)) = (doublings(x, 2 * A::BIAS), Precise::LN_2.parts::<A>());
    let (r, r_low) = (n.mul_add(-high, x), n.mul_add(-low, x_low));
    let (linear, tail) = (Pair::ordered_sum(r.constant(1.0), r), r.polynomial(&TAIL) * (r * r));
    scale(linear.high + r_low.mul_add(linear.high + tail, tail + linear.low), n, whole)
}

/// From `exp(-|x|)`, which cannot overflow.
#[inline(always)]
pub(super) fn sigmoid<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let small = scaled_exp((-x.abs()).at_least(-limit::<A>()), 0);
    x.below(0.0).select(small, 1.0) / (small + 1.0)
}
