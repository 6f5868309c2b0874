//! Reductions of whole tensors, prefix sums and transposes.

use tile_kernel::{Complex, Device, Number, Tensor, f16};
use tile_ops::{Reduction, cumsum, reduce, transpose};

use crate::cases::{Case, assert_refused};
use crate::harness::{Array, Guarded, Outcome, Placement, Value, on_each_device};

fn check_reductions<T: Value, U: Value + Number, const N: usize>(
    device: &Device,
    x: &Array<N>,
    placement: Placement,
) -> Outcome {
    let sum: f64 = x.data.iter().sum();
    let mut input = Guarded::<T, N>::input(device, x, placement);
    for (reduction, expected) in [
        (Reduction::Sum, sum),
        (Reduction::Mean, sum / x.data.len() as f64),
        (Reduction::Min, x.data.iter().copied().fold(f64::INFINITY, f64::min)),
        (Reduction::Max, x.data.iter().copied().fold(f64::NEG_INFINITY, f64::max)),
    ] {
        let mut y = Guarded::<U, 0>::output(device, [], Placement::Dense);
        reduce(&input.view(), &mut y.view(), reduction)?;
        y.assert_equals(&Array::new([], [expected]), (reduction, x.shape, placement));
    }
    Ok(())
}

#[test]
fn reductions_of_any_length_rank_and_view() -> Outcome {
    on_each_device(|device| {
        check_reductions::<f32, f32, 0>(device, &Array::new([], [3.0]), Placement::Dense)?;
        for len in [0, 1, 777, 40_001] {
            // No zero, which padding could pass for.
            let x = Array::integers([len], 100, 1).map(|x| x + 101.0);
            check_reductions::<f16, f32, 1>(device, &x, Placement::Offset)?;
        }
        let x = Array::integers([5, 37, 70], 1000, 2).map(|x| x - 1001.0);
        for placement in [Placement::Sliced, Placement::Reversed, Placement::Transposed] {
            check_reductions::<i16, i64, 3>(device, &x, placement)?;
        }
        let flags = Array::from_fn([9, 1001], |[i, j]| f64::from((i + j) % 3 == 0));
        check_reductions::<bool, u32, 2>(device, &flags, Placement::Pitched)
    })
}

#[test]
fn extremes_skip_nan_and_sums_do_not() -> Outcome {
    on_each_device(|device| {
        let mut values = vec![f32::NAN; 20_000];
        values[19_000] = -2.0;
        let x = Tensor::from_slice(device, &values, [values.len()])?;
        let mut y = Tensor::<f32, 0>::zeros(device, [])?;
        reduce(&x, &mut y, Reduction::Max)?;
        assert_eq!(y.to_vec()?, [-2.0]);
        reduce(&x, &mut y, Reduction::Sum)?;
        assert!(y.to_vec()?[0].is_nan());
        Ok(())
    })
}

#[test]
fn a_long_sum_keeps_its_digits() -> Outcome {
    let device = Device::cpu();
    let x = Tensor::from_slice(&device, &vec![0.1_f32; 1 << 22], [1 << 22])?;
    let mut y = Tensor::<f32, 0>::zeros(&device, [])?;
    reduce(&x, &mut y, Reduction::Mean)?;
    assert!((y.to_vec()?[0] / 0.1 - 1.0).abs() < 1e-5, "{y}");
    Ok(())
}

fn check_cumsum<T: Value, U: Value + Number>(device: &Device, case: Case) -> Outcome {
    let x = Array::integers(case.shape, 9, 1);
    let mut sum = 0.0;
    let expected = Array::from_fn(x.shape, |[i, j]| {
        sum = x[[i, j]] + if j == 0 { 0.0 } else { sum };
        sum
    });
    let mut y = case.output::<U, 2>(device, x.shape);
    cumsum(&case.input::<T, 2>(device, &x).view(), &mut y.view())?;
    y.assert_equals(&expected, case);
    Ok(())
}

#[test]
fn prefix_sums_of_short_rows_and_long() -> Outcome {
    on_each_device(|device| {
        Case::small().try_for_each(|case| check_cumsum::<f32, f32>(device, case))?;
        check_cumsum::<f16, f16>(device, Case::dense([2, 9001]))?;
        // Long enough that blocks share a row.
        let shape = if device.target().is_some() { [2, 17_001] } else { [1, 530_001] };
        check_cumsum::<i8, i32>(device, Case::dense(shape))
    })
}

#[test]
fn transposes_of_square_skinny_and_batched_matrices() -> Outcome {
    let shapes =
        [[1, 0, 3], [0, 2, 2], [1, 1, 1], [1, 70, 131], [1, 3, 1500], [2, 1500, 2], [70, 5, 9]];
    on_each_device(|device| {
        for (shape, placement) in shapes.into_iter().zip(Placement::ALL) {
            let x = Array::counting(shape);
            let expected = Array::from_fn([shape[0], shape[2], shape[1]], |[b, j, i]| x[[b, i, j]]);
            let mut y = Guarded::<u16, 3>::output(device, expected.shape, Placement::Dense);
            transpose(&Guarded::input(device, &x, placement).view(), &mut y.view())?;
            y.assert_equals(&expected, placement);
        }
        let at = |i, j| Complex::new(f64::from(i), f64::from(j));
        let x = Vec::from_iter((0..45 * 70).map(|k| at(k / 70, k % 70)));
        let (x, mut y) =
            (Tensor::from_slice(device, &x, [45, 70])?, Tensor::zeros(device, [70, 45])?);
        transpose(&x, &mut y)?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..45 * 70).map(|k| at(k % 45, k / 45))));
        assert_refused(transpose(&x, &mut y.view_mut().permute([1, 0])?), "which is [70, 45]");
        Ok(())
    })
}
