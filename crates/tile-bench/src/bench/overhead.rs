//! What the host pays: to turn a kernel's source into PTX, or to find that in the disk cache.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use tile_kernel::{Compiled, Device, Error, Target, Tensor, compile, f16, launch};

use super::matmul::F16;
use super::timing::Time;
use super::trial::Trial;
use super::{Benchmark, CACHE_MISS, Goal, Lineup, Measurement, OURS, Tiling, Work};
use crate::stage::Stage;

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
    run: run_compile,
    ..F16
};

const MISSES: Lineup = Lineup { tilings: &[TILING], peers: &[CACHE_MISS] };

/// A first launch of the same kernel, up to where the driver would be given its PTX.
pub const CACHE_HIT: Benchmark = Benchmark {
    name: "cache_hit",
    goal: None,
    gpu: MISSES,
    cpu: MISSES,
    run: run_cache,
    ..COMPILE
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

        /// A launch of no blocks makes its variant, and loads nothing.
        const EMPTY_LAUNCHES: &[fn(&Matrix, &mut Matrix) -> Result<(), Error>] = &[$(|a, c| {
            const TILE: &[usize] = TILING.tile;
            launch!(
                $instance::matmul::<f16, { TILE[0] }, { TILE[1] }, { TILE[2] }>(a, a, c),
                grid = [2, 0],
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

fn run_cache(trial: &Trial) -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, Device::simulated(Target::Sm80, 0)?);
    // SAFETY: a benchmark has its process to itself, and has started no thread.
    unsafe { std::env::set_var("TILE_CACHE_DIR", folder.path().join("cache")) };
    let zeros = || Matrix::zeros(&device, [trial.dims::<3>()[0]; 2]);
    let (a, mut c) = (zeros()?, zeros()?);
    EMPTY_LAUNCHES[0](&a, &mut c)?;
    let (misses, hits) = EMPTY_LAUNCHES[1..].split_at(3);
    for (by, launches) in [(CACHE_MISS, misses), (OURS, hits)] {
        let samples = launches.iter().map(|launch| {
            if by == CACHE_MISS {
                fs::remove_dir_all(folder.path().join("cache"))?;
            }
            let start = Instant::now();
            Ok(launch(&a, &mut c).map(|()| start.elapsed())?)
        });
        trial
            .measurement(by, TILING.to_string(), Time::of(samples.collect::<Result<_>>()?))
            .print();
    }
    Ok(())
}
