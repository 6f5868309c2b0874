//! The forward half of the plan: the layout that each value has, or would like.

use tile_ir::{Kernel, Op, OpKind, RegionId, Value};

use super::Plan;
use crate::layout::{Layout, MemoryOrder};

/// How much it would cost to give a layout up. Where claims meet, the strongest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    /// The value comes from loads that would coalesce in it, but can be made in any layout.
    Hint,
    /// The value is in registers in this layout.
    Held,
    /// Likewise, and it stems from an accumulator, which no other layout can serve.
    Accumulator,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub layout: Layout,
    pub strength: Strength,
}

/// Whether rows of some product's result are reduced, or multiplied again.
pub(super) fn uses_rows_of_products(kernel: &Kernel) -> bool {
    let (mut from_product, mut used) = (kernel.value_map(false), false);
    kernel.walk(Kernel::BODY, &mut |op| {
        let takes_rows = match op.kind {
            OpKind::Reduce(_, axis) => axis + 1 == kernel.shape(op.result()).rank(),
            kind => matches!(kind, OpKind::Mma(_)),
        };
        used |= takes_rows && from_product[op.operands[0]];
        let passes_on =
            op.kind.is_elementwise() && op.operands.iter().any(|&operand| from_product[operand]);
        if passes_on || matches!(op.kind, OpKind::Mma(_)) {
            from_product[op.result()] = true;
        }
    });
    used
}

impl Plan<'_> {
    pub(super) fn settle_homes(&mut self) {
        // A loop's variables take the layout that the body gives them, which takes a pass to learn,
        // and another where one feeds the next. Any choice is right, so there is no need to converge.
        self.claim_region(Kernel::BODY, false);
        self.claim_region(Kernel::BODY, false);
        self.claim_region(Kernel::BODY, true);
    }

    fn claim_region(&mut self, region: RegionId, last: bool) {
        let kernel = self.kernel;
        for op in kernel.ops(region) {
            match op.kind {
                OpKind::For | OpKind::Loop => self.claim_loop(op, last),
                OpKind::If => {
                    op.regions.iter().for_each(|&arm| self.claim_region(arm, last));
                    for (index, &result) in op.results.iter().enumerate() {
                        self.claims[result] =
                            self.strongest(op.regions.iter().map(|&arm| kernel[arm].yields[index]));
                        self.hold(result, last);
                    }
                }
                OpKind::Scan(..) | OpKind::Sort(_) => {
                    let claim = self.strongest(op.operands[..op.results.len()].iter().copied());
                    for &result in &op.results {
                        self.claims[result] = claim;
                        self.hold(result, last);
                    }
                }
                OpKind::Store(_) | OpKind::Scatter(_) | OpKind::Exit => {}
                _ => self.claims[op.result()] = self.claim_of(op),
            }
        }
    }

    fn claim_loop(&mut self, op: &Op, last: bool) {
        let body = &self.kernel[op.regions[0]];
        let [params, initial, yields] = [&body.params[..], &op.operands, &body.yields]
            .map(|values| super::carried(op, values).1);
        for (index, &param) in params.iter().enumerate() {
            self.claims[param] = self.strongest([yields[index], initial[index]]);
            self.hold(param, last);
        }
        self.claim_region(op.regions[0], last);
        for (index, &param) in params.iter().enumerate() {
            self.claims[op.results[index]] =
                if last { self.claims[param] } else { self.strongest([yields[index], param]) };
        }
    }

    /// Ties `value` to a layout, in the last pass. Until then a better claim may still reach it.
    fn hold(&mut self, value: Value, last: bool) {
        if last {
            let strength = self.claims[value]
                .map_or(Strength::Held, |claim| claim.strength.max(Strength::Held));
            self.claims[value] = Some(Claim { layout: self.natural_layout(value), strength });
        }
    }

    fn claim_of(&self, op: &Op) -> Option<Claim> {
        let shape = self.kernel.shape(op.result());
        let first = || self.claims[op.operands[0]];
        match op.kind {
            OpKind::Load(..) => Some(Claim {
                layout: self.coalesced(&self.access(op).order),
                strength: Strength::Hint,
            }),
            OpKind::Gather(_) | OpKind::Atomic(..) => {
                Some(Claim { layout: self.indexed_layout(op), strength: Strength::Held })
            }
            OpKind::Histogram(_) => Some(Claim {
                layout: self.coalesced(&MemoryOrder::row_major(shape)),
                strength: Strength::Held,
            }),
            OpKind::Take => self.claims[op.operands[1]],
            OpKind::Slice(lanes) => first().and_then(|claim| {
                let layout = Layout::new(shape, claim.layout.threads);
                let all_used = layout
                    .threads
                    .iter()
                    .flatten()
                    .all(|bit| (bit.weight() as usize) < shape[bit.axis()]);
                (all_used && layout.slice_source(claim.layout.shape, lanes).is_some())
                    .then_some(Claim { layout, ..claim })
            }),
            OpKind::Mma(_) => Some(Claim {
                layout: self
                    .tiling(op.result())
                    .map_or_else(|| self.product(op).accumulator, |tiling| tiling.registers),
                strength: Strength::Accumulator,
            }),
            OpKind::Reduce(..) => Some(Claim {
                layout: self.natural_layout(op.operands[0]).collapsed(shape),
                strength: first()
                    .map_or(Strength::Held, |claim| claim.strength.max(Strength::Held)),
            }),
            // Fields that are unpacked from an element stay in its thread.
            OpKind::Broadcast(_) if self.unpacks(op) => first()
                .filter(|claim| claim.strength == Strength::Hint)
                .map(|claim| Claim { layout: Layout::new(shape, claim.layout.threads), ..claim }),
            OpKind::Permute(order) => {
                first().map(|claim| Claim { layout: claim.layout.permuted(order), ..claim })
            }
            OpKind::Reshape(_) => first()
                .and_then(|claim| Some(Claim { layout: claim.layout.reshaped(shape)?, ..claim })),
            kind if kind.is_elementwise() => self.strongest(op.operands.iter().copied()),
            _ => None,
        }
    }

    /// Whether the broadcast `op` makes a few neighbours of each element, and every thread has some.
    fn unpacks(&self, op: &Op) -> bool {
        let [from, to] = [op.operands[0], op.result()].map(|value| self.kernel.shape(value));
        let copies = to.elements() / from.elements();
        from.elements() >= self.threads()
            && from.last() == Some(&1)
            && to.last() == Some(&copies)
            && copies <= 8
    }

    pub(super) fn is_from_product(&self, value: Value) -> bool {
        self.claims[value].is_some_and(|claim| claim.strength == Strength::Accumulator)
    }

    /// The strongest claim of any of `values`; the first of equals.
    pub(super) fn strongest(&self, values: impl IntoIterator<Item = Value>) -> Option<Claim> {
        values
            .into_iter()
            .filter_map(|value| self.claims[value])
            .min_by_key(|claim| std::cmp::Reverse(claim.strength))
    }
}
