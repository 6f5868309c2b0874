//! Where a tensor's elements are, for any element type and rank.
//!
//! Every layout keeps one promise, which the IR's accesses rely on: an index that is below the
//! extent on each axis leads to an element of the parameter.

use tile_ir::{OpKind, ParamId, Shape, Value, Window};

use crate::parts::or_poison;
use crate::shape::no_such_axis;
use crate::trace::{self, Handle, Tracer};
use crate::{IntoTile, Primitive, Tile};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub extents: Vec<Tile<usize>>,
    /// One for each primitive field of the element.
    pub fields: Vec<Placement>,
}

/// Where one field is, counted in that field's own type from its parameter's address.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    /// Not known outside a kernel.
    pub param: Option<ParamId>,
    pub offset: Tile<i64>,
    pub strides: Vec<Tile<i64>>,
}

impl Layout {
    /// The whole of the tensor whose fields are `params`.
    pub fn of_parameter(params: &[Option<ParamId>], rank: usize) -> Layout {
        let each_axis = |kind: fn(ParamId, usize) -> OpKind, param: Option<ParamId>| {
            (0..rank).map(move |axis| trace::build(|tracer| tracer.op(kind(param?, axis), &[])))
        };
        let place = |&param| Placement {
            param,
            offset: 0_i64.into_tile(),
            strides: each_axis(OpKind::Stride, param).map(Tile::new).collect(),
        };
        Layout {
            extents: each_axis(OpKind::Extent, params[0]).map(Tile::new).collect(),
            fields: params.iter().map(place).collect(),
        }
    }

    pub fn extent(&self, axis: usize) -> Tile<usize> {
        or_poison(|| self.has_axis(axis).map(|()| self.extents[axis]))
    }

    /// Reports a mistake unless there is such an axis.
    pub fn has_axis(&self, axis: usize) -> Option<()> {
        let rank = self.extents.len();
        (axis < rank).then_some(()).or_else(|| {
            trace::with(|tracer| {
                tracer.report(no_such_axis(tracer.span(), "this tensor", axis, rank))
            })
        })
    }

    /// Each field of the tile of `shape` at the tile index `index`.
    pub fn load(&self, index: &[Tile<usize>], shape: Shape) -> Vec<Handle> {
        let origins = origins(index, shape);
        let load = |field: &Placement| {
            trace::build(|tracer| {
                let window = self.window(tracer, field, &origins)?;
                tracer.op(OpKind::Load(field.param?, shape), &window)
            })
        };
        self.fields.iter().map(load).collect()
    }

    /// Writes the fields `value`, which have `shape`, at the tile index `index`.
    pub fn store(&self, index: &[Tile<usize>], shape: Shape, value: &[Handle]) {
        let origins = origins(index, shape);
        for (field, &value) in self.fields.iter().zip(value) {
            trace::with(|tracer| {
                let mut operands = self.window(tracer, field, &origins)?;
                operands.push(tracer.value(value)?);
                tracer.add(OpKind::Store(field.param?), &operands, &[])
            });
        }
    }

    fn window(
        &self,
        tracer: &mut Tracer,
        field: &Placement,
        origins: &[Tile<usize>],
    ) -> Option<Vec<Value>> {
        let window = Window {
            offset: tracer.value(field.offset.handle)?,
            origins: &values(tracer, origins)?,
            extents: &values(tracer, &self.extents)?,
            strides: &values(tracer, &field.strides)?,
        };
        Some(window.operands())
    }
}

fn values<T: Primitive>(tracer: &mut Tracer, tiles: &[Tile<T>]) -> Option<Vec<Value>> {
    tiles.iter().map(|tile| tracer.value(tile.handle)).collect()
}

/// The scalar in `tile`. The words say what needs it, and what to do otherwise.
pub(super) fn one_element(tile: Tile<usize>, what: &str, help: &str) -> Tile<usize> {
    Tile::new(trace::build(|tracer| tracer.one_element(tile.handle, what, help)))
}

/// Where a tile of `shape` at `index` starts. A wrong rank is left for the op to report.
fn origins(index: &[Tile<usize>], shape: Shape) -> Vec<Tile<usize>> {
    let origin = |(axis, &at): (usize, &Tile<usize>)| {
        let help = "an index places the whole tile; `gather` and `scatter` take one for each lane";
        let extent = shape.get(axis).copied().unwrap_or(1);
        // No tensor reaches element 2^63, so a huge index is out of bounds rather than wrapped.
        one_element(at, "an index", help).min((1_usize << 63).div_ceil(extent)) * extent
    };
    index.iter().enumerate().map(origin).collect()
}
