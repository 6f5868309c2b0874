//! Tiles made from nothing, and the block's place in the grid.

use tile_ir::{OpKind, Scalar};
use tile_runtime::Field;

use crate::tile::constant;
use crate::tiles::assemble;
use crate::{CompileTime, Element, IntoShape, IntoTile, Lane, Tile, Tiles};

/// This block's place along axis 0, 1 or 2 of the grid.
pub fn block_id(axis: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::BlockId(axis.into_constant()), &[])
}

/// The number of blocks along axis 0, 1 or 2 of the grid.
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

/// A compile-time element as a run-time scalar, which has the methods of a tile.
pub fn scalar<T: Element>(value: T) -> T::Tiles {
    value.into_tile()
}
