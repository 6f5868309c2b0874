//! Finds the loads of a loop that can be started iterations ahead.
//!
//! Such a load feeds `mma` through shared memory, reads a tensor that nothing writes, and has a
//! window that follows from the loop's counter by scalar arithmetic and such reads alone.

use rustc_hash::FxHashSet;
use tile_ir::{Effect, Kernel, Op, OpKind, Value};

use super::Plan;
use crate::layout::{MemoryOrder, SMALLEST_COPY};

pub(crate) struct Prefetch<'a> {
    pub loads: Vec<&'a Op>,
    /// The ops of the body that work out their windows, in order.
    pub windows: Vec<&'a Op>,
}

impl<'a> Plan<'a> {
    /// Finds the loads, such as quantised weights, that are worth fetching ahead although they are
    /// worked on before they are multiplied.
    pub(super) fn find_converted_operands(&mut self) {
        let (kernel, mut found) = (self.kernel, FxHashSet::default());
        let is_copyable = |op: &Op| {
            let MemoryOrder { shape, vector_bits, element_bytes, .. } = self.access(op).order;
            let share = (1 << vector_bits).min(shape.elements() / self.threads());
            self.settings.target.is_since_ampere() && share * element_bytes >= SMALLEST_COPY
        };
        kernel.walk(Kernel::BODY, &mut |op| {
            let Some(&body) = op.regions.first().filter(|_| op.kind == OpKind::For) else { return };
            let mut wanted = FxHashSet::default();
            for op in kernel.ops(body).rev() {
                let is_wanted = op.results.iter().any(|result| wanted.contains(result));
                match op.kind {
                    OpKind::Mma(_) => wanted.extend(&op.operands[..2]),
                    // What joins the result of a product is needed late, and is as large as that.
                    _ if !is_wanted
                        || op.results.iter().any(|&result| self.is_from_product(result)) => {}
                    OpKind::Load(tensor, _) if !kernel[tensor].is_writable() && is_copyable(op) => {
                        found.insert(op.result());
                    }
                    _ => wanted.extend(op.operands.iter().copied()),
                }
            }
        });
        self.converted = found;
    }

    /// What the loop `op` can fetch ahead.
    pub fn prefetch(&self, op: &Op) -> Prefetch<'a> {
        let (kernel, body) = (self.kernel, op.regions[0]);
        let mut unpredictable: FxHashSet<Value> =
            kernel[body].params[1..].iter().copied().collect();
        let mut loads = Vec::new();
        for op in kernel.ops(body) {
            let predictable = !op.operands.iter().any(|operand| unpredictable.contains(operand));
            let is_scalar = |value: &Value| kernel.shape(*value).is_empty();
            let is_free = match op.kind {
                OpKind::Gather(tensor) => !kernel[tensor].is_writable(),
                kind => kind.effect() == Effect::Pure,
            };
            if !(predictable && is_free && op.operands.iter().chain(&op.results).all(is_scalar)) {
                unpredictable.extend(&op.results);
            }
            if matches!(op.kind, OpKind::Load(tensor, _) if !kernel[tensor].is_writable())
                && predictable
                && self.staging(op).is_some()
            {
                loads.push(op);
            }
        }

        let mut needed: FxHashSet<Value> =
            loads.iter().flat_map(|load| load.operands.iter().copied()).collect();
        let mut windows = Vec::new();
        for op in kernel.ops(body).rev() {
            if op.results.iter().any(|result| needed.contains(result)) {
                needed.extend(&op.operands);
                windows.push(op);
            }
        }
        windows.reverse();
        Prefetch { loads, windows }
    }
}
