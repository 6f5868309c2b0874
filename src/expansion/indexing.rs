//! Indexing an array with a run-time value, which compares the index with each position.

use std::ops::{Deref, DerefMut, Index, IndexMut};

use tile_ir::{CompareOp, OpKind};

use super::probe::Probe;
use crate::parts::zip_parts;
use crate::trace::flatten::{Flatten, zeroed};
use crate::{Element, KernelTensor, Lane, RunTime, Tile, trace};

/// `a` where `index` is `position`, and `b` elsewhere.
fn pick<T: Flatten>(index: Tile<usize>, position: usize, a: T, b: T) -> T {
    let mask = index.compare(CompareOp::Eq, position).handle;
    zip_parts(a, b, |a, b| trace::emit(OpKind::Select, &[mask, a, b]))
}

fn read<T: RunTime + Clone>(items: &[T], index: Tile<usize>) -> T::Traced {
    let traced = |item: &T| item.clone().into_run_time();
    let beyond = zeroed(traced(items.first().expect("an empty array has nothing to index")));
    items.iter().enumerate().fold(beyond, |rest, (at, item)| pick(index, at, traced(item), rest))
}

/// An index past the end gives zero.
#[diagnostic::do_not_recommend]
impl<T: RunTime + Clone> Index<Tile<usize>> for [T] {
    type Output = T::Traced;

    fn index(&self, index: Tile<usize>) -> &T::Traced {
        // `Index` must give a reference. These few bytes are made once for each traced kernel, and
        // that is itself kept until the process ends.
        Box::leak(Box::new(read(self, index)))
    }
}

/// What can index an array of `T` on the left of an assignment.
#[diagnostic::on_unimplemented(
    message = "cannot assign to an array of `{T}` at an index that is `{Self}`",
    note = "an index is a `usize`; if it is known only at run time, the array must be a run-time `let mut`"
)]
pub trait Position<T> {
    /// The item.
    fn slot(self, items: &mut [T]) -> impl DerefMut<Target = T>;
}

#[diagnostic::do_not_recommend]
impl<T> Position<T> for usize {
    fn slot(self, items: &mut [T]) -> impl DerefMut<Target = T> {
        &mut items[self]
    }
}

#[diagnostic::do_not_recommend]
impl<T: Flatten + RunTime<Traced = T> + Clone> Position<T> for Tile<usize> {
    fn slot(self, items: &mut [T]) -> impl DerefMut<Target = T> {
        Slot { value: read(items, self), index: self, items }
    }
}

/// A copy of the item at a run-time index, which is written back when it is dropped.
struct Slot<'a, T: Flatten + Clone> {
    value: T,
    index: Tile<usize>,
    items: &'a mut [T],
}

impl<T: Flatten + Clone> Deref for Slot<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Flatten + Clone> DerefMut for Slot<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Flatten + Clone> Drop for Slot<'_, T> {
    fn drop(&mut self) {
        for (at, item) in self.items.iter_mut().enumerate() {
            *item = pick(self.index, at, self.value.clone(), item.clone());
        }
    }
}

/// Nothing has these traits. They word the errors for `tile[i]` and `tensor[i]`.
macro_rules! not_indexed {
    ($($(#[$doc:meta])* $name:ident [$($generics:tt)*] $ty:ty => $output:ty;)*) => {$(
        $(#[$doc])*
        pub trait $name {
            /// There is no such index.
            fn impossible(self) -> !;
        }

        #[doc(hidden)]
        impl<I: $name, $($generics)*> Index<I> for $ty {
            type Output = $output;

            fn index(&self, index: I) -> &$output {
                index.impossible()
            }
        }

        #[doc(hidden)]
        impl<I: $name, $($generics)*> IndexMut<I> for $ty {
            fn index_mut(&mut self, index: I) -> &mut $output {
                index.impossible()
            }
        }
    )*};
}

not_indexed! {
    /// What could index a tile.
    #[diagnostic::on_unimplemented(
        message = "a tile cannot be indexed",
        label = "its lanes are spread over the threads of a block",
        note = "read lanes with `slice_axis` or `take`, and change them with `select(mask, new, old)`"
    )]
    TileIndex [T: Lane] Tile<T> => Tile<T>;
    /// What could index a tensor.
    #[diagnostic::on_unimplemented(
        message = "a tensor cannot be indexed in a kernel",
        label = "memory is reached through methods",
        note = "use `load` and `store` for tiles, or `gather` and `scatter` for single elements"
    )]
    TensorIndex [T: Element, const N: usize] KernelTensor<T, N> => T::Tiles;
}

/// Nothing has this trait either. It words the error for `for lane in tile`.
#[diagnostic::on_unimplemented(
    message = "a `for` cannot go through a tile",
    label = "its lanes are spread over the threads of a block",
    note = "work on each lane with `x.map(|lane| ..)`, or combine them, as with `sum_axis` or `fold_axis`"
)]
pub trait LaneByLane {}

impl<T: Lane> Probe<Tile<T>, 0> {
    /// Does not compile.
    pub fn items(&self, _: impl LaneByLane) -> [Tile<T>; 0] {
        []
    }
}

impl<U> Probe<U, 3> {
    /// What a `for` goes through.
    pub fn items(&self, items: U) -> U {
        items
    }
}
