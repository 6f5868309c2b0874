//! One `mma`, for each element type, shape and order of operands. Small integers make it exact.

use tile_kernel::prelude::*;

use crate::harness::Placement::{Dense, Transposed};
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device, warp_counts};

/// `c += a b`. Each of `flipped` says that an operand is stored as its transpose.
#[tile_kernel]
fn multiply<T: Number>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    c: &mut Tensor<T::Acc, 2>,
    #[constant] tile: [usize; 3],
    #[constant] flipped: [bool; 2],
) {
    let (m, k, n) = (tile[0], tile[1], tile[2]);
    let a = if flipped[0] { a.load([0, 0], [k, m]).transpose() } else { a.load([0, 0], [m, k]) };
    let b = if flipped[1] { b.load([0, 0], [n, k]).transpose() } else { b.load([0, 0], [k, n]) };
    c.store([0, 0], mma(a, b, c.load([0, 0], [m, n])));
}

fn check<T: Value + Number<Acc: Value>>(
    device: &Device,
    [m, k, n]: [usize; 3],
    flipped: [bool; 2],
    schedule: Schedule,
) -> Outcome {
    let (left, right) = (Array::integers([m, k], 100, 1), Array::integers([k, n], 100, 2));
    let [mut a, mut b] = [(&left, flipped[0]), (&right, flipped[1])].map(|(x, flipped)| {
        Guarded::<T, 2>::input(device, &if flipped { x.transposed() } else { x.clone() }, Dense)
    });
    let start = Array::integers([m, n], 100, 3);
    let mut c = Guarded::in_place(device, &start, Dense);
    launch!(
        multiply::<T>(&a.view(), &b.view(), &mut c.view(), [m, k, n], flipped),
        grid = [1],
        schedule = schedule
    )?;
    let product = left.times(&right);
    c.assert_equals(&Array::from_fn([m, n], |at| start[at] + product[at]), (k, flipped, schedule));
    Ok(())
}

fn check_type<T: Value + Number<Acc: Value>>() -> Outcome {
    let default = Schedule::default();
    on_each_device(|device| {
        for shape in [
            [1, 1, 1],
            [1, 3, 1],
            [3, 5, 7],
            [16, 8, 8],
            [16, 16, 8],
            [1, 64, 32],
            [32, 1, 32],
            [48, 40, 24],
        ] {
            check::<T>(device, shape, [false; 2], default)?;
        }
        for flipped in [[false, false], [false, true], [true, false], [true, true]] {
            check::<T>(device, [32, 64, 32], flipped, default)?;
            check::<T>(device, [17, 9, 10], flipped, default)?;
        }
        let mut schedules = warp_counts().into_iter();
        schedules.try_for_each(|schedule| check::<T>(device, [32, 32, 16], [false; 2], schedule))
    })
}

#[test]
fn of_f16() -> Outcome {
    check_type::<f16>()
}

#[test]
fn of_bf16() -> Outcome {
    check_type::<bf16>()
}

#[test]
fn of_f32() -> Outcome {
    check_type::<f32>()
}

#[test]
fn of_f64() -> Outcome {
    check_type::<f64>()
}

#[test]
fn of_i8() -> Outcome {
    check_type::<i8>()
}

#[test]
fn of_u8_has_no_sign() -> Outcome {
    on_each_device(|device| {
        let values = Array::integers([32, 32], 127, 1).map(|value| value + 128.0);
        let [mut a, mut b] = [Dense, Transposed].map(|at| Guarded::input(device, &values, at));
        let mut c = Guarded::in_place(device, &values.map(|_| 0.0), Dense);
        launch!(
            multiply::<u8>(&a.view(), &b.view(), &mut c.view(), [32; 3], [false; 2]),
            grid = [1]
        )?;
        c.assert_equals(&values.times(&values), ());
        Ok(())
    })
}

#[test]
fn of_f32_keeps_every_digit() -> Outcome {
    on_each_device(|device| {
        let identity = Array::from_fn([16, 16], |[i, j]| f64::from(i == j));
        let scaled = identity.map(|value| value * 1.000244140625);
        let [mut a, mut b] = [&scaled, &identity].map(|x| Guarded::input(device, x, Dense));
        let mut c = Guarded::in_place(device, &identity.map(|_| 0.0), Dense);
        launch!(
            multiply::<f32>(&a.view(), &b.view(), &mut c.view(), [16; 3], [false; 2]),
            grid = [1]
        )?;
        c.assert_equals(&scaled, ());
        Ok(())
    })
}

#[test]
fn of_a_row_and_a_column() -> Outcome {
    on_each_device(|device| {
        let mut a = Guarded::input(device, &Array::new([1, 3], [1.0, 2.0, 3.0]), Dense);
        let mut b = Guarded::input(device, &Array::new([3, 1], [4.0, 5.0, 6.0]), Dense);
        for tile in [[1, 3, 1], [16; 3]] {
            let mut c = Guarded::in_place(device, &Array::new([1, 1], [0.0]), Dense);
            launch!(
                multiply::<f16>(&a.view(), &b.view(), &mut c.view(), tile, [false; 2]),
                grid = [1]
            )?;
            assert_eq!(c.read(()), [32.0]);
        }
        Ok(())
    })
}

#[tile_kernel]
fn chain(x: &Tensor<f16, 2>, y: &mut Tensor<f32, 2>, #[constant] n: usize) {
    let x = x.load([0, 0], [n, n]);
    let square = mma(x, x, 0.0).cast::<f16>();
    y.store([0, 0], mma(square, x, mma(x.transpose(), square, 0.0)));
}

#[test]
fn results_become_either_operand_of_another() -> Outcome {
    on_each_device(|device| {
        for n in [20, 32] {
            for schedule in warp_counts() {
                let values = Array::integers([n, n], 3, 1);
                let mut x = Guarded::input(device, &values, Dense);
                let mut y = Guarded::output(device, [n, n], Dense);
                launch!(chain(&x.view(), &mut y.view(), n), grid = [1], schedule = schedule)?;
                let square = values.times(&values);
                let (first, second) = (square.times(&values), values.transposed().times(&square));
                y.assert_equals(&Array::from_fn([n, n], |at| first[at] + second[at]), schedule);
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn spread_total(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, y: &mut Tensor<f32, 2>) {
    let total = mma(a.load([0, 0], [1, 16]), b.load([0, 0], [16, 8]), 0.0).sum_axis(1);
    y.store([0, 0], y.load([0, 0], [1, 64]) + total);
}

/// A tensor core works on 16 rows, so most of its threads have no row of their own.
#[test]
fn the_sum_of_a_one_row_result_reaches_every_thread() -> Outcome {
    on_each_device(|device| {
        let (left, right) = (Array::counting([1, 16]), Array::counting([16, 8]));
        let [mut a, mut b] = [&left, &right].map(|x| Guarded::input(device, x, Dense));
        let mut y = Guarded::in_place(device, &Array::counting([1, 64]), Dense);
        launch!(spread_total(&a.view(), &b.view(), &mut y.view()), grid = [1])?;
        let total: f64 = left.times(&right).data.iter().sum();
        y.assert_equals(&Array::counting([1, 64]).map(|value| value + total), ());
        Ok(())
    })
}
