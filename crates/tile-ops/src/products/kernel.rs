//! The product's kernels, and the steps that the gated and grouped ones share with them.
//!
//! A tile is `[rows, columns, depth]`. With one row there is nothing for `mma` to reuse, so the
//! weights go straight from memory into multiply-adds, and each block sums along `k` once.

use tile_kernel::Constant;
use tile_kernel::prelude::*;

use super::int4::dequantised;
use crate::{Activation, activate};

/// What a launch of [`product`] is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub tile: [usize; 3],
    pub is_split: bool,
    /// Whether one matrix of `a`, and of `b`, serves the whole batch.
    pub is_shared: [bool; 2],
    /// How many 4-bit weights share a scale.
    pub group: usize,
}

impl Constant for Form {
    type Key = Self;

    fn key(&self) -> Self {
        *self
    }
}

/// Each layer of `c` is one of the `splits` parts of one product of the batch.
#[tile_kernel]
pub(super) fn product<A: Number, B: Number, C: Number>(
    a: &Tensor<A, 3>,
    b: &Tensor<B, 3>,
    group_scales: Option<&Tensor<A, 2>>,
    group_zeros: Option<&Tensor<A, 2>>,
    c: &mut Tensor<C, 3>,
    row_scales: Option<&Tensor<f32, 1>>,
    column_scales: Option<&Tensor<f32, 1>>,
    bias: Option<&Tensor<C, 1>>,
    residual: Option<&Tensor<C, 2>>,
    #[constant] last: (Activation, bool),
    splits: usize,
    #[constant] form: Form,
) {
    let Form { tile, is_split, is_shared, group } = form;
    let (i, j, layer) = (block_id(0), block_id(1), block_id(2));
    let splits = if is_split { splits } else { 1 };
    let a = a.index_axis(0, if is_shared[0] { 0 } else { layer / splits });
    let b = b.index_axis(0, if is_shared[1] { 0 } else { layer / splits });
    let (steps, part) = (a.dim(1).div_ceil(tile[2]), layer % splits);

    let mut sum = no_products::<A::Acc>(tile);
    for k in steps * part / splits..steps * (part + 1) / splits {
        let weights = match group_scales {
            Some(scales) => dequantised(b, scales, group_zeros, [k, j], tile, group),
            None => b.load([k, j], [tile[2], tile[1]]).cast::<A>(),
        };
        sum = add_product(a.load([i, k], [tile[0], tile[2]]), weights, sum);
    }
    let sum = scaled(total(sum, tile).cast::<C::Acc>(), row_scales, column_scales, [i, j]);
    finish(sum, c.index_axis_mut(0, layer), bias, residual, last, [i, j]);
}

/// Adds `parts[batch, ..]` in order, so that the result does not depend on which block ran first.
#[tile_kernel]
pub(super) fn add_parts<S: Number, C: Number>(
    parts: &Tensor<S, 4>,
    c: &mut Tensor<C, 3>,
    row_scales: Option<&Tensor<f32, 1>>,
    column_scales: Option<&Tensor<f32, 1>>,
    bias: Option<&Tensor<C, 1>>,
    residual: Option<&Tensor<C, 2>>,
    #[constant] last: (Activation, bool),
    #[constant] tile: [usize; 2],
) {
    let (i, j, batch) = (block_id(0), block_id(1), block_id(2));
    let mut sum = zeros::<S>(tile);
    for part in 0..parts.dim(1) {
        sum += parts.load([batch, part, i, j], [1, 1, tile[0], tile[1]]).reshape(tile);
    }
    let sum = scaled(sum.cast::<C::Acc>(), row_scales, column_scales, [i, j]);
    finish(sum, c.index_axis_mut(0, batch), bias, residual, last, [i, j]);
}

#[tile_fn]
pub(super) fn no_products<S: Number>(#[constant] tile: [usize; 3]) -> Tile<S> {
    if tile[0] == 1 { zeros::<S>([tile[1], tile[2]]) } else { zeros::<S>([tile[0], tile[1]]) }
}

#[tile_fn]
pub(super) fn add_product<A: Number>(a: Tile<A>, b: Tile<A>, sum: Tile<A::Acc>) -> Tile<A::Acc> {
    if a.shape()[0] == 1 {
        sum + b.transpose().cast::<A::Acc>().fill(0) * a.cast::<A::Acc>().fill(0)
    } else {
        mma(a, b, sum)
    }
}

#[tile_fn]
pub(super) fn total<S: Number>(sum: Tile<S>, #[constant] tile: [usize; 3]) -> Tile<S> {
    if tile[0] == 1 { sum.sum_axis(1).transpose() } else { sum }
}

#[tile_fn]
fn scaled<S: Number>(
    mut sum: Tile<S>,
    row_scales: Option<&Tensor<f32, 1>>,
    column_scales: Option<&Tensor<f32, 1>>,
    [i, j]: [usize; 2],
) -> Tile<S> {
    let (rows, columns) = (sum.shape()[0], sum.shape()[1]);
    if let Some(scales) = row_scales {
        sum *= factors(scales, i, rows).insert_axis(1).cast::<S>();
    }
    if let Some(scales) = column_scales {
        sum *= factors(scales, j, columns).cast::<S>();
    }
    sum
}

/// A tile of `scales`, or its only element in every lane.
#[tile_fn]
fn factors(scales: &Tensor<f32, 1>, index: usize, #[constant] len: usize) -> Tile<f32> {
    scales.load_or([index], [len], scales.gather([0]))
}

/// Stores the tile, after the bias, the activation, the residual and, if asked, what `c` held.
#[tile_fn]
pub(super) fn finish<C: Number>(
    mut sum: Tile<C::Acc>,
    c: &mut Tensor<C, 2>,
    bias: Option<&Tensor<C, 1>>,
    residual: Option<&Tensor<C, 2>>,
    #[constant] (activation, accumulate): (Activation, bool),
    [i, j]: [usize; 2],
) {
    if let Some(bias) = bias {
        sum += bias.load([j], [sum.shape()[1]]).cast::<C::Acc>();
    }
    // Only a float has an activation, and its sum is one of these two.
    if activation != Activation::Identity {
        sum = if size_of::<C>() == 8 {
            activate(sum.cast::<f64>(), activation).cast::<C::Acc>()
        } else {
            activate(sum.cast::<f32>(), activation).cast::<C::Acc>()
        };
    }
    if let Some(residual) = residual {
        sum += residual.load([i, j], sum.shape()).cast::<C::Acc>();
    }
    if accumulate {
        sum += c.load([i, j], sum.shape()).cast::<C::Acc>();
    }
    c.store([i, j], sum.cast::<C>());
}
