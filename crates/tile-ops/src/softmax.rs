//! Softmax. One pass finds a row's greatest value and its sum of exponentials together, by
//! rescaling the sum whenever the greatest grows.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::Machine;
use crate::strips::{Strips, count, rows_of, rows_of_mut, sum_over};

/// `y` is the softmax of `x` along the last axis. Negative infinity masks an element out.
pub fn softmax<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<T, N>,
) -> Result<(), Error> {
    Op("softmax").like("y", y.as_tensor(), "x", x)?;
    let (x, mut y) = (rows_of(x)?, rows_of_mut(y)?);
    let strips = Strips::holding::<T::Acc>(Machine::of(x.device()), x.dim(1), 1);
    launch!(softmax_rows::<T>(&x, &mut y, strips), grid = strips.row_grid(x.dim(0)))
}

/// `dx` is the gradient of [`softmax`]'s input, from its output `y` and that output's gradient `dy`.
pub fn softmax_backward<T: Float, const N: usize>(
    y: &Tensor<T, N>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
) -> Result<(), Error> {
    let op = Op("softmax_backward");
    op.like("dy", dy, "y", y)?;
    op.like("dx", dx.as_tensor(), "y", y)?;
    let (y, dy, mut dx) = (rows_of(y)?, rows_of(dy)?, rows_of_mut(dx)?);
    let strips = Strips::holding::<T::Acc>(Machine::of(y.device()), y.dim(1), 2);
    launch!(softmax_gradient::<T>(&y, &dy, &mut dx, strips), grid = strips.row_grid(y.dim(0)))
}

#[tile_kernel]
fn softmax_rows<T: Float>(x: &Tensor<T, 2>, y: &mut Tensor<T, 2>, #[constant] strips: Strips) {
    let (greatest, total) = normaliser(x, strips);
    let i = block_id(0);
    for j in 0..count(strips, x.dim(1)) {
        let e = exponential::<T>(x.load([i, j], strips.shape()).cast::<T::Acc>() - greatest);
        y.store([i, j], (e * total.recip()).cast::<T>());
    }
}

#[tile_kernel]
fn softmax_gradient<T: Float>(
    y: &Tensor<T, 2>,
    dy: &Tensor<T, 2>,
    dx: &mut Tensor<T, 2>,
    #[constant] strips: Strips,
) {
    let i = block_id(0);
    let output = |j: Tile<usize>| y.load([i, j], strips.shape()).cast::<T::Acc>();
    let slope = |j: Tile<usize>| dy.load([i, j], strips.shape()).cast::<T::Acc>();
    let mean = sum_over(strips, y.dim(1), |j| output(j) * slope(j));
    for j in 0..count(strips, y.dim(1)) {
        dx.store([i, j], (output(j) * (slope(j) - mean)).cast::<T>());
    }
}

/// For each of this block's rows, the greatest value, and the sum of `exp(x - greatest)`.
#[tile_fn]
pub(crate) fn normaliser<T: Float>(
    x: &Tensor<T, 2>,
    #[constant] strips: Strips,
) -> (Tile<T::Acc>, Tile<T::Acc>) {
    // It starts finite, so that a strip that is all masked out adds zero, and not NaN.
    let mut greatest = full::<T::Acc>([strips.rows, 1], <T::Acc as Number>::MIN);
    let mut total = zeros::<T::Acc>([strips.rows, 1]);
    for j in 0..count(strips, x.dim(1)) {
        let strip = x.load([block_id(0), j], strips.shape()).cast::<T::Acc>();
        let new_greatest = greatest.max(strip.max_axis(1));
        if !strips.whole {
            total *= exponential::<T>(greatest - new_greatest);
        }
        total += exponential::<T>(strip - new_greatest).sum_axis(1);
        greatest = new_greatest;
    }
    (greatest, total)
}

/// `exp` for a result of type `T`. A narrow one cannot tell a GPU's own from the accurate one.
#[tile_fn]
pub(crate) fn exponential<T: Float>(x: Tile<T::Acc>) -> Tile<T::Acc> {
    if size_of::<T>() < size_of::<f32>() { x.exp_approx() } else { x.exp() }
}
