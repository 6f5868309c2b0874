//! Shapes, and the operations that rearrange a tile.

use std::ops::Index;

use tile_ir::{Diagnostic, Mistake, OpKind, Permutation, Shape, Span};

use crate::trace::{self, Handle};
use crate::{Element, Tile};

/// The extents of a tile, which are compile-time values: `x.shape()[1]`.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    /// Not known for a tile that comes from a mistake.
    shape: Option<Shape>,
    asked_at: Span,
}

impl TileShape {
    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.read().map_or(0, <[usize]>::len)
    }

    /// The number of lanes.
    pub fn elements(&self) -> usize {
        self.read().map_or(1, |extents| extents.iter().product())
    }

    /// The extents. Where they are not known the caller makes some up, so later mistakes may be false.
    fn read(&self) -> Option<&[usize]> {
        if self.shape.is_none() {
            trace::mute();
        }
        self.shape.as_deref()
    }
}

impl Index<usize> for TileShape {
    type Output = usize;

    fn index(&self, axis: usize) -> &usize {
        let Some(extents) = self.read() else { return &1 };
        extents.get(axis).unwrap_or_else(|| {
            let owner = format!("a tile of shape {extents:?}");
            trace::refuse(|_| no_such_axis(self.asked_at, &owner, axis, extents.len()));
            trace::mute();
            &1
        })
    }
}

pub(crate) fn no_such_axis(span: Span, owner: &str, axis: usize, rank: usize) -> Diagnostic {
    Diagnostic::new(Mistake::Rank, span, format!("{owner} has no axis {axis}"))
        .help(format!("axes count from 0, and it has {rank}"))
}

/// An array of compile-time extents, or another tile's [shape](Tile::shape).
#[diagnostic::on_unimplemented(
    message = "a tile's shape must be an array of `usize` known at compile time, but this is `{Self}`",
    label = "not a shape",
    note = "write it as `[128]` or `[BM, BN]`, from literals, const generics and `#[constant]` parameters"
)]
pub trait IntoShape {
    /// The shape, unless a mistake has been reported.
    #[doc(hidden)]
    fn into_shape(self) -> Option<Shape>;
}

#[diagnostic::do_not_recommend]
impl<const N: usize> IntoShape for [usize; N] {
    fn into_shape(self) -> Option<Shape> {
        Shape::new(&self)
            .map_err(|error| trace::refuse(|span| Diagnostic::bad_shape(span, &error)))
            .ok()
    }
}

#[diagnostic::do_not_recommend]
impl IntoShape for TileShape {
    fn into_shape(self) -> Option<Shape> {
        self.shape
    }
}

impl<T: Element> Tile<T> {
    /// Its extents.
    pub fn shape(self) -> TileShape {
        let asked_at = trace::with(|tracer| Some(tracer.span())).unwrap_or(Span::UNKNOWN);
        TileShape { shape: self.known_shape(), asked_at }
    }

    /// The same lanes in row-major order, with another shape.
    pub fn reshape(self, shape: impl IntoShape) -> Tile<T> {
        self.rearrange(shape.into_shape().map(OpKind::Reshape))
    }

    /// This tile repeated along its axes of extent 1, and along new axes in front.
    pub fn broadcast(self, shape: impl IntoShape) -> Tile<T> {
        self.rearrange(shape.into_shape().map(OpKind::Broadcast))
    }

    /// This tile with its axes in reverse order.
    pub fn transpose(self) -> Tile<T> {
        let order = self
            .known_shape()
            .and_then(|shape| Permutation::new(&(0..shape.rank()).rev().collect::<Vec<_>>()));
        self.rearrange(order.map(OpKind::Permute))
    }

    /// The tile whose axis `i` is this one's axis `order[i]`.
    pub fn permute<const N: usize>(self, order: [usize; N]) -> Tile<T> {
        match Permutation::new(&order) {
            Some(order) => Tile::emit(OpKind::Permute(order), &[self.handle]),
            None => Tile::new(trace::refuse(|span| {
                Diagnostic::new(Mistake::Rank, span, format!("{order:?} is not an order of axes"))
                    .help("name each axis of the tile once, counting from 0")
            })),
        }
    }

    pub(crate) fn known_shape(self) -> Option<Shape> {
        trace::with(|tracer| tracer.shape(self.handle))
    }

    fn rearrange(self, kind: Option<OpKind>) -> Tile<T> {
        kind.map_or(Tile::new(Handle::POISON), |kind| Tile::emit(kind, &[self.handle]))
    }
}
