//! Scalar code run on every lane.

use tile_ir::{OpKind, Type};

use crate::trace::flatten::{Flatten, handles, replace};
use crate::trace::{self, Handle, Tracer};
use crate::{Lane, RunTime, Tile};

impl<T: Lane> Tile<T> {
    /// Runs `function` on each lane, as a scalar. It may branch and loop lane by lane, and may
    /// return a tuple. For several tiles at once, see [`MapTiles`].
    #[doc(alias("iter"))]
    pub fn map<R: RunTime>(self, function: impl Fn(Tile<T>) -> R) -> R::Traced {
        map_lanes(self, function)
    }
}

/// `map` on a tuple of tiles, which broadcast together: `(x, y).map(|(x, y)| x * y)`.
pub trait MapTiles: Flatten + Sized {
    /// Runs `function` on each lane, with a scalar from each tile.
    fn map<R: RunTime>(self, function: impl Fn(Self) -> R) -> R::Traced {
        map_lanes(self, function)
    }
}

pub(crate) fn map_lanes<A: Flatten, R: RunTime>(
    mut tiles: A,
    function: impl Fn(A) -> R,
) -> R::Traced {
    let operands = handles(&mut [&mut tiles]);
    let Some(lanes) = trace::with(|tracer| open(tracer, "`map`", &operands)) else {
        return Flatten::poisoned();
    };
    replace(&mut [&mut tiles], lanes);
    let mut result = function(tiles).into_run_time();
    let yields = handles(&mut [&mut result]);
    let results = trace::with(|tracer| close(tracer, OpKind::Map, &operands, &yields));
    replace(&mut [&mut result], results.unwrap_or_default());
    result
}

/// Starts the region of `owner`'s closure, and gives a scalar for each of `operands`.
pub(crate) fn open(
    tracer: &mut Tracer,
    owner: &'static str,
    operands: &[Handle],
) -> Option<Vec<Handle>> {
    let operands = tracer.values(operands)?;
    let lane = |&tile| Type::scalar(tracer.builder.kernel().dtype(tile));
    let types: Vec<_> = operands.iter().map(lane).collect();
    tracer.scalar_closures.push(owner);
    let lanes = tracer.builder.open_region(&types);
    Some(lanes.into_iter().map(|lane| tracer.handle(lane)).collect())
}

/// Ends that region, and adds the op `kind` that owns it.
pub(crate) fn close(
    tracer: &mut Tracer,
    kind: OpKind,
    operands: &[Handle],
    yields: &[Handle],
) -> Option<Vec<Handle>> {
    let yields = tracer.values(yields);
    let body = tracer.builder.close_region(yields.as_deref().unwrap_or_default());
    tracer.scalar_closures.pop();
    let operands = yields.and(tracer.values(operands))?;
    tracer.add(kind, &operands, &[body])
}
