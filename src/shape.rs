//! Shapes and orders of axes, as a kernel writes them.

use std::ops::Index;

use tile_ir::{Diagnostic, Mistake, Permutation, Shape, Span};

use crate::trace;

/// The extents of a tile, which are compile-time values: `x.shape()[1]`.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    /// Not known for a tile that comes from a mistake.
    shape: Option<Shape>,
    asked_at: Span,
}

impl TileShape {
    pub(crate) fn new(shape: Option<Shape>) -> TileShape {
        let asked_at = trace::with(|tracer| Some(tracer.span())).unwrap_or(Span::UNKNOWN);
        TileShape { shape, asked_at }
    }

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

/// An array of compile-time extents, or another tile's [shape](crate::Tiles::shape).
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
        shape_of(&self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoShape for TileShape {
    fn into_shape(self) -> Option<Shape> {
        self.shape
    }
}

/// `order` as a permutation, unless a mistake has been reported.
pub(crate) fn permutation(order: &[usize]) -> Option<Permutation> {
    Permutation::new(order).or_else(|| {
        let message = format!("{order:?} is not an order of axes");
        mistake(Mistake::Rank, message, "name each axis once, counting from 0")
    })
}

/// Reports a mistake in the current expression, with its fix.
pub(crate) fn mistake<T>(kind: Mistake, message: String, fix: impl Into<String>) -> Option<T> {
    trace::with(|tracer| tracer.report(Diagnostic::new(kind, tracer.span(), message).help(fix)))
}

/// `extents` as a shape, unless they are past the limits, which is reported.
pub(crate) fn shape_of(extents: &[usize]) -> Option<Shape> {
    Shape::new(extents)
        .map_err(|error| trace::refuse(|span| Diagnostic::bad_shape(span, &error)))
        .ok()
}

/// `shape` with another extent on one of its axes, unless that is past the limits.
pub(crate) fn resized(shape: Shape, axis: usize, extent: usize) -> Option<Shape> {
    let mut extents = shape.to_vec();
    extents[axis] = extent;
    shape_of(&extents)
}

/// The extent of `shape` along `axis`, unless it has no such axis, which is reported.
pub(crate) fn extent_of(shape: Shape, axis: usize) -> Option<usize> {
    shape.get(axis).copied().or_else(|| {
        let owner = format!("a tile of shape {shape}");
        trace::with(|tracer| tracer.report(no_such_axis(tracer.span(), &owner, axis, shape.rank())))
    })
}

#[diagnostic::do_not_recommend]
impl IntoShape for Shape {
    fn into_shape(self) -> Option<Shape> {
        Some(self)
    }
}
