//! The product's kernel, the one that adds its parts, and what both do before they store.

use tile_kernel::prelude::*;

use super::int4::add_int4_product;
use super::steps::{Steps, add_product, no_products, total, weights};
use crate::{Activation, activate};

/// What a launch of [`product`] is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Constant)]
pub(super) struct Form {
    pub steps: Steps,
    pub is_split: bool,
    /// Whether one matrix of `a`, and of `b`, serves the whole batch.
    pub is_shared: [bool; 2],
    /// How many 4-bit weights share a scale.
    pub group: usize,
}

/// Each layer of `c` is one product of the batch, or one of its `splits` parts of `span` steps.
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
    splits: u32,
    span: u32,
    #[constant] form: Form,
) {
    let Form { steps, is_split, is_shared, group } = form;
    let (i, j, layer) = (block_id(0), block_id(1), block_id(2));
    let (batch, part) = if is_split {
        (layer / splits as usize, layer % splits as usize)
    } else {
        (layer, scalar(0_usize))
    };
    let a = a.index_axis(0, if is_shared[0] { 0 } else { batch });
    let b = b.index_axis(0, if is_shared[1] { 0 } else { batch });
    let (first, all) = (part * span as usize, a.dim(1).div_ceil(steps.depth));

    let mut sum = no_products::<A::Acc>(steps);
    for k in first..if is_split { all.min(first + span as usize) } else { all } {
        let rows = a.load([i, k], [steps.rows, steps.depth]);
        sum = match group_scales {
            Some(scales) => {
                add_int4_product(rows, b, scales, group_zeros, [k, j], sum, steps, group)
            }
            None => add_product(rows, weights(b, [k, j], steps), sum, steps),
        };
    }
    let sum = scaled(total(sum, steps).cast::<C::Acc>(), row_scales, column_scales, [i, j]);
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
    // Only a float has an activation, and it needs the accuracy of the one of its size.
    sum = match size_of::<C>() {
        _ if activation == Activation::Identity => sum,
        8 => activate::<f64>(sum.cast(), activation).cast(),
        4 => activate::<f32>(sum.cast(), activation).cast(),
        _ => activate::<f16>(sum.cast(), activation).cast(),
    };
    if let Some(residual) = residual {
        sum += residual.load([i, j], sum.shape()).cast::<C::Acc>();
    }
    if accumulate {
        sum += c.load([i, j], sum.shape()).cast::<C::Acc>();
    }
    c.store([i, j], sum.cast::<C>());
}
