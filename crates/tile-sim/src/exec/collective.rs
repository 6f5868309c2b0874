//! Instructions that move data between the lanes of a warp.
//!
//! `ldmatrix` and `mma` share one layout. A register holds an 8-row matrix of four 32-bit words a
//! row: lane `4 * row + word`. Larger operands are several such matrices, down first, then across.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::history::Accessor;
use super::registers::Origin;
use super::step::Step;
use super::transfer::Direction;
use super::{ALL_LANES, Lanes, Outcome, each, lanes_where};
use crate::memory::GRANULE;
use crate::program::{Address, Mma, MmaElement, Poll, Reg, Row, Shuffle, ShuffleMode, WARP_SIZE};

impl Step<'_, '_> {
    /// Checks that the active lanes agree on their member masks, and gives each distinct one.
    fn groups(&self, members: Reg) -> Outcome<Vec<Lanes>> {
        self.require_defined(&[members], self.active)?;
        let masks = &self.warp.registers[members];
        let (mut groups, mut rest) = (Vec::new(), self.active);
        while let Some(lane) = each(rest).next() {
            let (mask, giving) = (masks[lane] as Lanes, lanes_where(masks, |m| m == masks[lane]));
            self.refuse_lanes(rest & giving & !mask, "this thread is not in its own member mask")?;
            let group = mask & self.active;
            self.refuse_lanes(group & !giving, "the members give different member masks")?;
            groups.push(group);
            rest &= !group;
        }
        Ok(groups)
    }

    pub fn warp_barrier(&mut self, members: Reg) -> Outcome {
        for group in self.groups(members)? {
            if group == self.warp.present {
                self.warp.clock.synchronise_warp();
            } else {
                self.warp.clock.synchronise_lanes(group);
            }
        }
        Ok(())
    }

    pub fn shuffle(&mut self, shuffle: &Shuffle) -> Outcome {
        self.require_defined(&[shuffle.lane, shuffle.bounds], self.active)?;
        let groups = self.groups(shuffle.members)?;
        let registers = &mut self.warp.registers;
        let (mut values, mut in_range) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        let (mut from_outside, mut from_undefined) = (0, 0);
        for group in groups {
            for lane in each(group) {
                let (b, c) = (registers[shuffle.lane][lane], registers[shuffle.bounds][lane]);
                let source = source_lane(shuffle.mode, lane as i32, b as i32, c as i32);
                in_range[lane] = source.is_some().into();
                let source = source.unwrap_or(lane);
                values[lane] = registers[shuffle.value][source];
                from_outside |= (!group >> source & 1) << lane;
                from_undefined |= (!registers.defined(shuffle.value) >> source & 1) << lane;
            }
        }
        let origin = registers.origin(shuffle.value);
        registers.write(shuffle.in_range, self.active, &in_range);
        registers.write(shuffle.result, self.active, &values);
        registers.undefine(shuffle.result, from_undefined, origin);
        registers.undefine(shuffle.result, from_outside, Origin::Unspecified(self.pc));
        Ok(())
    }

    pub fn poll(&mut self, poll: &Poll) -> Outcome {
        for group in self.groups(poll.members)? {
            let registers = &mut self.warp.registers;
            let value = |lane: usize| (lane, registers[poll.value][lane] ^ u64::from(poll.negated));
            let result = (poll.combine)(&each(group).map(value).collect::<Vec<_>>());
            let (defined, origin) = (registers.defined(poll.value), registers.origin(poll.value));
            registers.write(poll.result, group, &[result; WARP_SIZE]);
            registers.undefine(poll.result, if group & !defined == 0 { 0 } else { group }, origin);
        }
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

    fn require_whole_warp(&self) -> Outcome {
        self.refuse_lanes(!self.active, "an `.aligned` instruction needs all 32 threads of a warp")
    }

    pub fn load_matrix(&mut self, results: &[Reg], rows: Address, transposed: bool) -> Outcome {
        self.require_whole_warp()?;
        let addressing = ALL_LANES >> (WARP_SIZE - 8 * results.len());
        let request = self.request(rows, addressing, GRANULE, Direction::Load)?;
        for (index, &result) in results.iter().enumerate() {
            let mut matrix = [[0_u16; 8]; 8];
            for (row, elements) in matrix.iter_mut().enumerate() {
                let place = self.place(8 * index + row);
                let by = Accessor { clock: &self.warp.clock, lanes: ALL_LANES, place };
                let bits = self.memory.read(by, request.span(place)?, true)?;
                *elements = std::array::from_fn(|column| (bits >> (16 * column)) as u16);
            }
            let at = |i: usize, j: usize| if transposed { matrix[j][i] } else { matrix[i][j] };
            let values = std::array::from_fn(|lane| {
                let (row, column) = (lane / 4, 2 * (lane % 4));
                u64::from(at(row, column)) | u64::from(at(row, column + 1)) << 16
            });
            self.warp.registers.write(result, ALL_LANES, &values);
        }
        Ok(())
    }

    pub fn mma(&mut self, mma: &Mma) -> Outcome {
        self.require_whole_warp()?;
        [&mma.a, &mma.b, &mma.c]
            .iter()
            .try_for_each(|regs| self.require_defined(regs, ALL_LANES))?;
        let registers = &mut self.warp.registers;
        let integer = matches!(mma.elements[0], MmaElement::S8 | MmaElement::U8);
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
                let product = products[8 * (index / 2) + lane / 4][2 * (lane % 4) + index % 2];
                let c = c[lane] as u32;
                u64::from(match (integer, mma.saturate) {
                    (false, _) => (f32::from_bits(c) + product).to_bits(),
                    (true, false) => (c as i32).wrapping_add(product as i32) as u32,
                    (true, true) => (c as i32).saturating_add(product as i32) as u32,
                })
            })
        });
        mma.d.iter().zip(&results).for_each(|(&d, row)| registers.write(d, ALL_LANES, row));
        Ok(())
    }
}

/// The lane that a shuffle reads from, if it is in range.
fn source_lane(mode: ShuffleMode, lane: i32, operand: i32, bounds: i32) -> Option<usize> {
    let (operand, clamp, segment) = (operand & 31, bounds & 31, bounds >> 8 & 31);
    let limit = lane & segment | clamp & !segment;
    let source = match mode {
        ShuffleMode::Up => Some(lane - operand).filter(|&source| source >= limit),
        ShuffleMode::Down => Some(lane + operand).filter(|&source| source <= limit),
        ShuffleMode::Butterfly => Some(lane ^ operand).filter(|&source| source <= limit),
        ShuffleMode::Index => {
            Some(lane & segment | operand & !segment).filter(|&source| source <= limit)
        }
    };
    source.map(|source| source as usize)
}

/// The elements of one register across the warp: 8 rows of `depth`. An f32 holds each exactly,
/// and a sum of 32 products of bytes too.
struct Fragment {
    elements: [f32; 4 * WARP_SIZE],
    depth: usize,
}

impl Fragment {
    fn new(row: &Row, element: MmaElement) -> Self {
        let words = row.map(|value| value as u32);
        let halves = || words.map(|word| [word as u16, (word >> 16) as u16]);
        let bytes = || words.map(u32::to_le_bytes);
        let mut elements = [0.0; 4 * WARP_SIZE];
        fn fill<T: Copy>(elements: &mut [f32], from: &[T], value: impl Fn(T) -> f32) -> usize {
            elements.iter_mut().zip(from).for_each(|(element, &bits)| *element = value(bits));
            from.len() / 8
        }
        let depth = match element {
            MmaElement::F16 => {
                let target = &mut elements[..2 * WARP_SIZE];
                halves()
                    .as_flattened()
                    .reinterpret_cast::<half::f16>()
                    .convert_to_f32_slice(target);
                8
            }
            MmaElement::Bf16 => fill(&mut elements, halves().as_flattened(), |bits| {
                f32::from_bits(u32::from(bits) << 16)
            }),
            MmaElement::Tf32 => fill(&mut elements, &words, |bits| f32::from_bits(bits & !0x1fff)),
            MmaElement::S8 => fill(&mut elements, bytes().as_flattened(), |b| (b as i8).into()),
            MmaElement::U8 => fill(&mut elements, bytes().as_flattened(), f32::from),
            MmaElement::Float8(format) => {
                fill(&mut elements, bytes().as_flattened(), |b| format.value(b))
            }
        };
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
