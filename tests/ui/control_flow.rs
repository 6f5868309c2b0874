use tile_kernel::prelude::*;

#[tile_kernel]
fn loops(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, n: usize) {
    let tile = x.load([0], [4]);
    for lane in tile {
        y.store([0], lane);
    }
    let range = 0..n;
    for k in range {
        y.store([k], 0.0);
    }
    for k in (0..n).filter(|k| k % 2 == 0) {
        y.store([k], 0.0);
    }
    #[unroll]
    for k in (0..n).step_by(2) {
        y.store([k], 0.0);
    }
    for k in 0.0..1.5 {
        y.store([0], 0.0);
    }
}

#[tile_kernel]
fn waits_for_ever(y: &mut Tensor<f32, 1>) {
    loop {
        y.store([0], 1.0);
    }
}

#[tile_kernel]
fn jumps(y: &mut Tensor<f32, 1>, n: usize) {
    for k in 0..n {
        let tile = y.load([k], [4]).map(|lane| if lane < 0.0 { continue } else { lane });
        if k == 3 {
            break tile;
        }
    }
    if n == 0 {
        return 1.0;
    }
}

#[tile_fn]
fn wrong_return(x: f32, n: usize) -> f32 {
    if n == 0 {
        return n;
    }
    x
}

#[tile_fn]
fn no_final_value(x: f32) -> f32 {
    if x < 0.0 {
        return 0.0;
    }
    let _ = x + 1.0;
}

#[tile_fn]
fn missing_case(n: u32) -> f32 {
    match n {
        0 => 1.0,
        1..=9 => 2.0,
    }
}

#[tile_fn]
fn wrong_pattern(x: f32) -> f32 {
    match x {
        0 => 1.0,
        _ => x,
    }
}

#[tile_fn]
fn optional(x: f32) -> Option<f32> {
    if x > 0.0 { Some(x) } else { None }
}

#[tile_fn]
fn assertion_of_a_number(n: usize) {
    assert!(n);
}

fn main() {}
