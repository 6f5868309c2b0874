//! A warp's loads, stores and atomics: one access for each lane, and one request to count.

use super::access::Span;
use super::clock::Clock;
use super::history::{Accessor, Kind};
use super::step::Step;
use super::{Lanes, Outcome, Place, each, lanes_where, owner, traffic};
use crate::Space;
use crate::number::Type;
use crate::program::{Address, Atomic, LoadMode, Pc, Reg, Row, WARP_SIZE};

/// The addresses that a warp gives to one instruction.
pub(super) struct Request {
    pub space: Space,
    pub addresses: Row,
    pub bytes: usize,
}

impl Request {
    pub fn span(&self, at: Place) -> Outcome<Span> {
        Span { space: self.space, address: self.addresses[at.lane], bytes: self.bytes }.aligned(at)
    }
}

/// One lane, acting alone.
pub(super) fn thread(clock: &Clock, lane: usize, pc: Pc) -> Accessor<'_> {
    Accessor { clock, lanes: 1 << lane, place: Place { warp: clock.warp, lane, pc } }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Load,
    Store,
    Both,
}

impl Step<'_, '_> {
    #[inline]
    pub fn addresses(&self, address: Address, lanes: Lanes) -> Outcome<Row> {
        let Address { space, base, offset, wrap, cluster } = address;
        self.require_defined(&[base], lanes)?;
        let addresses = self.warp.registers[base].map(|base| base.wrapping_add(offset) & wrap);
        let peers = self.units.team.blocks;
        if peers > 1 && space == Space::Shared && !cluster {
            let foreign = |address| owner(address) != self.warp.rank && owner(address) < peers;
            for lane in each(lanes & lanes_where(&addresses, foreign)) {
                self.place(lane).require(false, "a peer's address needs `.shared::cluster`")?;
            }
        }
        Ok(addresses)
    }

    /// One lane's elements of a vector, as they lie in memory.
    #[inline]
    pub fn packed(&self, values: &[Reg], element: Type, lane: usize) -> u128 {
        values.iter().rev().fold(0, |upper, &value| {
            upper << element.bits | u128::from(self.warp.registers[value][lane] & element.mask())
        })
    }

    /// Works out the addresses of `lanes`, and counts their traffic.
    pub fn request(
        &mut self,
        address: Address,
        lanes: Lanes,
        bytes: usize,
        direction: Direction,
    ) -> Outcome<Request> {
        let (space, addresses) = (address.space, self.addresses(address, lanes)?);
        if space == Space::Shared {
            traffic::count_shared(self.counts, &addresses, lanes, bytes);
        } else if space == Space::Global {
            let sectors = traffic::sectors(&addresses, lanes);
            self.counts.sectors_loaded += if direction == Direction::Store { 0 } else { sectors };
            self.counts.sectors_stored += if direction == Direction::Load { 0 } else { sectors };
        }
        Ok(Request { space, addresses, bytes })
    }

    pub fn load(
        &mut self,
        results: &[Reg],
        from: Address,
        element: Type,
        keep: u64,
        mode: LoadMode,
    ) -> Outcome {
        let bytes = results.len() * element.bytes();
        let request = self.request(from, self.active, bytes, Direction::Load)?;
        let mut loaded = [0_u128; WARP_SIZE];
        for lane in each(self.active) {
            let by = thread(&self.warp.clock, lane, self.pc);
            let span = request.span(by.place)?;
            loaded[lane] = match mode {
                LoadMode::Strong => self.memory.probe(by, span)?,
                _ => self.memory.read(by, span, mode == LoadMode::Plain)?,
            };
        }
        for (index, &result) in (0..).zip(results) {
            let values =
                loaded.map(|all| element.extend((all >> (index * element.bits)) as u64) & keep);
            self.warp.registers.write(result, self.active, &values);
        }
        Ok(())
    }

    pub fn store(&mut self, values: &[Reg], to: Address, element: Type, strong: bool) -> Outcome {
        let kind = if strong { Kind::Atomic } else { Kind::Write };
        let bytes = values.len() * element.bytes();
        let request = self.request(to, self.active, bytes, Direction::Store)?;
        self.require_defined(values, self.active)?;
        for lane in each(self.active) {
            let packed = self.packed(values, element, lane);
            let by = thread(&self.warp.clock, lane, self.pc);
            self.memory.write(by, kind, request.span(by.place)?, packed)?;
        }
        Ok(())
    }

    pub fn atomic(&mut self, atomic: &Atomic) -> Outcome {
        let Atomic { result, at, element, operands, update, compares } = *atomic;
        let request = self.request(at, self.active, element.bytes(), Direction::Both)?;
        self.require_defined(&operands, self.active)?;
        let mut old = [0; WARP_SIZE];
        for lane in each(self.active) {
            let operands = operands.map(|operand| self.warp.registers[operand][lane]);
            let by = thread(&self.warp.clock, lane, self.pc);
            let new = |old| update(element, old, operands);
            let span = request.span(by.place)?;
            old[lane] = match compares && span.bytes <= 4 {
                true => self.memory.swap(by, span, new)?,
                false => self.memory.update(by, span, new)?,
            };
        }
        self.warp.registers.write(result, self.active, &old);
        Ok(())
    }
}
