//! Scans, and reductions with a closure. All of them skip padding.

use tile_ir::{Mistake, OpKind, ReduceOp, Shape};

use crate::map::{close, open};
use crate::parts::{aligned, assemble, common_shape, or_poison, parts};
use crate::shape::mistake;
use crate::trace::{self, Handle};
use crate::{CompileTime, Complex, IntoTile, Number, Primitive, Tile, Tiles};

/// Traces `combine` as the region of `kind`, which is a `Scan` or a `Fold`.
pub(crate) fn combine_along<T: Tiles, R: IntoTile<T::Element>>(
    tiles: T,
    kind: OpKind,
    identity: impl IntoTile<T::Element>,
    combine: impl Fn(T, T) -> R,
) -> T {
    let identity = parts(identity.into_tile());
    or_poison(|| {
        let (tiles, _) = aligned(&parts(tiles))?;
        require_scalars(&identity, "the identity", "give one value, such as 0 for a sum")?;
        let runs = trace::with(|tracer| open(tracer, "a scan or a fold", &identity.repeat(2)))?;
        let (first, next) = runs.split_at(identity.len());
        let [first, next] = [first, next].map(|run| assemble::<T>(run.iter().copied()));
        let yields = parts(combine(first, next).into_tile());
        let fix = "pass every tile that the closure needs in a tuple: `(x, y).scan_axis(..)`";
        let yields = require_scalars(&yields, "the closure's result", fix)
            .map_or(vec![Handle::POISON], |()| yields);
        let operands = [tiles, identity].concat();
        trace::with(|tracer| close(tracer, kind, &operands, &yields)).map(assemble)
    })
}

fn require_scalars(parts: &[Handle], what: &str, fix: &str) -> Option<()> {
    match common_shape(parts)? {
        Shape::SCALAR => Some(()),
        shape => {
            mistake(Mistake::Shape, format!("{what} must be a scalar, but has shape {shape}"), fix)
        }
    }
}

impl<T: Number> Tile<T> {
    /// The sum of each lane and all before it along `axis`.
    pub fn cumsum_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.accumulate(ReduceOp::Sum, axis.into_constant())
    }

    /// The product of each lane and all before it along `axis`.
    pub fn cumprod_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.accumulate(ReduceOp::Product, axis.into_constant())
    }
}

impl<T: Number> Tile<Complex<T>> {
    /// The sum of each lane and all before it along `axis`.
    pub fn cumsum_axis(self, axis: impl CompileTime<usize>) -> Self {
        let axis = axis.into_constant();
        self.each(|part| part.cumsum_axis(axis))
    }
}

impl<T: Primitive> Tile<T> {
    /// The least of each lane and all before it along `axis`, skipping NaN.
    pub fn cummin_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.accumulate(ReduceOp::Min, axis.into_constant())
    }

    /// The greatest of each lane and all before it along `axis`, skipping NaN.
    pub fn cummax_axis(self, axis: impl CompileTime<usize>) -> Self {
        self.accumulate(ReduceOp::Max, axis.into_constant())
    }

    fn accumulate(self, op: ReduceOp, axis: usize) -> Self {
        if T::DTYPE.is_narrow_float() {
            return self.cast::<f32>().accumulate(op, axis).cast();
        }
        let identity = T::from_scalar(op.identity(T::DTYPE)).into_tile();
        // Whether a scan ever combines a lane with the identity is the device's choice, so a NaN
        // that is to be skipped is replaced here.
        let skips_nan = T::DTYPE.is_float() && matches!(op, ReduceOp::Min | ReduceOp::Max);
        let lanes = if skips_nan { self.binary(op.combiner(), identity) } else { self };
        lanes.scan_axis(axis, identity, |a, b| a.binary(op.combiner(), b))
    }
}
