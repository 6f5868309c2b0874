//! Instructions that move data between the lanes of a warp.
//!
//! `ldmatrix` and `stmatrix` move 8 by 8 matrices, laid out in registers as in `product`.

use super::history::{Accessor, Kind};
use super::registers::Origin;
use super::step::Step;
use super::transfer::{Direction, Request};
use super::{ALL_LANES, Lanes, Outcome, each, first, lanes_where};
use crate::memory::GRANULE;
use crate::program::{Address, Poll, Reg, Shuffle, ShuffleMode, WARP_SIZE};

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

    /// PTX does not say which member leads, so it is the last, to show up code that expects lane 0.
    pub fn elect(&mut self, lane: Reg, chosen: Reg, members: Reg) -> Outcome {
        for group in self.groups(members)? {
            let leader = WARP_SIZE - 1 - first(group.reverse_bits());
            self.warp.registers.write(lane, group, &[leader as u64; WARP_SIZE]);
            self.warp.registers.write(
                chosen,
                group,
                &std::array::from_fn(|own| (own == leader).into()),
            );
        }
        Ok(())
    }

    pub fn require_whole_warp(&self) -> Outcome {
        self.refuse_lanes(!self.active, "an `.aligned` instruction needs all 32 threads of a warp")
    }

    /// The first eight lanes address the rows of the first matrix, and so on.
    fn matrix_rows(
        &mut self,
        rows: Address,
        count: usize,
        direction: Direction,
    ) -> Outcome<Request> {
        self.require_whole_warp()?;
        self.request(rows, ALL_LANES >> (WARP_SIZE - 8 * count), GRANULE, direction)
    }

    pub fn store_matrix(&mut self, values: &[Reg], rows: Address, transposed: bool) -> Outcome {
        let request = self.matrix_rows(rows, values.len(), Direction::Store)?;
        self.require_defined(values, ALL_LANES)?;
        for lane in 0..8 * values.len() {
            let matrix = &self.warp.registers[values[lane / 8]];
            let bits = (0..8).fold(0, |bits, column| {
                let (i, j) = if transposed { (column, lane % 8) } else { (lane % 8, column) };
                bits | u128::from((matrix[4 * i + j / 2] >> (16 * (j % 2))) as u16) << (16 * column)
            });
            let by =
                Accessor { clock: &self.warp.clock, lanes: ALL_LANES, place: self.place(lane) };
            self.memory.write(by, Kind::Write, request.span(by.place)?, bits)?;
        }
        Ok(())
    }

    pub fn load_matrix(&mut self, results: &[Reg], rows: Address, transposed: bool) -> Outcome {
        let request = self.matrix_rows(rows, results.len(), Direction::Load)?;
        for (index, &result) in results.iter().enumerate() {
            let mut matrix = [[0_u16; 8]; 8];
            for (row, elements) in matrix.iter_mut().enumerate() {
                let place = self.place(8 * index + row);
                let by = Accessor { clock: &self.warp.clock, lanes: ALL_LANES, place };
                let bits = self.memory.read(by, request.span(place)?, true)?;
                *elements = bytemuck::cast(bits);
            }
            if transposed {
                matrix = std::array::from_fn(|i| std::array::from_fn(|j| matrix[j][i]));
            }
            let values = bytemuck::cast::<_, [u32; WARP_SIZE]>(matrix).map(u64::from);
            self.warp.registers.write(result, ALL_LANES, &values);
        }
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
