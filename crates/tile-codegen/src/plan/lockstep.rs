//! Finds rings that keep in step, as attention's keys and values do, so that one count serves both.
//!
//! A ring's count moves on just before the ring is next used, or where a region starts or ends.
//! Another ring can *follow* it if that count is always the same way ahead of its own when it is used.

use tile_ir::{Kernel, OpKind, RegionId};

use super::Plan;

/// How a ring follows another.
#[derive(Clone, Copy)]
pub(crate) struct Following {
    pub leader: usize,
    /// Whether it skips its first slot, since the leader starts a delivery early.
    pub skips: bool,
}

/// The state of a walk through the kernel.
#[derive(Default)]
struct Race {
    /// The leader's count, less the follower's.
    lead: i32,
    /// Whether the leader's count has yet to move on from its last use.
    is_due: bool,
    /// The lead at each use of the follower.
    leads: Vec<i32>,
}

impl Race {
    fn move_on(&mut self) {
        self.lead += i32::from(std::mem::take(&mut self.is_due));
    }
}

impl Plan<'_> {
    pub(super) fn find_followers(&mut self) {
        for follower in 0..self.channels.rings.len() {
            let rings = &self.channels.rings;
            let can_lead = |&leader: &usize| {
                rings[leader].follows.is_none() && rings[leader].streams && rings[follower].streams
            };
            self.channels.rings[follower].follows =
                (0..follower).filter(can_lead).find_map(|leader| {
                    let mut race = Race::default();
                    self.run_race(Kernel::BODY, [leader, follower], &mut race)?;
                    let lead = race.leads[0];
                    let is_steady =
                        (0..=1).contains(&lead) && race.leads.iter().all(|&other| other == lead);
                    is_steady.then_some(Following { leader, skips: lead == 1 })
                });
        }
    }

    /// Walks `region`, unless the lead is not the same after it as before.
    fn run_race(
        &self,
        region: RegionId,
        [leader, follower]: [usize; 2],
        race: &mut Race,
    ) -> Option<()> {
        race.move_on();
        let before = race.lead;
        for &id in &self.kernel[region].ops {
            for delivery in
                self.channels.deliveries.iter().filter(|delivery| delivery.first_use == id)
            {
                if delivery.ring == leader {
                    race.move_on();
                    race.is_due = true;
                } else if delivery.ring == follower {
                    race.leads.push(race.lead);
                    race.lead -= 1;
                }
            }
            let op = &self.kernel[id];
            for &inner in op
                .regions
                .iter()
                .filter(|_| matches!(op.kind, OpKind::If | OpKind::For | OpKind::Loop))
            {
                self.run_race(inner, [leader, follower], race)?;
            }
        }
        race.move_on();
        (race.lead == before).then_some(())
    }
}
