use tile_kernel::prelude::*;

#[tile_kernel]
fn mixed(x: &Tensor<f16, 2>, y: &mut Tensor<f32, 2>, row: i32) {
    let half = x.load([0, 0], [16, 16]);
    let single = y.load([0, 0], [16, 16]);
    let _ = single + half;
    let _ = single * 2;
    let _ = half * 2;
    let _ = single < half;
    let _ = mma(half, half, half);
    let _ = x.load([row, 0], [16, 16]);
    let _ = x.load([0], [16, 16]);
    let _ = arange(4).exp();
    y.store([0, 0], half);
}

#[tile_kernel]
fn control(y: &mut Tensor<f32, 1>, n: usize, scale: f32) {
    if n {
        y.store([0], 1.0);
    }
    let _ = if n > 0 { scale } else { n };
    let mut names = Vec::<usize>::new();
    names.push(1);
    let mut total = scale;
    total = n;
    y.store([0], total);
}

#[tile_kernel]
fn read_only(x: &Tensor<f32, 1>) {
    x.store([0], 1.0);
}

#[tile_kernel]
fn unbounded<T: Primitive>(x: &Tensor<T, 1>, y: &mut Tensor<T, 1>) {
    let tile = x.load([0], [4]);
    y.store([0], tile + tile);
}

fn main() {}
