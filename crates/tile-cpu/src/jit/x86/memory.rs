//! Ops between vector registers and memory.

use super::encode::{self, Fields, Length, Operand, RAX, RCX};
use super::vectors::{float, opcode};
use super::words::home;
use super::{CONSTANTS, SPILLS, X86};
use crate::jit::isa::{COLUMN, Form, Format, Isa, Mode, Op, PART, Place, Word};

impl X86 {
    pub(super) fn memory_op(&mut self, form: Form, to: u8, x: u8, y: u8) {
        let size = if form.wide { 8 } else { 4 };
        let in_memory = |word| home(word).expect("the word is in memory");
        let register = |register| in_memory(Word::Register(register));
        match form.op {
            Op::Constant(0) => self.vector_op(Form { op: Op::Xor, ..form }, to, &[to, to]),
            Op::Constant(bits) => {
                let constant = self.constant(&bits.to_le_bytes());
                self.broadcast(size, to, constant);
            }
            Op::Splat(from) => self.broadcast(size, to, in_memory(from)),
            Op::Repeat(place, size) => {
                let address = self.address(place);
                self.broadcast(size, to, address);
            }
            Op::Lanes(bits) if self.avx512 => {
                let constant = self.constant(&bits.to_le_bytes());
                self.restore(form, to, constant);
            }
            Op::Lanes(bits) => {
                let lanes: [i32; 8] =
                    std::array::from_fn(|at| -i32::from(bits >> (at >> u8::from(form.wide)) & 1));
                let constant = self.constant(bytemuck::cast_slice(&lanes));
                self.restore(form, to, constant);
            }
            Op::Numbers(numbers) => {
                let constant = self.constant(bytemuck::cast_slice(&numbers.map(u32::from)));
                self.restore(form, to, constant);
            }
            Op::Tail => self.tail(form, to),
            Op::Restore(offset) => self.restore(form, to, Operand::at(SPILLS, offset as i32)),
            Op::Save(offset) if form.mask && self.avx512 => {
                self.on_masks(
                    opcode(0x00_0F_00_91, false),
                    x + 1,
                    None,
                    Operand::at(SPILLS, offset as i32),
                );
            }
            Op::Save(offset) => {
                self.unary(float(0x11, false), x, Operand::at(SPILLS, offset as i32))
            }
            Op::Load(place, format, mode) => self.load(place, format, mode, to, x),
            Op::Store(place, format, mode) => self.store(place, format, mode, x, y),
            Op::StoreLane(place, size, 0) => {
                let address = self.address(place);
                self.store_first(size, x, address);
            }
            Op::SetRegister(to) if form.wide => self.store_first(8, x, register(to)),
            Op::SetRegister(to) => {
                // One store of the whole word, so that a load of it need not wait for two.
                self.encode(
                    opcode(0x66_0F_3A_21, false),
                    Length::Xmm,
                    Fields::new(self.spare(), x, Operand::Register(x)),
                );
                self.bytes(&[0b1110]);
                self.store_first(8, self.spare(), register(to));
            }
            Op::Prefetch(place) => {
                let address = self.address(place);
                self.legacy(false, &[0x0F, 0x18], 2, address);
            }
            op => unreachable!("{op:?} is no instruction"),
        }
    }

    pub(super) fn constant(&mut self, bytes: &[u8]) -> Operand {
        Operand::at(CONSTANTS, self.assembly.constant(bytes))
    }

    fn address(&mut self, Place { base, step, offset }: Place) -> Operand {
        let (base, column) = (self.in_register(base, RAX), self.in_register(COLUMN, RCX));
        let index = match step {
            0 => None,
            1 | 2 | 4 | 8 => Some((column, step.ilog2() as u8)),
            _ => {
                self.legacy(true, &[0x69], RCX, Operand::Register(column));
                self.bytes(&step.to_le_bytes());
                Some((RCX, 0))
            }
        };
        Operand::Memory { base, index, offset }
    }

    fn broadcast(&mut self, size: u8, to: u8, from: Operand) {
        let bytes =
            [0x66_0F_38_78, 0x66_0F_38_79, 0x66_0F_38_58, 0x66_0F_38_59][size.ilog2() as usize];
        self.unary(opcode(bytes, size == 8 && self.avx512), to, from);
    }

    fn restore(&mut self, form: Form, to: u8, from: Operand) {
        match form.mask && self.avx512 {
            true => self.on_masks(opcode(0x00_0F_00_90, false), to + 1, None, from),
            false => self.unary(float(0x10, false), to, from),
        }
    }

    fn tail(&mut self, form: Form, to: u8) {
        let part = self.in_register(PART, RCX);
        if self.avx512 {
            self.fetch(false, RAX, Word::Constant(u64::MAX));
            let bzhi = Fields::new(RAX, part, Operand::Register(RAX));
            encode::vex(&mut self.assembly.code, opcode(0x00_0F_38_F5, false), Length::Xmm, bzhi);
            return self.on_masks(
                opcode(0x00_0F_00_92, false),
                to + 1,
                None,
                Operand::Register(RAX),
            );
        }
        // A window on ones and then zeros.
        let lanes: [i32; 16] = std::array::from_fn(|at| -i32::from(at < 8));
        let offset = self.assembly.constant(bytemuck::cast_slice(&lanes)) + 32;
        self.fetch(true, RAX, PART);
        self.legacy(true, &[0xF7], 3, Operand::Register(RAX));
        self.restore(form, to, Operand::Memory { base: CONSTANTS, index: Some((RAX, 2)), offset });
    }

    fn load(&mut self, place: Place, format: Format, mode: Mode, to: u8, mask: u8) {
        let mut fields = Fields::new(to, 0, self.address(place));
        let mut instruction = match format {
            Format::Bytes(1) => opcode(0x66_0F_38_31, false),
            Format::Bytes(2) => opcode(0x66_0F_38_33, false),
            Format::Bytes(size) => float(0x10, size == 8),
            Format::Half => opcode(0x66_0F_38_13, false),
        };
        match mode {
            Mode::Masked if self.avx512 => (fields.mask, fields.zeroes) = (mask + 1, true),
            Mode::Masked => (instruction, fields.second) = (opcode(0x66_0F_38_2C, false), mask),
            _ => {}
        }
        self.encode(instruction, self.whole(), fields);
    }

    fn store(&mut self, place: Place, format: Format, mode: Mode, x: u8, mask: u8) {
        let (mut fields, spare) = (Fields::new(x, 0, self.address(place)), self.spare());
        fields.mask = if mode == Mode::Masked { mask + 1 } else { 0 };
        let narrow = match format {
            Format::Bytes(size @ (1 | 2)) => size,
            Format::Half => 2,
            Format::Bytes(_) if mode == Mode::Masked && !self.avx512 => {
                return self.encode(
                    opcode(0x66_0F_38_2E, false),
                    Length::Ymm,
                    Fields { second: mask, ..fields },
                );
            }
            Format::Bytes(size) => {
                return self.encode(
                    float(if mode == Mode::Streamed { 0x2B } else { 0x11 }, size == 8),
                    self.whole(),
                    fields,
                );
            }
        };
        if format == Format::Half {
            self.unary(opcode(0x66_0F_3A_1D, false), x, Operand::Register(spare));
            self.bytes(&[0]);
        } else {
            self.pack(narrow, spare, x);
        }
        let length = if narrow == 1 { Length::Xmm } else { self.half() };
        let instruction = match mode {
            Mode::Masked => opcode(0xF2_0F_00_7F, narrow == 2),
            Mode::Streamed => float(0x2B, false),
            Mode::Whole if narrow * self.sizes().lanes as u8 == 8 => opcode(0x66_0F_00_D6, false),
            Mode::Whole => float(0x11, false),
        };
        self.encode(instruction, length, Fields { register: spare, ..fields });
    }

    fn store_first(&mut self, size: u8, x: u8, to: Operand) {
        let bytes =
            [0x66_0F_3A_14, 0x66_0F_3A_15, 0x66_0F_00_7E, 0x66_0F_00_D6][size.ilog2() as usize];
        self.encode(opcode(bytes, size == 8 && self.avx512), Length::Xmm, Fields::new(x, 0, to));
        self.bytes(&[0][..usize::from(size < 4)]);
    }
}
