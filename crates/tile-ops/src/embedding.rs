//! Looking rows up in a table, and adding their gradients back to it.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::{Family, Machine};
use crate::strips::Strips;

/// Each part of a table reads every id, which limits what more of them can save.
const MOST_PARTS: usize = 8;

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

/// Adds `dy[i]` to `dtable[ids[i]]`, and skips an id past the table. On a GPU the additions are
/// atomic, so the rounding of a row whose id is repeated may differ between runs.
pub fn embedding_backward<T: Float>(
    ids: &Tensor<u32, 1>,
    dy: &Tensor<T, 2>,
    dtable: &mut impl TensorMut<T::Acc, 2>,
) -> Result<(), Error> {
    let shape = [ids.len(), dtable.as_tensor().dim(1)];
    Op("embedding_backward").shape("dy", dy, "ids, columns", shape)?;
    let (machine, width) = (Machine::of(dy.device()), shape[1]);
    if machine.family == Family::Cpu {
        let cols = width.div_ceil(machine.processors).next_power_of_two().clamp(512, 4096);
        let strips = width.div_ceil(cols);
        let parts = (machine.processors / strips.max(1)).clamp(1, MOST_PARTS);
        return launch!(add_in_turn::<T>(ids, dy, dtable, cols), grid = [strips, parts]);
    }
    let strips = Strips::streaming(machine, width);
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
    let places = places(ids, tile);
    let is_known = places[0] < dtable.dim(0);
    dtable.atomic(places).mask(is_known).fetch_add(slopes);
}

/// The CPU has no vector atomics, so there each block has some columns of some rows to itself.
#[tile_kernel]
fn add_in_turn<T: Float>(
    ids: &Tensor<u32, 1>,
    dy: &Tensor<T, 2>,
    dtable: &mut Tensor<T::Acc, 2>,
    #[constant] cols: usize,
) {
    let rows = dtable.dim(0).div_ceil(num_blocks(1));
    for i in 0..ids.dim(0) {
        let place = [ids.gather([i]) as usize, block_id(0)];
        if place[0].wrapping_sub(block_id(1) * rows) < rows {
            let slopes = dy.load([i, block_id(0)], [1, cols]).cast::<T::Acc>();
            dtable.store(place, dtable.load(place, [1, cols]) + slopes);
        }
    }
}

/// Where this block's tile is in the table.
#[tile_fn]
fn places(ids: &Tensor<u32, 1>, #[constant] tile: [usize; 2]) -> [Tile<usize>; 2] {
    let [rows, cols] = tile;
    let ids = ids.load([block_id(0)], [rows]).cast::<usize>();
    [ids.insert_axis(1), block_id(1) * cols + arange(cols)]
}
