use tile_kernel::prelude::*;

#[tile_kernel]
fn from_an_extent(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let (rows, cols) = (1, x.dim(1));
    let half = cols / 2;
    let row = x.load([0, 0], [rows, half]);
    y.store([0, 0], row.exp());
}

#[tile_kernel]
fn from_the_grid(y: &mut Tensor<usize, 1>) {
    y.store([0], arange(block_id(0) + 1));
}

#[tile_kernel]
fn from_a_counter(y: &mut Tensor<f32, 1>) {
    for k in 1..4 {
        y.store([0], zeros([k]));
    }
}

#[tile_kernel]
fn from_a_variable(y: &mut Tensor<f32, 1>) {
    let mut n = 4;
    n *= 2;
    let shape = [n, 1];
    y.store([0], zeros::<f32>(shape).reshape([8]));
}

#[tile_kernel]
fn in_an_unrolled_loop(y: &mut Tensor<f32, 1>, count: usize) {
    #[unroll]
    for k in 0..count {
        y.store([k], 1.0);
    }
}

#[tile_kernel]
fn in_a_constant(y: &mut Tensor<f32, 1>) {
    #[constant]
    let n = y.dim(0);
    y.store([0], zeros([n]));
}

#[tile_kernel]
fn in_both_bounds(y: &mut Tensor<f32, 1>) {
    for k in 0..4 {
        y.store([0], y.load([0], [4]).slice_axis(0, k..k + 1));
    }
}

#[tile_kernel]
fn from_a_tensors_shape(y: &mut Tensor<f32, 1>) {
    y.store([0], zeros(y.shape()));
}

fn main() {}
