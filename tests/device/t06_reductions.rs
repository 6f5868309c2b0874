//! Every reduction along every axis, of whole tiles and of ragged ones.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device, warp_counts};

type Reference = fn(&[f64]) -> f64;

fn least(line: &[f64]) -> f64 {
    line.iter().copied().fold(f64::INFINITY, f64::min)
}

fn greatest(line: &[f64]) -> f64 {
    line.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn first(line: &[f64], value: f64) -> f64 {
    line.iter().position(|&element| element == value).unwrap_or(0) as f64
}

/// In the order in which [`reduce_all_ways`] stores them.
const REDUCTIONS: [Reference; 8] = [
    |line| line.iter().sum(),
    |line| line.iter().map(|&x| if x == 2.0 { -1.0 } else { 1.0 }).product(),
    least,
    greatest,
    |line| first(line, least(line)),
    |line| first(line, greatest(line)),
    |line| f64::from(line.iter().any(|&x| x < 2.0)),
    |line| f64::from(line.iter().all(|&x| x > 1.0)),
];

/// Stores one result after another along the reduced axis.
#[tile_kernel]
fn reduce_all_ways<T: Number>(
    x: &Tensor<T, 3>,
    out: &mut Tensor<f64, 3>,
    #[constant] tile: [usize; 3],
    #[constant] axis: usize,
) {
    let x = x.load([0, 0, 0], tile);
    let two = T::ONE + T::ONE;
    let signs = select(x == two, scalar(-1).cast::<T>(), T::ONE);
    let results = [
        x.sum_axis(axis).cast::<f64>(),
        select(signs.product_axis(axis) == T::ONE, 1.0, -1.0),
        x.min_axis(axis).cast::<f64>(),
        x.max_axis(axis).cast::<f64>(),
        x.argmin_axis(axis).cast::<f64>(),
        x.argmax_axis(axis).cast::<f64>(),
        (x < two).any_axis(axis).cast::<f64>(),
        (x > T::ONE).all_axis(axis).cast::<f64>(),
    ];
    #[unroll]
    for at in 0..8 {
        out.store(along(axis, at), results[at]);
    }
}

fn along(axis: usize, at: usize) -> [usize; 3] {
    std::array::from_fn(|other| if other == axis { at } else { 0 })
}

fn check<T: Value + Number>(
    device: &Device,
    values: &Array<3>,
    tile: [usize; 3],
    axis: usize,
    schedule: Schedule,
) -> Outcome {
    let mut shape = values.shape;
    shape[axis] = REDUCTIONS.len();
    let mut x = Guarded::<T, 3>::input(device, values, Dense);
    let mut out = Guarded::output(device, shape, Dense);
    launch!(
        reduce_all_ways(&x.view(), &mut out.view(), tile, axis),
        grid = [1],
        schedule = schedule
    )?;
    let expected = Array::from_fn(shape, |at| REDUCTIONS[at[axis]](&values.line(at, axis)));
    out.assert_equals(&expected, (std::any::type_name::<T>(), tile, axis, schedule));
    Ok(())
}

/// From 1 to 7, so that a zero of padding would change the least, and an `all`.
fn positive(shape: [usize; 3]) -> Array<3> {
    Array::integers(shape, 3, 1).map(|value| value + 4.0)
}

#[test]
fn every_axis_of_whole_and_ragged_tiles() -> Outcome {
    on_each_device(|device| {
        for (shape, tile) in
            [([4, 8, 32], [4, 8, 32]), ([3, 5, 7], [3, 5, 7]), ([3, 5, 9], [4, 6, 16])]
        {
            for axis in 0..3 {
                check::<f32>(device, &positive(shape), tile, axis, Schedule::default())?;
                // Here a zero of padding would change the greatest.
                let negative = positive(shape).map(|value| -value);
                check::<f32>(device, &negative, tile, axis, Schedule::default())?;
            }
        }
        Ok(())
    })
}

#[test]
fn every_number_of_warps() -> Outcome {
    on_each_device(|device| {
        for schedule in [1, 2, 8, 32].map(|warps| Schedule::default().with_warps(warps)) {
            for axis in [1, 2] {
                check::<i32>(device, &positive([1, 11, 90]), [1, 16, 96], axis, schedule)?;
            }
        }
        Ok(())
    })
}

#[test]
fn every_number_type() -> Outcome {
    macro_rules! of {
        ($($ty:ident)*) => { [$(check::<$ty>),*] };
    }
    on_each_device(|device| {
        for check in of!(i8 i16 i64 u8 u16 u32 u64 f16 bf16 f64) {
            for axis in [1, 2] {
                check(device, &positive([1, 15, 13]), [1, 16, 16], axis, Schedule::default())?;
            }
        }
        Ok(())
    })
}

#[test]
fn nan_is_skipped_by_extremes_and_spreads_through_sums() -> Outcome {
    on_each_device(|device| {
        let values = positive([1, 4, 40]).map(|x| if x == 7.0 || x == 3.0 { f64::NAN } else { x });
        check::<f32>(device, &values, [1, 4, 64], 2, Schedule::default())?;
        check::<f16>(device, &values, [1, 4, 64], 2, Schedule::default())
    })
}

#[tile_kernel]
fn position_of_greatest(x: &Tensor<f32, 1>, out: &mut Tensor<usize, 1>, #[constant] tile: usize) {
    out.store([0], x.load([0], [tile]).argmax_axis(0));
}

#[test]
fn argmax_takes_the_first_of_equals() -> Outcome {
    on_each_device(|device| {
        let values =
            Array::from_fn([1024], |[i]| if [5, 40, 900].contains(&i) { 9.0 } else { 0.0 });
        let mut x = Guarded::input(device, &values, Dense);
        for tile in [1024, 1100, 2048] {
            for schedule in warp_counts() {
                let mut out = Guarded::output(device, [1], Dense);
                launch!(
                    position_of_greatest(&x.view(), &mut out.view(), tile),
                    grid = [1],
                    schedule = schedule
                )?;
                assert_eq!(out.read(()), [5], "tile {tile}, {schedule:?}");
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn sums<T: Number>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
    #[constant] tile: [usize; 2],
    #[constant] axis: usize,
) {
    out.store([0, 0], x.load([0, 0], tile).sum_axis(axis));
}

#[test]
fn odd_extents_count_each_lane_once() -> Outcome {
    on_each_device(|device| {
        for count in [1, 3, 33, 96, 176, 1000] {
            let x = Tensor::from_slice(device, &vec![1.0_f32; count], [1, count])?;
            let mut out = Guarded::output(device, [1, 1], Dense);
            launch!(sums(&x, &mut out.view(), [1, count], 1), grid = [1])?;
            assert_eq!(out.read(()), [count as f32]);
        }
        Ok(())
    })
}

#[test]
fn narrow_floats_are_summed_in_f32() -> Outcome {
    on_each_device(|device| {
        // Most partial sums need more than bf16's 8 bits, in whatever order they are made.
        let values = Array::integers([8, 1024], 255, 1);
        let mut x = Guarded::<bf16, 2>::input(device, &values, Dense);
        let mut out = Guarded::output(device, [8, 1], Dense);
        launch!(sums(&x.view(), &mut out.view(), [8, 1024], 1), grid = [1])?;
        out.assert_equals(&values.reduce(1, |row| row.iter().sum()), ());
        Ok(())
    })
}

#[test]
fn row_sums_of_a_slice_leave_out_the_rest_of_each_row() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[0, 1, 2, 3, 4, 5, 6, 7], [2, 4])?;
        let mut out = Guarded::output(device, [2, 1], Dense);
        launch!(sums(&x.slice([0..2, 0..3])?, &mut out.view(), [2, 4], 1), grid = [1])?;
        assert_eq!(out.read(()), [3, 15]);
        Ok(())
    })
}

#[test]
fn nothing_to_count_gives_the_identity() -> Outcome {
    on_each_device(|device| {
        check::<f32>(device, &positive([0, 1, 4]), [2, 1, 4], 0, Schedule::default())
    })
}
