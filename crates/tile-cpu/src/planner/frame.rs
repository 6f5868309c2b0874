//! Hands out registers and scratch memory, and collects the steps.

use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, Type};

use super::formula::Formulae;
use crate::kernels::{self, Kernel, LANES, LINE};
use crate::machine::Cursor;
use crate::plan::{Input, Known, Plan, Reg, STRIP, Scalar, Step, View};

/// Scratch memory for a tile, in whole cache lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub address: Reg,
    bytes: usize,
}

/// Scratch memory for one strip of any type. Every sweep uses the same few.
pub struct Slot {
    pub address: Reg,
    pub cursor: Reg,
    /// The operand that runs through it, for elements of 1, 2, 4 and 8 bytes.
    pub operands: [Reg; 4],
}

/// For how long a register keeps a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    /// Any step may write it.
    Variable,
    /// One step writes it, before those that read it.
    Computed,
    Launch,
}

#[derive(Default)]
pub struct Frame {
    pub(super) plan: Plan,
    pub(super) lifetimes: Vec<Lifetime>,
    pub(super) formulae: Formulae,
    constants: FxHashMap<u64, Reg>,
    splats: FxHashMap<(Reg, usize), Reg>,
    slots: Vec<Slot>,
    free: Vec<Buffer>,
    /// The buffers that open loops and branches leave their results in. None is handed out again.
    pub reserved: Vec<Buffer>,
}

impl Frame {
    pub fn new() -> Frame {
        let mut frame = Frame::default();
        assert_eq!([(); 3].map(|()| frame.register(0, Lifetime::Computed)), Plan::BLOCK_ID);
        frame
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    pub fn scratch_bytes(&self) -> usize {
        self.plan.scratch_bytes
    }

    pub fn emit(&mut self, step: Step) {
        self.plan.body.push(step);
    }

    /// Adds a step to the prologue.
    pub fn emit_once(&mut self, step: Step) {
        self.plan.prologue.push(step);
    }

    /// Adds a step to the epilogue.
    pub fn emit_at_end(&mut self, step: Step) {
        self.plan.epilogue.push(step);
    }

    /// A mark from which [`Frame::steps_since`] can cut.
    pub fn position(&self) -> usize {
        self.plan.body.len()
    }

    pub fn steps_since(&mut self, position: usize) -> Vec<Step> {
        self.formulae.forget_since(position);
        self.plan.body.split_off(position)
    }

    pub(super) fn register(&mut self, first: u64, lifetime: Lifetime) -> Reg {
        self.plan.registers.push(first);
        self.plan.known.push(Known::Nothing);
        self.lifetimes.push(lifetime);
        Reg(self.lifetimes.len() as u32 - 1)
    }

    /// A register for steps to write.
    pub fn variable(&mut self) -> Reg {
        self.register(0, Lifetime::Variable)
    }

    /// Whether it holds one value throughout a launch.
    pub fn is_uniform(&self, register: Reg) -> bool {
        self.lifetimes[register.0 as usize] == Lifetime::Launch
    }

    pub fn known(&self, register: Reg) -> Known {
        self.plan.known[register.0 as usize]
    }

    pub fn constant(&mut self, bits: u64) -> Reg {
        let known = self.constants.get(&bits).copied();
        let register = known.unwrap_or_else(|| self.register(bits, Lifetime::Launch));
        self.plan.known[register.0 as usize] = Known::Always(bits);
        self.constants.insert(bits, register);
        register
    }

    pub fn input(&mut self, input: Input) -> Reg {
        if let Some(&(register, _)) = self.plan.inputs.iter().find(|known| known.1 == input) {
            return register;
        }
        let register = self.register(0, Lifetime::Launch);
        self.plan.inputs.push((register, input));
        register
    }

    /// Adds a step to the prologue if its operands are `uniform`, and else to the body.
    pub fn emit_where(&mut self, uniform: bool, step: Step) {
        if uniform { self.emit_once(step) } else { self.emit(step) }
    }

    /// The part of `view` that starts at this lane of `axis`.
    pub fn advanced(&mut self, view: &View, axis: usize, lane: Reg) -> View {
        let bytes = self.integer(BinaryOp::Mul, lane, view.strides[axis]);
        View { address: self.integer(BinaryOp::Add, view.address, bytes), ..view.clone() }
    }

    /// The address of these bytes, which the plan keeps.
    pub fn table(&mut self, bytes: Vec<u8>) -> Reg {
        let address = self.plan.tables.push_mut(bytes).as_ptr();
        self.register(address as u64, Lifetime::Launch)
    }

    /// Zeroes the start of a buffer.
    pub fn clear(&mut self, address: Reg, bytes: usize) {
        let value = self.constant(0);
        self.emit(Step::Fill { address, lines: bytes.div_ceil(LINE), value, size: 8 });
    }

    /// Sets a variable to what `kernel` makes of `x` and `y`.
    pub fn update(&mut self, to: Reg, kernel: Kernel, x: Reg, y: Reg) {
        let Kernel { scalar: function, meaning, .. } = kernel;
        self.emit(Step::Scalar(Scalar { function, meaning, to, operands: [x, y, y] }));
    }

    pub fn assign(&mut self, to: Reg, from: Reg) {
        if to != from {
            self.update(to, kernels::identity(8), from, from);
        }
    }

    fn address(&mut self, offset: usize) -> Reg {
        let register = self.register(offset as u64, Lifetime::Launch);
        self.plan.addresses.push(register);
        register
    }

    /// The address of scratch memory that nothing else will ever use.
    pub fn permanent(&mut self, bytes: usize) -> Reg {
        let offset = self.plan.scratch_bytes;
        self.plan.scratch_bytes += bytes.next_multiple_of(LINE);
        self.address(offset)
    }

    /// The smallest free buffer that is large enough, or a new one.
    pub fn buffer(&mut self, bytes: usize) -> Buffer {
        let bytes = bytes.next_multiple_of(LINE);
        let fits = self.free.iter().enumerate().rev().filter(|(_, free)| free.bytes >= bytes);
        match fits.min_by_key(|(_, free)| free.bytes) {
            Some((index, _)) => self.free.remove(index),
            None => Buffer { address: self.permanent(bytes), bytes },
        }
    }

    pub fn buffer_for(&mut self, ty: Type) -> Buffer {
        self.buffer(ty.shape.elements() * ty.dtype.size())
    }

    pub fn free(&mut self, buffer: Buffer) {
        if !self.reserved.contains(&buffer) {
            self.free.push(buffer);
        }
    }

    /// A row-major tile at `address`.
    pub fn dense(&mut self, address: Reg, ty: Type) -> View {
        let stride = |axis: usize| ty.shape[axis + 1..].iter().product::<usize>() * ty.dtype.size();
        let strides = (0..ty.shape.rank()).map(|axis| self.constant(stride(axis) as u64));
        View { address, strides: strides.collect() }
    }

    /// Sets every lane of the buffer at `address`.
    pub fn fill(&mut self, address: Reg, ty: Type, value: Reg) {
        let size = ty.dtype.size();
        let lines = (ty.shape.elements() * size).div_ceil(LINE);
        self.emit(Step::Fill { address, lines, value, size });
    }

    /// The address of `count` zero bytes that follow `count` ones.
    pub fn ones_then_zeros(&mut self, count: usize) -> Reg {
        let [_, zeros] = [1, 0].map(|byte| {
            let (address, value) = (self.permanent(count), self.constant(byte));
            self.emit_once(Step::Fill { address, lines: count.div_ceil(LINE), value, size: 1 });
            address
        });
        zeros
    }

    /// An operand that repeats one chunk, which is kept for `value`.
    pub fn repeating_operand(&mut self, value: Reg, size: usize) -> Reg {
        let operand = self.splats.get(&(value, size)).copied().unwrap_or_else(|| {
            let address = self.permanent(LANES * size);
            self.complete_operand(0);
            address
        });
        *self.splats.entry((value, size)).or_insert(operand)
    }

    /// The address of a copy of `value`.
    pub fn in_memory(&mut self, value: Reg, size: usize) -> Reg {
        let address = self.permanent(size);
        self.emit_where(self.is_uniform(value), Step::Fill { address, lines: 1, value, size });
        address
    }

    /// Follows the last register, an address, with the step and the skip that make it an operand.
    fn complete_operand(&mut self, step: usize) {
        self.register(step as u64, Lifetime::Launch);
        self.register(0, Lifetime::Launch);
    }

    pub fn slot(&mut self, index: usize) -> &Slot {
        while self.slots.len() <= index {
            let offset = self.plan.scratch_bytes;
            // Slots a multiple of 4 KiB apart would make loads wait for unrelated stores.
            let address = self.permanent(8 * STRIP + 5 * LINE);
            let [cursor, ..] = [(); size_of::<Cursor>() / 8].map(|()| self.variable());
            let operands = [1, 2, 4, 8].map(|size| {
                let operand = self.address(offset);
                self.complete_operand(LANES * size);
                operand
            });
            self.slots.push(Slot { address, cursor, operands });
        }
        &self.slots[index]
    }
}
