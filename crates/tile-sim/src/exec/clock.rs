//! Happens-before, as vector clocks.
//!
//! An *agent* is a warp, or something that completes asynchronous work. A warp's time advances
//! whenever it synchronises. An access stamped with time `t` is ordered before everything done by
//! a thread that knows of a later time, for that agent and those lanes.

use std::ops::Range;

use super::{ALL_LANES, Lanes, Team, each};
use crate::Space;
use crate::program::hopper::Scope;

/// Some lanes of an agent, at one of its times.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub agent: usize,
    pub lanes: Lanes,
    pub time: u32,
}

impl Stamp {
    pub fn whole(agent: usize, time: u32) -> Self {
        Stamp { agent, lanes: ALL_LANES, time }
    }
}

/// A set of stamps that includes, with each, all the earlier ones.
#[derive(Clone, Default)]
struct Past {
    /// For each agent, the time before which all its lanes are included.
    whole: Vec<u32>,
    /// Later times, for some lanes only.
    partial: Vec<Stamp>,
}

impl Past {
    #[inline]
    fn has_all(&self, agent: usize, time: u32) -> bool {
        self.whole.get(agent).is_some_and(|&end| time < end)
    }

    /// The lanes of `stamp` that are not included.
    fn lacks(&self, stamp: Stamp) -> Lanes {
        let covers = |own: &&Stamp| own.agent == stamp.agent && own.time >= stamp.time;
        match self.has_all(stamp.agent, stamp.time) {
            true => 0,
            false => self
                .partial
                .iter()
                .filter(covers)
                .fold(stamp.lanes, |lanes, own| lanes & !own.lanes),
        }
    }

    fn add(&mut self, stamp: Stamp) {
        let Stamp { agent, lanes, time } = stamp;
        if self.lacks(stamp) == 0 {
            return;
        }
        self.partial.retain(|own| own.agent != agent || own.time > time || own.lanes & !lanes != 0);
        if lanes == ALL_LANES {
            self.whole.resize(self.whole.len().max(agent + 1), 0);
            self.whole[agent] = time + 1;
        } else {
            self.partial.push(stamp);
        }
    }

    fn join(&mut self, other: &Past) {
        self.whole.resize(self.whole.len().max(other.whole.len()), 0);
        self.whole.iter_mut().zip(&other.whole).for_each(|(own, &other)| *own = other.max(*own));
        other.partial.iter().for_each(|&stamp| self.add(stamp));
    }
}

/// What a thread may count on.
#[derive(Clone, Default)]
pub(super) struct Knowledge {
    /// The accesses that are over.
    over: Past,
    /// Those of them that a proxy fence has followed, in global memory and then in shared.
    fenced: [Past; 2],
    /// Those of them released to the whole cluster, as a write must be for another block to see it.
    shared_out: Past,
}

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge) {
        self.over.join(&other.over);
        self.shared_out.join(&other.shared_out);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(own, other)| own.join(other));
    }

    /// What a release of this at `scope` passes on.
    pub fn at(mut self, scope: Scope) -> Self {
        if scope == Scope::Cluster {
            self.shared_out.join(&self.over);
        }
        self
    }

    /// What another block gets of this unless both sides have the cluster's scope: that accesses
    /// are over, but not what they wrote.
    pub fn unshared(self) -> Self {
        Knowledge { shared_out: Past::default(), ..self }
    }

    pub fn learn(&mut self, stamp: Stamp) {
        self.over.add(stamp);
    }

    pub fn covers(&self, stamp: Stamp) -> bool {
        self.over.lacks(stamp) == 0
    }
}

fn fence_index(space: Space) -> usize {
    usize::from(space == Space::Shared)
}

pub(super) struct Clock {
    pub warp: usize,
    /// The warps of its block.
    block: Range<usize>,
    pub now: u32,
    /// What every lane knows.
    pub knowledge: Knowledge,
    /// What some lanes know besides. Empty until part of the warp synchronises alone.
    private: Vec<(Lanes, Knowledge)>,
    /// What came before the warp's fences, which a relaxed arrival passes on.
    pub released: Knowledge,
}

impl Clock {
    pub fn new(warp: usize, team: Team) -> Self {
        let (knowledge, released) = Default::default();
        Clock {
            warp,
            block: team.warps_of(team.rank(warp)),
            now: 0,
            knowledge,
            private: Vec::new(),
            released,
        }
    }

    pub fn stamp(&self, lanes: Lanes) -> Stamp {
        Stamp { agent: self.warp, lanes, time: self.now }
    }

    /// All that `lanes` know and have done, to be handed to others.
    pub fn release(&mut self, lanes: Lanes) -> Knowledge {
        let mut knowledge = self.knowledge.clone();
        let theirs = self.private.iter().filter(|(owners, _)| owners & lanes != 0);
        theirs.for_each(|(_, private)| knowledge.join(private));
        knowledge.learn(self.stamp(lanes));
        self.now += 1;
        knowledge
    }

    pub fn acquire(&mut self, lanes: Lanes, knowledge: &Knowledge) {
        match self.private.iter_mut().find(|(owners, _)| *owners == lanes) {
            Some((_, private)) => private.join(knowledge),
            None if lanes == ALL_LANES => self.knowledge.join(knowledge),
            None => self.private.push((lanes, knowledge.clone())),
        }
    }

    /// Orders the accesses so far of every lane before the next of any.
    pub fn synchronise_warp(&mut self) {
        self.private.drain(..).for_each(|(_, private)| self.knowledge.join(&private));
        self.knowledge.learn(self.stamp(ALL_LANES));
        self.now += 1;
    }

    /// Orders the accesses so far of `members` before their next.
    pub fn synchronise_lanes(&mut self, members: Lanes) {
        let shared = self.release(members);
        self.acquire(members, &shared);
    }

    pub fn release_fence(&mut self, lanes: Lanes, scope: Scope) {
        let knowledge = self.release(lanes).at(scope);
        self.released.join(&knowledge);
    }

    /// Lets the async proxy read what `lanes` wrote to `space`, or know to be written there.
    pub fn proxy_fence(&mut self, lanes: Lanes, space: Space) {
        let mut knowledge = Knowledge::default();
        knowledge.fenced[fence_index(space)] = self.release(lanes).over;
        self.acquire(lanes, &knowledge);
    }

    /// A lane of `stamp` that is not ordered before all of this warp's `observers`.
    #[inline]
    pub fn unordered(&self, observers: Lanes, stamp: Stamp) -> Option<usize> {
        let itself = Lanes::from(stamp.agent == self.warp);
        let one_thread = itself != 0 && (observers | stamp.lanes).is_power_of_two();
        if one_thread || self.knowledge.over.has_all(stamp.agent, stamp.time) {
            return None;
        }
        self.unknown(observers, stamp, itself, |knowledge| &knowledge.over)
    }

    /// As `unordered`, for a thread's write.
    #[inline]
    pub fn unseen(&self, observers: Lanes, stamp: Stamp) -> Option<usize> {
        match self.block.contains(&stamp.agent) {
            true => self.unordered(observers, stamp),
            false => self.unknown(observers, stamp, 0, |knowledge| &knowledge.shared_out),
        }
    }

    /// A lane of `stamp` whose writes to `space` some of `observers` know no proxy fence to follow.
    pub fn unfenced(&self, observers: Lanes, stamp: Stamp, space: Space) -> Option<usize> {
        self.unknown(observers, stamp, 0, |knowledge| &knowledge.fenced[fence_index(space)])
    }

    /// `itself` is one if each observer knows of its own lane of the stamp.
    #[inline(never)]
    fn unknown(
        &self,
        observers: Lanes,
        stamp: Stamp,
        itself: Lanes,
        past: impl Fn(&Knowledge) -> &Past,
    ) -> Option<usize> {
        let lanes = past(&self.knowledge).lacks(stamp);
        each(if lanes == 0 { 0 } else { observers }).find_map(|observer| {
            let own = self.private.iter().filter(|(owners, _)| owners >> observer & 1 != 0);
            let lacking =
                |lanes, (_, private): &(_, _)| past(private).lacks(Stamp { lanes, ..stamp });
            each(own.fold(lanes & !(itself << observer), lacking)).next()
        })
    }
}
