//! Hands out registers and scratch memory, and collects the steps.

use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, Dtype, OpKind, Type};

use crate::kernels::{self, LANES, LINE, ScalarFn};
use crate::machine::Cursor;
use crate::plan::{Input, Plan, Reg, STRIP, Step, View};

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

#[derive(Default)]
pub struct Frame {
    plan: Plan,
    /// Whether each register holds one value throughout a launch.
    uniform: Vec<bool>,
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
        assert_eq!([(); 3].map(|()| frame.variable()), Plan::BLOCK_ID);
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
        self.plan.body.split_off(position)
    }

    fn register(&mut self, first: u64, uniform: bool) -> Reg {
        self.plan.registers.push(first);
        self.uniform.push(uniform);
        Reg(self.uniform.len() as u32 - 1)
    }

    /// A register for steps to write.
    pub fn variable(&mut self) -> Reg {
        self.register(0, false)
    }

    pub fn is_uniform(&self, register: Reg) -> bool {
        self.uniform[register.0 as usize]
    }

    pub fn constant(&mut self, bits: u64) -> Reg {
        let known = self.constants.get(&bits).copied();
        let register = known.unwrap_or_else(|| self.register(bits, true));
        self.constants.insert(bits, register);
        register
    }

    pub fn input(&mut self, input: Input) -> Reg {
        if let Some(&(register, _)) = self.plan.inputs.iter().find(|known| known.1 == input) {
            return register;
        }
        let register = self.register(0, true);
        self.plan.inputs.push((register, input));
        register
    }

    /// Computes an elementwise op on scalars, in the prologue if they are uniform.
    pub fn compute(&mut self, kind: OpKind, dtype: Dtype, operands: &[Reg]) -> Reg {
        let recipe = kernels::recipe(kind, dtype);
        let operands = recipe.arrange(operands);
        recipe
            .kernels
            .iter()
            .fold(operands, |operands, kernel| [self.call(kernel.scalar, operands); 3])[0]
    }

    fn emit_where(&mut self, uniform: bool, step: Step) {
        if uniform { self.emit_once(step) } else { self.emit(step) }
    }

    /// `x & y` for two `bool`s.
    pub fn both(&mut self, x: Reg, y: Reg) -> Reg {
        if x == y { x } else { self.compute(OpKind::Binary(BinaryOp::And), Dtype::Bool, &[x, y]) }
    }

    /// `x op y` for two `u64`s.
    pub fn integer(&mut self, op: BinaryOp, x: Reg, y: Reg) -> Reg {
        let [zero, one] = [0, 1].map(|bits| self.constant(bits));
        match op {
            BinaryOp::Add | BinaryOp::Sub if y == zero => x,
            BinaryOp::Mul | BinaryOp::Shl if x == zero => x,
            BinaryOp::Mul if y == one => x,
            BinaryOp::Add if x == zero => y,
            BinaryOp::Mul if x == one || y == zero => y,
            BinaryOp::Max if x == y => x,
            _ => self.compute(OpKind::Binary(op), Dtype::U64, &[x, y]),
        }
    }

    /// `function` of three scalars, in the prologue if they are uniform.
    pub fn call(&mut self, function: ScalarFn, operands: [Reg; 3]) -> Reg {
        let uniform = operands.iter().all(|&operand| self.is_uniform(operand));
        let to = self.register(0, uniform);
        self.emit_where(uniform, Step::Scalar { function, to, operands });
        to
    }

    /// The part of `view` that starts at this lane of `axis`.
    pub fn advanced(&mut self, view: &View, axis: usize, lane: Reg) -> View {
        let bytes = self.integer(BinaryOp::Mul, lane, view.strides[axis]);
        View { address: self.integer(BinaryOp::Add, view.address, bytes), ..view.clone() }
    }

    /// The address of these bytes, which the plan keeps.
    pub fn table(&mut self, bytes: Vec<u8>) -> Reg {
        let address = self.plan.tables.push_mut(bytes).as_ptr();
        self.register(address as u64, true)
    }

    /// Zeroes the start of a buffer.
    pub fn clear(&mut self, address: Reg, bytes: usize) {
        let value = self.constant(0);
        self.emit(Step::Fill { address, lines: bytes.div_ceil(LINE), value, size: 8 });
    }

    /// Sets a variable to `function(x, y)`.
    pub fn update(&mut self, to: Reg, function: ScalarFn, x: Reg, y: Reg) {
        self.emit(Step::Scalar { function, to, operands: [x, y, y] });
    }

    pub fn assign(&mut self, to: Reg, from: Reg) {
        if to != from {
            self.update(to, |x, _, _| x, from, from);
        }
    }

    fn address(&mut self, offset: usize) -> Reg {
        let register = self.register(offset as u64, true);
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

    /// An operand with `value` in every lane. Its first register is the address of one chunk.
    pub fn splat(&mut self, value: Reg, size: usize) -> Reg {
        let (known, uniform) = (self.splats.get(&(value, size)).copied(), self.is_uniform(value));
        let address = known.unwrap_or_else(|| {
            let address = self.permanent(LANES * size);
            self.complete_operand(0);
            address
        });
        self.splats.insert((value, size), address);
        if known.is_none() || !uniform {
            let lines = (LANES * size).div_ceil(LINE);
            self.emit_where(uniform, Step::Fill { address, lines, value, size });
        }
        address
    }

    /// Follows the last register, an address, with the step and the skip that make it an operand.
    fn complete_operand(&mut self, step: usize) {
        self.register(step as u64, true);
        self.register(0, true);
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
