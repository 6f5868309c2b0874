//! The attention example on Hopper, over 16,384 tokens of a model 2,048 wide.

#[path = "../../../../examples/attention/kernel.rs"]
pub mod kernel;

use anyhow::Result;
use tile_kernel::{f16, launch};

use super::check::{Expected, Tolerance};
use super::trial::{Trial, with_tile};
use super::{Benchmark, COPY, Lineup, TUNED_TRITON, Tiling, Work, on_gpu, rehearsed};
use crate::stage::Stage;

/// Larger than a model's, so that a few keys matter most and a wrong weight shows in the result.
pub const SCALE: f32 = 0.5;

/// Dimensions are heads, length and head size. A tile is so many queries by so many keys.
pub const FULL: Benchmark = Benchmark {
    name: "attention_full",
    stage: Stage::Attention,
    python: ("attention", "float16"),
    sizes: &[
        rehearsed("64_1k", &[512, 1024, 64], &[1, 256, 64]),
        on_gpu("64_2k", &[256, 2048, 64]),
        on_gpu("64_4k", &[128, 4096, 64]),
        on_gpu("64_8k", &[64, 8192, 64]),
        on_gpu("64_16k", &[32, 16384, 64]),
        rehearsed("128_1k", &[256, 1024, 128], &[2, 128, 128]),
        on_gpu("128_2k", &[128, 2048, 128]),
        on_gpu("128_4k", &[64, 4096, 128]),
        on_gpu("128_8k", &[32, 8192, 128]),
        on_gpu("128_16k", &[16, 16384, 128]),
    ],
    shapes: |dims| vec![dims.into(); 4],
    work: |dims| Work::Flops(4 * dims[0] * dims[1] * dims[1] * dims[2]),
    // The weights and the result are each rounded to f16.
    tolerance: |_| Tolerance { absolute: 1e-3, relative: 1e-3 },
    gpu: Lineup {
        tilings: &[Tiling::of(&[128, 128]), Tiling::of(&[128, 64]), Tiling::of(&[64, 64])],
        peers: &[TUNED_TRITON, "PyTorch"],
    },
    run: |trial| run(trial, false),
    ..COPY
};

pub const CAUSAL: Benchmark = Benchmark {
    name: "attention_causal",
    python: ("causal_attention", "float16"),
    work: |dims| Work::Flops(2 * dims[0] * dims[1] * dims[1] * dims[2]),
    run: |trial| run(trial, true),
    ..FULL
};

fn run(trial: &Trial, causal: bool) -> Result<()> {
    match trial.dims() {
        [_, _, 64] => run_at::<64>(trial, causal),
        _ => run_at::<128>(trial, causal),
    }
}

fn run_at<const D: usize>(trial: &Trial, causal: bool) -> Result<()> {
    let [heads, length, _] = trial.dims();
    let input = |at| trial.input::<f16, 3>(at);
    let ((queries, q), (keys, k), (values, v)) = (input(0)?, input(1)?, input(2)?);
    // An element costs as much as its whole row. A prime step meets every head and column.
    let step = if heads * length > 1024 { 8191 } else { 61 };
    let expected = Expected::every(step, queries.len(), |at| {
        let (row, first) = (at / D, at / D / length * length);
        let (mut sum, mut total) = (0.0, 0.0);
        for key in first..if causal { row + 1 } else { first + length } {
            let pairs = queries[row * D..][..D].iter().zip(&keys[key * D..]);
            let score: f64 = pairs.map(|(query, key)| query.to_f64() * key.to_f64()).sum();
            let weight = (score * f64::from(SCALE)).exp();
            sum += weight * values[key * D + at % D].to_f64();
            total += weight;
        }
        sum / total
    });
    trial.kernel(&expected, |tiling, out| {
        with_tile!(tiling, TILE in [[128, 128], [128, 64], [64, 64]], launch!(
            kernel::attention::<{ TILE[0] }, { TILE[1] }, D>(&q, &k, &v, out, SCALE, causal),
            grid = [length.div_ceil(TILE[0]), heads],
            schedule = tiling.schedule(),
        ))
    })
}
