//! The matmul example. Every contender sums in f32, and none uses TF32.

#[path = "../../../../examples/matmul/kernel.rs"]
pub mod kernel;

use anyhow::Result;
use tile_kernel::{Float, bf16, f16, launch};

use super::check::{Expected, Tolerance};
use super::trial::{Trial, with_tile};
use super::{Benchmark, Goal, Lineup, OWN_SM_80, Tiling, Work};
use crate::stage::Stage;

const GPU_PEERS: &[&str] = &["cuBLAS", "Triton"];
/// These leave the stages to the compiler, since a Vulkan device may have as little as 32 KiB.
const VULKAN_TILINGS: &[Tiling] = &[
    Tiling::of(&[128, 128, 64]),
    Tiling::of(&[128, 128, 32]),
    Tiling::of(&[128, 128, 32]).warps(8),
    Tiling::of(&[128, 256, 32]).warps(8),
    Tiling::of(&[64, 64, 32]),
];
const CPU_TILINGS: &[Tiling] = &[Tiling::of(&[128, 128, 64]), Tiling::of(&[256, 256, 128])];

/// Dimensions are M, N and K. Every tiling fits in the 99 KiB of shared memory that any target has.
pub const F16: Benchmark = Benchmark {
    name: "matmul_f16",
    stage: Stage::Matmul,
    python: ("matmul", "float16"),
    sizes: &[
        ("small", [&[512, 512, 512], &[128, 128, 128], &[16, 16, 16]]),
        ("large", [&[4096, 4096, 4096], &[1024, 1024, 1024], &[128, 256, 128]]),
        ("ragged", [&[4000, 4000, 4000], &[1000, 1000, 1000], &[144, 80, 80]]),
        ("odd", [&[4099, 3001, 2053], &[1031, 769, 521], &[67, 35, 71]]),
    ],
    ops: &[],
    shapes: |dims| vec![vec![dims[0], dims[2]], vec![dims[2], dims[1]], vec![dims[0], dims[1]]],
    work: |dims| Work::Flops(2 * dims.iter().product::<usize>()),
    tolerance: tolerance::<f16>,
    goal: Some(Goal::ShareOfSm80(0.8)),
    gpu: Lineup {
        tilings: &[
            Tiling::of(&[128, 128, 64]),
            Tiling::of(&[128, 128, 64]).warps(8).stages(3),
            Tiling::of(&[128, 128, 32]).warps(4).stages(4),
            Tiling::of(&[128, 256, 64]).warps(8),
            Tiling::of(&[128, 256, 32]).warps(8).stages(4),
            Tiling::of(&[64, 64, 32]).warps(4).stages(4),
        ],
        peers: GPU_PEERS,
    },
    // On most processors NumPy and PyTorch multiply f16 in a scalar loop, which is no baseline.
    cpu: Lineup { tilings: CPU_TILINGS, peers: &[] },
    vulkan: Some(Lineup { tilings: VULKAN_TILINGS, peers: &[OWN_SM_80] }),
    run: run::<f16>,
};

pub const BF16: Benchmark = Benchmark {
    name: "matmul_bf16",
    python: ("matmul", "bfloat16"),
    tolerance: tolerance::<bf16>,
    cpu: Lineup { tilings: CPU_TILINGS, peers: &["PyTorch"] },
    goal: None,
    run: run::<bf16>,
    ..F16
};

pub const F32: Benchmark = Benchmark {
    name: "matmul_f32",
    python: ("matmul", "float32"),
    tolerance: tolerance::<f32>,
    gpu: Lineup {
        tilings: &[
            Tiling::of(&[128, 128, 16]).warps(8),
            Tiling::of(&[128, 128, 32]).warps(8).stages(3),
            Tiling::of(&[64, 64, 32]),
        ],
        peers: GPU_PEERS,
    },
    cpu: Lineup { tilings: CPU_TILINGS, peers: &["NumPy", "PyTorch"] },
    goal: None,
    vulkan: None,
    run: run::<f32>,
    ..F16
};

/// One rounding to `T`, and K additions in f32. That is too tight for TF32 to pass.
fn tolerance<T: Float>(dims: &[usize]) -> Tolerance {
    Tolerance { absolute: dims[2] as f64 / f64::from(1 << 20), relative: T::EPSILON.to_f64() }
}

fn run<T: Float>(trial: &Trial) -> Result<()> {
    let [m, n, k] = trial.dims();
    let ((left, a), (right, b)) = (trial.input::<T, 2>(0)?, trial.input::<T, 2>(1)?);
    let term = |i, j, p| T::to_f64(left[i * k + p]) * T::to_f64(right[p * n + j]);
    // A prime step meets every row, every column and every place in a tile.
    let step = if m * n * k > 1 << 27 { 251 } else { 1 };
    let expected = Expected::every(step, m * n, |at| (0..k).map(|p| term(at / n, at % n, p)).sum());
    trial.kernel(&expected, |tiling, c| {
        with_tile!(
            tiling,
            TILE in [
                [64, 64, 32], [128, 128, 16], [128, 128, 32], [128, 128, 64], [128, 256, 32],
                [128, 256, 64], [256, 256, 128], [256, 128, 64], [64, 128, 64], [64, 64, 128],
                [16, 64, 128], [16, 32, 256],
            ],
            launch!(
                kernel::matmul::<T, { TILE[0] }, { TILE[1] }, { TILE[2] }>(&a, &b, c),
                grid = [m.div_ceil(TILE[0]), n.div_ceil(TILE[1])],
                schedule = tiling.schedule(),
            )
        )
    })
}
