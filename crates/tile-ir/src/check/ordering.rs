//! Notes releases and acquires, and the meetings of blocks that those might excuse.
//!
//! Two blocks that meet at an element are *excused* if the earlier has released since it was there,
//! and the later has acquired. Whether the one leads to the other is for the [host](super::history)
//! to say, from the *trail*: a list, in order of time, of entries that have a [`Finding`]'s form.

use super::instrument::Instrument;
use super::report::Finding;
use super::shadow::{Footprint, Stamp};
use super::{Check, Checked};
use crate::BinaryOp::{Add, And, Min, Mul, Or, Shl, Shr};
use crate::{AtomicOp, CompareOp, Dtype, Op, OpKind, Ordering, ParamId, Scalar, Value};

/// The word with one more than the turn of the last block to acquire.
const ACQUIRER: usize = Finding::WORDS;
/// The word that counts the trail's entries, with those that did not fit.
pub(super) const TRAIL_LENGTH: usize = ACQUIRER + 1;
pub(super) const MAX_ENTRIES: usize = 1 << 22;
pub(super) const FIRST_TALLY: usize = Checked::HEADER + MAX_ENTRIES * Finding::WORDS;

/// The words that each block has.
pub(super) enum Tally {
    /// How many times it has released.
    Releases,
    /// One more than the turn of the last block to be excused from it, and the most releases that
    /// it had made before any of their meetings.
    Excused,
}

impl Tally {
    pub const WORDS: usize = 2;
}

impl Instrument<'_> {
    pub(super) fn acquire(&mut self, op: &Op, tensor: ParamId) {
        let (Footprint { mask, offsets }, own) = (self.footprint(op), self.with(Add, self.turn, 1));
        let place = self.rewriter.new.index(ACQUIRER as u64);
        self.write(place, mask, own);
        let site = self.site(op, Check::Acquire { tensor });
        self.note(site, mask, &[offsets]);
    }

    pub(super) fn release(&mut self, op: &Op, tensor: ParamId) {
        let Footprint { mask, offsets } = self.footprint(op);
        let place = self.tally(self.turn, Tally::Releases);
        let before = self.word(place);
        let after = self.with(Add, before, 1);
        self.write(place, mask, after);
        let site = self.site(op, Check::Release { tensor });
        self.note(site, mask, &[offsets, before]);
    }

    /// This block's releases so far, in their place in a stamp.
    pub(super) fn stamped_releases(&mut self) -> Value {
        let place = self.tally(self.turn, Tally::Releases);
        let releases = self.word(place);
        let releases = self.with(Min, releases, Stamp::MAX_RELEASES);
        self.with(Shl, releases, Stamp::SITE_BITS)
    }

    /// Which of `stamps` are excused, of those that are `earlier` blocks'.
    pub(super) fn excused(&mut self, stamps: Value, earlier: Value) -> Value {
        let (turns, then) = (self.turns_of(stamps), self.releases_of(stamps));
        let places = self.tally(turns, Tally::Releases);
        let in_all = self.read(places, earlier);
        let released = self.compare(CompareOp::Lt, then, in_all);
        let place = self.rewriter.new.index(ACQUIRER as u64);
        let acquirer = self.word(place);
        let acquired = self.compare(CompareOp::Gt, acquirer, self.turn);
        self.binary(And, released, acquired)
    }

    /// Notes the meetings that are `excused`, but for those that an earlier note answers for.
    pub(super) fn note_excused(
        &mut self,
        site: u64,
        excused: Value,
        [offsets, stamps]: [Value; 2],
    ) {
        self.if_any(excused, |pass, excused| {
            let (turns, then) = (pass.turns_of(stamps), pass.releases_of(stamps));
            let own = pass.stamped_turn();
            let (claims, places) = (pass.binary(Or, own, then), pass.tally(turns, Tally::Excused));
            let known = pass.update(AtomicOp::Max, places, excused, claims);
            let is_new = pass.compare(CompareOp::Lt, known, claims);
            let mask = pass.binary(And, excused, is_new);
            pass.note(site, mask, &[offsets, stamps]);
        });
    }

    /// Adds an entry to the trail for each lane of `mask`.
    fn note(&mut self, site: u64, mask: Value, details: &[Value]) {
        let [length, one, most, site] = [TRAIL_LENGTH as u64, 1, MAX_ENTRIES as u64, site]
            .map(|number| self.rewriter.new.index(number));
        let entries = self.update(AtomicOp::Add, length, mask, one);
        let fits = self.compare(CompareOp::Lt, entries, most);
        let (mask, starts) =
            (self.binary(And, mask, fits), self.with(Mul, entries, Finding::WORDS as u64));
        for (word, &value) in (Checked::HEADER as u64..).zip([site].iter().chain(details)) {
            let (places, words) = (self.with(Add, starts, word), self.cast(value, Dtype::U64));
            self.write(places, mask, words);
        }
    }

    /// Updates words of the ledger, and gives what they held.
    fn update(&mut self, op: AtomicOp, places: Value, mask: Value, words: Value) -> Value {
        let operands = [mask, self.cast(places, Dtype::I64), words].map(|it| self.filled(it));
        self.rewriter.new.value(OpKind::Atomic(self.ledger, op, Ordering::Relaxed), &operands)
    }

    fn releases_of(&mut self, stamps: Value) -> Value {
        let releases = self.with(Shr, stamps, Stamp::SITE_BITS);
        self.with(And, releases, Stamp::MAX_RELEASES)
    }

    /// The places of one word of the blocks that have these `turns`.
    fn tally(&mut self, turns: Value, which: Tally) -> Value {
        let starts = self.with(Mul, turns, Tally::WORDS as u64);
        self.with(Add, starts, FIRST_TALLY as u64 + which as u64)
    }

    fn word(&mut self, place: Value) -> Value {
        let always = self.rewriter.new.constant(Scalar::from_bool(true));
        self.read(place, always)
    }
}
