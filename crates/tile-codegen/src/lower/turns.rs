//! Two warpgroups take turns to start their products. Each then does its other work, such as a
//! softmax, while the tensor cores run the other's.

use tile_ir::{BinaryOp, CompareOp, Kernel, OpKind, RegionId, Value};

use super::Lowering;
use crate::Feature;
use crate::layout::{LANE_BITS, WARPGROUP_BITS};
use crate::thread::{Hopper, Kind, Reg};

/// The named barrier at which the first warpgroup waits for its turn. The second has the next.
const FIRST_TURN: u32 = 2;

impl Lowering<'_> {
    /// The first and last of the products that each iteration of `body` starts in one go, if there
    /// are two warpgroups to take turns at that.
    pub(super) fn turn_in(&self, body: RegionId) -> Option<[Value; 2]> {
        let settings = self.plan.settings;
        let products: Vec<_> =
            self.kernel.ops(body).filter(|op| self.plan.is_by_warpgroups(op)).collect();
        let [first, .., last] = products[..] else { return None };
        let mut waiting = vec![first.result()];
        for op in self.kernel.ops(body) {
            if !op.regions.is_empty() || op.operands.iter().any(|operand| waiting.contains(operand))
            {
                waiting.extend(&op.results);
            }
        }
        let alternates =
            settings.allows(Feature::Alternate) && settings.block_threads() == 2 << WARPGROUP_BITS;
        (alternates
            && products.iter().all(|op| self.plan.may_fly(op))
            && !waiting.contains(&last.result()))
        .then(|| [first.result(), last.result()])
    }

    fn takes_turns(&self) -> bool {
        let mut found = false;
        self.kernel.walk(Kernel::BODY, &mut |op| {
            found |= op.kind == OpKind::For && self.turn_in(op.regions[0]).is_some()
        });
        found
    }

    /// The second warpgroup gives the first the first turn.
    pub(super) fn start_turns(&mut self) {
        self.in_warpgroup_if_turns(1, Self::pass_turn);
    }

    /// The first takes the turn that is left over, so that no barrier is left half full.
    pub(super) fn finish_turns(&mut self) {
        self.in_warpgroup_if_turns(0, Self::take_turn);
    }

    fn in_warpgroup_if_turns(&mut self, warpgroup: u32, work: fn(&mut Self)) {
        if self.takes_turns() {
            let own = self.warpgroup();
            let is_own = self.b.is(own, CompareOp::Eq, warpgroup);
            self.only_if(is_own, work);
        }
    }

    fn warpgroup(&mut self) -> Reg {
        self.b.with(BinaryOp::Shr, self.warp(), (WARPGROUP_BITS - LANE_BITS) as u32)
    }

    pub(super) fn take_turn(&mut self) {
        let own = self.warpgroup();
        let barrier = self.b.with(BinaryOp::Add, own, FIRST_TURN);
        let barrier = self.b.per_thread(barrier);
        self.b.act(Kind::Hopper(Hopper::TakeTurn), &[barrier]);
    }

    pub(super) fn pass_turn(&mut self) {
        let own = self.warpgroup();
        let other = self.b.with(BinaryOp::Xor, own, 1);
        let barrier = self.b.with(BinaryOp::Add, other, FIRST_TURN);
        let barrier = self.b.per_thread(barrier);
        self.b.act(Kind::Hopper(Hopper::PassTurn), &[barrier]);
    }
}
