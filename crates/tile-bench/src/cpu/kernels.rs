//! The examples' kernels, and one for each family of op that they leave out.

macro_rules! examples {
    ($($name:ident $path:literal,)*) => {$(
        #[path = $path]
        pub mod $name;
    )*};
}

examples! {
    cross_entropy "../../../../examples/cross_entropy/kernel.rs",
    dropout "../../../../examples/dropout/kernel.rs",
    fft "../../../../examples/fft/kernel.rs",
    histogram "../../../../examples/histogram/kernel.rs",
    prefix_sum "../../../../examples/prefix_sum/kernel.rs",
    rope "../../../../examples/rope/kernel.rs",
}

use tile_kernel::prelude::*;

/// The last extent of most tiles. Long rows suit a processor's own prefetching.
pub const TILE: usize = 4096;

macro_rules! maps {
    ($($name:ident |$x:ident: $X:ty| -> $Y:ty { $($body:tt)* })*) => {$(
        #[tile_kernel]
        pub fn $name(input: &Tensor<$X, 1>, output: &mut Tensor<$Y, 1>) {
            let $x = input.load([block_id(0)], [TILE]);
            output.store([block_id(0)], $($body)*);
        }
    )*};
}

maps! {
    gelu |x: f32| -> f32 { x * ((x * x * 0.071_354_816 + 1.595_769_2) * x).sigmoid() }
    exp |x: f32| -> f32 { x.exp() }
    sin |x: f32| -> f32 { x.sin() }
    narrow |x: f32| -> f16 { x.cast::<f16>() }
    leaky_relu |x: f32| -> f32 { select(x > 0.0, x, x * 0.01) }
    tanh |x: f32| -> f32 { x.tanh() }
    power |x: f32| -> f32 { (x + 2.0).powf(x) }
    remainder |x: f32| -> f32 { x % 0.013 }
    quantise |x: f32| -> f32 { x.cast::<e4m3>().cast::<f32>() }
    xorshift |x: u32| -> u32 { x ^ (x >> 7) }
    count_ones |x: u32| -> u32 { x.count_ones() }
}

#[tile_kernel]
pub fn divide(x: &Tensor<usize, 1>, y: &mut Tensor<usize, 1>, divisor: usize) {
    y.store([block_id(0)], x.load([block_id(0)], [TILE]) / divisor);
}

/// Scales points of three coordinates to a length of one.
#[tile_kernel]
pub fn normalise(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let points = x.load([block_id(0), 0], [1024, 3]);
    y.store([block_id(0), 0], points / (points * points).sum_axis(1).sqrt());
}

#[tile_kernel]
pub fn bias_gelu(x: &Tensor<f32, 2>, bias: &Tensor<f32, 1>, y: &mut Tensor<f32, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    let z = x.load([i, j], [4, TILE]) + bias.load([j], [TILE]);
    y.store([i, j], z * 0.5 * ((z * std::f32::consts::FRAC_1_SQRT_2).erf() + 1.0));
}

#[tile_kernel]
pub fn swiglu(gate: &Tensor<f32, 1>, up: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    let (i, g) = (block_id(0), gate.load([block_id(0)], [TILE]));
    y.store([i], g * g.sigmoid() * up.load([i], [TILE]));
}

#[tile_kernel]
pub fn rms_norm(
    x: &Tensor<f32, 2>,
    residual: &Tensor<f32, 2>,
    weight: &Tensor<f32, 1>,
    y: &mut Tensor<f32, 2>,
    #[constant] cols: usize,
) {
    let i = block_id(0);
    let row = x.load([i, 0], [1, cols]) + residual.load([i, 0], [1, cols]);
    let square = (row * row).sum_axis(1) / x.dim(1).cast::<f32>();
    y.store([i, 0], row * (square + 1e-5).rsqrt() * weight.load([0], [cols]));
}

/// The five-point Laplacian of all but the border.
#[tile_kernel]
pub fn stencil(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let (i, j) = (block_id(0) * 8, block_id(1) * TILE);
    let across = x.load_at([i + 1, j], [8, TILE], 0.0) + x.load_at([i + 1, j + 2], [8, TILE], 0.0);
    let around =
        across + x.load_at([i, j + 1], [8, TILE], 0.0) + x.load_at([i + 2, j + 1], [8, TILE], 0.0);
    y.store([block_id(0), block_id(1)], around - x.load_at([i + 1, j + 1], [8, TILE], 0.0) * 4.0);
}

#[tile_kernel]
pub fn add_matrices<const ROWS: usize, const COLS: usize>(
    a: &Tensor<f32, 2>,
    b: &Tensor<f32, 2>,
    c: &mut Tensor<f32, 2>,
) {
    let (i, j) = (block_id(0), block_id(1));
    c.store([i, j], a.load([i, j], [ROWS, COLS]) + b.load([i, j], [ROWS, COLS]));
}

macro_rules! row_ops {
    ($($name:ident |$x:ident| -> $Y:ty { $($body:tt)* })*) => {$(
        #[tile_kernel]
        pub fn $name(input: &Tensor<f32, 2>, output: &mut Tensor<$Y, 2>, #[constant] tile: [usize; 2]) {
            let $x = input.load([block_id(0), 0], tile);
            output.store([block_id(0), 0], $($body)*);
        }
    )*};
}

row_ops! {
    sum_rows |x| -> f32 { x.sum_axis(1) }
    argmax |x| -> usize { x.argmax_axis(1) }
    cummax |x| -> f32 { x.cummax_axis(1) }
    sort |x| -> f32 { x.sort_axis(1) }
    top_k |x| -> f32 { x.top_k_axis(1, 8).0 }
}

#[tile_kernel]
pub fn sum_columns(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
    let (j, mut sums) = (block_id(0), zeros::<f32>([1, cols]));
    for i in 0..x.dim(0).div_ceil(16) {
        sums += x.load([i, j], [16, cols]).sum_axis(0);
    }
    y.store([0, j], sums);
}

#[tile_kernel]
pub fn gather(table: &Tensor<f32, 1>, indices: &Tensor<u32, 1>, y: &mut Tensor<f32, 1>) {
    let i = block_id(0);
    y.store([i], table.gather([indices.load([i], [1024]) as usize]));
}

#[tile_kernel]
pub fn scatter(indices: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>) {
    let indices = indices.load([block_id(0)], [1024]);
    y.scatter([indices as usize], indices);
}

#[tile_kernel]
pub fn embedding(
    table: &Tensor<f32, 2>,
    indices: &Tensor<u32, 1>,
    y: &mut Tensor<f32, 2>,
    #[constant] cols: usize,
) {
    let i = block_id(0);
    let rows = (indices.load([i], [32]) as usize).reshape([32, 1]);
    y.store([i, 0], table.gather([rows, arange(cols)]));
}

#[tile_kernel]
pub fn normal(y: &mut Tensor<f32, 1>, seed: u64) {
    y.store([block_id(0)], randn::<f32>(seed, block_id(0) * TILE, [TILE]));
}

#[tile_kernel]
pub fn matmul_i8(
    a: &Tensor<i8, 2>,
    b: &Tensor<i8, 2>,
    c: &mut Tensor<i32, 2>,
    #[constant] rows: usize,
) {
    let (i, j, mut acc) = (block_id(0), block_id(1), zeros::<i32>([rows, 256]));
    for k in 0..a.dim(1).div_ceil(1024) {
        acc = mma(a.load([i, k], [rows, 1024]), b.load([k, j], [1024, 256]), acc);
    }
    c.store([i, j], acc);
}
