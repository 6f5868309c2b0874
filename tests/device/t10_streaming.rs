//! The examples that stream memory: vector add, transpose, softmax and layer norm.

use tile_kernel::prelude::*;

use crate::examples::{layer_norm, softmax, transpose, vector_add};
use crate::harness::Placement::{self, Dense, Pitched};
use crate::harness::{
    Array, Guarded, Outcome, Value, covering, in_several_orders, on_each_device, sizes_around,
    warp_counts,
};

/// Every size around `tile`, then every view, then every number of warps.
fn cases(tile: usize, ragged: usize) -> impl Iterator<Item = (usize, Placement, Schedule)> {
    let sizes = sizes_around(tile).map(|n| (n, Dense, Schedule::default()));
    let views = Placement::ALL.map(|placement| (ragged, placement, Schedule::default()));
    let schedules = warp_counts().map(|schedule| (ragged, Pitched, schedule));
    sizes.into_iter().chain(views).chain(schedules)
}

fn check_add<T: Value + Number, const TILE: usize>(device: &Device) -> Outcome {
    for (n, placement, schedule) in cases(TILE, 1500) {
        let (left, right) = (Array::integers([n], 50, 1), Array::integers([n], 50, 2));
        let [mut a, mut b] = [&left, &right].map(|x| Guarded::input(device, x, placement));
        let mut c = Guarded::output(device, [n], placement);
        launch!(
            vector_add::<T, TILE>(&a.view(), &b.view(), &mut c.view()),
            grid = [n.div_ceil(TILE)],
            schedule = schedule
        )?;
        c.assert_equals(&Array::from_fn([n], |at| left[at] + right[at]), (TILE, schedule));
    }
    Ok(())
}

#[test]
fn adding_vectors() -> Outcome {
    on_each_device(|device| {
        check_add::<f32, 1024>(device)?;
        check_add::<f32, 100>(device)?;
        check_add::<bf16, 1024>(device)
    })
}

fn check_transpose<T: Value, const TILE: usize>(device: &Device) -> Outcome {
    for (cols, placement, schedule) in cases(TILE, 70) {
        let values = Array::integers([if cols == TILE { TILE } else { 67 }, cols], 100, 1);
        let expected = values.transposed();
        let mut x = Guarded::input(device, &values, placement);
        let mut y = Guarded::output(device, expected.shape, placement);
        launch!(
            transpose::<T, TILE>(&x.view(), &mut y.view()),
            grid = covering(values.shape, [TILE; 2]),
            schedule = schedule
        )?;
        y.assert_equals(&expected, (TILE, schedule));
    }
    Ok(())
}

#[test]
fn moving_rows_to_columns() -> Outcome {
    on_each_device(|device| {
        check_transpose::<f32, 64>(device)?;
        check_transpose::<f16, 24>(device)?;
        check_transpose::<i8, 32>(device)
    })
}

/// The cases in which a row fits its tile, for each of several tiles.
fn row_cases() -> impl Iterator<Item = (usize, (usize, Placement, Schedule))> {
    let fitting = |tile| cases(tile, 77).filter(move |&(cols, ..)| cols <= tile);
    [96, 1024].into_iter().flat_map(move |tile| fitting(tile).map(move |case| (tile, case)))
}

pub fn check_softmax(
    device: &Device,
    values: &Array<2>,
    tile: usize,
    placement: Placement,
    schedule: Schedule,
) -> Outcome {
    let mut x = Guarded::input(device, values, placement);
    let mut y = Guarded::output(device, values.shape, placement);
    let rows = values.shape[0];
    launch!(softmax(&x.view(), &mut y.view(), tile), grid = [rows], schedule = schedule)?;
    y.assert_close(&values.softmax(), 0.0, 1e-5, (tile, schedule));
    Ok(())
}

#[test]
fn softmax_of_rows() -> Outcome {
    in_several_orders(|device| {
        for (tile, (cols, placement, schedule)) in row_cases() {
            // So far below zero that a maximum which counted padding would leave only 0 / 0.
            let values = Array::integers([3, cols], 40, 1).map(|value| value / 8.0 - 200.0);
            check_softmax(device, &values, tile, placement, schedule)?;
        }
        let masked = Array::new([1, 4], [f64::NEG_INFINITY, 1000.0, 1000.0, f64::NEG_INFINITY]);
        check_softmax(device, &masked, 4, Dense, Schedule::default())
    })
}

fn normalised(x: &Array<2>, weight: &Array<1>, bias: &Array<1>, epsilon: f64) -> Array<2> {
    let mean = |line: &[f64]| line.iter().sum::<f64>() / line.len() as f64;
    let means = x.reduce(1, mean);
    let centred = Array::from_fn(x.shape, |[i, j]| x[[i, j]] - means[[i, 0]]);
    let variances = centred.map(|value| value * value).reduce(1, mean);
    Array::from_fn(x.shape, |[i, j]| {
        centred[[i, j]] / (variances[[i, 0]] + epsilon).sqrt() * weight[[j]] + bias[[j]]
    })
}

pub fn check_layer_norm(
    device: &Device,
    cols: usize,
    tile: usize,
    placement: Placement,
    schedule: Schedule,
) -> Outcome {
    // The mean is far from zero, so that a variance which counted padding would be far out.
    let values = Array::integers([2, cols], 8, 1).map(|value| value + 20.0);
    let (weights, biases) = (Array::integers([cols], 3, 2), Array::integers([cols], 3, 3));
    let mut x = Guarded::input(device, &values, placement);
    let [mut weight, mut bias] = [&weights, &biases].map(|x| Guarded::input(device, x, placement));
    let mut y = Guarded::output(device, values.shape, placement);
    launch!(
        layer_norm(&x.view(), &weight.view(), &bias.view(), &mut y.view(), 0.25, tile),
        grid = [2],
        schedule = schedule
    )?;
    y.assert_close(&normalised(&values, &weights, &biases, 0.25), 1e-5, 1e-5, (tile, schedule));
    Ok(())
}

#[test]
fn normalising_rows() -> Outcome {
    in_several_orders(|device| {
        row_cases().try_for_each(|(tile, (cols, placement, schedule))| {
            check_layer_norm(device, cols, tile, placement, schedule)
        })
    })
}
