//! Schedules the warps and the asynchronous work of one cluster, which is most often one block.
//! Its storage is reused by every cluster of the launch.

use super::access::Memory;
use super::barriers::{Ballot, Barriers};
use super::claims::Claims;
use super::clock::{Clock, Knowledge};
use super::registers::Registers;
use super::step::{Event, Step, Warp};
use super::waits::Units;
use super::{ALL_LANES, Fault, Launch, Outcome, Place, Team, coordinates, first, inputs, volume};
use crate::memory::GlobalMemory;
use crate::program::{Op, Program, WARP_SIZE};
use crate::{Actor, Counts, Violation, ViolationKind, Waiter};

/// A warp runs up to two to this power of instructions before another is drawn.
const LONGEST_TURN_LOG2: u32 = 10;
/// A copy lands after about two to some power of turns, up to this one.
const SLOWEST_COPY_LOG2: u32 = 8;

pub(super) struct Cluster<'a> {
    program: &'a Program,
    launch: &'a Launch<'a>,
    team: Team,
    memory: Memory<'a>,
    units: Units<'a>,
    warps: Vec<Warp>,
    /// The warps that have not exited, stopped at a barrier or gone to sleep.
    runnable: Vec<usize>,
    /// The warps that can do nothing until a blocked path passes.
    asleep: Vec<usize>,
    /// For each block.
    barriers: Vec<Barriers>,
    counts: Vec<Counts>,
    budget_left: u64,
}

/// How a warp's turn ends.
enum Turn {
    Over,
    Asleep,
    Event(Event),
}

impl<'a> Cluster<'a> {
    pub fn new(program: &'a Program, launch: &'a Launch<'a>, global: &'a mut GlobalMemory) -> Self {
        let team = launch.team();
        let multiplies = program.has(|op| matches!(op, Op::Wgmma(_)));
        Cluster {
            program,
            launch,
            team,
            memory: Memory::new(global, program, launch),
            units: Units::new(launch, 0),
            warps: (0..team.warps())
                .map(|index| new_warp(program, launch, index, multiplies))
                .collect(),
            runnable: Vec::new(),
            asleep: Vec::new(),
            barriers: (0..team.blocks).map(|_| Barriers::default()).collect(),
            counts: vec![Counts::default(); program.code.len()],
            budget_left: 0,
        }
    }

    pub fn into_counts(self) -> Vec<Counts> {
        self.counts
    }

    pub fn run(&mut self, index: [u32; 3], rng: &mut fastrand::Rng) -> Result<(), Box<Violation>> {
        self.start(index, rng.get_seed());
        self.schedule(rng).map_err(|fault| Box::new(self.describe(*fault, index)))
    }

    fn start(&mut self, cluster: [u32; 3], seed: u64) {
        let program = self.program;
        self.memory.start_cluster();
        self.units = Units::new(self.launch, !seed);
        self.barriers.fill_with(Barriers::default);
        self.budget_left = self.launch.budget.saturating_mul(self.team.blocks as u64);
        self.runnable.extend(0..self.warps.len());
        let register_limit = program.bounds.registers_at_start().unwrap_or(0);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.registers.reset(program.inputs.iter().map(|&(reg, _)| reg));
            for &(reg, input) in program.inputs.iter().filter(|&&(_, input)| inputs::varies(input))
            {
                warp.registers.write(
                    reg,
                    ALL_LANES,
                    &inputs::row(input, self.launch, cluster, index),
                );
            }
            warp.flow.start(warp.present);
            (warp.clock, warp.register_limit) = (Clock::new(index, self.team), register_limit);
            (warp.copies, warp.bulk, warp.wgmma, warp.blocked) = Default::default();
            warp.claims
                .iter_mut()
                .for_each(|claims| *claims = Claims::new(program.row_names.len()));
        }
    }

    fn schedule(&mut self, rng: &mut fastrand::Rng) -> Outcome {
        let latency = 1 << self.units.rng.u32(..=SLOWEST_COPY_LOG2);
        loop {
            let landings = self.units.landings.len();
            if landings > 0 && (self.runnable.is_empty() || rng.usize(..=latency) < landings) {
                self.units.land(rng.usize(..landings))?;
            } else if self.runnable.is_empty() {
                break;
            } else {
                let (slot, longest) =
                    (rng.usize(..self.runnable.len()), 1 << rng.u32(..=LONGEST_TURN_LOG2));
                self.advance(slot, rng.u32(1..=longest))?;
            }
            if std::mem::take(&mut self.units.changed) {
                self.wake();
            }
        }
        match self.waiters().first() {
            Some(&(at, _)) => Err(at.fault(ViolationKind::Deadlock)),
            None => self.units.locksteps.iter().try_for_each(|lockstep| lockstep.finish()),
        }
    }

    /// Gives a turn to the warp in one slot of the runnable ones.
    fn advance(&mut self, slot: usize, length: u32) -> Outcome {
        let index = self.runnable[slot];
        let rank = self.warps[index].rank;
        let stops = match self.take_turn(index, length)? {
            Turn::Over => return Ok(()),
            Turn::Asleep => {
                self.asleep.push(index);
                true
            }
            Turn::Event(Event::Arrived(arrival)) => {
                self.barriers[rank].arrive(arrival, &self.warps[index].clock.knowledge)?;
                arrival.waits
            }
            Turn::Event(Event::Exited(at)) => self.exit(at)?,
        };
        if stops {
            self.runnable.swap_remove(slot);
        }
        self.release(rank);
        Ok(())
    }

    /// Runs a warp for `length` instructions, or until something concerns the others.
    fn take_turn(&mut self, index: usize, length: u32) -> Outcome<Turn> {
        let warp = &mut self.warps[index];
        for _ in 0..length {
            let Some(path) = warp.flow.take() else {
                return if warp.blocked.is_some() { Ok(Turn::Asleep) } else { Err(split(warp)) };
            };
            let (program, memory, units, pc) =
                (self.program, &mut self.memory, &mut self.units, path.pc);
            let counts = &mut self.counts[pc as usize];
            let mut step = Step { program, warp, memory, units, counts, pc, active: path.lanes };
            let runaway = || ViolationKind::Runaway { budget: self.launch.budget };
            let left = self.budget_left.checked_sub(1);
            self.budget_left =
                left.ok_or_else(|| step.place(first(path.lanes)).fault(runaway()))?;
            if let Some(event) = step.run(path)? {
                return Ok(Turn::Event(event));
            }
        }
        Ok(Turn::Over)
    }

    fn wake(&mut self) {
        self.runnable.append(&mut self.asleep);
        for warp in &mut self.warps {
            if warp.blocked.take().is_some() {
                warp.flow.unpark();
            }
        }
    }

    /// Gives whether the whole warp has now exited.
    fn exit(&mut self, at: Place) -> Outcome<bool> {
        let rank = self.warps[at.warp].rank;
        self.barriers[rank].exit(at)?;
        if self.warps[at.warp].flow.live != 0 {
            return Ok(false);
        }
        self.units.retire(at.warp);
        if self.live_warps(rank) == 0 {
            let (lifetimes, mut knowledge) =
                (&mut self.memory.ledger.lifetimes, Knowledge::default());
            if lifetimes.has_guests(rank) {
                let warps = &mut self.warps[self.team.warps_of(rank)];
                warps.iter_mut().for_each(|warp| knowledge.join(&warp.clock.release(ALL_LANES)));
            }
            lifetimes.exit(at, &knowledge)?;
        }
        Ok(true)
    }

    fn live_warps(&self, rank: usize) -> usize {
        self.warps[self.team.warps_of(rank)].iter().filter(|warp| warp.flow.live != 0).count()
    }

    /// Restarts the warps at every barrier of a block that is complete.
    fn release(&mut self, rank: usize) {
        let live = self.live_warps(rank);
        while let Some(meeting) = self.barriers[rank].take_complete(live) {
            let before = self.runnable.len();
            for arrival in meeting.arrivals.iter().filter(|arrival| arrival.waits) {
                let warp = &mut self.warps[arrival.at.warp];
                warp.clock.knowledge.join(&meeting.knowledge);
                if let Some(Ballot { vote, voters, .. }) = arrival.ballot {
                    warp.registers.write(
                        vote.result,
                        voters,
                        &[meeting.tally(vote.tally); WARP_SIZE],
                    );
                }
                self.runnable.push(arrival.at.warp);
            }
            if self.runnable.len() - before == self.warps.len() {
                self.memory.ledger.history.clear();
            }
            // The earliest in the text, so that the count does not depend on who came last.
            let pc = meeting.arrivals.iter().map(|arrival| arrival.at.pc).min();
            self.counts[pc.unwrap_or_default() as usize].barriers += 1;
        }
    }

    /// Each warp that waits, and what for.
    fn waiters(&self) -> Vec<(Place, String)> {
        let at_barriers = (0..self.team.blocks)
            .flat_map(|rank| self.barriers[rank].describe(self.live_warps(rank)));
        let blocked = self.asleep.iter().map(|&index| &self.warps[index]).filter_map(|warp| {
            warp.blocked.map(|(at, awaited)| (at, self.units.describe(awaited, warp)))
        });
        let mut waiters: Vec<_> = at_barriers.chain(blocked).collect();
        waiters.sort_by_key(|(at, _)| at.warp);
        waiters
    }

    fn describe(&self, Fault { kind, at, other }: Fault, cluster: [u32; 3]) -> Violation {
        let actor = |Place { warp, lane, pc }| Actor {
            block: self.launch.block_index(cluster, self.team.rank(warp)),
            thread: coordinates(
                (warp % self.team.warps_per_block * WARP_SIZE + lane) as u64,
                self.launch.block,
            ),
            site: self.program.sites[pc as usize].clone(),
        };
        let waiters = if kind == ViolationKind::Deadlock { self.waiters() } else { Vec::new() };
        let waiting = waiters.into_iter().map(|(at, awaited)| Waiter { actor: actor(at), awaited });
        let (at, other) = (actor(at), other.map(actor));
        Violation { kind, block: at.block, at, other, waiting: waiting.collect() }
    }
}

fn new_warp(program: &Program, launch: &Launch, index: usize, multiplies: bool) -> Warp {
    let (team, rows) = (launch.team(), program.row_names.len());
    let mut registers = Registers::new(rows);
    for &(reg, input) in &program.inputs {
        registers.write(reg, ALL_LANES, &inputs::row(input, launch, [0; 3], index));
    }
    let end = (index % team.warps_per_block + 1) * WARP_SIZE;
    let (flow, copies, bulk, wgmma) = Default::default();
    Warp {
        registers,
        flow,
        clock: Clock::new(index, team),
        copies,
        bulk,
        wgmma,
        claims: multiplies.then(|| Claims::new(rows)),
        blocked: None,
        register_limit: 0,
        rank: team.rank(index),
        present: ALL_LANES >> end.saturating_sub(volume(launch.block) as usize),
    }
}

/// The fault of a warp whose paths have all parked, each waiting for lanes of another.
#[cold]
fn split(warp: &Warp) -> Box<Fault> {
    let [at, other] = [0, 1].map(|index| {
        let path = warp.flow.paths()[index];
        Place { warp: warp.clock.warp, lane: first(path.lanes), pc: path.pc }
    });
    let reason = "the threads of a warp wait for each other at different instructions";
    at.fault_against(other, ViolationKind::Divergence { reason })
}
