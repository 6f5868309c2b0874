//! Tiles made from nothing, and the block's place in the grid.

use tile_ir::OpKind;

use crate::{CompileTime, Element, IntoShape, IntoTile, Tile};

/// This block's place along axis 0, 1 or 2 of the grid.
pub fn block_id(axis: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::BlockId(axis.into_constant()), &[])
}

/// The number of blocks along axis 0, 1 or 2 of the grid.
pub fn num_blocks(axis: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::NumBlocks(axis.into_constant()), &[])
}

/// A tile of zeros, or of `false`.
pub fn zeros<T: Element>(shape: impl IntoShape) -> Tile<T> {
    full(shape, T::default())
}

/// A tile with `value` in every lane.
pub fn full<T: Element>(shape: impl IntoShape, value: impl IntoTile<T>) -> Tile<T> {
    value.into_tile().broadcast(shape)
}

/// The tile `[0, 1, .., n - 1]`.
pub fn arange(n: impl CompileTime<usize>) -> Tile<usize> {
    Tile::emit(OpKind::Iota(n.into_constant()), &[])
}

/// A compile-time element as a run-time scalar, which has the methods of a tile.
pub fn scalar<T: Element>(value: T) -> Tile<T> {
    value.into_tile()
}
