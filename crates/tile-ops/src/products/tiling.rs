//! Tiles and splits for a product.
//!
//! A larger tile reads each operand fewer times, and a smaller one gives more blocks. So the choice
//! is the largest tile that still gives every processor a block. Where even the smallest does not,
//! a GPU splits `k`.

use tile_kernel::{Number, Tensor};

use crate::machine::{Family, Machine};

/// Tiles' rows and columns, largest first.
const HOPPER: &[[usize; 2]] = &[[128, 256], [128, 128], [64, 128], [64, 64]];
const CUDA: &[[usize; 2]] = &[[128, 128], [64, 128], [64, 64]];
const MULTIPLY_ADDS: &[[usize; 2]] = &[[64, 64], [32, 64], [32, 32]];
const CPU: &[[usize; 2]] = &[[256, 256], [256, 128], [128, 128], [128, 64]];

/// A part with fewer steps spends more on starting and on its sum than it saves.
const LEAST_STEPS: usize = 4;
const MOST_SPLITS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    /// Rows, columns and depth.
    pub tile: [usize; 3],
    pub splits: usize,
}

pub(super) struct Problem {
    machine: Machine,
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
    /// Bytes of an element of `a`, in which the product is worked, and of `b`.
    bytes: [usize; 2],
    /// Whether `b` is stored as `[n, k]`.
    is_along_k: bool,
    /// The group of 4-bit weights.
    pub group: Option<usize>,
}

impl Problem {
    /// The last two axes of `a` and of `b` are the matrices'.
    pub fn of<A: Number, B: Number, const M: usize, const N: usize>(
        a: &Tensor<A, M>,
        b: &Tensor<B, N>,
        [batch, m, n]: [usize; 3],
    ) -> Problem {
        let [along_k, along_n] = [N - 2, N - 1].map(|axis| b.strides()[axis].unsigned_abs());
        Problem {
            machine: Machine::of(a.device()),
            batch,
            m,
            n,
            k: a.dim(M - 1),
            bytes: [size_of::<A>(), size_of::<B>()],
            is_along_k: along_k <= along_n || n == 1,
            group: None,
        }
    }

    /// With `splits` as asked for, but no more than there are steps.
    pub fn tiling(&self, splits: Option<usize>) -> Tiling {
        let tile = if self.m == 1 { self.vector_tile() } else { self.matrix_tile() };
        let steps = self.k.div_ceil(tile[2]);
        let splits = splits.unwrap_or_else(|| self.splits(tile, steps));
        Tiling { tile, splits: splits.min(steps).max(1) }
    }

    /// The tile of the kernel that adds the parts.
    pub fn sum_tile(&self) -> [usize; 2] {
        let columns = self.n.next_power_of_two().clamp(32, 512);
        [if self.m == 1 { 1 } else { 512 / columns }, columns]
    }

    fn blocks(&self, [rows, columns]: [usize; 2]) -> usize {
        self.batch * self.m.div_ceil(rows) * self.n.div_ceil(columns)
    }

    fn splits(&self, [rows, columns, _]: [usize; 3], steps: usize) -> usize {
        // Thin tiles wait on memory, and need several blocks on a processor to hide that.
        let resident = match self.machine.family {
            Family::Cpu => return 1,
            _ if rows == 1 => 4,
            _ if rows <= 32 => 2,
            _ => 1,
        };
        let wanted = resident * self.machine.processors / self.blocks([rows, columns]).max(1);
        wanted.min(steps / LEAST_STEPS).min(MOST_SPLITS)
    }

    fn vector_tile(&self) -> [usize; 3] {
        let weights = if self.group.is_some() { 2 } else { 1 };
        let (line, area) = match self.machine.family {
            Family::Cpu if self.is_along_k => (4096, 1 << 16),
            Family::Cpu => (512, 1 << 13),
            _ if self.is_along_k => (1024 * weights / self.bytes[1], 4096),
            _ => (128, 4096),
        };
        if self.is_along_k {
            let depth = self.k.next_power_of_two().clamp(32, line);
            [1, (area / depth).clamp(2, 64), depth]
        } else {
            let columns = self.n.next_power_of_two().clamp(8, line);
            [1, columns, area / line]
        }
    }

    fn matrix_tile(&self) -> [usize; 3] {
        let (Machine { family, processors, shared_bytes }, [bytes, _]) = (self.machine, self.bytes);
        let is_converted = self.bytes[1] != bytes || self.group.is_some();
        let (choices, depth) = match family {
            Family::Cpu => (CPU, if bytes == 1 { 512 } else { 256 }),
            Family::Vulkan => (MULTIPLY_ADDS, 32),
            _ if bytes > 2 => (MULTIPLY_ADDS, 32),
            // Bytes are summed twice over, and a converted tile takes registers on its way.
            Family::Hopper if bytes == 1 || is_converted => (&HOPPER[1..], 128 / bytes),
            Family::Hopper => (HOPPER, 64),
            Family::Cuda => (CUDA, 128 / bytes),
        };
        let within = |extent: usize, most| extent.next_power_of_two().clamp(16, most);
        let cut = |&[rows, columns]: &[usize; 2]| [within(self.m, rows), within(self.n, columns)];
        let fills = |&tile: &[usize; 2]| 4 * self.blocks(tile) >= 3 * processors;
        let smallest = cut(choices.last().expect("each family has tiles"));
        let [rows, columns] = choices.iter().map(cut).find(fills).unwrap_or(smallest);
        let is_thin = rows <= 32 && family != Family::Cpu;
        let columns = if is_thin { columns.min(64) } else { columns };
        let mut depth =
            self.k.next_power_of_two().clamp(32, if is_thin { 2 * depth } else { depth });
        while 2 * (rows + columns) * depth * bytes > shared_bytes && depth > 8 {
            depth /= 2;
        }
        [rows, columns, depth]
    }
}
