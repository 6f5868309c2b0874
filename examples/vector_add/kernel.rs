use tile_kernel::prelude::*;

/// `c = a + b`. Each block adds `TILE` elements; the last may find fewer, and needs no mask.
#[tile_kernel]
pub fn vector_add<T: Number, const TILE: usize>(
    a: &Tensor<T, 1>,
    b: &Tensor<T, 1>,
    c: &mut Tensor<T, 1>,
) {
    let i = block_id(0);
    c.store([i], a.load([i], [TILE]) + b.load([i], [TILE]));
}
