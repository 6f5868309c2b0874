//! Each thread's memory for registers and tiles, kept from one launch to the next.

use std::cell::Cell;

use crate::kernels::LINE;
use crate::plan::Plan;
use crate::{OutOfMemory, Program};

/// A thread frees scratch memory larger than this when it has finished with it.
const MOST_BYTES_KEPT: usize = 16 << 20;

thread_local! {
    static KEPT: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// The registers, the tiles, and the code's spills. Every byte is initialised, but may be left from another kernel.
pub struct Scratch(Vec<u64>);

impl Scratch {
    /// Memory enough for `program`.
    pub fn new(program: &Program) -> Result<Scratch, OutOfMemory> {
        let words = program.plan.registers.len() + (LINE + program.scratch_bytes()) / 8;
        let kept = KEPT.try_with(Cell::take).unwrap_or_default();
        if kept.len() >= words {
            return Ok(Scratch(kept));
        }
        drop(kept);
        bytemuck::try_zeroed_vec(words).map(Scratch).map_err(|()| OutOfMemory { bytes: 8 * words })
    }

    /// The registers, and the address of the tiles, which starts a cache line.
    pub(super) fn parts(&mut self, plan: &Plan) -> (&mut [u64], usize) {
        let (registers, tiles) = self.0.split_at_mut(plan.registers.len());
        (registers, (tiles.as_mut_ptr() as usize).next_multiple_of(LINE))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if size_of_val(&*self.0) <= MOST_BYTES_KEPT {
            // A thread that is ending has nowhere to keep it.
            _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
        }
    }
}
