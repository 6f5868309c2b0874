use tile_kernel::prelude::*;

/// Brings each row to mean 0 and variance 1, then scales and shifts it. `cols` is at least the
/// row's length: lanes past its end stay padding through `row - mean`, so the variance skips them.
#[tile_kernel]
pub fn layer_norm(
    x: &Tensor<f32, 2>,
    weight: &Tensor<f32, 1>,
    bias: &Tensor<f32, 1>,
    y: &mut Tensor<f32, 2>,
    epsilon: f32,
    #[constant] cols: usize,
) {
    let row = x.load([block_id(0), 0], [1, cols]);
    let n = x.dim(1).cast::<f32>();
    let centred = row - row.sum_axis(1) / n;
    let variance = (centred * centred).sum_axis(1) / n;
    let normal = centred * (variance + epsilon).rsqrt();
    y.store([block_id(0), 0], normal * weight.load([0], [cols]) + bias.load([0], [cols]));
}
