//! The norms' gradients. A row's moments are worked out again, so the forward pass saves nothing.
//!
//! A parameter's gradient is a sum over all rows. Each block takes a run of rows and sums its own,
//! and a second kernel adds the blocks' sums, so the result is the same in every run.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use super::{check_parameters, moments};
use crate::check::Op;
use crate::machine::{Family, Machine};
use crate::strips::{Strips, count, rows_of, rows_of_mut, sum_over};

/// The gradients of [`layer_norm`](super::layer_norm)'s inputs, from `dy`, that of its output.
pub fn layer_norm_backward<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    dweight: &mut impl TensorMut<W, 1>,
    dbias: &mut impl TensorMut<W, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    let call = Call { op: Op("layer_norm_backward"), x, weight, dy, epsilon, adds: false };
    call.run(dx.view_mut(), dweight.view_mut(), Some(dbias.view_mut()))
}

/// The gradients of [`rms_norm`](super::rms_norm)'s inputs, from `dy`, that of its output.
pub fn rms_norm_backward<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    dweight: &mut impl TensorMut<W, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    let call = Call { op: Op("rms_norm_backward"), x, weight, dy, epsilon, adds: false };
    call.run(dx.view_mut(), dweight.view_mut(), None)
}

/// The gradients of [`add_layer_norm`](super::add_layer_norm). `x` is the sum that it left in
/// `residual`. `dx` comes as that sum's gradient from its other uses, and leaves as the gradient of
/// both its terms.
pub fn add_layer_norm_backward<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    dweight: &mut impl TensorMut<W, 1>,
    dbias: &mut impl TensorMut<W, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    let call = Call { op: Op("add_layer_norm_backward"), x, weight, dy, epsilon, adds: true };
    call.run(dx.view_mut(), dweight.view_mut(), Some(dbias.view_mut()))
}

/// The gradients of [`add_rms_norm`](super::add_rms_norm), with `x` and `dx` as in
/// [`add_layer_norm_backward`].
pub fn add_rms_norm_backward<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    dweight: &mut impl TensorMut<W, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    let call = Call { op: Op("add_rms_norm_backward"), x, weight, dy, epsilon, adds: true };
    call.run(dx.view_mut(), dweight.view_mut(), None)
}

struct Call<'a, T, W, const N: usize> {
    op: Op,
    x: &'a Tensor<T, N>,
    weight: &'a Tensor<W, 1>,
    dy: &'a Tensor<T, N>,
    epsilon: f32,
    /// Whether to add to `dx`, and not replace it.
    adds: bool,
}

impl<T: Float, W: Float, const N: usize> Call<'_, T, W, N> {
    fn run(
        self,
        mut dx: ViewMut<'_, T, N>,
        mut dweight: ViewMut<'_, W, 1>,
        dbias: Option<ViewMut<'_, W, 1>>,
    ) -> Result<(), Error> {
        let Call { op, x, weight, dy, epsilon, adds } = self;
        op.like("dy", dy, "x", x)?;
        op.like("dx", &dx, "x", x)?;
        let (x, dy, mut dx) = (rows_of(x)?, rows_of(dy)?, rows_of_mut(&mut dx)?);
        let ([height, width], device) = (x.shape(), x.device());
        check_parameters(op, weight, width, epsilon)?;
        for (name, gradient) in [("dweight", Some(&dweight)), ("dbias", dbias.as_ref())] {
            gradient.iter().try_for_each(|gradient| op.like(name, gradient, "weight", weight))?;
        }

        let machine = Machine::of(device);
        let strips = Strips::holding::<T::Acc>(machine, width, 4);
        let blocks = blocks(machine, strips, height);
        let make = if strips.whole { Tensor::scratch } else { Tensor::<T::Acc, 2>::zeros };
        let mut weight_sums = make(device, [blocks, width])?;
        let mut bias_sums = dbias.as_ref().map(|_| make(device, [blocks, width])).transpose()?;
        launch!(
            norm_gradient::<T, W>(
                &x,
                weight,
                &dy,
                &mut dx,
                &mut weight_sums,
                bias_sums.as_mut().map(|sums| sums as _),
                epsilon,
                adds,
                strips,
            ),
            grid = [blocks],
        )?;
        sum_columns(machine, &weight_sums, &mut dweight)?;
        bias_sums
            .zip(dbias)
            .map_or(Ok(()), |(sums, mut dbias)| sum_columns(machine, &sums, &mut dbias))
    }
}

/// Enough blocks to fill the device, but few enough that their sums are small beside the rows.
fn blocks(machine: Machine, strips: Strips, height: usize) -> usize {
    let [tiles] = strips.row_grid(height);
    let resident = (16384 / (strips.rows * strips.cols)).max(2);
    (tiles / 8).clamp(machine.processors, machine.processors * resident).min(tiles)
}

#[tile_kernel]
fn norm_gradient<T: Float, W: Float>(
    x: &Tensor<T, 2>,
    weight: &Tensor<W, 1>,
    dy: &Tensor<T, 2>,
    dx: &mut Tensor<T, 2>,
    weight_sums: &mut Tensor<T::Acc, 2>,
    mut bias_sums: Option<&mut Tensor<T::Acc, 2>>,
    epsilon: f32,
    #[constant] adds: bool,
    #[constant] strips: Strips,
) {
    let (block, width, centred) = (block_id(0), x.dim(1), bias_sums.is_some());
    let tiles = x.dim(0).div_ceil(strips.rows);
    let mut weight_sum = zeros::<T::Acc>([1, strips.cols]);
    let mut bias_sum = weight_sum;
    for i in tiles * block / num_blocks(0)..tiles * (block + 1) / num_blocks(0) {
        let input = |j: Tile<usize>| x.load([i, j], strips.shape()).cast::<T::Acc>();
        let slope = |j: Tile<usize>| dy.load([i, j], strips.shape()).cast::<T::Acc>();
        let (mean, scale) = moments(strips, width, epsilon, centred, input);
        let normal = |j| (input(j) - mean) * scale;
        let dnormal = |j| slope(j) * weight.load([j], [strips.cols]).cast::<T::Acc>();

        let n = width.cast::<T::Acc>();
        let along = sum_over(strips, width, |j| dnormal(j) * normal(j)) / n;
        let level = if centred { sum_over(strips, width, dnormal) / n } else { mean };
        for j in 0..count(strips, width) {
            let mut gradient = (dnormal(j) - level - normal(j) * along) * scale;
            if adds {
                gradient += dx.load([i, j], strips.shape()).cast::<T::Acc>();
            }
            dx.store([i, j], gradient.cast::<T>());
            add_rows(&mut weight_sum, weight_sums, j, slope(j) * normal(j), strips);
            if let Some(bias_sums) = bias_sums.as_deref_mut() {
                add_rows(&mut bias_sum, bias_sums, j, slope(j), strips);
            }
        }
    }
    if strips.whole {
        weight_sums.store([block, 0], weight_sum);
        if let Some(bias_sums) = bias_sums {
            bias_sums.store([block, 0], bias_sum);
        }
    }
}

/// Adds the rows of strip `j` to this block's sums, which are `held` if one strip is all of them.
#[tile_fn]
fn add_rows<A: Float>(
    held: &mut Tile<A>,
    stored: &mut Tensor<A, 2>,
    j: usize,
    strip: Tile<A>,
    #[constant] strips: Strips,
) {
    if strips.whole {
        *held += strip.sum_axis(0);
    } else {
        let place = [block_id(0), j];
        stored.store(place, stored.load(place, [1, strips.cols]) + strip.sum_axis(0));
    }
}

fn sum_columns<A: Float, W: Float>(
    machine: Machine,
    x: &Tensor<A, 2>,
    y: &mut ViewMut<'_, W, 1>,
) -> Result<(), Error> {
    let [rows, cols] = if machine.family == Family::Cpu { [1, 2048] } else { [128, 32] };
    launch!(column_sums::<A, W>(x, y, rows, cols), grid = [x.dim(1).div_ceil(cols)])
}

#[tile_kernel]
fn column_sums<A: Float, W: Float>(
    x: &Tensor<A, 2>,
    y: &mut Tensor<W, 1>,
    #[constant] rows: usize,
    #[constant] cols: usize,
) {
    let mut sum = zeros::<A>([rows, cols]);
    for i in 0..x.dim(0).div_ceil(rows) {
        sum += x.load([i, block_id(0)], [rows, cols]);
    }
    y.store([block_id(0)], sum.sum_axis(0).reshape([cols]).cast::<W>());
}
