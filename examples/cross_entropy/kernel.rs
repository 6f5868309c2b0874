use tile_kernel::prelude::*;

/// The loss of each row of `logits` against its label, one row to a block. A row of any length is
/// read once, with its sum of exponentials kept relative to the greatest logit so far.
#[tile_kernel]
pub fn cross_entropy<const TILE: usize>(
    logits: &Tensor<f32, 2>,
    labels: &Tensor<u32, 1>,
    loss: &mut Tensor<f32, 1>,
) {
    let i = block_id(0);
    let row = logits.index_axis(0, i);
    let (mut greatest, mut total) = (f32::MIN, 0.0_f32);
    for j in 0..row.dim(0).div_ceil(TILE) {
        let x = row.load([j], [TILE]);
        let new_greatest = greatest.max(x.reduce_max());
        total = total * (greatest - new_greatest).exp() + (x - new_greatest).exp().sum();
        greatest = new_greatest;
    }
    // A label that names no class gives NaN.
    let chosen = row.gather_or([labels.gather([i]) as usize], f32::NAN);
    loss.store([i], greatest - chosen + total.ln());
}
