//! Padding never counts, so kernels with no edge mask are right at every size.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device, sizes_around};

#[tile_kernel]
fn statistics(x: &Tensor<f32, 1>, out: &mut Tensor<f32, 1>) {
    let n = x.dim(0).cast::<f32>();
    let x = x.load([0], [4]);
    let centred = x - x.sum_axis(0) / n;
    out.store([0], (centred * centred).sum_axis(0) / n);
    out.store([1], x.product_axis(0));
    out.store([2], x.fill(10.0).sum_axis(0));
    out.store([3], (x + 1.0).valid().cast::<f32>().sum_axis(0));
}

#[test]
fn variance_skips_padding_and_fill_makes_it_count() -> Outcome {
    on_each_device(|device| {
        let mut x = Guarded::input(device, &Array::counting([3]), Dense);
        let mut out = Guarded::output(device, [4], Dense);
        launch!(statistics(&x.view(), &mut out.view()), grid = [1])?;
        out.assert_equals(&Array::new([4], [2.0 / 3.0, 6.0, 16.0, 3.0]), ());
        Ok(())
    })
}

#[tile_kernel]
fn softmax_of_product(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, y: &mut Tensor<f32, 2>) {
    let scores = mma(a.load([0, 0], [1, 1]), b.load([0, 0], [1, 4]), 0.0);
    let e = (scores - scores.max_axis(1)).exp();
    y.store([0, 0], e / e.sum_axis(1));
}

#[test]
fn a_product_keeps_the_padding_of_its_columns() -> Outcome {
    on_each_device(|device| {
        for row in [[1.0, 2.0, 3.0], [0.0; 3]].map(|row| Array::new([1, 3], row)) {
            let mut a = Guarded::input(device, &Array::counting([1, 1]), Dense);
            let mut b = Guarded::input(device, &row, Dense);
            let mut y = Guarded::output(device, [1, 3], Dense);
            launch!(softmax_of_product(&a.view(), &b.view(), &mut y.view()), grid = [1])?;
            y.assert_close(&row.softmax(), 0.0, 1e-6, ());
        }
        Ok(())
    })
}

#[tile_kernel]
fn shifted_product(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, c: &mut Tensor<f32, 2>) {
    let (a, b) = (a.load([0, 0], [16, 32]) + 1.0, b.load([0, 0], [32, 16]) - 1.0);
    c.store([0, 0], mma(a, b, 0.0));
}

#[test]
fn a_product_skips_padding_that_is_no_longer_zero() -> Outcome {
    on_each_device(|device| {
        for inner in [0, 1, 31, 32] {
            let (left, right) =
                (Array::integers([9, inner], 4, 1), Array::integers([inner, 13], 4, 2));
            let [mut a, mut b] = [&left, &right].map(|x| Guarded::input(device, x, Dense));
            let mut c = Guarded::output(device, [9, 13], Dense);
            launch!(shifted_product(&a.view(), &b.view(), &mut c.view()), grid = [1])?;
            c.assert_equals(&left.map(|x| x + 1.0).times(&right.map(|x| x - 1.0)), inner);
        }
        Ok(())
    })
}

/// Folds tiles lane by lane, and reduces once at the end.
#[tile_kernel]
fn fold_tiles(x: &Tensor<f32, 1>, out: &mut Tensor<f32, 1>, #[constant] tile: usize) {
    let mut total = zeros::<f32>([tile]);
    let mut greatest = full([tile], f32::NEG_INFINITY);
    for i in 0..x.dim(0).div_ceil(tile) {
        let part = x.load([i], [tile]);
        total += part + 1.0;
        greatest = greatest.max(part);
    }
    out.store([0], total.sum_axis(0));
    out.store([1], greatest.max_axis(0));
}

#[test]
fn accumulators_skip_the_padding_of_the_last_tile() -> Outcome {
    on_each_device(|device| {
        for tile in [24, 256] {
            for n in sizes_around(tile) {
                let values = Array::integers([n], 20, 1).map(|value| value - 30.0);
                let mut x = Guarded::input(device, &values, Dense);
                let mut out = Guarded::output(device, [2], Dense);
                launch!(fold_tiles(&x.view(), &mut out.view(), tile), grid = [1])?;
                let total = values.data.iter().map(|value| value + 1.0).sum();
                let greatest = values.data.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                out.assert_equals(&Array::new([2], [total, greatest]), (tile, n));
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn least_of_sum(a: &Tensor<i32, 2>, b: &Tensor<i32, 2>, out: &mut Tensor<i32, 2>) {
    let sum = a.load([0, 0], [8, 8]) + b.load([0, 0], [8, 8]).transpose();
    out.store([0, 0], sum.min_axis(1));
}

#[test]
fn a_result_is_padding_where_either_operand_is() -> Outcome {
    on_each_device(|device| {
        for (a_cols, b_rows) in [(3, 6), (6, 3)] {
            let left = Array::counting([5, a_cols]).map(|value| 100.0 - value);
            let right = Array::counting([b_rows, 5]).map(|value| 100.0 - value);
            let [mut a, mut b] = [&left, &right].map(|x| Guarded::input(device, x, Dense));
            let mut out = Guarded::output(device, [5, 1], Dense);
            launch!(least_of_sum(&a.view(), &b.view(), &mut out.view()), grid = [1])?;
            out.assert_equals(
                &Array::from_fn([5, 1], |[i, _]| left[[i, 2]] + right[[2, i]]),
                a_cols,
            );
        }
        Ok(())
    })
}
