//! Tiles and splits for a product.
//!
//! A larger tile reads each operand fewer times, and a smaller one gives more blocks. So the choice
//! is the largest tile that still gives every processor a block. Where even the smallest does not,
//! a GPU splits `k`.

use tile_kernel::{Number, Schedule, Tensor};

use super::steps::{Method, Steps};
use crate::machine::{Family, Machine};

/// Tiles' rows and columns, largest first.
const HOPPER: &[[usize; 2]] = &[[128, 256], [128, 128], [64, 128], [64, 64]];
const CUDA: &[[usize; 2]] = &[[128, 128], [64, 128], [64, 64]];
const MULTIPLY_ADDS: &[[usize; 2]] = &[[64, 64], [32, 64], [32, 32]];
const CPU: &[[usize; 2]] = &[[256, 256], [256, 128], [128, 128], [128, 64]];

/// A part with fewer steps spends more on starting and on its sum than it saves.
const LEAST_STEPS: usize = 4;
const MOST_SPLITS: usize = 64;
/// The most rows of a tile that waits on memory more than on products.
const THIN: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub steps: Steps,
    /// The parts of `k`, and the most steps in one.
    pub splits: usize,
    pub span: usize,
    pub schedule: Schedule,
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
    /// Whether each element of `b` is two weights.
    pub is_packed: bool,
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
            is_packed: false,
        }
    }

    /// With at most the `splits` that are asked for.
    pub fn tiling(&self, splits: Option<usize>) -> Tiling {
        let is_along_k = self.is_along_k || self.is_packed;
        let is_cuda = matches!(self.machine.family, Family::Hopper | Family::Cuda);
        // Tensor cores take converted weights in fewer instructions, even for one row.
        let wants_mma = is_cuda && self.bytes == [2, 1];
        let is_few = self.is_packed && self.machine.family == Family::Cpu && self.m <= THIN;
        let steps = if is_few || self.m == 1 && is_along_k && !wants_mma {
            self.dots()
        } else {
            self.products(is_along_k)
        };
        let count = self.k.div_ceil(steps.depth).max(1);
        let splits = splits.unwrap_or_else(|| self.splits(steps, count));
        let span = count.div_ceil(splits.clamp(1, MOST_SPLITS));
        // Kernels count a part's steps in 32 bits.
        let splits = if u32::try_from(span).is_ok() { count.div_ceil(span) } else { 1 };
        // With few threads each takes several rows of weights, and reads its part of `a` only once.
        let mut schedule = Schedule::default();
        schedule.warps = (is_cuda && steps.method == Method::Dots).then_some(4);
        Tiling { steps, splits, span, schedule }
    }

    /// The tile of the kernel that adds the parts.
    pub fn sum_tile(&self) -> [usize; 2] {
        let columns = self.n.next_power_of_two().clamp(32, 512);
        [if self.m == 1 { 1 } else { 512 / columns }, columns]
    }

    fn blocks(&self, [rows, columns]: [usize; 2]) -> usize {
        self.batch * self.m.div_ceil(rows) * self.n.div_ceil(columns)
    }

    fn splits(&self, Steps { rows, columns, .. }: Steps, count: usize) -> usize {
        // Thin tiles wait on memory, and need several blocks on a processor to hide that.
        let resident = match self.machine.family {
            Family::Cpu => return 1,
            _ if rows <= THIN && self.is_packed => 4,
            _ if rows <= THIN => 2,
            _ => 1,
        };
        let wanted = resident * self.machine.processors / self.blocks([rows, columns]).max(1);
        wanted.min(count / LEAST_STEPS)
    }

    fn dots(&self) -> Steps {
        let (most_depth, most_columns, area) = match self.machine.family {
            Family::Cpu if self.m > 1 => (1024, 64, usize::MAX),
            Family::Cpu => (4096, 64, usize::MAX),
            _ => (2048, 64, 8192 * (1 + usize::from(self.is_packed))),
        };
        let depth = self.k.next_power_of_two().clamp(32, most_depth);
        let share = (self.batch * self.n / (2 * self.machine.processors)).max(2);
        let columns = (area / depth).min(most_columns).min(1 << share.ilog2());
        // The CPU's own thin `mma` is quicker, if it can read the weights where they lie.
        let is_direct = self.machine.family == Family::Cpu && self.bytes[0] == self.bytes[1];
        let method = if is_direct { Method::AlongK } else { Method::Dots };
        // Two rows are quicker apart than by way of widened weights in memory.
        let rows = if self.m == 2 { 1 } else { self.m.next_power_of_two() };
        Steps { rows, columns, depth, method }
    }

    fn products(&self, is_along_k: bool) -> Steps {
        let (Machine { family, processors, shared_bytes }, [bytes, _]) = (self.machine, self.bytes);
        let is_converted = self.bytes[1] != bytes;
        let method = match family {
            _ if !is_along_k => Method::AlongN,
            Family::Hopper if is_converted && bytes == 2 => Method::Transposed,
            // The CPU packs its right operand, so that should be the smaller.
            Family::Cpu if (17..=64).contains(&self.m) => Method::Transposed,
            _ => Method::AlongK,
        };
        let (choices, depth) = match family {
            Family::Cpu => (CPU, 1024),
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
        let (columns, depth) = match family {
            _ if rows > THIN => (columns, depth),
            // The CPU's prefetcher wants long runs.
            Family::Cpu if !is_along_k => (within(self.n / processors, 512), 256),
            _ => (columns.min(64), 2 * depth),
        };
        let mut depth = self.k.next_power_of_two().clamp(32, depth);
        while 2 * (rows + columns) * depth * bytes > shared_bytes && depth > 8 {
            depth /= 2;
        }
        Steps { rows: if self.m == 1 && !is_along_k { 1 } else { rows }, columns, depth, method }
    }
}
