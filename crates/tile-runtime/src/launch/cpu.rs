//! Hands a launch's arguments to the CPU's executor.

use std::sync::Arc;

use smallvec::SmallVec;
use tile_cpu::Program;

use super::Argument;
use super::traced::Binding;
use crate::queue::Step;
use crate::{Device, Error};

/// The parameters of one launch, which borrow nothing.
#[derive(Default)]
pub(super) struct Params {
    /// The bits of each scalar, or the address and rank of each tensor.
    heads: SmallVec<[(u64, Option<u8>); 32]>,
    /// Those of all the tensors, one after another.
    extents: SmallVec<[u64; 96]>,
    strides: SmallVec<[i64; 96]>,
}

impl Params {
    /// # Safety
    /// `bindings` are to these arguments.
    #[inline]
    pub unsafe fn fill(&mut self, bindings: &[Binding], arguments: &[Argument<'_>]) {
        for binding in bindings {
            let argument = &arguments[binding.argument];
            self.heads.push(match argument.buffer {
                Some(_) => (binding.address(arguments), Some(argument.extents.len() as u8)),
                // SAFETY: it is a scalar, and the binding is to one of its fields.
                None => (unsafe { argument.bits(binding.field) }, None),
            });
            for (axis, &extent) in argument.extents.iter().enumerate() {
                self.extents.push(extent as u64);
                self.strides.push(binding.stride(arguments, axis));
            }
        }
    }

    /// Runs `program` to its end.
    ///
    /// # Safety
    /// `program` was compiled for these parameters, whose tensors are on the CPU. The caller has the
    /// use of them, and of the outputs to itself.
    pub unsafe fn run(&self, program: &Program, grid: [u64; 3]) -> Result<(), Error> {
        let mut params = SmallVec::<[tile_cpu::Argument<'_>; 32]>::new();
        let mut first = 0;
        for &(word, rank) in &self.heads {
            let axes = first..first + usize::from(rank.unwrap_or(0));
            first = axes.end;
            params.push(match rank {
                None => tile_cpu::Argument::Scalar(word),
                Some(_) => tile_cpu::Argument::Tensor {
                    address: word as *mut u8,
                    extents: &self.extents[axes.clone()],
                    strides: &self.strides[axes],
                },
            });
        }
        // SAFETY: the caller's promise.
        let ran = unsafe { program.run(grid, &params) };
        ran.map_err(|failure| Device::cpu().out_of_memory(failure.bytes))
    }

    /// # Safety
    /// As [`Params::run`], whenever the step runs.
    pub unsafe fn into_step(self, program: Arc<Program>, grid: [u64; 3]) -> Step {
        // SAFETY: the caller's promise.
        Box::new(move |_| unsafe { self.run(&program, grid) })
    }
}
