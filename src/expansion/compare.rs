//! Comparisons. Rust's must give `bool`, so the macros call these, which give a mask for a tile.

use tile_ir::CompareOp;

use crate::{Element, IntoTile, Tile};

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

        $(
            #[doc = concat!("What `", stringify!($std), "::", stringify!($method), "` is to plain values.")]
            pub fn $method<L: $name<R>, R>(left: &L, right: &R) -> L::Output {
                left.apply(CompareOp::$op, right)
            }
        )*
    };
    ($name:ident $([$left:ty, $right:ty])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element> $name<$right> for $left {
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
