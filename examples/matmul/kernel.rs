use tile_kernel::prelude::*;

/// `c = a b`. Each block computes one `BM` by `BN` tile of `c`, whatever the matrices' sizes.
#[tile_kernel]
pub fn matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    c: &mut Tensor<T, 2>,
) {
    let (i, j) = (block_id(0), block_id(1));
    let mut acc = zeros::<T::Acc>([BM, BN]); // f32, or f64 for f64
    for k in 0..a.dim(1).div_ceil(BK) {
        acc = mma(a.load([i, k], [BM, BK]), b.load([k, j], [BK, BN]), acc);
    }
    c.store([i, j], acc.cast::<T>());
}
