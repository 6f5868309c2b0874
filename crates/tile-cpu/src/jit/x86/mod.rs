//! The back end for AVX2 and AVX-512, and its control flow.
//!
//! `rax`, `rcx` and `rdx` last only within one op, and so do the last vector register and `k7`.

mod encode;
mod gather;
mod memory;
mod vectors;
mod words;

use encode::{Operand, RAX, RDI, RDX, RSI};

use super::isa::{Assembly, Form, Isa, Jump, Op, Sizes, Test, Word, WordOp};

/// The registers that hold an entry's arguments.
const REGISTERS: u8 = 3;
const SPILLS: u8 = 5;
const CONSTANTS: u8 = 15;
/// A call keeps the first three.
const LOCALS: [u8; 9] = [12, 13, 14, RSI, RDI, 8, 9, 10, 11];
const KEPT_FOR_CALLER: [u8; 6] = [REGISTERS, SPILLS, 12, 13, 14, CONSTANTS];
const VZEROUPPER: [u8; 3] = [0xC5, 0xF8, 0x77];

pub struct X86 {
    avx512: bool,
    assembly: Assembly,
    /// Those whose slow forms are yet to be emitted.
    gathers: Vec<gather::Gather>,
}

impl X86 {
    pub fn new(avx512: bool) -> X86 {
        X86 { avx512, assembly: Assembly::default(), gathers: Vec::new() }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.assembly.code.extend(bytes);
    }

    /// `push` is `0x50`, and `pop` is `0x58`.
    fn stack<'a>(&mut self, opcode: u8, registers: impl Iterator<Item = &'a u8>) {
        for &register in registers {
            self.bytes(&[0x41, opcode | register & 7][usize::from(register < 8)..]);
        }
    }

    fn jump_with(&mut self, opcode: &[u8]) -> Jump {
        self.bytes(opcode);
        self.bytes(&[0; 4]);
        Jump(self.assembly.code.len())
    }
}

/// The low bits of the opcodes that depend on flags.
fn condition(test: Test) -> u8 {
    match test {
        Test::Below => 0x2,
        Test::NotBelow => 0x3,
        Test::Equal => 0x4,
        Test::Unequal => 0x5,
        Test::NotAbove => 0x6,
        Test::Less => 0xC,
        Test::NotLess => 0xD,
        Test::NotGreater => 0xE,
    }
}

impl Isa for X86 {
    fn sizes(&self) -> Sizes {
        let (lanes, vectors, masks) = if self.avx512 { (16, 31, 6) } else { (8, 15, 0) };
        Sizes { lanes, vectors, masks, locals: LOCALS.len() as u8, has_tails: true }
    }

    fn has(&self, Form { op, wide, .. }: Form) -> bool {
        use super::isa::{Format, Mode};
        self.avx512
            || match op {
                Op::Scale | Op::Least | Op::Greatest | Op::PermuteTwo | Op::JoinAsFloats { .. } => {
                    false
                }
                Op::Exponent | Op::Mantissa => false,
                Op::Mul | Op::Sar | Op::SarBy(_) | Op::Min { .. } | Op::Max { .. } => !wide,
                Op::ToFloat { signed } | Op::ToInteger { signed } => signed && !wide,
                Op::Compare(test) => matches!(test, Test::Equal | Test::Less),
                Op::Load(_, format, Mode::Masked) | Op::Store(_, format, Mode::Masked) => {
                    matches!(format, Format::Bytes(4 | 8))
                }
                Op::Store(_, Format::Bytes(1), Mode::Streamed) => false,
                _ => true,
            }
    }

    fn assembly(&mut self) -> &mut Assembly {
        &mut self.assembly
    }

    fn enter(&mut self) {
        // `endbr64`, for systems that check where indirect calls land.
        self.bytes(&[0xF3, 0x0F, 0x1E, 0xFA]);
        self.stack(0x50, KEPT_FOR_CALLER.iter());
        for (to, from) in [(REGISTERS, RDI), (SPILLS, RSI), (CONSTANTS, RDX)] {
            self.legacy(true, &[0x8B], to, Operand::Register(from));
        }
    }

    fn leave(&mut self) {
        self.bytes(&VZEROUPPER);
        self.stack(0x58, KEPT_FOR_CALLER.iter().rev());
        self.bytes(&[0xC3]);
        self.slow_gathers();
    }

    fn call(&mut self, callback: usize, arguments: [u64; 2]) {
        // With `rax`, the stack is a multiple of 16 bytes deep.
        let saved = || LOCALS[3..].iter().chain(&[RAX]);
        self.stack(0x50, saved());
        self.bytes(&VZEROUPPER);
        self.legacy(true, &[0x8B], RDI, Operand::Register(SPILLS));
        for (to, bits) in [(RSI, arguments[0]), (RDX, arguments[1]), (RAX, callback as u64)] {
            self.fetch(true, to, Word::Constant(bits));
        }
        self.legacy(false, &[0xFF], 2, Operand::Register(RAX));
        self.stack(0x58, saved().rev());
    }

    fn jump(&mut self) -> Jump {
        self.jump_with(&[0xE9])
    }

    fn jump_if(&mut self, test: Test, x: Word, y: Word) -> Jump {
        self.compare(true, x, y);
        self.jump_with(&[0x0F, 0x80 | condition(test)])
    }

    fn jump_if_no_lane(&mut self, mask: u8) -> Jump {
        self.test_mask(mask);
        self.jump_with(&[0x0F, 0x80 | condition(Test::Equal)])
    }

    fn aim(&mut self, Jump(end): Jump, target: usize) {
        let distance = (target as isize - end as isize) as i32;
        self.assembly.code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }

    fn word(&mut self, op: WordOp, wide: bool, to: Word, operands: &[Word]) {
        self.word_op(op, wide, to, operands);
    }

    fn read(&mut self, to: Word, address: Word, size: usize) {
        self.fetch(true, RAX, address);
        let opcode: &[u8] = match size {
            1 => &[0x0F, 0xB6],
            2 => &[0x0F, 0xB7],
            _ => &[0x8B],
        };
        self.legacy(size == 8, opcode, RAX, Operand::at(RAX, 0));
        self.put(to, RAX);
    }

    fn vector(&mut self, form: Form, to: u8, operands: &[u8]) {
        self.vector_op(form, to, operands);
    }
}
