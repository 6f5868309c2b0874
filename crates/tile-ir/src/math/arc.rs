//! The inverse circular functions. Each reflects its argument into the range of a polynomial, and
//! adds some right angles to the result.

use super::Arithmetic;
use super::pair::Precise;
use super::real::{Fit, Real};

/// `(asin(x) - x) / x³` in powers of `x²`, for `|x| <= ½`.
const ASIN: Fit = Fit {
    single: &[0.04221219, 0.024151936, 0.045476057, 0.07495252, 0.16666754],
    double: &[
        0.03196101062257572,
        -0.01629710559557731,
        0.019575881558159054,
        0.006510109754467212,
        0.012173458121010835,
        0.013884569806420817,
        0.01735977420635504,
        0.022371753300009553,
        0.03038195934156959,
        0.044642856823199,
        0.07500000000343446,
        0.1666666666666538,
    ],
};

/// `(atan(x) - x) / x³` in powers of `x²`, for `|x| <= 1`.
const ATAN: Fit = Fit {
    single: &[
        0.0029196239,
        -0.016363852,
        0.043205563,
        -0.0755171,
        0.10665783,
        -0.14211003,
        0.19993767,
        -0.33333153,
    ],
    double: &[
        1.3219997137671296e-5,
        -0.00015204933377490625,
        0.0008305457757322272,
        -0.0028820518621155756,
        0.00718980266451921,
        -0.013889781485047775,
        0.021972364707703168,
        -0.02989316928093758,
        0.036635067836992725,
        -0.04218850388237067,
        0.04722204612230948,
        -0.052534876723570656,
        0.058805220436891334,
        -0.06666403332742608,
        0.07692279785686043,
        -0.09090907001731871,
        0.11111111007153988,
        -0.14285714282586284,
        0.19999999999951767,
        -0.3333333333333307,
    ],
};

/// `s` and `asin(s) - s`, where `s` is `|x|` up to ½. Beyond, `asin(|x|) = π/2 - 2 asin(s)`.
#[inline(always)]
fn reflected<A: Arithmetic>(x: Real<A>) -> (Real<A>, Real<A>) {
    let (far, half_gap) = (x.abs().above(0.5), x.abs().mul_add(-0.5, 0.5));
    let (s, square) = (far.select(half_gap.sqrt(), x.abs()), far.select(half_gap, x * x));
    (s, square.polynomial(&ASIN) * square * s)
}

/// `right_angles π/2 + factor (s + tail)`. The large terms go first, as they may cancel.
#[inline(always)]
fn turned<A: Arithmetic>(
    right_angles: Real<A>,
    factor: Real<A>,
    (s, tail): (Real<A>, Real<A>),
) -> Real<A> {
    let (high, low) = Precise::FRAC_PI_2.parts::<A>();
    s.mul_add(factor, right_angles * high) + tail.mul_add(factor, right_angles * low)
}

#[inline(always)]
pub(super) fn asin<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let far = x.abs().above(0.5);
    turned(far.select(1.0, 0.0), far.select(-2.0, 1.0), reflected(x)).flipped(x.sign())
}

#[inline(always)]
pub(super) fn acos<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let far = x.abs().above(0.5);
    let right_angles = far.select(x.below(0.0).select(2.0, 0.0), 1.0);
    turned(right_angles, far.select(2.0, -1.0).flipped(x.sign()), reflected(x))
}

#[inline(always)]
pub(super) fn atan<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let steep = x.abs().above(1.0);
    let angle = steep.select(-1.0 / x.abs(), x.abs()).odd_series(&ATAN);
    steep.select(1.0, 0.0).precise_mul_add(Precise::FRAC_PI_2, angle).flipped(x.sign())
}

#[inline(always)]
pub(super) fn atan2<A: Arithmetic>(y: Real<A>, x: Real<A>) -> Real<A> {
    let (rise, run) = (y.abs(), x.abs());
    let steep = rise.above(run);
    let slope = steep.select(-run, rise) / steep.select(rise, run);
    // Two zeros or two infinities have no quotient.
    let slope = rise.equals(run).select(run.equals(0.0).select(0.0, 1.0), slope);
    let right_angles = steep.select(1.0, x.sign().is_zero().select(0.0, 2.0));
    let angle = slope.odd_series(&ATAN).flipped(x.sign());
    right_angles.precise_mul_add(Precise::FRAC_PI_2, angle).flipped(y.sign())
}
