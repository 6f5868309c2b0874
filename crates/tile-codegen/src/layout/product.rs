//! Layouts of the three tiles of a matrix product.
//!
//! Threads divide the accumulator. Each then needs its rows of A and its columns of B for every
//! `k`, so an operand's layout is the accumulator's with the other operand's axis forgotten.

use tile_ir::{Dtype, Shape};

use super::{Bit, LANE_BITS, Layout, bits_for};

/// The instruction `mma.sync.m16n8kK`, for one element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TensorCore {
    /// How many low bits of `k` lie within one 32-bit register.
    pub word_bits: usize,
}

impl TensorCore {
    pub const ROWS: usize = 16;
    pub const COLUMNS: usize = 8;

    /// The instruction for a product with a `[k, n]` right operand, if it would fill one.
    pub fn for_product(dtype: Dtype, right: Shape) -> Option<TensorCore> {
        let core = match dtype {
            Dtype::F16 | Dtype::BF16 => TensorCore { word_bits: 1 },
            Dtype::I8 => TensorCore { word_bits: 2 },
            _ => return None,
        };
        (right[0] >= core.depth() && right[1] >= TensorCore::COLUMNS).then_some(core)
    }

    /// The extent of `k` in one instruction.
    pub fn depth(self) -> usize {
        8 << self.word_bits
    }

    /// The bits that number the 32-bit registers of A in one instruction.
    pub fn left_words(self) -> [Bit; 2] {
        [Bit::new(0, 3), Bit::new(1, self.word_bits + 2)]
    }

    /// The bit that numbers the 32-bit registers of B in one instruction.
    pub fn right_words(self) -> [Bit; 1] {
        [Bit::new(0, self.word_bits + 2)]
    }

    /// The bits that number the accumulators of one instruction.
    pub fn accumulators() -> [Bit; 2] {
        [Bit::new(1, 0), Bit::new(0, 3)]
    }
}

/// Where `accumulator + left right` wants its tiles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProductLayouts {
    pub left: Layout,
    pub right: Layout,
    pub accumulator: Layout,
    /// `None` for a product by multiply-adds.
    pub core: Option<TensorCore>,
}

impl ProductLayouts {
    /// With `whole_rows`, warps divide rows alone if there are enough. A row can then be reduced,
    /// or be the left operand of another product, without leaving its warp.
    pub fn new(
        dtype: Dtype,
        left: Shape,
        right: Shape,
        thread_bits: usize,
        whole_rows: bool,
    ) -> ProductLayouts {
        let shape = left.with_extent(1, 1).with_extent(1, right[1]);
        let core = TensorCore::for_product(dtype, right);
        let accumulator = match core {
            Some(_) => fragments(shape, thread_bits, whole_rows),
            None => register_blocks(shape, thread_bits),
        };
        let operand = |shape, kept: usize, words: &[Bit]| {
            let mut threads = accumulator.threads.map(|bit| bit.filter(|bit| bit.axis() == kept));
            if let Some(core) = core {
                let depth = (core.word_bits..).map(|power| Bit::new(1 - kept, power)).take(2);
                threads
                    .iter_mut()
                    .zip(depth.chain(Bit::lowest(kept, 3)))
                    .for_each(|(lane, bit)| *lane = Some(bit));
            }
            Layout {
                operand: Some([words.first().copied(), words.get(1).copied()]),
                ..Layout::new(shape, threads)
            }
        };
        let (left, right) = match core {
            Some(core) => {
                (operand(left, 0, &core.left_words()), operand(right, 1, &core.right_words()))
            }
            None => (operand(left, 0, &[]), operand(right, 1, &[])),
        };
        ProductLayouts { left, right, accumulator, core }
    }
}

/// The accumulator of `mma.sync`. Each warp gets as square a part as divides evenly, as that is the
/// one that reads the least of A and B.
fn fragments(shape: Shape, thread_bits: usize, whole_rows: bool) -> Layout {
    let lanes = [Bit::new(1, 1), Bit::new(1, 2), Bit::new(0, 0), Bit::new(0, 1), Bit::new(0, 2)];
    let mut next = [bits_for(TensorCore::ROWS), bits_for(TensorCore::COLUMNS)];
    let mut per_warp = [shape[0], shape[1]];
    let warps = (LANE_BITS..thread_bits).map(|_| {
        let merit = |&axis: &usize| {
            (whole_rows && axis == 0, Bit::new(axis, next[axis]).divides(shape), per_warp[axis])
        };
        let axis = [1, 0]
            .into_iter()
            .filter(|&axis| next[axis] < bits_for(shape[axis]))
            .max_by_key(merit)?;
        per_warp[axis] /= 2;
        next[axis] += 1;
        Some(Bit::new(axis, next[axis] - 1))
    });
    Layout::new(shape, lanes.into_iter().map(Some).chain(warps))
}

/// The accumulator of a product by multiply-adds: a near-square block in each thread, with up to
/// four neighbouring columns so that B is read in vectors.
fn register_blocks(shape: Shape, thread_bits: usize) -> Layout {
    let total = [bits_for(shape[0]), bits_for(shape[1])];
    let mut kept = total;
    for _ in 0..thread_bits {
        let longer = usize::from(kept[1] > kept[0]);
        kept[longer] = kept[longer].saturating_sub(1);
    }
    let mut columns = (kept[1].min(2)..).map(|power| Bit::new(1, power)).take(total[1] - kept[1]);
    let in_lanes: Vec<_> = columns.by_ref().take(3).collect();
    Layout::new(
        shape,
        in_lanes.into_iter().chain(Bit::lowest(0, total[0] - kept[0])).chain(columns).map(Some),
    )
}
