//! How a product is cut into cooperative matrices, and how those lie in shared memory.
//!
//! Subgroups divide the accumulator's matrices among them. Operands lie in plain lines, which is
//! all that a matrix can be loaded from.

use tile_ir::{Dtype, Kernel, Op, OpKind, Precision, Shape};

use super::shared::Image;
use super::{Bit, Coord, Layout, RegisterMap, SharedLayout, VECTOR_BYTES, bits_for};
use crate::MatrixShape;
use crate::machine::Machine;

/// The bytes of an element of an accumulator.
const SUM_BYTES: usize = 4;

/// An accumulator, as matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// The rows and columns of one matrix.
    pub extents: [usize; 2],
    /// The subgroup that has each matrix. No lane sets a bit.
    pub subgroups: Layout,
    /// The same elements in the same subgroups' ordinary registers.
    pub registers: Layout,
}

impl Tiling {
    /// The matrices for the product `op`, if `machine` has some that divide it.
    pub fn of(
        kernel: &Kernel,
        op: &Op,
        machine: &Machine,
        thread_bits: usize,
    ) -> Option<(MatrixShape, Tiling)> {
        let tile_ir::Type { dtype, shape: right } = kernel.type_of(op.operands[1]);
        // An `f16` holds any 8-bit float.
        let is_byte = matches!(dtype, Dtype::E4M3 | Dtype::E5M2);
        let matrix = machine.matrices(if is_byte { Dtype::F16 } else { dtype })?;
        let (shape, extents) = (kernel.shape(op.result()), [matrix.rows, matrix.columns]);
        let suits = op.kind == OpKind::Mma(Precision::Full)
            && kernel.dtype(op.result()) == matrix.sum
            && shape.rank() == 2
            && right[0].is_multiple_of(matrix.depth)
            && (0..2).all(|axis| shape[axis].is_multiple_of(extents[axis]));
        suits.then(|| (matrix, Tiling::new(shape, extents, machine.lane_bits, thread_bits)))
    }

    /// Each subgroup gets as square a part as divides evenly, as that reads the least of A and B.
    pub(super) fn new(
        shape: Shape,
        extents: [usize; 2],
        lane_bits: usize,
        thread_bits: usize,
    ) -> Tiling {
        let (mut next, mut splits) = (extents.map(bits_for), [0; 2]);
        let split = |_| {
            let even = [1, 0].into_iter().filter(|&axis| Bit::new(axis, next[axis]).divides(shape));
            let axis = even.max_by_key(|&axis| shape[axis] >> splits[axis])?;
            splits[axis] += 1;
            next[axis] += 1;
            Some(Bit::new(axis, next[axis] - 1))
        };
        let subgroups: Vec<_> = (lane_bits..thread_bits).map(split).collect();
        let spare = bits_for(extents[0] * extents[1]).saturating_sub(lane_bits);
        let lanes = within(extents).skip(spare.min(bits_for(VECTOR_BYTES / SUM_BYTES))).map(Some);
        let with_lanes = |lanes: Vec<Option<Bit>>| {
            let lanes = lanes.into_iter().chain(std::iter::repeat(None)).take(lane_bits);
            Layout::new(shape, lanes.chain(subgroups.iter().copied()))
        };
        Tiling {
            extents,
            subgroups: with_lanes(Vec::new()),
            registers: with_lanes(lanes.collect()),
        }
    }

    /// The offsets along `axis` at which a subgroup's matrices start.
    pub fn starts_along(&self, axis: usize) -> Vec<u32> {
        let offsets = RegisterMap::new(&self.subgroups).along(axis);
        offsets.filter(|offset| offset % self.extents[axis] as u32 == 0).collect()
    }

    /// The offset of each of a subgroup's matrices, in row-major order.
    pub fn starts(&self) -> Vec<Coord> {
        RegisterMap::new(&self.subgroups).groups(&within(self.extents).collect::<Vec<_>>())
    }

    /// For handing the accumulator between matrices and registers: one whole matrix after another,
    /// in turns if they would take over `budget` bytes.
    pub fn exchange(&self, budget: usize) -> SharedLayout {
        let mut placed: Vec<_> = within(self.extents).collect();
        placed.extend(self.subgroups.threads.iter().flatten());
        let mut turns = Vec::new();
        for bit in Bit::all(self.registers.shape) {
            if !placed.contains(&bit) {
                let has_room = (2 * SUM_BYTES) << placed.len() <= budget;
                if has_room { placed.push(bit) } else { turns.push(bit) }
            }
        }
        let image =
            |(position, &bit)| (bit, Image { flip: 0, step: (SUM_BYTES as u32) << position });
        SharedLayout {
            images: placed.iter().enumerate().map(image).collect(),
            contiguous: placed[..bits_for(VECTOR_BYTES / SUM_BYTES)].to_vec(),
            turns,
            bytes: SUM_BYTES << placed.len(),
            alignment: VECTOR_BYTES,
        }
    }
}

/// The bits of the elements of one matrix, in row-major order.
fn within([rows, columns]: [usize; 2]) -> impl Iterator<Item = Bit> {
    Bit::lowest(1, bits_for(columns)).chain(Bit::lowest(0, bits_for(rows)))
}

impl SharedLayout {
    /// A matrix whose lines run along `axis`. With `padded`, each takes an odd number of vectors,
    /// so that neighbouring lines start in different banks.
    pub fn lines(shape: Shape, axis: usize, element_bytes: usize, padded: bool) -> SharedLayout {
        let vectors = (shape[axis] * element_bytes).div_ceil(VECTOR_BYTES) | usize::from(padded);
        let stride =
            |bit: Bit| if bit.axis() == axis { element_bytes } else { vectors * VECTOR_BYTES };
        let image = |bit: Bit| (bit, Image { flip: 0, step: stride(bit) as u32 * bit.weight() });
        let vector = Bit::lowest(axis, bits_for(VECTOR_BYTES / element_bytes));
        SharedLayout {
            images: Bit::all(shape).map(image).collect(),
            contiguous: vector.take_while(|bit| bit.divides(shape)).collect(),
            turns: Vec::new(),
            bytes: shape[1 - axis] * vectors * VECTOR_BYTES,
            alignment: VECTOR_BYTES,
        }
    }
}
