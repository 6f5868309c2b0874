//! Finds which values differ from lane to lane of a `map`.
//!
//! A value's level is the number of enclosing maps, outermost first, whose lanes it is spread over.
//! At level 0 it is the same for all of them.

use crate::{Kernel, Op, OpKind, RegionId, Value, ValueMap};

/// The level of every value.
pub(super) fn levels(kernel: &Kernel) -> ValueMap<usize> {
    let mut analysis = Levels { kernel, levels: kernel.value_map(0), changed: true };
    while std::mem::take(&mut analysis.changed) {
        analysis.region(Kernel::BODY, 0, false);
    }
    analysis.levels
}

/// Whether lanes may go round the loop `op` different numbers of times, though all reach it.
pub(super) fn diverges(kernel: &Kernel, levels: &ValueMap<usize>, op: &Op) -> bool {
    let bounds =
        if op.kind == OpKind::For { &op.operands[..2] } else { &kernel[op.regions[0]].yields[..1] };
    bounds.iter().any(|&bound| levels[bound] > 0)
}

struct Levels<'k> {
    kernel: &'k Kernel,
    levels: ValueMap<usize>,
    /// Whether a carried value has risen since its loop was last looked at.
    changed: bool,
}

impl Levels<'_> {
    /// `divergent` says that some lanes may not run this region.
    fn region(&mut self, region: RegionId, maps: usize, divergent: bool) {
        let kernel = self.kernel;
        for op in kernel.ops(region) {
            match op.kind {
                OpKind::Map => {
                    self.set(&kernel[op.regions[0]].params, maps + 1);
                    self.region(op.regions[0], maps + 1, divergent);
                    self.set(&op.results, maps);
                }
                OpKind::If => self.branch(op, maps, divergent),
                OpKind::For | OpKind::Loop => self.repeat(op, maps, divergent),
                OpKind::Scan(..) | OpKind::Fold(_) => {
                    self.region(op.regions[0], maps, divergent);
                    self.set(&op.results, self.highest(&op.operands));
                }
                // Every lane makes an update of its own, even of one element.
                OpKind::Atomic(..) => self.set(&op.results, maps),
                OpKind::Gather(_) | OpKind::Take if divergent && self.highest(&op.operands) > 0 => {
                    self.set(&op.results, maps);
                }
                _ => self.set(&op.results, self.highest(&op.operands)),
            }
        }
    }

    fn branch(&mut self, op: &Op, maps: usize, divergent: bool) {
        let condition = self.highest(&op.operands);
        op.regions.iter().for_each(|&arm| self.region(arm, maps, divergent || condition > 0));
        for (slot, &result) in op.results.iter().enumerate() {
            let yields = [0, 1].map(|arm| self.kernel[op.regions[arm]].yields[slot]);
            self.levels[result] = condition.max(self.highest(&yields));
        }
    }

    fn repeat(&mut self, op: &Op, maps: usize, divergent: bool) {
        let (kernel, carried) = (self.kernel, self.kernel.carried(op));
        let masked = divergent || diverges(kernel, &self.levels, op);
        if masked {
            self.set(&kernel[op.regions[0]].params, maps);
        }
        for (&variable, &initial) in carried.variables.iter().zip(carried.initial) {
            self.levels[variable] = self.highest(&[variable, initial]);
        }
        self.region(op.regions[0], maps, masked);
        self.changed |= !masked && diverges(kernel, &self.levels, op);
        for (&variable, &next) in carried.variables.iter().zip(carried.next) {
            self.changed |= self.levels[next] > self.levels[variable];
            self.levels[variable] = self.highest(&[variable, next]);
        }
        // Padding lanes skip every loop, so even a uniform one ends differently in them.
        self.set(&op.results, maps);
    }

    fn highest(&self, values: &[Value]) -> usize {
        values.iter().map(|&value| self.levels[value]).max().unwrap_or(0)
    }

    fn set(&mut self, values: &[Value], level: usize) {
        values.iter().for_each(|&value| self.levels[value] = level);
    }
}
