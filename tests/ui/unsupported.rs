use tile_kernel::prelude::*;

#[tile_kernel]
fn syntax(y: &mut Tensor<f32, 1>, n: usize) {
    let later;
    let zeros = vec![0.0; 4];
    let checked = n.checked_sub(1)?;
    unsafe { y.store([0], 1.0) }
}

#[tile_kernel]
fn signature(x: Tensor<f32, 1>, data: &[f32], tile: Tile<f32>) -> f32 {
    0.0
}

#[tile_kernel(warps = 4)]
fn options(y: &mut Tensor<f32, 1>) {
    y.store([0], 0.0);
}

#[tile_fn]
impl Running {}

#[derive(RunTime)]
struct Running {
    sum: Tile<f32>,
    count: u32,
}

fn main() -> Result<(), tile_kernel::Error> {
    let mut y = Tensor::zeros(&Device::cpu(), [8])?;
    launch!(syntax(&mut y, 1), grid = [1])?;
    launch!(options(&mut y), grid = [1])
}
