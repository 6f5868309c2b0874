//! Branches, loops, helpers and `map`.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, in_several_orders, on_each_device};

#[tile_kernel]
fn branches(x: &Tensor<i32, 2>, y: &mut Tensor<i32, 2>, threshold: i32) {
    let i = block_id(0);
    let mut row = x.load([i, 0], [1, 200]);
    let total = row.sum_axis(1).reshape([]);
    if total > threshold && i != 3 {
        row -= row.max_axis(1);
    } else if i % 2 == 0 || total == 0 {
        row = -row;
    }
    let extra = if i < 2 { 1000 } else { total };
    if i != 5 {
        y.store([i, 0], row + extra);
    }
}

#[test]
fn each_block_takes_its_own_branch() -> Outcome {
    in_several_orders(|device| {
        let values = Array::integers([12, 200], 9, 1);
        let mut x = Guarded::input(device, &values, Dense);
        let mut y = Guarded::in_place(device, &values, Dense);
        launch!(branches(&x.view(), &mut y.view(), -10), grid = [12])?;
        let totals = values.reduce(1, |row| row.iter().sum());
        let greatest = values.reduce(1, |row| row.iter().copied().fold(f64::MIN, f64::max));
        let expected = Array::from_fn([12, 200], |[i, j]| {
            let (value, total) = (values[[i, j]], totals[[i, 0]]);
            let extra = if i < 2 { 1000.0 } else { total };
            match i {
                5 => value,
                _ if total > -10.0 && i != 3 => value - greatest[[i, 0]] + extra,
                _ if i % 2 == 0 || total == 0.0 => extra - value,
                _ => value + extra,
            }
        });
        y.assert_equals(&expected, ());
        Ok(())
    })
}

/// The two variables trade places, so neither may be overwritten before the other is read.
#[tile_kernel]
fn fibonacci(y: &mut Tensor<i64, 1>, start: i32, end: i32) {
    let mut a = arange(40).cast::<i64>();
    let mut b = full([40], 1_i64);
    for step in start..end {
        (a, b) = (b, a + b + step.cast::<i64>());
    }
    y.store([0], a);
}

#[test]
fn loops_carry_tiles_for_any_number_of_trips() -> Outcome {
    on_each_device(|device| {
        let near_the_top = (i32::MAX - 2, i32::MAX);
        for (start, end) in [(0, 0), (0, 1), (0, 2), (3, 9), (-4, 3), (5, -5), near_the_top] {
            let mut y = Guarded::output(device, [40], Dense);
            launch!(fibonacci(&mut y.view(), start, end), grid = [1])?;
            let advance = |(a, b), step| (b, a + b + f64::from(step));
            let expected = |[lane]: [usize; 1]| (start..end).fold((lane as f64, 1.0), advance).0;
            y.assert_equals(&Array::from_fn([40], expected), (start, end));
        }
        Ok(())
    })
}

/// Row `i` of `y` is a weighted sum of the even rows of `x` up to each row before `i`.
#[tile_kernel]
fn nested(x: &Tensor<i32, 2>, y: &mut Tensor<i32, 2>) {
    let mut total = 0;
    for outer in 0..block_id(0) {
        for inner in 0..=outer {
            if inner % 2 == 0 {
                total += x.load([inner, 0], [1, 50]) * (outer + 1).cast::<i32>();
            }
        }
    }
    y.store([block_id(0), 0], total);
}

#[test]
fn loops_and_branches_nest() -> Outcome {
    on_each_device(|device| {
        let values = Array::integers([6, 50], 9, 1);
        let mut x = Guarded::input(device, &values, Dense);
        let mut y = Guarded::output(device, [6, 50], Dense);
        launch!(nested(&x.view(), &mut y.view()), grid = [6])?;
        let up_to = |outer, j| (0..=outer).step_by(2).map(|inner| values[[inner, j]]).sum::<f64>();
        let expected = |[i, j]: [usize; 2]| (0..i).map(|n| up_to(n, j) * (n + 1) as f64).sum();
        y.assert_equals(&Array::from_fn([6, 50], expected), ());
        Ok(())
    })
}

#[tile_fn]
fn extremes<T: Number>(x: Tile<T>, #[constant] axis: usize) -> (Tile<T>, Tile<T>) {
    (x.min_axis(axis), x.max_axis(axis))
}

#[tile_fn]
fn store_range<T: Number>(y: &mut Tensor<T, 2>, at: usize, x: Tile<T>, scale: T) {
    let (least, greatest) = extremes(x, 1);
    y.store([0, at], (greatest - least) * scale);
}

#[tile_kernel]
fn ranges(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let x = x.load([0, 0], [2, 4]);
    store_range(y, 0, x, 1.0);
    store_range(y, 1, x * x, 0.5);
}

#[test]
fn helpers_take_tiles_tensors_scalars_and_constants() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1.0, 5.0, 3.0, -2.0, -4.0, -8.0], [2, 3])?;
        let mut y = Guarded::output(device, [2, 2], Dense);
        launch!(ranges(&x, &mut y.view()), grid = [1])?;
        assert_eq!(y.read(()), [4.0, 12.0, 6.0, 30.0]);
        Ok(())
    })
}

#[tile_kernel]
fn collatz(x: &Tensor<u32, 1>, reached: &mut Tensor<u32, 1>, rises: &mut Tensor<u32, 1>) {
    let i = block_id(0);
    let (end, count) = x.load([i], [96]).map(|start| {
        let (mut value, mut count) = (start, 0_u32);
        for _ in 0..start % 11 {
            if value % 2 == 0 {
                value /= 2;
            } else {
                value = 3 * value + 1;
                count += 1;
            }
        }
        (value, count)
    });
    reached.store([i], end);
    rises.store([i], count);
}

#[test]
fn map_branches_and_loops_lane_by_lane() -> Outcome {
    on_each_device(|device| {
        let starts = Array::counting([200]);
        let mut x = Guarded::input(device, &starts, Dense);
        let [mut reached, mut rises] = [(); 2].map(|()| Guarded::output(device, [200], Dense));
        launch!(collatz(&x.view(), &mut reached.view(), &mut rises.view()), grid = [3])?;
        let walk = |start: f64| {
            (0..start as u32 % 11).fold((start, 0.0), |(value, count), _| match value % 2.0 {
                0.0 => (value / 2.0, count),
                _ => (3.0 * value + 1.0, count + 1.0),
            })
        };
        reached.assert_equals(&starts.map(|start| walk(start).0), ());
        rises.assert_equals(&starts.map(|start| walk(start).1), ());
        Ok(())
    })
}

#[tile_kernel]
fn distances(x: &Tensor<i32, 1>, y: &mut Tensor<i32, 2>, cap: i32) {
    let x = x.load([0], [24]);
    let table = (x.reshape([24, 1]), x).map(|(a, b)| if a > b { (a - b).min(cap) } else { b - a });
    y.store([0, 0], table);
}

#[test]
fn map_broadcasts_its_tiles_and_sees_outer_scalars() -> Outcome {
    on_each_device(|device| {
        let values = Array::integers([21], 50, 1);
        let mut x = Guarded::input(device, &values, Dense);
        let mut y = Guarded::output(device, [21, 21], Dense);
        launch!(distances(&x.view(), &mut y.view(), 30), grid = [1])?;
        let distance = |a: f64, b: f64| if a > b { (a - b).min(30.0) } else { b - a };
        y.assert_equals(&Array::from_fn([21, 21], |[i, j]| distance(values[[i]], values[[j]])), ());
        Ok(())
    })
}
