//! The forward pass: each block takes one tile of one head's queries past all the keys they see.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use super::rows::{block_of_queries, is_seen, keys_seen};
use super::softmax::{Softmax, in_base_2};
use super::tiling::{self, Tiling};
use super::{Attention, Plan};
use crate::check::Op;

/// `out = softmax(scale q kᵀ) v`, over `[batch, heads, length, depth]`.
///
/// `k` and `v` may have fewer heads, each of which then serves that many neighbouring heads of `q`.
/// A query that sees no key gives zeros.
pub fn attention<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut impl TensorMut<T, 4>,
    options: Attention<'_>,
) -> Result<(), Error> {
    run(Op("attention"), [q, k, v], out.view_mut(), None, options)
}

/// [`attention`], which also writes what the [backward pass](crate::attention_backward) needs: the
/// log-sum-exp of each query's scaled scores, as `[batch, heads, queries]`.
pub fn attention_with_log_sums<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut impl TensorMut<T, 4>,
    log_sums: &mut impl TensorMut<T::Acc, 3>,
    options: Attention<'_>,
) -> Result<(), Error> {
    let op = Op("attention_with_log_sums");
    run(op, [q, k, v], out.view_mut(), Some(log_sums.view_mut()), options)
}

fn run<T: Float>(
    op: Op,
    [q, k, v]: [&Tensor<T, 4>; 3],
    mut out: ViewMut<'_, T, 4>,
    mut log_sums: Option<ViewMut<'_, T::Acc, 3>>,
    options: Attention<'_>,
) -> Result<(), Error> {
    let plan = Plan::new(op, [q, k, v], options)?;
    plan.check_output(op, "out", &out)?;
    log_sums.as_ref().map_or(Ok(()), |it| plan.check_log_sums(op, it))?;
    let Plan { query_starts, key_starts, scale, .. } = plan;
    let (tiles, causal) = (tiling::forward(q.device(), &plan), options.causal);
    let log_sums = log_sums.as_mut().map(|it| it as _);
    launch!(
        forward(q, k, v, query_starts, key_starts, &mut out, log_sums, scale, causal, tiles),
        grid = [plan.blocks(plan.queries, tiles.queries), plan.heads, plan.batch]
    )
}

#[tile_kernel]
fn forward<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    query_starts: Option<&Tensor<u32, 1>>,
    key_starts: Option<&Tensor<u32, 1>>,
    out: &mut Tensor<T, 4>,
    log_sums: Option<&mut Tensor<T::Acc, 3>>,
    scale: T::Acc,
    #[constant] causal: bool,
    #[constant] tiles: Tiling,
) {
    let Tiling { queries: rows, keys: columns, depth, value_depth } = tiles;
    let (own, i, seen) = block_of_queries(q, k, query_starts, key_starts, rows, causal);
    if query_starts.is_some() && i * rows >= own.count() {
        return;
    }
    let (queries, scale) = (own.load(q, i, [rows, depth]), in_base_2(scale));
    let places = (i * rows + arange(rows)).insert_axis(1);

    let mut softmax = Softmax::<T::Acc>::new(rows, value_depth);
    for j in 0..keys_seen(own, (i + 1) * rows, seen, causal).div_ceil(columns) {
        let mut scores = mma(queries, seen.load(k, j, [columns, depth]).transpose(), T::Acc::ZERO);
        if causal {
            let mask = is_seen(own, places, seen, j * columns + arange(columns));
            scores = select(mask, scores, T::Acc::NEG_INFINITY);
        }
        softmax.add(scores, scale, seen.load(v, j, [columns, value_depth]));
    }
    own.store(out, i, softmax.mean().cast::<T>());
    if let Some(log_sums) = log_sums {
        own.store_line(log_sums, i, softmax.log_sum());
    }
}
