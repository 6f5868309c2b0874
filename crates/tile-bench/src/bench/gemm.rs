//! The bf16 matmul on Hopper: two cubes, and 30 shapes that are model-like, skinny or odd.

use super::matmul::BF16;
use super::{Benchmark, Lineup, TUNED_TRITON, Tiling, on_gpu, rehearsed};
use crate::stage::Stage;

const PEERS: &[&str] = &["cuBLAS", TUNED_TRITON];

const WIDE: Tiling = Tiling::of(&[128, 256, 64]);
const TALL: Tiling = Tiling::of(&[256, 128, 64]);
const SQUARE: Tiling = Tiling::of(&[128, 128, 64]);
const SHORT: Tiling = Tiling::of(&[64, 128, 64]);

/// Dimensions are M, N and K.
pub const CUBE: Benchmark = Benchmark {
    name: "cube",
    stage: Stage::Gemm,
    sizes: &[rehearsed("4096", &[4096; 3], &[256, 256, 128]), on_gpu("8192", &[8192; 3])],
    gpu: Lineup { tilings: &[WIDE, TALL, SQUARE], peers: PEERS },
    ..BF16
};

/// A batch of tokens through the layers of transformers of four widths.
pub const MODEL: Benchmark = Benchmark {
    name: "gemm_model",
    sizes: &[
        rehearsed("768_qkv", &[8192, 2304, 768], &[128, 256, 64]),
        on_gpu("768_up", &[8192, 3072, 768]),
        on_gpu("768_down", &[8192, 768, 3072]),
        on_gpu("2048_up", &[4096, 8192, 2048]),
        on_gpu("2048_down", &[1024, 2048, 8192]),
        on_gpu("4096_qkv", &[4096, 6144, 4096]),
        on_gpu("4096_out", &[512, 4096, 4096]),
        on_gpu("4096_up", &[4096, 14336, 4096]),
        on_gpu("4096_down", &[4096, 4096, 14336]),
        on_gpu("4096_logits", &[2048, 32000, 4096]),
        on_gpu("8192_qkv", &[2048, 10240, 8192]),
        on_gpu("8192_down", &[2048, 8192, 28672]),
    ],
    gpu: Lineup { tilings: &[WIDE, TALL, SQUARE, SHORT], peers: PEERS },
    ..CUBE
};

/// A few tokens through such layers, and products with a short N or K.
pub const SKINNY: Benchmark = Benchmark {
    name: "gemm_skinny",
    stage: Stage::Skinny,
    sizes: &[
        rehearsed("1_out", &[1, 4096, 4096], &[1, 128, 256]),
        on_gpu("1_up", &[1, 14336, 4096]),
        on_gpu("1_down", &[1, 8192, 28672]),
        on_gpu("8_qkv", &[8, 6144, 4096]),
        on_gpu("16_logits", &[16, 32000, 4096]),
        on_gpu("32_down", &[32, 4096, 14336]),
        on_gpu("64_out", &[64, 8192, 8192]),
        on_gpu("128_up", &[128, 14336, 4096]),
        on_gpu("narrow", &[16384, 64, 4096]),
        on_gpu("shallow", &[8192, 8192, 64]),
    ],
    gpu: Lineup {
        tilings: &[
            Tiling::of(&[16, 32, 256]),
            Tiling::of(&[16, 64, 128]),
            Tiling::of(&[64, 64, 128]),
            SHORT,
            SQUARE,
        ],
        peers: PEERS,
    },
    ..CUBE
};

/// Sizes that are not whole tiles. TMA cannot read the rows of the last three.
pub const ODD: Benchmark = Benchmark {
    name: "gemm_odd",
    sizes: &[
        on_gpu("1008", &[1008; 3]),
        rehearsed("3000", &[3000; 3], &[136, 72, 72]),
        on_gpu("5120", &[5120, 5136, 5104]),
        on_gpu("odd_m", &[4097, 4096, 4096]),
        on_gpu("few_odd_m", &[777, 11008, 4096]),
        on_gpu("odd_n", &[2048, 50257, 768]),
        on_gpu("odd_k", &[4096, 4096, 1023]),
        rehearsed("primes", &[4099, 3001, 2053], &[67, 35, 71]),
    ],
    gpu: Lineup { tilings: &[WIDE, SQUARE, SHORT], peers: PEERS },
    ..SKINNY
};
