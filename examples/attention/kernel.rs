use tile_kernel::prelude::*;

/// The softmax of the keys seen so far: each row's greatest score, its total weight, and its
/// weighted sum of values.
type Running = (Tile<f32>, Tile<f32>, Tile<f32>);

/// Takes in one tile of keys. Weights are powers of two, so `scale` includes `log2(e)`.
#[tile_fn]
fn absorb(running: Running, scores: Tile<f32>, values: Tile<f16>, scale: f32) -> Running {
    let (greatest, total, sum) = running;
    let new_greatest = greatest.max(scores.max_axis(1) * scale);
    let weights = (scores * scale - new_greatest).exp2_approx();
    let decay = (greatest - new_greatest).exp2_approx();
    let sum = mma(weights.cast::<f16>(), values, sum * decay);
    (new_greatest, total * decay + weights.sum_axis(1), sum)
}

/// Causal attention over `[heads, length, D]`, for `BQ` queries of one head in each block. The
/// scores are never stored, and `BK` keys are taken at a time, which must divide `BQ`. `scale`
/// is positive.
#[tile_kernel]
pub fn attention<const BQ: usize, const BK: usize, const D: usize>(
    q: &Tensor<f16, 3>,
    k: &Tensor<f16, 3>,
    v: &Tensor<f16, 3>,
    out: &mut Tensor<f16, 3>,
    scale: f32,
) {
    let scale = scale * std::f32::consts::LOG2_E;
    let (i, head) = (block_id(0), block_id(1));
    let (k, v) = (k.index_axis(0, head), v.index_axis(0, head));
    let queries = q.index_axis(0, head).load([i, 0], [BQ, D]);
    let mut running =
        (full([BQ, 1], f32::NEG_INFINITY), zeros::<f32>([BQ, 1]), zeros::<f32>([BQ, D]));

    // Every query of this block sees the keys before its first, so these need no causal mask.
    let diagonal = i * (BQ / BK);
    for j in 0..diagonal {
        let scores = mma(queries, k.load([j, 0], [BK, D]).transpose(), 0.0);
        running = absorb(running, scores, v.load([j, 0], [BK, D]), scale);
    }
    let rows = arange(BQ).reshape([BQ, 1]);
    for step in 0..BQ / BK {
        let j = diagonal + step;
        let scores = mma(queries, k.load([j, 0], [BK, D]).transpose(), 0.0);
        let scores = select(step * BK + arange(BK) <= rows, scores, f32::NEG_INFINITY);
        running = absorb(running, scores, v.load([j, 0], [BK, D]), scale);
    }
    let (_, total, sum) = running;
    out.index_axis_mut(0, head).store([i, 0], (sum * total.recip_approx()).cast::<f16>());
}
