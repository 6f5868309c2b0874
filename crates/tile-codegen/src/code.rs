//! A compiled kernel, and what a launcher must know of it.

use tile_ir::ParamId;

use crate::{Schedule, Target};

/// A PTX module with one entry.
///
/// Its hardware grid is flat: launch as many blocks along x as the logical grid has. If that is more
/// than [`GpuCode::MAX_BLOCKS`], launch in turns; the code then has a [`SlotSource::FirstBlock`].
#[derive(Clone, Debug)]
pub struct GpuCode {
    /// What it runs on.
    pub target: Target,
    /// The PTX, all ASCII.
    pub text: String,
    /// The name of the entry.
    pub entry: String,
    /// Threads in a block, all along x.
    pub threads: usize,
    /// Bytes of dynamic shared memory in a block.
    pub shared_bytes: usize,
    /// The entry's parameters, in order.
    pub slots: Vec<Slot>,
    /// The schedule that was used, with every choice made.
    pub schedule: Schedule,
}

impl GpuCode {
    /// The most blocks in one hardware launch.
    pub const MAX_BLOCKS: u64 = (1 << 31) - 1;
}

/// One parameter of the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// What to pass.
    pub source: SlotSource,
    /// How many of its low bytes to pass: 4 or 8. The slot is aligned to its size.
    pub bytes: usize,
}

/// What a [`Slot`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SlotSource {
    /// The device address of a tensor's first element.
    Address(ParamId),
    /// A tensor's extent along an axis.
    Extent(ParamId, usize),
    /// A tensor's stride along an axis, in elements.
    Stride(ParamId, usize),
    /// The bits of a scalar, with zeros above them.
    Scalar(ParamId),
    /// The logical grid's extent along an axis.
    Grid(usize),
    /// How many blocks earlier turns of this launch have run.
    FirstBlock,
}
