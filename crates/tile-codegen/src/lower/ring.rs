//! The two ends of a ring of slots in shared memory.
//!
//! Each slot has two mbarriers. The producer waits on `empty`, and its copies complete `full`.
//! Consumers wait on `full`, and one lane of each warp arrives on `empty` when it is done. Both
//! ends count slots for themselves, and flip the parity that they wait for at each lap.

use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype};

use super::Lowering;
use super::roles::Role;
use crate::Feature;
use crate::layout::{LANE_BITS, Panels};
use crate::thread::{BufferId, Builder, Hopper, Kind, Reg};

const BARRIER_BYTES: u32 = 8;

/// A slot, and the parity to wait for there.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub slot: Reg,
    pub parity: Reg,
}

/// A slot that a delivery holds.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub ring: usize,
    pub slot: Reg,
}

#[derive(Clone, Copy)]
pub(super) struct RingEnd {
    pub slots: BufferId,
    pub depth: usize,
    /// The address of all the rings' mbarriers.
    barriers: Reg,
    /// How far into those this ring's are: the `full` one of each slot, then the `empty` ones.
    own_barriers: u32,
    /// Variables.
    count: Place,
    /// Their values, if that place has been taken. They move on as late as they can, to need no copies.
    taken: Option<Place>,
}

impl RingEnd {
    pub fn barrier(&self, b: &mut Builder, slot: Reg, empty: bool) -> Reg {
        let offset = b.with(BinaryOp::Mul, slot, BARRIER_BYTES);
        let first = b.add(self.barriers, offset);
        let skipped = if empty { self.depth as u32 * BARRIER_BYTES } else { 0 };
        b.with(BinaryOp::Add, first, self.own_barriers + skipped)
    }

    fn place(&self, b: &mut Builder) -> Place {
        self.taken.unwrap_or_else(|| {
            let slot = if self.depth == 1 { b.int(Dtype::U32, 0) } else { b.copy(self.count.slot) };
            b.assume(slot, IntFacts::between(0, self.depth as i128 - 1));
            Place { slot, parity: b.copy(self.count.parity) }
        })
    }

    fn move_on(&mut self, b: &mut Builder) {
        let Some(Place { slot, parity }) = self.taken.take() else { return };
        let [zero, one] = [0, 1].map(|value| b.int(Dtype::U32, value));
        let following = b.add(slot, one);
        let wraps = b.is(following, CompareOp::Eq, self.depth as u32);
        // Two slots need no test.
        let laps = if self.depth == 2 { slot } else { b.select(wraps, one, zero) };
        let flipped = b.binary(BinaryOp::Xor, parity, laps);
        b.act(Kind::Assign, &[self.count.parity, flipped]);
        let next = if self.depth == 2 {
            b.binary(BinaryOp::Xor, slot, one)
        } else {
            b.select(wraps, zero, following)
        };
        b.act(Kind::Assign, &[self.count.slot, next]);
    }
}

impl Lowering<'_> {
    /// Makes the rings, and sets up their mbarriers.
    pub(super) fn open_rings(&mut self) {
        let channels = &self.plan.channels;
        self.used = self.used.with(Feature::Tma);
        let depths = channels.rings.iter().map(|ring| if ring.streams { self.stages } else { 1 });
        let bytes = 2 * BARRIER_BYTES as usize * depths.clone().sum::<usize>();
        let all_barriers = self.b.lasting_buffer(bytes, BARRIER_BYTES as usize);
        let (barriers, mut own_barriers) = (self.b.shared_address(all_barriers), 0);
        for (index, (ring, depth)) in channels.rings.iter().zip(depths).enumerate() {
            let first = channels.deliveries.iter().find(|delivery| delivery.ring == index);
            self.b.span = first.expect("a ring has a delivery").loads[0].0.span;
            let slots = self.b.lasting_buffer(ring.slot_bytes() * depth, Panels::ALIGNMENT);
            let count = Place { slot: barriers, parity: barriers };
            self.rings.push(RingEnd { slots, depth, barriers, own_barriers, count, taken: None });
            own_barriers += 2 * BARRIER_BYTES * depth as u32;
        }
        self.in_one_thread(0, |this| {
            for (_, transfer) in channels.deliveries.iter().flat_map(|delivery| &delivery.loads) {
                let known = this.maps.len();
                let map = this.map_address(transfer);
                if this.maps.len() > known {
                    this.b.act(Kind::Hopper(Hopper::PrefetchMap), &[map]);
                }
            }
            (0..channels.rings.len()).for_each(|ring| this.init_barriers(ring));
            if channels.cluster() > 1 {
                this.used = this.used.with(Feature::Multicast);
                this.b.act(Kind::Hopper(Hopper::PublishBarriers), &[]);
            }
            this.b.act(Kind::Hopper(Hopper::ProxyFence), &[]);
        });
    }

    fn init_barriers(&mut self, ring: usize) {
        let readers = self.plan.settings.warps * self.plan.channels.rings[ring].blocks();
        let (end, skips, b) = (self.rings[ring], self.skips_first_slot(ring), &mut self.b);
        for slot in 0..end.depth as u32 {
            let number = b.int(Dtype::U32, slot);
            for (empty, arrivals) in [(false, 1), (true, readers)] {
                let barrier = end.barrier(b, number, empty);
                b.act(Kind::Hopper(Hopper::InitBarrier(arrivals)), &[barrier]);
                if skips && slot == 0 && !empty {
                    let always = b.truth(true);
                    b.act(Kind::Hopper(Hopper::Arrive { remote: false }), &[always, barrier]);
                    // Some wait must see each phase end.
                    b.act(Kind::Hopper(Hopper::AwaitPhase), &[barrier, number]);
                }
            }
        }
    }

    /// The ring whose count this role uses for `ring`. A producer has time to keep them all.
    fn counter_of(&self, ring: usize) -> usize {
        let follows =
            self.plan.channels.rings[ring].follows.filter(|_| self.role == Role::Consumer);
        follows.map_or(ring, |following| following.leader)
    }

    /// Whether the ring starts with a delivery of nothing, which is there from the start.
    fn skips_first_slot(&self, ring: usize) -> bool {
        self.plan.channels.rings[ring].follows.is_some_and(|following| following.skips)
    }

    /// Puts this role at the first slot of each ring. The producer finds every slot empty on its first lap.
    pub(super) fn start_rings(&mut self) {
        for ring in 0..self.rings.len() {
            let first =
                [0, u32::from(self.role == Role::Producer)].map(|x| self.b.int(Dtype::U32, x));
            let [slot, parity] = first.map(|first| self.b.copy(first));
            self.rings[ring].count = Place { slot, parity };
            match self.role {
                _ if !self.skips_first_slot(ring) => {}
                Role::Producer => {
                    self.rings[ring].taken = Some(Place { slot: first[0], parity: first[1] })
                }
                Role::Consumer => {
                    let always = self.b.truth(true);
                    self.release(Held { ring, slot: first[0] }, always);
                }
            }
        }
        self.advance_rings();
    }

    /// Brings the rings' counts up to date, as they must be wherever a region starts or ends.
    pub(super) fn advance_rings(&mut self) {
        self.rings.iter_mut().for_each(|ring| ring.move_on(&mut self.b));
    }

    /// Waits until this role can have the next slot of `ring`.
    pub(super) fn take_slot(&mut self, ring: usize) -> Place {
        let (counter, b) = (self.counter_of(ring), &mut self.b);
        self.rings[ring].move_on(b);
        let place = self.rings[counter].place(b);
        self.rings[ring].taken = (counter == ring).then_some(place);
        let barrier = self.rings[ring].barrier(b, place.slot, self.role == Role::Producer);
        b.act(Kind::Hopper(Hopper::AwaitPhase), &[barrier, place.parity]);
        place
    }

    /// Gives a slot back. Lane `i` tells block `i`, once the other lanes have done any reading.
    pub(super) fn release(&mut self, Held { ring, slot }: Held, wanted: Reg) {
        let (b, end, blocks) =
            (&mut self.b, self.rings[ring], self.plan.channels.rings[ring].blocks());
        let (thread, mut barrier) = (b.thread_id(), end.barrier(b, slot, true));
        let lane = b.with(BinaryOp::And, thread, (1 << LANE_BITS) - 1);
        if blocks > 1 {
            // The arrival itself adds a fixed distance. The assembler would put off one that took more work.
            let block = b.with(BinaryOp::And, lane, blocks as u32 - 1);
            let there = b.pure(Kind::InBlock, &[end.barriers, block]);
            let (distance, (here, offset)) =
                (b.binary(BinaryOp::Sub, there, end.barriers), b.split_address(barrier));
            let moved = b.add(here, distance);
            barrier = b.with(BinaryOp::Add, moved, offset);
        }
        let tells = b.is(lane, CompareOp::Lt, blocks as u32);
        let tells = b.and(tells, wanted);
        if self.plan.channels.read_by_threads {
            b.act(Kind::Hopper(Hopper::SyncWarp), &[]);
        }
        b.act(Kind::Hopper(Hopper::Arrive { remote: blocks > 1 }), &[tells, barrier]);
    }
}
