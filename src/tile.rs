//! The two kinds of value in a kernel. A [`Tile`] is known at run time, and any other Rust value at
//! compile time. A compile-time element turns into a tile wherever one is wanted; never the reverse.

use std::marker::PhantomData;

use tile_ir::{OpKind, Scalar};

use crate::parts::assemble;
use crate::trace::{self, Handle};
use crate::{Element, Lane, Primitive};

/// An array of `T` that one block computes with. A run-time scalar is a tile with no axes.
///
/// Its [shape](crate::Tiles::shape) is fixed when the kernel is compiled. Operators, comparisons and most
/// methods work lane by lane, and broadcast as in NumPy.
#[derive(Clone, Copy)]
#[must_use = "an operation on a tile gives a new tile, and changes nothing"]
pub struct Tile<T: Lane> {
    pub(crate) handle: T::Parts,
    /// The kernel being traced belongs to one thread.
    element: PhantomData<(T, *const ())>,
}

impl<T: Lane> Tile<T> {
    pub(crate) fn new(handle: T::Parts) -> Tile<T> {
        Tile { handle, element: PhantomData }
    }
}

impl<T: Primitive> Tile<T> {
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
pub trait IntoTile<T: Element> {
    /// It, as a tile, or as a tile for each field.
    fn into_tile(self) -> T::Tiles;
}

#[diagnostic::do_not_recommend]
impl<T: Lane> IntoTile<T> for Tile<T> {
    fn into_tile(self) -> Tile<T> {
        self
    }
}

/// So that `sum += x` holds for the items of `tiles.iter()`, as it does for Rust's numbers.
#[diagnostic::do_not_recommend]
impl<T: Lane> IntoTile<T> for &Tile<T> {
    fn into_tile(self) -> Tile<T> {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Lane> IntoTile<T> for T {
    fn into_tile(self) -> Tile<T> {
        assemble(tile_runtime::scalars_of(&self).into_iter().map(constant))
    }
}

pub(crate) fn constant(value: Scalar) -> Handle {
    trace::emit(OpKind::Constant(value), &[])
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
