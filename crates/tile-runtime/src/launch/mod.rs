//! From a call of a kernel to running code.
#![allow(dead_code)]

mod argument;
mod constant;
mod options;

use std::any::TypeId;

pub use argument::Argument;
pub use constant::Constant;
pub use options::{CompileOptions, Grid, LaunchOptions};
use tile_codegen::GpuCode;
use tile_ir::{Diagnostics, Kernel, Lowered};

use crate::trie::Trie;
use crate::{Error, Schedule};

/// All that has been traced and compiled for one kernel. Each kernel has one, in a `static`.
pub struct KernelCache(Trie<()>);

impl KernelCache {
    /// An empty cache.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> KernelCache {
        KernelCache(Trie::new())
    }
}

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

impl<C: Constant, F: FnOnce() -> Result<Kernel, Diagnostics>> Call<'_, C, F> {
    /// Queues the kernel on its tensors' device, compiling it first if need be.
    ///
    /// # Safety
    /// The traced kernel keeps the promise of every [`tile_ir::Window`] in it, and all calls with
    /// this cache and `instance` have arguments of the same types.
    pub unsafe fn launch(self, options: &LaunchOptions) -> Result<(), Error> {
        options::count_blocks(options.grid)?;
        Err(Error::NoDevice { kernel: (self.trace)()?.name })
    }

    /// Compiles the kernel for a GPU that need not be there.
    pub fn compile(self, options: &CompileOptions) -> Result<Compiled, Error> {
        let ir = Lowered::new((self.trace)()?)?;
        Ok(Compiled { code: tile_codegen::compile(&ir, options.target, &options.schedule)?, ir })
    }
}

/// A kernel compiled for a GPU.
#[derive(Clone, Debug)]
pub struct Compiled {
    ir: Lowered,
    code: GpuCode,
}

impl Compiled {
    /// The PTX.
    pub fn text(&self) -> &str {
        &self.code.text
    }

    /// The IR that it was made from.
    pub fn ir(&self) -> &Lowered {
        &self.ir
    }

    /// The schedule, with every choice made.
    pub fn schedule(&self) -> Schedule {
        self.code.schedule
    }
}
