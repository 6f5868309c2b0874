//! Every op: its operands, its meaning and its effect.

mod tables;

pub(crate) use tables::op_table;
pub use tables::{AtomicOp, BinaryOp, CompareOp, Ordering, Precision, ReduceOp, UnaryOp};

use crate::math::MathFn;
use crate::{Dtype, ParamId, Permutation, Scalar, Shape, TableId, Value};

/// The lanes that [`OpKind::Slice`] takes along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lanes {
    /// The axis.
    pub axis: usize,
    /// The operand's lane that comes first. It may lie outside the operand.
    pub start: i32,
    /// How many lanes the result has.
    pub len: usize,
    /// Whether later lanes come from before `start`, and not from after it.
    pub reversed: bool,
}

impl Lanes {
    /// The operand's lane that becomes `lane` of the result.
    pub fn source(self, lane: usize) -> i64 {
        i64::from(self.start) + if self.reversed { -(lane as i64) } else { lane as i64 }
    }

    /// The lanes of the result that come from an operand of this extent. The others are made up.
    pub fn within(self, extent: usize) -> std::ops::Range<usize> {
        let (start, extent) = (i64::from(self.start), extent as i64);
        let first = if self.reversed { start + 1 - extent } else { -start };
        let clamped = |lane: i64| lane.clamp(0, self.len as i64) as usize;
        clamped(first)..clamped(first + extent)
    }
}

/// Where an [`OpKind::Step`] stands in an unrolled loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Iteration {
    /// The same for the steps of one variable in one loop, and for no others.
    pub series: u32,
    /// The same for those of them that are in one iteration.
    pub index: u32,
}

/// What an op does, with its attributes. Operands are listed in brackets.
///
/// In [`Stage::Traced`](crate::Stage::Traced) IR the operands of elementwise ops broadcast as in
/// NumPy. Later they have the shape of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OpKind {
    /// A scalar known at compile time.
    Constant(Scalar),
    /// The value of a scalar parameter.
    Argument(ParamId),
    /// The extent of a tensor parameter along an axis, as `u64`.
    Extent(ParamId, usize),
    /// The stride of a tensor parameter along an axis, in elements, as `i64`.
    Stride(ParamId, usize),
    /// This block's place along a grid axis (0, 1 or 2), as `u64`.
    BlockId(usize),
    /// The grid's extent along an axis, as `u64`.
    NumBlocks(usize),
    /// `0..n` as `u64`, of shape `[n]`.
    Iota(usize),
    /// `[count: u64]`: the `bool` tile of shape `[n]` whose first `count` lanes are true.
    LanesBelow(usize),

    /// `[x]`
    Unary(UnaryOp),
    /// `[x]` or `[x, y]`
    Math(MathFn),
    /// `[x, y]`
    Binary(BinaryOp),
    /// `[x, y]`, giving `bool`.
    Compare(CompareOp),
    /// `[x, y, z]`: `x * y + z` on floats, rounded once.
    MulAdd,
    /// `[mask, x, y]`: `x` where the mask is true, else `y`.
    Select,
    /// `[x]`: Rust's `as`, rounding once. To `bool` it is `x != 0`.
    Cast(Dtype),
    /// `[x]`: the same bits as another type of the same size, neither being `bool`.
    Bitcast(Dtype),

    /// `[x]`: repeats `x` along its axes of extent 1. Once lowered, `x` has rank 0 or this rank.
    Broadcast(Shape),
    /// `[x]`: the same elements in row-major order.
    Reshape(Shape),
    /// `[x]`: reorders axes.
    Permute(Permutation),
    /// `[x]`: combines along an axis, which stays with extent 1.
    Reduce(ReduceOp, usize),
    /// `[a, b, acc]`: `acc + a b` for shapes `[.., M, K]`, `[.., K, N]` and `[.., M, N]` with equal
    /// leading axes, worked in the accumulator's type, which is [`Dtype::accumulator`] of the operands'.
    Mma(Precision),
    /// `[x]`: some of the lanes of `x` along one axis, with zero for any that it lacks.
    Slice(Lanes),
    /// `[x, positions: u64]`: the elements of `x` at these row-major positions, or zero past its
    /// end. The result has the shape of `positions`.
    Take,
    /// The elements of a constant [`Table`](crate::Table), with shape `[n]`.
    Table(TableId),
    /// `[x.., identity..]`: each lane combined with all before it along an axis; with `true`, with
    /// all after it. The tiles have one shape, and each has a scalar identity. The region takes a
    /// scalar of each from the part that the scan meets first, then one of each from the part that
    /// it meets next, and yields their combination, which must be associative. It may use outer
    /// scalars. Once scalars are eliminated it holds only constants and elementwise ops. A narrow
    /// float that is combined by [one operator](crate::Kernel::scan_operator) is scanned as `f32`.
    Scan(usize, bool),
    /// `[x.., identity..]`: the last lane of a forward [`OpKind::Scan`]. The padding pass removes it.
    Fold(usize),
    /// `[key..]`: sorts tiles of one shape together along an axis, into rising lexicographic order.
    /// Keys are unsigned integers or `bool`.
    Sort(usize),
    /// `[x: u64]`: how many elements equal each of `0..n`, as `u32` of shape `[n]`.
    Histogram(usize),

    /// `[window..]`: reads a [`Window`] of a tensor. Lanes out of bounds hold zero, and are padding.
    Load(ParamId, Shape),
    /// `[window.., x]`: writes the lanes of `x` that are in the [`Window`]'s bounds.
    Store(ParamId),
    /// `[mask, offsets: i64]`: the elements at these offsets from a tensor's address, or zero where
    /// the mask is false. Whoever builds the op promises that the others belong to the tensor,
    /// even where a branch, a loop or an exit would keep the op from running.
    Gather(ParamId),
    /// `[mask, offsets: i64, x]`: writes as [`OpKind::Gather`] reads. Of lanes with one offset, any wins.
    Scatter(ParamId),
    /// `[mask, offsets: i64, x]`, and `y` to compare and exchange: updates those elements one lane
    /// at a time, in any order. It gives their old values, or zero where the mask is false.
    Atomic(ParamId, AtomicOp, Ordering),
    /// `[x, fill]`: `x` with its padding replaced. The padding pass removes it.
    Fill,
    /// `[x]`: which lanes of `x` are not padding. The padding pass removes it.
    Valid,
    /// `[acc, next]`, where `next` is `acc ⊕ x` in an unrolled loop: `next`, but `acc` in the lanes
    /// whose padding changes with the iteration. The padding pass removes it.
    Step(Iteration),

    /// `[condition]`, a scalar: the yields of the first region if it is true, else the second's.
    If,
    /// `[start, end, initial..]`: runs its region for each integer of `start..end`. The region takes
    /// that integer and the carried values, and yields their next values; the results are their last.
    For,
    /// `[initial..]`: runs its region at least once. The region takes the carried values, and yields
    /// a scalar `bool`, whether to run again, then their next values; the results are their last.
    Loop,
    /// Ends the block.
    Exit,
    /// `[x..]`: runs its region on each lane, with one scalar for each operand. The region may use
    /// outer scalars, and yields a scalar for each result. Scalar elimination removes it.
    Map,
}

/// What an op does besides computing its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing. It cannot fail either, so it may be moved, repeated or dropped.
    Pure,
    /// It reads this tensor.
    Reads(ParamId),
    /// It writes this tensor, and may read it.
    Writes(ParamId),
    /// It is a write of this tensor that no access to any writable tensor may be moved across.
    Synchronises(ParamId),
    /// It ends the block.
    Exits,
    /// Whatever the ops of its regions do.
    Regions,
}

impl OpKind {
    /// Its name in the text form and in messages.
    pub fn name(self) -> &'static str {
        match self {
            OpKind::Constant(_) => "constant",
            OpKind::Argument(_) => "argument",
            OpKind::Extent(..) => "extent",
            OpKind::Stride(..) => "stride",
            OpKind::BlockId(_) => "block_id",
            OpKind::NumBlocks(_) => "num_blocks",
            OpKind::Iota(_) => "iota",
            OpKind::LanesBelow(_) => "lanes_below",
            OpKind::Unary(op) => op.name(),
            OpKind::Math(function) => function.name(),
            OpKind::Binary(op) => op.name(),
            OpKind::Compare(op) => op.name(),
            OpKind::MulAdd => "mul_add",
            OpKind::Select => "select",
            OpKind::Cast(_) => "cast",
            OpKind::Bitcast(_) => "bitcast",
            OpKind::Broadcast(_) => "broadcast",
            OpKind::Reshape(_) => "reshape",
            OpKind::Permute(_) => "permute",
            OpKind::Reduce(op, _) => op.name(),
            OpKind::Mma(precision) => precision.name(),
            OpKind::Slice(_) => "slice",
            OpKind::Take => "take",
            OpKind::Table(_) => "table",
            OpKind::Scan(..) => "scan",
            OpKind::Fold(_) => "fold",
            OpKind::Sort(_) => "sort",
            OpKind::Histogram(_) => "histogram",
            OpKind::Gather(_) => "gather",
            OpKind::Scatter(_) => "scatter",
            OpKind::Atomic(_, op, _) => op.name(),
            OpKind::Loop => "loop",
            OpKind::Exit => "exit",
            OpKind::Load(..) => "load",
            OpKind::Store(_) => "store",
            OpKind::Fill => "fill",
            OpKind::Valid => "valid",
            OpKind::Step(_) => "step",
            OpKind::If => "if",
            OpKind::For => "for",
            OpKind::Map => "map",
        }
    }

    /// What it does besides computing its results.
    pub fn effect(self) -> Effect {
        match self {
            OpKind::Load(tensor, _) | OpKind::Gather(tensor) => Effect::Reads(tensor),
            OpKind::Store(tensor)
            | OpKind::Scatter(tensor)
            | OpKind::Atomic(tensor, _, Ordering::Relaxed) => Effect::Writes(tensor),
            OpKind::Atomic(tensor, ..) => Effect::Synchronises(tensor),
            OpKind::Exit => Effect::Exits,
            OpKind::If
            | OpKind::For
            | OpKind::Loop
            | OpKind::Map
            | OpKind::Scan(..)
            | OpKind::Fold(_) => Effect::Regions,
            _ => Effect::Pure,
        }
    }

    /// Whether each lane of the result depends on the same lane of the operands alone.
    pub fn is_elementwise(self) -> bool {
        use OpKind::{Binary, Bitcast, Cast, Compare, Math, MulAdd, Select, Unary};
        matches!(
            self,
            Unary(_) | Math(_) | Binary(_) | Compare(_) | MulAdd | Select | Cast(_) | Bitcast(_)
        )
    }

    /// Whether it runs its region again and again, [carrying](crate::Kernel::carried) values.
    pub fn is_loop(self) -> bool {
        matches!(self, OpKind::For | OpKind::Loop)
    }

    /// Whether it goes to memory lane by lane. Its operands broadcast as an elementwise op's do.
    pub fn is_indexed_access(self) -> bool {
        matches!(self, OpKind::Gather(_) | OpKind::Scatter(_) | OpKind::Atomic(..))
    }

    /// Whether it computes with its operands' values in their own type, rather than moving them.
    pub fn is_arithmetic(self) -> bool {
        use OpKind::{Binary, Compare, Math, MulAdd, Reduce, Unary};
        matches!(self, Unary(_) | Math(_) | Binary(_) | Compare(_) | MulAdd | Reduce(..))
    }
}

/// The scalar operands that place a tile in a tensor, one origin, extent and stride for each axis.
///
/// Lane `p` is in bounds if `origins[a] + p[a] < extents[a]` on every axis, without wrapping. It is
/// then element `offset + Σ (origins[a] + p[a]) * strides[a]` from the tensor's address. Whoever
/// builds the op promises that every such element belongs to the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<'a> {
    /// The view's first element, as `i64`.
    pub offset: Value,
    /// Where the tile starts in the view, as `u64`.
    pub origins: &'a [Value],
    /// The view's extents, as `u64`.
    pub extents: &'a [Value],
    /// The view's strides in elements, as `i64`.
    pub strides: &'a [Value],
}

impl<'a> Window<'a> {
    /// The window at the front of a load's or a store's operands.
    pub fn of(operands: &'a [Value]) -> Window<'a> {
        let rank = (operands.len() - 1) / 3;
        let list = |index: usize| &operands[1 + index * rank..][..rank];
        Window { offset: operands[0], origins: list(0), extents: list(1), strides: list(2) }
    }

    /// The window as operands.
    pub fn operands(self) -> Vec<Value> {
        [&[self.offset], self.origins, self.extents, self.strides].concat()
    }
}
