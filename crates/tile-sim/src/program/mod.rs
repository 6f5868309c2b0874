//! The decoded form of an entry.
//!
//! Every operand is a *row*: one 64-bit value for each lane of a warp. Registers are rows, and so
//! are immediates, parameters and special registers, which are filled before a warp starts. So an
//! instruction never asks what kind of operand it has.

pub(crate) mod hopper;

use std::sync::Arc;

use crate::number::{Conversion, Fp8, Type};
use crate::{Param, Site, Space};
use hopper::{Blocking, Bulk, MbarrierOp, Scope, Wgmma};

pub(crate) const WARP_SIZE: usize = 32;

/// How many barriers a block has.
pub(crate) const BARRIERS: usize = 16;

/// Where dynamic shared memory starts. The system keeps the first KiB, as it does on hardware.
pub(crate) const SHARED_BASE: u64 = 1024;

/// A shared address holds the rank of its block in the cluster from this bit up.
const RANK_SHIFT: u32 = 24;

/// The block of the cluster that a shared address belongs to.
pub(crate) fn owner(address: u64) -> usize {
    (address >> RANK_SHIFT) as usize
}

/// The same place as a shared address, in the block of this rank.
pub(crate) fn in_block(address: u64, rank: usize) -> u64 {
    address % (1 << RANK_SHIFT) + ((rank as u64) << RANK_SHIFT)
}

/// Where the parameters appear among generic addresses. No allocation lies there.
pub(crate) const PARAM_WINDOW: u64 = 1 << 63 | 1 << 32;

/// The registers of a multiprocessor.
pub(crate) const REGISTER_FILE: u64 = 1 << 16;

pub(crate) type Row = [u64; WARP_SIZE];

/// The index of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reg(pub u32);

/// The index of an instruction.
pub(crate) type Pc = u32;

pub(crate) struct Program {
    pub name: String,
    pub params: Vec<Param>,
    pub bounds: Bounds,
    pub variables: Vec<Variable>,
    /// Ends in an exit, so that no thread runs off the end.
    pub code: Vec<Instruction>,
    /// One for each instruction.
    pub sites: Vec<Site>,
    /// One for each row; empty for an input.
    pub row_names: Vec<String>,
    pub inputs: Vec<(Reg, Input)>,
    /// For each instruction, the registers that it names.
    pub named: Vec<Vec<Reg>>,
}

impl Program {
    pub fn has(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        self.code.iter().any(|instruction| wanted(&instruction.op))
    }

    pub fn moves_registers(&self) -> bool {
        self.has(|op| matches!(op, Op::Blocking(Blocking::Registers { .. })))
    }
}

/// The directives between an entry's parameters and its body.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    pub required_threads: Option<[u32; 3]>,
    pub max_threads: Option<[u32; 3]>,
    pub min_blocks: Option<u32>,
    pub max_registers: Option<u32>,
    pub required_cluster: Option<[u32; 3]>,
    pub explicit_cluster: bool,
}

impl Bounds {
    /// What each thread has before any `setmaxnreg`: the most that the directives allow.
    pub fn registers_at_start(&self) -> Option<u32> {
        let share = self.required_threads.or(self.max_threads).map(|block| {
            let threads = crate::exec::volume(block).min(REGISTER_FILE).next_multiple_of(128);
            (REGISTER_FILE / threads) as u32 / self.min_blocks.unwrap_or(1).max(1) / 8 * 8
        });
        self.max_registers.or(share).map(|count| count.min(256).next_multiple_of(8))
    }
}

/// A read-only array of the module, in global or constant memory.
#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub space: Space,
    pub address: u64,
    pub bytes: Arc<[u8]>,
}

impl Variable {
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

/// The contents of a row that no instruction writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Constant(u64),
    Param {
        offset: usize,
        bytes: usize,
    },
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    Lane,
    SharedBytes,
    /// The address of the block's dynamic shared memory.
    SharedBase,
    ClusterIndex(usize),
    ClusterCount(usize),
    ClusterSize(usize),
    IndexInCluster(usize),
    Rank,
    Ranks,
}

pub(crate) struct Instruction {
    pub guard: Option<Guard>,
    pub op: Op,
}

#[derive(Clone, Copy)]
pub(crate) struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

/// Computes each lane of a result from the same lane of up to four operands.
pub(crate) type LaneFn = fn([&Row; 4]) -> Row;

pub(crate) enum Op {
    Lanewise {
        result: Reg,
        operands: [Reg; 4],
        function: LaneFn,
        defined: DefinedWhen,
    },
    /// With `upper`, packs two 16-bit results. `keep` masks the result to its register's width.
    Convert {
        result: Reg,
        lower: Reg,
        upper: Option<Reg>,
        conversion: Conversion,
        keep: u64,
    },
    Unpack {
        results: Vec<Reg>,
        packed: Reg,
        part: Type,
    },
    Load {
        results: Vec<Reg>,
        from: Address,
        element: Type,
        keep: u64,
        mode: LoadMode,
    },
    Store {
        values: Vec<Reg>,
        to: Address,
        element: Type,
        /// Whether it is atomic.
        strong: bool,
    },
    Atomic(Atomic),
    CopyAsync(CopyAsync),
    CommitCopies,
    /// Completes all but the newest `pending` groups, after committing one if `commit`.
    WaitCopies {
        pending: u32,
        commit: bool,
    },
    Shuffle(Shuffle),
    LoadMatrix {
        results: Vec<Reg>,
        rows: Address,
        transposed: bool,
    },
    Mma(Mma),
    MmaF64 {
        d: Vec<Reg>,
        a: Reg,
        b: Reg,
        c: Vec<Reg>,
    },
    Poll(Poll),
    WarpBarrier {
        members: Reg,
    },
    Barrier(Barrier),
    Branch {
        target: Pc,
        uniform: bool,
    },
    Exit,
    /// Picks among `targets` by an index.
    Switch {
        index: Reg,
        targets: Vec<Pc>,
        uniform: bool,
    },
    Elect {
        lane: Reg,
        chosen: Reg,
        members: Reg,
    },
    StoreMatrix {
        values: Vec<Reg>,
        rows: Address,
        transposed: bool,
    },
    /// Lets a relaxed arrival pass on what came before.
    ReleaseFence(Scope),
    /// Orders generic writes to these spaces before the async proxy's reads.
    ProxyFence(&'static [Space]),
    Mbarrier {
        at: Address,
        op: MbarrierOp,
    },
    Blocking(Blocking),
    ClusterArrive {
        relaxed: bool,
    },
    Bulk(Box<Bulk>),
    CommitBulk,
    /// Completes all but the newest `pending` groups, or only their reads.
    WaitBulk {
        pending: u32,
        reads_only: bool,
    },
    StoreAsync {
        values: Vec<Reg>,
        to: Address,
        element: Type,
        mbarrier: Address,
    },
    PrefetchMap(Address),
    /// `griddepcontrol.wait`. Launches never overlap here, so earlier ones have ended.
    AwaitGrids,
    Wgmma(Box<Wgmma>),
    WgmmaFence,
    CommitWgmma,
    WaitWgmma {
        pending: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoadMode {
    Plain,
    /// Through a cache that does not see this launch's stores.
    NonCoherent,
    /// Atomic.
    Strong,
}

/// Gives every member one result, made from the values of all.
pub(crate) struct Poll {
    pub result: Reg,
    pub value: Reg,
    pub negated: bool,
    pub members: Reg,
    /// Takes each member's lane and value.
    pub combine: fn(&[(usize, u64)]) -> u64,
}

/// Which lanes of a lanewise result PTX defines.
#[derive(Clone, Copy)]
pub(crate) enum DefinedWhen {
    /// Those where every operand is.
    OperandsAre,
    /// Those where the predicate and the operand that it picks are.
    SelectedIs,
    /// Also those where one operand is this value, which decides an `and` or an `or` alone.
    OrEitherIs(u64),
    /// Only those where a division of this type has a quotient that fits.
    QuotientFits(Type),
}

#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub space: Space,
    pub base: Reg,
    pub offset: u64,
    /// The sum wraps at the width of the base.
    pub wrap: u64,
    /// Whether a shared address may be that of another block.
    pub cluster: bool,
}

pub(crate) struct Atomic {
    pub result: Reg,
    pub at: Address,
    pub element: Type,
    pub operands: [Reg; 2],
    /// Gives the new value from the type, the old value and the operands.
    pub update: fn(Type, u64, [u64; 2]) -> u64,
    /// Whether it is a compare-and-swap.
    pub compares: bool,
}

pub(crate) struct CopyAsync {
    pub to: Address,
    pub from: Address,
    pub bytes: usize,
    pub source_bytes: Reg,
    /// A predicate that, where it holds, makes the copy read nothing.
    pub ignore_source: Reg,
}

#[derive(Clone, Copy)]
pub(crate) enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

pub(crate) struct Shuffle {
    pub mode: ShuffleMode,
    pub result: Reg,
    pub in_range: Reg,
    pub value: Reg,
    pub lane: Reg,
    pub bounds: Reg,
    pub members: Reg,
}

/// The element type of an `mma` operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MmaElement {
    F16,
    Bf16,
    Tf32,
    S8,
    U8,
    Float8(Fp8),
}

impl MmaElement {
    pub fn bytes(self) -> usize {
        match self {
            MmaElement::Tf32 => 4,
            MmaElement::F16 | MmaElement::Bf16 => 2,
            MmaElement::S8 | MmaElement::U8 | MmaElement::Float8(_) => 1,
        }
    }
}

/// `d = a * b + c` for a 16 by 8 result. The length of `b` gives the depth.
pub(crate) struct Mma {
    pub d: Vec<Reg>,
    pub a: Vec<Reg>,
    pub b: Vec<Reg>,
    pub c: Vec<Reg>,
    pub elements: [MmaElement; 2],
    pub saturate: bool,
}

pub(crate) struct Barrier {
    pub id: Reg,
    /// `None` for the whole block.
    pub threads: Option<Reg>,
    pub waits: bool,
    pub aligned: bool,
    pub vote: Option<BarrierVote>,
}

/// What `bar.red` adds to a barrier.
#[derive(Clone, Copy)]
pub(crate) struct BarrierVote {
    pub result: Reg,
    pub tally: Tally,
    pub condition: Guard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tally {
    Count,
    All,
    Any,
}
