//! A mixture of experts' products in one launch. How many rows each expert has stays on the device.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::WeightOf;
use super::steps::{Steps, add_product, no_products, total, weights};
use super::tiling::{Problem, Tiling};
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
    let Tiling { steps, schedule, .. } =
        Problem::of(a, b, [experts.min(m), busy, n]).tiling(Some(1));
    let grid = [segments::blocks(m, steps.rows, experts), n.div_ceil(steps.columns)];
    launch!(grouped(a, b, starts, c, steps), grid, schedule)
}

#[tile_kernel]
fn grouped<A: Number, B: Number, C: Number>(
    a: &Tensor<A, 2>,
    b: &Tensor<B, 3>,
    starts: &Tensor<u32, 1>,
    c: &mut Tensor<C, 2>,
    #[constant] steps: Steps,
) {
    let ((expert, i), j) = (locate(starts, block_id(0), steps.rows), block_id(1));
    let (start, end) = bounds(starts, expert);
    let a = a.slice([start..end, ..]);
    let b = b.index_axis(0, expert);
    if i * steps.rows >= a.dim(0) {
        return;
    }
    let mut sum = no_products::<A::Acc>(steps);
    for k in 0..a.dim(1).div_ceil(steps.depth) {
        let rows = a.load([i, k], [steps.rows, steps.depth]);
        sum = add_product(rows, weights(b, [k, j], steps), sum, steps);
    }
    c.slice_mut([start..end, ..]).store([i, j], total(sum, steps).cast::<C>());
}
