//! Weights of 4 bits, with a scale for each group along `k`. They are widened tile by tile, so
//! memory sees only the packed bytes.

use tile_kernel::prelude::*;
use tile_kernel::{Error, KernelTensor};

use super::steps::{Method, Steps, add_product};
use super::{Fused, Product, batch_of_one};
use crate::check::Op;

/// A matrix stored as `[n, k]`, each of whose weights is `(field - zero) * scale`.
#[derive(Clone, Copy)]
pub struct Int4Weights<'a, T> {
    /// `[n, k / 2]`, rounded up: two fields from 0 to 15 in each byte, the lower one first.
    pub packed: &'a Tensor<u8, 2>,
    /// `[n, k / group]`, rounded up.
    pub scales: &'a Tensor<T, 2>,
    /// Of the shape of `scales`. Without it each zero is 8.
    pub zeros: Option<&'a Tensor<T, 2>>,
    /// How many weights along `k` share a scale: a power of two, from 8.
    pub group: usize,
}

/// [`fused_matmul`](crate::fused_matmul) of `a` and the transpose of `weights`.
pub fn int4_matmul<A: Float, C: Float>(
    a: &Tensor<A, 2>,
    weights: Int4Weights<'_, A>,
    c: &mut impl TensorMut<C, 2>,
    fused: Fused<'_, C>,
) -> Result<(), Error> {
    let Int4Weights { packed, scales, zeros, group } = weights;
    let (op, [m, k], n) = (Op("int4_matmul"), a.shape(), packed.dim(0));
    op.require(size_of::<A>() > 1, || "`a` has 8-bit floats, which cannot hold a weight".into())?;
    op.require(group >= 8 && group.is_power_of_two(), || {
        format!("`group` is {group}, but must be a power of two, from 8")
    })?;
    op.shape("packed", packed, "n, k / 2", [n, k.div_ceil(2)])?;
    let (axes, groups) = ("n, k / group", [n, k.div_ceil(group)]);
    op.shape("scales", scales, axes, groups)?;
    zeros.map_or(Ok(()), |zeros| op.shape("zeros", zeros, axes, groups))?;
    op.shape("c", c.as_tensor(), "m, n", [m, n])?;
    fused.check(op, [m, n])?;
    let (a, b) = (batch_of_one(a)?, batch_of_one(packed)?.permute([0, 2, 1])?);
    Product { a: &a, b: &b, groups: Some(weights) }.run(c.view_mut().reshape([1, m, n])?, fused)
}

/// [`add_product`] with the weights at `[k, j]`, from bytes of shape `[k / 2, n]`.
#[tile_fn]
pub(super) fn add_int4_product<A: Number, B: Number>(
    a: Tile<A>,
    packed: &Tensor<B, 2>,
    scales: &Tensor<A, 2>,
    zeros: Option<&Tensor<A, 2>>,
    [k, j]: [usize; 2],
    sum: Tile<A::Acc>,
    #[constant] steps: Steps,
    #[constant] group: usize,
) -> Tile<A::Acc> {
    let Steps { rows, columns, depth, .. } = steps;
    let (groups, pairs) = (depth.div_ceil(group), depth.min(group) / 2);
    let bytes = packed.permute([1, 0]).load_or([j, k], [columns, depth / 2], 0).cast::<u8>();
    let bytes = bytes.reshape([columns, groups, pairs]);
    let of_group = |all: &KernelTensor<A, 2>| {
        let tile = all.load([j, k / group.div_ceil(depth)], [columns, groups]).fill(A::ZERO);
        tile.insert_axis(2)
    };
    let (scale, zero) = (of_group(scales), zeros.map_or(scalar(8).cast(), of_group));
    if steps.method != Method::Dots {
        let weights = (bytes.unpack_u4(2).cast::<A>() - zero) * scale;
        return add_product(a, weights.reshape([columns, depth]), sum, steps);
    }
    // Only floats have 4-bit weights, and are summed in one of these.
    let a = a.fill(A::ZERO).reshape([rows, groups, pairs, 2]);
    match size_of::<A>() {
        8 => add_dots::<f64>(a.cast(), bytes, scale.cast(), zero.cast(), sum.cast()).cast(),
        _ => add_dots::<f32>(a.cast(), bytes, scale.cast(), zero.cast(), sum.cast()).cast(),
    }
}

/// It is cheaper to take a few rows of `a` apart than to put every weight's fields in order.
#[tile_fn]
fn add_dots<F: Float<FloatAcc = F>>(
    a: Tile<F>,
    bytes: Tile<u8>,
    scale: Tile<F>,
    zero: Tile<F>,
    sum: Tile<F>,
) -> Tile<F> {
    let (columns, rows) = (sum.shape()[0], sum.shape()[1]);
    let depth = 2 * a.shape()[1] * a.shape()[2];
    let (low, high) = ((bytes & 15).cast::<F>(), (bytes >> 4).cast::<F>());
    let (even, odd) = (a.index_axis(3, 0), a.index_axis(3, 1));
    if rows == 1 {
        let products = low.mul_add(even, high.mul_add(odd, -zero * (even + odd))) * scale;
        return sum + products.reshape([columns, depth / 2]).sum_axis(1);
    }
    let weights = concatenate(2, [low, high].map(|fields| fields.mul_add(scale, -zero * scale)));
    let a = concatenate(2, [even, odd]).reshape([rows, depth]);
    mma(weights.reshape([columns, depth]), a.transpose(), sum)
}
