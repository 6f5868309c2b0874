//! Happens-before, as a vector clock with one entry for each warp of the block.
//!
//! A warp's time advances whenever it synchronises. An access stamped with time `t` by warp `w`
//! is ordered before everything done under a clock whose entry for `w` is later than `t`.

use super::{Lanes, each};
use crate::program::WARP_SIZE;

const MAX_WARPS: usize = 32;

/// For each warp, the time before which its accesses are known to be over.
#[derive(Clone, Copy, Default)]
pub(super) struct Knowledge([u32; MAX_WARPS]);

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }
}

pub(super) struct Clock {
    pub warp: usize,
    pub now: u32,
    pub knowledge: Knowledge,
    /// What each lane knows of the others, beyond what the whole warp does. Empty until part of
    /// the warp synchronises alone.
    lanes: Vec<Knowledge>,
}

impl Clock {
    pub fn new(warp: usize) -> Self {
        Clock { warp, now: 0, knowledge: Knowledge::default(), lanes: Vec::new() }
    }

    /// Orders the accesses so far of every lane before the next of any.
    pub fn synchronise_warp(&mut self) {
        self.now += 1;
        self.knowledge.0[self.warp] = self.now;
        self.lanes.clear();
    }

    /// Orders the accesses so far of `members` before their next.
    pub fn synchronise_lanes(&mut self, members: Lanes) {
        self.now += 1;
        self.lanes.resize(WARP_SIZE, Knowledge::default());
        let mut shared = Knowledge::default();
        each(members).for_each(|lane| shared.join(&self.lanes[lane]));
        each(members).for_each(|lane| shared.0[lane] = self.now);
        each(members).for_each(|lane| self.lanes[lane] = shared);
    }

    /// Of the `lanes` of `warp` that made an access at `time`, one that is not ordered before all
    /// of this warp's `observers`.
    pub fn unordered(
        &self,
        observers: Lanes,
        warp: usize,
        lanes: Lanes,
        time: u32,
    ) -> Option<usize> {
        if time < self.knowledge.0[warp] {
            return None;
        }
        let knows = |observer: usize, lane: usize| {
            observer == lane || self.lanes.get(observer).is_some_and(|known| time < known.0[lane])
        };
        each(lanes).find(|&lane| warp != self.warp || each(observers).any(|by| !knows(by, lane)))
    }
}
