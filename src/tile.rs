//! The two kinds of value in a kernel. A [`Tile`] is known at run time, and any other Rust value at
//! compile time. A compile-time element turns into a tile wherever one is wanted; never the reverse.

use std::marker::PhantomData;

use tile_ir::OpKind;

use crate::Element;
use crate::trace::{self, Handle};

/// An array of `T` that one block computes with. A run-time scalar is a tile with no axes.
///
/// Its [shape](Tile::shape) is fixed when the kernel is compiled. Operators, comparisons and most
/// methods work lane by lane, and broadcast as in NumPy.
#[derive(Clone, Copy, Debug)]
#[must_use = "an operation on a tile gives a new tile, and changes nothing"]
pub struct Tile<T> {
    pub(crate) handle: Handle,
    /// The kernel being traced belongs to one thread.
    element: PhantomData<(T, *const ())>,
}

impl<T> Tile<T> {
    pub(crate) fn new(handle: Handle) -> Tile<T> {
        Tile { handle, element: PhantomData }
    }

    /// The result of an op.
    pub(crate) fn emit(kind: OpKind, operands: &[Handle]) -> Tile<T> {
        Tile::new(trace::emit(kind, operands))
    }
}

/// A tile of `T`, or a compile-time `T`.
#[diagnostic::on_unimplemented(
    message = "expected `{T}` or a tile of `{T}`, found `{Self}`",
    label = "the elements here must be `{T}`",
    note = "nothing converts implicitly: write `.cast::<{T}>()` after a tile, `as {T}` after a scalar, and a float literal with a point"
)]
pub trait IntoTile<T> {
    /// It, as a tile.
    fn into_tile(self) -> Tile<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> IntoTile<T> for Tile<T> {
    fn into_tile(self) -> Tile<T> {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> IntoTile<T> for T {
    fn into_tile(self) -> Tile<T> {
        Tile::emit(OpKind::Constant(self.to_scalar()), &[])
    }
}

/// A `T` that is known when the kernel is compiled.
#[diagnostic::on_unimplemented(
    message = "this must be a `{T}` that is known at compile time, but it is `{Self}`",
    label = "not a compile-time `{T}`",
    note = "a `Tile` is known only at run time, as is each scalar parameter and result that is not marked `#[constant]`",
    note = "use a literal, a const generic, a `#[constant]` parameter, or something computed from those"
)]
pub trait CompileTime<T> {
    /// The value.
    fn into_constant(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T> CompileTime<T> for T {
    fn into_constant(self) -> T {
        self
    }
}
