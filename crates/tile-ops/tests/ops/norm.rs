//! Layer norm and RMS norm, with and without a residual.

use tile_kernel::{Device, Tensor};
use tile_ops::{
    add_layer_norm, add_layer_norm_backward, add_rms_norm, add_rms_norm_backward, layer_norm,
    layer_norm_backward, rms_norm, rms_norm_backward,
};

use crate::cases::{Case, Real, assert_refused, for_every_case, row_sums, slope};
use crate::harness::{Array, Guarded, Outcome, Placement, on_each_device};
use crate::reference::{dot, uniform};

const EPSILON: f32 = 1e-2;

#[derive(Clone, Copy, PartialEq)]
enum Norm {
    Layer,
    Rms,
}

impl Norm {
    /// The mean of each row of `term`, which only layer norm takes away.
    fn level(self, shape: [usize; 2], term: impl Fn([usize; 2]) -> f64) -> Array<1> {
        row_sums(shape, term)
            .map(|sum| if self == Norm::Layer { sum / shape[1] as f64 } else { 0.0 })
    }

    /// The normalised rows, and what each was divided by.
    fn normal(self, x: &Array<2>) -> (Array<2>, Array<1>) {
        let mean = self.level(x.shape, |at| x[at]);
        let deviation = row_sums(x.shape, |at| (x[at] - mean[[at[0]]]).powi(2))
            .map(|sum| (sum / x.shape[1] as f64 + f64::from(EPSILON)).sqrt());
        (Array::from_fn(x.shape, |[i, j]| (x[[i, j]] - mean[[i]]) / deviation[[i]]), deviation)
    }

    fn of(self, x: &Array<2>, weight: &Array<1>, bias: &Array<1>) -> Array<2> {
        let (normal, _) = self.normal(x);
        let bias = |j| if self == Norm::Layer { bias[[j]] } else { 0.0 };
        Array::from_fn(x.shape, |[i, j]| normal[[i, j]] * weight[[j]] + bias(j))
    }
}

/// Each norm alone and with a residual, or for a long row, one of each.
fn forms(case: Case) -> &'static [(Norm, bool)] {
    let all = &[(Norm::Layer, true), (Norm::Rms, false), (Norm::Layer, false), (Norm::Rms, true)];
    if case.shape[1] > 1000 { &all[..2] } else { all }
}

fn check_forward<T: Real>(device: &Device, case: Case) -> Outcome {
    let (x, before) = (case.values::<T>(1.0, 1), case.values::<T>(2.0, 2));
    let [weight, bias] = [3, 4].map(|seed| uniform::<T, 1>([x.shape[1]], seed));
    let sum = Array::from_fn(x.shape, |at| T::of(x[at] + before[at]).as_f64());
    let mut input = case.input::<T, 2>(device, &x);
    let [mut w, mut b] = [&weight, &bias].map(|values| case.input::<T, 1>(device, values));
    for &(norm, adds) in forms(case) {
        let mut residual = Guarded::in_place(device, &before, case.placement);
        let mut output = case.output(device, x.shape);
        {
            let (x, w, b) = (&input.view(), &w.view(), &b.view());
            let (residual, y) = (&mut residual.view(), &mut output.view());
            match (norm, adds) {
                (Norm::Layer, false) => layer_norm(x, w, b, y, EPSILON),
                (Norm::Layer, true) => add_layer_norm(x, w, b, residual, y, EPSILON),
                (Norm::Rms, false) => rms_norm(x, w, y, EPSILON),
                (Norm::Rms, true) => add_rms_norm(x, w, residual, y, EPSILON),
            }?;
        }
        residual.assert_equals(if adds { &sum } else { &before }, case);
        case.check(&output, &norm.of(if adds { &sum } else { &x }, &weight, &bias), 2.0);
    }
    Ok(())
}

#[test]
fn norms() -> Outcome {
    for_every_case!(check_forward)
}

/// Those of `x`, the weight and the bias.
fn gradients(
    norm: Norm,
    case: Case,
    x: &Array<2>,
    weight: &Array<1>,
    dy: &Array<2>,
) -> (Array<2>, [Array<1>; 2]) {
    let ((normal, deviation), [height, width]) = (norm.normal(x), x.shape);
    let loss = |x: &_, weight: &_, bias: &_| dot(&norm.of(x, weight, bias), dy);
    let dnormal = |at: [usize; 2]| dy[at] * weight[[at[1]]];
    let (level, along) =
        (norm.level(x.shape, dnormal), row_sums(x.shape, |at| dnormal(at) * normal[at]));
    let dx = |[i, j]: [usize; 2]| {
        (dnormal([i, j]) - level[[i]] - normal[[i, j]] * along[[i]] / width as f64) / deviation[[i]]
    };
    let dweight = |[j]: [usize; 1]| (0..height).map(|i| dy[[i, j]] * normal[[i, j]]).sum();
    let dbias = |[j]: [usize; 1]| (0..height).map(|i| dy[[i, j]]).sum();
    let bias = weight;
    (
        slope(case, x, |x| loss(x, weight, bias), dx),
        [
            slope(case, weight, |weight| loss(x, weight, bias), dweight),
            slope(case, bias, |bias| loss(x, weight, bias), dbias),
        ],
    )
}

fn check_backward<T: Real>(device: &Device, case: Case) -> Outcome {
    let [x, dy, before] = [1, 2, 3].map(|seed| case.values::<T>(1.0, seed));
    let weight = uniform::<T, 1>([x.shape[1]], 4);
    let [mut input, mut slopes] = [&x, &dy].map(|values| case.input::<T, 2>(device, values));
    let mut w = case.input::<T, 1>(device, &weight);
    for &(norm, adds) in forms(case) {
        let mut dx = Guarded::in_place(device, &before, case.placement);
        let [mut dw, mut db] = [(); 2].map(|()| case.output(device, weight.shape));
        {
            let (x, w, dy) = (&input.view(), &w.view(), &slopes.view());
            let (dx, dw, db) = (&mut dx.view(), &mut dw.view(), &mut db.view());
            match (norm, adds) {
                (Norm::Layer, false) => layer_norm_backward(x, w, dy, dx, dw, db, EPSILON),
                (Norm::Layer, true) => add_layer_norm_backward(x, w, dy, dx, dw, db, EPSILON),
                (Norm::Rms, false) => rms_norm_backward(x, w, dy, dx, dw, EPSILON),
                (Norm::Rms, true) => add_rms_norm_backward(x, w, dy, dx, dw, EPSILON),
            }?;
        }
        let (of_x, [of_weight, of_bias]) = gradients(norm, case, &x, &weight, &dy);
        let of_x = Array::from_fn(x.shape, |at| of_x[at] + f64::from(adds) * before[at]);
        let terms = 2.0 * (x.shape[0] as f64).sqrt();
        case.check(&dx, &of_x, 2.0);
        case.check(&dw, &of_weight, terms);
        if norm == Norm::Layer {
            case.check(&db, &of_bias, terms);
        }
    }
    Ok(())
}

#[test]
fn gradients_of_norms() -> Outcome {
    for_every_case!(check_backward)
}

#[test]
fn a_block_sums_the_gradients_of_several_tiles_of_rows() -> Outcome {
    on_each_device(|device| check_backward::<f32>(device, Case::dense([150, 1030])))
}

#[test]
fn a_large_mean_leaves_the_variance_its_digits() -> Outcome {
    let case = Case::dense([3, 64]);
    let x = Array::integers(case.shape, 2, 1).map(|x| x + 1e5);
    let [weight, bias] = [1.0, 0.0].map(|value| Array::new([64], [value; 64]));
    on_each_device(|device| {
        let [mut w, mut b] = [&weight, &bias].map(|values| case.input::<f32, 1>(device, values));
        let mut y = Guarded::<f32, 2>::output(device, case.shape, Placement::Dense);
        layer_norm(&case.input(device, &x).view(), &w.view(), &b.view(), &mut y.view(), EPSILON)?;
        // The mean itself is rounded to one part in 256.
        y.assert_close(&Norm::Layer.of(&x, &weight, &bias), 4e-3, 0.0, case);
        Ok(())
    })
}

#[test]
fn bad_parameters_are_refused() -> Outcome {
    let device = Device::cpu();
    let (x, mut y) = (Tensor::<f32, 2>::zeros(&device, [2, 3])?, Tensor::zeros(&device, [2, 3])?);
    let (w, mut short) = (Tensor::<f32, 1>::zeros(&device, [3])?, Tensor::zeros(&device, [2])?);
    assert_refused(layer_norm(&x, &w, &short, &mut y, EPSILON), "`bias` has shape [2]");
    assert_refused(rms_norm(&x, &w, &mut y, f32::NAN), "`epsilon` is NaN");
    assert_refused(rms_norm_backward(&x, &w, &x, &mut y, &mut short, EPSILON), "`dweight`");
    Ok(())
}
