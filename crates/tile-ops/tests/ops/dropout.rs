//! Dropout.

use tile_kernel::{Device, Error, Tensor};
use tile_ops::dropout;

use crate::cases::{Case, Real, assert_refused, for_every_case};
use crate::harness::{Array, Outcome, on_each_device};

/// 1 for each element that the CPU keeps of a dense tensor, and 0 for the others.
fn mask(shape: [usize; 2], p: f64, seed: u64) -> Result<Array<2>, Error> {
    let ones = Tensor::from_slice(&Device::cpu(), &vec![1.0_f32; shape[0] * shape[1]], shape)?;
    let mut y = Tensor::zeros(&Device::cpu(), shape)?;
    dropout(&ones, &mut y, p, seed)?;
    Ok(Array::new(shape, Vec::from_iter(y.to_vec()?.into_iter().map(|y| f64::from(y != 0.0)))))
}

fn check_dropout<T: Real>(device: &Device, case: Case) -> Outcome {
    let (x, mask) = (case.values::<T>(1.0, 1), mask(case.shape, 0.3, 7)?);
    let mut y = case.output::<T, 2>(device, x.shape);
    dropout(&case.input(device, &x).view(), &mut y.view(), 0.3, 7)?;
    case.check(&y, &Array::from_fn(x.shape, |at| mask[at] * x[at] / 0.7), 0.0);
    Ok(())
}

#[test]
fn the_mask_is_the_same_for_every_device_type_and_view() -> Outcome {
    for_every_case!(check_dropout)
}

#[test]
fn elements_are_dropped_independently_at_the_given_rate() -> Outcome {
    let shape = [20, 2500];
    let (first, other) = (mask(shape, 0.25, 1)?.data, mask(shape, 0.25, 1 << 40)?.data);
    let rate = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / a.len().min(b.len()) as f64
    };
    assert!((rate(&first, &first) - 0.75).abs() < 0.01);
    assert!((rate(&first, &other) - 0.5625).abs() < 0.01);
    // The next lane, word of Philox, block and row.
    for distance in [1, 256, 1024, 2500] {
        assert!((rate(&first, &first[distance..]) - 0.5625).abs() < 0.01, "{distance} apart");
    }
    Ok(())
}

#[test]
fn rates_of_zero_and_one_are_exact() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1.5, f32::INFINITY, -2.0], [3])?;
        let mut y = Tensor::zeros(device, [3])?;
        dropout(&x, &mut y, 0.0, 1)?;
        assert_eq!(y.to_vec()?, x.to_vec()?);
        dropout(&x, &mut y, 1.0, 1)?;
        assert_eq!(y.to_vec()?, [0.0; 3]);
        assert_refused(dropout(&x, &mut y, 1.5, 1), "`p` is 1.5");
        Ok(())
    })
}
