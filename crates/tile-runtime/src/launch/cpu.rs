//! Hands a launch's arguments to the CPU's executor.

use smallvec::SmallVec;
use tile_cpu::Program;

use super::Argument;
use super::traced::Binding;
use crate::{Device, Error};

/// Runs `program` to its end.
///
/// # Safety
/// `program` was compiled for arguments like these, which are on the CPU, and `bindings` are its.
pub(super) unsafe fn run(
    program: &Program,
    bindings: &[Binding],
    arguments: &[Argument<'_>],
    grid: [u64; 3],
) -> Result<(), Error> {
    if grid.contains(&0) {
        return Ok(());
    }
    let mut strides = SmallVec::<[i64; 96]>::new();
    for binding in bindings {
        let axes = 0..arguments[binding.argument].extents.len();
        strides.extend(axes.map(|axis| binding.stride(arguments, axis)));
    }
    let mut strides = strides.as_slice();
    let mut params = SmallVec::<[tile_cpu::Argument<'_>; 32]>::new();
    params.extend(bindings.iter().map(|binding| {
        let argument = &arguments[binding.argument];
        if argument.device.is_none() {
            // SAFETY: it is a scalar, and the binding is to one of its fields.
            return tile_cpu::Argument::Scalar(unsafe { argument.bits(binding.field) });
        }
        tile_cpu::Argument::Tensor {
            address: binding.address(arguments) as *mut u8,
            extents: bytemuck::cast_slice(argument.extents),
            strides: strides.split_off(..argument.extents.len()).expect("each axis has a stride"),
        }
    }));
    // SAFETY: the caller's promise. The arguments borrow their tensors, and outputs exclusively.
    let ran = unsafe { program.run(grid, &params) };
    ran.map_err(|failure| Device::cpu().out_of_memory(failure.bytes))
}
