//! The backward pass, in two kernels: one for the queries' gradient and one for the keys' and
//! values'. Each element is summed by one block, so there are no atomics and runs repeat exactly.
//!
//! With weights `p = exp(scale q kᵀ - log_sum)`, a score's gradient is `p * (d_out vᵀ - mean)`,
//! where `mean` is the row's sum of `d_out * out`.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::rows::{Rows, block_of_queries, is_seen, keys_seen, place};
use super::softmax::in_base_2;
use super::tiling::{self, Tiling};
use super::{Attention, Plan};
use crate::check::Op;

/// The operands and results of a call of [`attention_with_log_sums`](crate::attention_with_log_sums).
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each is the argument of its name")]
pub struct Attended<'a, T: Float> {
    pub q: &'a Tensor<T, 4>,
    pub k: &'a Tensor<T, 4>,
    pub v: &'a Tensor<T, 4>,
    pub out: &'a Tensor<T, 4>,
    pub log_sums: &'a Tensor<T::Acc, 3>,
}

/// The gradients of `q`, `k` and `v`, from that of `out`. `options` are the forward pass's.
pub fn attention_backward<T: Float>(
    attended: Attended<'_, T>,
    d_out: &Tensor<T, 4>,
    d_q: &mut impl TensorMut<T, 4>,
    d_k: &mut impl TensorMut<T, 4>,
    d_v: &mut impl TensorMut<T, 4>,
    options: Attention<'_>,
) -> Result<(), Error> {
    let (op, Attended { q, k, v, out, log_sums }) = (Op("attention_backward"), attended);
    let plan = Plan::new(op, [q, k, v], options)?;
    plan.check_output(op, "out", out)?;
    plan.check_output(op, "d_out", d_out)?;
    plan.check_log_sums(op, log_sums)?;
    op.shape("d_q", d_q.as_tensor(), "the axes of `q`", q.shape())?;
    op.shape("d_k", d_k.as_tensor(), "the axes of `k`", k.shape())?;
    op.shape("d_v", d_v.as_tensor(), "the axes of `v`", v.shape())?;
    // The first kernel does not see these two, and must not write if the second cannot run.
    op.require([d_k.as_tensor(), d_v.as_tensor()].map(Tensor::device) == [q.device(); 2], || {
        format!("`d_k` and `d_v` must be on {}, as `q` is", q.device())
    })?;

    let (starts, scale, causal) =
        ([plan.query_starts, plan.key_starts], plan.scale, options.causal);
    let mut means = Tensor::scratch(q.device(), log_sums.shape())?;
    let [by_queries, by_keys] = tiling::backward(q.device(), &plan);
    launch!(
        of_queries(
            q, k, v, out, log_sums, d_out, starts[0], starts[1], &mut means, d_q, scale, causal,
            by_queries
        ),
        grid = [plan.blocks(plan.queries, by_queries.queries), plan.heads, plan.batch]
    )?;
    launch!(
        of_keys(
            q, k, v, &means, log_sums, d_out, starts[0], starts[1], d_k, d_v, scale, causal,
            by_keys
        ),
        grid = [plan.blocks(plan.keys, by_keys.keys), plan.key_heads, plan.batch]
    )
}

/// It also writes each row's `mean`, for the other kernel.
#[tile_kernel]
fn of_queries<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &Tensor<T, 4>,
    log_sums: &Tensor<T::Acc, 3>,
    d_out: &Tensor<T, 4>,
    query_starts: Option<&Tensor<u32, 1>>,
    key_starts: Option<&Tensor<u32, 1>>,
    means: &mut Tensor<T::Acc, 3>,
    d_q: &mut Tensor<T, 4>,
    scale: T::Acc,
    #[constant] causal: bool,
    #[constant] tiles: Tiling,
) {
    let Tiling { queries: rows, keys: columns, depth, value_depth } = tiles;
    let (own, i, seen) = block_of_queries(q, k, query_starts, key_starts, rows, causal);
    if query_starts.is_some() && i * rows >= own.count() {
        return;
    }
    let queries = own.load(q, i, [rows, depth]);
    let gradients = own.load(d_out, i, [rows, value_depth]);
    let results = own.load(out, i, [rows, value_depth]);
    let mean = (gradients.cast::<T::Acc>() * results.cast::<T::Acc>()).sum_axis(1);
    own.store_line(means, i, mean);
    let log_sum = own.load_line(log_sums, i, rows).insert_axis(1);
    let places = (i * rows + arange(rows)).insert_axis(1);

    let mut sum = zeros::<T::Acc>([rows, depth]);
    for j in 0..keys_seen(own, (i + 1) * rows, seen, causal).div_ceil(columns) {
        let keys = seen.load(k, j, [columns, depth]);
        let values = seen.load(v, j, [columns, value_depth]);
        let mut weights = weights_of(mma(queries, keys.transpose(), T::Acc::ZERO), scale, log_sum);
        if causal {
            let mask = is_seen(own, places, seen, j * columns + arange(columns));
            weights = select(mask, weights, 0.0);
        }
        let d_scores = weights * (mma(gradients, values.transpose(), T::Acc::ZERO) - mean);
        sum = mma(d_scores.cast::<T>(), keys, sum);
    }
    own.store(d_q, i, (sum * scale).cast::<T>());
}

/// The scores are transposed here, so that a row of each product is a key.
#[tile_kernel]
fn of_keys<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    means: &Tensor<T::Acc, 3>,
    log_sums: &Tensor<T::Acc, 3>,
    d_out: &Tensor<T, 4>,
    query_starts: Option<&Tensor<u32, 1>>,
    key_starts: Option<&Tensor<u32, 1>>,
    d_k: &mut Tensor<T, 4>,
    d_v: &mut Tensor<T, 4>,
    scale: T::Acc,
    #[constant] causal: bool,
    #[constant] tiles: Tiling,
) {
    let Tiling { queries: columns, keys: rows, depth, value_depth } = tiles;
    let ((sequence, j), key_head) = (place(key_starts, block_id(0), rows), block_id(1));
    let own = Rows::of(k, key_head, key_starts, sequence);
    if key_starts.is_some() && j * rows >= own.count() {
        return;
    }
    let (keys, values) = (own.load(k, j, [rows, depth]), own.load(v, j, [rows, value_depth]));
    let places = (j * rows + arange(rows)).insert_axis(1);
    let (all, group) = (Rows::of(q, 0, query_starts, sequence), q.dim(1) / k.dim(1));
    let blind = if causal { (j * rows + all.count()).saturating_sub(own.count()) } else { 0 };

    let mut key_sum = zeros::<T::Acc>([rows, depth]);
    let mut value_sum = zeros::<T::Acc>([rows, value_depth]);
    for head in key_head * group..(key_head + 1) * group {
        let seeing = all.in_head(head);
        for i in blind / columns..all.count().div_ceil(columns) {
            let queries = seeing.load(q, i, [columns, depth]);
            let gradients = seeing.load(d_out, i, [columns, value_depth]);
            let scores = mma(keys, queries.transpose(), T::Acc::ZERO);
            let mut weights = weights_of(scores, scale, seeing.load_line(log_sums, i, columns));
            if causal {
                let mask = is_seen(all, i * columns + arange(columns), own, places);
                weights = select(mask, weights, 0.0);
            }
            let d_weights = mma(values, gradients.transpose(), T::Acc::ZERO);
            let d_scores = weights * (d_weights - seeing.load_line(means, i, columns));
            value_sum = mma(weights.cast::<T>(), gradients, value_sum);
            key_sum = mma(d_scores.cast::<T>(), queries, key_sum);
        }
    }
    own.store(d_k, j, (key_sum * scale).cast::<T>());
    own.store(d_v, j, value_sum.cast::<T>());
}

#[tile_fn]
fn weights_of<S: Float>(scores: Tile<S>, scale: Tile<S>, log_sum: Tile<S>) -> Tile<S> {
    (scores * in_base_2(scale) - in_base_2(log_sum)).exp2_approx()
}
