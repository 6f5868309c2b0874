//! What the host pays: for a warm launch, and to turn a kernel's source into PTX.

use std::time::Instant;

use anyhow::Result;
use tile_kernel::{Compiled, Device, Error, Target, Tensor, compile, f16};

use super::matmul::F16;
use super::memory::VECTOR_ADD;
use super::timing::Time;
use super::trial::Trial;
use super::{Benchmark, Goal, Lineup, Measurement, OURS, Tiling, Work};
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

const TILING: Tiling = Tiling::of(&[128, 128, 64]).warps(4).stages(3);
const COMPILERS: Lineup = Lineup { tilings: &[TILING], peers: &["Triton"] };

/// The f16 matmul for sm_80, whatever the device.
pub const COMPILE: Benchmark = Benchmark {
    name: "compile",
    stage: Stage::Overhead,
    python: ("compile", "float16"),
    sizes: &[("aligned", [&[4096; 3]; 3]), ("ragged", [&[4000; 3]; 3])],
    work: |_| Work::Latency,
    goal: Some(Goal::UnderSeconds(5e-3)),
    gpu: COMPILERS,
    cpu: COMPILERS,
    vulkan: None,
    run: run_compile,
    ..F16
};

type Matrix = Tensor<f16, 2>;

/// A process compiles a kernel only once, so each cold sample needs its own instance of the source.
macro_rules! instances {
    ($($instance:ident)*) => {
        $(
            #[allow(clippy::duplicate_mod, reason = "each has its own cache")]
            #[path = "../../../../examples/matmul/kernel.rs"]
            mod $instance;
        )*

        const INSTANCES: &[fn(&Matrix, &mut Matrix) -> Result<Compiled, Error>] = &[$(|a, c| {
            const TILE: &[usize] = TILING.tile;
            compile!(
                $instance::matmul::<f16, { TILE[0] }, { TILE[1] }, { TILE[2] }>(a, a, c),
                target = Target::Sm80,
                grid = [c.dim(0).div_ceil(TILE[0]), c.dim(1).div_ceil(TILE[1])],
                schedule = TILING.schedule(),
            )
        }),*];
    };
}

instances!(warm_up first second third fourth fifth sixth seventh);

fn run_compile(trial: &Trial) -> Result<()> {
    let [side, _, _] = trial.dims();
    let zeros = || Matrix::zeros(&Device::cpu(), [side, side]);
    let (a, mut c) = (zeros()?, zeros()?);
    let ptx = Some(INSTANCES[0](&a, &mut c)?.text().to_owned());
    let samples = INSTANCES[1..].iter().map(|compile| {
        let start = Instant::now();
        compile(&a, &mut c).map(|_| start.elapsed())
    });
    let time = Time::of(samples.collect::<Result<_, _>>()?);
    Measurement { ptx, ..trial.measurement(OURS, TILING.to_string(), time) }.print();
    Ok(())
}
