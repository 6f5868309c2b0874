//! Finds races by remembering every access since the block last met at a barrier.
//!
//! Each granule has a list of reads and a list of writes. A new access races with an overlapping
//! one, of a conflicting kind, that its clock does not cover. So a race is found whichever side
//! runs first. Shared and global addresses never coincide, and one table serves both.

use rustc_hash::FxHashMap;

use super::clock::{Clock, Stamp};
use super::{Lanes, Place};
use crate::Hazard;
use crate::memory::GRANULE;
use crate::program::Pc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    /// An atomic write.
    Atomic,
    /// An atomic read. Up to a word, it may be after only some of its bytes, so it races only
    /// with a plain write of them all.
    Probe,
}

impl Kind {
    pub fn reads(self) -> bool {
        matches!(self, Kind::Read | Kind::Probe)
    }

    pub fn after_write(self) -> Hazard {
        if self.reads() { Hazard::ReadAfterWrite } else { Hazard::WriteAfterWrite }
    }
}

/// Whether a plain write races with an atomic read that it overlaps.
fn spoils(written: u16, probed: u16) -> bool {
    probed.count_ones() > 4 || probed & !written == 0
}

/// Who makes an access. Several lanes do so at once in an `ldmatrix`.
#[derive(Clone, Copy)]
pub(super) struct Accessor<'a> {
    pub clock: &'a Clock,
    pub lanes: Lanes,
    pub place: Place,
}

/// The lanes of one warp that touched the same bytes, by one instruction, at one time.
struct Record {
    lanes: Lanes,
    time: u32,
    pc: Pc,
    next: Link,
    bytes: u16,
    warp: u16,
    kind: Kind,
}

/// An index into the records, or past their end for none.
type Link = u32;

#[derive(Clone, Copy)]
struct Lists {
    reads: Link,
    writes: Link,
}

#[derive(Default)]
pub(super) struct History {
    granules: FxHashMap<u64, Lists>,
    records: Vec<Record>,
}

impl History {
    /// Forgets everything, because it is all ordered before whatever comes next.
    pub fn clear(&mut self) {
        // Clearing costs the table's capacity, which one busy phase must not set for all the rest.
        let needed = self.granules.len().max(1 << 14);
        self.granules.clear();
        self.granules.shrink_to(4 * needed);
        self.records.clear();
    }

    /// Records an access to `bytes` of the granule at `address`, or gives what it races with.
    /// Two writes race only over the bytes that the later one `changes`.
    pub fn access(
        &mut self,
        by: Accessor,
        kind: Kind,
        address: u64,
        bytes: u16,
        changes: impl Fn() -> u16,
    ) -> Result<(), (Hazard, Place)> {
        let empty = Lists { reads: Link::MAX, writes: Link::MAX };
        let lists = self.granules.entry(address / GRANULE as u64).or_insert(empty);
        check(&self.records, *lists, by, kind, bytes, changes)?;
        let head = if kind.reads() { &mut lists.reads } else { &mut lists.writes };
        remember(&mut self.records, head, by, kind, bytes);
        Ok(())
    }

    /// Gives what an asynchronous access races with. It is recorded elsewhere.
    pub fn check(
        &self,
        by: Accessor,
        kind: Kind,
        address: u64,
        bytes: u16,
    ) -> Result<(), (Hazard, Place)> {
        let lists = self.granules.get(&(address / GRANULE as u64));
        lists.map_or(Ok(()), |&lists| check(&self.records, lists, by, kind, bytes, || bytes))
    }
}

#[inline(always)]
fn check(
    records: &[Record],
    lists: Lists,
    by: Accessor,
    kind: Kind,
    bytes: u16,
    changes: impl Fn() -> u16,
) -> Result<(), (Hazard, Place)> {
    let conflicts = |earlier: &Record| match (earlier.kind, kind) {
        (Kind::Atomic | Kind::Probe, Kind::Atomic | Kind::Probe) => false,
        (Kind::Write, Kind::Probe) => spoils(earlier.bytes, bytes),
        (Kind::Probe, Kind::Write) => spoils(bytes, earlier.bytes),
        (Kind::Write, Kind::Write) => earlier.bytes & bytes & changes() != 0,
        _ => true,
    };
    if let Some(other) = racing(records, lists.writes, by, bytes, conflicts) {
        return Err((kind.after_write(), other));
    }
    if !kind.reads()
        && let Some(other) = racing(records, lists.reads, by, bytes, conflicts)
    {
        return Err((Hazard::WriteAfterRead, other));
    }
    Ok(())
}

#[inline(always)]
fn racing(
    records: &[Record],
    head: Link,
    by: Accessor,
    bytes: u16,
    conflicts: impl Fn(&Record) -> bool,
) -> Option<Place> {
    let mut link = head;
    while let Some(record) = records.get(link as usize) {
        link = record.next;
        if record.bytes & bytes == 0 {
            continue;
        }
        let stamp = Stamp { agent: record.warp.into(), lanes: record.lanes, time: record.time };
        let lane = match record.kind.reads() {
            true => by.clock.unordered(by.lanes, stamp),
            false => by.clock.unseen(by.lanes, stamp),
        };
        if let Some(lane) = lane.filter(|_| conflicts(record)) {
            return Some(Place { warp: stamp.agent, lane, pc: record.pc });
        }
    }
    None
}

/// An access replaces its lanes' earlier ones by the same instruction, so loops add no records.
fn remember(records: &mut Vec<Record>, head: &mut Link, by: Accessor, kind: Kind, bytes: u16) {
    let (warp, pc, time) = (by.place.warp as u16, by.place.pc, by.clock.now);
    let mut link = *head;
    while let Some(record) = records.get_mut(link as usize) {
        if (record.warp, record.pc, record.bytes) == (warp, pc, bytes) {
            record.lanes &= !by.lanes;
            if record.time == time || record.lanes == 0 {
                record.time = time;
                record.lanes |= by.lanes;
                return;
            }
        }
        link = record.next;
    }
    let next = std::mem::replace(head, records.len() as Link);
    records.push(Record { lanes: by.lanes, time, pc, next, bytes, warp, kind });
}
