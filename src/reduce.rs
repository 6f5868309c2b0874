//! Operations that combine lanes along an axis. All of them skip padding.

use tile_ir::{CompareOp, OpKind, ReduceOp};

use crate::create::indices_along;
use crate::parts::{known_shape, or_poison};
use crate::{CompileTime, Complex, Float, Number, Primitive, Tile, Tiles, arange, select};

impl<T: Number> Tile<T> {
    /// The sum along `axis`. The axis stays, with extent 1.
    pub fn sum_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Sum, axis.into_constant())
    }

    /// The product along `axis`. The axis stays, with extent 1.
    pub fn product_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Product, axis.into_constant())
    }

    /// The sum of all lanes, as a scalar.
    pub fn sum(self) -> Self {
        self.reduce_all(ReduceOp::Sum)
    }

    /// The product of all lanes, as a scalar.
    pub fn product(self) -> Self {
        self.reduce_all(ReduceOp::Product)
    }
}

impl<T: Float> Tile<T> {
    /// The mean along `axis`, or NaN if nothing counts. The axis stays, with extent 1.
    pub fn mean_axis(self, axis: impl CompileTime<usize>) -> Self {
        let axis = axis.into_constant();
        let sum = self.cast::<T::Acc>().sum_axis(axis);
        or_poison(|| known_shape(sum).map(|_| (sum / self.count_axis(axis).cast()).cast()))
    }

    /// The mean of all lanes, as a scalar, or NaN if nothing counts.
    pub fn mean(self) -> Self {
        (self.cast::<T::Acc>().sum() / self.count().cast()).cast()
    }
}

impl<T: Number> Tile<Complex<T>> {
    /// The sum along `axis`. The axis stays, with extent 1.
    pub fn sum_axis(self, axis: impl CompileTime<usize>) -> Self {
        let axis = axis.into_constant();
        self.each(|part| part.sum_axis(axis))
    }

    /// The sum of all lanes, as a scalar.
    pub fn sum(self) -> Self {
        self.each(Tile::<T>::sum)
    }
}

impl Tile<bool> {
    /// Whether any lane along `axis` is true. The axis stays, with extent 1.
    pub fn any_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Max, axis.into_constant())
    }

    /// Whether every lane along `axis` is true. The axis stays, with extent 1.
    pub fn all_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Min, axis.into_constant())
    }

    /// Whether any lane is true, as a scalar.
    pub fn any(self) -> Tile<bool> {
        self.reduce_all(ReduceOp::Max)
    }

    /// Whether every lane is true, as a scalar.
    pub fn all(self) -> Tile<bool> {
        self.reduce_all(ReduceOp::Min)
    }
}

impl<T: Primitive> Tile<T> {
    /// The least along `axis`, skipping NaN. The axis stays, with extent 1.
    pub fn min_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Min, axis.into_constant())
    }

    /// The greatest along `axis`, skipping NaN. The axis stays, with extent 1.
    pub fn max_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Max, axis.into_constant())
    }

    /// The lowest index along `axis` of the least, skipping NaN; 0 if nothing counts.
    ///
    /// The axis stays, with extent 1.
    pub fn argmin_axis(self, axis: impl CompileTime<usize>) -> Tile<usize> {
        self.position(ReduceOp::Min, axis.into_constant())
    }

    /// The lowest index along `axis` of the greatest, skipping NaN; 0 if nothing counts.
    ///
    /// The axis stays, with extent 1.
    pub fn argmax_axis(self, axis: impl CompileTime<usize>) -> Tile<usize> {
        self.position(ReduceOp::Max, axis.into_constant())
    }

    /// The least of all lanes, skipping NaN, as a scalar.
    pub fn reduce_min(self) -> Self {
        self.reduce_all(ReduceOp::Min)
    }

    /// The greatest of all lanes, skipping NaN, as a scalar.
    pub fn reduce_max(self) -> Self {
        self.reduce_all(ReduceOp::Max)
    }

    /// The first row-major position of the least, skipping NaN, as a scalar; 0 if nothing counts.
    pub fn argmin(self) -> Tile<usize> {
        self.flat_position(ReduceOp::Min)
    }

    /// The first row-major position of the greatest, skipping NaN, as a scalar; 0 if nothing counts.
    pub fn argmax(self) -> Tile<usize> {
        self.flat_position(ReduceOp::Max)
    }

    fn reduce(self, op: ReduceOp, axis: usize) -> Tile<T> {
        Tile::emit(OpKind::Reduce(op, axis), &[self.handle])
    }

    fn reduce_all(self, op: ReduceOp) -> Tile<T> {
        if T::DTYPE.is_narrow_float() {
            return self.cast::<f32>().reduce_all(op).cast();
        }
        let rank = known_shape(self).map_or(0, |shape| shape.rank());
        let tile = if rank == 0 { self.reshape([1]) } else { self };
        (0..rank.max(1)).rev().fold(tile, |tile, axis| tile.reduce(op, axis)).reshape([])
    }

    fn position(self, op: ReduceOp, axis: usize) -> Tile<usize> {
        let best = self.reduce(op, axis);
        or_poison(|| {
            let indices = indices_along(known_shape(best).and(known_shape(self))?, axis);
            Some(self.first_equal(best, indices, |found| found.reduce(ReduceOp::Min, axis)))
        })
    }

    fn flat_position(self, op: ReduceOp) -> Tile<usize> {
        or_poison(|| {
            let shape = known_shape(self)?;
            let positions = arange(shape.elements()).reshape(shape);
            Some(self.first_equal(self.reduce_all(op), positions, Tile::reduce_min))
        })
    }

    /// Indices are `u32` until the end: every tile's fit, and a GPU reduces them twice as fast.
    fn first_equal(
        self,
        best: Self,
        indices: Tile<usize>,
        least: impl Fn(Tile<u32>) -> Tile<u32>,
    ) -> Tile<usize> {
        let found = self.compare(CompareOp::Eq, best);
        let first = least(select::<u32>(found, indices.cast::<u32>(), u32::MAX));
        select::<u32>(first.compare(CompareOp::Eq, u32::MAX), 0, first).cast()
    }
}
