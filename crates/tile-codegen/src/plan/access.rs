//! What the facts of a launch allow a load or a store to assume.

use tile_ir::facts::IntFacts;
use tile_ir::{Kernel, Op, OpKind, ParamId, ValueMap, Window};

use crate::layout::{Layout, MemoryOrder, VECTOR_BYTES, bits_for};

/// A load or a store.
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
    /// The access that `op` makes, if it makes one.
    pub fn of(kernel: &Kernel, facts: &ValueMap<IntFacts>, op: &Op) -> Option<Access> {
        let (tensor, shape) = match op.kind {
            OpKind::Load(tensor, shape) => (tensor, shape),
            OpKind::Store(tensor) => (tensor, kernel.shape(*op.operands.last()?)),
            _ => return None,
        };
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
            let base =
                kernel.facts.tensors[tensor.index()].alignment.min(VECTOR_BYTES) / element_bytes;
            order.fastest = unit;
            order.vector_bits = (0..shape.rank())
                .map(aligned_by)
                .fold(bits_for(base).min(zeros(offset)), usize::min);
        }
        let on_tile_grid = origins
            .iter()
            .zip(&*shape)
            .all(|(&origin, &extent)| facts[origin].is_multiple_of(extent as u64));
        Some(Access { tensor, order, contiguous: unit.is_some(), on_tile_grid })
    }

    /// Whether to go straight between memory and `layout`, taking at most `passes` instructions for
    /// a sector, rather than to change layout through shared memory.
    pub fn suits(&self, layout: &Layout, threads: usize, passes: usize) -> bool {
        !self.contiguous
            || layout.shape.elements() <= 2 * threads
            || self.order.fills_sectors(layout, passes)
    }
}
