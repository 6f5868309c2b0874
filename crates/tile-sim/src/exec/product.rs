//! `mma`, and the arithmetic that it shares with `wgmma`.
//!
//! A register holds an 8-row matrix of four 32-bit words a row: lane `4 * row + word`. Larger
//! operands are several such matrices, down first, then across.

use half::slice::HalfFloatSliceExt;

use super::step::Step;
use super::{ALL_LANES, Outcome};
use crate::program::{Mma, MmaElement, Reg, Row, WARP_SIZE};

impl Step<'_, '_> {
    pub fn mma(&mut self, mma: &Mma) -> Outcome {
        self.require_whole_warp()?;
        [&mma.a, &mma.b, &mma.c]
            .iter()
            .try_for_each(|regs| self.require_defined(regs, ALL_LANES))?;
        let registers = &mut self.warp.registers;
        let mut products = [[0.0; 8]; 16];
        for (depth, &b) in mma.b.iter().enumerate() {
            let b = Fragment::new(&registers[b], mma.elements[1]).transposed();
            for (half, sums) in products.chunks_exact_mut(8).enumerate() {
                Fragment::new(&registers[mma.a[2 * depth + half]], mma.elements[0])
                    .multiply(&b, sums);
            }
        }
        let results: [Row; 4] = std::array::from_fn(|index| {
            let c = &registers[mma.c[index]];
            std::array::from_fn(|lane| {
                let (row, column) = accumulator_position(index, lane);
                accumulate(mma.elements[0], mma.saturate, c[lane], products[row][column])
            })
        });
        mma.d.iter().zip(&results).for_each(|(&d, row)| registers.write(d, ALL_LANES, row));
        Ok(())
    }

    pub fn mma_f64(&mut self, d: &[Reg], [a, b]: [Reg; 2], c: &[Reg]) -> Outcome {
        self.require_whole_warp()?;
        self.require_defined(&[a, b, c[0], c[1]], ALL_LANES)?;
        let registers = &mut self.warp.registers;
        let at = |reg: Reg, lane: usize| f64::from_bits(registers[reg][lane]);
        let results: [Row; 2] = [0, 1].map(|index| {
            std::array::from_fn(|lane| {
                let (row, column) = (lane / 4, 2 * (lane % 4) + index);
                let step = |sum, k| at(a, 4 * row + k).mul_add(at(b, 4 * column + k), sum);
                (0..4).fold(at(c[index], lane), step).to_bits()
            })
        });
        d.iter().zip(&results).for_each(|(&d, row)| registers.write(d, ALL_LANES, row));
        Ok(())
    }
}

/// The row and column of the element that a lane holds in a register of an accumulator.
pub(super) fn accumulator_position(register: usize, lane: usize) -> (usize, usize) {
    (8 * (register / 2 % 2) + lane / 4, 8 * (register / 4) + 2 * (lane % 4) + register % 2)
}

/// Adds a sum of products of `element` to an accumulator.
#[inline]
pub(super) fn accumulate(element: MmaElement, saturate: bool, c: u64, product: f32) -> u64 {
    u64::from(match (element, saturate) {
        (MmaElement::S8 | MmaElement::U8, false) => (c as i32).wrapping_add(product as i32) as u32,
        (MmaElement::S8 | MmaElement::U8, true) => (c as i32).saturating_add(product as i32) as u32,
        _ => (f32::from_bits(c as u32) + product).to_bits(),
    })
}

/// Unpacks the elements of `words`. An f32 holds each exactly, and a sum of 32 products of bytes too.
#[inline(always)]
pub(super) fn widen(element: MmaElement, words: &[u32], elements: &mut [f32]) {
    #[inline(always)]
    fn fill<T: bytemuck::Pod>(elements: &mut [f32], words: &[u32], value: impl Fn(T) -> f32) {
        let packed = bytemuck::cast_slice(words);
        elements.iter_mut().zip(packed).for_each(|(element, &bits)| *element = value(bits));
    }
    match element {
        MmaElement::F16 => bytemuck::cast_slice::<_, half::f16>(words)
            .convert_to_f32_slice(&mut elements[..2 * words.len()]),
        MmaElement::Bf16 => {
            fill(elements, words, |bits: u16| f32::from_bits(u32::from(bits) << 16))
        }
        MmaElement::Tf32 => fill(elements, words, |bits: u32| f32::from_bits(bits & !0x1fff)),
        MmaElement::S8 => fill::<i8>(elements, words, f32::from),
        MmaElement::U8 => fill::<u8>(elements, words, f32::from),
        MmaElement::Float8(format) => fill(elements, words, |bits| format.value(bits)),
    }
}

/// The elements of one register across the warp: 8 rows of `depth`.
struct Fragment {
    elements: [f32; 4 * WARP_SIZE],
    depth: usize,
}

impl Fragment {
    #[inline(always)]
    fn new(row: &Row, element: MmaElement) -> Self {
        let (mut elements, depth) = ([0.0; 4 * WARP_SIZE], 16 / element.bytes());
        widen(element, &row.map(|value| value as u32), &mut elements);
        Fragment { elements, depth }
    }

    /// For the second operand, whose rows are the result's columns.
    fn transposed(&self) -> [[f32; 8]; 16] {
        let mut rows = [[0.0; 8]; 16];
        for (k, row) in rows[..self.depth].iter_mut().enumerate() {
            *row = std::array::from_fn(|column| self.elements[column * self.depth + k]);
        }
        rows
    }

    fn multiply(&self, b: &[[f32; 8]; 16], sums: &mut [[f32; 8]]) {
        for (row, sums) in self.elements.chunks_exact(self.depth).zip(sums) {
            *sums = row.iter().zip(b).fold(*sums, |sums, (a, b)| {
                std::array::from_fn(|column| sums[column] + a * b[column])
            });
        }
    }
}
