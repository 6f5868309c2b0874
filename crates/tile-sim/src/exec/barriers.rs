//! A block's 16 barriers: who has arrived at each, and what they know.

use super::clock::Knowledge;
use super::{Lanes, Outcome, Place};
use crate::ViolationKind;
use crate::program::{BARRIERS, BarrierVote, Tally};

/// A warp at a barrier.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub at: Place,
    pub id: usize,
    /// How many warps complete the barrier; `None` for all that have not exited.
    pub warps: Option<usize>,
    pub waits: bool,
    pub aligned: bool,
    pub ballot: Option<Ballot>,
}

/// A warp's part in a `bar.red`.
#[derive(Clone, Copy)]
pub(super) struct Ballot {
    pub vote: BarrierVote,
    pub voters: Lanes,
    pub ayes: Lanes,
}

impl Arrival {
    /// Whether every thread of the block must run this very instruction.
    fn binds_block(&self) -> bool {
        self.aligned && self.warps.is_none()
    }
}

/// The warps at one barrier, and all that they knew when they came.
#[derive(Default)]
pub(super) struct Meeting {
    pub arrivals: Vec<Arrival>,
    pub knowledge: Knowledge,
}

impl Meeting {
    pub fn tally(&self, tally: Tally) -> u64 {
        let mut ballots = self.arrivals.iter().filter_map(|arrival| arrival.ballot);
        match tally {
            Tally::Count => ballots.map(|ballot| u64::from(ballot.ayes.count_ones())).sum(),
            Tally::All => ballots.all(|ballot| ballot.ayes == ballot.voters).into(),
            Tally::Any => ballots.any(|ballot| ballot.ayes != 0).into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Barriers {
    meetings: [Meeting; BARRIERS],
    /// The first thread to exit, after which no barrier can have the whole block.
    exited: Option<Place>,
}

impl Barriers {
    pub fn arrive(&mut self, arrival: Arrival, knowledge: &Knowledge) -> Outcome {
        let meeting = &mut self.meetings[arrival.id];
        if let Some(earlier) = meeting.arrivals.first() {
            let refuse = |kind| Err(arrival.at.fault_against(earlier.at, kind));
            if earlier.warps != arrival.warps {
                let reason = "warps give one barrier different thread counts";
                return refuse(ViolationKind::InvalidOperand { reason });
            }
            let tally = |arrival: &Arrival| arrival.ballot.map(|ballot| ballot.vote.tally);
            if tally(earlier) != tally(&arrival) {
                let reason = "warps give one barrier different reductions";
                return refuse(ViolationKind::InvalidOperand { reason });
            }
            if earlier.at.pc != arrival.at.pc && (earlier.binds_block() || arrival.binds_block()) {
                let reason = "warps meet at different aligned barrier instructions";
                return refuse(ViolationKind::Divergence { reason });
            }
        }
        meeting.arrivals.push(arrival);
        meeting.knowledge.join(knowledge);
        self.check_none_skipped()
    }

    pub fn exit(&mut self, at: Place) -> Outcome {
        self.exited.get_or_insert(at);
        self.check_none_skipped()
    }

    fn check_none_skipped(&self) -> Outcome {
        let Some(exited) = self.exited else { return Ok(()) };
        self.waiting().find(|arrival| arrival.binds_block()).map_or(Ok(()), |arrival| {
            let reason = "a thread exits without reaching an aligned barrier";
            Err(arrival.at.fault_against(exited, ViolationKind::Divergence { reason }))
        })
    }

    /// Takes a meeting that is complete, given how many warps have not exited.
    pub fn take_complete(&mut self, live_warps: usize) -> Option<Meeting> {
        let complete = |meeting: &&mut Meeting| {
            let expected = meeting.arrivals.first().map(|first| first.warps.unwrap_or(live_warps));
            expected == Some(meeting.arrivals.len())
        };
        self.meetings.iter_mut().find(complete).map(std::mem::take)
    }

    /// Each warp that waits, and what for.
    pub fn describe(&self, live_warps: usize) -> impl Iterator<Item = (Place, String)> {
        self.waiting().map(move |&Arrival { at, id, warps, .. }| {
            let (came, needed) = (self.meetings[id].arrivals.len(), warps.unwrap_or(live_warps));
            (at, format!("barrier {id}, which has {came} of {needed} warps"))
        })
    }

    fn waiting(&self) -> impl Iterator<Item = &Arrival> {
        self.meetings.iter().flat_map(|meeting| &meeting.arrivals).filter(|arrival| arrival.waits)
    }
}
