//! From a call of a kernel to running code.
//!
//! The kernel's cache finds the traced form of this instantiation. The arguments and the grid
//! give a signature, which picks a variant, compiled on first use for what the signature
//! promises. Once all that is warm, a launch takes no lock and allocates nothing.

mod argument;
mod cache;
mod check;
mod compiled;
mod constant;
mod copies;
mod cpu;
mod description;
mod dump;
mod logs;
mod options;
mod order;
mod record;
mod signature;
#[cfg(test)]
mod tests;
mod traced;
mod tune;
mod variants;
mod without;

use std::any::TypeId;

pub use argument::Argument;
pub use cache::KernelCache;
pub use compiled::Compiled;
pub use constant::Constant;
pub use options::{CompileOptions, Grid, LaunchOptions};
use tile_codegen::GpuCode;
use tile_ir::{Diagnostics, Kernel};
pub use tune::{Trial, TuneOptions, Tuned, TuningCache, Verdict, Visit};

use self::options::count_blocks;
use self::signature::GridClass;
use self::traced::Traced;
use crate::gpu::{Geometry, Gpu};
use crate::queue::{Destination, Queue, is_recording, record};
use crate::{Device, Error};

/// A kernel and its arguments: what `launch!` and `compile!` expand to.
pub struct Call<'a, C, F> {
    /// The kernel's cache.
    pub cache: &'a KernelCache,
    /// A type that differs between any two instantiations of the kernel's generics.
    pub instance: TypeId,
    /// The `#[constant]` arguments, as a tuple.
    pub constants: C,
    /// The other arguments, in order. Each is one parameter of the traced kernel for each of its
    /// element's [fields](crate::ElementType::fields).
    pub arguments: &'a [Argument<'a>],
    /// Traces the kernel. It is called once for each `instance` and `constants`.
    pub trace: F,
}

impl<'a, C: Constant, F: FnOnce() -> Result<Kernel, Diagnostics>> Call<'a, C, F> {
    /// Queues the kernel on its tensors' device, compiling it first if need be. If it prints or
    /// asserts at run time, this also waits for it.
    ///
    /// # Safety
    /// The traced kernel keeps the promise of every [`tile_ir::Window`] in it, and all calls with
    /// this cache, `instance` and `constants` have arguments of the same types.
    pub unsafe fn launch(self, options: &LaunchOptions) -> Result<(), Error> {
        let arguments = self.arguments;
        // SAFETY: the caller's promise.
        unsafe { Launch::new(self.traced()?, arguments, options)?.run() }
    }

    /// Does all that [`Call::launch`] would, but run: it compiles the variant, and has a GPU load it.
    /// The CPU has no code to give.
    ///
    /// # Safety
    /// All calls with this cache and `instance` have arguments of the same types: scalars are read.
    pub unsafe fn warm_up(self, options: &LaunchOptions) -> Result<Option<Compiled>, Error> {
        let arguments = self.arguments;
        Launch::new(self.traced()?, arguments, options)?.compile()
    }

    /// Compiles the kernel for a GPU that need not be there. Of the tensors it reads only extents,
    /// strides and alignment, so they may be on any devices. It never uses the disk cache.
    pub fn compile(self, options: &CompileOptions) -> Result<Compiled, Error> {
        let grid = match options.grid {
            Some(grid) => GridClass::of(grid, count_blocks(grid)?),
            None => GridClass::SMALL,
        };
        let arguments = self.arguments;
        self.traced()?
            .for_gpu((options.target, options.schedule), None, arguments, grid, || None)
            .cloned()
    }

    fn traced(self) -> Result<&'a Traced, Error> {
        let cache = self.cache;
        self.traced_in(cache)
    }

    fn traced_in(self, cache: &KernelCache) -> Result<&Traced, Error> {
        let trace = || Traced::new((self.trace)()?, self.arguments);
        let traced = cache.entry(self.instance, self.constants.key()).get_or_init(trace);
        traced.as_ref().map_err(|mistakes| mistakes.clone().into())
    }
}

/// A launch whose device is known. An empty grid still compiles, so that a kernel's mistakes do not
/// depend on its data.
struct Launch<'a> {
    traced: &'a Traced,
    arguments: &'a [Argument<'a>],
    options: &'a LaunchOptions,
    device: &'a Device,
    blocks: u64,
    /// Whether it is one of the tuner's, which print only if they fail.
    is_trial: bool,
}

impl<'a> Launch<'a> {
    #[inline]
    fn new(
        traced: &'a Traced,
        arguments: &'a [Argument<'a>],
        options: &'a LaunchOptions,
    ) -> Result<Launch<'a>, Error> {
        let of_queue = options.queue.as_ref().map(Queue::device);
        let device = traced.device_of(arguments, options.device.as_ref().or(of_queue))?;
        if let Some(found) = of_queue.filter(|&found| found != device) {
            return Err(traced.wrong_device("queue", found, device));
        }
        let blocks = count_blocks(options.grid)?;
        if traced.suspects.concern(options.grid) && blocks > 0 {
            traced.refuse_collisions(arguments, options.grid)?;
        }
        if blocks > 0 {
            traced.refuse_reshapes(arguments, options.grid)?;
        }
        Ok(Launch { traced, arguments, options, device, blocks, is_trial: false })
    }

    #[inline]
    fn code(&self, gpu: &Gpu) -> Result<&'a Compiled, Error> {
        let class = GridClass::of(self.options.grid, self.blocks);
        let (key, disk) = ((gpu.target, self.options.schedule), || self.device.disk_cache());
        self.traced.for_gpu(key, gpu.profile, self.arguments, class, disk)
    }

    /// Compiles the variant, and has a GPU load it. It reads no tensor's memory.
    fn compile(&self) -> Result<Option<Compiled>, Error> {
        let Some(gpu) = self.device.gpu() else {
            return self.traced.for_cpu(self.arguments).map(|_| None);
        };
        let code = self.code(gpu)?;
        code.load(self.device, gpu).map(|_| Some(code.clone()))
    }

    /// # Safety
    /// As [`Call::launch`].
    unsafe fn run(&self) -> Result<(), Error> {
        // The tuner's choice is checked when it is launched.
        if self.options.check.map_or_else(check::is_on, Ok)? && !self.is_trial {
            // SAFETY: the caller's promise.
            unsafe { self.check()? };
        }
        // SAFETY: the caller's promise.
        unsafe { if self.traced.has_logs { self.run_with_logs() } else { self.run_on_device() } }
    }

    /// # Safety
    /// As [`Call::launch`], and the arguments end with any logs.
    #[inline]
    unsafe fn run_on_device(&self) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device.gpu() {
                Some(gpu) => self.run_on_gpu(gpu),
                None => self.run_on_cpu(),
            }
        }
    }

    /// # Safety
    /// As [`Call::launch`], and the arguments are on the CPU.
    unsafe fn run_on_cpu(&self) -> Result<(), Error> {
        let &Launch { traced, arguments, device, .. } = self;
        let (program, mut params) = (traced.for_cpu(arguments)?, cpu::Params::default());
        // SAFETY: the variant covers these arguments, which are borrowed now. A graph runs its steps
        // only with the use of their buffers.
        unsafe {
            params.fill(&traced.bindings, arguments);
            if is_recording() {
                let step = params.into_step(program.clone(), self.options.grid);
                return record(device, arguments.iter().filter_map(Argument::touch), step);
            }
            params.run(program, self.options.grid)
        }
    }

    /// # Safety
    /// As [`Call::launch`], and the arguments are on `gpu`.
    unsafe fn run_on_gpu(&self, gpu: &Gpu) -> Result<(), Error> {
        let code = self.code(gpu)?;
        if self.blocks == 0 {
            return Ok(());
        }
        let entry = code.load(self.device, gpu)?;
        let touches = self.arguments.iter().filter_map(Argument::touch);
        if is_recording() {
            let waits = code.features().contains(crate::Feature::Dependent);
            let launch = if waits { Gpu::launch_dependent } else { Gpu::launch };
            return self.in_turns(gpu, code, |geometry, params| {
                let (device, entry) = (self.device.clone(), *entry);
                let params: Vec<Vec<u8>> = params.iter().map(|bytes| bytes.to_vec()).collect();
                let step = move |stream| {
                    let params: Vec<&[u8]> = params.iter().map(Vec::as_slice).collect();
                    let gpu = device.gpu().expect("it was recorded on a GPU");
                    // SAFETY: as below. A graph runs its steps only with the use of their buffers.
                    unsafe { launch(gpu, stream, &entry, geometry, &params) }
                };
                record(self.device, touches.clone(), Box::new(step))
            });
        }
        let named = self.options.queue.as_ref().and_then(Queue::destination);
        named.unwrap_or_else(|| Destination::current(gpu)).submit(touches, |stream| {
            // SAFETY: the variant covers these arguments, which are borrowed and on this GPU, and
            // each slot has what the code asked for.
            self.in_turns(gpu, code, |geometry, params| unsafe {
                gpu.launch(stream, entry, geometry, params)
            })
        })
    }

    #[inline]
    fn in_turns(
        &self,
        gpu: &Gpu,
        code: &Compiled,
        launch: impl FnMut(Geometry, &[&[u8]]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (bindings, grid) = (&self.traced.bindings, (self.options.grid, self.blocks));
        // SAFETY: the bindings were made for arguments of these types.
        unsafe {
            code.in_turns::<{ GpuCode::MAX_BLOCKS }>(gpu, bindings, self.arguments, grid, launch)
        }
    }
}
