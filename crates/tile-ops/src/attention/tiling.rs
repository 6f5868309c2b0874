//! Tiles for attention: the largest that a block's registers and shared memory hold, and smaller
//! ones where sequences are short or the device would have too few blocks.

use tile_kernel::{Constant, Device, Float};

use super::Plan;
use crate::machine::{Family, Machine};

/// The kernel that merges a decoding's parts holds them all at once.
pub(super) const MOST_SPLITS: usize = 64;

/// How many queries and keys a block holds at once, and their extents.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Constant)]
pub(super) struct Tiling {
    pub queries: usize,
    pub keys: usize,
    pub depth: usize,
    pub value_depth: usize,
}

/// What a kernel keeps for the whole block, and what it streams past that.
struct Sides {
    machine: Machine,
    /// Rounded up to what tensor cores take.
    depths: [usize; 2],
    bytes: usize,
}

impl Sides {
    fn of<T>(device: &Device, depths: [usize; 2]) -> Sides {
        let depths = depths.map(|depth| depth.max(1).next_multiple_of(16));
        Sides { machine: Machine::of(device), depths, bytes: size_of::<T>() }
    }

    fn deepest(&self) -> usize {
        self.depths[0].max(self.depths[1])
    }

    fn has_tensor_cores(&self) -> bool {
        self.bytes == 2 && matches!(self.machine.family, Family::Hopper | Family::Cuda)
    }

    /// Halves the kept and the streamed rows until they suit so many rows in `lines` heads, and
    /// until the kept rows, two stages of streamed ones and the scores fit in shared memory.
    fn fitted(&self, most: [usize; 2], rows: [usize; 2], lines: usize) -> [usize; 2] {
        let [mut kept, mut streamed] =
            [0, 1].map(|side| rows[side].next_power_of_two().clamp(16, most[side]));
        while kept > 64 && lines * rows[0].div_ceil(kept) < self.machine.processors {
            kept /= 2;
        }
        let line = (self.depths[0] + self.depths[1]) * self.bytes;
        let scores = if self.has_tensor_cores() { 0 } else { 2 * self.bytes };
        let needs = |kept, streamed| (kept + 2 * streamed) * line + kept * streamed * scores;
        let spare = if self.machine.family == Family::Hopper { 0 } else { 1024 };
        while needs(kept, streamed) + spare > self.machine.shared_bytes && kept * streamed > 1 {
            if kept > streamed { kept /= 2 } else { streamed /= 2 }
        }
        [kept, streamed]
    }

    fn tiles(&self, [queries, keys]: [usize; 2]) -> Tiling {
        Tiling { queries, keys, depth: self.depths[0], value_depth: self.depths[1] }
    }
}

/// A short sequence has much of its work on the diagonal, where a large tile wastes half.
fn on_cpu<T: Float>(plan: &Plan<'_, T>) -> [usize; 2] {
    [if plan.keys <= 256 { 64 } else { 128 }; 2]
}

pub(super) fn forward<T: Float>(device: &Device, plan: &Plan<'_, T>) -> Tiling {
    let sides = Sides::of::<T>(device, plan.depths);
    let most = match (sides.machine.family, sides.deepest()) {
        (Family::Cpu, _) => on_cpu(plan),
        _ if !sides.has_tensor_cores() => [32, 32],
        (Family::Hopper, ..=128) => [128, 128],
        (_, ..=128) => [128, 64],
        (Family::Hopper, _) => [128, 64],
        _ => [64, 32],
    };
    sides.tiles(sides.fitted(most, [plan.queries, plan.keys], plan.batch * plan.heads))
}

/// For the kernel that keeps queries, and for the one that keeps keys and two sums. Larger tiles spill.
pub(super) fn backward<T: Float>(device: &Device, plan: &Plan<'_, T>) -> [Tiling; 2] {
    let sides = Sides::of::<T>(device, plan.depths);
    let [by_queries, by_keys] = match (sides.machine.family, sides.deepest()) {
        (Family::Cpu, _) => [on_cpu(plan); 2],
        _ if !sides.has_tensor_cores() => [[32, 32]; 2],
        (Family::Hopper, ..=64) => [[128, 64]; 2],
        (_, ..=64) => [[128, 64], [128, 32]],
        (Family::Hopper, ..=128) => [[128, 64], [128, 16]],
        (_, ..=128) => [[128, 64], [64, 16]],
        _ => [[64, 16], [32, 32]],
    };
    let Plan { batch, heads, key_heads, queries, keys, .. } = *plan;
    let by_queries = sides.fitted(by_queries, [queries, keys], batch * heads);
    let [keys, queries] = sides.fitted(by_keys, [keys, queries], batch * key_heads);
    [sides.tiles(by_queries), sides.tiles([queries, keys])]
}

/// For `group` queries, and pages of `page` keys.
pub(super) fn decode<T>(device: &Device, group: usize, page: usize, depths: [usize; 2]) -> Tiling {
    let sides = Sides::of::<T>(device, depths);
    let most = match sides.machine.family {
        Family::Cpu => [64, 256],
        _ if sides.has_tensor_cores() => [16, 64],
        _ => [16, 32],
    };
    let [queries, keys] = sides.fitted(most, [group, page], 0);
    sides.tiles([queries.min(group), keys])
}

/// The parts for sequences of at most `steps` tiles, when each part takes `blocks` blocks.
pub(super) fn splits(device: &Device, blocks: usize, steps: usize) -> usize {
    let Machine { family, processors, .. } = Machine::of(device);
    // A GPU's blocks wait on memory, so each processor needs several.
    let resident = if family == Family::Cpu { 1 } else { 4 };
    (resident * processors / blocks).min(steps / 4)
}
