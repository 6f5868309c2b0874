//! Layouts of the three tiles of a matrix product.
//!
//! Threads divide the accumulator. Each then needs its rows of A and its columns of B for every
//! `k`, so an operand's layout is the accumulator's with the other operand's axis forgotten.

use tile_ir::{Dtype, Kernel, MAX_RANK, Op, OpKind, Precision, Shape};

use super::{Bit, LANE_BITS, Layout, WARPGROUP_BITS, bits_for};
use crate::Target;

/// The last two axes of a tile, which are its matrices'. Those before them number the matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MatrixAxes {
    pub rows: usize,
    pub columns: usize,
}

impl MatrixAxes {
    pub fn of(shape: Shape) -> MatrixAxes {
        MatrixAxes { rows: shape.rank() - 2, columns: shape.rank() - 1 }
    }
}

/// The fragments of `mma.sync.m16n8kK`, for one size of element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TensorCore {
    /// How many low bits of `k` lie within one 32-bit register.
    pub word_bits: usize,
    /// The type that `mma.sync` multiplies. An `f16` holds any 8-bit float.
    pub multiplied: Dtype,
    axes: MatrixAxes,
}

impl TensorCore {
    pub const ROWS: usize = 16;
    pub const COLUMNS: usize = 8;
    pub const WARPGROUP_ROWS: usize = 64;
    const WARPGROUP_COLUMNS: usize = 256;

    /// The fragments for the product `op`, if `target` has an instruction and `op` would fill it.
    pub fn of(kernel: &Kernel, op: &Op, target: Target) -> Option<TensorCore> {
        let tile_ir::Type { dtype, shape } = kernel.type_of(op.operands[1]);
        let multiplied = match dtype {
            _ if target == Target::SpirV => return None,
            Dtype::E4M3 | Dtype::E5M2 if matches!(target, Target::Sm89 | Target::Sm120) => dtype,
            Dtype::E4M3 | Dtype::E5M2 | Dtype::F16 => Dtype::F16,
            Dtype::BF16 | Dtype::I8 if target.is_since_ampere() => dtype,
            Dtype::F32 if target.is_since_ampere() && op.kind == OpKind::Mma(Precision::Tf32) => {
                dtype
            }
            _ => return None,
        };
        let axes = MatrixAxes::of(shape);
        let core = TensorCore { word_bits: bits_for(4 / dtype.size()), multiplied, axes };
        (shape[axes.rows] >= core.depth() && shape[axes.columns] >= TensorCore::COLUMNS)
            .then_some(core)
    }

    /// Whether `wgmma` has the shape and type of the product `op`. It would truncate TF32, not round it.
    pub fn suits_warpgroups(self, kernel: &Kernel, op: &Op) -> bool {
        let [rows, columns] = kernel.shape(op.result())[..] else { return false };
        let depth = kernel.shape(op.operands[1])[0];
        self.word_bits > 0
            && rows.is_multiple_of(TensorCore::WARPGROUP_ROWS)
            && columns.is_multiple_of(16)
            && depth.is_multiple_of(self.depth())
    }

    /// The extent of `k` in one fragment.
    pub fn depth(self) -> usize {
        8 << self.word_bits
    }

    /// The bits that number the 32-bit registers of a fragment of A.
    pub fn left_words(self) -> [Bit; 2] {
        [Bit::new(self.axes.rows, 3), Bit::new(self.axes.columns, self.word_bits + 2)]
    }

    /// The bit that numbers the 32-bit registers of a fragment of B.
    pub fn right_words(self) -> [Bit; 1] {
        [Bit::new(self.axes.rows, self.word_bits + 2)]
    }

    /// The bits that number the accumulators of a fragment.
    pub fn accumulators(self) -> [Bit; 2] {
        [Bit::new(self.axes.columns, 0), Bit::new(self.axes.rows, 3)]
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
    /// Whether it is done by `wgmma`, which never has `right` in registers.
    pub by_warpgroups: bool,
}

impl ProductLayouts {
    /// With `whole_rows`, warps divide rows alone if there are enough. A row can then be reduced,
    /// or be the left operand of another product, without leaving its warp.
    pub fn new(
        core: Option<TensorCore>,
        [left, right, shape]: [Shape; 3],
        thread_bits: usize,
        whole_rows: bool,
        for_warpgroups: bool,
    ) -> ProductLayouts {
        let MatrixAxes { rows, columns } = MatrixAxes::of(shape);
        let of_warpgroups =
            for_warpgroups.then(|| warpgroup_fragments(shape, thread_bits)).flatten();
        let accumulator = of_warpgroups.unwrap_or_else(|| match core {
            Some(_) => fragments(shape, thread_bits, whole_rows),
            None => register_blocks(shape, thread_bits),
        });
        let operand = |shape, kept: usize, depth: usize, words: &[Bit]| {
            let mut threads = accumulator.threads.map(|bit| bit.filter(|bit| bit.axis() != depth));
            if let Some(core) = core {
                let lanes = (core.word_bits..)
                    .map(|power| Bit::new(depth, power))
                    .take(2)
                    .chain(Bit::lowest(kept, 3));
                threads.iter_mut().zip(lanes).for_each(|(lane, bit)| *lane = Some(bit));
            }
            Layout {
                operand: Some([words.first().copied(), words.get(1).copied()]),
                ..Layout::new(shape, threads)
            }
        };
        let left =
            operand(left, rows, columns, &core.map_or(Vec::new(), |core| core.left_words().into()));
        let right = operand(
            right,
            columns,
            rows,
            &core.map_or(Vec::new(), |core| core.right_words().into()),
        );
        ProductLayouts { left, right, accumulator, core, by_warpgroups: of_warpgroups.is_some() }
    }

    /// How many instructions the product takes in each thread.
    pub fn steps(&self) -> usize {
        let depth = self.left.shape[MatrixAxes::of(self.left.shape).columns];
        super::RegisterMap::new(&self.accumulator).len() * depth
            / self.core.map_or(1, |core| 4 * core.depth())
    }
}

/// The lanes of any tensor-core accumulator.
fn fragment_lanes(MatrixAxes { rows, columns }: MatrixAxes) -> impl Iterator<Item = Bit> {
    [1, 2].map(|power| Bit::new(columns, power)).into_iter().chain(Bit::lowest(rows, 3))
}

/// The accumulator of `wgmma`. A warpgroup has 64 rows at a time, and one unbroken run of columns.
fn warpgroup_fragments(shape: Shape, thread_bits: usize) -> Option<Layout> {
    let mut threads: Vec<_> = fragment_lanes(MatrixAxes::of(shape))
        .chain([4, 5].map(|power| Bit::new(0, power)))
        .collect();
    let (mut rows, mut columns) = (TensorCore::WARPGROUP_ROWS, shape[1]);
    for _ in 0..thread_bits.checked_sub(WARPGROUP_BITS)? {
        threads.push(if shape[0].is_multiple_of(2 * rows) {
            rows *= 2;
            Bit::new(0, bits_for(rows) - 1)
        } else {
            // A narrower part could start within a panel of B.
            columns = Some(columns / 2).filter(|&half| half.is_power_of_two() && half >= 64)?;
            Bit::new(1, bits_for(columns))
        });
    }
    (columns <= TensorCore::WARPGROUP_COLUMNS)
        .then(|| Layout::new(shape, threads.into_iter().map(Some)))
}

/// The accumulator of `mma.sync`. Each warp gets matrices of its own, or else as square a part as
/// divides evenly, as that reads the least of A and B.
fn fragments(shape: Shape, thread_bits: usize, whole_rows: bool) -> Layout {
    let MatrixAxes { rows, columns } = MatrixAxes::of(shape);
    let lanes = fragment_lanes(MatrixAxes { rows, columns });
    let (mut next, mut splits) = ([0; MAX_RANK], [0; MAX_RANK]);
    (next[rows], next[columns]) = (bits_for(TensorCore::ROWS), bits_for(TensorCore::COLUMNS));
    let warps = (LANE_BITS..thread_bits).map(|_| {
        let merit = |&axis: &usize| {
            let divides = Bit::new(axis, next[axis]).divides(shape);
            (whole_rows && axis != columns, divides, axis < rows, shape[axis] >> splits[axis])
        };
        let axis = (0..=columns)
            .rev()
            .filter(|&axis| next[axis] < bits_for(shape[axis]))
            .max_by_key(merit)?;
        splits[axis] += 1;
        next[axis] += 1;
        Some(Bit::new(axis, next[axis] - 1))
    });
    Layout::new(shape, lanes.map(Some).chain(warps))
}

/// The accumulator of a product by multiply-adds: a near-square block of one matrix in each thread,
/// with up to four neighbouring columns so that B is read in vectors.
fn register_blocks(shape: Shape, thread_bits: usize) -> Layout {
    let MatrixAxes { rows, columns } = MatrixAxes::of(shape);
    let mut kept: Vec<_> = shape.iter().map(|&extent| bits_for(extent)).collect();
    for _ in 0..thread_bits {
        let divisible = (0..=columns).rev().filter(|&axis| kept[axis] > 0);
        if let Some(axis) = divisible.max_by_key(|&axis| (axis < rows, kept[axis])) {
            kept[axis] -= 1;
        }
    }
    let spread = |axis: usize, first: usize| {
        (first..).map(move |power| Bit::new(axis, power)).take(bits_for(shape[axis]) - kept[axis])
    };
    let mut across = spread(columns, kept[columns].min(2));
    let in_lanes: Vec<_> = across.by_ref().take(3).collect();
    let matrices = (0..rows).rev().flat_map(|axis| spread(axis, 0));
    Layout::new(
        shape,
        in_lanes.into_iter().chain(spread(rows, 0)).chain(across).chain(matrices).map(Some),
    )
}
