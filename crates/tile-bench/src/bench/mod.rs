//! Benchmarks as data. To add one, write its [`Benchmark`], list it in [`BENCHMARKS`], and give
//! each Python peer a function of the same name.

pub mod attention;
mod check;
mod decoding;
pub mod fused;
mod gemm;
pub mod matmul;
mod measurement;
pub mod memory;
mod overhead;
mod ready;
mod runtime;
mod timing;
mod trial;

use std::fmt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tile_kernel::{Device, Feature, Schedule, Target};

use self::check::Tolerance;
pub use self::check::random;
pub use self::measurement::Measurement;
pub use self::memory::COPY;
pub use self::runtime::export_vector_add;
pub use self::timing::Method;
use self::trial::{NO_TILING_FITS, Trial};
use crate::job::CANNOT_RUN;
use crate::ops::{self, Op};
use crate::report::Machine;
use crate::stage::Stage;

/// Triton at the best of our tiles and of its own warps, stages and ways to load.
pub const TUNED_TRITON: &str = "tuned Triton";

pub const BENCHMARKS: &[Benchmark] = &[
    memory::COPY,
    memory::VECTOR_ADD,
    memory::SOFTMAX,
    memory::LAYER_NORM,
    memory::TRANSPOSE,
    matmul::F16,
    matmul::BF16,
    matmul::F32,
    gemm::CUBE,
    gemm::MODEL,
    gemm::SKINNY,
    gemm::ODD,
    attention::FULL,
    attention::CAUSAL,
    memory::LONG_SOFTMAX,
    memory::LONG_LAYER_NORM,
    ready::PRODUCTS,
    ready::ATTENTION,
    ready::ROWS,
    decoding::DECODING,
    ready::APPLICATIONS,
    runtime::LAUNCH,
    runtime::ASSIGN,
    runtime::REPLAY,
    overhead::AMPERE,
    overhead::MATMUL,
    overhead::ATTENTION,
    overhead::CACHE_HIT,
];

pub const OURS: &str = "tile-kernel";
pub const HAND_FUSED: &str = "hand-fused";
pub const BARE_CALL: &str = "bare call";
const LAUNCHES: &str = "launches";
const CACHE_MISS: &str = "miss";
/// Our PTX on a Vulkan device's GPU, with only what sm_80 has.
pub const OWN_SM_80: &str = "own sm_80";
/// The peers that are written in Rust, and run in our process.
const IN_PROCESS: [&str; 5] = [HAND_FUSED, BARE_CALL, LAUNCHES, CACHE_MISS, OWN_SM_80];

/// The kinds of device that have their own lineups and targets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    Cpu,
    /// Or the simulator.
    Cuda,
    Vulkan,
}

impl Platform {
    /// That of the device with this name.
    pub fn of(device: &str) -> Platform {
        match device.split(':').next() {
            Some("cpu") => Platform::Cpu,
            Some("vulkan") => Platform::Vulkan,
            _ => Platform::Cuda,
        }
    }
}

/// Which sizes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    Gpu,
    Cpu,
    /// Small enough for the simulator. Its times are thrown away.
    Rehearsal,
}

/// A name, and dimensions for a GPU, the CPU and a rehearsal. It is left out where they are empty.
type Size = (&'static str, [&'static [usize]; 3]);

const fn on_gpu(name: &'static str, dims: &'static [usize]) -> Size {
    rehearsed(name, dims, &[])
}

const fn rehearsed(name: &'static str, dims: &'static [usize], tiny: &'static [usize]) -> Size {
    (name, [dims, &[], tiny])
}

pub struct Benchmark {
    pub name: &'static str,
    pub stage: Stage,
    /// The function that each Python peer has for it, and its element type there.
    python: (&'static str, &'static str),
    sizes: &'static [Size],
    /// Each of these is one more size, which describes itself.
    pub ops: &'static [Op],
    /// The shapes of the inputs and then of the output, from the dimensions.
    shapes: fn(&[usize]) -> Vec<Vec<usize>>,
    work: fn(&[usize]) -> Work,
    tolerance: fn(&[usize]) -> Tolerance,
    pub goal: Option<Goal>,
    gpu: Lineup,
    cpu: Lineup,
    /// Without one, a Vulkan device has the GPU's tilings and no peers.
    vulkan: Option<Lineup>,
    run: fn(&Trial) -> Result<()>,
}

/// What runs on one kind of device.
#[derive(Clone, Copy)]
struct Lineup {
    /// Ours and Triton's kernel are both timed at each of these, and each keeps its best.
    tilings: &'static [Tiling],
    peers: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub enum Work {
    /// Bytes that must be read and written.
    Bytes(usize),
    Flops(usize),
    /// Only the time matters.
    Latency,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// On a GPU, at every size but the small one: this share of the large copy's bandwidth.
    ShareOfCopy {
        cuda: f64,
        vulkan: f64,
    },
    /// On Vulkan, at the large size: this share of the speed of [`OWN_SM_80`].
    ShareOfSm80(f64),
    UnderSeconds(f64),
    /// Under a microsecond on the CPU, and on a GPU within 150 ns of the bare call.
    Launch,
}

/// A tile's extents and a schedule. What is not given is left to each compiler.
#[derive(Clone, Copy, Serialize)]
struct Tiling {
    tile: &'static [usize],
    warps: Option<usize>,
    stages: Option<usize>,
    #[serde(skip)]
    as_sm_80: bool,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub size: &'static str,
    pub dims: &'static [usize],
    op: Option<&'static Op>,
}

impl Benchmark {
    pub fn cases(&self, scale: Scale) -> Vec<Case> {
        let sizes = self.sizes.iter().map(|&(size, dims)| (size, dims[scale as usize], None));
        let ops = self.ops.iter().map(|op| (op.name, op.at(scale).1, Some(op)));
        let cases = sizes.chain(ops).map(|(size, dims, op)| Case { size, dims, op });
        cases.filter(|case| !case.dims.is_empty()).collect()
    }

    /// An op's bytes are those of its type on a GPU, so elsewhere it has only a time.
    pub fn work(&self, case: &Case, scale: Scale) -> Work {
        match case.op {
            Some(_) if scale == Scale::Cpu => Work::Latency,
            Some(op) => (op.work)(case.dims),
            None => (self.work)(case.dims),
        }
    }

    fn lineup(&self, platform: Platform) -> Lineup {
        match platform {
            Platform::Cpu => self.cpu,
            Platform::Cuda => self.gpu,
            Platform::Vulkan => self.vulkan.unwrap_or(Lineup { peers: &[], ..self.gpu }),
        }
    }

    pub fn peers(&self, platform: Platform) -> &'static [&'static str] {
        self.lineup(platform).peers
    }

    pub fn python_peers(&self, platform: Platform) -> impl Iterator<Item = &'static str> {
        self.peers(platform).iter().copied().filter(|peer| !IN_PROCESS.contains(peer))
    }

    /// All that `peers/run.py` needs to do the same work in the same way.
    pub fn request(&self, peer: &str, machine: &Machine, scale: Scale) -> serde_json::Value {
        let cases = self.cases(scale).into_iter().map(|Case { size, dims, .. }| {
            json!({
                "size": size,
                "shapes": (self.shapes)(dims),
                "tolerance": (self.tolerance)(dims),
                "on_host": matches!((self.work)(dims), Work::Latency),
            })
        });
        let tilings = self.lineup(machine.platform()).tilings.iter();
        json!({
            "peer": peer,
            "function": self.python.0,
            "dtype": self.python.1,
            "device": machine.peer_device(),
            "method": Method::at(scale),
            "tilings": Vec::from_iter(tilings.map(|tiling| (tiling.to_string(), tiling))),
            "cases": Vec::from_iter(cases),
        })
    }
}

pub fn named(name: &str) -> Result<&'static Benchmark> {
    BENCHMARKS.iter().find(|it| it.name == name).context("no such benchmark")
}

/// Checks and times one case on the best device, and prints a line for each [`Measurement`].
pub fn measure(name: &str, size: &str, scale: Scale) -> Result<ExitCode> {
    let benchmark = named(name)?;
    let case = benchmark.cases(scale).into_iter().find(|case| case.size == size);
    let (case, device) = (case.context("no such size")?, Device::best()?);
    if let Some(op) = case.op {
        return ops::kit::measure(op, &device, scale).map(|()| ExitCode::SUCCESS);
    }
    match (benchmark.run)(&Trial::new(benchmark, case, device.clone(), OURS, scale)) {
        Err(error) if error.to_string() == NO_TILING_FITS => {
            eprintln!("{error}");
            return Ok(CANNOT_RUN.into());
        }
        outcome => outcome?,
    }
    if benchmark.peers(Platform::of(device.name())).contains(&OWN_SM_80) {
        let model = |device: &Device| Some(device.name().split_once(' ')?.1.to_owned());
        if let Some(cuda) = Device::cuda(0).ok().filter(|cuda| model(cuda) == model(&device)) {
            (benchmark.run)(&Trial::new(benchmark, case, cuda, OWN_SM_80, scale))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Tiling {
    const fn of(tile: &'static [usize]) -> Tiling {
        Tiling { tile, warps: None, stages: None, as_sm_80: false }
    }

    const fn warps(self, warps: usize) -> Tiling {
        Tiling { warps: Some(warps), ..self }
    }

    const fn stages(self, stages: usize) -> Tiling {
        Tiling { stages: Some(stages), ..self }
    }

    fn schedule(&self) -> Schedule {
        let mut schedule = Schedule::default();
        (schedule.warps, schedule.stages) = (self.warps, self.stages);
        let newer = Feature::ALL.iter().filter(|it| self.as_sm_80 && !it.is_on(Target::Sm80));
        newer.fold(schedule, |schedule, &feature| schedule.without(feature))
    }
}

/// As in `128x128x64 w4 s3`.
impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let warps = self.warps.map(|warps| format!(" w{warps}")).unwrap_or_default();
        let stages = self.stages.map(|stages| format!(" s{stages}")).unwrap_or_default();
        f.write_str(format!("{}{warps}{stages}", extents(self.tile)).trim_start())
    }
}

pub fn extents(dims: &[usize]) -> String {
    Vec::from_iter(dims.iter().map(usize::to_string)).join("x")
}
