//! Scalar steps. Integers have instructions of their own, and the rest are a vector's first lane.

use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, Dtype, OpKind, UnaryOp};

use super::builder::{Builder, Bundle, Instruction};
use super::elementwise::integer_test;
use super::isa::{Format, Mode, Op, Place, Test, Word, WordOp};
use super::{Compiler, ZERO, allocate, code};
use crate::kernels::{LINE, Meaning};
use crate::plan::{Reg, Scalar, Step};

/// The most steps that pass their results to one another in vector registers.
const LONGEST_RUN: usize = 16;

impl Compiler<'_> {
    /// Emits the first of `steps`, which is scalar, and perhaps some after it. Returns how many.
    pub(super) fn scalars(&mut self, steps: &[Step]) -> usize {
        let Step::Scalar(first) = &steps[0] else { unreachable!("the step is scalar") };
        if let Some((op, wide, operands)) = self.on_words(first) {
            self.isa.word(op, wide, Word::Register(first.to), &operands);
            return 1;
        }
        let mut run: Vec<&Scalar> = Vec::new();
        for step in steps.iter().take(LONGEST_RUN) {
            let Step::Scalar(scalar) = step else { break };
            // A register is read afresh whenever it is wanted, so it must not change.
            let changes = |it: &&Scalar| run.iter().any(|other| other.operands.contains(&it.to));
            if self.on_words(scalar).is_some()
                || run.last().is_some_and(changes)
                || changes(&scalar)
            {
                break;
            }
            run.push(scalar);
        }
        for len in [run.len(), 1] {
            if let Some(block) = self.on_vectors(&run[..len]) {
                allocate::emit(&mut *self.isa, &mut self.spills, &block, 0);
                return len;
            }
        }
        code::call_step(&mut *self.isa, &steps[0]);
        1
    }

    /// The instruction for a step, whether it is wide, and its operands.
    fn on_words(&self, scalar: &Scalar) -> Option<(WordOp, bool, [Word; 3])> {
        let operands @ [x, ..] = scalar.operands.map(|operand| self.word(operand));
        let (kind, dtype) = match scalar.meaning {
            Meaning::Copy => return Some((WordOp::Copy, true, operands)),
            Meaning::Op(OpKind::Select, _) => return Some((WordOp::Select, true, operands)),
            Meaning::Op(kind, dtype)
                if dtype.size() >= 4 && dtype.is_int() || dtype == Dtype::Bool =>
            {
                (kind, dtype)
            }
            _ => return None,
        };
        let (signed, with) = (dtype.is_signed_int(), |bits| [x, Word::Constant(bits), x]);
        let (op, operands) = match kind {
            OpKind::Compare(op) => (WordOp::Compare(integer_test(op, dtype)), operands),
            OpKind::Unary(UnaryOp::Not) => {
                (WordOp::Xor, with(if dtype == Dtype::Bool { 1 } else { !0 }))
            }
            OpKind::Unary(UnaryOp::Neg) => (WordOp::Sub, [ZERO, x, x]),
            OpKind::Cast(Dtype::Bool) => (WordOp::Compare(Test::Unequal), with(0)),
            OpKind::Cast(to) if to.is_int() && to.size() == 8 && signed => {
                return Some((WordOp::SignExtend, true, operands));
            }
            OpKind::Cast(to) if to.is_int() => (WordOp::And, with(u64::MAX >> (64 - to.bits()))),
            OpKind::Binary(op) => word_op(op, signed, operands)?,
            _ => return None,
        };
        Some((op, dtype.size() == 8, operands))
    }

    fn on_vectors(&self, run: &[&Scalar]) -> Option<Vec<Instruction>> {
        let (builder, mut values) = (Builder::new(&*self.isa, 1), FxHashMap::default());
        for scalar in run {
            let wide = matches!(scalar.meaning, Meaning::Op(_, dtype) if dtype.size() == 8);
            let operand = |index: usize| {
                let register = scalar.operands[index];
                values
                    .get(&register)
                    .copied()
                    .unwrap_or_else(|| self.splat(&builder, register, wide))
            };
            let result = builder.number(builder.apply(scalar.meaning, operand)).part(0);
            builder.op(Op::SetRegister(scalar.to), &[result]);
            values.insert(scalar.to, result);
        }
        builder.finish()
    }

    /// A register in every lane.
    pub(super) fn splat(&self, builder: &Builder, register: Reg, wide: bool) -> Bundle {
        match self.known(register).always() {
            Some(bits) => builder.constant(bits, wide),
            None => builder.leaf(Op::Splat(Word::Register(register)), wide),
        }
    }

    pub(super) fn fill(&mut self, address: Reg, lines: usize, value: Reg, size: usize) {
        let builder = Builder::new(&*self.isa, 1);
        let mut lanes = self.splat(&builder, value, size == 8);
        if size < 4 {
            lanes = builder.with(Op::Mul, lanes, if size == 1 { 0x0101_0101 } else { 0x1_0001 });
        }
        for offset in (0..(lines * LINE) as i32).step_by(4 * builder.sizes().lanes) {
            let place = Place { base: Word::Register(address), step: 0, offset };
            builder.op(Op::Store(place, Format::Bytes(4), Mode::Whole), &[lanes.viewed(false)]);
        }
        let block = builder.finish().expect("every instruction set can store a vector");
        allocate::emit(&mut *self.isa, &mut self.spills, &block, 0);
    }
}

fn word_op(op: BinaryOp, signed: bool, operands: [Word; 3]) -> Option<(WordOp, [Word; 3])> {
    let [x, y, _] = operands;
    let power = match y {
        Word::Constant(bits) => Some(bits).filter(|bits| bits.is_power_of_two()),
        _ => None,
    };
    let op = match (op, power) {
        (BinaryOp::Div | BinaryOp::Rem, _) if signed => return None,
        (BinaryOp::Div, Some(by)) => {
            return Some((WordOp::Shr, [x, Word::Constant(by.ilog2().into()), x]));
        }
        (BinaryOp::Rem, Some(by)) => return Some((WordOp::And, [x, Word::Constant(by - 1), x])),
        (BinaryOp::Div, None) => WordOp::Div,
        (BinaryOp::Rem, None) => WordOp::Rem,
        (BinaryOp::Add, _) => WordOp::Add,
        (BinaryOp::Sub, _) => WordOp::Sub,
        (BinaryOp::Mul, _) => WordOp::Mul,
        (BinaryOp::And, _) => WordOp::And,
        (BinaryOp::Or, _) => WordOp::Or,
        (BinaryOp::Xor, _) => WordOp::Xor,
        (BinaryOp::Shl, _) => WordOp::Shl,
        (BinaryOp::Shr, _) if signed => WordOp::Sar,
        (BinaryOp::Shr, _) => WordOp::Shr,
        (BinaryOp::Min, _) => WordOp::Choose(if signed { Test::Less } else { Test::Below }),
        (BinaryOp::Max, _) => WordOp::Choose(if signed { Test::NotLess } else { Test::NotBelow }),
        (BinaryOp::SaturatingSub, _) => WordOp::SaturatingSub,
    };
    Some((op, operands))
}
