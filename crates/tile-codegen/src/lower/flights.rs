//! Waits for `wgmma` as late as can be.
//!
//! A product that has been started is *in flight* until something needs its result, and holds the
//! slots that it reads until then. So the order of the tile ops says what overlaps with what.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::{CompareOp, Op, OpKind, Region, Value};

use super::Lowering;
use super::ring::Held;
use super::tile::Tile;
use crate::Feature;
use crate::thread::{Hopper, Kind, Reg};

pub(super) struct Flight {
    pub result: Value,
    pub sums: Tile,
    pub releases: Vec<Held>,
    /// The mbarrier and the parity of a delivery that it reads.
    pub received: Option<[Reg; 2]>,
    /// Whether an earlier product's result is being worked on while it runs.
    pub is_overlapped: bool,
}

impl Lowering<'_> {
    /// Waits for the flights that are `needed`, and so for all before them.
    pub(super) fn await_products(&mut self, needed: impl Fn(&Flight) -> bool) {
        let Some(last) = self.flights.iter().rposition(needed) else { return };
        let landed: Vec<_> = self.flights.drain(..=last).collect();
        // The assembler would move this wait up over the work that it is meant to follow, but moves
        // nothing past a loop. So wait again for a delivery that has come.
        if let Some(received) =
            landed.last().filter(|flight| flight.is_overlapped).and_then(|flight| flight.received)
        {
            self.b.act(Kind::Hopper(Hopper::AwaitPhase), &received);
        }
        if let Some(running) = self.flights.last_mut() {
            running.is_overlapped = true;
            self.used = self.used.with(Feature::Overlap);
        }
        let sums: Vec<_> =
            landed.iter().flat_map(|flight| flight.sums.regs.iter().copied()).collect();
        let (mut settled, always) = (
            self.b
                .emit_like(Kind::Hopper(Hopper::AwaitProducts(self.flights.len())), &sums)
                .into_iter(),
            self.b.truth(true),
        );
        for Flight { result, sums, releases, .. } in landed {
            releases.into_iter().for_each(|held| self.release(held, always));
            let tile = Tile::new(sums.layout, settled.by_ref().take(sums.regs.len()).collect());
            self.define(result, smallvec![Rc::new(tile)]);
        }
    }

    /// The product that the loop `op` can leave in flight from one iteration to the next: its only
    /// one, if that just adds to a carried value, from operands that the iteration is delivered.
    pub(super) fn running_product(&self, op: &Op) -> Option<Value> {
        let (kernel, body) = (self.kernel, &self.kernel[op.regions[0]]);
        let (&last, before) = body.ops.split_last()?;
        let product = Some(&kernel[last]).filter(|op| {
            self.plan.is_by_warpgroups(op) && self.plan.may_fly(op) && self.stages > 1
        })?;
        let slot = body.yields.iter().position(|&value| value == product.result())?;
        let (carried, mut uses) = (body.params[1 + slot], body.yields.clone());
        kernel.walk(op.regions[0], &mut |op| uses.extend(&op.operands));
        let is_private = [carried, product.result()]
            .iter()
            .all(|value| uses.iter().filter(|used| *used == value).count() == 1);
        let is_alone = before
            .iter()
            .all(|&op| kernel[op].regions.is_empty() && !matches!(kernel[op].kind, OpKind::Mma(_)));
        let in_shared = (0..2).all(|index| {
            self.plan.feed(product, index).is_some_and(|feed| feed.suits_warpgroups(index))
        });
        let keeps_layout = self.home(carried).threads == self.home(product.result()).threads;
        (product.operands[2] == carried && is_private && is_alone && in_shared && keeps_layout)
            .then(|| product.result())
    }

    /// The rings whose slots the running product of a loop with this `body` holds.
    pub(super) fn rings_of_running(&self, body: &Region) -> Vec<usize> {
        let deliveries = self.plan.channels.deliveries.iter().filter(|delivery| {
            self.running.is_some() && body.ops.last() == Some(&delivery.last_use)
        });
        deliveries.map(|delivery| delivery.ring).collect()
    }

    /// Ends an iteration. A running product stays in flight, and the one before it gives back its
    /// `slots`. Returns those that this one holds.
    pub(super) fn leave_running(
        &mut self,
        iteration: Reg,
        rings: &[usize],
        slots: &[Reg],
    ) -> Vec<Reg> {
        let Some(Flight { result, sums, releases, .. }) =
            self.flights.pop_if(|flight| Some(flight.result) == self.running)
        else {
            self.await_products(|_| true);
            return Vec::new();
        };
        self.used = self.used.with(Feature::Overlap);
        self.b.act(Kind::Hopper(Hopper::AwaitProducts(1)), &[]);
        let has_previous = self.b.is(iteration, CompareOp::Ne, 0);
        rings
            .iter()
            .zip(slots)
            .for_each(|(&ring, &slot)| self.release(Held { ring, slot }, has_previous));
        self.define(result, smallvec![Rc::new(sums)]);
        releases.iter().map(|held| held.slot).collect()
    }

    /// The `results` of a loop, once its running product, if it has one, has given back its last `slots`.
    pub(super) fn finish_running(
        &mut self,
        results: Vec<Reg>,
        rings: &[usize],
        slots: &[Reg],
    ) -> Vec<Reg> {
        if self.running.is_none() {
            return results;
        }
        let (settled, always) = (
            self.b.emit_like(Kind::Hopper(Hopper::AwaitProducts(0)), &results),
            self.b.truth(true),
        );
        rings
            .iter()
            .zip(slots)
            .for_each(|(&ring, &slot)| self.release(Held { ring, slot }, always));
        settled
    }
}
