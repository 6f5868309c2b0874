//! The meaning of each construct of the language, checked by running it on the CPU.

use tile_kernel::Error;
use tile_kernel::prelude::*;

#[tile_kernel]
fn matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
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

#[tile_kernel]
fn softmax(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
    let row = x.load([block_id(0), 0], [1, cols]);
    let e = (row - row.max_axis(1)).exp();
    y.store([block_id(0), 0], e / e.sum_axis(1));
}

#[test]
fn matmul_and_softmax_run() -> Result<(), Error> {
    let device = Device::cpu();
    let (m, k, n) = (300_usize, 200_usize, 100_usize);
    let a = Tensor::from_slice(&device, &vec![f16::ONE; m * k], [m, k])?;
    let b = Tensor::from_slice(&device, &vec![f16::ONE; k * n], [k, n])?;
    let mut c = Tensor::<f16, 2>::zeros(&device, [m, n])?;
    launch!(
        matmul::<f16, 128, 128, 32>(&a, &b, &mut c),
        grid = [m.div_ceil(128), n.div_ceil(128)]
    )?;
    assert!(c.to_vec()?.iter().all(|x| x.to_f32() == 200.0));

    let x = Tensor::from_slice(&device, &[5.0, 5.0, -7.0, -7.0], [2, 2])?;
    let mut y = Tensor::zeros(&device, [2, 2])?;
    launch!(softmax(&x, &mut y, 3), grid = [y.dim(0)])?;
    assert_eq!(y.to_vec()?, [0.5; 4]);
    Ok(())
}
