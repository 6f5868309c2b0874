//! Activations and gated linear units.

use tile_kernel::{Device, Tensor, bf16};
use tile_ops::{Activation, activation, activation_backward, glu, glu_backward};

use crate::cases::{Case, Real, assert_refused};
use crate::harness::{Array, Outcome, Placement, on_each_device};
use crate::reference::activated;

const FUNCTIONS: [Activation; 5] = {
    use Activation::*;
    [Silu, Gelu, GeluTanh, Relu, Identity]
};

fn check<T: Real>(device: &Device, case: Case, function: Activation) -> Outcome {
    const STEP: f64 = 1e-6;
    let [x, up, dy] =
        [(4.0, 1), (1.0, 2), (1.0, 3)].map(|(limit, seed)| case.values::<T>(limit, seed));
    let value = x.map(|x| activated(x, function));
    let slope =
        x.map(|x| (activated(x + STEP, function) - activated(x - STEP, function)) / (2.0 * STEP));
    let product = |factors: &[&Array<2>]| {
        Array::from_fn(case.shape, |at| factors.iter().map(|it| it[at]).product())
    };
    let [mut xs, mut ups, mut dys] =
        [&x, &up, &dy].map(|values| case.input::<T, 2>(device, values));
    let [mut y, mut dx, mut dup] = [(); 3].map(|()| case.output(device, case.shape));

    activation(&xs.view(), &mut y.view(), function)?;
    case.check(&y, &value, 0.25);
    activation_backward(&xs.view(), &dys.view(), &mut dx.view(), function)?;
    case.check(&dx, &product(&[&dy, &slope]), 1.0);
    glu(&xs.view(), &ups.view(), &mut y.view(), function)?;
    case.check(&y, &product(&[&value, &up]), 0.25);
    glu_backward(&xs.view(), &ups.view(), &dys.view(), &mut dx.view(), &mut dup.view(), function)?;
    case.check(&dx, &product(&[&dy, &slope, &up]), 1.0);
    case.check(&dup, &product(&[&dy, &value]), 0.25);
    Ok(())
}

#[test]
fn activations_gates_and_their_gradients() -> Outcome {
    on_each_device(|device| {
        for (case, function) in Case::small().zip(FUNCTIONS.into_iter().cycle()) {
            check::<f32>(device, case, function)?;
        }
        for function in FUNCTIONS {
            check::<f32>(device, Case::dense([3, 701]), function)?;
        }
        check::<bf16>(
            device,
            Case { shape: [2, 8201], placement: Placement::Pitched },
            Activation::Silu,
        )
    })
}

#[test]
fn gradients_far_from_zero_are_zero_and_one() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[-1e30_f32, 1e30], [2])?;
        let (dy, mut dx) =
            (Tensor::from_slice(device, &[1.0; 2], [2])?, Tensor::zeros(device, [2])?);
        for function in &FUNCTIONS[..4] {
            activation_backward(&x, &dy, &mut dx, *function)?;
            assert_eq!(dx.to_vec()?, [0.0, 1.0], "{function:?}");
        }
        assert_refused(glu(&x, &Tensor::zeros(device, [3])?, &mut dx, Activation::Silu), "`up`");
        Ok(())
    })
}
