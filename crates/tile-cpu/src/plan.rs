//! What a kernel is compiled to: steps over a file of 64-bit registers and a block of scratch memory.
//!
//! Registers hold scalars, and also the addresses and strides that say where each tile is. So
//! whether a tile is in a tensor or in scratch memory can be decided as each block runs.

use smallvec::SmallVec;
use tile_ir::{Dtype, MAX_RANK, ParamId, ReduceOp};

use crate::kernels::{FoldFn, Kernel, Meaning, ProductFn, Routine, ScalarFn, StripFn};

/// The most elements of a strip. A sweep's live strips should fit the first-level cache.
pub const STRIP: usize = 1024;

/// A register, or the first of several that hold one structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

/// A compiled kernel.
#[derive(Debug, Default)]
pub struct Plan {
    /// The first value of each register.
    pub registers: Vec<u64>,
    /// What each register will hold.
    pub known: Vec<Known>,
    /// The registers whose first value is an offset in scratch memory, to be made an address.
    pub addresses: Vec<Reg>,
    /// The registers that the launch sets.
    pub inputs: Vec<(Reg, Input)>,
    /// Constant tiles, whose addresses are in registers.
    pub tables: Vec<Vec<u8>>,
    /// The size of one thread's scratch memory.
    pub scratch_bytes: usize,
    /// The work that is the same for every block, which each thread does once.
    pub prologue: Vec<Step>,
    /// The work of a block.
    pub body: Vec<Step>,
    /// What each thread does after its last block.
    pub epilogue: Vec<Step>,
}

impl Plan {
    /// The registers that hold the block's place in the grid.
    pub const BLOCK_ID: [Reg; 3] = [Reg(0), Reg(1), Reg(2)];
}

/// What the planner can tell of a register's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Nothing,
    Always(u64),
    /// It has this value but at the edges of tensors.
    Usually(u64),
}

impl Known {
    pub fn always(self) -> Option<u64> {
        if let Known::Always(bits) = self { Some(bits) } else { None }
    }

    pub fn usually(self) -> Option<u64> {
        if let Known::Always(bits) | Known::Usually(bits) = self { Some(bits) } else { None }
    }
}

/// Something that a launch supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A scalar's bits under this mask.
    Scalar(ParamId, u64),
    Address(ParamId),
    /// Whether the tensor, whose elements have this size, is too large to stay in the threads' caches.
    IsHuge(ParamId, usize),
    /// Whether any tensor is unlikely to be in the second-level cache already.
    AnyIsLarge,
    Extent(ParamId, usize),
    Stride(ParamId, usize),
    NumBlocks(usize),
}

#[derive(Debug)]
#[repr(u8)]
pub enum Step {
    Scalar(Scalar),
    /// Reads an element from memory into a register.
    Read {
        to: Reg,
        address: Reg,
        size: usize,
    },
    /// Repeats an element over whole cache lines.
    Fill {
        address: Reg,
        lines: usize,
        value: Reg,
        size: usize,
    },
    /// Copies one buffer to another.
    Copy {
        to: Reg,
        from: Reg,
        bytes: usize,
    },
    /// Writes `0..count` as `u64`.
    Count {
        address: Reg,
        count: usize,
    },
    /// Copies what is in bounds of a window to its buffer, and pads the rest.
    Pad(Box<Access>),
    /// Copies what is in bounds from a window's buffer to its tensor.
    Clip(Box<Access>),
    /// Notes where a window is, so that its next place can be prefetched.
    Expect(Box<Expected>),
    Sweep(Box<Sweep>),
    Mma(Box<Mma>),
    /// Runs a routine on the addresses in these registers.
    Routine(Box<(Routine, SmallVec<[Reg; 6]>)>),
    /// Ends the block.
    Exit,
    If {
        condition: Reg,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    While {
        condition: Reg,
        body: Vec<Step>,
    },
}

/// Sets a register to a function of others.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    pub function: ScalarFn,
    pub meaning: Meaning,
    pub to: Reg,
    pub operands: [Reg; 3],
}

/// Where a tile's lanes are: an address, and a stride in bytes for each axis.
#[derive(Clone, Debug)]
pub struct View {
    pub address: Reg,
    pub strides: SmallVec<[Reg; 4]>,
}

/// A window of a tensor, and a row-major buffer for when it is not all in bounds.
#[derive(Clone, Debug)]
pub struct Access {
    /// The address in the tensor of the window's first lane.
    pub first: Reg,
    pub axes: Vec<Axis>,
    /// What a load gives for lanes out of bounds.
    pub fill: Reg,
    /// Bytes of one element.
    pub size: usize,
    /// Bytes of the whole tile.
    pub bytes: usize,
    pub buffer: Reg,
}

/// Lane `p` is in bounds if `start <= p` and `p < end`.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub lanes: usize,
    /// How many of them matter.
    pub reach: Reg,
    pub start: Reg,
    pub end: Reg,
    /// In the tensor, in bytes.
    pub stride: Reg,
}

/// A window that is assumed to move as it last did.
#[derive(Debug)]
pub struct Expected {
    pub access: Access,
    /// Keeps its address from one time to the next.
    pub previous: Reg,
    /// Room for its next address.
    pub next: Reg,
    /// Whether it is worth prefetching.
    pub wanted: Reg,
    /// Its number among the kernel's windows.
    pub stream: usize,
}

impl Expected {
    pub fn is_one_run(&self) -> bool {
        self.access.axes.iter().filter(|axis| axis.lanes > 1).count() <= 1
    }
}

/// Fused elementwise work on tiles of one shape, done a strip at a time.
#[derive(Debug)]
pub struct Sweep {
    /// Two or more. Strips are cut from the last two.
    pub extents: SmallVec<[Reg; 4]>,
    /// The most that each can be.
    pub shape: SmallVec<[usize; 4]>,
    pub ports: Vec<Port>,
    pub splats: Vec<Splat>,
    pub calls: Vec<Call>,
    pub reduction: Option<Reduction>,
    /// Whether all that it does is copy its first port to its second.
    pub copies: bool,
    /// Whether what goes to its last port should pass the caches by.
    pub streams: Option<Reg>,
}

/// A scalar that a sweep reads in every lane.
#[derive(Debug)]
pub struct Splat {
    pub value: Reg,
    pub size: usize,
    /// The operand that calls name. Its first register is the address of room for one chunk.
    pub operand: Reg,
}

/// A tile that a sweep reads or writes.
#[derive(Debug)]
pub struct Port {
    pub address: Reg,
    /// In bytes, for each of the sweep's axes.
    pub strides: [Reg; MAX_RANK],
    pub size: usize,
    pub role: Role,
    /// A [`Cursor`](crate::machine::Cursor), which begins with the operand that calls name.
    pub cursor: Reg,
    /// Room for one strip, for when the tile's own layout does not suit the kernels.
    pub staging: Reg,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    /// The totals of a reduction, with a stride of zero along the reduced axis.
    Accumulate,
}

/// A kernel, and the [`Operand`](crate::kernels::Operand)s of its result and its three inputs.
#[derive(Debug)]
pub struct Call {
    pub kernel: Kernel,
    pub operands: [Reg; 4],
}

/// Combines each strip of `source` into the cursor `totals`.
#[derive(Debug)]
pub struct Reduction {
    pub op: ReduceOp,
    pub dtype: Dtype,
    pub source: Reg,
    pub totals: Reg,
    /// For when the reduced axis runs along the strip's rows.
    pub fold: FoldFn,
    /// What `fold` falls back on.
    pub general: FoldFn,
    /// For when the reduced axis is any other.
    pub combine: StripFn,
    pub identity: u64,
    /// Whether the rest of a row can be left once some lane has not been the identity.
    pub is_search: bool,
}

/// Adds the product of `a` and `b` to the dense tile at `c`.
#[derive(Debug)]
pub struct Mma {
    pub routine: ProductFn,
    pub a: View,
    pub b: View,
    pub c: Reg,
    /// Whether `c` is taken to be zero, whatever it holds.
    pub is_first: Reg,
    /// The extents of the axes before the last two.
    pub batch: Vec<usize>,
    /// `m`, `n` and `k`.
    pub extents: [usize; 3],
    /// How much of each matters.
    pub reach: [Reg; 3],
    pub size: usize,
    pub scratch: Reg,
}
