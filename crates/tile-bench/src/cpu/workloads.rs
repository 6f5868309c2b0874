//! What is raced, at which sizes, and with which tiles.

use anyhow::Result;
use tile_kernel::{Complex, Tensor, bf16, f16, launch};

use super::Against::{self, Best, Blas, Eager, HandFused};
use super::Workload;
use super::kernels::{self, TILE};
use super::products::{attention, matmul_f32, matmul_i8, product, share};
use super::race::{Race, elements};
use crate::bench::memory::{EPSILON, layer_norm, softmax, transpose, vector_add};
use crate::bench::{HAND_FUSED, fused};

type Sizes = &'static [&'static [usize]];

const VECTORS: Sizes = &[&[1 << 16], &[1 << 23], &[3_000_017]];
const MATRICES: Sizes = &[&[64, 1024], &[2048, 4096], &[1031, 3001]];
const ROWS: Sizes = &[&[256, 256], &[64, 1024], &[67, 1000], &[2048, 4096], &[1031, 3001]];
const SORTED: Sizes = &[&[64, 256], &[256, 4096], &[259, 1001]];
/// M, N and K.
const PRODUCTS: Sizes = &[&[256; 3], &[1024; 3], &[1031, 769, 521]];
const ALL_PRODUCTS: Sizes =
    &[&[256; 3], &[512; 3], &[1024; 3], &[2048; 3], &[4096; 3], &[1000; 3], &[1031, 769, 521]];

const fn workload(
    name: &'static str,
    against: Against,
    sizes: Sizes,
    run: fn(&mut Race) -> Result<()>,
) -> Workload {
    Workload { name, against, sizes, run }
}

/// A kernel from one vector to another, of `f32` unless it is of `u32`.
macro_rules! map {
    ($name:ident) => {
        map!($name, |race| race.input(race.dims::<1>()))
    };
    ($name:ident, u32) => {
        map!($name, |race| race.drawn(race.dims::<1>(), |random| random.u32(..1 << 31)))
    };
    ($name:ident, |$race:ident| $input:expr) => {
        workload(stringify!($name), Best, VECTORS, |$race| {
            let x = $input?;
            $race
                .run(x.shape(), |y| launch!(kernels::$name(&x, y), grid = [x.len().div_ceil(TILE)]))
        })
    };
}

/// A kernel that makes `$width` results of each row.
macro_rules! by_row {
    ($name:ident, $sizes:expr, $width:expr) => {
        workload(stringify!($name), Best, $sizes, |race| {
            let ([rows, cols], x) = (race.dims(), race.input(race.dims::<2>())?);
            let tile = [(4 * TILE / cols).clamp(1, 16), cols];
            race.run([rows, cols.min($width)], |y| {
                launch!(kernels::$name(&x, y, tile), grid = [rows.div_ceil(tile[0])])
            })
        })
    };
}

pub const WORKLOADS: &[Workload] = &[
    workload("add", HandFused, VECTORS, add),
    workload("gelu", HandFused, VECTORS, gelu),
    workload("softmax", HandFused, ROWS, softmax),
    workload("layer_norm", HandFused, ROWS, layer_norm),
    workload("bias_gelu", Eager, MATRICES, bias_gelu),
    workload("swiglu", Eager, VECTORS, swiglu),
    workload("rms_norm", Eager, MATRICES, rms_norm),
    workload("cross_entropy", Eager, MATRICES, cross_entropy),
    workload("rope", Eager, &[&[16, 32], &[2048, 32], &[1031, 13]], rope),
    workload("dropout", Eager, VECTORS, dropout),
    workload("stencil", Eager, MATRICES, stencil),
    workload("matmul_f32", Blas, ALL_PRODUCTS, |race| matmul_f32(race, false)),
    workload("matmul_transposed", Blas, PRODUCTS, |race| matmul_f32(race, true)),
    workload("matmul_f64", Best, PRODUCTS, product::<f64, 128, 128, 128>),
    workload("matmul_f16", Best, PRODUCTS, product::<f16, 256, 256, 128>),
    workload("matmul_bf16", Best, PRODUCTS, |race| match share(race.dims::<3>()[0], 256) {
        ..=128 => product::<bf16, 128, 256, 1024>(race),
        _ => product::<bf16, 256, 256, 1024>(race),
    }),
    workload("matmul_i8", Best, PRODUCTS, matmul_i8),
    workload(
        "matvec",
        Best,
        &[&[256, 1, 256], &[2048, 1, 4096], &[1031, 1, 3001]],
        product::<f32, 32, 1, 4096>,
    ),
    workload("attention", Best, &[&[4, 256], &[4, 2048], &[3, 1001]], attention),
    workload("add_sliced", Best, MATRICES, add_sliced),
    workload("add_transposed", Best, MATRICES, add_transposed),
    workload("transpose", Best, MATRICES, transpose),
    map!(exp),
    map!(sin),
    map!(narrow),
    map!(leaky_relu),
    map!(tanh),
    map!(power),
    map!(remainder),
    map!(quantise),
    map!(xorshift, u32),
    map!(count_ones, u32),
    workload("divide", Best, VECTORS, divide),
    workload("normalise", Best, &[&[1 << 14], &[1_000_003]], normalise),
    by_row!(sum_rows, MATRICES, 1),
    workload("sum_columns", Best, MATRICES, sum_columns),
    by_row!(argmax, MATRICES, 1),
    workload("prefix_sum", Best, MATRICES, prefix_sum),
    by_row!(cummax, SORTED, usize::MAX),
    by_row!(sort, SORTED, usize::MAX),
    by_row!(top_k, SORTED, 8),
    workload("gather", Best, &[&[4096, 1 << 16], &[1 << 22, 1 << 20]], gather),
    workload("scatter", Best, &[&[4096, 1 << 16], &[1 << 22, 1 << 20]], scatter),
    workload(
        "embedding",
        Best,
        &[&[1000, 256, 256], &[16384, 4096, 1024], &[5003, 3001, 301]],
        embedding,
    ),
    workload("histogram", Best, &[&[256, 1 << 16], &[1001, 3_000_017]], histogram),
    workload("normal", Best, &[&[1 << 16], &[1_000_003]], normal),
    workload("fft", Best, &[&[256], &[8191]], fft),
];

fn add(race: &mut Race) -> Result<()> {
    let ([len], a, b) = (race.dims(), race.input(race.dims::<1>())?, race.input(race.dims::<1>())?);
    const LONG: usize = 4 * TILE;
    race.run_all(
        [len],
        &[
            &|c| {
                launch!(vector_add::vector_add::<f32, TILE>(&a, &b, c), grid = [len.div_ceil(TILE)])
            },
            &|c| {
                launch!(vector_add::vector_add::<f32, LONG>(&a, &b, c), grid = [len.div_ceil(LONG)])
            },
        ],
        &[(HAND_FUSED, &|c| fused::add(elements(&a), elements(&b), c))],
    )
}

fn gelu(race: &mut Race) -> Result<()> {
    let x = race.input(race.dims::<1>())?;
    race.run_all(
        x.shape(),
        &[&|y| launch!(kernels::gelu(&x, y), grid = [x.len().div_ceil(TILE)])],
        &[(HAND_FUSED, &|y| fused::gelu(elements(&x), y))],
    )
}

fn softmax(race: &mut Race) -> Result<()> {
    let ([rows, cols], x) = (race.dims(), race.input(race.dims::<2>())?);
    race.run_all(
        [rows, cols],
        &[&|y| launch!(softmax::softmax(&x, y, cols.next_power_of_two()), grid = [rows])],
        &[(HAND_FUSED, &|y| fused::softmax(elements(&x), y, cols))],
    )
}

fn layer_norm(race: &mut Race) -> Result<()> {
    let ([rows, cols], x) = (race.dims(), race.input(race.dims::<2>())?);
    let (w, b, tile) = (race.input([cols])?, race.input([cols])?, cols.next_power_of_two());
    race.run_all(
        [rows, cols],
        &[&|y| launch!(layer_norm::layer_norm(&x, &w, &b, y, EPSILON, tile), grid = [rows])],
        &[(HAND_FUSED, &|y| {
            fused::layer_norm(elements(&x), elements(&w), elements(&b), y, EPSILON)
        })],
    )
}

fn bias_gelu(race: &mut Race) -> Result<()> {
    let [rows, cols] = race.dims();
    let (x, bias, grid) =
        (race.input([rows, cols])?, race.input([cols])?, [rows.div_ceil(4), cols.div_ceil(TILE)]);
    race.run([rows, cols], |y| launch!(kernels::bias_gelu(&x, &bias, y), grid))
}

fn swiglu(race: &mut Race) -> Result<()> {
    let [len] = race.dims();
    let (gate, up) = (race.input([len])?, race.input([len])?);
    race.run([len], |y| launch!(kernels::swiglu(&gate, &up, y), grid = [len.div_ceil(TILE)]))
}

fn rms_norm(race: &mut Race) -> Result<()> {
    let shape @ [rows, cols] = race.dims();
    let (x, residual, weight) = (race.input(shape)?, race.input(shape)?, race.input([cols])?);
    race.run(shape, |y| {
        launch!(
            kernels::rms_norm(&x, &residual, &weight, y, cols.next_power_of_two()),
            grid = [rows]
        )
    })
}

fn cross_entropy(race: &mut Race) -> Result<()> {
    let [rows, cols] = race.dims();
    let (logits, labels) = (race.input([rows, cols])?, race.indices(rows, cols)?);
    race.run([rows], |y| {
        launch!(kernels::cross_entropy::cross_entropy::<TILE>(&logits, &labels, y), grid = [rows])
    })
}

fn complex<const N: usize>(race: &mut Race, shape: [usize; N]) -> Result<Tensor<Complex<f32>, N>> {
    race.drawn(shape, |random| Complex::new(random.f32() - 0.5, random.f32() - 0.5))
}

fn rope(race: &mut Race) -> Result<()> {
    let [tokens, heads] = race.dims();
    let (x, positions) = (race.floats([tokens, heads, 128])?, race.indices(tokens, tokens)?);
    let (turns, grid) = (complex(race, [tokens, 64])?, [tokens, heads.div_ceil(16)]);
    race.run(x.shape(), |y| {
        launch!(kernels::rope::rope::<16, 128>(&x, &positions, &turns, y), grid)
    })
}

fn dropout(race: &mut Race) -> Result<()> {
    let x = race.input(race.dims::<1>())?;
    race.run(x.shape(), |y| {
        launch!(kernels::dropout::dropout::<TILE>(&x, y, 0.1, 7), grid = [x.len().div_ceil(TILE)])
    })
}

fn stencil(race: &mut Race) -> Result<()> {
    let [rows, cols] = race.dims();
    let (x, grid) = (race.input([rows + 2, cols + 2])?, [rows.div_ceil(8), cols.div_ceil(TILE)]);
    race.run([rows, cols], |y| launch!(kernels::stencil(&x, y), grid))
}

fn add_sliced(race: &mut Race) -> Result<()> {
    let [rows, cols] = race.dims();
    let (a, b) = (race.input([rows, cols])?, race.input([rows, cols + 3])?);
    let (b, grid) = (b.slice([0..rows, 3..cols + 3])?, [rows.div_ceil(4), cols.div_ceil(TILE)]);
    race.run([rows, cols], |c| launch!(kernels::add_matrices::<4, TILE>(&a, &b, c), grid))
}

fn add_transposed(race: &mut Race) -> Result<()> {
    let [rows, cols] = race.dims();
    let (a, b) = (race.input([rows, cols])?, race.input([cols, rows])?);
    let (b, grid) = (b.permute([1, 0])?, [rows.div_ceil(64), cols.div_ceil(64)]);
    race.run([rows, cols], |c| launch!(kernels::add_matrices::<64, 64>(&a, &b, c), grid))
}

fn transpose(race: &mut Race) -> Result<()> {
    let ([rows, cols], x) = (race.dims(), race.input(race.dims::<2>())?);
    race.run_all(
        [cols, rows],
        &[&|y| {
            launch!(
                transpose::transpose::<f32, 64>(&x, y),
                grid = [rows.div_ceil(64), cols.div_ceil(64)]
            )
        }],
        &[(HAND_FUSED, &|y| fused::transpose(elements(&x), y, rows, cols))],
    )
}

fn divide(race: &mut Race) -> Result<()> {
    let x = race.drawn(race.dims::<1>(), |random| random.usize(..1 << 40))?;
    race.run(x.shape(), |y| launch!(kernels::divide(&x, y, 1001), grid = [x.len().div_ceil(TILE)]))
}

fn normalise(race: &mut Race) -> Result<()> {
    let [points] = race.dims();
    let x = race.input([points, 3])?;
    race.run(x.shape(), |y| launch!(kernels::normalise(&x, y), grid = [points.div_ceil(1024)]))
}

fn sum_columns(race: &mut Race) -> Result<()> {
    let ([_, cols], x) = (race.dims(), race.input(race.dims::<2>())?);
    let tile = share(cols, TILE);
    race.run([1, cols], |y| {
        launch!(kernels::sum_columns(&x, y, tile), grid = [cols.div_ceil(tile)])
    })
}

fn prefix_sum(race: &mut Race) -> Result<()> {
    let x = race.input(race.dims::<2>())?;
    race.run(x.shape(), |y| {
        launch!(kernels::prefix_sum::prefix_sum::<1024>(&x, y), grid = [x.dim(0)])
    })
}

fn gather(race: &mut Race) -> Result<()> {
    let [entries, len] = race.dims();
    let (table, indices) = (race.input([entries])?, race.indices(len, entries)?);
    race.run([len], |y| launch!(kernels::gather(&table, &indices, y), grid = [len.div_ceil(1024)]))
}

fn scatter(race: &mut Race) -> Result<()> {
    let [entries, len] = race.dims();
    let indices = race.indices(len, entries)?;
    race.run([entries], |y| launch!(kernels::scatter(&indices, y), grid = [len.div_ceil(1024)]))
}

fn embedding(race: &mut Race) -> Result<()> {
    let [entries, rows, cols] = race.dims();
    let (table, indices) = (race.input([entries, cols])?, race.indices(rows, entries)?);
    race.run([rows, cols], |y| {
        launch!(kernels::embedding(&table, &indices, y, cols), grid = [rows.div_ceil(32)])
    })
}

fn histogram(race: &mut Race) -> Result<()> {
    let [bins, len] = race.dims();
    let keys = race.indices(len, bins)?;
    race.run([bins], |y| {
        launch!(kernels::histogram::histogram::<1024>(&keys, y), grid = [len.div_ceil(1024)])
    })
}

fn normal(race: &mut Race) -> Result<()> {
    let [len] = race.dims();
    race.run([len], |y| launch!(kernels::normal(y, 7), grid = [len.div_ceil(TILE)]))
}

fn fft(race: &mut Race) -> Result<()> {
    let [rows] = race.dims();
    let x = complex(race, [rows, 64])?;
    race.run(x.shape(), |y| launch!(kernels::fft::fft::<32, 64>(&x, y), grid = [rows.div_ceil(32)]))
}
