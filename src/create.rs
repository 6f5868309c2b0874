//! Tiles made from nothing, and the block's place in the grid.

use tile_ir::{Mistake, OpKind, Scalar, Shape, Table};
use tile_runtime::{Field, scalars_of};

use crate::parts::{assemble, or_poison};
use crate::shape::mistake;
use crate::tile::constant;
use crate::{CompileTime, Element, IntoShape, IntoTile, Lane, Tile, Tiles, trace};

/// This block's place along axis 0, 1 or 2 of the grid.
#[doc(alias("program_id"))]
pub fn block_id(axis: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::BlockId(axis.into_constant()), &[])
}

/// The number of blocks along axis 0, 1 or 2 of the grid.
#[doc(alias("num_programs"))]
pub fn num_blocks(axis: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::NumBlocks(axis.into_constant()), &[])
}

/// A tile of zeros, or of `false`.
pub fn zeros<T: Lane>(shape: impl IntoShape) -> Tile<T> {
    let zero = |field: Field| constant(Scalar::from_bits(field.dtype, 0));
    assemble::<Tile<T>>(T::TYPE.fields().into_iter().map(zero)).broadcast(shape)
}

/// A tile with `value` in every lane.
pub fn full<T: Element>(shape: impl IntoShape, value: impl IntoTile<T>) -> T::Tiles {
    value.into_tile().broadcast(shape)
}

/// The tile `[0, 1, .., n - 1]`.
pub fn arange(n: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::Iota(n.into_constant()), &[])
}

/// Each lane's index along `axis` of `shape`, with extent 1 on the other axes.
pub(crate) fn indices_along(shape: Shape, axis: usize) -> Tile<usize> {
    arange(shape[axis]).reshape(shape.keeping(|other| other == axis))
}

/// Compile-time `values` as a tile with one axis. [`take`](Tiles::take) looks them up.
pub fn table<T: Element>(values: impl AsRef<[T]>) -> T::Tiles {
    const MAX_TABLE: usize = 1 << 16;
    let (values, len) = (values.as_ref(), values.as_ref().len());
    or_poison(|| {
        if len > MAX_TABLE {
            let message = format!("a table has at most {MAX_TABLE} values, but this one has {len}");
            return mistake(Mistake::Limit, message, "pass them in a tensor, and `gather` from it");
        }
        let rows: Vec<_> = values.iter().map(scalars_of).collect();
        let column = |(at, field): (usize, Field)| {
            let bits = rows.iter().map(|row| row[at].bits()).collect();
            trace::build(|tracer| {
                let table = tracer.builder.table(Table { dtype: field.dtype, bits });
                tracer.op(OpKind::Table(table), &[])
            })
        };
        Some(assemble(T::TYPE.fields().into_iter().enumerate().map(column)))
    })
}

/// A compile-time element as a run-time scalar, which has the methods of a tile.
pub fn scalar<T: Element>(value: T) -> T::Tiles {
    value.into_tile()
}
