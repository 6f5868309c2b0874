//! Finds the loads of a loop that can be started iterations ahead.
//!
//! Such a load feeds `mma` through shared memory, reads a tensor that nothing writes, and has a
//! window that follows from the loop's counter by scalar arithmetic alone.

use rustc_hash::FxHashSet;
use tile_ir::{Effect, Op, OpKind, Value};

use super::Plan;

pub(crate) struct Prefetch<'a> {
    pub loads: Vec<&'a Op>,
    /// The ops of the body that work out their windows, in order.
    pub windows: Vec<&'a Op>,
}

impl<'a> Plan<'a> {
    /// What the loop `op` can fetch ahead.
    pub fn prefetch(&self, op: &Op) -> Prefetch<'a> {
        let (kernel, body) = (self.kernel, op.regions[0]);
        let mut unpredictable: FxHashSet<Value> =
            kernel[body].params[1..].iter().copied().collect();
        let mut loads = Vec::new();
        for op in kernel.ops(body) {
            let predictable = !op.operands.iter().any(|operand| unpredictable.contains(operand));
            let is_scalar = |value: &Value| kernel.shape(*value).is_empty();
            if !(predictable
                && op.kind.effect() == Effect::Pure
                && op.operands.iter().chain(&op.results).all(is_scalar))
            {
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
