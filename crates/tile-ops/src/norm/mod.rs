//! Layer norm and RMS norm, which is layer norm with no mean and no bias, as one kernel.

mod backward;

pub use backward::{
    add_layer_norm_backward, add_rms_norm_backward, layer_norm_backward, rms_norm_backward,
};
use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use crate::check::Op;
use crate::machine::Machine;
use crate::strips::{Strips, count, rows_of, rows_of_mut, sum_over};

/// `y` is `(x - mean) / sqrt(variance + epsilon) * weight + bias`, along the last axis.
pub fn layer_norm<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    bias: &Tensor<W, 1>,
    y: &mut impl TensorMut<T, N>,
    epsilon: f32,
) -> Result<(), Error> {
    norm(Op("layer_norm"), x, weight, Some(bias), None, y.view_mut(), epsilon)
}

/// `y` is `x / sqrt(mean(x * x) + epsilon) * weight`, along the last axis.
pub fn rms_norm<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    y: &mut impl TensorMut<T, N>,
    epsilon: f32,
) -> Result<(), Error> {
    norm(Op("rms_norm"), x, weight, None, None, y.view_mut(), epsilon)
}

/// Adds `x` to `residual`, and makes `y` the [`layer_norm`] of that sum, in one kernel.
pub fn add_layer_norm<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    bias: &Tensor<W, 1>,
    residual: &mut impl TensorMut<T, N>,
    y: &mut impl TensorMut<T, N>,
    epsilon: f32,
) -> Result<(), Error> {
    let residual = Some(residual.view_mut());
    norm(Op("add_layer_norm"), x, weight, Some(bias), residual, y.view_mut(), epsilon)
}

/// Adds `x` to `residual`, and makes `y` the [`rms_norm`] of that sum, in one kernel.
pub fn add_rms_norm<T: Float, W: Float, const N: usize>(
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    residual: &mut impl TensorMut<T, N>,
    y: &mut impl TensorMut<T, N>,
    epsilon: f32,
) -> Result<(), Error> {
    norm(Op("add_rms_norm"), x, weight, None, Some(residual.view_mut()), y.view_mut(), epsilon)
}

fn norm<T: Float, W: Float, const N: usize>(
    op: Op,
    x: &Tensor<T, N>,
    weight: &Tensor<W, 1>,
    bias: Option<&Tensor<W, 1>>,
    mut residual: Option<ViewMut<'_, T, N>>,
    mut y: ViewMut<'_, T, N>,
    epsilon: f32,
) -> Result<(), Error> {
    op.like("y", &y, "x", x)?;
    residual.iter().try_for_each(|residual| op.like("residual", residual, "x", x))?;
    let (x, mut y) = (rows_of(x)?, rows_of_mut(&mut y)?);
    let mut residual = residual.as_mut().map(rows_of_mut).transpose()?;
    let [height, width] = x.shape();
    check_parameters(op, weight, width, epsilon)?;
    bias.iter().try_for_each(|bias| op.shape("bias", bias, "columns", [width]))?;
    let strips = Strips::holding::<T::Acc>(Machine::of(x.device()), width, 1);
    let residual = residual.as_mut().map(|residual| residual as _);
    launch!(
        norm_rows::<T, W>(&x, weight, bias, residual, &mut y, epsilon, strips),
        grid = strips.row_grid(height),
    )
}

fn check_parameters<W>(
    op: Op,
    weight: &Tensor<W, 1>,
    width: usize,
    epsilon: f32,
) -> Result<(), Error> {
    op.shape("weight", weight, "columns", [width])?;
    op.require(epsilon >= 0.0, || format!("`epsilon` is {epsilon}, but must be at least 0"))
}

#[tile_kernel]
fn norm_rows<T: Float, W: Float>(
    x: &Tensor<T, 2>,
    weight: &Tensor<W, 1>,
    bias: Option<&Tensor<W, 1>>,
    mut residual: Option<&mut Tensor<T, 2>>,
    y: &mut Tensor<T, 2>,
    epsilon: f32,
    #[constant] strips: Strips,
) {
    let (i, width) = (block_id(0), x.dim(1));
    let wide = |j| input(x, residual.as_deref(), j, strips).cast::<T::Acc>();
    let (mean, scale) = moments(strips, width, epsilon, bias.is_some(), wide);
    for j in 0..count(strips, width) {
        let sum = input(x, residual.as_deref(), j, strips);
        if let Some(residual) = residual.as_deref_mut() {
            residual.store([i, j], sum);
        }
        let mut normal = (sum.cast::<T::Acc>() - mean) * scale;
        normal *= weight.load([j], [strips.cols]).cast::<T::Acc>();
        if let Some(bias) = bias {
            normal += bias.load([j], [strips.cols]).cast::<T::Acc>();
        }
        y.store([i, j], normal.cast::<T>());
    }
}

/// Strip `j` of what this block normalises. A sum is rounded, to be the one that is stored.
#[tile_fn]
fn input<T: Float>(
    x: &Tensor<T, 2>,
    residual: Option<&Tensor<T, 2>>,
    j: usize,
    #[constant] strips: Strips,
) -> Tile<T> {
    let strip = x.load([block_id(0), j], strips.shape());
    match residual {
        Some(residual) => strip + residual.load([block_id(0), j], strips.shape()),
        None => strip,
    }
}

/// Each row's mean, or zero unless it is `centred`, and the inverse of its deviation from that.
/// The variance has a pass of its own, since a large mean would cancel its digits in a shared one.
#[tile_fn]
fn moments<A: Float>(
    #[constant] strips: Strips,
    width: usize,
    epsilon: f32,
    #[constant] centred: bool,
    strip: impl Fn(Tile<usize>) -> Tile<A>,
) -> (Tile<A>, Tile<A>) {
    let n = width.cast::<A>();
    let mean = if centred { sum_over(strips, width, &strip) / n } else { scalar(A::ZERO) };
    let squares = sum_over(strips, width, |j| (strip(j) - mean).powi(2));
    (mean, (squares / n + epsilon.cast::<A>()).rsqrt())
}
