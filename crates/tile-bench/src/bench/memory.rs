//! The memory-bound examples, and the device's own copy, which is their yardstick.

#[path = "../../../../examples/layer_norm/kernel.rs"]
pub mod layer_norm;
#[path = "../../../../examples/softmax/kernel.rs"]
pub mod softmax;
#[path = "../../../../examples/transpose/kernel.rs"]
pub mod transpose;
#[path = "../../../../examples/vector_add/kernel.rs"]
pub mod vector_add;

use anyhow::Result;
use rayon::prelude::*;
use tile_kernel::launch;
use tile_runtime::raw;

use super::check::{Expected, Tolerance};
use super::trial::{Trial, with_tile};
use super::{Benchmark, Goal, HAND_FUSED, Lineup, Tiling, Work, fused, on_gpu, rehearsed};
use crate::stage::Stage;

pub const EPSILON: f32 = 1e-5;
const GPU_PEERS: &[&str] = &["Triton", "PyTorch"];
const CPU_PEERS: &[&str] = &[HAND_FUSED, "NumPy", "PyTorch"];
const NO_TILE: Tiling = Tiling::of(&[]);

pub const COPY: Benchmark = Benchmark {
    name: "copy",
    stage: Stage::Memory,
    python: ("copy", "float32"),
    sizes: &[("large", [&[1 << 27], &[1 << 24], &[4096]])],
    ops: &[],
    shapes: |dims| vec![dims.into(); 2],
    work: |dims| Work::Bytes(2 * size_of::<f32>() * dims.iter().product::<usize>()),
    tolerance: |_| Tolerance::EXACT,
    goal: None,
    gpu: Lineup { tilings: &[NO_TILE], peers: &["PyTorch"] },
    cpu: Lineup { tilings: &[NO_TILE], peers: &["NumPy", "PyTorch"] },
    vulkan: None,
    run: run_copy,
};

pub const VECTOR_ADD: Benchmark = Benchmark {
    name: "vector_add",
    python: ("vector_add", "float32"),
    sizes: &[
        ("small", [&[1 << 16], &[1 << 14], &[256]]),
        ("large", [&[1 << 27], &[1 << 24], &[8192]]),
        ("odd", [&[100_000_007], &[10_000_019], &[5003]]),
    ],
    shapes: |dims| vec![dims.into(); 3],
    work: |dims| Work::Bytes(3 * size_of::<f32>() * dims[0]),
    tolerance: |_| Tolerance { absolute: 0.0, relative: f32::EPSILON.into() },
    goal: Some(Goal::ShareOfCopy { cuda: 0.92, vulkan: 0.85 }),
    gpu: Lineup {
        tilings: &[Tiling::of(&[1024]), Tiling::of(&[1024]).warps(8), Tiling::of(&[4096]).warps(8)],
        peers: GPU_PEERS,
    },
    cpu: Lineup { tilings: &[Tiling::of(&[1024]), Tiling::of(&[4096])], peers: CPU_PEERS },
    run: run_vector_add,
    ..COPY
};

/// Its tile is the row, rounded up to a power of two.
const SOFTMAX_TILINGS: &[Tiling] =
    &[NO_TILE, NO_TILE.warps(4), NO_TILE.warps(8), NO_TILE.warps(16)];

pub const SOFTMAX: Benchmark = Benchmark {
    name: "softmax",
    python: ("softmax", "float32"),
    sizes: &[
        ("small", [&[256, 256], &[64, 256], &[2, 64]]),
        ("large", [&[32768, 4096], &[4096, 4096], &[4, 1024]]),
        ("odd", [&[30011, 3001], &[4099, 3001], &[3, 777]]),
    ],
    tolerance: |_| Tolerance { absolute: 0.0, relative: 1e-5 },
    goal: VECTOR_ADD.goal,
    gpu: Lineup { tilings: SOFTMAX_TILINGS, peers: GPU_PEERS },
    cpu: Lineup { tilings: &[NO_TILE], peers: CPU_PEERS },
    run: run_softmax,
    ..COPY
};

pub const LAYER_NORM: Benchmark = Benchmark {
    name: "layer_norm",
    python: ("layer_norm", "float32"),
    shapes: |dims| vec![dims.into(), vec![dims[1]], vec![dims[1]], dims.into()],
    tolerance: |_| Tolerance { absolute: 1e-5, relative: 0.0 },
    run: run_layer_norm,
    ..SOFTMAX
};

/// Rows too long for one block, which Hopper spreads over a cluster.
pub const LONG_SOFTMAX: Benchmark = Benchmark {
    name: "long_softmax",
    stage: Stage::Rows,
    sizes: &[
        rehearsed("64k", &[2048, 1 << 16], &[2, 1 << 16]),
        on_gpu("128k", &[1024, 1 << 17]),
        rehearsed("256k", &[512, 1 << 18], &[1, 1 << 18]),
        rehearsed("ragged", &[1024, 128_256], &[1, 128_256]),
    ],
    gpu: Lineup {
        tilings: &[NO_TILE, NO_TILE.warps(8), NO_TILE.warps(32)],
        peers: &["torch.compile", "PyTorch"],
    },
    ..SOFTMAX
};

pub const LONG_LAYER_NORM: Benchmark = Benchmark {
    name: "long_layer_norm",
    stage: Stage::Rows,
    sizes: LONG_SOFTMAX.sizes,
    gpu: LONG_SOFTMAX.gpu,
    ..LAYER_NORM
};

pub const TRANSPOSE: Benchmark = Benchmark {
    name: "transpose",
    python: ("transpose", "float32"),
    sizes: &[
        ("small", [&[256, 256], &[128, 128], &[32, 32]]),
        ("large", [&[16384, 8192], &[4096, 4096], &[128, 64]]),
        ("odd", [&[10007, 9001], &[4099, 3001], &[70, 45]]),
    ],
    shapes: |dims| vec![dims.into(), vec![dims[1], dims[0]]],
    goal: VECTOR_ADD.goal,
    gpu: Lineup {
        tilings: &[Tiling::of(&[64]), Tiling::of(&[64]).warps(16), Tiling::of(&[32])],
        peers: GPU_PEERS,
    },
    cpu: Lineup { tilings: &[Tiling::of(&[64]), Tiling::of(&[32])], peers: CPU_PEERS },
    run: run_transpose,
    ..COPY
};

fn run_copy(trial: &Trial) -> Result<()> {
    let (values, x) = trial.input::<f32, 1>(0)?;
    trial.kernel(&Expected::all(values.len(), |at| values[at].into()), |_, y| raw::copy(&x, y))
}

fn run_vector_add(trial: &Trial) -> Result<()> {
    let ((left, a), (right, b)) = (trial.input::<f32, 1>(0)?, trial.input::<f32, 1>(1)?);
    let expected = Expected::all(a.len(), |at| f64::from(left[at]) + f64::from(right[at]));
    trial.kernel(&expected, |tiling, c| {
        with_tile!(tiling, TILE in [[1024], [4096]], launch!(
            vector_add::vector_add::<f32, { TILE[0] }>(&a, &b, c),
            grid = [a.len().div_ceil(TILE[0])],
            schedule = tiling.schedule(),
        ))
    })?;
    trial.hand_fused(&expected, |c| fused::add(&left, &right, c))
}

fn run_softmax(trial: &Trial) -> Result<()> {
    let ([rows, cols], (values, x)) = (trial.dims(), trial.input::<f32, 2>(0)?);
    let exp = |&value: &f32| f64::from(value).exp();
    let totals: Vec<f64> = values.par_chunks(cols).map(|row| row.iter().map(exp).sum()).collect();
    let expected = Expected::all(x.len(), |at| exp(&values[at]) / totals[at / cols]);
    let tile = cols.next_power_of_two();
    trial.kernel(&expected, |tiling, y| {
        launch!(softmax::softmax(&x, y, tile), grid = [rows], schedule = tiling.schedule())
    })?;
    trial.hand_fused(&expected, |y| fused::softmax(&values, y, cols))
}

fn run_layer_norm(trial: &Trial) -> Result<()> {
    let ([rows, cols], (values, x)) = (trial.dims(), trial.input::<f32, 2>(0)?);
    let ((weights, w), (biases, b)) = (trial.input::<f32, 1>(1)?, trial.input::<f32, 1>(2)?);
    let moments: Vec<_> = values.par_chunks(cols).map(mean_and_deviation).collect();
    let expected = Expected::all(x.len(), |at| {
        let ((mean, deviation), col) = (moments[at / cols], at % cols);
        (f64::from(values[at]) - mean) / deviation * f64::from(weights[col])
            + f64::from(biases[col])
    });
    let tile = cols.next_power_of_two();
    trial.kernel(&expected, |tiling, y| {
        let (grid, schedule) = ([rows], tiling.schedule());
        launch!(layer_norm::layer_norm(&x, &w, &b, y, EPSILON, tile), grid, schedule)
    })?;
    trial.hand_fused(&expected, |y| fused::layer_norm(&values, &weights, &biases, y, EPSILON))
}

fn mean_and_deviation(row: &[f32]) -> (f64, f64) {
    let (values, n) = (row.iter().map(|&value| f64::from(value)), row.len() as f64);
    let mean = values.clone().sum::<f64>() / n;
    let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / n;
    (mean, (variance + f64::from(EPSILON)).sqrt())
}

fn run_transpose(trial: &Trial) -> Result<()> {
    let ([rows, cols], (values, x)) = (trial.dims(), trial.input::<f32, 2>(0)?);
    let expected = Expected::all(x.len(), |at| values[at % rows * cols + at / rows].into());
    trial.kernel(&expected, |tiling, y| {
        with_tile!(tiling, TILE in [[32], [64]], launch!(
            transpose::transpose::<f32, { TILE[0] }>(&x, y),
            grid = [rows.div_ceil(TILE[0]), cols.div_ceil(TILE[0])],
            schedule = tiling.schedule(),
        ))
    })?;
    trial.hand_fused(&expected, |y| fused::transpose(&values, y, rows, cols))
}
