//! The backward half of the plan: the layouts in which each value is used.

use tile_ir::{Diagnostic, Kernel, Mistake, OpKind, RegionId, Value};

use super::Plan;
use crate::layout::{Layout, RegisterMap};

/// The most elements of one tile that a thread may hold. Past its 255 registers it spills.
const MAX_HELD: usize = 1024;

/// The most multiply-adds, or tensor-core instructions, that one product may be unrolled into.
const MAX_PRODUCT_STEPS: usize = 1 << 15;

impl Plan<'_> {
    pub(super) fn gather_demands(&mut self, region: RegionId) {
        let kernel = self.kernel;
        for op in kernel.ops(region).rev() {
            match op.kind {
                OpKind::If => {
                    self.demand_scalars(&op.operands);
                    for &arm in &op.regions {
                        self.demand_homes(&kernel[arm].yields, &op.results);
                        self.gather_demands(arm);
                    }
                }
                OpKind::For | OpKind::Loop => {
                    for values in [&op.operands[..], &kernel[op.regions[0]].yields] {
                        let (scalars, carried) = super::carried(op, values);
                        self.demand_scalars(scalars);
                        self.demand_homes(carried, &op.results);
                    }
                    self.gather_demands(op.regions[0]);
                }
                OpKind::Scan(..) | OpKind::Sort(_) => {
                    let (tiles, identities) = op.operands.split_at(op.results.len());
                    self.demand_homes(tiles, &op.results);
                    self.demand_scalars(identities);
                    for &combiner in &op.regions {
                        self.demand_scalars(&kernel[combiner].yields);
                        self.gather_demands(combiner);
                    }
                }
                OpKind::Exit => {}
                OpKind::Load(..) => self.demand_scalars(&op.operands),
                kind if kind.is_indexed_access() => {
                    let layout = self.indexed_layout(op);
                    op.operands.iter().for_each(|&operand| self.demand(operand, layout));
                }
                OpKind::Store(_) => {
                    let (&tile, window) = op.operands.split_last().expect("a store has a tile");
                    self.demand_scalars(window);
                    self.demand(tile, self.stored_layout(op));
                }
                _ => {
                    for layout in self.computed_in(op.result()) {
                        for (index, &operand) in op.operands.iter().enumerate() {
                            let is_read_in_place = index == 0 && self.table_of(op).is_some()
                                || self.feed(op, index).is_some()
                                || index == 2 && self.stays_in_matrices(operand, op.result());
                            if !is_read_in_place {
                                self.demand(operand, self.operand_layout(op, index, &layout));
                            }
                        }
                    }
                }
            }
        }
    }

    fn demand_scalars(&mut self, scalars: &[Value]) {
        scalars
            .iter()
            .for_each(|&scalar| self.demand(scalar, Layout::replicated(self.kernel.shape(scalar))));
    }

    /// Demands each of `values` in the home of the result that it becomes.
    fn demand_homes(&mut self, values: &[Value], results: &[Value]) {
        for (&value, &result) in values.iter().zip(results) {
            if !self.stays_in_matrices(value, result) {
                self.demand(value, self.natural_layout(result));
            }
        }
    }

    fn demand(&mut self, value: Value, layout: Layout) {
        let demands = &mut self.demands[value];
        match demands.iter_mut().find(|known| known.threads == layout.threads) {
            Some(known) => known.operand = known.operand.or(layout.operand),
            None => demands.push(layout),
        }
    }

    /// Refuses the first tile or product that would unroll into too much code.
    pub(super) fn check_register_use(&self) -> Result<(), Box<Diagnostic>> {
        let mut refusal = None;
        self.kernel.walk(Kernel::BODY, &mut |op| {
            let refuse = |message: String| Diagnostic::new(Mistake::Limit, op.span, message).help("use a smaller tile, and more blocks or a loop");
            for &value in &op.results {
                let layouts = self.computed_in(value);
                let held = layouts.iter().filter(|layout| layout.operand.is_none()).map(|layout| RegisterMap::new(layout).len());
                if let Some(held) = held.max().filter(|&held| held > MAX_HELD) {
                    let message = format!("a tile of shape {} does not fit in registers", self.kernel.shape(value));
                    let label = format!("each of {} threads would hold {held} elements, and the limit is {MAX_HELD}", self.threads());
                    refusal.get_or_insert(refuse(message).label(label));
                }
            }
            if matches!(op.kind, OpKind::Mma(_)) && self.tiling(op.result()).is_none() {
                let product = self.product(op);
                let steps = product.steps();
                if steps > MAX_PRODUCT_STEPS {
                    let message = format!("a product of shapes {} and {} is too large", product.left.shape, product.right.shape);
                    let label = format!("it would take {steps} instructions, and the limit is {MAX_PRODUCT_STEPS}");
                    refusal.get_or_insert(refuse(message).label(label));
                }
            }
        });
        refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}
