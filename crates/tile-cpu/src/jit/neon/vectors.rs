//! Ops between vector registers. Opcodes are for four lanes of 32 bits, unless they say otherwise.

use super::{Neon, SPARES};
use crate::jit::isa::{FloatTest, Form, Kind, Op, Rounding, Test};

/// Makes an instruction work on two lanes of 64 bits.
const WIDE: u32 = 1 << 22;
/// Makes one that widens or narrows use the upper half.
const UPPER: u32 = 1 << 30;
const ORR: u32 = 0x4EA0_1C00;
/// The first lane, into a general register.
pub const TO_WORD: u32 = 0x1E26_0000;
/// Cuts lanes down to bytes; with 1 or 2 at bit 22, to that power of two.
pub const NARROW: u32 = 0x0E21_2800;
/// With the bits of the narrow lanes sixteen bits up.
pub const WIDEN_UNSIGNED: u32 = 0x2F00_A400;
/// From and to `f16`; or if wide, `f32`.
pub const WIDEN_FLOAT: u32 = 0x0E21_7800;
pub const NARROW_FLOAT: u32 = 0x0E21_6800;

impl Neon {
    pub(super) fn copy_vector(&mut self, to: u8, from: u8) {
        if to != from {
            self.emit(ORR, to, from, from);
        }
    }

    pub(super) fn vector_op(&mut self, form: Form, to: u8, operands: &[u8]) {
        let [x, y, z] = [0, 1, 2].map(|at| operands.get(at).copied().unwrap_or(0));
        let (wide, bits, [spare, other]) =
            (if form.wide { WIDE } else { 0 }, if form.wide { 64 } else { 32 }, SPARES);
        if let Some(opcode) = plain(form.op) {
            return self.emit(opcode | wide, to, x, y);
        }
        match form.op {
            Op::Move | Op::ShrBy(0) | Op::SarBy(0) => self.copy_vector(to, x),
            Op::And => self.emit(0x4E20_1C00, to, x, y),
            Op::Or => self.emit(ORR, to, x, y),
            Op::Xor => self.emit(0x6E20_1C00, to, x, y),
            Op::CompareFloats(_) | Op::Compare(_) => {
                self.emit(reversed_comparison(form.op) | wide, to, y, x)
            }
            Op::ShlBy(count) => self.emit(0x4F00_5400, to, x, bits + count),
            Op::ShrBy(count) => self.emit(0x6F00_0400, to, x, 2 * bits - count),
            Op::SarBy(count) => self.emit(0x4F00_0400, to, x, 2 * bits - count),
            Op::Shr | Op::Sar => {
                self.emit(0x6EA0_B800 | wide, spare, y, 0);
                self.emit(
                    if form.op == Op::Shr { 0x6EA0_4400 } else { 0x4EA0_4400 } | wide,
                    to,
                    x,
                    spare,
                );
            }
            Op::MulAdd => {
                let sum = if to == z || ![x, y].contains(&to) { to } else { spare };
                self.copy_vector(sum, z);
                self.emit(0x4E20_CC00 | wide, sum, x, y);
                self.copy_vector(to, sum);
            }
            Op::Select if to == z => self.emit(0x6EA0_1C00, to, y, x),
            Op::Select if to == y => self.emit(0x6EE0_1C00, to, z, x),
            Op::Select => {
                self.copy_vector(to, x);
                self.emit(0x6E60_1C00, to, y, z);
            }
            Op::MulHalves => {
                self.emit(NARROW | 2 << 22, spare, x, 0);
                self.emit(NARROW | 2 << 22, other, y, 0);
                self.emit(0x2EA0_C000, to, spare, other);
            }
            Op::Widen { kind, upper } => {
                let opcode = match kind {
                    Kind::Float => WIDEN_FLOAT | WIDE,
                    Kind::Signed => 0x0F20_A400,
                    Kind::Unsigned => WIDEN_UNSIGNED | 32 << 16,
                };
                self.emit(opcode | if upper { UPPER } else { 0 }, to, x, 0);
            }
            Op::Join { floats: false } => self.emit(0x4E80_1800, to, x, y),
            Op::Join { floats: true } => {
                self.emit(NARROW_FLOAT | WIDE, spare, x, 0);
                self.emit(NARROW_FLOAT | WIDE | UPPER, spare, y, 0);
                self.copy_vector(to, spare);
            }
            Op::JoinHalves => self.emit(0x4EC0_3800, to, x, y),
            Op::FromHalf => {
                self.emit(NARROW | 1 << 22, to, x, 0);
                self.emit(WIDEN_FLOAT, to, to, 0);
            }
            Op::ToHalf => {
                self.emit(NARROW_FLOAT, to, x, 0);
                self.emit(WIDEN_UNSIGNED | 16 << 16, to, to, 0);
            }
            Op::Swap(8) => self.emit(0x6E00_4000, to, x, x),
            Op::Swap(_) => self.emit(0x4EA0_0800, to, x, 0),
            _ => self.memory_op(form, to, x, y),
        }
    }
}

/// The ops that are one instruction, with its operands in their order.
fn plain(op: Op) -> Option<u32> {
    let unsigned = |signed: bool| u32::from(!signed) << 29;
    Some(match op {
        Op::FloatAdd => 0x4E20_D400,
        Op::FloatSub => 0x4EA0_D400,
        Op::FloatMul => 0x6E20_DC00,
        Op::FloatDiv => 0x6E20_FC00,
        Op::Least => 0x4EA0_F400,
        Op::Greatest => 0x4E20_F400,
        Op::Sqrt => 0x6EA1_F800,
        Op::Round(Rounding::Even) => 0x4E21_8800,
        Op::Round(Rounding::Down) => 0x4E21_9800,
        Op::Round(Rounding::Up) => 0x4EA1_8800,
        Op::Round(Rounding::ToZero) => 0x4EA1_9800,
        Op::Add => 0x4EA0_8400,
        Op::Sub => 0x6EA0_8400,
        Op::Mul => 0x4EA0_9C00,
        Op::Shl => 0x6EA0_4400,
        Op::Min { signed } => 0x4EA0_6C00 | unsigned(signed),
        Op::Max { signed } => 0x4EA0_6400 | unsigned(signed),
        Op::ToFloat { signed } => 0x4E21_D800 | unsigned(signed),
        Op::ToInteger { signed } => 0x4EA1_B800 | unsigned(signed),
        _ => return None,
    })
}

/// The instructions ask whether the first operand is the greater.
fn reversed_comparison(op: Op) -> u32 {
    match op {
        Op::CompareFloats(FloatTest::Equal) => 0x4E20_E400,
        Op::CompareFloats(FloatTest::Less) => 0x6EA0_E400,
        Op::CompareFloats(FloatTest::NotGreater) => 0x6E20_E400,
        Op::Compare(Test::Equal) => 0x6EA0_8C00,
        Op::Compare(Test::Less) => 0x4EA0_3400,
        Op::Compare(Test::NotGreater) => 0x4EA0_3C00,
        Op::Compare(Test::Below) => 0x6EA0_3400,
        Op::Compare(Test::NotAbove) => 0x6EA0_3C00,
        _ => unreachable!("no vector is given {op:?}"),
    }
}
