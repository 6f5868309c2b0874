//! The op table: each op's name, meaning, element types and effect.

use crate::math::MathFn;
use crate::{Dtype, ParamId, Permutation, Scalar, Shape, Value};

fn any(_: Dtype) -> bool {
    true
}

fn number(dtype: Dtype) -> bool {
    dtype != Dtype::Bool
}

fn signed(dtype: Dtype) -> bool {
    dtype.is_float() || dtype.is_signed_int()
}

fn unsigned(dtype: Dtype) -> bool {
    dtype.is_int() && !dtype.is_signed_int()
}

fn bits(dtype: Dtype) -> bool {
    !dtype.is_float()
}

macro_rules! op_table {
    ($(#[$doc:meta])* $table:ident { $($(#[$row_doc:meta])* $variant:ident $name:literal $accepts:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $table {
            $($(#[$row_doc])* $variant,)*
        }

        impl $table {
            /// Every op of this kind.
            pub const ALL: &[$table] = &[$($table::$variant),*];

            /// Its name in the text form and in messages.
            pub fn name(self) -> &'static str {
                match self { $($table::$variant => $name),* }
            }

            /// Whether it is defined on elements of type `dtype`.
            pub fn accepts(self, dtype: Dtype) -> bool {
                match self { $($table::$variant => $accepts(dtype)),* }
            }
        }
    };
}
pub(crate) use op_table;

op_table! {
    /// An exact or correctly rounded function of one element.
    UnaryOp {
        /// `-x`; integers wrap.
        Neg "neg" signed,
        /// `!x`.
        Not "not" bits,
        /// The magnitude; integers wrap.
        Abs "abs" signed,
        /// The square root.
        Sqrt "sqrt" Dtype::is_float,
        /// The greatest whole number not above `x`.
        Floor "floor" Dtype::is_float,
        /// The least whole number not below `x`.
        Ceil "ceil" Dtype::is_float,
        /// The whole part.
        Trunc "trunc" Dtype::is_float,
        /// The nearest whole number, the even one at a tie.
        RoundTiesEven "round_ties_even" Dtype::is_float,
    }
}

op_table! {
    /// A function of two elements of one type, giving that type. Integers wrap.
    BinaryOp {
        /// `x + y`.
        Add "add" number,
        /// `x - y`.
        Sub "sub" number,
        /// `x * y`.
        Mul "mul" number,
        /// `x / y`. Integers truncate, and `x / 0` is 0.
        Div "div" number,
        /// `x % y`, exact and with the sign of `x`. For integers `x % 0` is `x`.
        Rem "rem" number,
        /// The lesser. NaN is skipped, and -0 is less than +0.
        Min "min" any,
        /// The greater. NaN is skipped, and -0 is less than +0.
        Max "max" any,
        /// `x & y`.
        And "and" bits,
        /// `x | y`.
        Or "or" bits,
        /// `x ^ y`.
        Xor "xor" bits,
        /// `x << y`, with `y` taken modulo the width.
        Shl "shl" Dtype::is_int,
        /// `x >> y`, with `y` taken modulo the width; arithmetic for signed types.
        Shr "shr" Dtype::is_int,
        /// `x - y`, or 0 where `y` is greater.
        SaturatingSub "saturating_sub" unsigned,
    }
}

impl BinaryOp {
    /// Whether the operands can be swapped.
    pub fn is_commutative(self) -> bool {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Xor};
        matches!(self, Add | Mul | Min | Max | And | Or | Xor)
    }
}

op_table! {
    /// A comparison of two elements of one type. With a NaN, only `Ne` holds.
    CompareOp {
        /// `x == y`.
        Eq "eq" any,
        /// `x != y`.
        Ne "ne" any,
        /// `x < y`.
        Lt "lt" any,
        /// `x <= y`.
        Le "le" any,
        /// `x > y`.
        Gt "gt" any,
        /// `x >= y`.
        Ge "ge" any,
    }
}

op_table! {
    /// How a reduction combines elements, in any order.
    ReduceOp {
        /// The sum.
        Sum "reduce_sum" number,
        /// The product.
        Product "reduce_product" number,
        /// The least; for `bool`, all. NaN is skipped, so only NaNs give the identity.
        Min "reduce_min" any,
        /// The greatest; for `bool`, any. NaN is skipped, so only NaNs give the identity.
        Max "reduce_max" any,
    }
}

impl ReduceOp {
    /// The op that combines two partial results.
    pub fn combiner(self) -> BinaryOp {
        match self {
            ReduceOp::Sum => BinaryOp::Add,
            ReduceOp::Product => BinaryOp::Mul,
            ReduceOp::Min => BinaryOp::Min,
            ReduceOp::Max => BinaryOp::Max,
        }
    }

    /// The result when there is nothing to count.
    pub fn identity(self, dtype: Dtype) -> Scalar {
        let (least, greatest) = dtype.int_range();
        match self {
            ReduceOp::Sum => Scalar::from_int(dtype, 0),
            ReduceOp::Product => Scalar::from_int(dtype, 1),
            ReduceOp::Min if dtype.is_float() => Scalar::from_f64(dtype, f64::INFINITY),
            ReduceOp::Max if dtype.is_float() => Scalar::from_f64(dtype, f64::NEG_INFINITY),
            ReduceOp::Min => Scalar::from_int(dtype, greatest),
            ReduceOp::Max => Scalar::from_int(dtype, least),
        }
    }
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
    /// `[x]`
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
    /// `[a, b, acc]`: `acc + a b` for shapes `[M, K]`, `[K, N]` and `[M, N]`, worked in the
    /// accumulator's type, which is [`Dtype::accumulator`] of the operands'.
    Mma,

    /// `[window..]`: reads a [`Window`] of a tensor. Lanes out of bounds hold zero, and are padding.
    Load(ParamId, Shape),
    /// `[window.., x]`: writes the lanes of `x` that are in the [`Window`]'s bounds.
    Store(ParamId),
    /// `[x, fill]`: `x` with its padding replaced. The padding pass removes it.
    Fill,
    /// `[x]`: which lanes of `x` are not padding. The padding pass removes it.
    Valid,

    /// `[condition]`, a scalar: the yields of the first region if it is true, else the second's.
    If,
    /// `[start, end, initial..]`: runs its region for each integer of `start..end`. The region takes
    /// that integer and the carried values, and yields their next values; the results are their last.
    For,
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
    /// It writes this tensor.
    Writes(ParamId),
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
            OpKind::Mma => "mma",
            OpKind::Load(..) => "load",
            OpKind::Store(_) => "store",
            OpKind::Fill => "fill",
            OpKind::Valid => "valid",
            OpKind::If => "if",
            OpKind::For => "for",
            OpKind::Map => "map",
        }
    }

    /// What it does besides computing its results.
    pub fn effect(self) -> Effect {
        match self {
            OpKind::Load(tensor, _) => Effect::Reads(tensor),
            OpKind::Store(tensor) => Effect::Writes(tensor),
            OpKind::If | OpKind::For | OpKind::Map => Effect::Regions,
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
