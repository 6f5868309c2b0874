//! Prefix sums. With enough rows to fill the device, a block walks along its own with a carry.
//!
//! With few long rows, no block may wait for the one before it. So the tiles are summed first, the
//! prefix sums of those sums give each tile its carry, and then all are scanned at once.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use crate::check::Op;
use crate::machine::{Family, Machine};
use crate::reduce::{Reduction, reduce_tiles};
use crate::strips::{Strips, count, rows_of, rows_of_mut};

/// Each element of `y` is the sum of `x`'s up to and including its own, along the last axis. It
/// works in `U::Acc`, as [`reduce`](crate::reduce) does.
#[doc(alias("prefix_sum", "scan"))]
pub fn cumsum<T: Primitive, U: Number, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<U, N>,
) -> Result<(), Error> {
    Op("cumsum").like("y", y.as_tensor(), "x", x)?;
    let x = rows_of(x)?;
    scan_matrix(&x, rows_of_mut(y)?)
}

fn scan_matrix<T: Primitive, U: Number>(
    x: &Tensor<T, 2>,
    mut y: ViewMut<'_, U, 2>,
) -> Result<(), Error> {
    let ([height, width], machine) = (x.shape(), Machine::of(x.device()));
    let strips = Strips::streaming(machine, width);
    let (tile, grid) = (strips.shape(), strips.tile_grid(x.shape()));
    // A core is busy with one row, and two more launches cost it as much as many tiles.
    let (rows_each, least_tiles) = if machine.family == Family::Cpu { (1, 64) } else { (4, 8) };
    if 2 * height > rows_each * machine.processors || grid[1] < least_tiles {
        return launch!(scan_rows::<T, U>(x, &mut y, strips), grid = strips.row_grid(height));
    }
    let mut sums = Tensor::<U::Acc, 2>::scratch(x.device(), grid)?;
    let mut ends = Tensor::<U::Acc, 2>::scratch(x.device(), grid)?;
    let tiles = [sums.len()];
    let mut each = sums.view_mut().reshape(tiles)?;
    launch!(reduce_tiles::<T, U::Acc, 2>(x, &mut each, width, Reduction::Sum, tile), grid = tiles)?;
    drop(each);
    scan_matrix::<U::Acc, U::Acc>(&sums, ends.view_mut())?;
    launch!(scan_tiles::<T, U>(x, &ends, &mut y, strips.cols), grid)
}

#[tile_kernel]
fn scan_rows<T: Primitive, U: Number>(
    x: &Tensor<T, 2>,
    y: &mut Tensor<U, 2>,
    #[constant] strips: Strips,
) {
    let i = block_id(0);
    let mut carry = zeros::<U::Acc>([strips.rows, 1]);
    for j in 0..count(strips, x.dim(1)) {
        let strip = x.load([i, j], strips.shape()).cast::<U::Acc>();
        y.store([i, j], (carry + strip.cumsum_axis(1)).cast::<U>());
        carry += strip.sum_axis(1);
    }
}

/// `ends` has the prefix sum at the end of each tile.
#[tile_kernel]
fn scan_tiles<T: Primitive, U: Number>(
    x: &Tensor<T, 2>,
    ends: &Tensor<U::Acc, 2>,
    y: &mut Tensor<U, 2>,
    #[constant] cols: usize,
) {
    let (i, j) = (block_id(0), block_id(1));
    let sums = x.load([i, j], [1, cols]).cast::<U::Acc>().cumsum_axis(1);
    y.store([i, j], (ends.gather_or([i, j - 1], 0) + sums).cast::<U>());
}
