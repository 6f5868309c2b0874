//! Cutting, joining and moving the lanes of tiles of odd extents, with their padding.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device, warp_counts};

/// What a line along the axis becomes, where `None` is padding.
type Line = Vec<Option<f64>>;

const MOVES: [fn(&Line) -> Line; 11] = [
    |x| x[1..4].into(),
    |x| x.iter().rev().copied().collect(),
    |x| [&[Some(-1.0); 2], &x[..x.len() - 2]].concat(),
    |x| [&x[1..], &[Some(-1.0)]].concat(),
    |x| vec![Some(-1.0); x.len()],
    |x| [&x[x.len() - 1..], &x[..x.len() - 1]].concat(),
    |x| [&x[2..], &x[..2]].concat(),
    |x| [&x[3..], &x[..], &x[..3]].concat(),
    |x| [&x[x.len() / 2..], &x[..x.len() / 2]].concat(),
    |x| vec![x[x.len() - 1], x[0]],
    |x| [2, 99, 0, 2, x.len() - 1].map(|at| x.get(at).copied().unwrap_or(Some(0.0))).into(),
];

fn along(axis: usize, extent: usize) -> [usize; 3] {
    std::array::from_fn(|other| if other == axis { extent } else { 1 })
}

#[tile_kernel]
fn rearrange(
    x: &Tensor<f32, 3>,
    out: &mut Tensor<f32, 3>,
    #[constant] tile: [usize; 3],
    #[constant] axis: usize,
    #[constant] which: usize,
) {
    let (x, len) = (x.load([0, 0, 0], tile), tile[axis]);
    let ((head, tail), [left, right]) = (x.split_at(axis, 3), x.split(axis));
    let moves = [
        x.slice_axis(axis, 1..=3),
        x.flip(axis),
        x.shift(axis, 2, -1.0),
        x.shift(axis, -1, -1.0),
        x.shift(axis, isize::MIN, -1.0),
        x.roll(axis, 1),
        x.roll(axis, -2 - len as isize),
        concatenate(axis, [tail, x, head]),
        concatenate(axis, [right, left]),
        stack(axis, [x.index_axis(axis, len - 1), x.index_axis(axis, 0)]),
        x.take_along_axis(axis, table([2, 99, 0, 2, len - 1]).reshape(along(axis, 5))),
    ];
    out.store([0, 0, 0], moves[which].fill(-7.0));
}

fn check(
    device: &Device,
    shape: [usize; 3],
    tile: [usize; 3],
    axis: usize,
    schedule: Schedule,
) -> Outcome {
    let values = Array::counting(shape);
    let mut x = Guarded::input(device, &values, Dense);
    for (which, moved) in MOVES.iter().enumerate() {
        let mut result = shape;
        result[axis] = moved(&vec![None; tile[axis]]).len();
        let expected = Array::from_fn(result, |at| {
            let mut line: Line = values.line(at, axis).into_iter().map(Some).collect();
            line.resize(tile[axis], None);
            moved(&line)[at[axis]].unwrap_or(-7.0)
        });
        let mut out = Guarded::output(device, result, Dense);
        launch!(rearrange(&x.view(), &mut out.view(), tile, axis, which), grid = [1], schedule)?;
        out.assert_equals(&expected, (tile, axis, which, schedule));
    }
    Ok(())
}

#[test]
fn every_move_along_every_axis() -> Outcome {
    on_each_device(|device| {
        (0..3).try_for_each(|axis| check(device, [5, 3, 7], [6, 4, 10], axis, Schedule::default()))
    })
}

#[test]
fn long_lines_with_any_number_of_warps() -> Outcome {
    on_each_device(|device| {
        warp_counts()
            .into_iter()
            .try_for_each(|schedule| check(device, [1, 2, 256], [1, 2, 256], 2, schedule))
    })
}

#[tile_kernel]
fn swap_neighbours(x: &Tensor<i32, 2>, out: &mut Tensor<i32, 2>, total: &mut Tensor<i32, 1>) {
    let pairs = x.load([0, 0], [3, 10]).reshape([3, 5, 2]);
    let swapped = stack(2, [pairs.index_axis(2, 1), pairs.index_axis(2, 0)]).reshape([3, 10]);
    out.store([0, 0], swapped);
    total.store([0], (swapped + 1).sum());
    total.store(
        [1],
        (pairs.insert_axis(3).insert_axis(1).remove_axis(1).take(arange(30) * 7 % 30) + 1).sum(),
    );
}

#[test]
fn moved_padding_still_does_not_count() -> Outcome {
    on_each_device(|device| {
        let values = Array::counting([2, 8]);
        let (mut x, mut out) =
            (Guarded::input(device, &values, Dense), Guarded::output(device, [2, 8], Dense));
        let mut total = Tensor::zeros(device, [2])?;
        launch!(swap_neighbours(&x.view(), &mut out.view(), &mut total), grid = [1])?;
        out.assert_equals(&Array::from_fn([2, 8], |[i, j]| values[[i, j ^ 1]]), ());
        assert_eq!(total.to_vec()?, [(2..=17).sum::<i32>(); 2]);
        Ok(())
    })
}
