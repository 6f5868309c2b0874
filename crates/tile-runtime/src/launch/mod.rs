//! From a call of a kernel to running code.
//!
//! The kernel's cache finds the traced form of this instantiation. The arguments and the grid
//! give a signature, which picks a variant, compiled on first use for what the signature
//! promises. Once all that is warm, a launch takes no lock and allocates nothing.

mod argument;
mod cache;
mod compiled;
mod constant;
mod cpu;
mod dump;
mod options;
mod signature;
#[cfg(test)]
mod tests;
mod traced;
mod variants;

use std::any::TypeId;

pub use argument::Argument;
pub use cache::KernelCache;
pub use compiled::Compiled;
pub use constant::Constant;
pub use options::{CompileOptions, Grid, LaunchOptions};
use tile_codegen::GpuCode;
use tile_ir::{Diagnostics, Kernel};

use self::options::count_blocks;
use self::signature::GridClass;
use self::traced::Traced;
use crate::Error;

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
    /// Queues the kernel on its tensors' device, compiling it first if need be.
    ///
    /// # Safety
    /// The traced kernel keeps the promise of every [`tile_ir::Window`] in it, and all calls with
    /// this cache and `instance` have arguments of the same types.
    pub unsafe fn launch(self, options: &LaunchOptions) -> Result<(), Error> {
        let arguments = self.arguments;
        // SAFETY: the caller's promise.
        unsafe { launch(self.traced()?, arguments, options) }
    }

    /// Compiles the kernel for a GPU that need not be there. Of the tensors it reads only extents,
    /// strides and alignment, so they may be on any devices.
    pub fn compile(self, options: &CompileOptions) -> Result<Compiled, Error> {
        let grid = match options.grid {
            Some(grid) => GridClass::of(grid, count_blocks(grid)?),
            None => GridClass::SMALL,
        };
        let arguments = self.arguments;
        self.traced()?.for_gpu(options.target, options.schedule, arguments, grid).cloned()
    }

    fn traced(self) -> Result<&'a Traced, Error> {
        let trace = || Traced::new((self.trace)()?, self.arguments);
        let traced = self.cache.entry(self.instance, self.constants.key()).get_or_init(trace);
        traced.as_ref().map_err(|mistakes| mistakes.clone().into())
    }
}

/// # Safety
/// As [`Call::launch`].
unsafe fn launch(
    traced: &Traced,
    arguments: &[Argument<'_>],
    options: &LaunchOptions,
) -> Result<(), Error> {
    let device = traced.device_of(arguments, options.device.as_ref())?;
    let (grid, blocks) = (options.grid, count_blocks(options.grid)?);
    // An empty grid still compiles, so that a kernel's mistakes do not depend on its data.
    match device.gpu() {
        Some(gpu) => {
            let class = GridClass::of(grid, blocks);
            let code = traced.for_gpu(gpu.target, options.schedule, arguments, class)?;
            // SAFETY: the variant covers these arguments, which are borrowed and on this GPU.
            unsafe {
                code.launch::<{ GpuCode::MAX_BLOCKS }>(
                    gpu,
                    &traced.bindings,
                    arguments,
                    grid,
                    blocks,
                )
            }
        }
        None => {
            let program = traced.for_cpu(arguments)?;
            // SAFETY: the variant covers these arguments, which are borrowed and on the CPU.
            unsafe { cpu::run(program, &traced.bindings, arguments, grid) }
        }
    }
}
