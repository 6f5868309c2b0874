//! The first half of a gated feed-forward layer: two products of one `a`, of which only the
//! combination is stored.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::WeightOf;
use super::steps::{Steps, add_product, no_products, total, weights};
use super::tiling::{Problem, Tiling};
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
    let Tiling { mut steps, schedule, .. } = Problem::of(a, gate, [1, m, 2 * n]).tiling(Some(1));
    steps.columns = steps.columns.div_ceil(2);
    let grid = [m.div_ceil(steps.rows), n.div_ceil(steps.columns)];
    launch!(gated(a, gate, up, c, activation, steps), grid, schedule)
}

#[tile_kernel]
fn gated<A: Float, B: Number, C: Float>(
    a: &Tensor<A, 2>,
    gate: &Tensor<B, 2>,
    up: &Tensor<B, 2>,
    c: &mut Tensor<C, 2>,
    #[constant] activation: Activation,
    #[constant] steps: Steps,
) {
    let (i, j) = (block_id(0), block_id(1));
    let (mut gates, mut ups) = (no_products::<A::Acc>(steps), no_products::<A::Acc>(steps));
    for k in 0..a.dim(1).div_ceil(steps.depth) {
        let rows = a.load([i, k], [steps.rows, steps.depth]);
        gates = add_product(rows, weights(gate, [k, j], steps), gates, steps);
        ups = add_product(rows, weights(up, [k, j], steps), ups, steps);
    }
    let gated = activate::<C>(gates.cast(), activation) * ups.cast::<C::Acc>();
    c.store([i, j], total(gated, steps).cast::<C>());
}
