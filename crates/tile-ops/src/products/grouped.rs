//! A mixture of experts' products in one launch. How many rows each expert has stays on the device.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::WeightOf;
use super::kernel::{add_product, no_products, total};
use super::tiling::Problem;
use crate::check::Op;
use crate::segments::{self, bounds, locate};

/// Multiplies the rows `starts[e]..starts[e + 1]` of `a` by `b[e]`, into the same rows of `c`.
///
/// The shapes are `[m, k]`, `[experts, k, n]`, `[experts + 1]` and `[m, n]`. `starts` must not
/// fall. Rows that belong to no expert are left as they were.
pub fn grouped_matmul<A: Number, B: WeightOf<A>, C: Number>(
    a: &Tensor<A, 2>,
    b: &Tensor<B, 3>,
    starts: &Tensor<u32, 1>,
    c: &mut impl TensorMut<C, 2>,
) -> Result<(), Error> {
    let (op, [m, k], [experts, _, n]) = (Op("grouped_matmul"), a.shape(), b.shape());
    op.shape("b", b, "experts, k, n", [experts, k, n])?;
    op.shape("starts", starts, "experts + 1", [experts + 1])?;
    op.shape("c", c.as_tensor(), "m, n", [m, n])?;
    // Tiles suit an expert with twice its share, so that few read their weights twice.
    let busy = m.min((2 * m).div_ceil(experts.max(1)));
    let tile = Problem::of(a, b, [experts.min(m), busy, n]).tiling(Some(1)).tile;
    let grid = [segments::blocks(m, tile[0], experts), n.div_ceil(tile[1])];
    launch!(grouped(a, b, starts, c, tile), grid)
}

#[tile_kernel]
fn grouped<A: Number, B: Number, C: Number>(
    a: &Tensor<A, 2>,
    b: &Tensor<B, 3>,
    starts: &Tensor<u32, 1>,
    c: &mut Tensor<C, 2>,
    #[constant] tile: [usize; 3],
) {
    let ((expert, i), j) = (locate(starts, block_id(0), tile[0]), block_id(1));
    let (start, end) = bounds(starts, expert);
    let a = a.slice([start..end, ..]);
    let b = b.index_axis(0, expert);
    if i * tile[0] >= a.dim(0) {
        return;
    }
    let mut sum = no_products::<A::Acc>(tile);
    for k in 0..a.dim(1).div_ceil(tile[2]) {
        let weights = b.load([k, j], [tile[2], tile[1]]).cast::<A>();
        sum = add_product(a.load([i, k], [tile[0], tile[2]]), weights, sum);
    }
    c.slice_mut([start..end, ..]).store([i, j], total(sum, tile).cast::<C>());
}
