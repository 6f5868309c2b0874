//! The back end for AArch64, and its control flow.
//!
//! `x9` to `x11` and the last two vector registers last only within one op.

mod memory;
mod vectors;
mod words;

use super::isa::{Assembly, FloatTest, Form, Isa, Jump, Mode, Op, Sizes, Test, Word, WordOp};

/// The registers that hold an entry's arguments, and then the locals. A call keeps them all.
const REGISTERS: u8 = 19;
const SPILLS: u8 = 20;
const CONSTANTS: u8 = 21;
const FIRST_LOCAL: u8 = 22;
const TEMPORARIES: [u8; 3] = [9, 10, 11];
/// Holds the start of the place that was last used.
const PLACE: u8 = 12;
/// Reads as zero, but in an address is the stack pointer.
const ZERO: u8 = 31;
const SPARES: [u8; 2] = [30, 31];

/// The pairs that an entry keeps for its caller: whether they are floats, and the first of each.
const KEPT: [(bool, u8); 10] = [
    (false, 29),
    (false, 19),
    (false, 21),
    (false, 23),
    (false, 25),
    (false, 27),
    (true, 8),
    (true, 10),
    (true, 12),
    (true, 14),
];

#[derive(Default)]
pub struct Neon {
    assembly: Assembly,
    /// The base and the step of what is in [`PLACE`].
    place: Option<(Word, i32)>,
}

impl Neon {
    /// Emits an instruction, with registers in its three usual fields.
    fn emit(&mut self, opcode: u32, to: u8, x: u8, y: u8) {
        let instruction = opcode | u32::from(y) << 16 | u32::from(x) << 5 | u32::from(to);
        self.assembly.code.extend(instruction.to_le_bytes());
    }

    /// Pushes or pops a pair.
    fn pair(&mut self, opcodes: [u32; 2], (floats, first): (bool, u8)) {
        self.emit(opcodes[usize::from(floats)] | u32::from(first + 1) << 10, first, ZERO, 0);
    }
}

fn condition(test: Test) -> u32 {
    match test {
        Test::Equal => 0x0,
        Test::Unequal => 0x1,
        Test::NotBelow => 0x2,
        Test::Below => 0x3,
        Test::NotAbove => 0x9,
        Test::NotLess => 0xA,
        Test::Less => 0xB,
        Test::NotGreater => 0xD,
    }
}

impl Isa for Neon {
    fn sizes(&self) -> Sizes {
        Sizes { lanes: 4, vectors: SPARES[0], masks: 0, locals: 7, has_tails: false }
    }

    fn has(&self, Form { op, wide, .. }: Form) -> bool {
        match op {
            Op::Tail | Op::Scale | Op::Lesser | Op::Greater | Op::JoinAsFloats { .. } => false,
            Op::Permute | Op::PermuteTwo | Op::Exponent | Op::Mantissa => false,
            Op::Compare(Test::Unequal) | Op::CompareFloats(FloatTest::Unequal) => false,
            Op::Mul | Op::Min { .. } | Op::Max { .. } => !wide,
            Op::Load(.., mode) | Op::Store(.., mode) => mode == Mode::Whole,
            _ => true,
        }
    }

    fn assembly(&mut self) -> &mut Assembly {
        &mut self.assembly
    }

    fn enter(&mut self) {
        self.place = None;
        KEPT.into_iter().for_each(|pair| self.pair([0xA9BF_0000, 0x6DBF_0000], pair));
        for (from, to) in [REGISTERS, SPILLS, CONSTANTS].into_iter().enumerate() {
            self.copy(to, from as u8);
        }
    }

    fn leave(&mut self) {
        KEPT.into_iter().rev().for_each(|pair| self.pair([0xA8C1_0000, 0x6CC1_0000], pair));
        self.emit(0xD65F_0000, 0, 30, 0);
    }

    fn call(&mut self, callback: usize, arguments: [u64; 2]) {
        self.place = None;
        self.copy(0, SPILLS);
        for (to, bits) in [(1, arguments[0]), (2, arguments[1]), (TEMPORARIES[0], callback as u64)]
        {
            self.constant_to(to, bits);
        }
        self.emit(0xD63F_0000, 0, TEMPORARIES[0], 0);
    }

    fn jump(&mut self) -> Jump {
        self.place = None;
        self.emit(0x1400_0000, 0, 0, 0);
        Jump(self.assembly.code.len() - 4)
    }

    /// A conditional branch does not reach far, so one skips a jump that does.
    fn jump_if(&mut self, test: Test, x: Word, y: Word) -> Jump {
        let [x, y] = [(x, 0), (y, 1)].map(|(word, at)| self.in_register(word, TEMPORARIES[at]));
        self.emit(words::SUBS | words::WIDE, ZERO, x, y);
        self.emit(0x5400_0000 | (condition(test) ^ 1), 0, 2, 0);
        self.jump()
    }

    fn jump_if_no_lane(&mut self, mask: u8) -> Jump {
        self.emit(0x6EB0_A800, SPARES[0], mask, 0);
        self.emit(vectors::TO_WORD, TEMPORARIES[0], SPARES[0], 0);
        self.emit(0x3500_0000, TEMPORARIES[0], 2, 0);
        self.jump()
    }

    fn aim(&mut self, Jump(at): Jump, target: usize) {
        self.place = None;
        let distance = (target.wrapping_sub(at) >> 2) as u32 & 0x03FF_FFFF;
        self.assembly.code[at..at + 4].copy_from_slice(&(0x1400_0000 | distance).to_le_bytes());
    }

    fn word(&mut self, op: WordOp, wide: bool, to: Word, operands: &[Word]) {
        self.place = None;
        self.word_op(op, wide, to, operands);
    }

    fn read(&mut self, to: Word, address: Word, size: usize) {
        self.place = None;
        let address = self.in_register(address, TEMPORARIES[0]);
        self.access(words::LOAD, size, TEMPORARIES[0], address, 0);
        self.put(to, TEMPORARIES[0]);
    }

    fn vector(&mut self, form: Form, to: u8, operands: &[u8]) {
        self.vector_op(form, to, operands);
    }
}
