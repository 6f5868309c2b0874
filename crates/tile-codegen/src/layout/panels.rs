//! The arrangement of a matrix in shared memory that TMA writes and `wgmma` reads.
//!
//! Its *lines*, which are contiguous in global memory, are cut into panels of up to 128 bytes. A
//! panel holds its piece of every line, one after another, and address bits from 7 up flip those
//! from 4 up, so that eight lines' first 16 bytes lie in different banks.

use tile_ir::Shape;

use super::shared::Image;
use super::{Bit, SharedLayout, VECTOR_BYTES, bits_for};

/// The lines after which the swizzle repeats.
const PATTERN_LINES: usize = 8;

/// The most lines that one copy by TMA can move.
const BOX_LINES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Panels {
    pub lines: usize,
    /// The elements of a line.
    pub length: usize,
    /// The bytes of a line in each panel: 32, 64 or 128.
    pub width: usize,
    pub element_bytes: usize,
}

impl Panels {
    /// Where a buffer must start for the swizzle of its addresses to be that of its offsets.
    pub const ALIGNMENT: usize = 1024;

    pub fn new(lines: usize, length: usize, element_bytes: usize) -> Option<Panels> {
        let width = [128, 64, 32]
            .into_iter()
            .find(|&width| (length * element_bytes).is_multiple_of(width))?;
        lines.is_multiple_of(PATTERN_LINES).then_some(Panels {
            lines,
            length,
            width,
            element_bytes,
        })
    }

    pub fn bytes(&self) -> usize {
        self.lines * self.length * self.element_bytes
    }

    pub fn panel_bytes(&self) -> usize {
        self.lines * self.width
    }

    pub fn pattern_bytes(&self) -> usize {
        PATTERN_LINES * self.width
    }

    /// The elements of a line in each panel.
    pub fn panel_length(&self) -> usize {
        self.width / self.element_bytes
    }

    /// The lines for each copy, if `parts` blocks are to fetch equal shares.
    pub fn box_lines(&self, parts: usize) -> Option<usize> {
        (PATTERN_LINES..=BOX_LINES)
            .rev()
            .find(|lines| lines % PATTERN_LINES == 0 && self.lines.is_multiple_of(lines * parts))
    }

    /// The offsets for a tile of `shape`, whose lines run along `axis`, and are numbered by its
    /// other long axis.
    pub fn layout(&self, shape: Shape, axis: usize) -> SharedLayout {
        let image = |bit: Bit| {
            let (weight, flip) =
                (bit.weight() as usize, |flip: usize| Image { flip: flip as u32, step: 0 });
            match bit.axis() == axis {
                true if weight < self.panel_length() => flip(weight * self.element_bytes),
                true => Image {
                    flip: 0,
                    step: (weight / self.panel_length() * self.panel_bytes()) as u32,
                },
                false if weight < PATTERN_LINES => {
                    flip((weight * self.width) | ((weight * self.width / 128) * VECTOR_BYTES))
                }
                false => Image { flip: 0, step: (weight * self.width) as u32 },
            }
        };
        SharedLayout {
            images: Bit::all(shape).map(|bit| (bit, image(bit))).collect(),
            contiguous: Bit::lowest(axis, bits_for(VECTOR_BYTES / self.element_bytes)).collect(),
            turns: Vec::new(),
            bytes: self.bytes().next_multiple_of(Panels::ALIGNMENT),
            alignment: Panels::ALIGNMENT,
        }
    }
}
