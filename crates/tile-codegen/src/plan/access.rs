//! What the facts of a launch allow an access to a tensor to assume.

use tile_ir::{Op, OpKind, ParamId, Shape, Window};

use super::Plan;

use crate::layout::{Layout, MemoryOrder, VECTOR_BYTES, bits_for};

/// An op that reads or writes a tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub tensor: ParamId,
    pub order: MemoryOrder,
    /// Whether neighbours along `order.fastest` are known to be neighbours in memory.
    pub contiguous: bool,
    /// Whether the tile starts at a multiple of its extent on every axis.
    pub on_tile_grid: bool,
}

impl Access {
    /// Whether to go straight between memory and `layout`, taking at most `passes` instructions for
    /// a sector, rather than to change layout through shared memory.
    pub fn suits(&self, layout: &Layout, threads: usize, passes: usize) -> bool {
        !self.contiguous
            || layout.shape.elements() <= 2 * threads
            || self.order.fills_sectors(layout, passes)
    }
}

impl Plan<'_> {
    /// The access that `op` makes, if it makes one.
    pub(super) fn access_of(&self, op: &Op) -> Option<Access> {
        Some(match op.kind {
            OpKind::Load(tensor, shape) => self.windowed(op, tensor, shape),
            OpKind::Store(tensor) => {
                self.windowed(op, tensor, self.kernel.shape(*op.operands.last()?))
            }
            OpKind::Gather(tensor) | OpKind::Scatter(tensor) | OpKind::Atomic(tensor, ..) => {
                self.indexed(op, tensor)
            }
            _ => return None,
        })
    }

    /// How many low bits of an element's offset a vector can span, as far as the tensor's address goes.
    fn base_alignment(&self, tensor: ParamId) -> usize {
        bits_for(
            self.kernel.facts.tensors[tensor.index()].alignment.min(VECTOR_BYTES)
                / self.kernel[tensor].dtype.size(),
        )
    }

    fn indexed(&self, op: &Op, tensor: ParamId) -> Access {
        let (mask, offsets, shape) = (
            &self.lanes[op.operands[0]],
            &self.lanes[op.operands[1]],
            self.kernel.shape(op.operands[0]),
        );
        let mut order = MemoryOrder {
            element_bytes: self.kernel[tensor].dtype.size(),
            ..MemoryOrder::row_major(shape)
        };
        let unit = offsets.iter().rposition(|axis| axis.step == Some(1));
        order.fastest = unit.unwrap_or(order.fastest);
        if let Some(unit) = unit.filter(|_| !matches!(op.kind, OpKind::Atomic(..))) {
            let whole = offsets[unit]
                .first_zeros
                .min(mask[unit].equal_bits)
                .min(shape[unit].trailing_zeros());
            order.vector_bits = self.base_alignment(tensor).min(whole as usize);
        }
        Access { tensor, order, contiguous: unit.is_some(), on_tile_grid: false }
    }

    fn windowed(&self, op: &Op, tensor: ParamId, shape: Shape) -> Access {
        let (kernel, facts) = (self.kernel, &self.facts);
        let Window { offset, origins, strides, .. } = Window::of(&op.operands);
        let element_bytes = kernel[tensor].dtype.size();
        let mut order = MemoryOrder { element_bytes, ..MemoryOrder::row_major(shape) };
        let unit = (0..shape.rank())
            .rfind(|&axis| shape[axis] > 1 && facts[strides[axis]].value() == Some(1));
        if let Some(unit) = unit {
            let zeros = |value| facts[value].trailing_zeros() as usize;
            let aligned_by = |axis: usize| match shape[axis] {
                extent if axis == unit => {
                    zeros(origins[axis]).min(extent.trailing_zeros() as usize)
                }
                1 => zeros(origins[axis]) + zeros(strides[axis]),
                _ => zeros(strides[axis]),
            };

            order.fastest = unit;
            order.vector_bits = (0..shape.rank())
                .map(aligned_by)
                .fold(self.base_alignment(tensor).min(zeros(offset)), usize::min);
        }
        let on_tile_grid = origins
            .iter()
            .zip(&*shape)
            .all(|(&origin, &extent)| facts[origin].is_multiple_of(extent as u64));
        Access { tensor, order, contiguous: unit.is_some(), on_tile_grid }
    }
}
