//! What can be done to a tile of any element: each field of a compound one is treated alike.

use std::ops::RangeBounds;

use tile_ir::{BinaryOp, OpKind, Shape};

use crate::parts::{apply, known_shape, or_poison, parts, zip_parts};
use crate::shape::permutation;
use crate::trace::flatten::Flatten;
use crate::{
    CompileTime, Element, IntoShape, IntoTile, RunTime, Tile, TileShape, rearrange, scan, trace,
};

/// A [`Tile`], or a tuple, an array or a struct of tiles: what some [`Element`] loads as.
///
/// The fields of a compound first broadcast to one shape.
#[diagnostic::on_unimplemented(
    message = "this needs a tile, or a tuple or a struct of tiles, not `{Self}`",
    note = "`scalar(x)` and `full(shape, x)` make tiles from a constant"
)]
pub trait Tiles: Flatten + Copy + RunTime<Traced = Self> {
    /// What each lane holds.
    type Element: Element<Tiles = Self>;

    /// Its extents.
    fn shape(self) -> TileShape {
        TileShape::new(known_shape(self))
    }

    /// The same lanes in row-major order, with another shape.
    fn reshape(self, shape: impl IntoShape) -> Self {
        apply(self, shape.into_shape().map(OpKind::Reshape))
    }

    /// This tile repeated along its axes of extent 1, and along new axes in front.
    fn broadcast(self, shape: impl IntoShape) -> Self {
        apply(self, shape.into_shape().map(OpKind::Broadcast))
    }

    /// This tile with its axes in reverse order.
    fn transpose(self) -> Self {
        let reversed = |shape: Shape| permutation(&(0..shape.rank()).rev().collect::<Vec<_>>());
        apply(self, known_shape(self).and_then(reversed).map(OpKind::Permute))
    }

    /// The tile whose axis `i` is this one's axis `order[i]`.
    fn permute<const N: usize>(self, order: [usize; N]) -> Self {
        apply(self, permutation(&order).map(OpKind::Permute))
    }

    /// This tile with a new axis of extent 1 at `axis`.
    #[doc(alias("unsqueeze", "expand_dims"))]
    fn insert_axis(self, axis: impl CompileTime<usize>) -> Self {
        or_poison(|| rearrange::insert_axis(self, axis.into_constant()))
    }

    /// This tile without `axis`, whose extent must be 1, as it is after a reduction.
    #[doc(alias("squeeze"))]
    fn remove_axis(self, axis: impl CompileTime<usize>) -> Self {
        or_poison(|| rearrange::remove_axis(self, axis.into_constant()))
    }

    /// The lanes at `index` along `axis`, without that axis.
    fn index_axis(self, axis: impl CompileTime<usize>, index: impl CompileTime<usize>) -> Self {
        or_poison(|| rearrange::index_axis(self, axis.into_constant(), index.into_constant()))
    }

    /// The lanes in `range` along `axis`.
    fn slice_axis(self, axis: impl CompileTime<usize>, range: impl RangeBounds<usize>) -> Self {
        or_poison(|| rearrange::slice(self, axis.into_constant(), range))
    }

    /// The lanes before `index` along `axis`, and the rest.
    fn split_at(
        self,
        axis: impl CompileTime<usize>,
        index: impl CompileTime<usize>,
    ) -> (Self, Self) {
        or_poison(|| rearrange::split_at(self, axis.into_constant(), index.into_constant()))
    }

    /// `N` equal pieces along `axis`: `let [left, right] = x.split(1);`.
    fn split<const N: usize>(self, axis: impl CompileTime<usize>) -> [Self; N] {
        or_poison(|| rearrange::split(self, axis.into_constant()))
    }

    /// This tile backwards along `axis`.
    fn flip(self, axis: impl CompileTime<usize>) -> Self {
        or_poison(|| rearrange::flip(self, axis.into_constant()))
    }

    /// Moves each lane `by` places up `axis`, or down if that is negative. `fill` enters behind.
    fn shift(
        self,
        axis: impl CompileTime<usize>,
        by: impl CompileTime<isize>,
        fill: impl IntoTile<Self::Element>,
    ) -> Self {
        let fill = fill.into_tile();
        or_poison(|| rearrange::shift(self, axis.into_constant(), by.into_constant(), fill))
    }

    /// Like [`shift`](Self::shift), but lanes that leave at one end enter at the other.
    fn roll(self, axis: impl CompileTime<usize>, by: impl CompileTime<isize>) -> Self {
        or_poison(|| rearrange::roll(self, axis.into_constant(), by.into_constant()))
    }

    /// The lanes at these row-major `positions`, in their shape. One past the end gives zero.
    fn take(self, positions: impl IntoTile<usize>) -> Self {
        or_poison(|| rearrange::take(self, positions.into_tile()))
    }

    /// For each of `indices`, the lane with that index along `axis` and its own place along the
    /// other axes, on which the two broadcast. An index past the end gives zero.
    fn take_along_axis(self, axis: impl CompileTime<usize>, indices: impl IntoTile<usize>) -> Self {
        or_poison(|| rearrange::take_along_axis(self, axis.into_constant(), indices.into_tile()))
    }

    /// Combines the lanes along `axis`, which stays with extent 1. Padding counts as `identity`.
    ///
    /// `combine` takes the scalars of a run of lanes and of the run that follows it. It must be
    /// associative, and `identity` must change nothing on either side.
    fn fold_axis<R: IntoTile<Self::Element>>(
        self,
        axis: impl CompileTime<usize>,
        identity: impl IntoTile<Self::Element>,
        combine: impl Fn(Self, Self) -> R,
    ) -> Self {
        scan::combine_along(self, OpKind::Fold(axis.into_constant()), identity, combine)
    }

    /// Each lane combined with all before it along `axis`, as [`fold_axis`](Self::fold_axis) would.
    fn scan_axis<R: IntoTile<Self::Element>>(
        self,
        axis: impl CompileTime<usize>,
        identity: impl IntoTile<Self::Element>,
        combine: impl Fn(Self, Self) -> R,
    ) -> Self {
        scan::combine_along(self, OpKind::Scan(axis.into_constant(), false), identity, combine)
    }

    /// [`scan_axis`](Self::scan_axis) from the far end: `combine` takes the higher lanes first.
    fn rscan_axis<R: IntoTile<Self::Element>>(
        self,
        axis: impl CompileTime<usize>,
        identity: impl IntoTile<Self::Element>,
        combine: impl Fn(Self, Self) -> R,
    ) -> Self {
        scan::combine_along(self, OpKind::Scan(axis.into_constant(), true), identity, combine)
    }

    /// How many lanes along `axis` are not padding. The axis stays, with extent 1.
    fn count_axis(self, axis: impl CompileTime<usize>) -> Tile<usize> {
        self.valid().cast::<u32>().sum_axis(axis).cast()
    }

    /// How many lanes are not padding, as a scalar.
    fn count(self) -> Tile<usize> {
        self.valid().cast::<u32>().sum().cast()
    }

    /// This tile with `value` in place of its padding, which then counts as data.
    fn fill(self, value: impl IntoTile<Self::Element>) -> Self {
        zip_parts(self, value.into_tile(), |x, value| trace::emit(OpKind::Fill, &[x, value]))
    }

    /// Which lanes are not padding.
    fn valid(self) -> Tile<bool> {
        let each = parts(self).into_iter().map(|x| Tile::emit(OpKind::Valid, &[x]));
        each.reduce(|a, b| a.binary(BinaryOp::And, b)).expect("an element has a field")
    }
}
