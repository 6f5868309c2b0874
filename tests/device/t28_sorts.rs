//! Sorts, top-k and histograms.

use std::cmp::Ordering;

use tile_kernel::prelude::*;

use crate::harness::{Outcome, Value, on_each_device, warp_counts};

/// Each lane of both sorts with both argsorts, and of the top 3.
type Sorted<T> = ([T; 2], [usize; 2]);

#[tile_kernel]
fn sort_all_ways<T: Number>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<Sorted<T>, 2>,
    top: &mut Tensor<(T, usize), 2>,
    #[constant] tile: [usize; 2],
    #[constant] axis: usize,
) {
    let x = x.load([0, 0], tile);
    let indices = [x.argsort_axis(axis), x.argsort_descending_axis(axis)];
    out.store([0, 0], ([x.sort_axis(axis), x.sort_descending_axis(axis)], indices));
    top.store([0, 0], x.top_k_axis(axis, 3));
}

/// The stable order of `line`, with NaN last.
fn argsort<T: Value>(line: &[T], descending: bool) -> Vec<usize> {
    let order = |a: T, b: T| {
        a.partial_cmp(&b).unwrap_or(Ordering::Equal).then(a.as_f64().total_cmp(&b.as_f64()))
    };
    let mut indices: Vec<_> = (0..line.len()).collect();
    indices.sort_by(|&a, &b| match [line[a], line[b]].map(|it| it.as_f64().is_nan()) {
        [false, false] if descending => order(line[b], line[a]),
        [false, false] => order(line[a], line[b]),
        [a, b] => a.cmp(&b),
    });
    indices
}

/// Sorts two lines of `len`, which are columns if `axis` is 0.
fn check<T: Value + Number>(
    device: &Device,
    len: usize,
    tile: usize,
    axis: usize,
    schedule: Schedule,
) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let awkward = [
        f64::NAN,
        -f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        -0.0,
        0.0,
        1.0,
        -1.0,
        2.5,
        -96.0,
        7e4,
    ];
    let values: Vec<_> = (0..2 * len).map(|_| T::of(awkward[rng.usize(..awkward.len())])).collect();
    let order = [1 - axis, axis];
    let (x, tile) = (Tensor::from_slice(device, &values, [2, len])?, order.map(|at| [3, tile][at]));
    let (mut out, mut top) = (Tensor::zeros(device, [2, len])?, Tensor::zeros(device, [2, 3])?);
    launch!(
        sort_all_ways(
            &x.permute(order)?,
            &mut out.view_mut().permute(order)?,
            &mut top.view_mut().permute(order)?,
            tile,
            axis
        ),
        grid = [1],
        schedule
    )?;
    let (out, top) = (out.to_vec()?, top.to_vec()?);
    for (row, line) in values.chunks(len).enumerate() {
        for way in 0..2 {
            let expected: Vec<_> =
                argsort(line, way == 1).into_iter().map(|at| (line[at].exact(), at)).collect();
            let found: Vec<_> =
                out[row * len..][..len].iter().map(|(x, at)| (x[way].exact(), at[way])).collect();
            assert_eq!(found, expected, "{line:?} in {tile:?} along {axis} on {device}");
            let found = top[row * 3..][..3].iter().map(|&(x, at)| (x.exact(), at));
            assert!(way == 0 || found.eq(expected.into_iter().take(3)), "the top of {line:?}");
        }
    }
    Ok(())
}

#[test]
fn sorts_are_stable_with_nan_and_then_padding_last() -> Outcome {
    on_each_device(|device| {
        for (len, tile, axis) in [(3, 3, 1), (13, 16, 0), (37, 45, 1)] {
            check::<f32>(device, len, tile, axis, Schedule::default())?;
        }
        Ok(())
    })
}

#[test]
fn long_lines_with_any_number_of_warps() -> Outcome {
    on_each_device(|device| {
        warp_counts()
            .into_iter()
            .try_for_each(|schedule| check::<i32>(device, 100, 128, 1, schedule))
    })
}

#[test]
fn every_kind_of_number() -> Outcome {
    let checks = [
        check::<i8>,
        check::<u16>,
        check::<i64>,
        check::<u64>,
        check::<e4m3>,
        check::<e5m2>,
        check::<f16>,
        check::<f64>,
    ];
    on_each_device(|device| {
        checks.iter().try_for_each(|check| check(device, 14, 15, 1, Schedule::default()))
    })
}

#[tile_kernel]
fn greatest_and_counts(
    x: &Tensor<i8, 2>,
    greatest: &mut Tensor<i8, 1>,
    counts: &mut Tensor<u32, 1>,
) {
    let x = x.load([0, 0], [3, 50]);
    greatest.store([0], x.index_axis(0, 0).sort_axis(0).slice_axis(0, 39..42).reduce_min());
    counts.store([0], x.histogram(5));
}

#[test]
fn a_histogram_leaves_out_padding_and_values_with_no_bin() -> Outcome {
    on_each_device(|device| {
        let values: Vec<i8> = (0..80).map(|at| at % 9 - 2).collect();
        let (mut greatest, mut counts) = (Tensor::zeros(device, [1])?, Tensor::zeros(device, [5])?);
        launch!(
            greatest_and_counts(
                &Tensor::from_slice(device, &values, [2, 40])?,
                &mut greatest,
                &mut counts
            ),
            grid = [1]
        )?;
        assert_eq!(greatest.to_vec()?, [6], "the sorted padding counted");
        let count = |bin| values.iter().filter(|&&value| value == bin).count() as u32;
        assert_eq!(counts.to_vec()?, [0, 1, 2, 3, 4].map(count));
        Ok(())
    })
}
