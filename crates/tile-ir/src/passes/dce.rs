//! Removes whatever no effect depends on: ops, results, carried values, and so empty control flow.
//!
//! Liveness spreads backwards from the writes and exits, so a carried value that only feeds itself is dead.

use smallvec::SmallVec;

use super::rewrite::{Pass, Rewriter, Values};
use crate::{Effect, Kernel, Op, OpId, OpKind, RegionId, Value, ValueMap};

/// Removes dead code.
pub fn remove_dead(kernel: &Kernel) -> Kernel {
    let mut pass = Sweeping { rewriter: Rewriter::new(kernel), live: Liveness::of(kernel) };
    pass.run();
    pass.rewriter.new.finish()
}

/// Whether `op` can lose one result and keep the others.
fn has_slots(op: &Op) -> bool {
    op.kind == OpKind::If || op.kind.is_loop()
}

struct Liveness<'k> {
    kernel: &'k Kernel,
    /// For a loop's variable, or the result of a loop or a branch: that op, and the result's place.
    slots: ValueMap<Option<(OpId, usize)>>,
    parents: Vec<Option<OpId>>,
    values: ValueMap<bool>,
    /// Whether the op that owns each region is live.
    regions: Vec<bool>,
    ops: Vec<bool>,
    pending: Vec<Value>,
}

impl<'k> Liveness<'k> {
    fn of(kernel: &'k Kernel) -> Liveness<'k> {
        let mut live = Liveness {
            kernel,
            slots: kernel.value_map(None),
            parents: vec![None; kernel.ops.len()],
            values: kernel.value_map(false),
            regions: vec![false; kernel.regions.len()],
            ops: vec![false; kernel.ops.len()],
            pending: Vec::new(),
        };
        live.find_effects(Kernel::BODY, None);
        while let Some(value) = live.pending.pop() {
            if !std::mem::replace(&mut live.values[value], true) {
                live.need_value(value);
            }
        }
        live
    }

    fn find_effects(&mut self, region: RegionId, parent: Option<OpId>) {
        let kernel = self.kernel;
        for &id in &kernel[region].ops {
            let op = &kernel[id];
            self.parents[id.index()] = parent;
            if matches!(
                op.kind.effect(),
                Effect::Writes(_) | Effect::Synchronises(_) | Effect::Exits
            ) {
                self.need_op(id);
            }
            let results = if has_slots(op) { &op.results[..] } else { &[] };
            let variables = if op.kind.is_loop() { kernel.carried(op).variables } else { &[] };
            for (slot, &value) in results.iter().enumerate().chain(variables.iter().enumerate()) {
                self.slots[value] = Some((id, slot));
            }
            op.regions.iter().for_each(|&inner| self.find_effects(inner, Some(id)));
        }
    }

    fn need_op(&mut self, id: OpId) {
        if std::mem::replace(&mut self.ops[id.index()], true) {
            return;
        }
        let op = &self.kernel[id];
        let carried = if op.kind.is_loop() { op.results.len() } else { 0 };
        self.pending.extend(&op.operands[..op.operands.len() - carried]);
        let slots = if has_slots(op) { op.results.len() } else { 0 };
        for &region in &op.regions {
            let yields = &self.kernel[region].yields;
            self.pending.extend(&yields[..yields.len() - slots]);
            self.regions[region.index()] = true;
        }
        if let Some(parent) = self.parents[id.index()] {
            self.need_op(parent);
        }
    }

    fn need_value(&mut self, value: Value) {
        let kernel = self.kernel;
        if let Some(producer) = kernel.values[value.index()].1 {
            self.need_op(producer);
        }
        if let Some((id, slot)) = self.slots[value] {
            let op = &kernel[id];
            if op.kind.is_loop() {
                let carried = kernel.carried(op);
                self.pending.extend([op.results[slot], carried.initial[slot], carried.next[slot]]);
            } else {
                self.pending.extend(op.regions.iter().map(|&arm| kernel[arm].yields[slot]));
            }
        }
    }

    fn keeps(&self, op: &Op) -> bool {
        match op.kind.effect() {
            Effect::Writes(_) | Effect::Synchronises(_) | Effect::Exits => true,
            Effect::Regions => self.regions[op.regions[0].index()],
            Effect::Pure | Effect::Reads(_) => op.results.iter().any(|&x| self.values[x]),
        }
    }

    /// Those of `values` whose partners among the results of `op` are live. Any extra ones come first.
    fn kept(&self, op: &Op, values: &[Value]) -> Values {
        let (extra, partners) = values.split_at(values.len() - op.results.len());
        let is_kept = |result: Value| self.values[result] || !has_slots(op);
        let live = partners.iter().zip(&op.results).filter(|(_, result)| is_kept(**result));
        extra.iter().chain(live.map(|(value, _)| value)).copied().collect()
    }
}

struct Sweeping<'k> {
    rewriter: Rewriter<'k>,
    live: Liveness<'k>,
}

impl<'k> Pass<'k> for Sweeping<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        if !self.live.keeps(op) {
            return;
        }
        if op.regions.is_empty() {
            return self.keep(op);
        }
        let operands = self.rewriter.images(&self.inputs(op, &op.operands));
        let regions: SmallVec<[_; 2]> = op.regions.iter().map(|&id| self.region(op, id)).collect();
        let results = self.rewriter.results(op.kind, &operands, &regions);
        self.rewriter.bind(&self.live.kept(op, &op.results), &results);
    }

    fn region(&mut self, owner: &'k Op, region: RegionId) -> RegionId {
        let old = self.rewriter.old;
        self.rewriter.open(&self.inputs(owner, &old[region].params));
        self.inline(region);
        let yields = self.rewriter.images(&self.live.kept(owner, &old[region].yields));
        self.rewriter.new.close_region(&yields)
    }
}

impl Sweeping<'_> {
    /// What is left of the operands or the region's parameters of `op`.
    fn inputs(&self, op: &Op, values: &[Value]) -> Values {
        if op.kind.is_loop() { self.live.kept(op, values) } else { values.into() }
    }
}
