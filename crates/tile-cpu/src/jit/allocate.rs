//! Gives each vector of a straight-line block a register, and emits the block.
//!
//! When registers run out, the value that is wanted last gives way. Constants are made where they
//! are first needed, and again if they have given way.

use smallvec::SmallVec;

use super::builder::{Id, Instruction};
use super::code::{self, Spills};
use super::isa::{Form, Isa, Jump, Op};
use crate::kernels::LINE;

/// For each instruction, those that read its result, the last first. One that leads to no effect reads nothing.
fn readers(block: &[Instruction]) -> Vec<SmallVec<[Id; 4]>> {
    let mut readers = vec![SmallVec::new(); block.len()];
    for (id, instruction) in block.iter().enumerate().rev() {
        if instruction.form.op.is_effect() || !readers[id].is_empty() {
            instruction.operands.iter().for_each(|&x| readers[x as usize].push(id as Id));
        }
    }
    readers
}

/// The most values that are needed at once, but for those that can be made again.
pub fn pressure(block: &[Instruction]) -> usize {
    let (mut ending, mut live, mut most) = (vec![0; block.len()], 0, 0);
    for (id, readers) in readers(block).iter().enumerate() {
        live -= ending[id];
        if let Some(&last) = readers.first().filter(|_| !block[id].form.op.is_repeatable()) {
            (ending[last as usize], live) = (ending[last as usize] + 1, live + 1);
            most = most.max(live);
        }
    }
    most
}

/// Emits `block`, whose [`Op::Total`]s are in the first `totals` registers. Returns its jump.
pub fn emit(
    isa: &mut dyn Isa,
    spills: &mut Spills,
    block: &[Instruction],
    totals: u8,
) -> Option<Jump> {
    let (sizes, mark) = (isa.sizes(), spills.mark());
    let mut allocator = Allocator {
        isa,
        spills,
        block,
        totals,
        jump: None,
        readers: readers(block),
        registers: vec![None; block.len()],
        saved: vec![None; block.len()],
        holders: [sizes.vectors, sizes.masks].map(|count| vec![None; count.into()]),
    };
    for (id, instruction) in block.iter().enumerate() {
        let (op, is_read) = (instruction.form.op, !allocator.readers[id].is_empty());
        match op {
            Op::Total(register) => allocator.registers[id] = Some(register),
            _ if op.is_effect() || (is_read && !op.is_repeatable()) => allocator.instruction(id),
            _ => {}
        }
    }
    allocator.spills.release(mark);
    allocator.jump
}

struct Allocator<'a, 'isa> {
    isa: &'a mut (dyn Isa + 'isa),
    spills: &'a mut Spills,
    block: &'a [Instruction],
    totals: u8,
    jump: Option<Jump>,
    /// Those that are yet to come.
    readers: Vec<SmallVec<[Id; 4]>>,
    registers: Vec<Option<u8>>,
    saved: Vec<Option<u32>>,
    /// What each vector register holds, and each mask register.
    holders: [Vec<Option<usize>>; 2],
}

impl Allocator<'_, '_> {
    fn instruction(&mut self, id: usize) {
        let Instruction { form, ref operands } = self.block[id];
        let from: SmallVec<[u8; 3]> =
            operands.iter().map(|&x| self.fetch(x as usize, operands)).collect();
        if let Op::Mend(_) | Op::Gather(..) = form.op {
            // Its result must not overwrite an operand.
            let to = self.claim(id, operands, None);
            match form.op {
                Op::Mend(_) => self.mend(form, to, &from),
                _ => self.isa.vector(form, to, &from),
            }
            return operands.iter().for_each(|&x| _ = self.spend(x as usize));
        }
        let (class, mut freed) = (self.class(id), None);
        for &operand in operands.iter().rev() {
            freed = self
                .spend(operand as usize)
                .filter(|_| self.class(operand as usize) == class)
                .or(freed);
        }
        match form.op {
            Op::SetTotal(to) => self.isa.vector(Form { op: Op::Move, ..form }, to, &from),
            Op::JumpIfNone => self.jump = Some(self.isa.jump_if_no_lane(from[0])),
            op if op.is_effect() => self.isa.vector(form, 0, &from),
            _ => {
                let to = self.claim(id, operands, freed);
                self.isa.vector(form, to, &from);
            }
        }
    }

    fn class(&self, id: usize) -> usize {
        usize::from(self.block[id].form.mask && !self.holders[1].is_empty())
    }

    /// The register of a value, which is brought back if need be.
    fn fetch(&mut self, id: usize, kept: &[Id]) -> u8 {
        self.registers[id].unwrap_or_else(|| {
            let (form, to) = (self.block[id].form, self.claim(id, kept, None));
            self.isa.vector(
                Form { op: self.saved[id].map_or(form.op, Op::Restore), ..form },
                to,
                &[],
            );
            to
        })
    }

    /// Counts a read of a value, and returns its register if that is now free.
    fn spend(&mut self, id: usize) -> Option<u8> {
        self.readers[id].pop();
        if !self.readers[id].is_empty() || matches!(self.block[id].form.op, Op::Total(_)) {
            return None;
        }
        let (register, class) = (self.registers[id].take()?, self.class(id));
        self.holders[class][usize::from(register)] = None;
        Some(register)
    }

    /// Gives a value a register: the `preferred` one, a free one, or that of a value that is not `kept`.
    fn claim(&mut self, id: usize, kept: &[Id], preferred: Option<u8>) -> u8 {
        let class = self.class(id);
        let first = if class == 0 { self.totals.into() } else { 0 };
        let idleness = |&register: &usize| match self.holders[class][register] {
            None => u64::MAX,
            Some(holder) if kept.contains(&(holder as Id)) => 0,
            Some(holder) => {
                let wait = u64::from(self.readers[holder][self.readers[holder].len() - 1]);
                wait + if self.block[holder].form.op.is_repeatable() { 16 } else { 1 }
            }
        };
        let idlest = || (first..self.holders[class].len()).rev().max_by_key(idleness);
        let register = preferred.map(usize::from).or_else(idlest).expect("there are registers");
        if let Some(old) = self.holders[class][register].replace(id) {
            let form = self.block[old].form;
            if !form.op.is_repeatable() && self.saved[old].is_none() {
                let offset = *self.saved[old].insert(self.spills.take(LINE));
                self.isa.vector(Form { op: Op::Save(offset), ..form }, 0, &[register as u8]);
            }
            self.registers[old] = None;
        }
        *self.registers[id].insert(register as u8)
    }

    /// Leaves every register as it was, whether or not the call is made.
    fn mend(&mut self, form: Form, to: u8, from: &[u8]) {
        let (Op::Mend(function), &[results, missed, x]) = (form.op, from) else { unreachable!() };
        self.isa.vector(Form { op: Op::Move, ..form }, to, &[results]);
        let (skip, mark) = (self.isa.jump_if_no_lane(missed), self.spills.mark());
        let held = self.holders.iter().enumerate().flat_map(|(class, holders)| {
            (0..holders.len() as u8)
                .filter(|&at| holders[usize::from(at)].is_some())
                .map(move |at| (at, class == 1))
        });
        let others =
            (0..self.totals).map(|at| (at, false)).chain(held).filter(|&it| it != (to, false));
        let live = [(to, false), (x, false)].into_iter().chain(others);
        let live: Vec<_> =
            live.map(|(register, mask)| (register, mask, self.spills.take(LINE))).collect();
        for &(register, mask, offset) in &live {
            self.isa.vector(Form { op: Op::Save(offset), mask, ..form }, 0, &[register]);
        }
        code::call_mend(self.isa, function, form.wide, live[0].2);
        for &(register, mask, offset) in &live {
            self.isa.vector(Form { op: Op::Restore(offset), mask, ..form }, register, &[]);
        }
        self.spills.release(mark);
        self.isa.land(skip);
    }
}
