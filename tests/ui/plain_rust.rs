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

fn mix(a: f32, b: f32, t: f32) -> f32 {
    a + (b - a) * t
}

fn length(x: &Tensor<f32, 1>) -> usize {
    x.len()
}

#[tile_fn]
fn narrow(x: Tile<f16>) -> f16 {
    x
}

#[tile_kernel]
fn calls(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    let tile = x.load([0], [4]);
    y.store([0], tile + mix(tile * 2.0, tile.fract(), tile));
    y.store([0], tile.map(|lane| square(lane)));
    let _ = length(x);
    let _ = narrow(tile);
}

fn main() {
    let _ = Point { x: 1.0, y: 2.0 };
}
