#![deny(warnings)]

use tile_kernel::prelude::*;

#[tile_fn]
fn first(a: f32, unused_argument: f32) -> f32 {
    a
}

#[tile_kernel]
fn careless(y: &mut Tensor<f32, 1>, unused_parameter: f32) {
    let unused_tile = y.load([0], [4]);
    let mut never_changed = first(1.0, 2.0);
    for unused_counter in 0..4 {
        y.store([0], never_changed);
    }
    never_changed.exp();
}

fn main() {
    let mut y = Tensor::zeros(&Device::cpu(), [8]).unwrap();
    careless(&mut y, 1.0);
}
