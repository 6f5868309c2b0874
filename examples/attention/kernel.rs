use tile_kernel::prelude::*;

/// Attention over `[heads, length, D]`, for `BQ` queries of one head in each block. The scores are
/// never stored: `BK` keys are taken at a time, under a running softmax. `scale` is positive.
#[tile_kernel]
pub fn attention<const BQ: usize, const BK: usize, const D: usize>(
    q: &Tensor<f16, 3>,
    k: &Tensor<f16, 3>,
    v: &Tensor<f16, 3>,
    out: &mut Tensor<f16, 3>,
    scale: f32,
    #[constant] causal: bool,
) {
    let scale = scale * std::f32::consts::LOG2_E;
    let (i, head) = (block_id(0), block_id(1));
    let (k, v) = (k.index_axis(0, head), v.index_axis(0, head));
    let queries = q.index_axis(0, head).load([i, 0], [BQ, D]);
    let rows = (i * BQ + arange(BQ)).reshape([BQ, 1]);

    let mut greatest = full([BQ, 1], f32::NEG_INFINITY);
    let (mut total, mut sum) = (zeros::<f32>([BQ, 1]), zeros::<f32>([BQ, D]));
    let seen = if causal { k.dim(0).min((i + 1) * BQ) } else { k.dim(0) };
    for j in 0..seen.div_ceil(BK) {
        let mut scores = mma(queries, k.load([j, 0], [BK, D]).transpose(), 0.0);
        if causal {
            scores = select(j * BK + arange(BK) <= rows, scores, f32::NEG_INFINITY);
        }
        let new_greatest = greatest.max(scores.max_axis(1) * scale);
        let weights = (scores * scale - new_greatest).exp2_approx();
        let decay = (greatest - new_greatest).exp2_approx();
        total = total * decay + weights.sum_axis(1);
        sum = mma(weights.cast::<f16>(), v.load([j, 0], [BK, D]), sum * decay);
        greatest = new_greatest;
    }
    out.index_axis_mut(0, head).store([i, 0], (sum * total.recip_approx()).cast::<f16>());
}
