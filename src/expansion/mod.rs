//! What rewritten expressions call. The macros know no types, so each choice that depends on
//! whether a value is a tile is made here, by rustc.

pub mod arguments;
pub mod compare;
pub mod constants;
pub mod indexing;
pub mod patterns;
pub mod probe;
pub mod structs;

use crate::{IntoTile, RunTime, Tile};

/// `value` as a run-time value.
pub fn run_time<V: RunTime>(value: V) -> V::Traced {
    value.into_run_time()
}

/// `value`, whose annotation says that it is a `Traced`, or the same at compile time.
pub fn ascribe<Traced, V: RunTime<Traced = Traced>>(value: V) -> V {
    value
}

/// One entry of an index list.
pub fn index(value: impl IntoTile<usize>) -> Tile<usize> {
    value.into_tile()
}

/// What can be the index of an access.
#[diagnostic::on_unimplemented(
    message = "an index is an array with one entry for each axis, but this is `{Self}`",
    label = "not an array",
    note = "write `[i]` or `[i, j]`; `load` and `store` count whole tiles, and `gather` and `scatter` take tiles of element offsets"
)]
pub trait IndexList: Sized {
    /// The index, which has no type if it is not one.
    type Checked;

    /// The index.
    fn checked(self) -> Self::Checked;
}

#[diagnostic::do_not_recommend]
impl<I, const N: usize> IndexList for [I; N] {
    type Checked = Self;

    fn checked(self) -> Self {
        self
    }
}

/// What a shape can hold.
#[diagnostic::on_unimplemented(
    message = "each extent of a tile must be a `usize` known at compile time, but this is `{Self}`",
    label = "used in a shape",
    note = "a `Tile` is known only at run time, as is the result of a `#[tile_fn]` that is not marked `#[constant]`",
    note = "use a literal, a const generic, a `#[constant]` parameter, or something computed from those"
)]
pub trait Extent {
    /// The extent.
    fn get(self) -> usize;
}

#[diagnostic::do_not_recommend]
impl Extent for usize {
    fn get(self) -> usize {
        self
    }
}

/// What a probe gives for a run-time value whose origin is not known.
pub struct RunTimeValue;

/// Holds for what a probe gives for a compile-time value.
#[diagnostic::on_unimplemented(
    message = "this must be known at compile time, but it is known only at run time",
    label = "a run-time value",
    note = "the result of a `#[tile_fn]` is run-time, unless the function is marked `#[constant]`"
)]
pub trait KnownAtCompileTime: Sized {
    /// Does not compile for a run-time value.
    fn check(self) {}
}

#[diagnostic::do_not_recommend]
impl KnownAtCompileTime for () {}
