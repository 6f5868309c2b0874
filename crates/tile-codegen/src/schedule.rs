//! How a kernel is laid onto a GPU. A schedule changes speed, never meaning.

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
}
