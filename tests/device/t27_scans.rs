//! Scans, reductions with a closure, and reductions of a whole tile.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device, warp_counts};

#[tile_kernel]
fn scan_all_ways<T: Number>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<T, 3>,
    #[constant] tile: [usize; 2],
    #[constant] axis: usize,
) {
    let x = x.load([0, 0], tile);
    let factors = select(x == 7, scalar(-1).cast::<T>(), 1);
    let signs = select(factors.cumprod_axis(axis) == 1, T::ONE, T::ZERO);
    let backwards = x.rscan_axis(axis, T::MAX, |a, b| a.min(b));
    out.store(
        [0, 0, 0],
        stack(0, [x.cumsum_axis(axis), signs, x.cummin_axis(axis), x.cummax_axis(axis), backwards]),
    );
}

fn check<T: Value + Number>(
    device: &Device,
    shape: [usize; 2],
    tile: [usize; 2],
    axis: usize,
    schedule: Schedule,
) -> Outcome {
    let values = Array::integers(shape, 3, 1).map(|value| value + 4.0);
    let expected = Array::from_fn([5, shape[0], shape[1]], |[kind, i, j]| {
        let (line, at) = (values.line([i, j], axis), [i, j][axis]);
        let before = line[..=at].iter().copied();
        match kind {
            0 => before.sum(),
            1 => f64::from(before.filter(|&x| x == 7.0).count() % 2 == 0),
            2 => before.fold(9.0, f64::min),
            3 => before.fold(0.0, f64::max),
            _ => line[at..].iter().copied().fold(9.0, f64::min),
        }
    });
    let (mut x, mut out) = (
        Guarded::<T, 2>::input(device, &values, Dense),
        Guarded::output(device, expected.shape, Dense),
    );
    launch!(scan_all_ways(&x.view(), &mut out.view(), tile, axis), grid = [1], schedule)?;
    out.assert_equals(&expected, (tile, axis, schedule));
    Ok(())
}

#[test]
fn either_axis_of_whole_and_ragged_tiles() -> Outcome {
    on_each_device(|device| {
        for (shape, tile) in
            [([1, 1], [1, 1]), ([5, 7], [5, 7]), ([3, 90], [4, 96]), ([2, 700], [2, 1024])]
        {
            for (axis, schedule) in [0, 1, 1].into_iter().zip(warp_counts()) {
                check::<f32>(device, shape, tile, axis, schedule)?;
            }
        }
        Ok(())
    })
}

#[test]
fn other_types() -> Outcome {
    on_each_device(|device| {
        for check in [check::<i8>, check::<u16>, check::<i64>, check::<f64>] {
            check(device, [3, 17], [3, 20], 1, Schedule::default())?;
        }
        // The sums pass 256, so rounding each to bf16 would lose later terms.
        check::<bf16>(device, [2, 300], [2, 320], 1, Schedule::default())
    })
}

/// `h = m * h + 1` from 0, as a composition of the maps `h -> m * h + c`.
#[tile_kernel]
fn recurrence(m: &Tensor<i64, 1>, out: &mut Tensor<i64, 2>, #[constant] tile: usize) {
    let maps = (m.load([0], [tile]), scalar(1_i64));
    let (_, forward) = maps.scan_axis(0, (1, 0), |(m, c), (n, d)| (m * n, c * n + d));
    let (_, reverse) = maps.rscan_axis(0, (1, 0), |(m, c), (n, d)| (m * n, c * n + d));
    let (_, last) = maps.fold_axis(0, (1, 0), |(m, c), (n, d)| (m * n, c * n + d));
    out.store([0, 0], stack(0, [forward, reverse, last]));
}

#[test]
fn a_closure_is_given_its_operands_in_order() -> Outcome {
    let run = |device: &Device, m: &[i64], tile: usize| {
        let (m, mut out) =
            (Tensor::from_slice(device, m, [m.len()])?, Tensor::zeros(device, [3, m.len()])?);
        launch!(recurrence(&m, &mut out, tile), grid = [1])?;
        out.to_vec()
    };
    let step = |h: &mut i64, &m: &i64| {
        *h = h.wrapping_mul(m).wrapping_add(1);
        Some(*h)
    };
    on_each_device(|device| {
        assert_eq!(run(device, &[2, 3, 4], 4)?, [1, 4, 17, 9, 4, 1, 17, 17, 17]);
        let m: Vec<_> = (0..333).map(|at| 2 * at + 3).collect();
        let forward: Vec<_> = m.iter().scan(0, step).collect();
        let mut reverse: Vec<_> = m.iter().rev().scan(0, step).collect();
        reverse.reverse();
        assert_eq!(
            run(device, &m, 400)?,
            [forward.clone(), reverse, vec![forward[332]; 333]].concat()
        );
        Ok(())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Run {
    restarts: bool,
    sum: f32,
}

#[tile_kernel]
fn segmented_sums(runs: &mut Tensor<Run, 1>, limit: f32) {
    let nothing = Run { restarts: false, sum: 0.0 };
    let sums = runs.load([0], [7]).scan_axis(0, nothing, |mut first, next| {
        if next.restarts {
            first = next;
        } else {
            first.sum = (first.sum + next.sum).min(limit);
        }
        first
    });
    runs.store([0], sums);
}

#[test]
fn a_closure_can_branch_on_a_struct_and_use_an_outer_scalar() -> Outcome {
    on_each_device(|device| {
        let runs = [1, 2, -3, 4, 5, -6].map(|n: i8| Run { restarts: n < 0, sum: n.abs().into() });
        let mut runs = Tensor::from_slice(device, &runs, [6])?;
        launch!(segmented_sums(&mut runs, 10.0), grid = [1])?;
        assert_eq!(
            runs.to_vec()?.iter().map(|run| run.sum).collect::<Vec<_>>(),
            [1.0, 3.0, 3.0, 7.0, 10.0, 6.0]
        );
        Ok(())
    })
}

#[tile_kernel]
fn running_greatest(x: &mut Tensor<f32, 1>) {
    x.store([0], x.load([0], [5]).cummax_axis(0));
}

#[test]
fn a_running_extreme_skips_nan() -> Outcome {
    on_each_device(|device| {
        let mut x = Tensor::from_slice(device, &[f32::NAN, -2.0, f32::NAN, 3.0], [4])?;
        launch!(running_greatest(&mut x), grid = [1])?;
        assert_eq!(x.to_vec()?, [f32::NEG_INFINITY, -2.0, -2.0, 3.0]);
        Ok(())
    })
}

#[tile_kernel]
fn summarise<T: Float>(
    x: &Tensor<T, 2>,
    whole: &mut Tensor<([T; 5], [usize; 3]), 1>,
    rows: &mut Tensor<(T, usize), 2>,
) {
    let x = x.load([0, 0], [3, 5]);
    let numbers = [x.sum(), x.product(), x.reduce_min(), x.reduce_max(), x.mean()];
    whole.store([0], (numbers, [x.argmin(), x.argmax(), x.count()]));
    rows.store([0, 0], (x.mean_axis(1), x.count_axis(1)));
}

fn check_summary<T: Value + Float>(device: &Device) -> Outcome {
    let x =
        Tensor::from_slice(device, &[2.0, 4.0, 2.0, 1.0, 1.0, 4.0, 1.0, 3.0].map(T::of), [2, 4])?;
    let (mut whole, mut rows) = (Tensor::zeros(device, [1])?, Tensor::zeros(device, [2, 1])?);
    launch!(summarise(&x, &mut whole, &mut rows), grid = [1])?;
    assert_eq!(whole.to_vec()?, [([18.0, 192.0, 1.0, 4.0, 2.25].map(T::of), [3, 1, 8])]);
    assert_eq!(rows.to_vec()?, [(T::of(2.25), 4); 2]);
    Ok(())
}

#[test]
fn a_whole_ragged_tile_reduces_to_scalars() -> Outcome {
    on_each_device(|device| check_summary::<f64>(device).and(check_summary::<bf16>(device)))
}
