//! What can be done to a tile of any element: each field of a compound one is treated alike.

use tile_ir::{BinaryOp, OpKind, Shape};

use crate::shape::permutation;
use crate::trace::flatten::{Flatten, handles, replace};
use crate::trace::{self, Handle};
use crate::{Element, IntoShape, IntoTile, RunTime, Tile, TileShape};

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

/// The IR values of `value`, one for each primitive field.
pub(crate) fn parts(mut value: impl Flatten) -> Vec<Handle> {
    handles(&mut [&mut value])
}

/// The inverse of [`parts`]. Fields are poison where `parts` runs out.
pub(crate) fn assemble<T: Flatten>(parts: impl IntoIterator<Item = Handle>) -> T {
    let mut value = T::poisoned();
    replace(&mut [&mut value], parts.into_iter().collect());
    value
}

pub(crate) fn zip_parts<T: Flatten>(a: T, b: T, join: impl Fn(Handle, Handle) -> Handle) -> T {
    assemble(parts(a).into_iter().zip(parts(b)).map(|(a, b)| join(a, b)))
}

/// The shape that the fields of `value` broadcast to, unless a mistake has been reported.
pub(crate) fn known_shape(value: impl Flatten) -> Option<Shape> {
    common_shape(&parts(value))
}

pub(crate) fn common_shape(parts: &[Handle]) -> Option<Shape> {
    trace::with(|tracer| {
        parts.iter().try_fold(Shape::SCALAR, |joined, &part| {
            let shape = tracer.shape(part)?;
            joined.broadcast(shape).or_else(|| {
                let message = format!("shapes {joined} and {shape} do not match");
                let help = "tiles that are used together must broadcast to one shape: counting from the last axis, extents must be equal or 1";
                let mistake = tile_ir::Diagnostic::new(tile_ir::Mistake::Shape, tracer.span(), message);
                tracer.report(mistake.help(help))
            })
        })
    })
}

/// `parts`, each broadcast to the shape of all, and that shape.
pub(crate) fn aligned(parts: &[Handle]) -> Option<(Vec<Handle>, Shape)> {
    let shape = common_shape(parts)?;
    let align = |&part| match common_shape(&[part]) {
        Some(own) if own == shape => part,
        _ => trace::emit(OpKind::Broadcast(shape), &[part]),
    };
    Some((parts.iter().map(align).collect(), shape))
}

/// `value` with the op `kind` applied to each field.
pub(crate) fn apply<T: Flatten>(value: T, kind: Option<OpKind>) -> T {
    let Some((kind, (parts, _))) = kind.zip(aligned(&parts(value))) else { return T::poisoned() };
    assemble(parts.into_iter().map(|part| trace::emit(kind, &[part])))
}
