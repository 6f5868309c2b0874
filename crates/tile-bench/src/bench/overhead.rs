//! What the host pays for a warm launch.

use super::memory::VECTOR_ADD;
use super::{Benchmark, Lineup, Tiling, Work};
use crate::stage::Stage;

const ONE_BLOCK: &[Tiling] = &[Tiling::of(&[1024])];

/// A vector add of one block. On the CPU its time includes the addition.
pub const LAUNCH: Benchmark = Benchmark {
    name: "launch",
    stage: Stage::Overhead,
    sizes: &[("warm", [&[1024]; 3])],
    work: |_| Work::Latency,
    goal: None,
    gpu: Lineup { tilings: ONE_BLOCK, peers: VECTOR_ADD.gpu.peers },
    cpu: Lineup { tilings: ONE_BLOCK, peers: VECTOR_ADD.cpu.peers },
    ..VECTOR_ADD
};
