//! Layouts that follow memory: a vector in each thread, then lanes, then warps.

use smallvec::SmallVec;
use tile_ir::{MAX_RANK, Shape};

use super::{Bit, Layout, SECTOR_BYTES, bits_for};

/// How a tile lies in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryOrder {
    pub shape: Shape,
    /// The axis along which elements are, or are most likely, neighbours.
    pub fastest: usize,
    /// How many low bits of that axis one aligned instruction can span.
    pub vector_bits: usize,
    pub element_bytes: usize,
}

impl MemoryOrder {
    /// The order of a tile that no tensor has a say in.
    pub fn row_major(shape: Shape) -> MemoryOrder {
        let fastest = shape.iter().rposition(|&extent| extent > 1).unwrap_or(0);
        MemoryOrder { shape, fastest, vector_bits: 0, element_bytes: SECTOR_BYTES }
    }

    /// The bits that one instruction can span.
    pub fn vector(&self) -> impl Iterator<Item = Bit> + Clone + use<> {
        Bit::lowest(self.fastest, self.vector_bits)
    }

    /// The axes, the fastest first.
    pub fn axes(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let (fastest, rank) = (self.fastest, self.shape.rank());
        (fastest..rank).take(1).chain((0..rank).rev().filter(move |&axis| axis != fastest))
    }

    /// A layout whose accesses coalesce. Warps keep off the axes in `reduced` where they can, as
    /// a reduction across warps needs shared memory and a barrier.
    pub fn blocked(&self, thread_bits: usize, lane_bits: usize, reduced: &[usize]) -> Layout {
        let shape = self.shape;
        let mut next = [0; MAX_RANK];
        next[self.fastest] =
            self.vector_bits.min(Bit::all(shape).count().saturating_sub(thread_bits));
        let threads = (0..thread_bits).map(|thread_bit| {
            let mut axes: SmallVec<[usize; MAX_RANK]> =
                self.axes().filter(|&axis| next[axis] < bits_for(shape[axis])).collect();
            if thread_bit >= lane_bits {
                axes.sort_by_key(|axis| reduced.contains(axis));
            }
            // Eighths of the axis that would be spent on threads outside the shape.
            let waste = |axis: usize| {
                let starts_sector =
                    axis == self.fastest && self.element_bytes << next[axis] < SECTOR_BYTES;
                if starts_sector {
                    0
                } else {
                    8 * shape[axis].next_multiple_of(2 << next[axis]) / shape[axis] - 8
                }
            };
            let axis = axes.into_iter().min_by_key(|&axis| waste(axis))?;
            next[axis] += 1;
            Some(Bit::new(axis, next[axis] - 1))
        });
        Layout::new(shape, threads)
    }

    /// Whether a warp that holds the tile in `layout` moves whole sectors, given `passes`
    /// instructions to cover each.
    pub fn fills_sectors(&self, layout: &Layout, passes: usize) -> bool {
        let needed = bits_for(self.shape[self.fastest].min(SECTOR_BYTES / self.element_bytes));
        let beyond_vector =
            Bit::lowest(self.fastest, needed).skip(layout.vector(self.vector()).len());
        let missing: Vec<_> =
            beyond_vector.filter(|&bit| !layout.lanes().contains(&Some(bit))).collect();
        1 << missing.len() <= passes && missing.iter().all(|&bit| layout.in_registers(bit))
    }
}
