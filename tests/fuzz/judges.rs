//! What a case is put before: devices, whose results must be the reference's, and outside tools.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::LazyLock;
use std::{fmt, fs};

use tile_cpu::{Program, SimdLevel};
use tile_ir::facts::IntFacts;
use tile_ir::{AtomicOp, Dtype, Kernel, Lowered, Mistake, OpKind, ParamKind, Scalar, passes};
use tile_runtime::{Device, DeviceFeature, Error, Features, Target};

use crate::case::{Case, Memory};
use crate::profiles::{SUBGROUP_SIZES, poor, rich};

/// The refusals that the language allows.
const REFUSALS: [Mistake; 3] = [Mistake::Padding, Mistake::Limit, Mistake::SharedMemory];

/// The tools are far slower than the rest, so each sees one case in so many.
const PTXAS_SHARE: u64 = 50;
const SPIRV_VAL_SHARE: u64 = 10;

static TOOLS: LazyLock<[bool; 2]> = LazyLock::new(|| ["ptxas", "spirv-val"].map(is_installed));

fn is_installed(tool: &str) -> bool {
    let started = Command::new(tool).arg("--version").output();
    started.map_err(|error| crate::skipping::skip(format!("{tool}: {error}"))).is_ok()
}

pub enum Judge {
    Device(Device),
    /// With the seed that orders its blocks and warps.
    Simulator(Target, u64),
    /// The CPU without the runtime: with a choice of instruction set, and knowing all sizes or none.
    Processor {
        level: SimdLevel,
        knows_sizes: bool,
    },
    Ptxas(Target),
    /// For a device with subgroups of this size, and every feature or the fewest.
    SpirvVal {
        lanes: usize,
        is_rich: bool,
    },
}

pub enum Verdict {
    /// With the features that the code used.
    Passed(Features),
    Refused(Mistake),
    /// The results differ, but the device may flush subnormals, and there were some.
    Excused,
    Failed(String),
}

/// A case, with what all its judges need.
pub struct Trial<'a> {
    case: &'a Case,
    before: Memory,
    expected: OnceCell<Memory>,
}

impl Trial<'_> {
    pub fn new(case: &Case) -> Trial<'_> {
        Trial { case, before: case.memory(), expected: OnceCell::new() }
    }

    fn compare(&self, got: &Memory, features: Features) -> Verdict {
        let expected =
            self.expected.get_or_init(|| self.case.interpret(self.before.clone(), &mut |_| {}));
        self.case.difference(expected, got).map_or(Verdict::Passed(features), Verdict::Failed)
    }

    fn run_on(&self, device: &Device) -> Result<Verdict, Error> {
        let (got, code) = self.case.run(device, &self.before)?;
        let verdict = self.compare(&got, code.map(|code| code.features()).unwrap_or_default());
        let mut flushes = false;
        if matches!(verdict, Verdict::Failed(_)) && device.target().is_some() {
            let in_atomics = self.adds_singles_atomically();
            let is_flushed =
                |&x: &Scalar| may_flush(device, x) || in_atomics && is_subnormal_single(x);
            let mut watch = |lanes: &[Scalar]| flushes |= lanes.iter().any(is_flushed);
            self.case.interpret(self.before.clone(), &mut watch);
        }
        Ok(if flushes { Verdict::Excused } else { verdict })
    }

    /// NVIDIA's instruction for that flushes subnormals.
    fn adds_singles_atomically(&self) -> bool {
        let (kernel, mut adds) = (&self.case.kernel, false);
        kernel.walk(Kernel::BODY, &mut |op| {
            adds |= matches!(op.kind, OpKind::Atomic(id, AtomicOp::Add, _) if kernel[id].dtype == Dtype::F32);
        });
        adds
    }

    fn run_on_processor(&self, level: SimdLevel, knows_sizes: bool) -> Result<Verdict, Error> {
        let (mut kernel, grid) =
            (self.case.kernel.clone(), self.case.grid.map(|extent| extent as u64));
        let views = Vec::from_iter(self.case.arguments.iter().map(|spec| spec.view(Vec::new())));
        if knows_sizes {
            kernel.facts.grid = grid.map(|extent| IntFacts::exactly(extent.into()));
            for (facts, view) in kernel.facts.tensors.iter_mut().zip(&views) {
                facts.extents =
                    view.extents.iter().map(|&it| IntFacts::exactly(it.into())).collect();
                facts.strides =
                    view.strides.iter().map(|&it| IntFacts::exactly(it.into())).collect();
            }
        }
        let program = Program::with_level(&passes::lower(&kernel)?, level)?;
        let mut buffers = Vec::from_iter(self.before.iter().map(|elements| packed(elements)));
        let params = kernel.params().zip(&views).zip(&mut buffers);
        let arguments = params.map(|(((_, param), view), words)| match param.kind {
            ParamKind::Scalar => tile_cpu::Argument::Scalar(words[0]),
            ParamKind::Tensor { .. } => tile_cpu::Argument::Tensor {
                address: words
                    .as_mut_ptr()
                    .cast::<u8>()
                    .wrapping_add(view.offset * param.dtype.size()),
                extents: &view.extents,
                strides: &view.strides,
            },
        });
        // SAFETY: the facts are those of these views, each of which is within a buffer of its own.
        unsafe { program.run(grid, &Vec::from_iter(arguments)) }.unwrap();
        let got = buffers.iter().zip(&self.before).map(|(words, like)| unpacked(words, like));
        Ok(self.compare(&got.collect(), Features::default()))
    }
}

/// The bytes of `elements`, in words so that they are aligned.
fn packed(elements: &[Scalar]) -> Vec<u64> {
    let bytes =
        elements.iter().flat_map(|x| x.bits().to_le_bytes().into_iter().take(x.dtype().size()));
    bytemuck::pod_collect_to_vec(&Vec::from_iter(bytes))
}

fn unpacked(words: &[u64], like: &[Scalar]) -> Vec<Scalar> {
    let element = |(index, like): (usize, &Scalar)| {
        let bit = index * like.dtype().bits() as usize;
        Scalar::from_bits(like.dtype(), words[bit / 64] >> (bit % 64))
    };
    like.iter().enumerate().map(element).collect()
}

fn is_subnormal_single(x: Scalar) -> bool {
    x.dtype() == Dtype::F32 && f32::from_bits(x.bits() as u32).is_subnormal()
}

/// Whether `x` is a subnormal that `device` need not keep. A `bf16` is computed as an `f32`.
pub fn may_flush(device: &Device, x: Scalar) -> bool {
    let (least_normal, kept) = match x.dtype() {
        Dtype::F32 | Dtype::BF16 => (f32::MIN_POSITIVE.into(), DeviceFeature::Subnormals32),
        Dtype::F64 => (f64::MIN_POSITIVE, DeviceFeature::Subnormals64),
        _ => return false,
    };
    let flushes = device.vulkan_profile().is_some_and(|profile| !profile.features.contains(kept));
    flushes && x.to_f64() != 0.0 && x.to_f64().abs() < least_normal
}

/// What a tool says of `code`, whose path it is given last.
fn submit(tool: &str, options: &[&str], code: &[u8], features: Features) -> Verdict {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code"), code).unwrap();
    let output =
        Command::new(tool).current_dir(&folder).args(options).arg("code").output().unwrap();
    if output.status.success() {
        return Verdict::Passed(features);
    }
    Verdict::Failed(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)))
}

impl Judge {
    /// The judges of the case with this seed: `TILE_DEVICE` alone, if that is set.
    pub fn panel(seed: u64) -> Vec<Judge> {
        if std::env::var_os("TILE_DEVICE").is_some() {
            return vec![Judge::Device(Device::best().unwrap())];
        }
        let (levels, mut rng) = (SimdLevel::available(), fastrand::Rng::with_seed(!seed));
        let others = Target::ALL.iter().filter(|&&target| target != Target::Sm90a);
        let others = Vec::from_iter(others.chain(&[Target::Sm80; 4]).copied());
        let mut judges = vec![
            Judge::Device(Device::cpu()),
            Judge::Processor { level: rng.choice(levels).unwrap(), knows_sizes: rng.bool() },
            Judge::Simulator(rng.choice(others).unwrap(), seed),
            Judge::Simulator(Target::Sm90a, seed),
        ];
        if seed.is_multiple_of(PTXAS_SHARE) && TOOLS[0] {
            judges.push(Judge::Ptxas(
                rng.choice([Target::ALL, &[Target::Sm90a; 4]].concat()).unwrap(),
            ));
        }
        if seed.is_multiple_of(SPIRV_VAL_SHARE) && TOOLS[1] {
            judges.push(Judge::SpirvVal {
                lanes: rng.choice(SUBGROUP_SIZES).unwrap(),
                is_rich: rng.bool(),
            });
        }
        judges
    }

    /// Every device and instruction set, and each tool once; or else `TILE_DEVICE`.
    pub fn full_panel() -> Vec<Judge> {
        let mut judges = Judge::panel(0);
        if judges.len() > 1 {
            judges.extend(Target::ALL.iter().map(|&target| Judge::Simulator(target, 1)));
            for level in SimdLevel::available() {
                judges.extend(
                    [false, true].map(|knows_sizes| Judge::Processor { level, knows_sizes }),
                );
            }
        }
        judges
    }

    pub fn hear(&self, trial: &Trial<'_>) -> Verdict {
        match catch_unwind(AssertUnwindSafe(|| self.try_hearing(trial))) {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(Error::Compile(refusal))) if REFUSALS.contains(&refusal.items()[0].kind) => {
                Verdict::Refused(refusal.items()[0].kind)
            }
            Ok(Err(error)) => Verdict::Failed(error.to_string()),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                Verdict::Failed(format!(
                    "panic: {}",
                    text.or(panic.downcast_ref().copied()).unwrap_or("")
                ))
            }
        }
    }

    fn try_hearing(&self, trial: &Trial<'_>) -> Result<Verdict, Error> {
        match *self {
            Judge::Device(ref device) => trial.run_on(device),
            Judge::Simulator(target, seed) => trial.run_on(&Device::simulated(target, seed)?),
            Judge::Processor { level, knows_sizes } => trial.run_on_processor(level, knows_sizes),
            Judge::Ptxas(target) => {
                let code = trial.case.compile(target)?;
                Ok(submit(
                    "ptxas",
                    &["--gpu-name", target.name()],
                    code.text().as_bytes(),
                    code.features(),
                ))
            }
            Judge::SpirvVal { lanes, is_rich } => {
                let kernel = Lowered::new(trial.case.compile(Target::Sm80)?.ir().clone())?;
                let profile = if is_rich { rich(lanes, 16) } else { poor(lanes) };
                let code =
                    tile_codegen::compile_for_vulkan(&kernel, &profile, &trial.case.schedule)?;
                let words =
                    bytemuck::cast_slice(&code.spirv.as_ref().expect("it is for Vulkan").words);
                Ok(submit("spirv-val", &["--target-env", "vulkan1.3"], words, code.features))
            }
        }
    }
}

impl fmt::Display for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Judge::Device(device) => device.fmt(f),
            Judge::Simulator(target, _) => write!(f, "sim:{target}"),
            Judge::Processor { level, .. } => write!(f, "cpu with {}", level.name()),
            Judge::Ptxas(_) => f.write_str("ptxas"),
            Judge::SpirvVal { .. } => f.write_str("spirv-val"),
        }
    }
}
