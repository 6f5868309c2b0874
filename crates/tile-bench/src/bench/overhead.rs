//! What the host pays to turn a kernel's source into PTX and machine code, or to find the PTX in
//! the disk cache. None of it needs a GPU.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use tile_kernel::{Compiled, Device, Error, Target, Tensor, bf16, compile, f16, launch};

use super::attention::{FULL, SCALE};
use super::matmul::{BF16, F16};
use super::measurement::sass;
use super::timing::Time;
use super::trial::Trial;
use super::{Benchmark, CACHE_MISS, Goal, Lineup, Measurement, OURS, Tiling, Work};
use crate::job::CANNOT_RUN;
use crate::stage::Stage;

const SQUARE: Tiling = Tiling::of(&[128, 128, 64]).warps(4).stages(3);
const WIDE: Tiling = Tiling::of(&[128, 256, 64]).warps(8);
const SCORES: Tiling = Tiling::of(&[128, 128]).warps(8).stages(2);

/// The size whose time includes `ptxas`.
const TO_CUBIN: &str = "to_cubin";

const fn beside_triton(tilings: &'static [Tiling]) -> Lineup {
    Lineup { tilings, peers: &["Triton"] }
}

/// The f16 matmul for sm_80, whatever the device.
pub const AMPERE: Benchmark = Benchmark {
    name: "compile",
    stage: Stage::Overhead,
    python: ("compile_ampere_matmul", "float16"),
    sizes: &[("aligned", [&[4096; 3]; 3]), ("ragged", [&[4000; 3]; 3])],
    work: |_| Work::Latency,
    goal: Some(Goal::UnderSeconds(5e-3)),
    vulkan: None,
    gpu: beside_triton(&[SQUARE]),
    cpu: beside_triton(&[SQUARE]),
    run: |trial| {
        let [side, _, _] = trial.dims();
        let zeros = || Tensor::zeros(&Device::cpu(), [side, side]);
        let (a, mut c) = (zeros()?, zeros()?);
        run(trial, SQUARE, None, |instance| (instance.ampere)(&a, &mut c))
    },
    ..F16
};

/// For sm_90a. The main loop's limit is that of one scheduled by hand in Triton's Gluon.
pub const MATMUL: Benchmark = Benchmark {
    name: "compile_matmul",
    python: ("compile_matmul", BF16.python.1),
    sizes: &[("to_ptx", [&[4096; 3]; 3]), (TO_CUBIN, [&[4096; 3]; 3])],
    goal: None,
    gpu: beside_triton(&[WIDE]),
    cpu: beside_triton(&[WIDE]),
    run: |trial| {
        let [side, _, _] = trial.dims();
        let zeros = || Tensor::zeros(&Device::cpu(), [side, side]);
        let (a, mut c) = (zeros()?, zeros()?);
        run(trial, WIDE, Some([52, 4]), |instance| (instance.matmul)(&a, &mut c))
    },
    ..AMPERE
};

/// Causal, for sm_90a. The main loop's limit is that of cuTile's.
pub const ATTENTION: Benchmark = Benchmark {
    name: "compile_attention",
    python: ("compile_attention", FULL.python.1),
    sizes: &[("to_ptx", [&[16, 4096, 128]; 3]), (TO_CUBIN, [&[16, 4096, 128]; 3])],
    shapes: FULL.shapes,
    gpu: beside_triton(&[SCORES]),
    cpu: beside_triton(&[SCORES]),
    run: |trial| {
        let zeros = || Tensor::zeros(&Device::cpu(), trial.dims::<3>());
        let (x, mut out) = (zeros()?, zeros()?);
        run(trial, SCORES, Some([440, 16]), |instance| (instance.attention)(&x, &mut out))
    },
    ..MATMUL
};

const MISSES: Lineup = Lineup { tilings: &[SQUARE], peers: &[CACHE_MISS] };

/// A first launch of the sm_80 matmul, up to where the driver would be given its PTX.
pub const CACHE_HIT: Benchmark = Benchmark {
    name: "cache_hit",
    goal: None,
    gpu: MISSES,
    cpu: MISSES,
    vulkan: Some(MISSES),
    run: run_cache,
    ..AMPERE
};

type Matrix = Tensor<f16, 2>;
type Compile<T, const N: usize> = fn(&Tensor<T, N>, &mut Tensor<T, N>) -> Result<Compiled, Error>;

/// A process compiles a kernel only once, so each cold sample needs its own instance of the source.
struct Instance {
    ampere: Compile<f16, 2>,
    matmul: Compile<bf16, 2>,
    attention: Compile<f16, 3>,
    /// A launch of no blocks makes its variant, and loads nothing.
    empty_launch: fn(&Matrix, &mut Matrix) -> Result<(), Error>,
}

macro_rules! matmul {
    ($instance:ident, $element:ty, $tiling:ident, $target:ident) => {
        |a, c| {
            const TILE: &[usize] = $tiling.tile;
            compile!(
                $instance::product::matmul::<$element, { TILE[0] }, { TILE[1] }, { TILE[2] }>(
                    a, a, c
                ),
                target = Target::$target,
                grid = [c.dim(0).div_ceil(TILE[0]), c.dim(1).div_ceil(TILE[1])],
                schedule = $tiling.schedule(),
            )
        }
    };
}

macro_rules! instances {
    ($($instance:ident)*) => {
        $(mod $instance {
            pub mod product {
                include!("../../../../examples/matmul/kernel.rs");
            }
            pub mod flash {
                include!("../../../../examples/attention/kernel.rs");
            }
        })*

        const INSTANCES: &[Instance] = &[$(Instance {
            ampere: matmul!($instance, f16, SQUARE, Sm80),
            matmul: matmul!($instance, bf16, WIDE, Sm90a),
            attention: |x, out| {
                const TILE: &[usize] = SCORES.tile;
                compile!(
                    $instance::flash::attention::<{ TILE[0] }, { TILE[1] }, 128>(x, x, x, out, SCALE, true),
                    target = Target::Sm90a,
                    grid = [x.dim(1).div_ceil(TILE[0]), x.dim(0)],
                    schedule = SCORES.schedule(),
                )
            },
            empty_launch: |a, c| {
                const TILE: &[usize] = SQUARE.tile;
                launch!(
                    $instance::product::matmul::<f16, { TILE[0] }, { TILE[1] }, { TILE[2] }>(a, a, c),
                    grid = [2, 0],
                    schedule = SQUARE.schedule(),
                )
            },
        }),*];
    };
}

instances!(warm_up first second third fourth fifth sixth seventh);

fn run(
    trial: &Trial,
    tiling: Tiling,
    loop_limit: Option<[usize; 2]>,
    mut compile: impl FnMut(&Instance) -> Result<Compiled, Error>,
) -> Result<()> {
    let (folder, assembles) = (tempfile::tempdir()?, trial.size() == TO_CUBIN);
    let cubin = folder.path().join("kernel.cubin");
    let warm_up = compile(&INSTANCES[0])?;
    let assemble = |code: &Compiled| sass::assemble(code.text(), code.target().name(), &cubin);
    if assembles && assemble(&warm_up).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        eprintln!("there is no `ptxas` on PATH");
        std::process::exit(CANNOT_RUN.into());
    }
    let samples = INSTANCES[1..].iter().take(trial.method.samples).map(|instance| {
        let start = Instant::now();
        let code = compile(instance)?;
        if assembles {
            assemble(&code)?;
        }
        anyhow::Ok(start.elapsed())
    });
    let time = Time::of(samples.collect::<Result<_>>()?);
    let ptx = (!assembles).then(|| warm_up.text().to_owned());
    Measurement { ptx, loop_limit, ..trial.measurement(OURS, tiling.to_string(), time) }.print();
    Ok(())
}

/// Names a cache that is this process's to delete.
const SCRATCH_CACHE: &str = "TILE_BENCH_SCRATCH_CACHE";

/// A process cannot set its own variables soundly once a driver has started threads in it.
fn rerun_with_scratch_cache() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let variables =
        ["TILE_CACHE_DIR", SCRATCH_CACHE].map(|name| (name, folder.path().join("cache")));
    let status =
        Command::new(env::current_exe()?).args(env::args_os().skip(1)).envs(variables).status()?;
    ensure!(status.success(), "the run with a scratch cache ended with {status}");
    Ok(())
}

fn run_cache(trial: &Trial) -> Result<()> {
    let Some(cache) = env::var_os(SCRATCH_CACHE) else { return rerun_with_scratch_cache() };
    let device = Device::simulated(Target::Sm80, 0)?;
    let zeros = || Matrix::zeros(&device, [trial.dims::<3>()[0]; 2]);
    let (a, mut c) = (zeros()?, zeros()?);
    (INSTANCES[0].empty_launch)(&a, &mut c)?;
    let (misses, hits) = INSTANCES[1..].split_at(3);
    for (by, instances) in [(CACHE_MISS, misses), (OURS, hits)] {
        let samples = instances.iter().map(|instance| {
            if by == CACHE_MISS {
                fs::remove_dir_all(&cache)?;
            }
            let start = Instant::now();
            Ok((instance.empty_launch)(&a, &mut c).map(|()| start.elapsed())?)
        });
        trial
            .measurement(by, SQUARE.to_string(), Time::of(samples.collect::<Result<_>>()?))
            .print();
    }
    Ok(())
}
