//! Tells whether a store can come between two places in a kernel, as a pass goes through it.
//!
//! A writable tensor shares no element with another parameter, so only its own stores matter.

use crate::{Effect, Kernel, Op, OpKind, ParamId};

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
        let mut note = |op: &Op| {
            if let Effect::Writes(tensor) = op.kind.effect() {
                self.0[tensor.index()] += 1;
            }
        };
        if op.kind == OpKind::For { kernel.walk(op.regions[0], &mut note) } else { note(op) }
    }
}
