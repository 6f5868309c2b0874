//! Which of a block's ids each value is computed from, and whether from anything in memory.

use std::ops::{BitOr, Index};

use super::witness::Witness;
use crate::{Effect, Kernel, Op, OpId, OpKind, RegionId, Span, Value, ValueMap};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Causes {
    /// For each axis of the grid, where its `block_id` is.
    pub blocks: [Option<Span>; 3],
    /// Whether it takes a run to know: it comes from a tensor, or from an earlier iteration.
    pub data: bool,
}

impl Causes {
    const DATA: Causes = Causes { blocks: [None; 3], data: true };
}

impl BitOr for Causes {
    type Output = Causes;

    fn bitor(self, other: Causes) -> Causes {
        let blocks = std::array::from_fn(|axis| self.blocks[axis].or(other.blocks[axis]));
        Causes { blocks, data: self.data || other.data }
    }
}

pub(super) struct Dependence<'k> {
    /// Each store and scatter, with what decides whether a block comes to it at all.
    pub stores: Vec<(OpId, Causes)>,
    kernel: &'k Kernel,
    pair: Option<&'k [Witness<'k>; 2]>,
    values: ValueMap<Causes>,
    /// What decides whether the block has ended by now.
    exits: Causes,
    /// Whether a loop variable has gained a cause, so that another walk is needed.
    stale: bool,
}

impl Index<Value> for Dependence<'_> {
    type Output = Causes;

    fn index(&self, value: Value) -> &Causes {
        &self.values[value]
    }
}

impl<'k> Dependence<'k> {
    /// Given a `pair` of blocks, a scalar on which they agree depends on nothing.
    pub fn of(kernel: &'k Kernel, pair: Option<&'k [Witness<'k>; 2]>) -> Dependence<'k> {
        let (values, exits) = (kernel.value_map(Causes::default()), Causes::default());
        let mut all = Dependence { stores: Vec::new(), kernel, pair, values, exits, stale: true };
        while std::mem::take(&mut all.stale) {
            (all.stores, all.exits) = Default::default();
            all.region(Kernel::BODY, Causes::default());
        }
        all
    }

    pub fn of_all(&self, values: &[Value]) -> Causes {
        values.iter().fold(Causes::default(), |all, &value| all | self[value])
    }

    /// The bits of a scalar that is the same in both blocks.
    fn agreed(&self, value: Value) -> Option<u64> {
        let [first, second] = self.pair?.each_ref().map(|block| block.scalar(value));
        first.filter(|_| first == second).map(|scalar| scalar.bits())
    }

    fn add(&mut self, value: Value, causes: Causes) {
        if self.agreed(value).is_none() {
            self.values[value] = self[value] | causes;
        }
    }

    fn region(&mut self, region: RegionId, path: Causes) {
        let kernel = self.kernel;
        for &id in &kernel[region].ops {
            let op = &kernel[id];
            match op.kind {
                OpKind::Store(_) | OpKind::Scatter(_) => self.stores.push((id, path | self.exits)),
                OpKind::Exit => self.exits = self.exits | path,
                OpKind::If => self.branch(op, path),
                OpKind::For | OpKind::Loop => self.repeat(op, path),
                OpKind::Map | OpKind::Scan(..) | OpKind::Fold(_) => self.closure(op, path),
                _ => self.compute(op),
            }
        }
    }

    fn compute(&mut self, op: &Op) {
        let mut causes = self.of_all(&op.operands);
        match op.kind {
            OpKind::BlockId(axis) => causes.blocks[axis] = Some(op.span),
            OpKind::Select if let Some(mask) = self.agreed(op.operands[0]) => {
                causes = self[op.operands[if mask == 1 { 1 } else { 2 }]];
            }
            kind => causes.data |= kind.effect() != Effect::Pure,
        }
        op.results.iter().for_each(|&result| self.add(result, causes));
    }

    fn branch(&mut self, op: &Op, path: Causes) {
        let (kernel, condition) = (self.kernel, op.operands[0]);
        for (&arm, skipped_by) in op.regions.iter().zip([0, 1]) {
            if self.agreed(condition) != Some(skipped_by) {
                self.region(arm, path | self[condition]);
                for (&result, &value) in op.results.iter().zip(&kernel[arm].yields) {
                    self.add(result, self[condition] | self[value]);
                }
            }
        }
    }

    fn repeat(&mut self, op: &Op, path: Causes) {
        let (body, carried) = (&self.kernel[op.regions[0]], self.kernel.carried(op));
        let mut count = Causes::default();
        if op.kind == OpKind::For {
            count = self.of_all(&op.operands[..2]);
            self.add(body.params[0], self[op.operands[0]]);
        }
        for (&variable, &first) in carried.variables.iter().zip(carried.initial) {
            self.add(variable, self[first] | Causes::DATA);
        }
        self.region(op.regions[0], path | count);
        if op.kind == OpKind::Loop {
            count = self[body.yields[0]];
        }
        for (slot, &variable) in carried.variables.iter().enumerate() {
            let before = self[variable];
            self.add(variable, self[carried.next[slot]]);
            self.stale |= self[variable] != before;
            self.add(op.results[slot], self[variable] | count);
        }
    }

    fn closure(&mut self, op: &Op, path: Causes) {
        let body = &self.kernel[op.regions[0]];
        for (slot, &param) in body.params.iter().enumerate() {
            let sources =
                if op.kind == OpKind::Map { slot..slot + 1 } else { 0..op.operands.len() };
            self.add(param, self.of_all(&op.operands[sources]) | Causes::DATA);
        }
        self.region(op.regions[0], path | Causes::DATA);
        for (&result, &value) in op.results.iter().zip(&body.yields) {
            self.add(result, self[value] | Causes::DATA);
        }
    }
}
