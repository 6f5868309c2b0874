//! Finds which values differ from lane to lane of a `map`.
//!
//! A value's level is the number of enclosing maps, outermost first, whose lanes it is spread over.
//! At level 0 it is the same for all of them.

use crate::{Kernel, Op, OpKind, RegionId, Value, ValueMap};

/// The level of every value. A loop's counter has a level above 0 just if the loop is masked.
pub(super) fn levels(kernel: &Kernel) -> ValueMap<usize> {
    let mut analysis = Levels { kernel, levels: kernel.value_map(0), changed: true };
    while std::mem::take(&mut analysis.changed) {
        analysis.region(Kernel::BODY, 0, false);
    }
    analysis.levels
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
                OpKind::For => self.counted_loop(op, maps, divergent),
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

    fn counted_loop(&mut self, op: &Op, maps: usize, divergent: bool) {
        let body = &self.kernel[op.regions[0]];
        let masked = divergent || self.highest(&op.operands[..2]) > 0;
        if masked {
            self.set(&body.params, maps);
        }
        for (&param, &initial) in body.params[1..].iter().zip(&op.operands[2..]) {
            self.levels[param] = self.highest(&[param, initial]);
        }
        self.region(op.regions[0], maps, masked);
        for (&param, &next) in body.params[1..].iter().zip(&body.yields) {
            self.changed |= self.levels[next] > self.levels[param];
            self.levels[param] = self.highest(&[param, next]);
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
