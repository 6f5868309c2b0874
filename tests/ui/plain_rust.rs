use std::cell::Cell;

use tile_kernel::prelude::*;

fn square(x: f32) -> f32 {
    x * x
}

fn counter() -> Cell<usize> {
    Cell::new(0)
}

#[derive(Clone, Copy)]
struct Stats {
    sum: Tile<f32>,
}

#[derive(Clone, Copy, Element)]
struct Point {
    x: f32,
    y: f32,
}

impl Point {
    #[tile_fn]
    fn norm(self) -> f32 {
        self.x * self.x + self.y * self.y
    }
}

#[tile_kernel]
fn other(y: &mut Tensor<f32, 1>) {
    y.store([0], 0.0);
}

#[tile_kernel]
fn habits(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, scale: f32) {
    let tile = x.load([0], [4]);
    let _ = square(scale);
    let _ = x.len();
    let _ = tile.iter();
    let mut stats = Stats { sum: tile };
    stats.sum += tile;
    other(y);
}

#[tile_kernel]
fn structs(y: &mut Tensor<f32, 1>, n: usize) {
    let _ = Point { x: 1.0 };
    let _ = Point { x: 1.0, y: n };
    let calls = counter();
    for k in 0..n {
        calls.set(calls.get() + 1);
        y.store([k], 0.0);
    }
}

fn main() {
    let _ = Point { x: 1.0, y: 2.0 };
}
