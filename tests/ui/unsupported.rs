use tile_kernel::prelude::*;

#[tile_kernel]
fn syntax(y: &mut Tensor<f32, 1>, n: usize) {
    while n > 0 {}
    for k in 0..n {
        if k == 3 {
            break;
        }
    }
    for k in (0..n).step_by(2) {
        y.store([k], 0.0);
    }
    let value = match n {
        0 => 1.0,
        _ => 2.0,
    };
    if let Some(limit) = Some(4) {
        y.store([limit], value);
    }
    let later;
    println!("{value}");
    if n == 0 {
        return;
    }
}

#[tile_kernel]
fn signature(x: Tensor<f32, 1>, data: &[f32], tile: Tile<f32>) -> f32 {
    0.0
}

#[tile_kernel(warps = 4)]
fn options(y: &mut Tensor<f32, 1>) {
    y.store([0], 0.0);
}

fn main() -> Result<(), tile_kernel::Error> {
    let mut y = Tensor::zeros(&Device::cpu(), [8])?;
    launch!(syntax(&mut y, 1), grid = [1])?;
    launch!(options(&mut y), grid = [1])
}
