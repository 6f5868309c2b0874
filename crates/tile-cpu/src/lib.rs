//! Runs tile IR on the CPU.

mod reference;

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
pub struct Program(Lowered);

impl Program {
    /// Compiles `kernel`.
    pub fn new(kernel: &Lowered) -> Result<Program, Diagnostics> {
        Ok(Program(kernel.clone()))
    }

    /// Runs every block of `grid`, and returns when all have finished.
    ///
    /// # Safety
    /// `arguments` match the kernel's parameters and facts. Every element of each tensor is valid
    /// for reads, and for writes if the parameter is writable, until this returns.
    pub unsafe fn run(&self, grid: [u64; 3], arguments: &[Argument]) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe { reference::run(&self.0, grid, arguments) };
        Ok(())
    }
}
