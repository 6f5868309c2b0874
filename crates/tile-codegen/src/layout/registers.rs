//! Numbers the registers of a layout, in the row-major order of the elements of thread 0.

use tile_ir::MAX_RANK;

use super::{Bit, Coord, Layout};

/// The registers that a layout gives each thread. A register's *offset* is its element's coordinate
/// in thread 0; any other thread adds its own coordinate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegisterMap {
    rank: usize,
    /// For each axis, the coordinate bits that threads set.
    taken: Coord,
    /// For each axis, how many offsets lie inside the shape.
    counts: Coord,
}

/// `value` without the bits of `taken`, the higher ones closing up.
fn squeeze(mut value: u32, mut taken: u32) -> u32 {
    while taken != 0 {
        let below = (1 << taken.ilog2()) - 1;
        value = value & below | value >> 1 & !below;
        taken &= below;
    }
    value
}

/// How many values [`squeeze`] can give for `0..extent`, if the greatest counts for all below it.
pub(super) fn squeezed_extent(extent: usize, taken: u32) -> u32 {
    // The greatest comes from the last coordinate, or from one that drops a bit and sets all below.
    let last = extent as u32 - 1;
    let rivals = (0..u32::BITS)
        .filter(|power| last >> power & 1 == 1)
        .map(|power| (last >> power << power) - 1);
    rivals.chain([last]).map(|coord| squeeze(coord, taken)).max().unwrap_or(0) + 1
}

impl RegisterMap {
    pub fn new(layout: &Layout) -> RegisterMap {
        let mut map =
            RegisterMap { rank: layout.shape.rank(), taken: [0; MAX_RANK], counts: [1; MAX_RANK] };
        for bit in layout.threads.iter().flatten() {
            map.taken[bit.axis()] |= bit.weight();
        }
        for (axis, &extent) in layout.shape.iter().enumerate() {
            map.counts[axis] = squeezed_extent(extent, map.taken[axis]);
        }
        map
    }

    pub fn len(&self) -> usize {
        self.counts.iter().map(|&count| count as usize).product()
    }

    /// The register at `offset`, unless that is outside the shape.
    pub fn index(&self, offset: &Coord) -> Option<usize> {
        (0..self.rank).try_fold(0, |index, axis| {
            debug_assert_eq!(offset[axis] & self.taken[axis], 0, "the element is another thread's");
            let (step, count) = (squeeze(offset[axis], self.taken[axis]), self.counts[axis]);
            (step < count).then_some(index * count as usize + step as usize)
        })
    }

    /// The offsets along one axis, rising.
    pub fn along(&self, axis: usize) -> impl Iterator<Item = u32> + Clone + use<> {
        let taken = self.taken[axis];
        std::iter::successors(Some(0), move |offset| Some(((offset | taken) + 1) & !taken))
            .take(self.counts[axis] as usize)
    }

    /// The offset of each register, in order.
    pub fn offsets(&self) -> Vec<Coord> {
        (0..self.rank).fold(vec![[0; MAX_RANK]], |outer, axis| {
            let extend = |mut coord: Coord| {
                self.along(axis).map(move |offset| {
                    coord[axis] = offset;
                    coord
                })
            };
            outer.into_iter().flat_map(extend).collect()
        })
    }

    /// The offsets that have none of `bits`: the first of each group that those bits span.
    pub fn groups(&self, bits: &[Bit]) -> Vec<Coord> {
        let mut offsets = self.offsets();
        offsets.retain(|offset| !bits.iter().any(|bit| bit.is_set(offset)));
        offsets
    }
}
