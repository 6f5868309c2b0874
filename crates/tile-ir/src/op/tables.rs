//! The families of ops: each member's name, meaning and element types.

use crate::{Dtype, Scalar};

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
                match self { $($table::$variant => ($accepts)(dtype)),* }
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
        /// How many bits are set.
        CountOnes "count_ones" Dtype::is_int,
        /// How many of the highest bits are clear.
        LeadingZeros "leading_zeros" Dtype::is_int,
        /// The bits in the opposite order.
        ReverseBits "reverse_bits" Dtype::is_int,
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

op_table! {
    /// What an atomic update makes of an element `old`, given its operands.
    AtomicOp {
        /// `old + x`.
        Add "atomic_add" number,
        /// The lesser of `old` and `x`, as [`BinaryOp::Min`] has it.
        Min "atomic_min" number,
        /// The greater of `old` and `x`, as [`BinaryOp::Max`] has it.
        Max "atomic_max" number,
        /// `old & x`.
        And "atomic_and" bits,
        /// `old | x`.
        Or "atomic_or" bits,
        /// `old ^ x`.
        Xor "atomic_xor" bits,
        /// `x`.
        Exchange "atomic_exchange" any,
        /// `y` if `old` has the bits of `x`, else `old`.
        CompareExchange "atomic_compare_exchange" any,
    }
}

impl AtomicOp {
    /// The op that combines `old` and `x`, unless this is an exchange.
    pub fn combiner(self) -> Option<BinaryOp> {
        Some(match self {
            AtomicOp::Add => BinaryOp::Add,
            AtomicOp::Min => BinaryOp::Min,
            AtomicOp::Max => BinaryOp::Max,
            AtomicOp::And => BinaryOp::And,
            AtomicOp::Or => BinaryOp::Or,
            AtomicOp::Xor => BinaryOp::Xor,
            AtomicOp::Exchange | AtomicOp::CompareExchange => return None,
        })
    }
}

op_table! {
    /// What an atomic update tells other blocks of the whole block's other memory operations.
    Ordering {
        /// Nothing.
        Relaxed "relaxed" any,
        /// Later ones see what came before a release whose result this update reads.
        Acquire "acquire" any,
        /// Earlier ones are seen by whoever acquires this update's result.
        Release "release" any,
        /// Both.
        AcqRel "acq_rel" any,
    }
}

op_table! {
    /// How `mma` treats its operands.
    Precision {
        /// As they are.
        Full "mma" number,
        /// Each `f32` is first rounded to 10 bits of fraction: see [`Scalar::to_tf32`].
        Tf32 "mma_tf32" |dtype| dtype == Dtype::F32,
    }
}
