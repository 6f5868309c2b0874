//! Comparisons. Rust's must give `bool`, so the macros call these, which give a mask for a tile.

use tile_ir::CompareOp;

use crate::{IntoTile, Primitive, Tile};

macro_rules! comparisons {
    ($(#[$doc:meta])* $name:ident $std:ident $($method:ident $op:ident)*) => {
        $(#[$doc])*
        #[diagnostic::on_unimplemented(
            message = "cannot compare `{Self}` with `{R}`",
            label = "the two sides must have one element type",
            note = "nothing converts implicitly: write `.cast::<T>()` after a tile, `as T` after a scalar, and a float literal with a point"
        )]
        pub trait $name<R> {
            /// `bool`, or a mask.
            type Output;

            /// Compares the two.
            fn apply(&self, op: CompareOp, other: &R) -> Self::Output;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $std> $name<T> for T {
            type Output = bool;

            fn apply(&self, op: CompareOp, other: &T) -> bool {
                $(op == CompareOp::$op && $std::$method(self, other))||*
            }
        }

        comparisons!($name [Tile<T>, Tile<T>] [Tile<T>, T] [T, Tile<T>]);

    };
    ($name:ident $([$left:ty, $right:ty])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Primitive> $name<$right> for $left {
            type Output = Tile<bool>;

            fn apply(&self, op: CompareOp, other: &$right) -> Tile<bool> {
                IntoTile::<T>::into_tile(*self).compare(op, *other)
            }
        }
    )*};
}

comparisons! {
    /// `==` and `!=`.
    Equality PartialEq eq Eq ne Ne
}

comparisons! {
    /// `<`, `<=`, `>` and `>=`.
    Order PartialOrd lt Lt le Le gt Gt ge Ge
}

/// `left == right`.
pub fn eq<L: Equality<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Eq, right)
}

/// `left != right`.
pub fn ne<L: Equality<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Ne, right)
}

/// `left < right`.
pub fn lt<L: Order<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Lt, right)
}

/// `left <= right`.
pub fn le<L: Order<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Le, right)
}

/// `left > right`.
pub fn gt<L: Order<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Gt, right)
}

/// `left >= right`.
pub fn ge<L: Order<R, Output = O>, R, O>(left: &L, right: &R) -> O {
    left.apply(CompareOp::Ge, right)
}
