use tile_kernel::prelude::*;

/// `y` is `x` transposed. Each block moves one square tile, and both reads and writes whole rows.
#[tile_kernel]
pub fn transpose<T: Element, const TILE: usize>(x: &Tensor<T, 2>, y: &mut Tensor<T, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    y.store([j, i], x.load([i, j], [TILE, TILE]).transpose());
}
