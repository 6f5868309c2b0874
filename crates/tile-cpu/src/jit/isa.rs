//! What an instruction set supplies: a few ops on 64-bit words, and a few on vectors.
//!
//! A vector's lanes have 32 bits, or 64 if it is *wide*. Narrower elements are kept with zeros above
//! them, so only loads and stores know of other sizes.

use tile_ir::math::MathFn;

use crate::plan::Reg;

/// Where a scalar is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Constant(u64),
    /// One of the plan's registers, which are in memory.
    Register(Reg),
    /// One of the processor's.
    Local(u8),
    /// At this offset in the code's own memory.
    Spill(u32),
}

/// How many units of a row are done. Every [`Place`] depends on it.
pub const COLUMN: Word = Word::Local(0);
/// How many are left.
pub const LEFT: Word = Word::Local(1);
/// How many of them a [`Op::Tail`] has.
pub const PART: Word = Word::Local(2);

/// A comparison of two integers. Those whose names say less or greater are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equal,
    Unequal,
    Less,
    NotGreater,
    NotLess,
    Below,
    NotAbove,
    NotBelow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordOp {
    Copy,
    /// Of a word whose lower half is an `i32`.
    SignExtend,
    Add,
    Sub,
    Mul,
    /// Unsigned, and total as the IR's is.
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sar,
    SaturatingSub,
    /// The first if the test holds, else the second.
    Choose(Test),
    Compare(Test),
    /// The second if the first is not zero, else the third.
    Select,
}

/// The address `base + COLUMN * step + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub base: Word,
    pub step: i32,
    pub offset: i32,
}

/// How adjacent lanes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Bytes(u8),
    /// As `f16`, for lanes of `f32`.
    Half,
}

/// Which lanes a load or a store touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Whole,
    /// Those of its last operand. A load gives zero for the rest.
    Masked,
    /// All, of an aligned store that passes the caches by.
    Streamed,
}

/// What a lane is taken for in a conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Float,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Even,
    Down,
    Up,
    ToZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatTest {
    Equal,
    Unequal,
    Less,
    NotGreater,
}

/// An op on vectors. Those that [`expand`](super::expand) cannot replace must be there, or else the
/// work is left to the precompiled loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits in every lane.
    Constant(u64),
    /// The mask that has a lane for each set bit.
    Lanes(u16),
    /// These numbers, in 32-bit lanes.
    Numbers([u8; 16]),
    /// The mask of the first [`PART`] lanes.
    Tail,
    /// A word that is in memory, in every lane.
    Splat(Word),
    /// An element of this size in every lane. A narrow one may have rubbish above it.
    Repeat(Place, u8),
    Load(Place, Format, Mode),
    Store(Place, Format, Mode),
    /// Its operand, with an element of this size over the start of this lane.
    LoadLane(Place, u8, u8),
    /// Stores an element of this size from this lane. Every instruction set can do the first.
    StoreLane(Place, u8, u8),
    /// Sets a register to the first lane.
    SetRegister(Reg),
    Prefetch(Place),
    /// `[mask, offsets, mask]`: elements of this size, 4 or 8, from the tensor whose address is in the
    /// register. The last mask is for lanes of that size, and narrow ones fill half of the vector.
    Gather(Reg, u8),

    /// One of the vectors that last from one block of code to the next.
    Total(u8),
    SetTotal(u8),
    /// `[results, mask, x]`: the results, with the function of `x` for the NaNs if the mask has any lane.
    Mend(MathFn),
    /// Jumps if its mask has no lane. It is the last of its block.
    JumpIfNone,
    Move,
    /// At this offset in the code's own memory.
    Save(u32),
    Restore(u32),

    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    MulAdd,
    Sqrt,
    Round(Rounding),
    /// `x 2^y`, for a whole `y`.
    Scale,
    /// `n` and `m`, where a positive and finite `x` is `2^n m` and `m` is from 1 up to 2.
    Exponent,
    Mantissa,
    /// `x` if it is less than `y`, else `y`.
    Lesser,
    Greater,
    /// Of two floats that are not NaN, with -0 less than +0.
    Least,
    Greatest,
    CompareFloats(FloatTest),

    Add,
    Sub,
    Mul,
    /// The product of the lower halves of wide lanes.
    MulHalves,
    And,
    Or,
    Xor,
    /// Counts are less than the width.
    Shl,
    Shr,
    Sar,
    ShlBy(u8),
    ShrBy(u8),
    SarBy(u8),
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    Compare(Test),
    /// `[mask, x, y]`
    Select,

    /// One half of a vector's lanes, made wide.
    Widen {
        kind: Kind,
        upper: bool,
    },
    /// The lanes of two wide vectors: integers cut short, or floats rounded.
    Join {
        floats: bool,
    },
    /// The same, from integers to `f32`.
    JoinAsFloats {
        signed: bool,
    },
    /// The lower halves of two vectors.
    JoinHalves,
    ToFloat {
        signed: bool,
    },
    /// Toward zero, of a float that fits.
    ToInteger {
        signed: bool,
    },
    FromHalf,
    ToHalf,

    /// `[positions, x]`, in 32-bit lanes.
    Permute,
    /// `[positions, x, y]`, where the lanes of `y` follow those of `x`.
    PermuteTwo,
    /// Exchanges neighbouring groups of this many bytes.
    Swap(u8),
}

impl Op {
    /// Whether it needs no operand and is as quick as reading a saved copy.
    pub fn is_repeatable(self) -> bool {
        use Op::{Constant, Lanes, Numbers, Splat, Tail};
        matches!(self, Constant(_) | Lanes(_) | Numbers(_) | Tail | Splat(_))
    }

    /// Whether it is done for its effect, and has no result.
    pub fn is_effect(self) -> bool {
        use Op::{JumpIfNone, Prefetch, SetRegister, SetTotal, Store, StoreLane};
        matches!(
            self,
            Store(..) | StoreLane(..) | SetRegister(_) | Prefetch(_) | SetTotal(_) | JumpIfNone
        )
    }
}

/// An op, and the type of its result; for one with none, of what it stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub op: Op,
    pub wide: bool,
    pub mask: bool,
}

/// The sizes of an instruction set. Registers that it keeps for itself are not counted.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The 32-bit lanes of a vector.
    pub lanes: usize,
    pub vectors: u8,
    /// With none, masks are vectors whose lanes are all ones or all zeros.
    pub masks: u8,
    pub locals: u8,
    /// Whether it has [`Op::Tail`].
    pub has_tails: bool,
}

/// A jump whose target is yet to be given.
#[must_use]
pub struct Jump(pub usize);

/// Instructions, and the constants that they read.
#[derive(Default)]
pub struct Assembly {
    pub code: Vec<u8>,
    pub constants: Vec<u8>,
    offsets: rustc_hash::FxHashMap<Vec<u8>, i32>,
}

impl Assembly {
    /// The offset of these bytes among the constants. Their number is a power of two.
    pub fn constant(&mut self, bytes: &[u8]) -> i32 {
        *self.offsets.entry(bytes.to_vec()).or_insert_with(|| {
            let offset = self.constants.len().next_multiple_of(bytes.len());
            self.constants.resize(offset, 0);
            self.constants.extend(bytes);
            offset as i32
        })
    }
}

pub trait Isa {
    fn sizes(&self) -> Sizes;
    fn has(&self, form: Form) -> bool;
    fn assembly(&mut self) -> &mut Assembly;

    /// Starts an [`Entry`](super::code::Entry).
    fn enter(&mut self);
    fn leave(&mut self);
    /// Calls a [`Callback`](super::code::Callback). It keeps the locals, but no vector or mask.
    fn call(&mut self, callback: usize, arguments: [u64; 2]);

    fn jump(&mut self) -> Jump;
    fn jump_if(&mut self, test: Test, x: Word, y: Word) -> Jump;
    fn jump_if_no_lane(&mut self, mask: u8) -> Jump;
    /// Makes `jump` go to this offset in the code.
    fn aim(&mut self, jump: Jump, target: usize);

    /// Unless it is `wide`, it works on the lower halves and clears the result's upper one.
    fn word(&mut self, op: WordOp, wide: bool, to: Word, operands: &[Word]);
    /// Reads an element of `size` bytes.
    fn read(&mut self, to: Word, address: Word, size: usize);
    /// The result's register may be any of the operands', but for a gather's.
    fn vector(&mut self, form: Form, to: u8, operands: &[u8]);
}

impl dyn Isa + '_ {
    pub fn here(&mut self) -> usize {
        self.assembly().code.len()
    }

    /// Makes `jump` come to the next instruction.
    pub fn land(&mut self, jump: Jump) {
        let here = self.here();
        self.aim(jump, here);
    }

    pub fn jump_back_if(&mut self, test: Test, x: Word, y: Word, target: usize) {
        let jump = self.jump_if(test, x, y);
        self.aim(jump, target);
    }

    pub fn set(&mut self, to: Word, from: Word) {
        self.word(WordOp::Copy, true, to, &[from]);
    }

    pub fn compute(&mut self, op: WordOp, to: Word, x: Word, y: Word) {
        self.word(op, true, to, &[x, y]);
    }
}
