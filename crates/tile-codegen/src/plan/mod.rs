//! Chooses the layouts of every value, before any code is made.
//!
//! Some values are tied to one layout, their *home*: the results of `mma` and of reductions, what
//! loops and branches carry, and whatever is computed lane by lane from those. The rest, loads among
//! them, can be made in any layout. Homes flow forwards. Then *demands* flow backwards, from each op
//! to its operands, until they reach a value that has a home, where a conversion meets them. So a
//! bias is loaded straight into an accumulator's layout, and a mask is never moved between threads.

mod access;
mod channels;
mod contested;
mod demands;
mod homes;
mod lockstep;
mod matrices;
mod prefetch;
mod resident;
mod scalars;
mod transfer;

pub(crate) use access::Access;
pub(crate) use prefetch::Prefetch;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use scalars::Reach;
use smallvec::SmallVec;
use tile_ir::facts::{AxisFacts, IntFacts, analyse, analyse_lanes};
use tile_ir::{Diagnostic, Kernel, Op, OpKind, Shape, TableId, Value, ValueMap};
pub(crate) use transfer::Transfer;

use crate::Feature;
use crate::layout::{
    Layout, MemoryOrder, ProductLayouts, RegisterMap, SharedLayout, TensorCore, Tiling,
};
use crate::schedule::Settings;
use channels::Channels;
use homes::{Claim, Strength};

pub(crate) struct Plan<'a> {
    pub kernel: &'a Kernel,
    pub settings: Settings,
    pub thread_bits: usize,
    pub channels: Channels<'a>,
    pub reaches: ValueMap<Reach>,
    /// What must be read from its tensor just once, by one thread for each element.
    pub contested: FxHashSet<Value>,
    residents: FxHashSet<Value>,
    /// The loads that a loop converts into operands of its products.
    converted: FxHashSet<Value>,
    tilings: FxHashMap<Value, Tiling>,
    facts: ValueMap<IntFacts>,
    lanes: ValueMap<SmallVec<[AxisFacts; 2]>>,
    /// For each shape and fastest axis, the widest vector that all such accesses allow.
    orders: Vec<MemoryOrder>,
    reductions: Vec<(Shape, usize)>,
    whole_rows: bool,
    claims: ValueMap<Option<Claim>>,
    demands: ValueMap<SmallVec<[Layout; 1]>>,
}

impl<'a> Plan<'a> {
    pub fn new(kernel: &'a Kernel, settings: Settings) -> Result<Plan<'a>, Box<Diagnostic>> {
        let facts = analyse(kernel);
        let mut plan = Plan {
            kernel,
            settings,
            thread_bits: settings.thread_bits(),
            channels: Channels::default(),
            reaches: scalars::find_reaches(kernel),
            contested: contested::find_contested(kernel),
            residents: FxHashSet::default(),
            converted: FxHashSet::default(),
            tilings: FxHashMap::default(),
            lanes: analyse_lanes(kernel, &facts),
            facts,
            orders: Vec::new(),
            reductions: Vec::new(),
            whole_rows: homes::uses_rows_of_products(kernel),
            claims: kernel.value_map(None),
            demands: kernel.value_map(SmallVec::new()),
        };
        kernel.walk(Kernel::BODY, &mut |op| plan.survey(op));
        plan.find_matrices(Kernel::BODY);
        plan.settle_homes();
        plan.plan_channels();
        plan.unload_crowded_loops();
        plan.find_converted_operands();
        plan.gather_demands(Kernel::BODY);
        plan.check_register_use().map(|()| plan)
    }

    pub fn threads(&self) -> usize {
        1 << self.thread_bits
    }

    /// The layout that `value` is tied to, if any.
    pub fn home(&self, value: Value) -> Option<Layout> {
        self.claims[value].filter(|claim| claim.strength > Strength::Hint).map(|claim| claim.layout)
    }

    /// The layouts in which `value` is used. No two have the same thread bits.
    pub fn demands(&self, value: Value) -> &[Layout] {
        &self.demands[value]
    }

    /// The layouts in which the op that defines `value` is carried out.
    pub fn computed_in(&self, value: Value) -> SmallVec<[Layout; 1]> {
        self.home(value).map_or_else(|| self.demands[value].clone(), |home| [home].into())
    }

    /// The layout in which `op` needs an operand, to give a result in `result`.
    pub fn operand_layout(&self, op: &Op, index: usize, result: &Layout) -> Layout {
        let operand = op.operands[index];
        let shape = self.kernel.shape(operand);
        match op.kind {
            kind if kind.is_elementwise() => *result,
            OpKind::Broadcast(_) => result.collapsed(shape),
            OpKind::Permute(order) => result.permuted(order.inverse()),
            OpKind::Reshape(_) => {
                result.reshaped(shape).unwrap_or_else(|| self.natural_layout(operand))
            }
            OpKind::Take if index == 1 => *result,
            OpKind::Slice(lanes) => {
                // Without an exchange, a thread may have to hold far more than its share.
                let natural = self.natural_layout(operand);
                let source = result.slice_source(shape, lanes);
                let held = |layout: &Layout| RegisterMap::new(layout).len();
                let most = held(result).max(2 * held(&natural));
                source.filter(|source| held(source) <= most).unwrap_or(natural)
            }
            OpKind::Reduce(..) | OpKind::Take | OpKind::Histogram(_) => {
                self.natural_layout(operand)
            }
            OpKind::Mma(_) if self.tiling(op.result()).is_some() => {
                if index == 2 {
                    *result
                } else {
                    self.natural_layout(operand)
                }
            }
            OpKind::Mma(_) => {
                let product = self.product(op);
                let right = if product.by_warpgroups {
                    self.natural_layout(op.operands[1])
                } else {
                    product.right
                };
                [product.left, right, product.accumulator][index]
            }
            _ => Layout::replicated(shape),
        }
    }

    /// The layout from which the store `op` writes its tile.
    pub fn stored_layout(&self, op: &Op) -> Layout {
        let access = self.access(op);
        let home = op.operands.last().and_then(|&tile| self.home(tile));
        home.filter(|home| {
            self.channels.stores.contains_key(&access.tensor)
                || access.suits(home, self.threads(), 1)
        })
        .unwrap_or_else(|| self.coalesced(&access.order))
    }

    /// How the load `op` lies in shared memory, if threads copy it there to be an operand of `mma`.
    pub fn staging(&self, op: &Op) -> Option<SharedLayout> {
        if self.is_resident(op) {
            let matrix =
                self.matrix(op).filter(|_| !self.channels.places.contains_key(&op.result()))?;
            return Some(matrix.panels.layout(self.kernel.shape(op.result()), matrix.along));
        }
        let demands = self.demands(op.result());
        let operand =
            demands.iter().find(|layout| layout.operand.is_some() && layout.shape.elements() > 1);
        let reader =
            operand.or(demands.first().filter(|_| self.converted.contains(&op.result())))?;
        Some(SharedLayout::staging(&self.access(op).order, reader))
    }

    /// The layout of the operands and the result of a gather, a scatter or an atomic update.
    pub fn indexed_layout(&self, op: &Op) -> Layout {
        let (access, claim) = (self.access(op), self.strongest(op.operands.iter().copied()));
        let suits = |claim: &Claim| {
            !access.contiguous
                || claim.strength > Strength::Hint && access.suits(&claim.layout, self.threads(), 1)
        };
        claim.filter(suits).map_or_else(|| self.coalesced(&access.order), |claim| claim.layout)
    }

    /// The table that `op` takes elements of, which it can read where that lies.
    pub fn table_of(&self, op: &Op) -> Option<TableId> {
        match (op.kind, self.kernel.producer(*op.operands.first()?)?.kind) {
            (OpKind::Take, OpKind::Table(table)) => Some(table),
            _ => None,
        }
    }

    pub fn access(&self, op: &Op) -> Access {
        self.access_of(op).expect("the op reads or writes a tensor")
    }

    pub fn product(&self, op: &Op) -> ProductLayouts {
        let shapes = [0, 1, 2].map(|index| self.kernel.shape(op.operands[index]));
        let core = TensorCore::of(self.kernel, op, self.settings.target);
        let for_warpgroups = self.settings.allows(Feature::Wgmma)
            && core.is_some_and(|core| core.suits_warpgroups(self.kernel, op));
        ProductLayouts::new(core, shapes, self.thread_bits, self.whole_rows, for_warpgroups)
    }

    /// A layout that suits `order`, and every other access of the same shape and direction.
    pub fn coalesced(&self, order: &MemoryOrder) -> Layout {
        let shared = self.orders.iter().find(|known| alike(known, order)).unwrap_or(order);
        let reduced = self
            .reductions
            .iter()
            .filter(|(shape, _)| *shape == order.shape)
            .map(|&(_, axis)| axis);
        shared.blocked(
            self.thread_bits,
            self.settings.machine.lane_bits,
            &reduced.collect::<Vec<_>>(),
        )
    }

    /// The layout in which `value` is cheapest to have.
    fn natural_layout(&self, value: Value) -> Layout {
        self.claims[value].map_or_else(
            || self.coalesced(&MemoryOrder::row_major(self.kernel.shape(value))),
            |claim| claim.layout,
        )
    }

    fn survey(&mut self, op: &Op) {
        if let OpKind::Reduce(_, axis) | OpKind::Scan(axis, _) | OpKind::Sort(axis) = op.kind {
            let reduction = (self.kernel.shape(op.operands[0]), axis);
            if !self.reductions.contains(&reduction) {
                self.reductions.push(reduction);
            }
        }
        // Scattered lanes gain nothing from any layout.
        let has_say = |access: &Access| access.contiguous || !op.kind.is_indexed_access();
        let Some(Access { order, .. }) = self.access_of(op).filter(has_say) else { return };
        match self.orders.iter_mut().find(|known| alike(known, &order)) {
            Some(known) => {
                known.vector_bits = known.vector_bits.min(order.vector_bits);
                known.element_bytes = known.element_bytes.min(order.element_bytes);
            }
            None => self.orders.push(order),
        }
    }
}

fn alike(one: &MemoryOrder, other: &MemoryOrder) -> bool {
    (one.shape, one.fastest) == (other.shape, other.fastest)
}

/// Splits the operands, parameters or yields of the loop `op` into the scalars that control it,
/// and one for each of its results.
fn carried<'v>(op: &Op, values: &'v [Value]) -> (&'v [Value], &'v [Value]) {
    values.split_at(values.len() - op.results.len())
}
