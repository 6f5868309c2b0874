//! Runs tile IR on the CPU, with SIMD and threads.
//!
//! [`Program::new`] turns a kernel into a plan, a short list of steps, and that into machine code.
//! What the code does not do itself, it leaves to loops that were compiled with this crate. Nothing
//! in the interface is generic, so optimising this crate alone makes a debug build fast.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("tile-cpu needs a 64-bit, little-endian target");

mod analysis;
mod crew;
mod estimate;
mod jit;
mod kernels;
mod launch;
mod machine;
mod plan;
mod planner;
mod simd;

use std::sync::atomic::AtomicU64;

use estimate::Estimate;
pub use planner::MAX_SCRATCH_BYTES;
pub use simd::SimdLevel;
use tile_ir::{Diagnostics, Lowered};

/// What a launch passes for one parameter of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// The bits of a scalar, in the low bytes.
    Scalar(u64),
    /// A view of host memory.
    Tensor {
        /// The element whose indices are all zero.
        address: *mut u8,
        /// The extent of each axis.
        extents: &'a [u64],
        /// The stride of each axis, in elements.
        strides: &'a [i64],
    },
}

/// The memory that a block needs for its tiles could not be allocated. No block has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot allocate {bytes} bytes of host memory for the kernel's tiles")]
pub struct OutOfMemory {
    /// The size of the allocation that failed.
    pub bytes: usize,
}

/// A kernel compiled for this processor.
#[derive(Debug)]
pub struct Program {
    plan: plan::Plan,
    code: Option<jit::Code>,
    level: SimdLevel,
    estimate: Estimate,
    /// The cycles that a block took in the last launch, if it has loops.
    measured: AtomicU64,
}

impl Program {
    /// Compiles `kernel`, unless its tiles need more than [`MAX_SCRATCH_BYTES`].
    pub fn new(kernel: &Lowered) -> Result<Program, Diagnostics> {
        Program::with_level(kernel, SimdLevel::best())
    }

    /// Like [`Program::new`], with a choice of instruction set.
    pub fn with_level(kernel: &Lowered, level: SimdLevel) -> Result<Program, Diagnostics> {
        #[cfg(unoptimised)]
        advise_optimising();
        let plan = planner::plan(kernel, level.0)?;
        let estimate = Estimate::of(&plan.body);
        let code = jit::compile(&plan, estimate, level);
        Ok(Program { estimate, plan, code, level, measured: AtomicU64::new(0) })
    }

    /// The memory that each thread needs for the kernel's tiles.
    pub fn scratch_bytes(&self) -> usize {
        self.plan.scratch_bytes + self.code.as_ref().map_or(0, jit::Code::spill_bytes)
    }

    /// Runs every block of `grid`, and returns when all have finished. Small launches stay on the
    /// calling thread; others also use the current `rayon` pool.
    ///
    /// # Safety
    /// `arguments` match the kernel's parameters and facts. Until this returns, every element of
    /// each tensor is valid for reads from any thread, and for writes if the parameter is writable.
    /// Nothing else touches a writable tensor meanwhile, and its elements are aligned.
    pub unsafe fn run(&self, grid: [u64; 3], arguments: &[Argument]) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe { launch::run(self, grid, arguments) }
    }
}

#[cfg(unoptimised)]
fn advise_optimising() {
    use std::io::Write;
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        _ = writeln!(
            std::io::stderr(),
            "note: tile-cpu was built unoptimised, so kernels run far slower. Add this to Cargo.toml:\n\
             [profile.dev.package.tile-cpu]\nopt-level = 3\ndebug-assertions = false"
        );
    });
}
