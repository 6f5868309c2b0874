//! Keeps compile-time values to the language's meaning, where Rust's own differs.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::{Div, Rem};
use std::rc::Rc;
use std::sync::atomic;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use tile_ir::BinaryOp;

use super::probe::Probe;
use crate::{Integer, Tile};

/// A compile-time integer that can be divided by anything, as a run-time one can.
pub struct Dividend<T>(T);

macro_rules! divisions {
    ($($op:ident $method:ident,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Integer> $op<T> for Dividend<T> {
            type Output = T;

            fn $method(self, divisor: T) -> T {
                T::from_scalar(self.0.to_scalar().binary(BinaryOp::$op, divisor.to_scalar()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Integer> $op<&T> for Dividend<T> {
            type Output = T;

            fn $method(self, divisor: &T) -> T {
                $op::<T>::$method(self, *divisor)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Integer> $op<Tile<T>> for Dividend<T> {
            type Output = Tile<T>;

            fn $method(self, divisor: Tile<T>) -> Tile<T> {
                crate::scalar(self.0).binary(BinaryOp::$op, divisor)
            }
        }
    )*};
}

divisions! {
    Div div,
    Rem rem,
}

/// What changes behind a shared reference, which no borrow could guard in a branch or a loop.
pub trait Interior {}

macro_rules! interior {
    ($([$($generics:tt)*] $($ty:ty),*;)*) => {$(interior!(each [$($generics)*] $($ty,)*);)*};
    (each $generics:tt $($ty:ty,)*) => {$(interior!(one $generics $ty);)*};
    (one [$($generics:tt)*] $ty:ty) => { impl<$($generics)*> Interior for $ty {} };
}

interior! {
    [T] Cell<T>, RefCell<T>, OnceCell<T>, OnceLock<T>, Mutex<T>, RwLock<T>;
    [T: Interior] &T, &mut T, Box<T>, Rc<T>, Arc<T>;
    [] atomic::AtomicBool, atomic::AtomicUsize, atomic::AtomicIsize;
    [] atomic::AtomicU8, atomic::AtomicU16, atomic::AtomicU32, atomic::AtomicU64;
    [] atomic::AtomicI8, atomic::AtomicI16, atomic::AtomicI32, atomic::AtomicI64;
}

/// Nothing has this trait.
#[diagnostic::on_unimplemented(
    message = "interior mutability is not supported in a kernel",
    label = "this would change once, when the kernel is compiled",
    note = "use `let mut`, or `#[constant] let mut` for a compile-time variable"
)]
pub trait NoInteriorMutability {}

impl<T: Integer> Probe<T, 0> {
    /// The left of `/` or `%`.
    pub fn dividend(&self, value: T) -> Dividend<T> {
        Dividend(value)
    }
}

impl<U: Interior> Probe<U, 0> {
    /// Does not compile.
    pub fn refuse_cell(&self, _: impl NoInteriorMutability) {}
}

impl<U> Probe<U, 3> {
    /// The left of `/` or `%`.
    pub fn dividend(&self, value: U) -> U {
        value
    }

    /// Nothing, for an ordinary value.
    pub fn refuse_cell(&self, _: ()) {}
}
