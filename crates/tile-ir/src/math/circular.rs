//! `sin`, `cos` and `tan` of `x = n π/2 + r`, from polynomials in `r`.
//!
//! Three multiply-adds find `r` for all but huge angles. Those take a branch, which multiplies
//! the angle by just the digits of `2/π` that matter at its size.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::Arithmetic;
use super::pair::{Pair, Precise};
use super::real::{Bits, Fit, Real, two_to};

/// `(sin(r) - r) / r³`, in powers of `r²`, for `|r|` up to a little past `π/4`.
const SIN: Fit = Fit {
    single: &[-0.00019473342, 0.008331838, -0.1666665],
    double: &[
        1.5895435829220863e-10,
        -2.5050734424403574e-8,
        2.7557313538670613e-6,
        -0.0001984126982935875,
        0.00833333333332184,
        -0.1666666666666663,
    ],
};

/// `(cos(r) - 1) / r²`, in powers of `r²`, for the same `r`.
const COS: Fit = Fit {
    single: &[2.4392224e-5, -0.0013886951, 0.041666638, -0.5],
    double: &[
        -1.135874830245657e-11,
        2.087570538178865e-9,
        -2.7557314216970156e-7,
        2.480158728900198e-5,
        -0.0013888888888873342,
        0.041666666666666595,
        -0.5,
    ],
};

/// Parts of `π/2`. All are positive, so that taking none of them keeps the sign of a zero.
const SINGLE_RIGHT_ANGLE: [f64; 3] = [1.570796251296997, 7.5497894e-8, 5.390303e-15];
const DOUBLE_RIGHT_ANGLE: [f64; 3] = [FRAC_PI_2, 6.123233995736765e-17, 1.082856673921914e-32];

/// `2/π` in base `2^24` and in base `2^53`, starting with the units.
const SINGLE_DIGITS: &[u64] =
    &[0, 0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041, 0xfe5163];
const DOUBLE_DIGITS: &[u64] = &[
    0,
    0x145f306dc9c882,
    0x14a7f09d5f47d4,
    0x1a6ee06db14acc,
    0x13c439041fe516,
    0x757bd778ac36e,
    0x91b8e909374b8,
    0x324977504e8c,
    0x121cfe1deb1cb1,
    0x534e7dd1046be,
    0x14baed1213a671,
    0x18135a2fbf209c,
    0x191d639835339f,
    0x93908bf177bf2,
    0xa0ec7fe25fff7,
    0x102cc07f79788c,
    0xb5a0a6d1f6d36,
    0xfd9e4f96136e9,
    0x1d18fd9a797fa8,
    0x16ba93dd63f5f2,
    0x1f17b3d0739f78,
    0x14a525d4d7f6bf,
    0xc47e357421580,
    0x198237e3db5d5f,
];

/// How many digits of `2/π` matter to one angle.
const WINDOW: usize = 5;

#[derive(Clone, Copy)]
pub(super) enum Ratio {
    Sin,
    Cos,
    Tan,
}

/// `n π/2 + r`.
#[derive(Clone, Copy)]
struct Angle<A: Arithmetic> {
    /// Its low two bits are those of `n`.
    quarters: Bits<A>,
    r: Real<A>,
}

#[inline(always)]
pub(super) fn circular<A: Arithmetic>(ratio: Ratio, x: Real<A>) -> Real<A> {
    // Further out, the last part of `π/2` is large enough to round `r` a second time.
    let huge = x.abs().above(two_to(if A::DOUBLE { 32 } else { 18 }));
    huge.rarely(|| Angle::of_huge(x).ratio(ratio), Angle::of(x).ratio(ratio))
}

impl<A: Arithmetic> Angle<A> {
    #[inline(always)]
    fn of(x: Real<A>) -> Self {
        let [high, middle, low] = if A::DOUBLE { DOUBLE_RIGHT_ANGLE } else { SINGLE_RIGHT_ANGLE };
        let shifted = x.mul_add(FRAC_2_PI, Real::<A>::SHIFTER);
        let n = shifted - Real::<A>::SHIFTER;
        let r = n.mul_add(-low, n.mul_add(-middle, n.mul_add(-high, x)));
        Angle { quarters: shifted.bits(), r }
    }

    /// Sums exact products, greatest first, taking out whole quarter turns as it goes. So the
    /// sum is small whenever `r` is, and has digits enough.
    fn of_huge(x: Real<A>) -> Self {
        let [first, second, third, fourth, fifth] = products(x);
        let within_turn = |quarters: Real<A>| (quarters * 0.25).round().mul_add(-4.0, quarters);
        let coarse = within_turn(first.high) + within_turn(first.low);
        let mut rest = Pair::sum(coarse, within_turn(second.high));
        let mut shifted = x.constant(Real::<A>::SHIFTER);
        for term in [second.low, third.high, third.low] {
            let n = rest.high.round();
            shifted = shifted + n;
            rest = Pair::ordered_sum(rest.high - n, rest.low).plus(term);
        }
        let rest = rest.plus(fourth.high).plus(fourth.low + fifth.high);
        let r = rest.times(x.pair(Precise::FRAC_PI_2));
        Angle { quarters: shifted.bits(), r: r.high + r.low }
    }

    #[inline(always)]
    fn ratio(self, ratio: Ratio) -> Real<A> {
        let (r, square) = (self.r, self.r * self.r);
        // A cube that is never -0 leaves `sin(-0)` its sign.
        let sin = square.polynomial(&SIN).mul_add(square.mul_add(r, 0.0), r);
        let cos = square.polynomial(&COS).mul_add(square, 1.0);
        let even = (self.quarters & 1).is_zero();
        let (along, across) = (even.select(cos, sin), even.select(sin, cos));
        let sign = Real::<A>::SIGN;
        match ratio {
            Ratio::Sin => across.flipped((self.quarters << (sign - 1)) & (1 << sign)),
            Ratio::Cos => along.flipped(((self.quarters + 1) << (sign - 1)) & (1 << sign)),
            Ratio::Tan => (across / along).flipped(self.quarters << sign),
        }
    }
}

/// `x` times each digit of `2/π`, from the first whose product may not be whole turns.
fn products<A: Arithmetic>(mut x: Real<A>) -> [Pair<A>; WINDOW] {
    let table = if A::DOUBLE { DOUBLE_DIGITS } else { SINGLE_DIGITS };
    let digit_bits = i64::from(A::FRACTION_BITS) + 1;
    let mut digits = [x; DOUBLE_DIGITS.len()];
    digits.iter_mut().zip(table).for_each(|(digit, &value)| *digit = x.constant(value as f64));

    // Sliding by halving steps looks the digits up with no access to memory.
    for step in (0..=(table.len() - WINDOW).ilog2()).rev().map(|power| 1_usize << power) {
        let stays = x.abs().below(two_to(step as i64 * digit_bits + 1));
        x = stays.select(x, x * two_to(-(step as i64) * digit_bits));
        for at in 0..(step - 1 + WINDOW).min(table.len() - step) {
            digits[at] = stays.select(digits[at], digits[at + step]);
        }
    }
    std::array::from_fn(|at| Pair::product(x * two_to(-(at as i64) * digit_bits), digits[at]))
}
