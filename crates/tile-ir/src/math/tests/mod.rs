//! Errors in ulps: for `f32` against `std`'s `f64` functions, and for `f64` against [`oracle`].

mod oracle;

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::Fp8;
use super::MathFn::{self, *};
use crate::{Dtype, Scalar};
use oracle::Wide;

/// A function, the bound that the manual states, and `std`'s version.
type Row = (MathFn, f64, fn(f64, f64) -> f64);

const ROWS: [Row; 26] = [
    (Exp, 1.0, |x, _| x.exp()),
    (Exp2, 1.0, |x, _| x.exp2()),
    (ExpM1, 2.0, |x, _| x.exp_m1()),
    (Sigmoid, 3.0, |x, _| x.min(0.0).exp() / (1.0 + (-x.abs()).exp())),
    (Ln, 1.5, |x, _| x.ln()),
    (Log2, 1.5, |x, _| x.log2()),
    (Log10, 1.5, |x, _| x.log10()),
    (Ln1p, 2.0, |x, _| x.ln_1p()),
    (Powf, 1.0, f64::powf),
    (Rsqrt, 1.5, |x, _| x.sqrt().recip()),
    (Cbrt, 0.6, |x, _| x.cbrt()),
    (Hypot, 1.3, f64::hypot),
    (Sin, 2.0, |x, _| x.sin()),
    (Cos, 2.0, |x, _| x.cos()),
    (Tan, 4.0, |x, _| x.tan()),
    (Asin, 2.5, |x, _| x.asin()),
    (Acos, 1.5, |x, _| x.acos()),
    (Atan, 2.0, |x, _| x.atan()),
    (Atan2, 2.0, f64::atan2),
    (Sinh, 2.0, |x, _| x.sinh()),
    (Cosh, 1.5, |x, _| x.cosh()),
    (Tanh, 2.0, |x, _| x.tanh()),
    // `std`'s overflow near the greatest `f64`.
    (
        Asinh,
        2.5,
        |x, _| {
            if x.abs() > 1e300 { (x / 2.0).asinh() + LN_2.copysign(x) } else { x.asinh() }
        },
    ),
    (Acosh, 2.5, |x, _| if x > 1e300 { (x / 2.0).acosh() + LN_2 } else { x.acosh() }),
    (Atanh, 2.5, |x, _| x.abs().atanh().copysign(x)),
    (Erf, 1.5, |x, _| if x == 0.0 || x.is_nan() { x } else { oracle::true_value(Erf, x, x, 0).0 }),
];

/// For a result with no ulp: no error if it is just right, or else an infinite one.
fn exact(got: f64, wanted: f64) -> f64 {
    let same = got.to_bits() == wanted.to_bits() || (got.is_nan() && wanted.is_nan());
    if same { 0.0 } else { f64::INFINITY }
}

/// The power of two at or below `|x|`.
fn binade(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

fn single_error(&(function, _, by_std): &Row, [x, y]: [f64; 2]) -> f64 {
    let (x, y) = (x as f32, y as f32);
    let got = f64::from(function.of_f32(x, y));
    // The oracle is too slow for dense sweeps, and `f64`'s own test vouches for this.
    let wanted =
        if function == Erf { Erf.of_f64(x.into(), 0.0) } else { by_std(x.into(), y.into()) };
    if wanted == 0.0 || !(wanted as f32).is_finite() || got.is_sign_negative() != (wanted < 0.0) {
        return exact(got, (wanted as f32).into());
    }
    (got - wanted).abs() / (binade(wanted).max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON))
}

fn double_error(&(function, _, by_std): &Row, [x, y]: [f64; 2]) -> f64 {
    let (got, rough) = (function.of_f64(x, y), by_std(x, y));
    let special = !x.is_finite() || (function.arity() == 2 && (x == 0.0 || !y.is_finite()));
    if special || !rough.is_finite() || (rough == 0.0 && got.abs() != 5e-324) {
        return exact(got, rough);
    }
    let shift = -oracle::exponent(rough);
    let wanted = oracle::true_value(function, x, y, shift);
    let least = Wide(f64::MIN_POSITIVE, 0.0).scaled(shift).0;
    (Wide(got, 0.0).scaled(shift) - wanted).0.abs() / (binade(wanted.0).max(least) * f64::EPSILON)
}

/// Checks the bound on every input, and prints the worst error.
fn check(row: &Row, dtype: Dtype, inputs: impl Iterator<Item = [f64; 2]>) -> bool {
    let single = dtype == Dtype::F32;
    // Some C libraries have their own rules for a signalling NaN.
    let inputs = inputs.map(|pair| pair.map(|x| if x.is_nan() { f64::NAN } else { x }));
    let errors =
        inputs.map(|x| (if single { single_error(row, x) } else { double_error(row, x) }.abs(), x));
    let (worst, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are inputs");
    println!("{} of {dtype}: {worst:.3} ulp at {:?}", row.0.name(), &x[..row.0.arity()]);
    worst <= row.1
}

/// Special values, where functions overflow or change their method, and their neighbours.
fn edges(dtype: Dtype) -> Vec<f64> {
    let greatest = if dtype == Dtype::F32 { f32::MAX.into() } else { f64::MAX };
    let plain = [0.0, 0.5, 1.0, 2.0, 3.0, 1e10, FRAC_PI_2, 4.0 / greatest, f64::INFINITY];
    let limits = [greatest.ln(), greatest.ln() + LN_2, greatest.log2(), 262144.0, 4294967296.0];
    // The `f32` and the `f64` that are nearest to a multiple of π/2.
    let hardest = [16367173.0 * 2_f64.powi(72), 6381956970095103.0 * 2_f64.powi(797)];
    let around = |x| {
        let bits = Scalar::from_f64(dtype, x).bits();
        [bits.saturating_sub(1), bits, bits + 1].map(|bits| Scalar::from_bits(dtype, bits).to_f64())
    };
    let sizes = plain.into_iter().chain(limits).chain(hardest).flat_map(around);
    sizes.flat_map(|x| [x, -x]).collect()
}

/// Operands of any size, of the sizes where functions do most, and near multiples of `π/2`.
fn sample(function: MathFn, dtype: Dtype, rng: &mut fastrand::Rng) -> [f64; 2] {
    let (range, digits) = if dtype == Dtype::F32 { (105.0, 24) } else { (750.0, 53) };
    let mut unit = || rng.i64(..) as f64 / i64::MAX as f64;
    let (units, result) = ([unit(), unit()], unit());
    let [x, y] = units.map(|unit| {
        let x = match rng.u8(..8) {
            0 => Scalar::from_bits(dtype, rng.u64(..)).to_f64(),
            1 => 1.0 + unit / 2_f64.powi(rng.i32(0..digits)),
            2 => range * unit,
            3 => (unit * 2_f64.powi(rng.i32(0..36))).round() * FRAC_PI_2,
            4 => unit * 2_f64.powi(rng.i32(-digits..digits)),
            5 => 8.0 * unit,
            _ => 2.0 * unit,
        };
        Scalar::from_f64(dtype, x).to_f64()
    });
    match (function, rng.u8(..4)) {
        (Powf, 0) => [x, y.round()],
        (Powf, 1 | 2) => [x.abs(), range * result / x.abs().ln()],
        _ => [x, y],
    }
}

/// Checks every `step`th `f32`, and `samples` random operands of each type.
fn check_all(step: usize, samples: usize) {
    let mut failed = Vec::new();
    for row @ &(function, ..) in &ROWS {
        for dtype in [Dtype::F32, Dtype::F64] {
            let (edges, mut rng) = (edges(dtype), fastrand::Rng::with_seed(1));
            let seconds = &edges[..if function.arity() == 2 { edges.len() } else { 1 }];
            let pairs = edges.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y]));
            let swept = (0..=if dtype == Dtype::F32 { u32::MAX } else { 0 }).step_by(step);
            let inputs = swept.map(Some).chain((0..samples).map(|_| None)).map(|bits| {
                match (bits.map(|bits| f32::from_bits(bits).into()), function.arity()) {
                    (Some(x), 1) => [x, x],
                    _ => sample(function, dtype, &mut rng),
                }
            });
            if !check(row, dtype, pairs.chain(inputs)) {
                failed.push((function, dtype));
            }
        }
    }
    assert_eq!(failed, []);
}

#[test]
fn sampled_errors_are_within_the_stated_bounds() {
    check_all(1_000_003, 1_000);
}

#[test]
#[ignore = "takes minutes in a release build"]
fn densely_sampled_errors_are_within_the_stated_bounds() {
    check_all(101, 500_000);
}

#[test]
#[ignore = "takes a minute in a release build"]
fn every_f32_angle_with_a_short_reduction_is_within_the_bound() {
    for row in ROWS.iter().filter(|row| matches!(row.0, Sin | Cos | Tan)) {
        let angles = 0.5_f32.to_bits()..=262144_f32.to_bits();
        assert!(check(row, Dtype::F32, angles.map(|bits| [f32::from_bits(bits).into(); 2])));
    }
}

#[test]
fn every_accurate_function_has_a_bound() {
    let mut accurate = MathFn::ALL.iter().filter(|function| !function.name().ends_with("_approx"));
    assert!(accurate.all(|function| ROWS.iter().any(|row| row.0 == *function)));
}

#[test]
fn the_answers_that_users_count_on_are_exact() {
    let mut cases = vec![(Exp, 0.0, 0.0, 1.0), (Cos, 0.0, 0.0, 1.0), (Cosh, 0.0, 0.0, 1.0)];
    cases.extend([(Tanh, 30.0, 0.0, 1.0), (Erf, -6.0, 0.0, -1.0), (Sigmoid, 0.0, 0.0, 0.5)]);
    for n in -149..128 {
        let power = 2_f64.powi(n);
        cases.extend([(Exp2, n.into(), 0.0, power), (Log2, power, 0.0, n.into())]);
    }
    cases.extend((0..=10).map(|n| (Log10, 10_f64.powi(n), 0.0, n.into())));
    for x in (-255..256).map(f64::from) {
        cases.extend([(Cbrt, x * x * x, 0.0, x), (Hypot, 3.0 * x, 4.0 * x, 5.0 * x.abs())]);
        cases.extend([(Powf, x * x, 0.5, x.abs()), (Powf, 2.0, x % 128.0, (x % 128.0).exp2())]);
        cases.extend((0..4).map(|n| (Powf, x, n.into(), x.powi(n))));
    }
    for (function, x, y, wanted) in cases {
        let got = [function.of_f32(x as f32, y as f32).into(), function.of_f64(x, y)];
        assert_eq!(got, [wanted; 2], "{function:?} of {x} and {y}");
    }
}

#[test]
fn fp8_conversions_agree_with_the_constant_folder() {
    for dtype in [Dtype::E4M3, Dtype::E5M2] {
        let format = Fp8::of(dtype).unwrap();
        for byte in 0..=u8::MAX {
            let wanted = Scalar::from_bits(dtype, byte.into()).to_f64();
            assert_eq!(exact(format.to_f32(byte).into(), wanted), 0.0, "{dtype} {byte:#x}");
        }
        // Every tie is among these, with a neighbour on each side.
        for bits in (0..=u32::MAX).step_by(1 << 18).flat_map(|x| [x.wrapping_sub(1), x, x + 1]) {
            let x = f32::from_bits(bits);
            let wanted = Scalar::from_f64(dtype, x.into()).bits();
            assert_eq!(u64::from(format.to_byte(x)), wanted, "{dtype} {x:e}");
        }
    }
}
