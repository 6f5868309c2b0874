//! Mbarriers: their counts, their phases, and the knowledge that passes through them.
//!
//! Whoever sees a phase end learns all that its arrivals knew. An mbarrier is also an agent whose
//! time is its phase, and a copy that lands on it is stamped with that.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::access::Span;
use super::clock::{Knowledge, Stamp};
use super::history::{Accessor, Kind};
use super::proxy::Operation;
use super::step::Step;
use super::transfer::thread;
use super::waits::{Awaited, Units};
use super::{Lanes, Outcome, Place, each, first, lanes_where, owner};
use crate::ViolationKind;
use crate::program::hopper::{MbarrierOp, Scope};
use crate::program::{Address, Reg, WARP_SIZE};

const BYTES: usize = 8;
const MAX_COUNT: i64 = (1 << 20) - 1;

#[derive(Default)]
pub(super) struct Mbarrier {
    agent: usize,
    address: u64,
    expected: i64,
    pending: i64,
    bytes: i64,
    phase: u32,
    /// Whether a phase has ended and no wait has seen it.
    unseen: bool,
    /// What the arrivals so far pass on to a wait of each [`Scope`].
    gathered: [Knowledge; 2],
    /// The same, at the end of the last phase.
    published: [Knowledge; 2],
}

impl Mbarrier {
    fn require(&self, holds: bool, at: Place, reason: &'static str) -> Outcome {
        if holds {
            Ok(())
        } else {
            Err(at.fault(ViolationKind::Mbarrier { address: self.address, reason }))
        }
    }

    /// Takes in what a thread of the block of this `rank` releases at `scope`.
    fn gather(&mut self, knowledge: Knowledge, rank: usize, scope: Scope) {
        let local = rank == owner(self.address);
        let narrow = if local { knowledge.clone() } else { knowledge.clone().unshared() };
        self.gathered[Scope::Block as usize].join(&narrow);
        self.gathered[Scope::Cluster as usize].join(if scope == Scope::Cluster {
            &knowledge
        } else {
            &narrow
        });
    }

    /// Counts arrivals and expected bytes. Gives whether the phase ends.
    fn update(&mut self, arrivals: i64, bytes: i64, at: Place) -> Outcome<bool> {
        let early = arrivals > 0 && self.unseen;
        self.require(!early, at, "an arrival comes before any wait has seen the last phase end")?;
        (self.pending, self.bytes) = (self.pending - arrivals, self.bytes + bytes);
        self.require(self.pending >= 0, at, "there are more arrivals than the phase expects")?;
        self.require(self.bytes.abs() <= MAX_COUNT, at, "the count of bytes passes 2^20 - 1")?;
        let ends = self.pending == 0 && self.bytes == 0;
        if ends {
            self.gathered
                .iter_mut()
                .for_each(|own| own.learn(Stamp::whole(self.agent, self.phase)));
            self.published.clone_from(&self.gathered);
            (self.phase, self.pending, self.unseen) = (self.phase + 1, self.expected, true);
        }
        Ok(ends)
    }

    pub fn describe(&self) -> String {
        let Mbarrier { phase, address, pending, expected, bytes, .. } = self;
        format!(
            "phase {phase} of the mbarrier at {address:#x}, which lacks {pending} of {expected} \
             arrivals and {bytes} bytes"
        )
    }
}

#[derive(Default)]
pub(super) struct Mbarriers {
    pub live: FxHashMap<u64, Mbarrier>,
    /// How many have been initialised. Each is a new agent.
    made: usize,
}

impl Mbarriers {
    fn get(&mut self, address: u64, at: Place) -> Outcome<&mut Mbarrier> {
        let reason = "it is not initialised";
        self.live
            .get_mut(&address)
            .ok_or_else(|| at.fault(ViolationKind::Mbarrier { address, reason }))
    }
}

/// An operation that will count its bytes on an mbarrier, at a moment that the seed picks.
pub(super) struct Landing {
    pub operation: Rc<Operation>,
    pub mbarrier: u64,
    pub bytes: u64,
    pub knowledge: Knowledge,
}

impl Units<'_> {
    pub fn land(&mut self, index: usize) -> Outcome {
        let Landing { operation, mbarrier, bytes, knowledge } = self.landings.swap_remove(index);
        let mbarrier = self.mbarriers.get(mbarrier, operation.issuer)?;
        operation.done.set(Some(Stamp::whole(mbarrier.agent, mbarrier.phase)));
        mbarrier.gather(knowledge, self.team.rank(operation.issuer.warp), Scope::Cluster);
        self.changed |= mbarrier.update(0, -(bytes as i64), operation.issuer)?;
        Ok(())
    }
}

impl Step<'_, '_> {
    /// The active lanes, split so that those of a part name one mbarrier, with its address.
    fn by_mbarrier(&self, at: Address) -> Outcome<Vec<(Lanes, Span)>> {
        let (addresses, mut rest, mut parts) =
            (self.addresses(at, self.active)?, self.active, Vec::new());
        while let Some(lane) = each(rest).next() {
            let lanes = rest & lanes_where(&addresses, |address| address == addresses[lane]);
            parts.push((lanes, Span::shared(addresses[lane], BYTES).aligned(self.place(lane))?));
            rest &= !lanes;
        }
        Ok(parts)
    }

    /// Checks that `lanes` may use an mbarrier.
    fn signal(&mut self, lanes: Lanes, span: Span) -> Outcome<Place> {
        let by = Accessor { clock: &self.warp.clock, lanes, place: self.place(first(lanes)) };
        self.units.mbarriers.get(span.address, by.place)?;
        self.memory.ledger.signal(by, span).map(|()| by.place)
    }

    pub fn mbarrier(&mut self, at: Address, op: MbarrierOp) -> Outcome {
        self.by_mbarrier(at)?.into_iter().try_for_each(|(lanes, span)| match op {
            MbarrierOp::Init { count } => {
                each(lanes).try_for_each(|lane| self.initialise(lane, span, count))
            }
            MbarrierOp::Invalidate => each(lanes).try_for_each(|lane| self.invalidate(lane, span)),
            MbarrierOp::Expect { bytes } => {
                self.signal(lanes, span)?;
                each(lanes).try_for_each(|lane| self.count(lane, span, None, bytes).map(drop))
            }
            MbarrierOp::Arrive { state, count, bytes, relaxed, scope } => {
                let at = self.signal(lanes, span)?;
                let clock = &mut self.warp.clock;
                let knowledge =
                    if relaxed { clock.released.clone() } else { clock.release(lanes).at(scope) };
                self.units.mbarriers.get(span.address, at)?.gather(
                    knowledge,
                    self.warp.rank,
                    scope,
                );
                each(lanes).try_for_each(|lane| {
                    let phase = self.count(lane, span, Some(count), bytes)?;
                    self.warp.registers.write(state, 1 << lane, &[phase.into(); WARP_SIZE]);
                    Ok(())
                })
            }
        })
    }

    /// Gives the phase that the arrivals count towards.
    fn count(
        &mut self,
        lane: usize,
        span: Span,
        arrivals: Option<Reg>,
        bytes: Reg,
    ) -> Outcome<u32> {
        let arrivals = arrivals.map(|count| self.scalar(count, lane)).transpose()?;
        let (at, bytes) = (self.place(lane), self.scalar(bytes, lane)?);
        let mbarrier = self.units.mbarriers.get(span.address, at)?;
        mbarrier.require(arrivals != Some(0), at, "an arrival has a count of zero")?;
        let phase = mbarrier.phase;
        self.units.changed |= mbarrier.update(arrivals.unwrap_or(0) as i64, bytes as i64, at)?;
        Ok(phase)
    }

    fn initialise(&mut self, lane: usize, span: Span, count: Reg) -> Outcome {
        let (expected, address) = (self.scalar(count, lane)? as i64, span.address);
        let (by, mbarriers) = (thread(&self.warp.clock, lane, self.pc), &mut self.units.mbarriers);
        let agent = self.units.team.mbarrier(mbarriers.made);
        let new = Mbarrier { agent, address, expected, pending: expected, ..Mbarrier::default() };
        new.require(
            (1..=MAX_COUNT).contains(&expected),
            by.place,
            "its count is not from 1 to 2^20 - 1",
        )?;
        mbarriers.made += 1;
        mbarriers.live.insert(address, new);
        self.memory.scramble(by, span)?;
        self.memory.ledger.proxy.occupy(span, by.place, !self.units.launch.lenient);
        Ok(())
    }

    fn invalidate(&mut self, lane: usize, span: Span) -> Outcome {
        let by = thread(&self.warp.clock, lane, self.pc);
        self.units.mbarriers.get(span.address, by.place)?;
        self.units.mbarriers.live.remove(&span.address);
        self.memory.ledger.proxy.forget(span);
        self.memory.scramble(by, span)
    }

    /// Makes an operation that a lane has issued complete on an mbarrier.
    pub fn complete_on(&mut self, mbarrier: u64, operation: Rc<Operation>, bytes: u64) -> Outcome {
        let by = thread(&self.warp.clock, operation.issuer.lane, self.pc);
        self.units.mbarriers.get(mbarrier, by.place)?;
        self.memory.ledger.check(by, Kind::Read, Span::shared(mbarrier, BYTES))?;
        let knowledge = self.warp.clock.release(1 << operation.issuer.lane).at(Scope::Cluster);
        self.units.landings.push(Landing { operation, mbarrier, bytes, knowledge });
        Ok(())
    }

    /// Gives what the lanes wait for, unless they go on. Now and then a wait times out.
    pub fn test_phase(
        &mut self,
        result: Reg,
        at: Address,
        phase: Reg,
        patient: bool,
        scope: Scope,
    ) -> Outcome<Option<Awaited>> {
        self.require_defined(&[phase], self.active)?;
        let (parts, mut passing) = (self.by_mbarrier(at)?, 0);
        for &(lanes, span) in &parts {
            self.signal(lanes, span)?;
            let current = u64::from(self.units.mbarriers.live[&span.address].phase);
            let ended = lanes
                & lanes_where(&self.warp.registers[phase], |asked| (asked ^ current) & 1 != 0);
            if ended != lanes && patient && self.units.rng.u8(..4) != 0 {
                return Ok(Some(Awaited::Phase(span.address)));
            }
            passing |= ended;
        }
        for (lanes, span) in parts.into_iter().filter(|(lanes, _)| lanes & passing != 0) {
            let at = self.place(first(lanes));
            let mbarrier = self.units.mbarriers.get(span.address, at)?;
            mbarrier.unseen = false;
            self.warp.clock.acquire(lanes & passing, &mbarrier.published[scope as usize]);
        }
        self.warp.registers.write(
            result,
            self.active,
            &std::array::from_fn(|lane| (passing >> lane & 1).into()),
        );
        Ok(None)
    }
}
