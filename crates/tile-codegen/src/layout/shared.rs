//! Tiles in shared memory, swizzled so that neither the writer nor the reader has bank conflicts.
//!
//! The banks serve one 128-byte line at a time, to a *phase* of neighbouring lanes. A phase is free
//! of conflicts if the coordinate bits that its lanes set have independent images in that line. So
//! the writer's bits go into the line as they are, and each bit of the reader's that is left outside
//! it also flips a bit of the line that the reader does not use.

use super::registers::squeezed_extent;
use super::{Bit, Coord, LANE_BITS, Layout, MemoryOrder, ThreadBits, VECTOR_BYTES, bits_for};
use tile_ir::Shape;

const LINE_BYTES: usize = 128;
const BANK_BYTES: usize = 4;

/// What one coordinate bit, or several, contribute to a byte offset.
///
/// The offset is `flip + step`. Flips, which stay within a small atom, combine by XOR. Steps add, so
/// that atoms can repeat any number of times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Image {
    pub flip: u32,
    pub step: u32,
}

/// The byte offset of each element of a tile in a buffer.
#[derive(Clone, Debug)]
pub(crate) struct SharedLayout {
    pub(super) images: Vec<(Bit, Image)>,
    /// The bits of neighbouring elements that can move as one aligned vector, the fastest first.
    pub contiguous: Vec<Bit>,
    /// Bits that the buffer is too small for. Each setting of them takes its own turn in it.
    pub turns: Vec<Bit>,
    pub bytes: usize,
    /// What its buffer's address must be a multiple of.
    pub alignment: usize,
}

impl SharedLayout {
    /// Plain row-major order, which is the same for every shape of one size.
    pub fn row_major(shape: Shape, element_bytes: usize) -> SharedLayout {
        let stride =
            |bit: Bit| (element_bytes * shape[bit.axis() + 1..].iter().product::<usize>()) as u32;
        let images =
            Bit::all(shape).map(|bit| (bit, Image { flip: 0, step: stride(bit) * bit.weight() }));
        let last =
            Bit::lowest(shape.rank().saturating_sub(1), bits_for(VECTOR_BYTES / element_bytes));
        let contiguous = last.take_while(|bit| !shape.is_empty() && bit.divides(shape)).collect();
        SharedLayout {
            images: images.collect(),
            contiguous,
            turns: Vec::new(),
            bytes: shape.elements() * element_bytes,
            alignment: LINE_BYTES,
        }
    }

    /// For handing a tile from one layout to another, in a buffer of about `budget` bytes at most.
    pub fn between(
        writer: &Layout,
        reader: &Layout,
        element_bytes: usize,
        budget: usize,
    ) -> SharedLayout {
        let shape = writer.shape;
        // Registers have no order, so any bits that both sides keep in them can form a vector.
        let common: Vec<_> = Bit::all(shape)
            .filter(|&bit| writer.in_registers(bit) && reader.in_registers(bit))
            .collect();
        let vector = common
            .iter()
            .copied()
            .filter(|bit| bit.divides(shape))
            .take(bits_for(VECTOR_BYTES / element_bytes));
        let vector: Vec<_> = vector.collect();
        let excess = bits_for((shape.elements() * element_bytes).div_ceil(budget));
        let turns =
            common.into_iter().rev().filter(|bit| !vector.contains(bit)).take(excess).collect();
        let phase = bits_for(LINE_BYTES / (element_bytes << vector.len())).min(LANE_BITS);
        let [writes, reads] = [writer, reader]
            .map(|layout| layout.lanes()[..phase].iter().flatten().copied().collect::<Vec<_>>());
        SharedLayout::swizzled(shape, element_bytes, vector, turns, &writes, &reads)
    }

    /// For a tile that arrives from global memory in `order`, and is read into `reader`.
    pub fn staging(order: &MemoryOrder, reader: &Layout) -> SharedLayout {
        let MemoryOrder { shape, fastest, element_bytes, .. } = *order;
        let vector = Bit::lowest(fastest, bits_for(VECTOR_BYTES / element_bytes))
            .take_while(|bit| bit.divides(shape));
        let vector: Vec<_> = vector.collect();
        let phase = bits_for(LINE_BYTES / (element_bytes << vector.len())).min(LANE_BITS);
        let first_phase = |bits: &mut dyn Iterator<Item = Bit>| {
            bits.filter(|bit| !vector.contains(bit)).take(phase).collect::<Vec<_>>()
        };
        let writes = first_phase(
            &mut order.axes().flat_map(|axis| Bit::lowest(axis, bits_for(shape[axis]))),
        );
        let reads = match MatrixRows::find(&vector, element_bytes, reader) {
            Some(matrix) => matrix.rows.to_vec(),
            None => first_phase(&mut reader.lanes().iter().flatten().copied()),
        };
        SharedLayout::swizzled(shape, element_bytes, vector, Vec::new(), &writes, &reads)
    }

    fn swizzled(
        shape: Shape,
        element_bytes: usize,
        vector: Vec<Bit>,
        turns: Vec<Bit>,
        writes: &[Bit],
        reads: &[Bit],
    ) -> SharedLayout {
        let exists = |bit: Bit| (bit.weight() as usize) < shape[bit.axis()];
        let line_bits = bits_for(LINE_BYTES / element_bytes);
        let mut atom = vector.clone();
        for &bit in writes.iter().chain(reads) {
            if exists(bit) && !atom.contains(&bit) {
                atom.push(bit);
            }
        }
        let offset = |position: usize| (element_bytes << position) as u32;
        let banks = vector.len().max(bits_for(BANK_BYTES.div_ceil(element_bytes)))
            ..line_bits.min(atom.len());
        let mut spare_banks = banks.filter(|&position| !reads.contains(&atom[position]));
        let mut images = Vec::new();
        for (position, &bit) in atom.iter().enumerate() {
            let swizzle =
                if position >= line_bits { spare_banks.next().map_or(0, offset) } else { 0 };
            images.push((bit, Image { flip: offset(position) | swizzle, step: 0 }));
        }

        let mut bytes = offset(atom.len());
        for (axis, &extent) in shape.iter().enumerate().rev() {
            let placed = atom
                .iter()
                .chain(&turns)
                .filter(|bit| bit.axis() == axis)
                .map(|bit| bit.weight())
                .sum::<u32>();
            let outer =
                Bit::lowest(axis, bits_for(extent)).filter(|bit| bit.weight() & placed == 0);
            images.extend(
                outer
                    .enumerate()
                    .map(|(power, bit)| (bit, Image { flip: 0, step: bytes << power })),
            );
            bytes *= squeezed_extent(extent, placed);
        }
        SharedLayout {
            images,
            contiguous: vector,
            turns,
            bytes: bytes as usize,
            alignment: LINE_BYTES,
        }
    }

    /// The image of one bit. A bit that no element has leads nowhere.
    pub fn of_bit(&self, bit: Option<Bit>) -> Image {
        self.images
            .iter()
            .find(|(known, _)| Some(*known) == bit)
            .map_or_else(Image::default, |&(_, image)| image)
    }

    pub fn of_coord(&self, coord: &Coord) -> Image {
        let set = self.images.iter().filter(|(bit, _)| bit.is_set(coord));
        set.fold(Image::default(), |sum, (_, image)| Image {
            flip: sum.flip ^ image.flip,
            step: sum.step + image.step,
        })
    }
}

/// How `ldmatrix` fills a layout. It reads four matrices of eight 16-byte rows, whose addresses come
/// from eight lanes each, and gives every lane 32 bits of each matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MatrixRows {
    /// Whether a lane's 32 bits come from two rows, and not from one.
    pub transposed: bool,
    /// The bits of the elements within those 32 bits.
    pub word: Vec<Bit>,
    /// The bits that number a matrix's rows.
    pub rows: [Bit; 3],
    /// The bits that number the matrices of one instruction.
    pub matrices: [Bit; 2],
}

impl MatrixRows {
    /// Finds the form that reads into `layout` from a buffer with these `contiguous` bits.
    pub fn find(contiguous: &[Bit], element_bytes: usize, layout: &Layout) -> Option<MatrixRows> {
        // No lane can be masked, so every element that a lane would get must exist.
        let whole = layout.threads.iter().flatten().all(|bit| bit.divides(layout.shape));
        if !whole || element_bytes > BANK_BYTES || element_bytes << contiguous.len() != VECTOR_BYTES
        {
            return None;
        }
        let [a, b, c, d, e] = layout.lanes().iter().copied().collect::<Option<Vec<_>>>()?[..]
        else {
            return None;
        };
        let usable = |bit: &Bit| layout.in_registers(*bit) && bit.divides(layout.shape);
        let (word, across) = contiguous.split_at(contiguous.len() - 2);
        let (transposed, word, rows) = if across == [a, b] && word.iter().all(usable) {
            (false, word.to_vec(), [c, d, e])
        } else if contiguous == [c, d, e] {
            let pair = Some(Bit::new(a.axis(), 0)).filter(usable)?;
            (true, vec![pair], [pair, a, b])
        } else {
            return None;
        };
        // After the registers that the consumer wants together, go across `k` rather than along it.
        let wanted = layout.operand.into_iter().flatten().flatten();
        let others = Bit::all(layout.shape);
        let mut matrices = Vec::new();
        for bit in wanted
            .chain(others.clone().filter(|bit| bit.axis() == c.axis()))
            .chain(others)
            .filter(usable)
        {
            if matrices.len() < 2 && !matrices.contains(&bit) && !word.contains(&bit) {
                matrices.push(bit);
            }
        }
        Some(MatrixRows { transposed, word, rows, matrices: matrices.try_into().ok()? })
    }

    /// The thread bits for addresses: a lane names the start of a row, and not the elements that it holds.
    pub fn addressing(&self, layout: &Layout) -> ThreadBits {
        let mut threads = layout.threads;
        threads
            .iter_mut()
            .zip(self.rows.iter().chain(&self.matrices))
            .for_each(|(lane, &bit)| *lane = Some(bit));
        threads
    }

    /// The bits of the elements that a lane holds for one instruction.
    pub fn held(&self) -> Vec<Bit> {
        [&self.word[..], &self.matrices].concat()
    }
}
