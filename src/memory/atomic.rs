//! Atomic updates, which blocks can make to one element without racing.

use std::marker::PhantomData;

pub use tile_ir::Ordering;
use tile_ir::{AtomicOp, OpKind};

use super::KernelTensor;
use super::indexed::Chosen;
use crate::expansion::probe::HasElement;
use crate::parts::assemble;
use crate::{Bitwise, IntoTile, Number, Primitive, Tile};

/// Elements that are about to be updated: what [`KernelTensor::atomic`] gives.
///
/// Lanes take their turns in any order, and each update gives the value that it found. Padding, a
/// masked lane and an index outside the tensor change nothing, and give zero.
#[must_use = "nothing is updated until a method such as `fetch_add` is called"]
pub struct Atomics<'a, T> {
    chosen: Chosen<'a>,
    ordering: Ordering,
    element: PhantomData<T>,
}

impl<T: Primitive> Atomics<'_, T> {
    /// Leaves out the lanes where `mask` is false.
    pub fn mask(self, mask: impl IntoTile<bool>) -> Self {
        Atomics { chosen: self.chosen.only(mask), ..self }
    }

    /// Orders the whole block's other accesses around the update. The default is `Relaxed`.
    pub fn ordering(self, ordering: Ordering) -> Self {
        Atomics { ordering, ..self }
    }

    fn update<const K: usize>(&self, op: AtomicOp, operands: [Tile<T>; K]) -> Tile<T> {
        let kind = |tensor| OpKind::Atomic(tensor, op, self.ordering);
        assemble(self.chosen.access(kind, &operands.map(|operand| vec![operand.handle])))
    }
}

impl<T: Primitive, const N: usize> KernelTensor<T, N> {
    /// Chooses elements as [`scatter`](Self::scatter) does, for an update with a mask or an ordering:
    /// `x.atomic([i]).mask(keep).ordering(Ordering::Release).fetch_add(1)`.
    pub fn atomic(&mut self, indices: [impl IntoTile<usize>; N]) -> Atomics<'_, T> {
        Atomics { chosen: self.choose(indices), ordering: Ordering::Relaxed, element: PhantomData }
    }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $bound:ident $op:ident $method:ident $shorthand:ident($($operand:ident),*);)*) => {$(
        impl<T: $bound> Atomics<'_, T> {
            $(#[$doc])*
            pub fn $method(&self, $($operand: impl IntoTile<T>),*) -> Tile<T> {
                self.update(AtomicOp::$op, [$($operand.into_tile()),*])
            }
        }

        impl<T: $bound, const N: usize> KernelTensor<T, N> {
            $(#[$doc])*
            ///
            #[doc = concat!("This is [`Atomics::", stringify!($method), "`] with no mask or ordering.")]
            pub fn $shorthand(&mut self, indices: [impl IntoTile<usize>; N], $($operand: impl IntoTile<T>),*) -> Tile<T> {
                self.atomic(indices).$method($($operand),*)
            }
        }
    )*};
}

updates! {
    /// Adds `values` atomically, and gives the old values.
    Number Add fetch_add atomic_add(values);
    /// Keeps the lesser atomically, as [`Tile::min`] has it, and gives the old values.
    Number Min fetch_min atomic_min(values);
    /// Keeps the greater atomically, as [`Tile::max`] has it, and gives the old values.
    Number Max fetch_max atomic_max(values);
    /// Applies `&` atomically, and gives the old values.
    Bitwise And fetch_and atomic_and(values);
    /// Applies `|` atomically, and gives the old values.
    Bitwise Or fetch_or atomic_or(values);
    /// Applies `^` atomically, and gives the old values.
    Bitwise Xor fetch_xor atomic_xor(values);
    /// Writes `values` atomically, and gives the old values.
    Primitive Exchange swap atomic_swap(values);
    /// Writes `new` atomically where the element has the bits of `current`, and gives the old values.
    Primitive CompareExchange compare_exchange atomic_compare_exchange(current, new);
}

impl<T: Primitive> HasElement for Atomics<'_, T> {
    type Element = T;
}
