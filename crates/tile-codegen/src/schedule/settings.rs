//! Makes the choices that a schedule leaves open, from the kernel's shapes.

use tile_ir::{Kernel, Op, OpKind, RegionId, Value};

use super::{Feature, Schedule};
use crate::Target;
use crate::layout::{LANE_BITS, SMALLEST_COPY, TensorCore, WARPGROUP_BITS, bits_for};
use crate::machine::Machine;
use crate::plan::Plan;

const WARP: usize = 1 << LANE_BITS;

/// The most elements of one tile that a block keeps in registers.
const BLOCK_ELEMENTS: usize = 1 << 15;

/// The largest cluster that every GPU with clusters can run.
const CLUSTER_BLOCKS: usize = 8;

/// A target, and a schedule for it with all but the stages chosen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub target: Target,
    pub machine: Machine,
    pub schedule: Schedule,
    /// The warps that compute; a producer comes on top.
    pub warps: usize,
    pub group: usize,
    /// How many blocks of a cluster act as one.
    pub spread: usize,
}

impl Settings {
    pub fn new(kernel: &Kernel, target: Target, machine: Machine, schedule: Schedule) -> Settings {
        let mut multiplies = false;
        kernel.walk(Kernel::BODY, &mut |op| multiplies |= matches!(op.kind, OpKind::Mma(_)));
        // Products reuse rows and columns, so their blocks run in squarish groups. Other kernels
        // stream, and run in row-major order.
        let group = schedule.group.unwrap_or(if multiplies { 8 } else { 1 });
        let mut settings = Settings { target, machine, schedule, warps: 0, group, spread: 1 };
        let warps = schedule.warps.unwrap_or_else(|| settings.choose_warps(kernel));
        settings.warps = (warps * WARP).clamp(1 << machine.lane_bits, machine.max_threads) / WARP;
        settings.spread = settings.choose_spread(kernel);
        settings
    }

    pub fn allows(&self, feature: Feature) -> bool {
        feature.is_on(self.target) && !self.schedule.disabled.contains(feature)
    }

    /// The threads of one block that compute.
    pub fn block_threads(&self) -> usize {
        self.warps * WARP
    }

    /// The bits that number all the threads that share a tile.
    pub fn thread_bits(&self) -> usize {
        bits_for(self.block_threads() * self.spread)
    }

    /// The most elements of one tile to keep in registers. Larger ones are looped over.
    pub fn largest_tile(&self) -> usize {
        (128 * self.block_threads()).min(BLOCK_ELEMENTS) * self.spread
    }

    /// Enough warps for the accumulators or, with no product, for the largest tile.
    fn choose_warps(&self, kernel: &Kernel) -> usize {
        let for_tiles = warps_for(largest(kernel, |_| true), 8, 16);
        let mut for_products = self.warps_for_products(kernel, Kernel::BODY);
        kernel.walk(Kernel::BODY, &mut |op| {
            op.regions.iter().for_each(|&region| {
                for_products = for_products.max(self.warps_for_products(kernel, region))
            });
        });
        let warps = if for_products == 0 { for_tiles } else { for_products.max(for_tiles / 16) };
        warps.next_power_of_two().min(16)
    }

    /// The warps that hold the accumulators of the products directly in `region`.
    fn warps_for_products(&self, kernel: &Kernel, region: RegionId) -> usize {
        let (mut registers, mut least, mut room) = (0, 0, 128);
        for op in kernel.ops(region) {
            let Some((core, shape)) = matches!(op.kind, OpKind::Mma(_))
                .then(|| (TensorCore::of(kernel, op, self.target), kernel.shape(op.result())))
            else {
                continue;
            };
            // Multiply-adds hold their operands in as many registers again.
            let continues = kernel
                .producer(op.operands[2])
                .is_some_and(|before| matches!(before.kind, OpKind::Mma(_)));
            registers +=
                if continues { 0 } else { shape.elements() * if core.is_some() { 1 } else { 2 } };
            registers +=
                (0..2).map(|index| staged_in_registers(kernel, op.operands[index])).sum::<usize>();
            let has_warpgroups = self.allows(Feature::Wgmma)
                && core.is_some_and(|core| core.suits_warpgroups(kernel, op));
            let warpgroups =
                if has_warpgroups { (shape[0] / TensorCore::WARPGROUP_ROWS).min(2) } else { 0 };
            // `wgmma` holds no fragments of what it reads from shared memory.
            room = if has_warpgroups { 160 } else { room };
            // A tensor core does as much work for one row as for a whole fragment.
            let rows = shape[shape.rank() - 2];
            let worked =
                shape.elements() / rows * core.map_or(rows, |_| rows.max(TensorCore::ROWS));
            least = least
                .max(warps_for(worked, 4, usize::MAX / WARP))
                .max(warpgroups << (WARPGROUP_BITS - LANE_BITS));
        }
        // Eight warps can already have all of a CUDA multiprocessor's registers.
        let most = if self.target == Target::SpirV { usize::MAX } else { 8 };
        least.max(registers.div_ceil(WARP * room).min(most))
    }

    /// A tile that is reduced would be read once for each pass if it were looped over.
    fn choose_spread(&self, kernel: &Kernel) -> usize {
        let reduced = largest(kernel, |op| matches!(op.kind, OpKind::Reduce(..)));
        let needs_one_block =
            largest(kernel, |op| matches!(op.kind, OpKind::Mma(_) | OpKind::Histogram(_))) > 0;
        let fits =
            (self.largest_tile() + 1..=self.largest_tile() * CLUSTER_BLOCKS).contains(&reduced);
        // Blocks that are half full can run two to a multiprocessor, one loading while the other computes.
        let blocks =
            (2 * reduced).div_ceil(self.largest_tile()).next_power_of_two().min(CLUSTER_BLOCKS);
        if self.allows(Feature::Spread) && fits && !needs_one_block { blocks } else { 1 }
    }
}

/// The elements of `operand`, if it is loaded from rows that are too ill aligned for `cp.async`.
fn staged_in_registers(kernel: &Kernel, operand: Value) -> usize {
    let Some(&Op { kind: OpKind::Load(tensor, shape), .. }) = kernel.producer(operand) else {
        return 0;
    };
    let facts = &kernel.facts.tensors[tensor.index()];
    let least = SMALLEST_COPY.div_ceil(kernel[tensor].dtype.size()) as u64;
    let is_aligned = facts.alignment >= SMALLEST_COPY
        && facts
            .strides
            .iter()
            .all(|stride| stride.value() == Some(1) || stride.is_multiple_of(least));
    if is_aligned { 0 } else { shape.elements() }
}

/// Up to four warps share a tile as thinly as `least` elements a thread, to use all of a
/// multiprocessor's schedulers. More come only when each thread would hold over `most`.
fn warps_for(elements: usize, least: usize, most: usize) -> usize {
    elements.div_ceil(WARP * most).max((elements / (WARP * least)).min(4))
}

/// The most elements in an operand or a result of the ops that `counts`; 0 if there are none.
fn largest(kernel: &Kernel, counts: impl Fn(&Op) -> bool) -> usize {
    let mut most = 0;
    kernel.walk(Kernel::BODY, &mut |op| {
        let sizes =
            op.results.iter().chain(&op.operands).map(|&value| kernel.shape(value).elements());
        most = sizes.filter(|_| counts(op)).fold(most, usize::max);
    });
    most
}

/// The deepest useful pipeline that leaves room for eight warps on a multiprocessor, so that some
/// can multiply while others wait.
pub(crate) fn choose_stages(plan: &Plan<'_>) -> usize {
    /// About what a multiprocessor must have on its way to keep memory busy.
    const BYTES_IN_FLIGHT: usize = 64 * 1024;
    let mut copied = 0;
    plan.kernel.walk(Kernel::BODY, &mut |op| {
        if op.kind == OpKind::For {
            let staged = plan.prefetch(op).loads.into_iter().filter_map(|load| plan.staging(load));
            copied = copied.max(staged.map(|staging| staging.bytes).sum());
        }
    });
    let (streamed, fixed) = plan.tma_bytes();
    let blocks = (8 / plan.settings.warps).clamp(1, 2);
    let budget = (plan.settings.machine.shared_bytes / blocks).saturating_sub(fixed);
    match copied + streamed {
        0 => 1,
        // Its copies go through registers, and so end before the iteration does.
        _ if plan.settings.target == Target::SpirV => 2,
        stage => (budget / stage)
            .clamp(2, (BYTES_IN_FLIGHT / stage).clamp(if streamed > 0 { 5 } else { 4 }, 8)),
    }
}
