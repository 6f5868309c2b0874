//! A compiled kernel, and what a launcher must know of it.

use tile_ir::ParamId;

use crate::{Feature, Features, Schedule, SpirVModule, Target, TensorMap};

/// A PTX or SPIR-V module with one entry.
///
/// Its hardware grid comes from [`GpuCode::hardware_grid`]. If the logical grid has more than
/// [`GpuCode::MAX_BLOCKS`] blocks, launch in turns; the code then has a [`SlotSource::FirstBlock`].
#[derive(Clone, Debug)]
pub struct GpuCode {
    /// What it runs on.
    pub target: Target,
    /// The PTX, all ASCII, or the disassembly of the SPIR-V.
    pub text: String,
    /// The module, if the target is [`Target::SpirV`].
    pub spirv: Option<SpirVModule>,
    /// The name of the entry.
    pub entry: String,
    /// Threads in a block, all along x.
    pub threads: usize,
    /// Bytes of shared memory in a block, which is dynamic in PTX.
    pub shared_bytes: usize,
    /// The entry's parameters, in order.
    pub slots: Vec<Slot>,
    /// The schedule that was used, with every choice made.
    pub schedule: Schedule,
    /// The features that the code has come to use.
    pub features: Features,
    /// What each [`SlotSource::TensorMap`] holds.
    pub maps: Vec<TensorMap>,
    /// The blocks of a cluster along x and y. The PTX declares it, so a launch need not.
    pub cluster: [usize; 2],
}

impl GpuCode {
    /// The most blocks in one hardware launch.
    pub const MAX_BLOCKS: u64 = (1 << 31) - 1;

    /// The most workgroups along an axis that every Vulkan device can dispatch.
    pub(crate) const MAX_WORKGROUPS: u32 = 65_535;

    /// The hardware grid that runs this many logical blocks, on a GPU with this many multiprocessors.
    pub fn hardware_grid(&self, blocks: u32, multiprocessors: u32) -> [u32; 3] {
        if self.target == Target::SpirV {
            // Workgroups past the last block return at once.
            let rows = blocks.div_ceil(GpuCode::MAX_WORKGROUPS).max(1);
            return [blocks.div_ceil(rows), rows, 1];
        }
        let [pair, spread] = self.cluster.map(|blocks| blocks as u32);
        let resident = if self.features.contains(Feature::Persistent) {
            (multiprocessors / pair).max(1) * pair
        } else {
            blocks
        };
        [blocks.min(resident), spread, 1]
    }
}

/// One parameter of the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// What to pass.
    pub source: SlotSource,
    /// How many of its low bytes to pass: 4 or 8, aligned to that. A tensor map has 128, aligned to 64.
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
    /// The encoding of this entry of [`GpuCode::maps`].
    TensorMap(usize),
}
