use tile_kernel::prelude::*;

/// Zeroes each element with probability `p`, and scales the rest to keep the mean. No mask is
/// stored: the same `seed` drops the same elements again, with any tile size and on any device.
#[tile_kernel]
pub fn dropout<const TILE: usize>(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, p: f32, seed: u64) {
    let i = block_id(0);
    let keep = rand::<f32>(seed, i * TILE, [TILE]) >= p;
    y.store([i], select(keep, x.load([i], [TILE]) * (1.0 - p).recip(), 0.0));
}
