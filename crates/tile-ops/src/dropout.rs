//! Dropout with no stored mask. One Philox call gives four words, which decide four elements a
//! fixed distance apart, so a block takes four tiles that lie side by side.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::Machine;
use crate::strips::{Strips, rows_of, rows_of_mut};

/// Zeroes each element with probability `p`, and divides the rest by `1 - p`.
///
/// Which are zeroed depends only on `seed` and the shape, on every device. So the backward pass is
/// this same call on the output's gradient.
pub fn dropout<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<T, N>,
    p: f64,
    seed: u64,
) -> Result<(), Error> {
    let op = Op("dropout");
    op.like("y", y.as_tensor(), "x", x)?;
    op.require((0.0..=1.0).contains(&p), || format!("`p` is {p}, but must be from 0 to 1"))?;
    let (x, mut y) = (rows_of(x)?, rows_of_mut(y)?);
    let width = x.dim(1);
    // These columns decide the mask, so they must not depend on the device.
    let strips =
        Strips::of(Machine::of(x.device()), width, width.next_power_of_two().clamp(4, 1024));
    // The top 31 bits of a word are compared, so that `p` = 1 has a bound too.
    let least_kept = (p * 2_f64.powi(31)).round() as u32;
    let scale = <T::Acc>::from_f64((1.0 - p).recip());
    let (tile, grid) = ([strips.rows, strips.cols / 4], strips.tile_grid(x.shape()));
    launch!(drop_tiles::<T>(&x, &mut y, least_kept, scale, seed, tile), grid)
}

#[tile_kernel]
fn drop_tiles<T: Float>(
    x: &Tensor<T, 2>,
    y: &mut Tensor<T, 2>,
    least_kept: u32,
    scale: T::Acc,
    seed: u64,
    #[constant] tile: [usize; 2],
) {
    let (i, j, [rows, cols]) = (block_id(0), block_id(1), tile);
    let row = (i * rows + arange(rows)).insert_axis(1);
    let words = rand_bits(seed, (row * num_blocks(1) + j) * cols, tile);
    #[unroll]
    for k in 0..4 {
        let kept = x.load([i, 4 * j + k], tile).cast::<T::Acc>() * scale;
        y.store([i, 4 * j + k], select(words[k] >> 1 >= least_kept, kept, 0.0).cast::<T>());
    }
}
