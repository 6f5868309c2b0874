//! Transposes. A block moves a tile that is as square as the matrix allows, so that it both reads
//! and writes runs of neighbours.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::{Family, Machine};

/// `y` is `x` with its last two axes swapped. Any others are a batch.
pub fn transpose<T: Element, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<T, N>,
) -> Result<(), Error> {
    const { assert!(N >= 2, "a transpose needs two axes") };
    let mut swapped = x.shape();
    swapped.swap(N - 2, N - 1);
    Op("transpose").shape("y", y.as_tensor(), ".., columns, rows", swapped)?;
    let (batch, height, width) = (swapped[..N - 2].iter().product(), x.dim(N - 2), x.dim(N - 1));
    let x = x.reshape([batch, height, width])?;
    let mut y = y.view_mut().reshape([batch, width, height])?;

    let bytes = if Machine::of(x.device()).family == Family::Vulkan { 1 << 13 } else { 1 << 14 };
    let tile = tile((bytes / size_of::<T>().next_power_of_two()).clamp(1, 4096), height, width);
    let grid = [batch.div_ceil(tile[0]), height.div_ceil(tile[1]), width.div_ceil(tile[2])];
    launch!(swap_tiles::<T>(&x, &mut y, tile), grid)
}

/// What a short side leaves of the tile's `elements` goes to the other side, and then to the batch.
fn tile(elements: usize, height: usize, width: usize) -> [usize; 3] {
    let [height, width] = [height, width].map(usize::next_power_of_two);
    let rows = height.min((1 << (elements.ilog2() / 2)).max(elements / width));
    let cols = width.min(elements / rows);
    [elements / (rows * cols), rows, cols]
}

#[tile_kernel]
fn swap_tiles<T: Element>(x: &Tensor<T, 3>, y: &mut Tensor<T, 3>, #[constant] tile: [usize; 3]) {
    let (batch, i, j) = (block_id(0), block_id(1), block_id(2));
    y.store([batch, j, i], x.load([batch, i, j], tile).permute([0, 2, 1]));
}
