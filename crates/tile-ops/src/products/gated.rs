//! The first half of a gated feed-forward layer: two products of one `a`, of which only the
//! combination is stored.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::WeightOf;
use super::kernel::{add_product, no_products, total};
use super::tiling::Problem;
use crate::check::Op;
use crate::{Activation, activate};

/// `c = activation(a gate) * (a up)`, with `gate` and `up` of shape `[k, n]`. With
/// [`Activation::Silu`] that is SwiGLU.
pub fn gated_matmul<A: Float, B: WeightOf<A>, C: Float>(
    a: &Tensor<A, 2>,
    gate: &Tensor<B, 2>,
    up: &Tensor<B, 2>,
    c: &mut impl TensorMut<C, 2>,
    activation: Activation,
) -> Result<(), Error> {
    let (op, [m, k], n) = (Op("gated_matmul"), a.shape(), gate.dim(1));
    op.shape("gate", gate, "k, n", [k, n])?;
    op.shape("up", up, "k, n", [k, n])?;
    op.shape("c", c.as_tensor(), "m, n", [m, n])?;
    // The two sums together are as wide as one product's tile.
    let [rows, columns, depth] = Problem::of(a, gate, [1, m, 2 * n]).tiling(Some(1)).tile;
    let tile = [rows, columns.div_ceil(2), depth];
    launch!(gated(a, gate, up, c, activation, tile), grid = [m.div_ceil(rows), n.div_ceil(tile[1])])
}

#[tile_kernel]
fn gated<A: Float, B: Number, C: Float>(
    a: &Tensor<A, 2>,
    gate: &Tensor<B, 2>,
    up: &Tensor<B, 2>,
    c: &mut Tensor<C, 2>,
    #[constant] activation: Activation,
    #[constant] tile: [usize; 3],
) {
    let (i, j) = (block_id(0), block_id(1));
    let (mut gates, mut ups) = (no_products::<A::Acc>(tile), no_products::<A::Acc>(tile));
    for k in 0..a.dim(1).div_ceil(tile[2]) {
        let rows = a.load([i, k], [tile[0], tile[2]]);
        gates = add_product(rows, gate.load([k, j], [tile[2], tile[1]]).cast::<A>(), gates);
        ups = add_product(rows, up.load([k, j], [tile[2], tile[1]]).cast::<A>(), ups);
    }
    c.store([i, j], (activate(total(gates, tile), activation) * total(ups, tile)).cast::<C>());
}
