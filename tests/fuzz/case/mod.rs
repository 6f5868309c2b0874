//! A kernel with a launch for it, and the file that holds both.
//!
//! The file is the IR's text form. Its first comments give, as JSON, the grid and the schedule and
//! then each argument.

mod data;
mod tensors;

use std::any::TypeId;
use std::fmt;

use serde_json::{Value, from_value, json};
use tile_ir::{Kernel, OpKind, Scalar, Stage, reference, text};
use tile_runtime::{
    Argument, Call, CompileOptions, Compiled, Device, Error, Feature, KernelCache, LaunchOptions,
    Schedule, Target,
};

pub use self::data::Data;
use self::tensors::Tensors;
pub use self::tensors::{FIELD_TYPES, MAX_TENSOR_RANK, Spec};

/// Every element of each argument, margins included.
pub type Memory = Vec<Vec<Scalar>>;

#[derive(Clone)]
pub struct Case {
    pub kernel: Kernel,
    pub grid: [usize; 3],
    pub schedule: Schedule,
    /// One for each parameter.
    pub arguments: Vec<Spec>,
}

impl Case {
    pub fn parse(text: &str) -> Case {
        let comments = text.lines().filter(|line| line.starts_with("// {"));
        let mut lines = comments.map(|line| line[3..].parse::<Value>().unwrap());
        let launch = lines.next().expect("a line for the launch");
        let mut schedule = Schedule::default();
        [schedule.warps, schedule.stages, schedule.group] =
            ["warps", "stages", "group"].map(|name| from_value(launch[name].clone()).unwrap());
        let disabled = launch["without"].as_array().unwrap();
        let is_disabled = |feature: &Feature| disabled.contains(&feature.name().into());
        schedule.disabled = Feature::ALL.iter().copied().filter(is_disabled).collect();
        Case {
            kernel: text::parse(text).unwrap(),
            grid: from_value(launch["grid"].clone()).unwrap(),
            schedule,
            arguments: lines.map(|line| Spec::from_json(&line)).collect(),
        }
    }

    /// What the arguments hold before the launch.
    pub fn memory(&self) -> Memory {
        let params = self.kernel.params().zip(&self.arguments);
        params.map(|((_, param), spec)| spec.elements(param.dtype)).collect()
    }

    /// What the reference interpreter makes of `memory`. `watcher` sees every tile.
    pub fn interpret(&self, memory: Memory, watcher: &mut dyn FnMut(&[Scalar])) -> Memory {
        let params = self.kernel.params().zip(&self.arguments).zip(memory);
        let mut arguments: Vec<_> =
            params.map(|(((_, param), spec), elements)| spec.argument(param, elements)).collect();
        let grid = self.grid.map(|extent| extent as u64);
        reference::watch(&self.kernel, Stage::Traced, grid, &mut arguments, watcher);
        let elements = |argument| match argument {
            reference::Argument::Tensor(tensor) => tensor.elements,
            reference::Argument::Scalar(scalar) => vec![scalar],
        };
        arguments.into_iter().map(elements).collect()
    }

    /// What `device` makes of `memory`, and the code that it ran unless it is the CPU.
    pub fn run(
        &self,
        device: &Device,
        memory: &Memory,
    ) -> Result<(Memory, Option<Compiled>), Error> {
        let options =
            LaunchOptions::new(self.grid).schedule(self.schedule_on(device)).device(device);
        let (mut tensors, cache) = (Tensors::new(device, self, memory)?, KernelCache::new());
        let code = tensors.with_arguments(|arguments| {
            // SAFETY: the cache is this case's own.
            let code = unsafe { self.call(&cache, arguments).warm_up(&options)? };
            // SAFETY: a case's accesses stay within its tensors, and the cache is this launch's alone.
            unsafe { self.call(&cache, arguments).launch(&options) }.map(|()| code)
        })?;
        Ok((tensors.contents()?, code))
    }

    /// lavapipe takes many minutes to compile a large sort in a few threads, so on Vulkan such a kernel
    /// gets as many as the compiler likes.
    fn schedule_on(&self, device: &Device) -> Schedule {
        let (kernel, mut schedule) = (&self.kernel, self.schedule);
        kernel.walk(Kernel::BODY, &mut |op| {
            let is_large_sort =
                matches!(op.kind, OpKind::Sort(_)) && kernel.shape(op.results[0]).elements() > 256;
            if is_large_sort && device.vulkan_profile().is_some() {
                schedule.warps = None;
            }
        });
        schedule
    }

    /// The code that this launch would run on `target`.
    pub fn compile(&self, target: Target) -> Result<Compiled, Error> {
        let options = CompileOptions::new(target).grid(self.grid).schedule(self.schedule);
        Tensors::new(&Device::cpu(), self, &self.memory())?
            .with_arguments(|arguments| self.call(&KernelCache::new(), arguments).compile(&options))
    }

    fn call<'a>(
        &self,
        cache: &'a KernelCache,
        arguments: &'a [Argument<'a>],
    ) -> Call<'a, (), impl FnOnce() -> Result<Kernel, tile_ir::Diagnostics>> {
        let trace = || Ok(self.kernel.clone());
        Call { cache, instance: TypeId::of::<()>(), constants: (), arguments, trace }
    }

    /// The first element that is not as expected. All NaNs are alike.
    pub fn difference(&self, expected: &Memory, got: &Memory) -> Option<String> {
        let params = self.kernel.params().zip(&self.arguments).zip(expected.iter().zip(got));
        params.into_iter().find_map(|(((_, param), spec), (expected, got))| {
            let differ = |(&x, &y): (&Scalar, &Scalar)| {
                let are = |test: fn(f64) -> bool| test(x.to_f64()) && test(y.to_f64());
                x != y && !are(f64::is_nan) && !(spec.has_loose_zeros && are(|x| x == 0.0))
            };
            let at = expected.iter().zip(got).position(differ)?;
            Some(format!("element {at} of `{}` is {}, not {}", param.name, got[at], expected[at]))
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Schedule { warps, stages, group, disabled, .. } = self.schedule;
        let without = Vec::from_iter(disabled.iter().map(Feature::name));
        let launch = json!({
            "grid": self.grid, "warps": warps, "stages": stages, "group": group, "without": without
        });
        let mut lines = [launch].into_iter().chain(self.arguments.iter().map(Spec::to_json));
        lines.try_for_each(|line| writeln!(f, "// {line}"))?;
        self.kernel.fmt(f)
    }
}
