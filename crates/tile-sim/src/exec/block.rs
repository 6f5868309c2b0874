//! Schedules the warps of one block. Its storage is reused by every block of the launch.

use super::access::Memory;
use super::barriers::{Ballot, Barriers};
use super::clock::Clock;
use super::copies::Copies;
use super::flow::Flow;
use super::registers::Registers;
use super::step::{Event, Step, Warp};
use super::{ALL_LANES, Fault, Launch, Outcome, Place, coordinates, first, volume};
use crate::memory::GlobalMemory;
use crate::number::little_endian;
use crate::program::{Input, Program, Row, WARP_SIZE};
use crate::{Actor, Counts, Violation, ViolationKind};

/// A warp runs up to two to this power of instructions before another is drawn.
const LONGEST_TURN_LOG2: u32 = 10;

pub(super) struct Block<'a> {
    program: &'a Program,
    launch: &'a Launch<'a>,
    memory: Memory<'a>,
    warps: Vec<Warp>,
    /// The warps that have neither exited nor stopped at a barrier.
    runnable: Vec<usize>,
    barriers: Barriers,
    counts: Vec<Counts>,
    budget_left: u64,
}

impl<'a> Block<'a> {
    pub fn new(program: &'a Program, launch: &'a Launch<'a>, global: &'a mut GlobalMemory) -> Self {
        let threads = volume(launch.block) as usize;
        let warps = (0..threads.div_ceil(WARP_SIZE)).map(|index| {
            let mut registers = Registers::new(program.row_names.len());
            for &(reg, input) in &program.inputs {
                registers.write(reg, ALL_LANES, &input_row(input, launch, [0; 3], index));
            }
            let present = ALL_LANES >> ((index + 1) * WARP_SIZE).saturating_sub(threads);
            let (flow, copies) = (Flow::default(), Copies::default());
            Warp { registers, flow, clock: Clock::new(index), copies, present }
        });
        Block {
            program,
            launch,
            memory: Memory::new(global, launch.shared_bytes, &program.variables),
            warps: warps.collect(),
            runnable: Vec::new(),
            barriers: Barriers::default(),
            counts: vec![Counts::default(); program.code.len()],
            budget_left: 0,
        }
    }

    pub fn into_counts(self) -> Vec<Counts> {
        self.counts
    }

    pub fn run(&mut self, index: [u32; 3], rng: &mut fastrand::Rng) -> Result<(), Box<Violation>> {
        self.start(index);
        self.schedule(rng).map_err(|fault| Box::new(self.describe(*fault, index)))
    }

    fn start(&mut self, block: [u32; 3]) {
        self.memory.start_block();
        self.barriers = Barriers::default();
        self.budget_left = self.launch.budget;
        self.runnable.extend(0..self.warps.len());
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.registers.reset(self.program.inputs.iter().map(|&(reg, _)| reg));
            for &(reg, input) in &self.program.inputs {
                if let Input::BlockIndex(_) = input {
                    warp.registers.write(
                        reg,
                        ALL_LANES,
                        &input_row(input, self.launch, block, index),
                    );
                }
            }
            warp.flow.start(warp.present);
            (warp.clock, warp.copies) = (Clock::new(index), Copies::default());
        }
    }

    fn schedule(&mut self, rng: &mut fastrand::Rng) -> Outcome {
        while !self.runnable.is_empty() {
            let slot = rng.usize(..self.runnable.len());
            let index = self.runnable[slot];
            let longest = 1 << rng.u32(..=LONGEST_TURN_LOG2);
            let Some(event) = self.take_turn(index, rng.u32(1..=longest))? else { continue };
            let stops = match event {
                Event::Arrived(arrival) => {
                    self.barriers.arrive(arrival, &self.warps[index].clock.knowledge)?;
                    arrival.waits
                }
                Event::Exited(at) => {
                    self.barriers.exit(at)?;
                    self.warps[index].flow.live == 0
                }
            };
            if stops {
                self.runnable.swap_remove(slot);
            }
            self.release();
        }
        let mut stuck = self.barriers.waiting();
        let Some(one) = stuck.next() else { return Ok(()) };
        let other = stuck.find(|other| other.id != one.id).map(|other| other.at);
        Err(Box::new(Fault { kind: ViolationKind::Deadlock, at: one.at, other }))
    }

    /// Runs a warp for `length` instructions, or until something concerns the block.
    fn take_turn(&mut self, index: usize, length: u32) -> Outcome<Option<Event>> {
        let warp = &mut self.warps[index];
        for _ in 0..length {
            let path = warp.flow.take().ok_or_else(|| split(warp))?;
            let (program, memory, pc) = (self.program, &mut self.memory, path.pc);
            let counts = &mut self.counts[pc as usize];
            let mut step = Step { program, warp, memory, counts, pc, active: path.lanes };
            let runaway = || ViolationKind::Runaway { budget: self.launch.budget };
            let left = self.budget_left.checked_sub(1);
            self.budget_left =
                left.ok_or_else(|| step.place(first(path.lanes)).fault(runaway()))?;
            if let Some(event) = step.run(path)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Restarts the warps at every barrier that is complete.
    fn release(&mut self) {
        let live = self.warps.iter().filter(|warp| warp.flow.live != 0).count();
        while let Some(meeting) = self.barriers.take_complete(live) {
            let before = self.runnable.len();
            for arrival in meeting.arrivals.iter().filter(|arrival| arrival.waits) {
                self.warps[arrival.at.warp].clock.knowledge.join(&meeting.knowledge);
                self.runnable.push(arrival.at.warp);
                if let Some(Ballot { vote, voters, .. }) = arrival.ballot {
                    let result = [meeting.tally(vote.tally); WARP_SIZE];
                    self.warps[arrival.at.warp].registers.write(vote.result, voters, &result);
                }
            }
            if self.runnable.len() - before == self.warps.len() {
                self.memory.history.clear();
            }
            // The earliest in the text, so that the count does not depend on who came last.
            let pc = meeting.arrivals.iter().map(|arrival| arrival.at.pc).min();
            self.counts[pc.unwrap_or_default() as usize].barriers += 1;
        }
    }

    fn describe(&self, fault: Fault, block: [u32; 3]) -> Violation {
        let actor = |place: Place| Actor {
            thread: coordinates((place.warp * WARP_SIZE + place.lane) as u64, self.launch.block),
            site: self.program.sites[place.pc as usize].clone(),
        };
        Violation { kind: fault.kind, block, at: actor(fault.at), other: fault.other.map(actor) }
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

fn input_row(input: Input, launch: &Launch, block: [u32; 3], warp: usize) -> Row {
    let thread = |lane| coordinates((warp * WARP_SIZE + lane) as u64, launch.block);
    let uniform = match input {
        Input::ThreadIndex(axis) => return std::array::from_fn(|lane| thread(lane)[axis].into()),
        Input::Lane => return std::array::from_fn(|lane| lane as u64),
        Input::Constant(value) => value,
        Input::Param { offset, bytes } => little_endian(&launch.params[offset..offset + bytes]),
        Input::BlockSize(axis) => launch.block[axis].into(),
        Input::BlockIndex(axis) => block[axis].into(),
        Input::GridSize(axis) => launch.grid[axis].into(),
        Input::SharedBytes => launch.shared_bytes.into(),
    };
    [uniform; WARP_SIZE]
}
