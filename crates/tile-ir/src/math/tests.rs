//! Errors in ulps: for `f32` against `std`'s `f64` functions, and for `f64` against pairs of `f64`.

use std::f64::consts::LN_2;

use super::MathFn;

/// The bounds that the manual states, for `f32` and `f64`.
fn bounds(function: MathFn) -> (f64, f64) {
    match function {
        MathFn::Exp => (0.9, 1.0),
        MathFn::Ln => (1.15, 1.4),
        MathFn::Tanh => (1.57, 1.7),
    }
}

fn by_std(function: MathFn, x: f64) -> f64 {
    match function {
        MathFn::Exp => x.exp(),
        MathFn::Ln => x.ln(),
        MathFn::Tanh => x.tanh(),
    }
}

/// The power of two at or below `|x|`.
fn binade(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

/// For a result with no ulp: no error if it is just right, or else an infinite one.
fn exact(got: f64, wanted: f64) -> f64 {
    let same = got.to_bits() == wanted.to_bits() || (got.is_nan() && wanted.is_nan());
    if same { 0.0 } else { f64::INFINITY }
}

fn single_error(function: MathFn, x: f32) -> f64 {
    let (got, wanted) = (f64::from(function.of_f32(x)), by_std(function, x.into()));
    if wanted == 0.0 || !(wanted as f32).is_finite() {
        return exact(got, (wanted as f32).into());
    }
    (got - wanted).abs() / (binade(wanted).max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON))
}

/// A sum of two floats, good to about 100 bits.
#[derive(Clone, Copy)]
struct Pair(f64, f64);

impl Pair {
    fn of(x: f64) -> Pair {
        Pair(x, 0.0)
    }

    fn normalised(high: f64, low: f64) -> Pair {
        Pair(high + low, low - ((high + low) - high))
    }

    fn plus(self, other: Pair) -> Pair {
        let sum = self.0 + other.0;
        let taken = sum - self.0;
        Pair::normalised(sum, (self.0 - (sum - taken)) + (other.0 - taken) + self.1 + other.1)
    }

    fn times(self, other: Pair) -> Pair {
        let product = self.0 * other.0;
        let lost = self.0.mul_add(other.0, -product);
        Pair::normalised(product, lost + self.0 * other.1 + self.1 * other.0)
    }

    fn over(self, other: Pair) -> Pair {
        let quotient = self.0 / other.0;
        Pair::normalised(quotient, self.plus(other.times(Pair::of(-quotient))).0 / other.0)
    }

    /// `exp(self) - 1`, by halving, Taylor's series and doubling.
    fn exp_m1(self) -> Pair {
        if self.0.abs() > 0.5 {
            let half = self.times(Pair::of(0.5)).exp_m1();
            return half.times(half.plus(Pair::of(2.0)));
        }
        (1..20).rev().fold(Pair::of(0.0), |sum, power| {
            sum.plus(Pair::of(1.0)).times(self).over(Pair::of(power.into()))
        })
    }
}

/// `value / 2^n`, and `exp(x) / 2^n - 1`, for the `n` that brings the latter near zero.
fn scaled_with_exp(value: f64, x: f64) -> (f64, Pair) {
    let n = (x / LN_2).round() as i32;
    let r = Pair(LN_2, 2.319_046_813_846_299_6e-17).times(Pair::of((-n).into())).plus(Pair::of(x));
    (value * 2_f64.powi(-n / 2) * 2_f64.powi(n / 2 - n), r.exp_m1())
}

fn double_error(function: MathFn, x: f64) -> f64 {
    let (got, rough) = (function.of_f64(x), by_std(function, x));
    if rough == 0.0 || !rough.is_finite() {
        return exact(got, rough);
    }
    let relative = match function {
        MathFn::Exp => {
            let (got, wanted) = scaled_with_exp(got, x);
            let (rough, _) = scaled_with_exp(rough, x);
            wanted.plus(Pair::of(1.0 - got)).0 / rough
        }
        MathFn::Ln => {
            let (x, back) = scaled_with_exp(x, got);
            back.plus(Pair::of(1.0 - x)).0 / x / rough
        }
        MathFn::Tanh => {
            let grown = Pair::of(2.0 * x.clamp(-50.0, 50.0)).exp_m1();
            grown.over(grown.plus(Pair::of(2.0))).plus(Pair::of(-got)).0 / rough
        }
    };
    (relative * (rough / binade(rough).max(f64::MIN_POSITIVE))).abs() / f64::EPSILON
}

/// Checks the bound on every input, and prints the worst error.
fn check<T: Copy + std::fmt::Debug>(
    function: MathFn,
    bound: f64,
    inputs: impl Iterator<Item = T>,
    error: fn(MathFn, T) -> f64,
) {
    let errors = inputs.map(|x| (error(function, x).abs(), x));
    let (worst, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are inputs");
    println!("{} of {}: {worst:.3} ulp at {x:?}", function.name(), std::any::type_name::<T>());
    assert!(worst <= bound);
}

fn check_single(step: usize) {
    let edges = [0.0, 1.0, 1e-45, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 88.72284];
    for &function in MathFn::ALL {
        let edges = edges.into_iter().flat_map(|x| [x, -x, x.next_down(), x.next_up()]);
        let spread = (0..=u32::MAX).step_by(step).map(f32::from_bits);
        check(function, bounds(function).0, edges.chain(spread), single_error);
    }
}

fn check_double(samples: u64) {
    let overflow = f64::MAX.ln();
    let edges = [0.0, 1.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN, overflow];
    for &function in MathFn::ALL {
        let edges = edges.into_iter().flat_map(|x| [x, -x, x.next_down(), x.next_up()]);
        let spread = (0..samples).flat_map(|index| {
            let bits = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let unit = bits as i64 as f64 / i64::MAX as f64;
            [f64::from_bits(bits), unit, 1.0 + unit, 20.0 * unit, 750.0 * unit]
        });
        check(function, bounds(function).1, edges.chain(spread), double_error);
    }
}

#[test]
fn sampled_errors_are_within_the_stated_bounds() {
    check_single(20_011);
    check_double(5_000);
}

#[test]
fn the_answers_that_users_count_on_are_exact() {
    use MathFn::{Exp, Ln, Tanh};
    let cases = [(Exp, 0.0, 1.0), (Ln, 1.0, 0.0), (Tanh, 30.0, 1.0), (Tanh, -f32::INFINITY, -1.0)];
    for (function, x, wanted) in cases {
        assert_eq!(function.of_f32(x), wanted);
        assert_eq!(function.of_f64(x.into()), wanted.into());
    }
}

#[test]
#[ignore = "takes minutes in a release build"]
fn every_f32_and_many_f64_are_within_the_stated_bounds() {
    check_double(10_000_000);
    check_single(1);
}
