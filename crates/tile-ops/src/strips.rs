//! How the ops along rows cut a matrix: a block takes a few rows, in strips of columns.
//!
//! Each such kernel is written once, as passes over its strips. Where one strip holds a whole row
//! the count of strips is the constant 1, so the compiler drops the loops and merges the passes'
//! loads and arithmetic: the row is read once and stays in registers.

use tile_kernel::prelude::*;
use tile_kernel::{Error, View, ViewMut};

use crate::machine::{Family, Machine};

/// A tile of a matrix. Widths are rounded, so an op compiles at most about 30 of these for a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Constant)]
pub(crate) struct Strips {
    pub rows: usize,
    pub cols: usize,
    /// Whether one strip covers a row.
    pub whole: bool,
}

impl Strips {
    /// For a kernel that passes over a row several times, and keeps `held` values of type `A` for
    /// each of its elements. The row is whole if they fit in registers, or on the CPU in the cache.
    pub fn holding<A>(machine: Machine, width: usize, held: usize) -> Strips {
        // A GPU's strips have lengths at which the assembler spills nothing; tests/assembly.rs checks it.
        let (bytes, strip) = match machine.family {
            Family::Cpu => (1 << 20, 8192),
            Family::Hopper => (1 << 17, if held == 1 { 8192 } else { 2048 }),
            Family::Cuda => (1 << 17, if held == 1 { 16384 } else { 8192 }),
            Family::Vulkan => (1 << 16, 4096),
        };
        let in_one_block = bytes / (held * size_of::<A>());
        // Hopper spreads a tile that is larger than a block's share over a cluster of eight.
        let spreads = machine.family == Family::Hopper && held * size_of::<A>() == size_of::<f32>();
        let longest = if spreads { 8 * in_one_block } else { in_one_block };
        let cols = if rounded(width) <= longest { rounded(width) } else { strip };
        Strips::of(machine, width, cols)
    }

    /// For a kernel that passes over each element once.
    pub fn streaming(machine: Machine, width: usize) -> Strips {
        Strips::of(machine, width, rounded(width.min(block_elements(machine))))
    }

    /// Strips of `cols` columns, and enough rows to keep a block busy.
    pub fn of(machine: Machine, width: usize, cols: usize) -> Strips {
        let rows = (block_elements(machine) / cols.next_power_of_two()).max(1);
        Strips { rows, cols, whole: width <= cols }
    }

    pub fn shape(self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    /// A block for each run of rows.
    pub fn row_grid(self, height: usize) -> [usize; 1] {
        [height.div_ceil(self.rows)]
    }

    /// A block for each tile.
    pub fn tile_grid(self, [height, width]: [usize; 2]) -> [usize; 2] {
        [height.div_ceil(self.rows), width.div_ceil(self.cols)]
    }
}

/// How many strips cover a row.
#[tile_fn]
pub(crate) fn count(#[constant] strips: Strips, width: usize) -> usize {
    if strips.whole { scalar(1_usize) } else { width.div_ceil(strips.cols) }
}

/// The sum along each of a block's rows of `term`, which takes the number of a strip.
#[tile_fn]
pub(crate) fn sum_over<A: Float>(
    #[constant] strips: Strips,
    width: usize,
    term: impl Fn(Tile<usize>) -> Tile<A>,
) -> Tile<A> {
    let mut sum = zeros::<A>([strips.rows, 1]);
    for j in 0..count(strips, width) {
        sum += term(j).sum_axis(1);
    }
    sum
}

/// Enough to make a block's fixed cost small: on a GPU, 16 for each thread of four warps.
pub(crate) fn block_elements(machine: Machine) -> usize {
    if machine.family == Family::Cpu { 8192 } else { 2048 }
}

/// The next power of two or, from 96 up, three quarters of one.
fn rounded(width: usize) -> usize {
    let power = width.next_power_of_two();
    if power >= 128 && width <= power / 4 * 3 { power / 4 * 3 } else { power }
}

/// The shape of the matrix whose rows are a tensor's lines along its last axis.
pub(crate) fn matrix_shape(shape: &[usize]) -> [usize; 2] {
    shape.split_last().map_or([1, 1], |(&width, others)| [others.iter().product(), width])
}

/// `x` as the matrix of its lines along the last axis.
pub(crate) fn rows_of<T: Element, const N: usize>(
    x: &Tensor<T, N>,
) -> Result<View<'_, T, 2>, Error> {
    x.reshape(matrix_shape(&x.shape()))
}

/// Like [`rows_of`], but writable.
pub(crate) fn rows_of_mut<T: Element, const N: usize>(
    y: &mut impl TensorMut<T, N>,
) -> Result<ViewMut<'_, T, 2>, Error> {
    let shape = matrix_shape(&y.as_tensor().shape());
    y.view_mut().reshape(shape)
}
