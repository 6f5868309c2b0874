//! Dimensions are M, N and K, after any batch or number of experts. Weights are stored as `[N, K]`.

use anyhow::Result;
use tile_kernel::{Float, bf16, e4m3};
use tile_ops::{Activation, Fused, Int4Weights, WeightOf};

use super::operands::Operand;
use super::{Dims, Inputs, Op, Prepare, Prepared, prepared};
use crate::bench::Work;

/// Of 4-bit weights.
const GROUP: usize = 128;

const LAYER: [Dims; 2] = [&[4096, 14336, 4096], &[72, 144, 128]];
const TOKEN: [Dims; 2] = [&[1, 14336, 4096], &[1, 80, 256]];
const LAYERS: &[Dims] = &[&[64, 576, 576], &[512, 2048, 1024], &[259, 769, 521]];
const TOKENS: &[Dims] = &[&[1, 576, 576], &[1, 4096, 4096], &[1, 1031, 3001]];

/// With weights of so many bits, which are all that a thin product must read.
const fn thin<const BITS: usize>(
    name: &'static str,
    gpu: (Prepare, [Dims; 2]),
    cpu: (Prepare, &'static [Dims]),
) -> Op {
    Op { name, gpu, cpu, work: |dims| Work::Bytes(dims[1] * dims[2] * BITS / 8) }
}

const fn full(
    name: &'static str,
    gpu: (Prepare, [Dims; 2]),
    cpu: (Prepare, &'static [Dims]),
) -> Op {
    Op { name, gpu, cpu, work: |dims| Work::Flops(2 * dims.iter().product::<usize>()) }
}

pub const OPS: &[Op] = &[
    full("matmul", (matmul::<bf16>, LAYER), (matmul::<f32>, LAYERS)),
    thin::<16>(
        "matmul_skinny",
        (matmul::<bf16>, [&[16, 4096, 14336], &[5, 24, 2048]]),
        (matmul::<f32>, &[&[4, 576, 576], &[16, 4096, 4096], &[7, 1031, 3001]]),
    ),
    thin::<16>("matvec", (matvec::<bf16, bf16>, TOKEN), (matvec::<f32, f32>, TOKENS)),
    thin::<16>("matvec_widened", (matvec::<f32, bf16>, TOKEN), (matvec::<f32, bf16>, TOKENS)),
    full(
        "batched_matmul",
        (batched::<bf16>, [&[128, 512, 512, 128], &[3, 40, 24, 32]]),
        (batched::<f32>, &[&[16, 64, 64, 64], &[32, 256, 256, 128], &[13, 101, 67, 259]]),
    ),
    full("fused_matmul", (fused::<bf16>, LAYER), (fused::<f32>, LAYERS)),
    Op {
        work: |dims| Work::Flops(4 * dims.iter().product::<usize>()),
        ..full("gated_matmul", (gated::<bf16>, LAYER), (gated::<f32>, LAYERS))
    },
    full("matmul_i8", (bytes::<bf16>, LAYER), (bytes::<f32>, LAYERS)),
    full("matmul_fp8", (fp8, LAYER), (fp8, LAYERS)),
    thin::<4>("int4_matvec", (int4, TOKEN), (int4, &[&[1, 576, 512], &[1, 4096, 4096]])),
    thin::<4>(
        "int4_matmul",
        (int4, [&[16, 14336, 4096], &[5, 80, 256]]),
        (int4, &[&[4, 576, 512], &[64, 2048, 1024], &[19, 1040, 3072]]),
    ),
    Op {
        name: "grouped_matmul",
        gpu: (grouped::<bf16>, [&[64, 16384, 1024, 2048], &[3, 100, 32, 64]]),
        cpu: (grouped::<f32>, &[&[8, 16, 256, 256], &[16, 1024, 512, 512], &[7, 259, 260, 132]]),
        work: |dims| Work::Flops(2 * dims[1..].iter().product::<usize>()),
    },
];

fn matmul<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let (a, weights) = (inputs.floats::<T, 2>([m, k])?, inputs.floats::<T, 2>([n, k])?);
    prepared(inputs.zeros::<T, 2>([m, n])?, move |c| tile_ops::matmul(&a, &weights.t(), c))
}

/// The result has the weights' type, in which PyTorch must do the product.
fn matvec<A: Operand + Float, B: Operand + Float + WeightOf<A>>(
    inputs: &mut Inputs,
) -> Result<Prepared> {
    let [_, n, k] = inputs.dims();
    let (weights, x) = (inputs.floats::<B, 2>([n, k])?, inputs.floats::<A, 1>([k])?);
    prepared(inputs.zeros::<B, 1>([n])?, move |y| tile_ops::matvec(&weights, &x, y))
}

fn batched<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [batch, m, n, k] = inputs.dims();
    let (a, b) = (inputs.floats::<T, 3>([batch, m, k])?, inputs.floats::<T, 3>([batch, k, n])?);
    prepared(inputs.zeros::<T, 3>([batch, m, n])?, move |c| tile_ops::batched_matmul(&a, &b, c))
}

fn fused<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let (a, weights) = (inputs.floats::<T, 2>([m, k])?, inputs.floats::<T, 2>([n, k])?);
    let bias = inputs.floats::<T, 1>([n])?;
    prepared(inputs.zeros([m, n])?, move |c| {
        let fused =
            Fused { bias: Some(&bias), activation: Activation::GeluTanh, ..Fused::default() };
        tile_ops::fused_matmul(&a, &weights.t(), c, fused)
    })
}

fn gated<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let a = inputs.floats::<T, 2>([m, k])?;
    let (gate, up) = (inputs.floats::<T, 2>([n, k])?, inputs.floats::<T, 2>([n, k])?);
    prepared(inputs.zeros::<T, 2>([m, n])?, move |c| {
        tile_ops::gated_matmul(&a, &gate.t(), &up.t(), c, Activation::Silu)
    })
}

/// With a scale for each row and for each column.
fn bytes<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let (a, weights) =
        (inputs.drawn([m, k], |it| it.i8(..))?, inputs.drawn([n, k], |it| it.i8(..))?);
    let (rows, columns) = (inputs.floats([m])?, inputs.floats([n])?);
    prepared(inputs.zeros::<T, 2>([m, n])?, move |c| {
        let (row_scales, column_scales) = (Some(&rows), Some(&columns));
        let fused = Fused { row_scales, column_scales, ..Fused::default() };
        tile_ops::fused_matmul(&a, &weights.t(), c, fused)
    })
}

/// With a scale for each operand.
fn fp8(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let (a, weights) = (inputs.floats::<e4m3, 2>([m, k])?, inputs.floats::<e4m3, 2>([n, k])?);
    let (rows, columns) = (inputs.given([1], &[0.75])?, inputs.given([1], &[0.3])?);
    prepared(inputs.zeros::<bf16, 2>([m, n])?, move |c| {
        let (row_scales, column_scales) = (Some(&rows), Some(&columns));
        let fused = Fused { row_scales, column_scales, ..Fused::default() };
        tile_ops::fused_matmul(&a, &weights.t(), c, fused)
    })
}

fn int4(inputs: &mut Inputs) -> Result<Prepared> {
    let [m, n, k] = inputs.dims();
    let (a, packed) =
        (inputs.floats::<bf16, 2>([m, k])?, inputs.drawn([n, k / 2], |it| it.u8(..))?);
    let scales = inputs.floats([n, k / GROUP])?;
    prepared(inputs.zeros::<bf16, 2>([m, n])?, move |c| {
        let weights = Int4Weights { packed: &packed, scales: &scales, zeros: None, group: GROUP };
        tile_ops::int4_matmul(&a, weights, c, Fused::default())
    })
}

fn grouped<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [experts, m, n, k] = inputs.dims();
    let (a, weights) = (inputs.floats::<T, 2>([m, k])?, inputs.floats::<T, 3>([experts, n, k])?);
    let starts = inputs.given([experts + 1], &uneven_starts(experts, m))?;
    prepared(inputs.zeros::<T, 2>([m, n])?, move |c| {
        let b = weights.permute([0, 2, 1])?;
        tile_ops::grouped_matmul(&a, &b, &starts, c)
    })
}

/// Cuts `rows` into `count` segments, of which the longest is about three times the shortest.
pub fn uneven_starts(count: usize, rows: usize) -> Vec<u32> {
    let start = |at: usize| (rows * at * (count + at) / (2 * count * count)) as u32;
    (0..=count).map(start).collect()
}
