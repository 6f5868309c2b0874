//! Which thread holds which element, and where an element lies in shared memory.
//!
//! Both are linear maps over GF(2), on the bits of an element's coordinates. A [`Layout`] sends each
//! bit of the thread id to one coordinate bit, or to nothing, in which case threads hold copies.
//! Every coordinate bit that is left numbers a register. For a `[4, 256]` tile and 64 threads:
//!
//! ```text
//! thread bit   0    1    2    3    4    5         registers
//! coordinate   c2   c3   c4   c5   c6   r0        c0 c1 c7 r1
//! ```
//!
//! Each thread has four neighbouring columns, so it can move 128 bits at once; lanes 0 to 31 cover
//! 128 columns, so a warp's access coalesces; and a sum over rows needs one exchange between warps.
//! Vector widths, conversions, swizzles and reduction trees are all read off the map in this way.
//!
//! Extents need not be powers of two. A register that lies outside the shape for every thread does
//! not exist, so 176 rows cost eleven registers of 16 and not sixteen. One that lies outside for
//! only some threads holds junk there, which is masked wherever it could be seen.

#[cfg(test)]
mod algebra_tests;
mod blocked;
mod cooperative;
mod panels;
mod product;
mod registers;
mod shared;
#[cfg(test)]
mod subgroup_tests;
#[cfg(test)]
mod tests;

pub(crate) use blocked::MemoryOrder;
pub(crate) use cooperative::Tiling;
pub(crate) use panels::Panels;
pub(crate) use product::{MatrixAxes, ProductLayouts, TensorCore};
pub(crate) use registers::RegisterMap;
pub(crate) use shared::{MatrixRows, SharedLayout};
use tile_ir::{Lanes, MAX_RANK, Permutation, Shape};

/// The low bits of a thread id, which number the lanes of a warp. A Vulkan subgroup may have more or
/// fewer, but its accesses too are arranged for this many neighbours.
pub(crate) const LANE_BITS: usize = 5;

/// The low bits of a thread id that number the threads of a warpgroup.
pub(crate) const WARPGROUP_BITS: usize = 7;

/// Enough for a cluster of eight full blocks.
const MAX_THREAD_BITS: usize = 13;

/// The most bytes that a thread moves with one instruction.
pub(crate) const VECTOR_BYTES: usize = 16;

/// The fewest bytes that `cp.async` moves.
pub(crate) const SMALLEST_COPY: usize = 4;

/// The bytes that global memory moves at a time.
pub(crate) const SECTOR_BYTES: usize = 32;

/// The place of an element in a tile. Axes that the tile lacks are zero.
pub(crate) type Coord = [u32; MAX_RANK];

/// The bit worth `2^power` in the coordinate along `axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bit {
    axis: u8,
    power: u8,
}

impl Bit {
    pub fn new(axis: usize, power: usize) -> Bit {
        Bit { axis: axis as u8, power: power as u8 }
    }

    /// The lowest `count` bits of `axis`.
    pub fn lowest(axis: usize, count: usize) -> impl Iterator<Item = Bit> + Clone {
        (0..count).map(move |power| Bit::new(axis, power))
    }

    /// The bits that some coordinate in `shape` has, from the least significant in row-major order.
    pub fn all(shape: Shape) -> impl Iterator<Item = Bit> + Clone {
        (0..shape.rank()).rev().flat_map(move |axis| Bit::lowest(axis, bits_for(shape[axis])))
    }

    pub fn axis(self) -> usize {
        self.axis.into()
    }

    pub fn weight(self) -> u32 {
        1 << self.power
    }

    /// Whether flipping this bit keeps every coordinate of `shape` inside it.
    pub fn divides(self, shape: Shape) -> bool {
        shape[self.axis()].is_multiple_of(2 << self.power)
    }

    pub fn flipped(self, coord: &Coord) -> Coord {
        let mut coord = *coord;
        coord[self.axis()] ^= self.weight();
        coord
    }

    pub fn is_set(self, coord: &Coord) -> bool {
        coord[self.axis()] & self.weight() != 0
    }
}

/// How many bits number `extent` things.
pub(crate) fn bits_for(extent: usize) -> usize {
    extent.next_power_of_two().ilog2() as usize
}

/// `base` with each setting of `bits`, the first of them changing fastest.
pub(crate) fn spread(base: Coord, bits: &[Bit]) -> impl Iterator<Item = Coord> {
    (0..1_usize << bits.len()).map(move |setting| {
        let mut coord = base;
        for (index, bit) in bits.iter().enumerate() {
            coord[bit.axis()] += bit.weight() * (setting >> index & 1) as u32;
        }
        coord
    })
}

/// The coordinate bit that each bit of the thread id sets. Bits past the block's size set none.
pub(crate) type ThreadBits = [Option<Bit>; MAX_THREAD_BITS];

/// What tells the elements on the two sides of a coordinate bit apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Register,
    Lane,
    Warp,
}

/// How a tile is spread over the registers of a block's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub threads: ThreadBits,
    /// Set if a matrix product consumes the tile, with the bits whose registers it wants side by side.
    pub operand: Option<[Option<Bit>; 2]>,
}

impl Layout {
    /// Every thread holds the whole tile.
    pub fn replicated(shape: Shape) -> Layout {
        Layout { shape, threads: [None; MAX_THREAD_BITS], operand: None }
    }

    /// Threads hold copies along an axis of extent 1, never junk: a broadcast reads them all.
    pub fn new(shape: Shape, threads: impl IntoIterator<Item = Option<Bit>>) -> Layout {
        let kept = |bit: &Bit| shape.get(bit.axis()).is_some_and(|&extent| extent > 1);
        let mut threads = threads.into_iter().fuse();
        Layout {
            threads: std::array::from_fn(|_| threads.next().flatten().filter(kept)),
            ..Layout::replicated(shape)
        }
    }

    pub fn lanes(&self) -> &[Option<Bit>] {
        &self.threads[..LANE_BITS]
    }

    /// The bit of the thread id that sets `bit`, if one does.
    pub fn thread_bit(&self, bit: Bit) -> Option<usize> {
        self.threads.iter().position(|&own| own == Some(bit))
    }

    pub fn holder(&self, bit: Bit, lane_bits: usize) -> Holder {
        self.thread_bit(bit).map_or(Holder::Register, |index| {
            if index < lane_bits { Holder::Lane } else { Holder::Warp }
        })
    }

    /// Whether each thread holds the elements on both sides of `bit`.
    pub fn in_registers(&self, bit: Bit) -> bool {
        !self.threads.contains(&Some(bit))
    }

    /// The leading `bits` that are in registers: elements that a thread can move together.
    pub fn vector(&self, bits: impl IntoIterator<Item = Bit>) -> Vec<Bit> {
        bits.into_iter().take_while(|&bit| self.in_registers(bit)).collect()
    }

    /// The bits of the thread id that make no difference to what a thread holds.
    pub fn copies(&self) -> u32 {
        self.threads.iter().enumerate().map(|(index, bit)| u32::from(bit.is_none()) << index).sum()
    }

    /// Whether several of a block's threads hold the same elements.
    pub fn has_copies(&self, thread_bits: usize) -> bool {
        self.threads[..thread_bits].contains(&None)
    }

    /// This layout with `bit` in registers, and its bit of the thread id setting `instead`.
    pub fn exchanged(&self, bit: Bit, instead: Option<Bit>) -> Layout {
        Layout::new(
            self.shape,
            self.threads.map(|own| if own == Some(bit) { instead } else { own }),
        )
    }

    /// The layout of one element for each group of `2^bits` neighbours along `axis`.
    pub fn grouped(&self, axis: usize, bits: usize) -> Layout {
        let coarse = |bit: Bit| {
            if bit.axis() == axis {
                Some(Bit { power: bit.power.checked_sub(bits as u8)?, ..bit })
            } else {
                Some(bit)
            }
        };
        Layout::new(
            self.shape.with_extent(axis, self.shape[axis].div_ceil(1 << bits)),
            self.threads.map(|bit| bit.and_then(coarse)),
        )
    }

    /// The layout of a tile of `shape` in which each thread already has its `lanes` for this one.
    pub fn slice_source(&self, shape: Shape, lanes: Lanes) -> Option<Layout> {
        let period = shape[lanes.axis].next_power_of_two() as u32;
        let threads = self
            .threads
            .map(|bit| bit.filter(|bit| bit.axis() != lanes.axis || bit.weight() < period));
        let taken: u32 = threads
            .iter()
            .flatten()
            .filter(|bit| bit.axis() == lanes.axis)
            .map(|bit| bit.weight())
            .sum();
        let stays = |offset: u32| lanes.source(offset as usize) as u32 & taken == 0;
        let all_stay =
            (taken == 0 || !lanes.reversed) && RegisterMap::new(self).along(lanes.axis).all(stays);
        all_stay.then(|| Layout::new(shape, threads))
    }

    /// The layout of a tile that broadcasts to this one, or results from reducing it, with no
    /// exchange between threads.
    pub fn collapsed(&self, shape: Shape) -> Layout {
        Layout::new(shape, self.threads)
    }

    pub fn permuted(&self, order: Permutation) -> Layout {
        let inverse = order.inverse();
        let moved = |bit: Bit| Some(Bit { axis: inverse.source(bit.axis()) as u8, ..bit });
        self.relabelled(self.shape.permuted(order), moved).expect("every bit has a place")
    }

    /// The layout in which the same registers, in the same order, are the tile reshaped. There is
    /// one if the bits of the row-major index are bits of the coordinates in both shapes.
    pub fn reshaped(&self, shape: Shape) -> Option<Layout> {
        let long_axes = |shape: Shape| {
            (0..shape.rank()).map(move |axis| shape[axis]).filter(|&extent| extent > 1)
        };
        let is_binary = |shape| long_axes(shape).skip(1).all(usize::is_power_of_two);
        if !(long_axes(self.shape).eq(long_axes(shape))
            || is_binary(self.shape) && is_binary(shape))
        {
            return None;
        }
        self.relabelled(shape, |bit| {
            Bit::all(shape).nth(Bit::all(self.shape).position(|other| other == bit)?)
        })
    }

    fn relabelled(&self, shape: Shape, moved: impl Fn(Bit) -> Option<Bit>) -> Option<Layout> {
        let mut threads = self.threads;
        for bit in threads.iter_mut().flatten() {
            *bit = moved(*bit)?;
        }
        let operand = self.operand.map(|bits| bits.map(|bit| bit.and_then(&moved)));
        Some(Layout { shape, threads, operand })
    }
}
