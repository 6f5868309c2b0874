//! Tells whether a store can come between two places in a kernel, as a pass goes through it.
//!
//! A writable tensor shares no element with another parameter, so only its own stores matter,
//! and the atomics that let it see those of other blocks.

use crate::{Effect, Kernel, Op, ParamId};

/// For each tensor, a count that grows wherever its contents may change.
pub(super) struct Versions(Vec<usize>);

impl Versions {
    pub fn new(kernel: &Kernel) -> Versions {
        Versions(vec![0; kernel.params.len()])
    }

    pub fn of(&self, tensor: ParamId) -> usize {
        self.0[tensor.index()]
    }

    /// Notes that `op` is next. A loop's stores count at once: one late in an iteration comes
    /// before a load early in the next.
    pub fn enter(&mut self, kernel: &Kernel, op: &Op) {
        let mut note = |op: &Op| match op.kind.effect() {
            Effect::Writes(tensor) => self.0[tensor.index()] += 1,
            Effect::Synchronises(_) => {
                let writable = kernel.params().filter(|(_, param)| param.is_writable());
                writable.for_each(|(tensor, _)| self.0[tensor.index()] += 1);
            }
            _ => {}
        };
        if op.kind.is_loop() { kernel.walk(op.regions[0], &mut note) } else { note(op) }
    }
}
