//! Rust's operators on tiles, with a compile-time element allowed on either side.

use std::ops;

use half::{bf16, f16};
use tile_ir::check::Expectation;
use tile_ir::{BinaryOp, OpKind, UnaryOp};

use crate::{
    Bitwise, Integer, IntoTile, Number, Primitive, RunTime, Signed, Tile, e4m3, e5m2, trace,
};

impl<T: Primitive> Tile<T> {
    /// What an operator does. Unlike `wrapping_div`, `/` expects a divisor that is not zero.
    fn operator(self, op: BinaryOp, other: impl IntoTile<T>) -> Tile<T> {
        let result = self.binary(op, other);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && T::DTYPE.is_int() {
            trace::with(|tracer| {
                tracer.value(result.handle).map(|_| tracer.builder.expect(Expectation::Divisor))
            });
        }
        result
    }
}

macro_rules! constant_on_the_left {
    ($op:ident $method:ident $row:ident [$($ty:ident)*]) => {$(
        #[diagnostic::do_not_recommend]
        impl ops::$op<Tile<$ty>> for $ty {
            type Output = Tile<$ty>;

            fn $method(self, other: Tile<$ty>) -> Tile<$ty> {
                crate::scalar(self).operator(BinaryOp::$row, other)
            }
        }
    )*};
}

macro_rules! operators {
    ($bound:ident $types:tt $($op:ident $method:ident $assign:ident $assign_method:ident $row:ident,)*) => {$(
        impl<T: $bound, R: IntoTile<T>> ops::$op<R> for Tile<T> {
            type Output = Tile<T>;

            fn $method(self, other: R) -> Tile<T> {
                self.operator(BinaryOp::$row, other)
            }
        }

        impl<T: $bound, R: IntoTile<T>> ops::$assign<R> for Tile<T> {
            fn $assign_method(&mut self, other: R) {
                *self = self.operator(BinaryOp::$row, other);
            }
        }

        constant_on_the_left!($op $method $row $types);
    )*};
}

operators! {
    Number [i8 i16 i32 i64 isize u8 u16 u32 u64 usize e4m3 e5m2 f16 bf16 f32 f64]
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
    Rem rem RemAssign rem_assign Rem,
}

operators! {
    Bitwise [i8 i16 i32 i64 isize u8 u16 u32 u64 usize bool]
    BitAnd bitand BitAndAssign bitand_assign And,
    BitOr bitor BitOrAssign bitor_assign Or,
    BitXor bitxor BitXorAssign bitxor_assign Xor,
}

/// A count of any integer type: a cast keeps its low bits, which are all that a shift reads.
macro_rules! shifts {
    ($op:ident $method:ident $assign:ident $assign_method:ident) => {
        impl<T: Integer, U: Integer, R: RunTime<Traced = Tile<U>>> ops::$op<R> for Tile<T> {
            type Output = Tile<T>;

            fn $method(self, count: R) -> Tile<T> {
                self.binary(BinaryOp::$op, count.into_run_time().cast::<T>())
            }
        }

        impl<T: Integer, U: Integer, R: RunTime<Traced = Tile<U>>> ops::$assign<R> for Tile<T> {
            fn $assign_method(&mut self, count: R) {
                *self = ops::$op::$method(*self, count);
            }
        }

        shifts!($op $method [i8 i16 i32 i64 isize u8 u16 u32 u64 usize]);
    };
    ($op:ident $method:ident [$($ty:ident)*]) => {$(
        #[diagnostic::do_not_recommend]
        impl<U: Integer> ops::$op<Tile<U>> for $ty {
            type Output = Tile<$ty>;

            fn $method(self, count: Tile<U>) -> Tile<$ty> {
                ops::$op::$method(crate::scalar(self), count)
            }
        }
    )*};
}

shifts!(Shl shl ShlAssign shl_assign);
shifts!(Shr shr ShrAssign shr_assign);

impl<T: Signed> ops::Neg for Tile<T> {
    type Output = Tile<T>;

    fn neg(self) -> Tile<T> {
        Tile::emit(OpKind::Unary(UnaryOp::Neg), &[self.handle])
    }
}

impl<T: Bitwise> ops::Not for Tile<T> {
    type Output = Tile<T>;

    fn not(self) -> Tile<T> {
        Tile::emit(OpKind::Unary(UnaryOp::Not), &[self.handle])
    }
}
