//! `cp.async`, its groups and its waits.
//!
//! Hardware may finish a copy at any moment between its issue and its wait. So it is checked as a
//! write at both ends, and nothing may touch its destination in between. That covers every
//! completion time at once.

use super::access::Span;
use super::step::Step;
use super::transfer::{Direction, thread};
use super::{Lanes, Outcome, each, first, lanes_where};
use crate::ViolationKind;
use crate::program::{CopyAsync, Pc, WARP_SIZE};

/// One thread's unfinished copy.
#[derive(Clone, Copy)]
struct Pending {
    lane: usize,
    pc: Pc,
    group: u32,
    to: Span,
    /// What was read and from where, unless the copy only fills with zeros.
    from: Option<(Span, u128)>,
}

/// A warp's unfinished copies. Each thread has its own groups.
#[derive(Default)]
pub(super) struct Copies {
    committed: [u32; WARP_SIZE],
    pending: Vec<Pending>,
}

impl Copies {
    pub fn commit(&mut self, lanes: Lanes) {
        each(lanes).for_each(|lane| self.committed[lane] += 1);
    }
}

impl Step<'_, '_> {
    pub fn start_copies(&mut self, copy: &CopyAsync) -> Outcome {
        self.require_defined(&[copy.source_bytes, copy.ignore_source], self.active)?;
        let mut sizes = self.warp.registers[copy.source_bytes];
        let ignoring = lanes_where(&self.warp.registers[copy.ignore_source], |ignore| ignore != 0);
        each(ignoring).for_each(|lane| sizes[lane] = 0);
        let oversized = self.active & lanes_where(&sizes, |size| size > copy.bytes as u64);
        if oversized != 0 {
            let reason = "the source size exceeds the copy size";
            return Err(self
                .place(first(oversized))
                .fault(ViolationKind::InvalidOperand { reason }));
        }
        let reading = self.active & lanes_where(&sizes, |size| size != 0);
        let sources = self.request(copy.from, reading, copy.bytes, Direction::Load)?;
        let targets = self.request(copy.to, self.active, copy.bytes, Direction::Store)?;
        for lane in each(self.active) {
            let by = thread(&self.warp.clock, lane, self.pc);
            let mut from = None;
            if sizes[lane] != 0 {
                let span = Span { bytes: sizes[lane] as usize, ..sources.span(by.place)? };
                from = Some((span, self.memory.read(by, span, true)?));
            }
            let to = targets.span(by.place)?;
            self.memory.take_off(by, to, from.map_or(0, |(_, value)| value))?;
            let group = self.warp.copies.committed[lane];
            self.warp.copies.pending.push(Pending { lane, pc: self.pc, group, to, from });
        }
        Ok(())
    }

    pub fn wait_for_copies(&mut self, pending: u32, commit: bool) -> Outcome {
        let (copies, active) = (&mut self.warp.copies, self.active);
        if commit {
            copies.commit(active);
        }
        let committed = copies.committed;
        let due = |copy: &mut Pending| {
            active >> copy.lane & 1 != 0 && committed[copy.lane] - copy.group > pending
        };
        for copy in copies.pending.extract_if(.., due) {
            let by = thread(&self.warp.clock, copy.lane, copy.pc);
            if let Some((span, value)) = copy.from
                && self.memory.peek(span, by.place)? != value
            {
                let Span { space, address, .. } = span;
                return Err(by.place.fault(ViolationKind::CopyInFlight { space, address }));
            }
            self.memory.land(by, copy.to)?;
        }
        Ok(())
    }
}
