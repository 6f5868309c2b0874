//! Ops on general registers.

use super::encode::{self, Operand, RAX, RCX, RDX};
use super::{LOCALS, REGISTERS, SPILLS, X86, condition};
use crate::jit::isa::{Isa, Test, Word, WordOp};

/// The numbers of the ops that share their encodings.
const ADD: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 4;
const SUB: u8 = 5;
const XOR: u8 = 6;
const CMP: u8 = 7;

/// Where a word is, unless it is a constant.
pub fn home(word: Word) -> Option<Operand> {
    match word {
        Word::Constant(_) => None,
        Word::Register(register) => Some(Operand::at(REGISTERS, 8 * register.0 as i32)),
        Word::Local(index) => Some(Operand::Register(LOCALS[usize::from(index)])),
        Word::Spill(offset) => Some(Operand::at(SPILLS, offset as i32)),
    }
}

fn immediate(wide: bool, word: Word) -> Option<i32> {
    let Word::Constant(bits) = word else { return None };
    if wide { i32::try_from(bits as i64).ok() } else { Some(bits as i32) }
}

impl X86 {
    pub(super) fn legacy(&mut self, wide: bool, opcode: &[u8], register: u8, other: Operand) {
        encode::legacy(&mut self.assembly.code, wide, opcode, register, other);
    }

    /// Copies a word to a register, and leaves the flags alone.
    pub(super) fn fetch(&mut self, wide: bool, to: u8, word: Word) {
        match (home(word), word) {
            (Some(from), _) if wide && from == Operand::Register(to) => {}
            (Some(from), _) => self.legacy(wide, &[0x8B], to, from),
            _ if let Some(bits) = immediate(wide, word) => {
                self.legacy(wide, &[0xC7], 0, Operand::Register(to));
                self.bytes(&bits.to_le_bytes());
            }
            (_, Word::Constant(bits)) => {
                self.bytes(&[0x48 | to >> 3, 0xB8 | to & 7]);
                self.bytes(&bits.to_le_bytes());
            }
            _ => unreachable!("only a constant has no home"),
        }
    }

    pub(super) fn put(&mut self, to: Word, from: u8) {
        let to = home(to).expect("a constant is never set");
        if to != Operand::Register(from) {
            self.legacy(true, &[0x89], from, to);
        }
    }

    /// A constant is put in `spare`.
    fn operand(&mut self, word: Word, spare: u8) -> Operand {
        home(word).unwrap_or_else(|| {
            self.fetch(true, spare, word);
            Operand::Register(spare)
        })
    }

    /// The register of a local, or else `spare` with a copy.
    pub(super) fn in_register(&mut self, word: Word, spare: u8) -> u8 {
        let register =
            if let Word::Local(index) = word { LOCALS[usize::from(index)] } else { spare };
        self.fetch(true, register, word);
        register
    }

    fn arithmetic(&mut self, op: u8, wide: bool, register: u8, y: Word) {
        if let Some(bits) = immediate(wide, y) {
            self.legacy(wide, &[0x81], op, Operand::Register(register));
            return self.bytes(&bits.to_le_bytes());
        }
        let y = self.operand(y, RCX);
        self.legacy(wide, &[op << 3 | 3], register, y);
    }

    pub(super) fn compare(&mut self, wide: bool, x: Word, y: Word) {
        let x = self.in_register(x, RAX);
        self.arithmetic(CMP, wide, x, y);
    }

    /// Replaces `register` if the flags fail `test`.
    fn move_unless(&mut self, test: Test, wide: bool, register: u8, from: Word) {
        let from = self.operand(from, RCX);
        self.legacy(wide, &[0x0F, 0x40 | condition(test) ^ 1], register, from);
    }

    pub(super) fn word_op(&mut self, op: WordOp, wide: bool, to: Word, operands: &[Word]) {
        let [x, y] = [operands[0], operands[1 % operands.len()]];
        let is_free = |index| {
            !operands[1..].contains(&Word::Local(index))
                && !matches!(op, WordOp::Div | WordOp::Rem | WordOp::Compare(_) | WordOp::Select)
        };
        let result = match to {
            Word::Local(index) if is_free(index) => LOCALS[usize::from(index)],
            _ => RAX,
        };
        self.fetch(wide, result, x);
        match op {
            WordOp::Copy => {}
            WordOp::SignExtend => self.legacy(true, &[0x63], result, Operand::Register(result)),
            WordOp::Add => self.arithmetic(ADD, wide, result, y),
            WordOp::Sub => self.arithmetic(SUB, wide, result, y),
            WordOp::And => self.arithmetic(AND, wide, result, y),
            WordOp::Or => self.arithmetic(OR, wide, result, y),
            WordOp::Xor => self.arithmetic(XOR, wide, result, y),
            WordOp::Mul => {
                let y = self.operand(y, RCX);
                self.legacy(wide, &[0x0F, 0xAF], result, y);
            }
            WordOp::Div | WordOp::Rem => self.divide(op == WordOp::Rem, wide, y),
            WordOp::Shl | WordOp::Shr | WordOp::Sar => {
                self.fetch(false, RCX, y);
                let kind = if op == WordOp::Shl {
                    4
                } else if op == WordOp::Shr {
                    5
                } else {
                    7
                };
                self.legacy(wide, &[0xD3], kind, Operand::Register(result));
            }
            WordOp::SaturatingSub => {
                self.arithmetic(SUB, wide, result, y);
                self.move_unless(Test::NotBelow, wide, result, Word::Constant(0));
            }
            WordOp::Choose(test) => {
                self.arithmetic(CMP, wide, result, y);
                self.move_unless(test, wide, result, y);
            }
            WordOp::Compare(test) => {
                self.arithmetic(CMP, wide, RAX, y);
                self.legacy(false, &[0x0F, 0x90 | condition(test)], 0, Operand::Register(RAX));
                self.legacy(false, &[0x0F, 0xB6], RAX, Operand::Register(RAX));
            }
            WordOp::Select => {
                self.legacy(true, &[0x85], RAX, Operand::Register(RAX));
                self.fetch(wide, RAX, y);
                self.move_unless(Test::Unequal, wide, RAX, operands[2]);
            }
        }
        self.put(to, result);
    }

    /// Of `rax`, into `rax`. By zero the quotient is zero, and the remainder the dividend.
    fn divide(&mut self, remainder: bool, wide: bool, by: Word) {
        self.fetch(wide, RCX, by);
        self.legacy(true, &[0x85], RCX, Operand::Register(RCX));
        if !remainder {
            self.legacy(true, &[0x0F, 0x40 | condition(Test::Equal)], RAX, Operand::Register(RCX));
        }
        let skip = self.jump_with(&[0x0F, 0x80 | condition(Test::Equal)]);
        self.fetch(false, RDX, Word::Constant(0));
        self.legacy(wide, &[0xF7], 6, Operand::Register(RCX));
        if remainder {
            self.legacy(true, &[0x8B], RAX, Operand::Register(RDX));
        }
        self.aim(skip, self.assembly.code.len());
    }
}
