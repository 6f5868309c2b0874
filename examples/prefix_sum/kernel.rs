use tile_kernel::prelude::*;

/// The running sum along each row. One block walks a row tile by tile, carrying the total so far.
#[tile_kernel]
pub fn prefix_sum<const TILE: usize>(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let row = block_id(0);
    let mut carry = 0.0_f32;
    for j in 0..x.dim(1).div_ceil(TILE) {
        let tile = x.load([row, j], [1, TILE]);
        y.store([row, j], carry + tile.cumsum_axis(1));
        carry += tile.sum();
    }
}
