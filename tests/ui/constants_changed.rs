use tile_kernel::prelude::*;

#[tile_kernel]
fn in_a_loop(y: &mut Tensor<usize, 1>) {
    #[constant]
    let mut n = 0;
    for k in 0..y.dim(0) {
        n += 1;
        y.store([k], n);
    }
}

#[tile_kernel]
fn in_a_branch(y: &mut Tensor<usize, 1>, wide: bool) {
    #[constant]
    let mut n = 4;
    if wide {
        n = 8;
    }
    y.store([0], arange(n));
}

#[tile_kernel]
fn by_a_method(y: &mut Tensor<usize, 1>) {
    #[constant]
    let mut seen = Vec::new();
    for _ in 0..y.dim(0) {
        seen.push(());
    }
    y.store([0], seen.len());
}

#[tile_kernel]
fn by_a_closure(y: &mut Tensor<usize, 1>, flag: bool) {
    #[constant]
    let mut n = 0;
    #[constant]
    let mut bump = || n += 1;
    if flag {
        bump();
    }
    y.store([0], n);
}

#[tile_kernel]
fn in_a_map(y: &mut Tensor<usize, 1>) {
    let mut total = 0;
    y.store([0], arange(4).map(|lane| {
        total += lane;
        total
    }));
}

#[tile_kernel]
fn in_a_cell(y: &mut Tensor<usize, 1>) {
    let n = std::cell::Cell::new(0);
    for k in 0..y.dim(0) {
        y.store([k], n.replace(1));
    }
}

fn main() {}
