//! How a space is cut into tiles, and its tiles dealt to blocks.
//!
//! A tile's extents are powers of two, so that few kernels serve all shapes. It grows first along
//! the axes that some tensor is adjacent on, then along those that are reduced, and then outwards.

use tile_ir::MAX_RANK;

use super::shapes::{AxisSet, outwards};
use super::space::{Axes, Space};
use crate::Device;

/// What suits a kind of device. Sizes of tiles are logarithms to base 2.
struct Appetite {
    /// The bytes of a tile of the widest element.
    bytes: u32,
    /// The least and the most lanes of a tile.
    lanes: (u32, u32),
    /// The lanes in a row that use memory well.
    run: u32,
    /// The lanes that a reduction takes at once, when rows must be shorter for that.
    depth: u32,
    /// The blocks that keep it busy. It is the same for any CPU, so that sums are too.
    blocks: usize,
    /// Whether a reduction across lanes is so slow, and padding so costly, that both are avoided.
    has_threads: bool,
}

const CPU: Appetite =
    Appetite { bytes: 16, lanes: (12, 14), run: 6, depth: 4, blocks: 64, has_threads: false };

const GPU: Appetite =
    Appetite { bytes: 13, lanes: (8, 12), run: 5, depth: 5, blocks: 1024, has_threads: true };

impl Appetite {
    #[inline]
    fn of(device: &Device) -> &'static Appetite {
        if device.target().is_some() { &GPU } else { &CPU }
    }
}

/// A reduction of fewer tiles than this takes less time than a second launch.
const STEPS_WORTH_SHARING: usize = 16;
/// A block that shares a reduction takes at least this many tiles, and elements for each result.
const LEAST_SHARE: (usize, usize) = (4, 64);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    pub rank: u8,
    log2: [u8; MAX_RANK],
    pub reduced: AxisSet,
    /// The axes that may have other than one tile.
    pub cut: AxisSet,
    /// Whether each lane keeps a state of its own until a reduction's last tile.
    pub defers: bool,
}

impl Tiling {
    /// `widest` is the size of the largest element.
    #[inline]
    pub fn choose(space: &Space, device: &Device, widest: usize) -> Tiling {
        let appetite = Appetite::of(device);
        let (rank, reduced, defers) = (space.rank as u8, space.reduced, appetite.has_threads);
        let mut tiling = Tiling { rank, log2: [0; MAX_RANK], reduced, cut: 0, defers };
        let Some(last) = space.rank.checked_sub(1) else { return tiling };
        let lanes = appetite.bytes.saturating_sub(widest.max(1).ilog2());
        let lanes = lanes.clamp(appetite.lanes.0, appetite.lanes.1);
        let mut left = lanes;
        // It lets `axis` have up to `most`, and says what it has.
        let mut grow = |axis: usize, most: u32| {
            let own = u32::from(tiling.log2[axis]);
            let more = fitting(space.extents[axis], appetite).min(most).saturating_sub(own);
            let more = more.min(left);
            left -= more;
            tiling.log2[axis] += more as u8;
            own + more
        };
        if last > 0 {
            let crossings =
                space.arguments.iter().filter(|own| own.set >> last == 1).filter_map(Axes::closest);
            let adjacent = crossings.fold(1 << last, |set: AxisSet, axis| set | 1 << axis);
            let run = appetite.run.min(lanes / adjacent.count_ones());
            outwards(adjacent).for_each(|axis| _ = grow(axis, run));
            outwards(reduced)
                .fold(appetite.depth, |depth, axis| depth.saturating_sub(grow(axis, depth)));
            (1..=last).rev().for_each(|axis| _ = grow(axis, u32::MAX));
        }
        // However short the first axis is, it takes the rest, so that its extent picks no kernel.
        tiling.log2[0] += left as u8;
        let is_cut = |axis: usize| tiling.tiles(space, axis) != 1 || axis == 0 && reduced & 1 == 0;
        tiling.cut = (0..=last).fold(0, |cut, axis| cut | AxisSet::from(is_cut(axis)) << axis);
        tiling
    }

    /// The extent of a tile along `axis`.
    #[inline]
    pub fn extent(&self, axis: usize) -> usize {
        1 << self.log2[axis]
    }

    #[inline]
    fn tiles(&self, space: &Space, axis: usize) -> usize {
        (space.extents[axis] + self.extent(axis) - 1) >> self.log2[axis]
    }

    /// The number of tiles along `axes`.
    #[inline]
    pub fn count(&self, space: &Space, axes: AxisSet) -> usize {
        outwards(axes & self.cut).map(|axis| self.tiles(space, axis)).product()
    }

    /// How many blocks should share the reduction of each tile of results.
    #[inline]
    pub fn shares(&self, space: &Space, device: &Device) -> usize {
        let (steps, blocks) = (self.count(space, space.reduced), self.count(space, space.kept()));
        if steps < STEPS_WORTH_SHARING || blocks == 0 {
            return 1;
        }
        let wanted = Appetite::of(device).blocks / blocks;
        wanted.min(steps / LEAST_SHARE.0).min(space.count(space.reduced) / LEAST_SHARE.1).max(1)
    }
}

/// The largest tile that is worth having along an axis of `extent`.
#[inline]
fn fitting(extent: usize, appetite: &Appetite) -> u32 {
    let mut log2 = extent.next_power_of_two().ilog2();
    // No more than a fifth of a GPU's lanes should be padding, unless rows would be short.
    while appetite.has_threads
        && log2 > appetite.run + 2
        && extent.next_multiple_of(1 << log2) - extent > extent / 4
    {
        log2 -= 1;
    }
    log2
}
