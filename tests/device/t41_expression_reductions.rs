//! Host expressions that end in a reduction.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::harness::{Array, Guarded, Outcome, Placement, in_several_orders, on_each_device};
use crate::t40_expressions::spread;

/// Long enough that blocks share it on every device.
const LONG: usize = 270_001;

#[test]
fn random_shapes_reduce_along_each_axis_and_all() -> Outcome {
    on_each_device(|device| {
        let mut rng = fastrand::Rng::with_seed(2);
        for case in 0..30 {
            let mut shape: [usize; 3] =
                std::array::from_fn(|_| [0, 1, 2, 3, 7, 9][rng.usize(usize::from(case > 5)..6)]);
            shape[rng.usize(..3)] = [1, 5, 70, 333][rng.usize(..4)];
            let has = shape.map(|_| [(true, true), (true, false), (false, true)][rng.usize(..3)]);
            let side = |own: fn((bool, bool)) -> bool| -> [usize; 3] {
                std::array::from_fn(|axis| if own(has[axis]) { shape[axis] } else { 1 })
            };
            let left = Array::integers(side(|it| it.0), 9, case);
            let right = Array::integers(side(|it| it.1), 9, case + 1);
            let value = Array::from_fn(shape, |at| spread(&left, at) * spread(&right, at) + 1.0);

            let mut placement = || Placement::ALL[rng.usize(..7)];
            let mut a = Guarded::<f32, 3>::input(device, &left, placement());
            let mut b = Guarded::<f32, 3>::input(device, &right, placement());
            let (a, b, axis) = (a.view(), b.view(), case as usize % 3);
            let sums = value.reduce(axis, |line| line.iter().fold(0.0, |sum, x| sum + x));
            let mut out = Guarded::output(device, sums.shape, placement());
            out.view().assign((&a * &b + 1.0).sum_axis(axis))?;
            out.assert_equals(&sums, (left.shape, right.shape, axis));

            let mut total = Tensor::zeros(device, [])?;
            total.assign((&a * &b + 1.0).sum())?;
            assert_eq!(f64::from(total.to_vec()?[0]), value.data.iter().sum::<f64>(), "{shape:?}");
        }
        Ok(())
    })
}

#[test]
fn long_reductions_are_shared_among_blocks() -> Outcome {
    on_each_device(|device| {
        for (shape, axis) in [([2, LONG], 1), ([LONG / 3, 3], 0), ([4099, 70], 0)] {
            let values = Array::integers(shape, 9, 1);
            let mut x = Guarded::<i32, 2>::input(device, &values, Placement::Sliced);
            let sums = values.reduce(axis, |line| line.iter().map(|x| x + 1.0).sum());
            let mut out = Guarded::output(device, [shape[1 - axis]], Placement::Reversed);
            out.view().assign((&x.view() + 1).sum_axis(axis))?;
            out.assert_equals(&Array::new([sums.data.len()], sums.data), shape);
        }
        Ok(())
    })
}

#[test]
fn each_reduction_means_what_it_does_on_a_tile() -> Outcome {
    const NAN: f32 = f32::NAN;
    on_each_device(|device| {
        let x = Tensor::from_slice(
            device,
            &[-2.0, NAN, -1.0, -1.0, -2.0, NAN, NAN, NAN, NAN, NAN],
            [2, 5],
        )?;
        let (mut floats, mut places) = (Tensor::zeros(device, [2])?, Tensor::zeros(device, [2])?);
        floats.assign(x.max_axis(1))?;
        assert_eq!(floats.to_vec()?, [-1.0, f32::NEG_INFINITY]);
        floats.assign(x.abs().min_axis(1))?;
        assert_eq!(floats.to_vec()?, [1.0, f32::INFINITY]);
        floats.assign(x.min(3.0).product_axis(1))?;
        assert_eq!(floats.to_vec()?, [12.0, 243.0]);
        floats.assign(x.min(1.0).mean_axis(1))?;
        assert_eq!(floats.to_vec()?, [-1.0, 1.0]);
        places.assign(x.argmax_axis(1))?;
        assert_eq!(places.to_vec()?, [2, 0]);
        places.assign(x.abs().argmin_axis(1))?;
        assert_eq!(places.to_vec()?, [2, 0]);
        let mut flags = Tensor::zeros(device, [2])?;
        flags.assign(x.is_nan().all_axis(1))?;
        assert_eq!(flags.to_vec()?, [false, true]);
        flags.assign(x.lt(0.0).any_axis(1))?;
        assert_eq!(flags.to_vec()?, [true, false]);

        let nothing = x.slice([0..2, 0..0])?;
        floats.assign(nothing.product_axis(1))?;
        places.assign(nothing.argmax_axis(1))?;
        assert_eq!((floats.to_vec()?, places.to_vec()?), (vec![1.0; 2], vec![0; 2]));
        Ok(())
    })
}

#[test]
fn a_long_search_finds_the_first_of_equals() -> Outcome {
    let mut values = vec![f32::NAN; 3 * LONG];
    (values[200_000], values[77_777], values[5]) = (-1.0, -1.0, -2.0);
    values[2 * LONG - 1] = f32::NEG_INFINITY;
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &values, [3, LONG])?;
        let mut places = Tensor::zeros(device, [3])?;
        places.assign(x.argmax_axis(1))?;
        assert_eq!(places.to_vec()?, [77_777, LONG - 1, 0]);
        Ok(())
    })
}

#[test]
fn narrow_floats_sum_in_f32_and_complex_numbers_by_parts() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &vec![f16::from_f32(3.0); LONG], [LONG])?;
        let mut mean = Tensor::zeros(device, [1])?;
        mean.assign(x.mean())?;
        assert_eq!(mean.to_vec()?, [f16::from_f32(3.0)]);

        let z = Tensor::from_slice(device, &vec![Complex::new(1.0_f32, 2.0); LONG], [LONG])?;
        let mut sum = Tensor::zeros(device, [])?;
        sum.assign((&z * &z).sum())?;
        assert_eq!(sum.to_vec()?, [Complex::new(-3.0, 4.0) * LONG as f32]);
        Ok(())
    })
}

#[test]
fn an_operand_that_a_map_ignores_still_gives_its_extent() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1, 2], [2, 1])?;
        let mut out = Tensor::zeros(device, [2])?;
        for len in [1, 5, 20_000] {
            let ignored = Tensor::<u8, 1>::zeros(device, [len as usize])?;
            out.assign(x.zip(&ignored).map(|(x, _)| x).sum_axis(1))?;
            assert_eq!(out.to_vec()?, [len, 2 * len]);
        }
        Ok(())
    })
}

#[test]
fn a_shape_of_too_many_elements_is_refused() -> Outcome {
    let x = Tensor::<u8, 1>::zeros(&Device::cpu(), [1 << 22])?;
    let (y, z) = (x.reshape([1 << 22, 1])?, x.reshape([1 << 22, 1, 1])?);
    let outcome = Tensor::zeros(&Device::cpu(), [])?.assign((&x + &y + &z).sum());
    assert!(matches!(outcome, Err(Error::TooLarge { .. })), "{outcome:?}");
    Ok(())
}

#[test]
fn queues_and_graphs_keep_the_order_of_the_calls() -> Outcome {
    const LEN: usize = 40_000;
    in_several_orders(|device| {
        let (mut x, mut sum) =
            (Tensor::<u32, 1>::zeros(device, [LEN])?, Tensor::zeros(device, [])?);
        let (first, second) = (Queue::new(device)?, Queue::new(device)?);
        first.scope(|| x.assign(2))?;
        second.scope(|| sum.assign(x.sum()))?;
        first.scope(|| x.update(|x| x + 1))?;
        assert_eq!(sum.to_vec()?, [2 * LEN as u32]);

        let mut graph = Graph::record(device, (x, sum), |(x, sum)| {
            x.update(|x| x * 2)?;
            sum.assign(x.sum())
        })?;
        for each in [6, 12] {
            graph.replay()?;
            assert_eq!(graph.buffers().1.to_vec()?, [each * LEN as u32]);
        }
        Ok(())
    })
}
