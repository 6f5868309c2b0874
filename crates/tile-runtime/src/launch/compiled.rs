//! A variant compiled for a GPU, and how a launch fills its parameters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;
use tile_codegen::{GpuCode, SlotSource};
use tile_ir::{Kernel, Lowered};

use super::Argument;
use super::traced::Binding;
use crate::gpu::{Geometry, Gpu, INLINE_PARAMS};
use crate::{Error, Schedule, Target};

/// A kernel compiled for a GPU. Clones are cheap.
#[derive(Clone)]
pub struct Compiled(Arc<Variant>);

struct Variant {
    /// What each GPU knows it by, once loaded there.
    id: u64,
    ir: Lowered,
    code: GpuCode,
}

impl Compiled {
    pub(super) fn new(ir: Lowered, code: GpuCode) -> Compiled {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Compiled(Arc::new(Variant { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), ir, code }))
    }

    /// The PTX.
    pub fn text(&self) -> &str {
        &self.0.code.text
    }

    /// The name of the PTX entry.
    pub fn entry(&self) -> &str {
        &self.0.code.entry
    }

    /// The lowered IR that it was made from, with what it assumes of a launch. `Display` prints it.
    pub fn ir(&self) -> &Kernel {
        &self.0.ir
    }

    /// What it runs on.
    pub fn target(&self) -> Target {
        self.0.code.target
    }

    /// Threads in a block.
    pub fn threads(&self) -> usize {
        self.0.code.threads
    }

    /// Bytes of shared memory in a block.
    pub fn shared_bytes(&self) -> usize {
        self.0.code.shared_bytes
    }

    /// The schedule, with every choice made.
    pub fn schedule(&self) -> Schedule {
        self.0.code.schedule
    }

    /// Queues the `blocks` blocks of `grid`, in turns of at most `TURN`.
    ///
    /// # Safety
    /// This variant covers the grid and the arguments, which are on `gpu`, and `bindings` are its.
    pub(super) unsafe fn launch<const TURN: u64>(
        &self,
        gpu: &Gpu,
        bindings: &[Binding],
        arguments: &[Argument<'_>],
        grid: [u64; 3],
        blocks: u64,
    ) -> Result<(), Error> {
        let Variant { id, code, .. } = &*self.0;
        let mut done = 0;
        while done < blocks {
            let entry =
                gpu.load_once(*id, || gpu.load(&code.text, &code.entry, code.shared_bytes))?;
            let value = |source| match source {
                SlotSource::Address(param) => bindings[param.index()].address(arguments),
                SlotSource::Extent(param, axis) => {
                    arguments[bindings[param.index()].argument].extents[axis] as u64
                }
                SlotSource::Stride(param, axis) => {
                    bindings[param.index()].stride(arguments, axis) as u64
                }
                SlotSource::Scalar(param) => {
                    let binding = &bindings[param.index()];
                    // SAFETY: the parameter is a scalar, and the binding is to one of its fields.
                    unsafe { arguments[binding.argument].bits(binding.field) }
                }
                SlotSource::Grid(axis) => grid[axis],
                SlotSource::FirstBlock => done,
            };
            let mut values = SmallVec::<[[u8; 8]; INLINE_PARAMS]>::new();
            for slot in &code.slots {
                values.push(value(slot.source).to_le_bytes());
            }
            let mut params = SmallVec::<[&[u8]; INLINE_PARAMS]>::new();
            for (value, slot) in values.iter().zip(&code.slots) {
                params.push(&value[..slot.bytes]);
            }

            let turn = (blocks - done).min(TURN);
            let geometry = Geometry {
                grid: [turn as u32, 1, 1],
                block: [code.threads as u32, 1, 1],
                shared_bytes: code.shared_bytes as u32,
            };
            // SAFETY: the caller's promise, and each slot has what the code asked for.
            unsafe { gpu.launch(entry, geometry, &params)? };
            done += turn;
        }
        Ok(())
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("entry", &self.entry())
            .field("target", &self.target())
            .field("threads", &self.threads())
            .field("shared_bytes", &self.shared_bytes())
            .field("schedule", &self.schedule())
            .finish_non_exhaustive()
    }
}
