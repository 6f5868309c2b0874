//! The errors that the manual allows the approximate forms.

use std::f64::consts::PI;

use tile_ir::math::MathFn;
use tile_ir::{Dtype, OpKind, Scalar};

const EPSILON: f64 = f32::EPSILON as f64;
const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;

/// How far from `exact` the function of `x` may be, if it is an approximate form.
fn tolerance(function: MathFn, x: f64, exact: f64) -> Option<f64> {
    let (size, ulp) = (exact.abs(), exact.abs().log2().floor().exp2() * EPSILON);
    Some(match function {
        MathFn::ExpApprox => (3.0 + x.abs()) * EPSILON * size,
        MathFn::Exp2Approx => 2.5 * ulp,
        MathFn::SigmoidApprox => (5.0 + x.abs()) * EPSILON * size,
        MathFn::LnApprox => 4.0 * EPSILON * size.max(1.0),
        MathFn::Log2Approx => 2.0 * EPSILON * size.max(1.0),
        MathFn::SinApprox | MathFn::CosApprox if x.abs() <= 2.0 * PI => (-20.5_f64).exp2(),
        MathFn::SinApprox | MathFn::CosApprox if x.abs() <= 100.0 * PI => (-14.7_f64).exp2(),
        MathFn::SinApprox | MathFn::CosApprox => 2.0,
        MathFn::TanhApprox => (-11_f64).exp2() * size,
        MathFn::SqrtApprox => EPSILON * size,
        MathFn::RsqrtApprox => (-22.9_f64).exp2() * size,
        MathFn::RecipApprox => ulp,
        MathFn::DivApprox => 2.0 * ulp,
        _ => return None,
    })
}

fn flushed(x: f64) -> f64 {
    if x.abs() < LEAST_NORMAL { 0_f64.copysign(x) } else { x }
}

/// Whether `kind` is an approximate form that may give `got` for these operands.
pub fn allows(kind: OpKind, operands: &[Scalar], got: Scalar) -> bool {
    let OpKind::Math(function) = kind else { return false };
    let (dtype, got) = (got.dtype(), got.to_f64());
    let rounded = |value: f64| Scalar::from_f64(dtype, value).to_f64();
    let allows_for = |[x, y]: [f64; 2]| {
        let huge = function == MathFn::DivApprox && y.abs() > LEAST_NORMAL.recip();
        let exact = function.of_f64(x, y);
        tolerance(function, x, exact).is_some_and(|error| {
            let within = rounded(exact - error) <= got && got <= rounded(exact + error);
            let same = got == rounded(flushed(exact)) || (got.is_nan() && exact.is_nan());
            within || same || (huge && if x.is_infinite() { got.is_nan() } else { got == 0.0 })
        })
    };
    let operands = [operands[0].to_f64(), operands[1].to_f64()];
    dtype != Dtype::F64 && (allows_for(operands) || allows_for(operands.map(flushed)))
}
