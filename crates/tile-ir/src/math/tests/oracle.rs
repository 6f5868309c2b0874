//! The true values of the functions, to about 90 bits, from Taylor's series and Newton's method.
//!
//! Nothing here shares a coefficient, or a digit of `π`, with the library.

use std::f64::consts::LN_2;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::LazyLock;

use crate::math::MathFn;

/// A sum of two floats.
#[derive(Clone, Copy)]
pub struct Wide(pub f64, pub f64);

const ZERO: Wide = Wide(0.0, 0.0);
const ONE: Wide = Wide(1.0, 0.0);
const TWO: Wide = Wide(2.0, 0.0);

fn wide(x: f64) -> Wide {
    Wide(x, 0.0)
}

fn sum(x: f64, y: f64) -> Wide {
    let taken = (x + y) - x;
    Wide(x + y, (x - ((x + y) - taken)) + (y - taken))
}

impl Add for Wide {
    type Output = Wide;

    fn add(self, other: Wide) -> Wide {
        let high = sum(self.0, other.0);
        sum(high.0, high.1 + self.1 + other.1)
    }
}

impl Neg for Wide {
    type Output = Wide;

    fn neg(self) -> Wide {
        Wide(-self.0, -self.1)
    }
}

impl Sub for Wide {
    type Output = Wide;

    fn sub(self, other: Wide) -> Wide {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Wide;

    fn mul(self, other: Wide) -> Wide {
        let product = self.0 * other.0;
        sum(product, self.0.mul_add(other.0, -product) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Wide {
    type Output = Wide;

    fn div(self, other: Wide) -> Wide {
        let quotient = self.0 / other.0;
        sum(quotient, (self - other * wide(quotient)).0 / other.0)
    }
}

/// The exponent of `x`, or a little more.
pub fn exponent(x: f64) -> i32 {
    x.abs().max(5e-324).log2().round() as i32
}

impl Wide {
    /// `self * 2^n`.
    pub fn scaled(self, n: i32) -> Wide {
        let [high, low] = [self.0, self.1].map(|x| x * 2_f64.powi(n / 2) * 2_f64.powi(n - n / 2));
        Wide(high, low)
    }

    fn sqrt(self) -> Wide {
        let root = wide(self.0.sqrt());
        if self.0 == 0.0 { root } else { (root + self / root) / TWO }
    }

    /// `exp(self) / 2^n - 1`, and the `n` that brings that near zero.
    fn reduced_exp(self) -> (Wide, i32) {
        let n = (self.0 / LN_2).round();
        let r = self - Wide(LN_2, 2.319_046_813_846_299_6e-17) * wide(n);
        ((1..22).rev().fold(ZERO, |sum, power| (sum + ONE) * r / wide(power.into())), n as i32)
    }

    /// `exp(self) * 2^shift`.
    fn exp(self, shift: i32) -> Wide {
        let (grown, n) = self.reduced_exp();
        (grown + ONE).scaled(n + shift)
    }

    fn exp_m1(self) -> Wide {
        if self.0.abs() < 0.3 { self.reduced_exp().0 } else { self.exp(0) - ONE }
    }

    fn ln_1p(self) -> Wide {
        let guess = wide(self.0.ln_1p());
        if self.0.abs() < 0.3 {
            guess + (self - guess.exp_m1()) / (self + ONE)
        } else {
            (self + ONE).ln()
        }
    }

    fn ln(self) -> Wide {
        if (self.0 - 1.0).abs() < 0.25 {
            return (self - ONE).ln_1p();
        }
        let (guess, n) = (wide(self.0.ln()), exponent(self.0));
        guess + (self.scaled(-n) / guess.exp(-n) - ONE)
    }
}

/// A whole number in base `2^32`, the highest digit first.
type Long = [u64; 48];

/// Where the point is in [`PI`]. There is room before it for any `f64`'s digits.
const POINT: i32 = 32 * 46;

/// Adds `sign * y` to `x`, where the result is not negative.
fn accumulate(x: &mut Long, y: &Long, sign: i64) {
    x.iter_mut().zip(y).rfold(0, |carry, (x, &y)| {
        let total = *x as i64 + sign * y as i64 + carry;
        *x = total as u32 as u64;
        total >> 32
    });
}

fn divided(x: Long, divisor: u64) -> Long {
    let mut rest = 0;
    x.map(|digit| {
        let dividend = rest << 32 | digit;
        rest = dividend % divisor;
        dividend / divisor
    })
}

/// `16 atan(1/5) - 4 atan(1/239)`.
static PI: LazyLock<Long> = LazyLock::new(|| {
    let mut pi = [0; 48];
    for (weight, sign, base) in [(16, 1, 5), (4, -1, 239)] {
        let mut power = divided(std::array::from_fn(|at| weight * u64::from(at == 1)), base);
        for term in 0..320 {
            accumulate(&mut pi, &divided(power, 2 * term + 1), [sign, -sign][term as usize % 2]);
            power = divided(power, base * base);
        }
    }
    pi
});

fn value(x: &Long) -> Wide {
    (0..8).map(|at| wide(x[at] as f64).scaled(32 * (47 - at as i32) - POINT)).fold(ZERO, Add::add)
}

/// `n` and `r` of `x = n π/2 + r`, by long division, where `x` is not negative.
fn quarter_turns(x: f64) -> (u32, Wide) {
    if x < 0.78 {
        return (0, wide(x));
    }
    let (right_angle, mut rest, mut n) = (divided(*PI, 2), [0; 48], 0_u32);
    let (top, mantissa) = ((x.to_bits() >> 52) as i32 - 1023, x.to_bits() << 11 | 1 << 63);
    for place in 0..=top {
        let twice = rest;
        accumulate(&mut rest, &twice, 1);
        rest[1] += mantissa.unbounded_shl(place as u32) >> 63;
        n = n.wrapping_mul(2);
        while rest >= right_angle {
            accumulate(&mut rest, &right_angle, -1);
            n = n.wrapping_add(1);
        }
    }
    let (mut fraction, bits) = ([0; 48], (x.fract() * 2_f64.powi(64)) as u64);
    (fraction[2], fraction[3]) = (bits >> 32, bits & 0xffff_ffff);
    accumulate(&mut rest, &fraction, 1);
    while rest >= right_angle {
        accumulate(&mut rest, &right_angle, -1);
        n = n.wrapping_add(1);
    }
    let mut short = right_angle;
    accumulate(&mut short, &rest, -1);
    if rest < short { (n, value(&rest)) } else { (n.wrapping_add(1), -value(&short)) }
}

fn sin_cos(x: f64) -> (Wide, Wide) {
    let (n, r) = quarter_turns(x.abs());
    let series = |first: u32| {
        let powers = (first..28).step_by(2).rev();
        powers.fold(ONE, |sum, power| ONE - sum * r * r / wide((power * (power - 1)).into()))
    };
    let (sin, cos) = (0..n % 4).fold((series(3) * r, series(2)), |(sin, cos), _| (cos, -sin));
    (sin * wide(x.signum()), cos)
}

fn atan2(y: Wide, x: Wide) -> Wide {
    let (guess, n) = (y.0.atan2(x.0), exponent(x.0.abs().max(y.0.abs())));
    let ((sin, cos), y, x) = (sin_cos(guess), y.scaled(-n), x.scaled(-n));
    wide(guess) + (y * cos - x * sin) / (x * cos + y * sin)
}

/// `2 / √π exp(-x²) (x + 2x³/3 + 4x⁵/15 + …)`.
fn erf(x: Wide) -> Wide {
    let (square, terms) = (x * x, 20 + 20 * x.0.abs().ceil() as u32);
    let series = (1..terms).rev().fold(ONE, |sum, n| ONE + sum * square / wide(f64::from(n) + 0.5));
    x * series * (-square).exp(1) / value(&PI).sqrt()
}

/// `ln(x + √(x² + sign))`, for a positive `x`.
fn ln_of_sum(x: Wide, sign: Wide) -> Wide {
    if x.0 > 1e20 { x.ln() + TWO.ln() } else { (x + (x * x + sign).sqrt()).ln() }
}

/// The function times `2^shift`, a scale that keeps the low part clear of underflow.
pub fn true_value(function: MathFn, x: f64, y: f64, shift: i32) -> Wide {
    use MathFn::*;
    let (sign, size, x, y) = (wide(x.signum()), wide(x.abs()), wide(x), wide(y));
    let unscaled = match function {
        ExpM1 | Ln1p | Sin | Tan | Asin | Atan | Sinh | Tanh | Asinh | Atanh if size.0 < 1e-30 => x,
        Erf if size.0 < 1e-30 => return x.scaled(shift + 1) / value(&PI).sqrt(),
        Atan2 if y.0 > 0.0 && size.0 / y.0 < 1e-30 => {
            let n = exponent(y.0);
            return x.scaled(shift - n) / y.scaled(-n);
        }
        Exp => return x.exp(shift),
        Exp2 => return (x * TWO.ln()).exp(shift),
        ExpM1 if x.0 > 100.0 => return x.exp(shift),
        ExpM1 => wide(x.0.max(-100.0)).exp_m1(),
        Sigmoid if x.0 < 0.0 => return x.exp(shift) / (ONE + x.exp(0)),
        Sigmoid => ONE / (ONE + wide(-x.0.min(100.0)).exp(0)),
        Ln => x.ln(),
        Log2 => x.ln() / TWO.ln(),
        Log10 => x.ln() / wide(10.0).ln(),
        Ln1p => x.ln_1p(),
        Powf => return (size.ln() * y).exp(shift) * wide(sign.0.powf(y.0)),
        Rsqrt => (-x.ln() / TWO).exp(0),
        Cbrt => (size.ln() / wide(3.0)).exp(0) * sign,
        Hypot => {
            return (x.scaled(shift) * x.scaled(shift) + y.scaled(shift) * y.scaled(shift)).sqrt();
        }
        Sin => sin_cos(x.0).0,
        Cos => sin_cos(x.0).1,
        Tan => sin_cos(x.0).0 / sin_cos(x.0).1,
        Asin => atan2(x, (ONE - x * x).sqrt()),
        Acos => atan2((ONE - x * x).sqrt(), x),
        Atan => atan2(x, ONE),
        Atan2 => atan2(x, y),
        Sinh if size.0 < 1.0 => (x.exp_m1() - (-x).exp_m1()) / TWO,
        Sinh => return x.exp(shift - 1) - (-x).exp(shift - 1),
        Cosh => return x.exp(shift - 1) + (-x).exp(shift - 1),
        Tanh => {
            let grown = wide(2.0 * x.0.clamp(-50.0, 50.0)).exp_m1();
            grown / (grown + TWO)
        }
        Asinh if size.0 < 1.0 => (size + x * x / (ONE + (ONE + x * x).sqrt())).ln_1p() * sign,
        Asinh => ln_of_sum(size, ONE) * sign,
        Acosh => ln_of_sum(x, -ONE),
        Atanh => (x.ln_1p() - (-x).ln_1p()) / TWO,
        Erf => erf(wide(x.0.clamp(-7.0, 7.0))),
        _ => unreachable!("`{}` is an approximate form", function.name()),
    };
    unscaled.scaled(shift)
}
