//! Broadcasting, reshaping and permuting move lanes as NumPy moves elements.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, in_several_orders, on_each_device, warp_counts};

#[tile_kernel]
fn combine(
    a: &Tensor<i32, 3>,
    b: &Tensor<i32, 3>,
    out: &mut Tensor<i32, 3>,
    #[constant] shapes: [[usize; 3]; 2],
) {
    out.store([0, 0, 0], a.load([0, 0, 0], shapes[0]) * 10_000 + b.load([0, 0, 0], shapes[1]));
}

#[test]
fn operands_broadcast_along_any_axes() -> Outcome {
    on_each_device(|device| {
        for shape in [[4, 8, 16], [3, 5, 7]] {
            // Along each axis, the first operand, the second or neither has extent 1.
            for choice in 0..27 {
                let narrow = [choice % 3, choice / 3 % 3, choice / 9];
                let shapes = [0, 1].map(|operand| {
                    std::array::from_fn(
                        |axis| if narrow[axis] == operand { 1 } else { shape[axis] },
                    )
                });
                let arrays = shapes.map(Array::counting);
                let [mut a, mut b] = arrays.each_ref().map(|x| Guarded::input(device, x, Dense));
                let mut out = Guarded::output(device, shape, Dense);
                launch!(combine(&a.view(), &b.view(), &mut out.view(), shapes), grid = [1])?;
                let element = |x: &Array<3>, at: [usize; 3]| {
                    x[std::array::from_fn(|axis| at[axis] % x.shape[axis])]
                };
                let expected = |at| element(&arrays[0], at) * 10_000.0 + element(&arrays[1], at);
                out.assert_equals(&Array::from_fn(shape, expected), shapes);
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn triangle(row: &Tensor<f32, 1>, out: &mut Tensor<f32, 2>, below: f32, #[constant] n: usize) {
    let (i, j) = (arange(n).reshape([n, 1]), arange(n));
    out.store([0, 0], select(i <= j, row.load([0], [n]) + full([n, 1], 0.5), below));
}

#[test]
fn lower_ranks_and_scalars_gain_axes_in_front() -> Outcome {
    on_each_device(|device| {
        for n in [1, 7, 32, 48] {
            let mut row = Guarded::input(device, &Array::counting([n]), Dense);
            let mut out = Guarded::output(device, [n, n], Dense);
            launch!(triangle(&row.view(), &mut out.view(), -2.0, n), grid = [1])?;
            let expected = |[i, j]: [usize; 2]| if i <= j { j as f64 + 1.5 } else { -2.0 };
            out.assert_equals(&Array::from_fn([n, n], expected), ());
        }
        Ok(())
    })
}

#[tile_kernel]
fn rearrange(
    x: &Tensor<i16, 2>,
    y: &mut Tensor<i16, 3>,
    #[constant] from: [usize; 2],
    #[constant] to: [usize; 3],
    #[constant] order: [usize; 3],
) {
    y.store([0, 0, 0], x.load([0, 0], from).reshape(to).permute(order));
}

#[test]
fn reshapes_keep_row_major_order_and_permutations_move_axes() -> Outcome {
    on_each_device(|device| {
        for (from, to) in [([32, 16], [4, 2, 64]), ([6, 35], [5, 14, 3]), ([12, 16], [4, 6, 8])] {
            for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
                let mut x = Guarded::input(device, &Array::counting(from), Dense);
                let (reshaped, shape) = (Array::counting(to), order.map(|axis| to[axis]));
                let mut y = Guarded::output(device, shape, Dense);
                launch!(rearrange(&x.view(), &mut y.view(), from, to, order), grid = [1])?;
                let expected = Array::from_fn(shape, |at| {
                    let mut source = [0; 3];
                    (0..3).for_each(|axis| source[order[axis]] = at[axis]);
                    reshaped[source]
                });
                y.assert_equals(&expected, (from, to, order));
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn skew(x: &Tensor<f64, 2>, y: &mut Tensor<f64, 2>, #[constant] n: usize) {
    let x = x.load([0, 0], [n, n]);
    y.store([0, 0], (x + x.transpose() * 2.0).transpose() - x);
}

#[test]
fn a_tile_meets_its_own_transpose() -> Outcome {
    in_several_orders(|device| {
        for n in [3, 32, 40] {
            for schedule in warp_counts() {
                let values = Array::integers([n, n], 100, 1);
                let mut x = Guarded::input(device, &values, Dense);
                let mut y = Guarded::output(device, [n, n], Dense);
                launch!(skew(&x.view(), &mut y.view(), n), grid = [1], schedule = schedule)?;
                let expected = Array::from_fn([n, n], |[i, j]| values[[i, j]] + values[[j, i]]);
                y.assert_equals(&expected, schedule);
            }
        }
        Ok(())
    })
}
