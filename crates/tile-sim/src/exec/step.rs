//! Runs one instruction for one path of a warp.

use super::access::Memory;
use super::barriers::{Arrival, Ballot};
use super::bulk::BulkGroups;
use super::claims::Claims;
use super::clock::Clock;
use super::copies::Copies;
use super::flow::{Flow, Path};
use super::registers::{Origin, Registers};
use super::waits::{Awaited, Units};
use super::wgmma::WgmmaGroups;
use super::{ALL_LANES, Lanes, Outcome, Place, each, first, lanes_where};
use crate::number::{Conversion, Type};
use crate::program::hopper::Blocking;
use crate::program::{BARRIERS, Barrier, Guard, Op, Pc, Program, Reg, WARP_SIZE};
use crate::{Counts, ViolationKind};

pub(super) struct Warp {
    pub registers: Registers,
    pub flow: Flow,
    pub clock: Clock,
    pub copies: Copies,
    pub bulk: BulkGroups,
    pub wgmma: WgmmaGroups,
    /// Only in a kernel that has a `wgmma`.
    pub claims: Option<Claims>,
    /// A path that is parked until something changes, and what it waits for.
    pub blocked: Option<(Place, Awaited)>,
    /// How many registers each thread may use.
    pub register_limit: u32,
    /// The rank of its block in the cluster.
    pub rank: usize,
    /// The lanes that the block has threads for.
    pub present: Lanes,
}

/// What the scheduler must hear of after an instruction.
pub(super) enum Event {
    Arrived(Arrival),
    Exited(Place),
}

/// An instruction being run.
pub(super) struct Step<'a, 'm> {
    pub program: &'a Program,
    pub warp: &'a mut Warp,
    pub memory: &'a mut Memory<'m>,
    pub units: &'a mut Units<'m>,
    pub counts: &'a mut Counts,
    pub pc: Pc,
    /// The lanes of the path whose guard holds.
    pub active: Lanes,
}

impl Step<'_, '_> {
    /// Runs the instruction and hands the path's lanes back to the warp's flow.
    #[inline]
    pub fn run(&mut self, path: Path) -> Outcome<Option<Event>> {
        let instruction = &self.program.code[self.pc as usize];
        if let Some(guard) = instruction.guard {
            self.active &= self.passing(guard)?;
        }
        if self.active != self.warp.flow.live && self.active != 0 {
            let needed = self.needed(&instruction.op)? & self.warp.flow.live;
            if needed & !path.lanes != 0 {
                self.warp.flow.park(path);
                return Ok(None);
            }
            self.refuse_lanes(needed & !self.active, "a guard keeps this thread from its warp")?;
        }
        if self.warp.claims.is_some() && self.active != 0 {
            self.touch_registers(&instruction.op)?;
        }
        let (mut onward, mut event) = (path.lanes, None);
        match instruction.op {
            _ if self.active == 0 => {}
            Op::Branch { target, uniform } => {
                onward &= !self.active;
                self.refuse_lanes(if uniform { onward } else { 0 }, "`bra.uni` splits a warp")?;
                self.warp.flow.go_to(target, self.active);
            }
            Op::Switch { index, ref targets, uniform } => {
                onward &= !self.active;
                self.switch(index, targets, uniform)?;
            }
            Op::Blocking(blocking) => {
                if let Some(awaited) = self.try_to_pass(blocking)? {
                    self.warp.blocked = Some((self.place(first(self.active)), awaited));
                    self.warp.flow.park(path);
                    return Ok(None);
                }
            }
            Op::Exit => {
                onward &= !self.active;
                self.warp.flow.exit(self.active);
                event = Some(Event::Exited(self.place(first(self.active))));
            }
            Op::Barrier(ref barrier) => event = Some(Event::Arrived(self.arrive(barrier)?)),
            ref op => self.compute(op)?,
        }
        self.counts.warp_instructions += 1;
        self.warp.flow.go_to(self.pc + 1, onward);
        Ok(event)
    }

    #[inline]
    fn compute(&mut self, op: &Op) -> Outcome {
        match *op {
            Op::Lanewise { result, operands, function, defined } => {
                let target = (result, self.active);
                self.warp.registers.lanewise(target, operands, function, defined, self.pc);
            }
            Op::Convert { result, lower, upper, ref conversion, keep } => {
                self.convert(result, lower, upper, conversion, keep);
            }
            Op::Unpack { ref results, packed, part } => self.unpack(results, packed, part),
            Op::Load { ref results, from, element, keep, mode } => {
                self.load(results, from, element, keep, mode)?;
            }
            Op::Store { ref values, to, element, strong } => {
                self.store(values, to, element, strong)?
            }
            Op::Atomic(ref atomic) => self.atomic(atomic)?,
            Op::CopyAsync(ref copy) => self.start_copies(copy)?,
            Op::CommitCopies => self.warp.copies.commit(self.active),
            Op::WaitCopies { pending, commit } => self.wait_for_copies(pending, commit)?,
            Op::Shuffle(ref shuffle) => self.shuffle(shuffle)?,
            Op::LoadMatrix { ref results, rows, transposed } => {
                self.load_matrix(results, rows, transposed)?;
            }
            Op::Mma(ref mma) => self.mma(mma)?,
            Op::MmaF64 { ref d, a, b, ref c } => self.mma_f64(d, [a, b], c)?,
            Op::Poll(ref poll) => self.poll(poll)?,
            Op::WarpBarrier { members } => self.warp_barrier(members)?,
            ref op => self.coordinate(op)?,
        }
        Ok(())
    }

    /// The rarer instructions, kept out of the scheduler's loop.
    #[inline(never)]
    fn coordinate(&mut self, op: &Op) -> Outcome {
        let active = self.active;
        match *op {
            Op::Elect { lane, chosen, members } => self.elect(lane, chosen, members)?,
            Op::StoreMatrix { ref values, rows, transposed } => {
                self.store_matrix(values, rows, transposed)?
            }
            Op::ReleaseFence(scope) => self.warp.clock.release_fence(active, scope),
            Op::ProxyFence(spaces) => {
                spaces.iter().for_each(|&space| self.warp.clock.proxy_fence(active, space));
            }
            Op::Mbarrier { at, op } => self.mbarrier(at, op)?,
            Op::ClusterArrive { relaxed } => self.arrive_in_cluster(relaxed)?,
            Op::Bulk(ref bulk) => self.start_bulk(bulk)?,
            Op::CommitBulk => self.warp.bulk.commit(active),
            Op::WaitBulk { pending, reads_only } => self.wait_for_bulk(pending, reads_only),
            Op::StoreAsync { ref values, to, element, mbarrier } => {
                self.store_async(values, to, element, mbarrier)?
            }
            Op::PrefetchMap(map) => {
                each(active).try_for_each(|lane| self.tensor_map(map, lane).map(drop))?
            }
            Op::AwaitGrids => {}
            Op::Wgmma(ref wgmma) => self.wgmma(wgmma)?,
            Op::WgmmaFence => self.wgmma_fence()?,
            Op::CommitWgmma => self.commit_wgmma()?,
            Op::WaitWgmma { pending } => self.wait_for_wgmma(pending)?,
            _ => unreachable!("`run` and `compute` handle the rest"),
        }
        Ok(())
    }

    fn switch(&mut self, index: Reg, targets: &[Pc], uniform: bool) -> Outcome {
        if uniform {
            self.uniform(index, "`brx.idx.uni` splits a warp")?;
        }
        self.require_defined(&[index], self.active)?;
        for lane in each(self.active) {
            let index = self.warp.registers[index][lane] as usize;
            self.place(lane).require(index < targets.len(), "the index is past the last target")?;
            self.warp.flow.go_to(targets[index], 1 << lane);
        }
        Ok(())
    }

    fn passing(&self, guard: Guard) -> Outcome<Lanes> {
        self.require_defined(&[guard.predicate], self.active)?;
        let holding = lanes_where(&self.warp.registers[guard.predicate], |value| value & 1 != 0);
        Ok(if guard.negated { !holding } else { holding })
    }

    /// The lanes that must run `op` together with the active ones.
    fn needed(&self, op: &Op) -> Outcome<Lanes> {
        let members = match op {
            Op::LoadMatrix { .. }
            | Op::StoreMatrix { .. }
            | Op::Mma(_)
            | Op::MmaF64 { .. }
            | Op::Barrier(_)
            | Op::ClusterArrive { .. }
            | Op::Blocking(Blocking::Cluster | Blocking::Registers { .. })
            | Op::Wgmma(_)
            | Op::WgmmaFence
            | Op::CommitWgmma
            | Op::WaitWgmma { .. } => return Ok(ALL_LANES),
            Op::Shuffle(shuffle) => shuffle.members,
            Op::Poll(poll) => poll.members,
            Op::WarpBarrier { members } | Op::Elect { members, .. } => *members,
            _ => return Ok(0),
        };
        self.require_defined(&[members], self.active)?;
        let masks = &self.warp.registers[members];
        Ok(each(self.active).fold(0, |lanes, lane| lanes | masks[lane] as Lanes))
    }

    fn convert(
        &mut self,
        result: Reg,
        lower: Reg,
        upper: Option<Reg>,
        how: &Conversion,
        keep: u64,
    ) {
        let registers = &mut self.warp.registers;
        let mut values = how.apply(&registers[lower]);
        if let Some(upper) = upper {
            let upper = how.apply(&registers[upper]);
            values.iter_mut().zip(upper).for_each(|(value, upper)| *value |= upper << 16);
        }
        values.iter_mut().for_each(|value| *value &= keep);
        registers.derive(result, self.active, &values, &[lower, upper.unwrap_or(lower)]);
    }

    fn unpack(&mut self, results: &[Reg], packed: Reg, part: Type) {
        let registers = &mut self.warp.registers;
        for (index, &result) in (0..).zip(results) {
            let values = registers[packed].map(|value| value >> (index * part.bits) & part.mask());
            registers.derive(result, self.active, &values, &[packed]);
        }
    }

    fn arrive(&mut self, barrier: &Barrier) -> Outcome<Arrival> {
        let at = self.place(first(self.active));
        let split = "the threads of a warp name different barriers";
        let id = self.uniform(barrier.id, split)? as usize;
        let threads = barrier.threads.map(|threads| self.uniform(threads, split)).transpose()?;
        at.require(id < BARRIERS, "barriers are numbered from 0 to 15")?;
        let whole_warps = threads.is_none_or(|count| count != 0 && count % WARP_SIZE as u64 == 0);
        at.require(whole_warps, "a barrier's thread count must be a positive multiple of 32")?;
        self.warp.clock.synchronise_warp();
        let warps = threads.map(|count| count as usize / WARP_SIZE);
        let ballot = barrier.vote.map(|vote| {
            let ayes = self.passing(vote.condition)? & self.active;
            Outcome::Ok(Ballot { vote, voters: self.active, ayes })
        });
        let Barrier { waits, aligned, .. } = *barrier;
        Ok(Arrival { at, id, warps, waits, aligned, ballot: ballot.transpose()? })
    }

    /// The one value that all the active lanes hold.
    pub fn uniform(&self, reg: Reg, otherwise: &'static str) -> Outcome<u64> {
        self.require_defined(&[reg], self.active)?;
        let row = &self.warp.registers[reg];
        let value = row[first(self.active)];
        let others = self.active & lanes_where(row, |own| own != value);
        self.refuse_lanes(others, otherwise)?;
        Ok(value)
    }

    /// One lane of a register, which must be defined.
    pub fn scalar(&self, reg: Reg, lane: usize) -> Outcome<u64> {
        self.require_defined(&[reg], 1 << lane)?;
        Ok(self.warp.registers[reg][lane])
    }

    pub fn place(&self, lane: usize) -> Place {
        Place { warp: self.warp.clock.warp, lane, pc: self.pc }
    }

    /// A divergence at the first of `lanes`, if there are any.
    pub fn refuse_lanes(&self, lanes: Lanes, reason: &'static str) -> Outcome {
        match lanes {
            0 => Ok(()),
            _ => Err(self.place(first(lanes)).fault(ViolationKind::Divergence { reason })),
        }
    }

    pub fn require_defined(&self, regs: &[Reg], lanes: Lanes) -> Outcome {
        regs.iter().try_for_each(|&reg| match lanes & !self.warp.registers.defined(reg) {
            0 => Ok(()),
            undefined => Err(self.place(first(undefined)).fault(self.undefined(reg))),
        })
    }

    #[cold]
    fn undefined(&self, reg: Reg) -> ViolationKind {
        let name = |reg: Reg| self.program.row_names[reg.0 as usize].clone();
        let cause = match self.warp.registers.origin(reg) {
            Origin::Unwritten(source) => format!("{} was not written", name(source)),
            Origin::Unspecified(pc) => {
                format!("{} had an unspecified result", self.program.sites[pc as usize])
            }
        };
        ViolationKind::UndefinedValue { register: name(reg), cause }
    }
}
