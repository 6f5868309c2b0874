//! Cutting and joining tiles. All of it is made of `Slice`, which gives zero for lanes that its
//! operand lacks, and `Take`. Each function gives `None` once a mistake has been reported.

use std::ops::{Bound, RangeBounds};

use tile_ir::{CompareOp, Lanes, Mistake, OpKind};

use crate::create::indices_along;
use crate::parts::{aligned, apply, assemble, known_shape, or_poison, parts, zip_parts};
use crate::shape::{extent_of, mistake, resized, shape_of};
use crate::{CompileTime, IntoTile, Tile, Tiles, select, trace};

/// The `tiles` one after another along `axis`. Their other extents must be equal.
pub fn concatenate<T: Tiles>(axis: impl CompileTime<usize>, tiles: impl AsRef<[T]>) -> T {
    or_poison(|| join(axis.into_constant(), tiles.as_ref()))
}

/// The `tiles`, which broadcast to one shape, side by side along a new axis at `axis`.
pub fn stack<T: Tiles>(axis: impl CompileTime<usize>, tiles: impl AsRef<[T]>) -> T {
    let (axis, tiles) = (axis.into_constant(), tiles.as_ref());
    or_poison(|| {
        let (_, shape) = aligned(&tiles.iter().flat_map(|&tile| parts(tile)).collect::<Vec<_>>())?;
        let layers = tiles.iter().map(|tile| insert_axis(tile.broadcast(shape), axis));
        join(axis, &layers.collect::<Option<Vec<_>>>()?)
    })
}

/// Joins by halves, so that each lane is moved only a logarithmic number of times.
fn join<T: Tiles>(axis: usize, tiles: &[T]) -> Option<T> {
    let (a, b) = match *tiles {
        [] => {
            return mistake(
                Mistake::Shape,
                "there are no tiles to join".into(),
                "give at least one",
            );
        }
        [only] => return extent(only, axis).map(|_| only),
        _ => tiles.split_at(tiles.len() / 2),
    };
    let (a, b) = (join(axis, a)?, join(axis, b)?);
    let (left, right) = (known_shape(a)?, known_shape(b)?);
    if left.with_extent(axis, 1) != right.with_extent(axis, 1) {
        let message = format!("cannot join shapes {left} and {right} along axis {axis}");
        return mistake(Mistake::Shape, message, "make the extents of every other axis equal");
    }
    let shape = resized(left, axis, left[axis] + right[axis])?;
    let is_left = indices_along(shape, axis).compare(CompareOp::Lt, left[axis]);
    let (a, b) =
        (lanes(a, axis, 0, shape[axis]), lanes(b, axis, -(left[axis] as isize), shape[axis]));
    Some(choose(is_left, a, b))
}

fn choose<T: Tiles>(mask: Tile<bool>, a: T, b: T) -> T {
    zip_parts(a, b, |a, b| trace::emit(OpKind::Select, &[mask.handle, a, b]))
}

fn extent(tile: impl Tiles, axis: usize) -> Option<usize> {
    extent_of(known_shape(tile)?, axis)
}

/// `len` lanes from `start`, which is within a tile's greatest extent of 0.
fn lanes<T: Tiles>(tile: T, axis: usize, start: isize, len: usize) -> T {
    apply(tile, Some(OpKind::Slice(Lanes { axis, start: start as i32, len, reversed: false })))
}

pub(crate) fn insert_axis<T: Tiles>(tile: T, axis: usize) -> Option<T> {
    let shape = known_shape(tile)?;
    let Some((before, after)) = shape.split_at_checked(axis) else {
        let message = format!("cannot put a new axis at {axis} in a tile of shape {shape}");
        return mistake(Mistake::Rank, message, format!("it can go from 0 to {}", shape.rank()));
    };
    Some(tile.reshape(shape_of(&[before, &[1], after].concat())?))
}

pub(crate) fn remove_axis<T: Tiles>(tile: T, axis: usize) -> Option<T> {
    let shape = known_shape(tile)?;
    if extent_of(shape, axis)? != 1 {
        let message = format!("cannot remove axis {axis} of shape {shape}, whose extent is not 1");
        let fix =
            "reduce along it first, as with `sum_axis`, or choose one layer with `index_axis`";
        return mistake(Mistake::Shape, message, fix);
    }
    Some(tile.reshape(shape_of(&[&shape[..axis], &shape[axis + 1..]].concat())?))
}

pub(crate) fn index_axis<T: Tiles>(tile: T, axis: usize, index: usize) -> Option<T> {
    remove_axis(slice(tile, axis, index..=index)?, axis)
}

pub(crate) fn slice<T: Tiles>(tile: T, axis: usize, range: impl RangeBounds<usize>) -> Option<T> {
    let extent = extent(tile, axis)?;
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => extent,
    };
    if start >= end || end > extent {
        let message =
            format!("cannot take lanes {start}..{end} of axis {axis}, which has {extent}");
        return mistake(
            Mistake::Shape,
            message,
            format!("take at least one lane, within 0..{extent}"),
        );
    }
    Some(lanes(tile, axis, start as isize, end - start))
}

pub(crate) fn split_at<T: Tiles>(tile: T, axis: usize, index: usize) -> Option<(T, T)> {
    Some((slice(tile, axis, ..index)?, slice(tile, axis, index..)?))
}

pub(crate) fn split<T: Tiles, const N: usize>(tile: T, axis: usize) -> Option<[T; N]> {
    let extent = extent(tile, axis)?;
    if !extent.is_multiple_of(N) {
        let message =
            format!("cannot split the {extent} lanes of axis {axis} into {N} equal pieces");
        return mistake(Mistake::Shape, message, "`split_at` and `slice_axis` give unequal pieces");
    }
    let len = extent / N;
    Some(std::array::from_fn(|piece| lanes(tile, axis, (piece * len) as isize, len)))
}

pub(crate) fn flip<T: Tiles>(tile: T, axis: usize) -> Option<T> {
    let len = extent(tile, axis)?;
    let backwards = Lanes { axis, start: len as i32 - 1, len, reversed: true };
    Some(apply(tile, Some(OpKind::Slice(backwards))))
}

pub(crate) fn shift<T: Tiles>(tile: T, axis: usize, by: isize, fill: T) -> Option<T> {
    let len = extent(tile, axis)?;
    let by = by.clamp(-(len as isize), len as isize);
    let source = indices_along(known_shape(tile)?, axis) - by as usize;
    Some(choose(source.compare(CompareOp::Lt, len), lanes(tile, axis, -by, len), fill))
}

pub(crate) fn roll<T: Tiles>(tile: T, axis: usize, by: isize) -> Option<T> {
    let len = extent(tile, axis)?;
    let by = by.rem_euclid(len as isize);
    shift(tile, axis, by, lanes(tile, axis, len as isize - by, len))
}

pub(crate) fn take<T: Tiles>(tile: T, positions: Tile<usize>) -> Option<T> {
    let (parts, _) = aligned(&parts(tile))?;
    Some(assemble(
        parts.into_iter().map(|part| trace::emit(OpKind::Take, &[part, positions.handle])),
    ))
}

pub(crate) fn take_along_axis<T: Tiles>(tile: T, axis: usize, indices: Tile<usize>) -> Option<T> {
    let (shape, given, len) = (known_shape(tile)?, known_shape(indices)?, extent(tile, axis)?);
    let others = shape.with_extent(axis, 1);
    if given.rank() > shape.rank() || others.broadcast_extents(given).is_err() {
        let message =
            format!("cannot take along axis {axis} of shape {shape} with indices of shape {given}");
        return mistake(
            Mistake::Shape,
            message,
            "on every other axis, the extents must be equal or 1",
        );
    }
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let line = (0..shape.rank())
        .filter(|&other| other != axis)
        .fold(0.into_tile(), |sum: Tile<usize>, other| {
            sum + indices_along(shape, other) * stride(other)
        });
    let inside = indices.compare(CompareOp::Lt, len);
    take(tile, select::<usize>(inside, line + indices * stride(axis), shape.elements()))
}
