//! Reads the ledger after each block, and follows its trail to see what happened before what.
//!
//! Each release and acquire is a *moment* that comes after its block's last one. A release also
//! makes a moment of its element, after that element's last; an acquire comes after that. An excuse
//! holds if going back from the later block's acquires reaches a release of the earlier one.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::ordering::{MAX_ENTRIES, TRAIL_LENGTH};
use super::report::Finding;
use super::shadow::Stamp;
use super::{Check, Checked};
use crate::ParamId;

/// The moment before all others.
const START: usize = 0;

struct Moment {
    /// Earlier moments, which have lower numbers.
    after: [usize; 2],
    /// The turn of the last block that was found to come after it.
    seen_by: Option<u64>,
}

/// What the blocks of one checked launch have done so far.
pub struct History<'c> {
    checked: &'c Checked,
    entries_read: usize,
    moments: Vec<Moment>,
    /// The last moment of each element that has been released to.
    elements: FxHashMap<(ParamId, u64), usize>,
    /// In order: a block's turn and its releases before some release, and the moment of that.
    releases: Vec<([u64; 2], usize)>,
    /// Moments that the current block comes after, and that have not been followed back yet.
    frontier: BinaryHeap<usize>,
}

impl<'c> History<'c> {
    /// That of a launch in which no block has run.
    pub fn new(checked: &'c Checked) -> History<'c> {
        let moments = vec![Moment { after: [START; 2], seen_by: None }];
        let (elements, releases, frontier) = Default::default();
        History { checked, entries_read: 0, moments, elements, releases, frontier }
    }

    /// The mistake of the block with this `turn`, which has just run and left `ledger`.
    pub fn finding(&mut self, turn: u64, ledger: &[u64]) -> Option<Finding> {
        Finding::read(ledger).or_else(|| self.follow_trail(turn, ledger))
    }

    /// Once the trail is full, every excuse is taken on trust.
    fn follow_trail(&mut self, turn: u64, ledger: &[u64]) -> Option<Finding> {
        let end = MAX_ENTRIES.min(ledger[TRAIL_LENGTH] as usize);
        let entries = std::mem::replace(&mut self.entries_read, end)..end;
        let mut own = START;
        self.frontier.clear();
        for at in entries {
            let entry = Finding::read(&ledger[Checked::HEADER + at * Finding::WORDS..])
                .expect("an entry has a site");
            let [offset, detail] = entry.details;
            match self.checked.site(entry).check {
                Check::Acquire { tensor } => {
                    let element = *self.elements.get(&(tensor, offset)).unwrap_or(&START);
                    self.see(element, turn);
                    own = self.moment_after([own, element]);
                }
                Check::Release { tensor } => {
                    own = self.moment_after([own, START]);
                    self.releases.push(([turn, detail], own));
                    let earlier = *self.elements.get(&(tensor, offset)).unwrap_or(&START);
                    let element = self.moment_after([own, earlier]);
                    self.elements.insert((tensor, offset), element);
                }
                _ if self.comes_after(Stamp(detail), turn) => {}
                _ => return Some(Finding { was_excused: true, ..entry }),
            }
        }
        None
    }

    fn moment_after(&mut self, after: [usize; 2]) -> usize {
        self.moments.push(Moment { after, seen_by: None });
        self.moments.len() - 1
    }

    fn see(&mut self, moment: usize, turn: u64) {
        if self.moments[moment].seen_by.replace(turn) != Some(turn) {
            self.frontier.push(moment);
        }
    }

    /// Whether the current block has acquired the first release since `stamp`, which there is.
    fn comes_after(&mut self, stamp: Stamp, turn: u64) -> bool {
        let stamped = [stamp.turn(), stamp.releases()];
        let (_, release) = self.releases[self.releases.partition_point(|it| it.0 < stamped)];
        while let Some(&latest) = self.frontier.peek().filter(|&&latest| latest > release) {
            self.frontier.pop();
            self.moments[latest].after.into_iter().for_each(|earlier| self.see(earlier, turn));
        }
        self.moments[release].seen_by == Some(turn)
    }
}
