use tile_kernel::prelude::*;

#[tile_kernel]
fn double_rows(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    y.store([i, j], x.load([i, j], [1, 256]) * 2.0);
}

/// `y = 2 * x`.
pub fn double(
    x: &Tensor<f32, 2>,
    y: &mut impl TensorMut<f32, 2>,
) -> Result<(), tile_kernel::Error> {
    launch!(double_rows(x, y), grid = [x.dim(0), x.dim(1).div_ceil(256)])
}
