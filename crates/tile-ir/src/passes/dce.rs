//! Removes whatever no store depends on: ops, results, carried values, and so empty control flow.
//!
//! Liveness spreads backwards from the stores, so a carried value that only feeds itself is dead.

use smallvec::SmallVec;

use super::rewrite::{Pass, Rewriter, Values};
use crate::{Effect, Kernel, Op, OpId, OpKind, RegionId, Value, ValueMap};

/// Removes dead code.
pub fn remove_dead(kernel: &Kernel) -> Kernel {
    let mut pass = Sweeping { rewriter: Rewriter::new(kernel), live: Liveness::of(kernel) };
    pass.run();
    pass.rewriter.new.finish()
}

struct Liveness<'k> {
    kernel: &'k Kernel,
    /// For a region's parameter or the result of an op with regions: that op, and the result's place.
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
        live.find_stores(Kernel::BODY, None);
        while let Some(value) = live.pending.pop() {
            if !std::mem::replace(&mut live.values[value], true) {
                live.need_value(value);
            }
        }
        live
    }

    fn find_stores(&mut self, region: RegionId, parent: Option<OpId>) {
        let kernel = self.kernel;
        for &id in &kernel[region].ops {
            let op = &kernel[id];
            self.parents[id.index()] = parent;
            if matches!(op.kind.effect(), Effect::Writes(_)) {
                self.need_op(id);
            }
            for &inner in &op.regions {
                let carried = if op.kind == OpKind::For { &kernel[inner].params[1..] } else { &[] };
                for (slot, &value) in
                    op.results.iter().enumerate().chain(carried.iter().enumerate())
                {
                    self.slots[value] = Some((id, slot));
                }
                self.find_stores(inner, Some(id));
            }
        }
    }

    fn need_op(&mut self, id: OpId) {
        if std::mem::replace(&mut self.ops[id.index()], true) {
            return;
        }
        let op = &self.kernel[id];
        self.pending.extend(if op.kind == OpKind::For { &op.operands[..2] } else { &op.operands });
        op.regions.iter().for_each(|region| self.regions[region.index()] = true);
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
            self.pending.extend(op.regions.iter().map(|&region| kernel[region].yields[slot]));
            if op.kind == OpKind::For {
                self.pending.extend([op.results[slot], op.operands[2 + slot]]);
            }
        }
    }

    fn keeps(&self, op: &Op) -> bool {
        match op.kind.effect() {
            Effect::Writes(_) | Effect::Synchronises(_) | Effect::Exits => true,
            Effect::Regions => self.regions[op.regions[0].index()],
            Effect::Pure | Effect::Reads(_) => self.values[op.result()],
        }
    }

    /// Those of `values` whose partners among the results of `op` are live. Any extra ones come first.
    fn kept(&self, op: &Op, values: &[Value]) -> Values {
        let (extra, partners) = values.split_at(values.len() - op.results.len());
        let live = partners.iter().zip(&op.results).filter(|(_, result)| self.values[**result]);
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
        if op.kind == OpKind::For { self.live.kept(op, values) } else { values.into() }
    }
}
