//! Operations that combine lanes along an axis. All of them skip padding.

use tile_ir::{CompareOp, OpKind, ReduceOp};

use crate::tiles::known_shape;
use crate::trace::Handle;
use crate::{CompileTime, IntoTile, Number, Primitive, Tile, Tiles, arange, select};

/// `acc + a b` for shapes `[M, K]`, `[K, N]` and `[M, N]`, worked in the accumulator's type.
///
/// A scalar accumulator stands for every lane.
pub fn mma<T: Number>(a: Tile<T>, b: Tile<T>, acc: impl IntoTile<T::Acc>) -> Tile<T::Acc> {
    let mut acc = acc.into_tile();
    let shapes = [known_shape(a), known_shape(b), known_shape(acc)];
    if let [Some(&[m, _]), Some(&[_, n]), Some(&[])] = shapes.each_ref().map(Option::as_deref) {
        acc = acc.broadcast([m, n]);
    }
    Tile::emit(OpKind::Mma(tile_ir::Precision::Full), &[a.handle, b.handle, acc.handle])
}

impl<T: Number> Tile<T> {
    /// The sum along `axis`. The axis stays, with extent 1.
    pub fn sum_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Sum, axis.into_constant())
    }

    /// The product along `axis`. The axis stays, with extent 1.
    pub fn product_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.reduce(ReduceOp::Product, axis.into_constant())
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

    fn reduce(self, op: ReduceOp, axis: usize) -> Tile<T> {
        Tile::emit(OpKind::Reduce(op, axis), &[self.handle])
    }

    fn reduce_all(self, op: ReduceOp) -> Tile<T> {
        let rank = known_shape(self).map_or(0, |shape| shape.rank());
        (0..rank).rev().fold(self, |tile, axis| tile.reduce(op, axis)).reshape([])
    }

    /// Indices are `u32` until the end: every tile's fit, and a GPU reduces them twice as fast.
    fn position(self, op: ReduceOp, axis: usize) -> Tile<usize> {
        let best = self.reduce(op, axis);
        let (Some(shape), Some(_)) = (known_shape(self), known_shape(best)) else {
            return Tile::new(Handle::POISON);
        };
        let along = tile_ir::Shape::SCALAR.with_rank(shape.rank()).with_extent(axis, shape[axis]);
        let indices = arange(shape[axis]).cast::<u32>();
        let indices = Tile::<u32>::emit(OpKind::Reshape(along), &[indices.handle]);
        let found: Tile<u32> = select(self.compare(CompareOp::Eq, best), indices, u32::MAX);
        let first = found.reduce(ReduceOp::Min, axis);
        select::<u32>(first.compare(CompareOp::Eq, u32::MAX), 0, first).cast()
    }
}
