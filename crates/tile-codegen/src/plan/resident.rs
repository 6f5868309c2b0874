//! Finds the loads that stay in shared memory for as long as products use them.
//!
//! Such a *resident* load lies in panels, because TMA writes it, `wgmma` reads it, or a loop has no
//! registers for it. It never has a layout in registers of its own: each product reads it where it lies.

use tile_ir::{Kernel, Op, OpKind, Value, ValueMap};

use super::Plan;
use super::transfer::Matrix;
use crate::Feature;
use crate::layout::RegisterMap;

/// An operand of a product that is a load, perhaps transposed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feed<'a> {
    pub load: &'a Op,
    pub matrix: Matrix,
    /// The operand's axis that the load's lines run along.
    pub along: usize,
}

impl Feed<'_> {
    /// Whether `wgmma` can read it as operand `index`. It transposes only 16-bit elements.
    pub fn suits_warpgroups(&self, index: usize) -> bool {
        self.matrix.panels.element_bytes == 2 || self.along == 1 - index
    }
}

fn keeps_matrix(kernel: &Kernel, op: &Op) -> bool {
    match op.kind {
        OpKind::Reshape(shape) => shape.differs_by_units(kernel.shape(op.operands[0])),
        kind => matches!(kind, OpKind::Permute(_)),
    }
}

/// Which values are used as nothing but operands of products of two matrices.
pub(super) fn only_multiplied(kernel: &Kernel) -> ValueMap<bool> {
    let (mut only, mut ops) = (kernel.value_map(true), Vec::new());
    kernel.walk(Kernel::BODY, &mut |op| {
        op.regions
            .iter()
            .flat_map(|&region| &kernel[region].yields)
            .for_each(|&value| only[value] = false);
        ops.push(op);
    });
    for op in ops.into_iter().rev() {
        let multiplied = match op.kind {
            OpKind::Mma(_) if kernel.shape(op.result()).rank() == 2 => 2,
            _ => usize::from(keeps_matrix(kernel, op) && only[op.result()]),
        };
        op.operands[multiplied..].iter().for_each(|&operand| only[operand] = false);
    }
    only
}

impl<'a> Plan<'a> {
    /// The load behind `operand`, if that could be resident.
    pub(super) fn trace_feed(&self, operand: Value) -> Option<Feed<'a>> {
        let (mut op, mut transposed) = (self.kernel.producer(operand)?, false);
        while keeps_matrix(self.kernel, op) {
            if let OpKind::Permute(order) = op.kind {
                transposed ^= !self
                    .kernel
                    .shape(op.result())
                    .long_axes()
                    .map(|axis| order.source(axis))
                    .is_sorted();
            }
            op = self.kernel.producer(op.operands[0])?;
        }
        let is_fixed =
            matches!(op.kind, OpKind::Load(tensor, _) if !self.kernel[tensor].is_writable());
        let matrix = is_fixed.then(|| self.matrix(op))??;
        Some(Feed {
            load: op,
            matrix,
            along: usize::from((matrix.along > matrix.across) != transposed),
        })
    }

    /// Makes the operands that a loop reuses resident, where they and its sums would crowd the registers.
    pub(super) fn unload_crowded_loops(&mut self) {
        /// What leaves enough of a thread's 255 for addresses and the fragments on their way.
        const MOST_REGISTERS: usize = 176;
        let (kernel, mut found) = (self.kernel, Vec::new());
        let words =
            |layout, value| RegisterMap::new(&layout).len() * kernel.dtype(value).size() / 4;
        kernel.walk(Kernel::BODY, &mut |op| {
            let Some(&body) = op.regions.first().filter(|_| op.kind == OpKind::For) else { return };
            let (mut registers, mut reused) = (0, Vec::new());
            for product in kernel.ops(body).filter(|op| matches!(op.kind, OpKind::Mma(_))) {
                let layouts = self.product(product);
                registers += words(layouts.accumulator, product.result());
                for (&operand, layout) in product.operands.iter().zip([layouts.left, layouts.right])
                {
                    let load = self.trace_feed(operand).map(|feed| feed.load.result());
                    if let Some(load) =
                        load.filter(|load| !kernel.ops(body).any(|op| op.results.contains(load)))
                    {
                        registers += words(layout, operand);
                        reused.push(load);
                    }
                }
            }
            found.extend(reused.into_iter().filter(|_| registers > MOST_REGISTERS));
        });
        if !found.is_empty() && self.settings.target.is_since_ampere() {
            let multiplied = only_multiplied(kernel);
            self.residents.extend(found.into_iter().filter(|&load| multiplied[load]));
        }
    }

    /// The resident load behind operand `index` of `op`, if that is a product and has one.
    pub fn feed(&self, op: &Op, index: usize) -> Option<Feed<'a>> {
        let operand =
            (matches!(op.kind, OpKind::Mma(_)) && index < 2 && !self.residents.is_empty())
                .then(|| op.operands[index])?;
        self.trace_feed(operand).filter(|feed| self.is_resident(feed.load))
    }

    pub fn is_resident(&self, load: &Op) -> bool {
        self.residents.contains(&load.result())
    }

    pub fn is_by_warpgroups(&self, op: &Op) -> bool {
        matches!(op.kind, OpKind::Mma(_)) && self.product(op).by_warpgroups
    }

    /// Whether the `wgmma` `op` may be left running. Barriers guard all shared memory but the rings'
    /// slots, and they take a read to be over once it has been made.
    pub fn may_fly(&self, op: &Op) -> bool {
        let is_delivered = |feed: Feed<'_>| self.channels.places.contains_key(&feed.load.result());
        let reads_right =
            self.feed(op, 1).is_some_and(|feed| feed.suits_warpgroups(1) && is_delivered(feed));
        self.settings.allows(Feature::Overlap)
            && reads_right
            && self.feed(op, 0).is_none_or(is_delivered)
    }

    /// Whether every product is a `wgmma` that may be left running.
    pub fn streams_every_product(&self) -> bool {
        let mut all = true;
        self.kernel.walk(Kernel::BODY, &mut |op| {
            all &=
                !matches!(op.kind, OpKind::Mma(_)) || self.is_by_warpgroups(op) && self.may_fly(op)
        });
        all
    }
}
