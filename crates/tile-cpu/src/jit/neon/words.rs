//! Ops on general registers, and addresses.

use super::{FIRST_LOCAL, Neon, REGISTERS, SPILLS, TEMPORARIES, ZERO, condition};
use crate::jit::isa::{Test, Word, WordOp};

/// Makes an instruction work on 64 bits.
pub const WIDE: u32 = 1 << 31;
pub const ADD: u32 = 0x0B00_0000;
pub const SUBS: u32 = 0x6B00_0000;
/// `x y + z`, with `z` ten bits up.
pub const MADD: u32 = 0x1B00_0000;
const MSUB: u32 = 0x1B00_8000;
const ORR: u32 = 0x2A00_0000;
const UDIV: u32 = 0x1AC0_0800;
/// With its condition twelve bits up.
pub const CSEL: u32 = 0x1A80_0000;
const CSINC: u32 = 0x1A80_0400;

/// The kinds of access to memory.
pub const STORE: u32 = 0;
pub const LOAD: u32 = 1 << 22;
pub const VECTOR: u32 = 1 << 26;
pub const PREFETCH: u32 = 2 << 22;

/// The base and the offset of a word that is in memory.
pub fn home(word: Word) -> Option<(u8, i32)> {
    match word {
        Word::Register(register) => Some((REGISTERS, 8 * register.0 as i32)),
        Word::Spill(offset) => Some((SPILLS, offset as i32)),
        Word::Constant(_) | Word::Local(_) => None,
    }
}

impl Neon {
    pub(super) fn copy(&mut self, to: u8, from: u8) {
        if to != from {
            self.emit(ORR | WIDE, to, ZERO, from);
        }
    }

    pub(super) fn constant_to(&mut self, to: u8, bits: u64) {
        for quarter in
            (0..4).filter(|&quarter| quarter == 0 || (bits >> (16 * quarter)) as u16 != 0)
        {
            let opcode = if quarter == 0 { 0xD280_0000 } else { 0xF280_0000 };
            self.emit(
                opcode | quarter << 21 | u32::from((bits >> (16 * quarter)) as u16) << 5,
                to,
                0,
                0,
            );
        }
    }

    /// Moves `size` bytes. A long offset passes through the last temporary.
    pub(super) fn access(&mut self, kind: u32, size: usize, register: u8, base: u8, offset: i32) {
        let kind = kind | if size == 16 { 1 << 23 } else { size.ilog2() << 30 };
        let count = u32::try_from(offset / size as i32).ok().filter(|&count| count < 1 << 12);
        if let Some(count) = count.filter(|_| offset % size as i32 == 0) {
            return self.emit(0x3900_0000 | kind | count << 10, register, base, 0);
        }
        self.constant_to(TEMPORARIES[2], i64::from(offset) as u64);
        self.emit(0x3820_6800 | kind, register, base, TEMPORARIES[2]);
    }

    /// The register of a local, or else `spare` with a copy.
    pub(super) fn in_register(&mut self, word: Word, spare: u8) -> u8 {
        match (word, home(word)) {
            (Word::Local(index), _) => return FIRST_LOCAL + index,
            (Word::Constant(0), _) => return ZERO,
            (Word::Constant(bits), _) => self.constant_to(spare, bits),
            (_, home) => home
                .into_iter()
                .for_each(|(base, offset)| self.access(LOAD, 8, spare, base, offset)),
        }
        spare
    }

    pub(super) fn put(&mut self, to: Word, from: u8) {
        match (to, home(to)) {
            (Word::Local(index), _) => self.copy(FIRST_LOCAL + index, from),
            (_, Some((base, offset))) => self.access(STORE, 8, from, base, offset),
            _ => unreachable!("a constant is never set"),
        }
    }

    pub(super) fn word_op(&mut self, op: WordOp, wide: bool, to: Word, operands: &[Word]) {
        let count = match op {
            WordOp::Copy | WordOp::SignExtend => 1,
            WordOp::Select => 3,
            _ => 2,
        };
        let mut registers = [ZERO; 3];
        (0..count).for_each(|at| registers[at] = self.in_register(operands[at], TEMPORARIES[at]));
        let ([x, y, z], width) = (registers, if wide { WIDE } else { 0 });
        let result = if let Word::Local(index) = to { FIRST_LOCAL + index } else { TEMPORARIES[0] };
        let (choose, spare) = (|test| CSEL | condition(test) << 12, TEMPORARIES[2]);
        let (opcode, x, y) = match op {
            WordOp::Copy => (ORR, ZERO, x),
            WordOp::SignExtend => (0x9340_7C00, x, 0),
            WordOp::Add => (ADD, x, y),
            WordOp::Sub => (0x4B00_0000, x, y),
            WordOp::Mul => (MADD | u32::from(ZERO) << 10, x, y),
            WordOp::Div => (UDIV, x, y),
            WordOp::And => (0x0A00_0000, x, y),
            WordOp::Or => (ORR, x, y),
            WordOp::Xor => (0x4A00_0000, x, y),
            WordOp::Shl => (0x1AC0_2000, x, y),
            WordOp::Shr => (0x1AC0_2400, x, y),
            WordOp::Sar => (0x1AC0_2800, x, y),
            WordOp::Rem => {
                self.emit(UDIV | width, spare, x, y);
                (MSUB | u32::from(x) << 10, spare, y)
            }
            WordOp::SaturatingSub => {
                self.emit(SUBS | width, spare, x, y);
                (choose(Test::NotBelow), spare, ZERO)
            }
            WordOp::Choose(test) => {
                self.emit(SUBS | width, ZERO, x, y);
                (choose(test), x, y)
            }
            WordOp::Compare(test) => {
                self.emit(SUBS | width, ZERO, x, y);
                (CSINC | (condition(test) ^ 1) << 12, ZERO, ZERO)
            }
            WordOp::Select => {
                self.emit(SUBS | WIDE, ZERO, x, ZERO);
                (choose(Test::Unequal), y, z)
            }
        };
        self.emit(opcode | width, result, x, y);
        self.put(to, result);
    }
}
