//! Reductions of a whole tensor, as a tree: each block reduces one large tile, and the blocks'
//! results are reduced in the same way. So a sum is the same in every run, and its error grows
//! with the tree's depth, not with the tensor's length.

use std::cmp::Reverse;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use crate::machine::{Family, Machine};

/// What [`reduce`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Constant)]
pub enum Reduction {
    /// Zero for no elements. Integers wrap.
    Sum,
    /// The sum over the count: NaN for no floats, and rounded towards zero for integers.
    Mean,
    /// The least, skipping NaN.
    Min,
    /// The greatest, skipping NaN.
    Max,
}

/// Reduces all of `x` to one number. It works in `U::Acc`, so an `f16` tensor is summed in `f32`,
/// and a sum of `bool` as `u64` is a count.
#[doc(alias("sum", "mean", "min", "max"))]
pub fn reduce<T: Primitive, U: Number, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<U, 0>,
    reduction: Reduction,
) -> Result<(), Error> {
    // Any order of the elements will do, and memory's own is the quickest.
    let mut order = std::array::from_fn(|axis| axis);
    order.sort_by_key(|&axis| Reverse(x.strides()[axis].unsigned_abs()));
    let mut backwards = (0..N).filter(|&axis| x.strides()[axis] < 0);
    let x = backwards.try_fold(x.view(), |x, axis| x.flip(axis))?.permute(order)?;
    let y = y.view_mut().reshape([1])?;
    match x.reshape([x.len()]) {
        Ok(line) => reduce_level(&line, y, reduction, x.len()),
        Err(_) => reduce_level(&x, y, reduction, x.len()),
    }
}

fn reduce_level<T: Primitive, U: Number, const N: usize>(
    x: &Tensor<T, N>,
    mut y: ViewMut<'_, U, 1>,
    reduction: Reduction,
    count: usize,
) -> Result<(), Error> {
    let mut room = if Machine::of(x.device()).family == Family::Cpu { 1 << 14 } else { 1 << 13 };
    let (mut tile, mut blocks) = ([1; N], 1);
    for axis in (0..N).rev() {
        tile[axis] = x.dim(axis).next_power_of_two().min(room);
        room /= tile[axis];
        blocks *= x.dim(axis).div_ceil(tile[axis]);
    }
    if blocks <= 1 {
        return launch!(reduce_tiles::<T, U, N>(x, &mut y, count, reduction, tile), grid = [1]);
    }
    let mut parts = Tensor::<U::Acc, 1>::scratch(x.device(), [blocks])?;
    let part = if reduction == Reduction::Mean { Reduction::Sum } else { reduction };
    launch!(reduce_tiles::<T, U::Acc, N>(x, &mut parts, count, part, tile), grid = [blocks])?;
    reduce_level::<U::Acc, U, 1>(&parts, y, reduction, count)
}

/// Reduces the tiles of `x`, in row-major order, to the elements of `y`. A mean divides by `count`.
#[tile_kernel]
pub(crate) fn reduce_tiles<T: Primitive, U: Number, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut Tensor<U, 1>,
    count: usize,
    #[constant] reduction: Reduction,
    #[constant] tile: [usize; N],
) {
    let mut index = [block_id(0); N];
    #[unroll]
    for axis in (1..N).rev() {
        let tiles = x.dim(axis).div_ceil(tile[axis]).max(1);
        (index[axis - 1], index[axis]) = (index[axis] / tiles, index[axis] % tiles);
    }
    let lanes = x.load(index, tile).cast::<U::Acc>();
    let result = match reduction {
        Reduction::Sum => lanes.sum(),
        Reduction::Mean => lanes.sum() / count.cast::<U::Acc>(),
        Reduction::Min => lanes.reduce_min(),
        Reduction::Max => lanes.reduce_max(),
    };
    y.store([block_id(0)], result.cast::<U>());
}
