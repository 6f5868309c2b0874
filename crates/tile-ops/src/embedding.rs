//! Looking rows up in a table, and adding their gradients back to it.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::Machine;
use crate::strips::Strips;

/// `y[i]` is `table[ids[i]]`, converted to `y`'s type. An id past the table gives a row of NaN.
pub fn embedding<W: Float, T: Float>(
    table: &Tensor<W, 2>,
    ids: &Tensor<u32, 1>,
    y: &mut impl TensorMut<T, 2>,
) -> Result<(), Error> {
    let shape = [ids.len(), table.dim(1)];
    Op("embedding").shape("y", y.as_tensor(), "ids, columns", shape)?;
    let strips = Strips::streaming(Machine::of(table.device()), table.dim(1));
    launch!(look_up::<W, T>(table, ids, y, strips.shape()), grid = strips.tile_grid(shape))
}

/// Adds `dy[i]` to `dtable[ids[i]]`, and skips an id past the table. The additions are atomic, so
/// the rounding of a row whose id is repeated may differ between runs.
pub fn embedding_backward<T: Float>(
    ids: &Tensor<u32, 1>,
    dy: &Tensor<T, 2>,
    dtable: &mut impl TensorMut<T::Acc, 2>,
) -> Result<(), Error> {
    let shape = [ids.len(), dtable.as_tensor().dim(1)];
    Op("embedding_backward").shape("dy", dy, "ids, columns", shape)?;
    let strips = Strips::streaming(Machine::of(dy.device()), dy.dim(1));
    launch!(add_back::<T>(ids, dy, dtable, strips.shape()), grid = strips.tile_grid(shape))
}

#[tile_kernel]
fn look_up<W: Float, T: Float>(
    table: &Tensor<W, 2>,
    ids: &Tensor<u32, 1>,
    y: &mut Tensor<T, 2>,
    #[constant] tile: [usize; 2],
) {
    y.store([block_id(0), block_id(1)], table.gather_or(places(ids, tile), W::NAN).cast::<T>());
}

#[tile_kernel]
fn add_back<T: Float>(
    ids: &Tensor<u32, 1>,
    dy: &Tensor<T, 2>,
    dtable: &mut Tensor<T::Acc, 2>,
    #[constant] tile: [usize; 2],
) {
    let slopes = dy.load([block_id(0), block_id(1)], tile).cast::<T::Acc>();
    dtable.atomic_add(places(ids, tile), slopes);
}

/// Where this block's tile is in the table.
#[tile_fn]
fn places(ids: &Tensor<u32, 1>, #[constant] tile: [usize; 2]) -> [Tile<usize>; 2] {
    let [rows, cols] = tile;
    let ids = ids.load([block_id(0)], [rows]).cast::<usize>();
    [ids.insert_axis(1), block_id(1) * cols + arange(cols)]
}
