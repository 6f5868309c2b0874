//! Sorts and histograms. The IR sorts unsigned keys, so each number is mapped to a key in its order.

use tile_ir::{CompareOp, Mistake, OpKind};

use crate::create::indices_along;
use crate::parts::{aligned, assemble, known_shape, or_poison, parts};
use crate::shape::{extent_of, mistake};
use crate::{CompileTime, Integer, Number, Tile, Tiles, scalar, select, trace};

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Ascending,
    Descending,
}

/// In either direction, numbers come first, then NaN, then padding. -0 is less than +0, and equal
/// lanes keep their order.
impl<T: Number> Tile<T> {
    /// The lanes along `axis`, least first.
    pub fn sort_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.sorted(Order::Ascending, axis.into_constant())
    }

    /// The lanes along `axis`, greatest first.
    pub fn sort_descending_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.sorted(Order::Descending, axis.into_constant())
    }

    /// The index along `axis` that each lane of [`sort_axis`](Self::sort_axis) comes from.
    pub fn argsort_axis(self, axis: impl CompileTime<usize>) -> Tile<usize> {
        or_poison(|| self.sorted_with_indices(Order::Ascending, axis.into_constant())).1
    }

    /// The same for [`sort_descending_axis`](Self::sort_descending_axis).
    pub fn argsort_descending_axis(self, axis: impl CompileTime<usize>) -> Tile<usize> {
        or_poison(|| self.sorted_with_indices(Order::Descending, axis.into_constant())).1
    }

    /// The `k` greatest lanes along `axis`, greatest first, and their indices.
    pub fn top_k_axis(
        self,
        axis: impl CompileTime<usize>,
        k: impl CompileTime<usize>,
    ) -> (Self, Tile<usize>) {
        let (axis, k) = (axis.into_constant(), k.into_constant());
        or_poison(|| {
            let extent = extent_of(known_shape(self)?, axis)?;
            if !(1..=extent).contains(&k) {
                let message =
                    format!("cannot take the top {k} of the {extent} lanes of axis {axis}");
                return mistake(
                    Mistake::Shape,
                    message,
                    format!("choose a `k` from 1 to {extent}"),
                );
            }
            Some(self.sorted_with_indices(Order::Descending, axis)?.slice_axis(axis, ..k))
        })
    }

    /// Equal keys are equal values, so this needs no indices to be stable.
    fn sorted(self, order: Order, axis: usize) -> Self {
        or_poison(|| Some(Self::of_key(sort(self.key(order), axis)?, order)))
    }

    fn sorted_with_indices(self, order: Order, axis: usize) -> Option<(Self, Tile<usize>)> {
        let shape = known_shape(self)?;
        extent_of(shape, axis)?;
        let (keys, indices) =
            sort((self.key(order), indices_along(shape, axis).cast::<u32>()), axis)?;
        Some((Self::of_key(keys, order), indices.cast()))
    }

    fn key(self, order: Order) -> Tile<T::Bits> {
        let bits = self.to_bits();
        let key = bits ^ Self::flips(bits, order);
        if !T::DTYPE.is_float() {
            return key;
        }
        // In both orders the greatest key is that of a NaN.
        select::<T::Bits>(self.compare(CompareOp::Ne, self), <T::Bits>::MAX, key)
    }

    fn of_key(key: Tile<T::Bits>, order: Order) -> Self {
        let signed = if order == Order::Ascending { !key } else { key };
        (key ^ Self::flips(signed, order)).bitcast()
    }

    /// The bits in which a value and its key differ, given the value's sign in the top of `signed`.
    fn flips(signed: Tile<T::Bits>, order: Order) -> Tile<T::Bits> {
        let (zero, top) = (scalar(<T::Bits>::ZERO), T::DTYPE.bits() - 1);
        let sign = (zero + <T::Bits>::ONE) << top;
        let flips = match T::DTYPE {
            dtype if dtype.is_float() => (zero - (signed >> top)) | sign,
            dtype if dtype.is_signed_int() => sign,
            _ => zero,
        };
        if order == Order::Ascending { flips } else { !flips }
    }
}

fn sort<K: Tiles>(keys: K, axis: usize) -> Option<K> {
    let (keys, _) = aligned(&parts(keys))?;
    trace::with(|tracer| {
        let keys = tracer.values(&keys)?;
        tracer.add(OpKind::Sort(axis), &keys, &[])
    })
    .map(assemble)
}

impl<T: Integer> Tile<T> {
    /// How many lanes equal each of `0..bins`. Other values and padding are not counted.
    pub fn histogram(self, bins: impl CompileTime<usize>) -> Tile<u32> {
        Tile::emit(OpKind::Histogram(bins.into_constant()), &[self.cast::<u64>().handle])
    }
}
