use tile_kernel::prelude::*;

#[tile_fn]
fn ones(#[constant] n: usize) -> Tile<f32> {
    full([n], 1.0)
}

#[tile_fn]
fn width() -> usize {
    64
}

#[tile_fn]
fn twos(n: usize) -> Tile<f32> {
    full([n], 2.0)
}

#[tile_kernel]
fn kernel(y: &mut Tensor<f32, 1>, n: usize) {
    y.store([0], ones(n));
    y.store([1], zeros([width()]));
    y.store([2], twos(4).sum_axis(n));
}

fn main() {}
