//! The thread IR: what one thread does, as structured SSA over machine types.
//!
//! Every decision has been made by the time a [`Program`] is printed. Registers hold `bool`, 16-bit
//! floats, and 32- and 64-bit integers and floats. Memory moves in *words*, `u32` or `u64`, which
//! [`Kind::Pack`] and [`Kind::Unpack`] turn into elements.

mod allocate;
mod barriers;
mod builder;
mod coalesce;
mod fold;
mod hopper;
mod legalise;
mod matrix;
mod packed;
mod portable;
mod tidy;

pub(crate) use barriers::Fence;
pub(crate) use builder::Builder;
pub(crate) use coalesce::coalesce;
pub(crate) use hopper::{Hopper, WarpgroupProduct};
pub(crate) use matrix::{Lines, Matrix, MatrixType, Part};
use smallvec::SmallVec;
use tile_ir::{
    AtomicOp, BinaryOp, CompareOp, Dtype, Ordering, ParamId, Scalar, Span, TableId, UnaryOp,
};

use crate::{Features, Slot, SlotSource, Target, TensorMap};

/// The size of a tensor map.
pub(crate) const MAP_BYTES: usize = 128;

/// A value that each thread has its own copy of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Reg(u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Regs = SmallVec<[Reg; 4]>;

/// A stretch of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BufferId(usize);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub bytes: usize,
    pub alignment: usize,
    /// Whether it keeps its place throughout, because it is used in ways that no touch shows.
    pub lasts: bool,
    /// Where it starts, once memory is allocated.
    pub offset: usize,
    /// The op that it serves.
    pub span: Span,
}

/// Where a load or a store goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Global,
    /// Global memory that nothing writes while the kernel runs.
    ReadOnly,
    Shared,
    /// The shared memory of any block in the cluster.
    Cluster,
    /// A table, on a target where it has no address: counted from its start.
    Table(TableId),
}

/// The threads that meet at a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Block,
    /// This many of the block's, from its first.
    First(usize),
    Cluster,
}

/// How the hardware must start a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub threads: usize,
    /// The registers that each thread starts with, if warps go on to trade them.
    pub registers: Option<usize>,
    /// The blocks of a cluster along x and y.
    pub cluster: [usize; 2],
    /// The threads that share tiles.
    pub barrier: Scope,
}

/// An atomic update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Update {
    pub space: Space,
    pub op: AtomicOp,
    pub ordering: Ordering,
}

impl Update {
    pub const SHARED_ADD: Update =
        Update { space: Space::Shared, op: AtomicOp::Add, ordering: Ordering::Relaxed };
}

/// Memory that the threads of a block may disagree about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    Shared(BufferId),
    /// Every tensor that the kernel can write.
    AllTensors,
    /// Accesses with the same `owner` reach each element from the same thread.
    Tensor {
        tensor: ParamId,
        owner: Option<usize>,
    },
}

/// What the block as a whole is about to do with a [`Resource`], or has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Read,
    Write,
    /// Starts a write into a part that is not read until it has [`Use::Landed`].
    Fill,
    /// Each thread has finished its own share of a [`Use::Fill`].
    Landed,
}

/// A float instruction that is only as precise as the hardware makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rough {
    Exp2,
    Log2,
    Recip,
    Sin,
    Cos,
    Tanh,
    Rsqrt,
    Sqrt,
    Div,
    /// It may round twice.
    MulAdd,
}

/// What an instruction does. Operands are listed in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Parameter(SlotSource),
    ThreadId,
    /// The block's number in the flat hardware grid.
    BlockId,
    /// How many blocks that grid has.
    BlockCount,
    /// The block's place among those that a tile is spread over.
    SpreadId,
    /// Zero, which the assembler does not know.
    HiddenZero,
    SharedAddress(BufferId),
    TableAddress(TableId),
    /// `[x]`. A count of bits is a `u32`.
    Unary(UnaryOp),
    /// `[x, y]`. There is no `SaturatingSub` or float `Rem`, and no `Min` or `Max` of `bool`. The
    /// caller rules out integer division by zero, `MIN / -1`, and shifts by the width or more.
    /// Float arithmetic is never fused with its neighbours.
    Binary(BinaryOp),
    /// `[x, y]`: the `Min` or `Max` of two `f32`, which is NaN if either is.
    KeepingNan(BinaryOp),
    /// `[x..]`
    Approximate(Rough),
    /// `[x, y]`: the `u64` product of two `u32`.
    MulWide,
    /// `[x, y, z]`
    MulAdd,
    /// `[x, y]`
    Compare(CompareOp),
    /// `[condition, x, y]`, on any type but `bool`.
    Select,
    /// `[x]`: Rust's `as` between numbers, except that NaN may become any integer. 16-bit floats
    /// convert only to and from `f32`.
    Convert(Dtype),
    /// `[x]`
    Bitcast(Dtype),
    /// `[x]`: an `f32` rounded for a TF32 product. Its low 13 bits are junk.
    RoundToTf32,
    /// `[low, high]`: the `u64` of two `u32`.
    Join,
    /// `[shared address, block]`: the same place in that block of the cluster.
    InBlock,
    /// `[element..]`: the `u32` whose low bits are these 8- or 16-bit elements. The rest is junk.
    Pack(Dtype),
    /// `[low, high]`: a [`Kind::Pack`] of two `f32` converted to this type.
    PackConverted(Dtype),
    /// `[word]`: the word of two `f16` that equal its two lowest 8-bit floats of this type.
    WidenPair(Dtype),
    /// `[x, y, z]`: [`Kind::MulAdd`] on words that each hold two 16-bit floats of this type.
    PairMulAdd(Dtype),
    /// `[x, y]`: the word of these four of their eight bytes.
    Bytes([u8; 4]),
    /// `[word]`: the element at this index, extended to 32 bits if it is an integer.
    Unpack(Dtype, usize),

    /// `[x]`: a register of its own, which may be changed in place, or which keeps what `x` is now.
    Copy,
    /// Registers whose values do not matter.
    Unset,
    /// `[copy, x]`: changes the result of a [`Kind::Copy`].
    Assign,
    /// `[word]`: the word of the lane whose number differs in these bits.
    Shuffle(u32),
    /// `[a.., b.., accumulator..]`: the warp's `mma.sync` on 4 and 2 words of this type, or 2 and 1.
    Mma(Dtype),
    /// `[predicate, address]`: these many bytes, or zeros where the predicate is false.
    Load {
        space: Space,
        bytes: usize,
        offset: i32,
    },
    /// `[address]`: the warp's `ldmatrix` of four matrices.
    LoadMatrices {
        transposed: bool,
        offset: i32,
    },
    /// `[predicate, address, word..]`
    Store {
        space: Space,
        bytes: usize,
        offset: i32,
    },
    /// `[predicate, shared address, global address, present]`: starts a copy. `present` is whether
    /// to read at all, or how many bytes to read; the rest are written as zeros.
    CopyAsync {
        bytes: usize,
        to_offset: i32,
        from_offset: i32,
    },
    /// `[predicate, address, operand..]`: the old value, or zero where the predicate is false. On
    /// 32 or 64 bits, where floats are only added; or an addition of `f16`.
    Atomic(Update),
    /// Closes a group of copies.
    Commit,
    /// Waits until at most this many groups are unfinished.
    Wait(usize),
    /// A note to the pass that places barriers, which removes it.
    Touch(Resource, Use),
    Barrier(Scope),
    Hopper(Hopper),
    Matrix(Matrix),
    /// Ends the thread.
    Exit,

    /// `[condition]`: the yields of the first block if it is true, else those of the second.
    If,
    /// `[enter, initial..]`: the block takes the carried values, and yields whether to go round
    /// again, then their next values.
    Loop,
}

impl Kind {
    /// Whether it is needed even if no result is.
    pub fn has_effect(self) -> bool {
        use Kind::{
            Assign, Atomic, Barrier, Commit, CopyAsync, Exit, Hopper, If, Loop, Store, Touch, Wait,
        };
        let writes = matches!(
            self,
            Assign | Store { .. } | CopyAsync { .. } | Atomic(_) | Kind::Matrix(Matrix::Store(_))
        );
        writes
            || matches!(
                self,
                Commit | Wait(_) | Touch(..) | Barrier(_) | Hopper(_) | Exit | If | Loop
            )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Inst {
    pub kind: Kind,
    pub operands: Regs,
    pub results: Regs,
    pub blocks: Vec<Block>,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub params: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub yields: Vec<Reg>,
}

impl Block {
    /// Calls `visit` on every instruction in order, each before those of its blocks.
    pub fn walk(&self, visit: &mut impl FnMut(&Inst)) {
        for inst in &self.insts {
            visit(inst);
            inst.blocks.iter().for_each(|block| block.walk(visit));
        }
    }
}

/// The type of a register, and its value if that is known. No instruction defines a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegType {
    pub dtype: Dtype,
    pub constant: Option<Scalar>,
}

/// The code of a block's threads.
#[derive(Debug)]
pub(crate) struct Program {
    pub body: Block,
    pub regs: Vec<RegType>,
    pub buffers: Vec<Buffer>,
    pub outline: Outline,
    pub maps: Vec<TensorMap>,
    pub features: Features,
    pub fence: Fence,
}

impl Program {
    /// Places buffers, then the barriers that those places call for, then orders what is left.
    pub fn complete(&mut self) {
        allocate::place_buffers(self);
        barriers::place_barriers(self);
        barriers::settle_turns(self);
        tidy::remove_dead_code(self);
        tidy::sink_epilogues(&mut self.body);
        tidy::sink_shared_loads(self);
    }

    /// The parameters that it reads. The wide ones go first, so that none needs padding.
    pub fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.body.walk(&mut |inst| match inst.kind {
            Kind::Parameter(source @ SlotSource::TensorMap(_)) => {
                slots.push(Slot { source, bytes: MAP_BYTES })
            }
            Kind::Parameter(source) => {
                slots.push(Slot { source, bytes: self.regs[inst.results[0].index()].dtype.size() })
            }
            _ => {}
        });
        slots.sort_by_key(|slot| (std::cmp::Reverse(slot.bytes), slot.source));
        slots
    }

    /// Whether each result of `inst` has the bits of its operand, so that PTX needs no instruction.
    pub fn only_renames(&self, inst: &Inst) -> bool {
        match inst.kind {
            Kind::Convert(to) => {
                let from = self.regs[inst.operands[0].index()].dtype;
                to.is_int() && from.is_int() && to.size() == from.size()
            }
            kind => matches!(kind, Kind::Bitcast(_) | Kind::Hopper(Hopper::AwaitProducts(_))),
        }
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0]
    }

    pub fn shared_bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.offset + buffer.bytes).max().unwrap_or(0)
    }

    /// Whether shared memory leaves room for so few threads that each can have 128 registers.
    /// The assembler cannot see that, and would spill to make room for more.
    pub fn has_registers_to_spare(&self, target: Target) -> bool {
        const FEW_THREADS: usize = 512;
        let blocks = target.shared_memory().checked_div(self.shared_bytes());
        blocks.is_some_and(|blocks| blocks * self.outline.threads <= FEW_THREADS)
    }
}

/// The type of the register that holds an element of `dtype`. An 8-bit float is held as its bits.
pub(crate) fn register_type(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::I8 | Dtype::I16 => Dtype::I32,
        Dtype::U8 | Dtype::U16 | Dtype::E4M3 | Dtype::E5M2 => Dtype::U32,
        _ => dtype,
    }
}
