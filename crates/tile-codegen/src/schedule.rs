//! How a kernel is laid onto a GPU. A schedule changes speed, never meaning.

use tile_ir::{Diagnostic, Kernel, Mistake, OpKind, Span};

use crate::Target;
use crate::layout::{LANE_BITS, TensorCore};
use crate::plan::Plan;

const WARP: usize = 1 << LANE_BITS;

/// The choices of a schedule. Each one left as `None` is made from the kernel's shapes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Schedule {
    /// Warps in a block: a power of two from 1 to 32.
    pub warps: Option<usize>,
    /// Copies of each `mma` operand that a loop keeps in shared memory, from 1 to 8. All but one
    /// are being fetched for later iterations.
    pub stages: Option<usize>,
    /// How many blocks along grid axis 0 start before axis 1 advances, from 1 to 1024. Blocks that
    /// run together then share more of their inputs in the L2 cache.
    pub group: Option<usize>,
}

impl Schedule {
    /// This schedule with [`Schedule::warps`] set.
    pub fn with_warps(self, warps: usize) -> Schedule {
        Schedule { warps: Some(warps), ..self }
    }

    /// This schedule with [`Schedule::stages`] set.
    pub fn with_stages(self, stages: usize) -> Schedule {
        Schedule { stages: Some(stages), ..self }
    }

    /// This schedule with [`Schedule::group`] set.
    pub fn with_group(self, group: usize) -> Schedule {
        Schedule { group: Some(group), ..self }
    }

    /// The most elements of one tile to keep in registers. Larger ones are looped over.
    pub(crate) fn largest_tile(&self) -> usize {
        self.warps.map_or(usize::MAX, |warps| warps * WARP * 128).min(1 << 15)
    }

    pub(crate) fn check(&self) -> Result<(), Box<Diagnostic>> {
        let refuse = |name: &str, value: usize, allowed: &str| {
            let message = format!("the schedule has `{name}` = {value}, but it must be {allowed}");
            Err(Diagnostic::new(Mistake::Limit, Span::UNKNOWN, message).into())
        };
        match *self {
            Schedule { warps: Some(warps), .. } if !warps.is_power_of_two() || warps > 32 => {
                refuse("warps", warps, "1, 2, 4, 8, 16 or 32")
            }
            Schedule { stages: Some(stages), .. } if !(1..=8).contains(&stages) => {
                refuse("stages", stages, "from 1 to 8")
            }
            Schedule { group: Some(group), .. } if !(1..=1024).contains(&group) => {
                refuse("group", group, "from 1 to 1024")
            }
            _ => Ok(()),
        }
    }
}

/// Enough warps for the largest accumulator or, with no product, for the largest tile.
pub(crate) fn choose_warps(kernel: &Kernel) -> usize {
    // Up to four warps share a tile thinly, to use all of a multiprocessor's schedulers. More come
    // only when each thread would hold over `most` elements.
    let warps_for = |elements: usize, least: usize, most: usize| {
        elements.div_ceil(WARP * most).max((elements / (WARP * least)).min(4))
    };
    let (mut for_products, mut for_tiles) = (None, 1);
    kernel.walk(Kernel::BODY, &mut |op| {
        let elements = op
            .results
            .iter()
            .chain(&op.operands)
            .map(|&value| kernel.shape(value).elements())
            .max();
        for_tiles = for_tiles.max(warps_for(elements.unwrap_or(1), 8, 16));
        if let OpKind::Mma(precision) = op.kind {
            let on_core = TensorCore::for_product(
                kernel.dtype(op.operands[0]),
                precision,
                kernel.shape(op.operands[1]),
            )
            .is_some();
            let warps =
                warps_for(kernel.shape(op.result()).elements(), 4, if on_core { 128 } else { 64 });
            for_products = for_products.max(Some(warps));
        }
    });
    for_products.map_or(for_tiles, |warps| warps.max(for_tiles / 16)).next_power_of_two().min(16)
}

/// Products reuse rows and columns, so their blocks run in squarish groups. Other kernels stream,
/// and run in row-major order.
pub(crate) fn choose_group(kernel: &Kernel) -> usize {
    let mut multiplies = false;
    kernel.walk(Kernel::BODY, &mut |op| multiplies |= matches!(op.kind, OpKind::Mma(_)));
    if multiplies { 8 } else { 1 }
}

/// The deepest pipeline that leaves room for eight warps on a multiprocessor, so that some can
/// multiply while others wait at their barrier.
pub(crate) fn choose_stages(plan: &Plan<'_>, target: Target) -> usize {
    let mut stage_bytes = 0;
    plan.kernel.walk(Kernel::BODY, &mut |op| {
        if op.kind == OpKind::For {
            let bytes = plan
                .prefetch(op)
                .loads
                .into_iter()
                .filter_map(|load| plan.staging(load))
                .map(|staging| staging.bytes);
            stage_bytes = stage_bytes.max(bytes.sum());
        }
    });
    let budget = target.shared_memory() / (8 * WARP).div_ceil(plan.threads()).min(2);
    budget.checked_div(stage_bytes).map_or(1, |stages| stages.clamp(2, 4))
}
