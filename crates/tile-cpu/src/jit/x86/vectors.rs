//! Ops between vector registers. Mask number `n` is `k(n + 1)`, since `k0` cannot choose lanes.

use super::X86;
use super::encode::{self, Fields, Length, Opcode, Operand};
use crate::jit::isa::{FloatTest, Form, Kind, Op, Test};

use Operand::Register;

pub fn opcode(bytes: u32, w: bool) -> Opcode {
    Opcode { bytes, w }
}

/// The instruction for `f32`, or with a prefix for `f64`.
pub fn float(byte: u32, wide: bool) -> Opcode {
    opcode(if wide { 0x66_0F_00_00 } else { 0x00_0F_00_00 } | byte, wide)
}

impl X86 {
    /// The vector register that no value has.
    pub(super) fn spare(&self) -> u8 {
        if self.avx512 { 31 } else { 15 }
    }

    pub(super) fn whole(&self) -> Length {
        if self.avx512 { Length::Zmm } else { Length::Ymm }
    }

    pub(super) fn half(&self) -> Length {
        if self.avx512 { Length::Ymm } else { Length::Xmm }
    }

    pub(super) fn encode(&mut self, opcode: Opcode, length: Length, fields: Fields) {
        let encode = if self.avx512 { encode::evex } else { encode::vex };
        encode(&mut self.assembly.code, opcode, length, fields);
    }

    /// An instruction on whole vectors, with two operands.
    pub(super) fn binary(&mut self, opcode: Opcode, to: u8, x: u8, y: u8) {
        self.encode(opcode, self.whole(), Fields::new(to, x, Register(y)));
    }

    pub(super) fn unary(&mut self, opcode: Opcode, register: u8, other: Operand) {
        self.encode(opcode, self.whole(), Fields::new(register, 0, other));
    }

    /// An instruction on mask registers, which has the older encoding.
    pub(super) fn on_masks(
        &mut self,
        opcode: Opcode,
        register: u8,
        second: Option<u8>,
        other: Operand,
    ) {
        let length = if second.is_some() { Length::Ymm } else { Length::Xmm };
        encode::vex(
            &mut self.assembly.code,
            opcode,
            length,
            Fields::new(register, second.unwrap_or(0), other),
        );
    }

    /// Sets the zero flag if the mask has no lane.
    pub(super) fn test_mask(&mut self, mask: u8) {
        match self.avx512 {
            true => self.on_masks(opcode(0x00_0F_00_98, false), mask + 1, None, Register(mask + 1)),
            false => self.unary(opcode(0x66_0F_38_0E, false), mask, Register(mask)),
        }
    }

    pub(super) fn vector_op(&mut self, form: Form, to: u8, operands: &[u8]) {
        let (wide, w) = (form.wide, form.wide && self.avx512);
        let [x, y, z] = [0, 1, 2].map(|at| operands.get(at).copied().unwrap_or(0));
        if let Some((opcode, immediate)) = self.plain(form) {
            let (second, other) = if operands.len() == 1 { (0, x) } else { (x, y) };
            self.binary(opcode, to, second, other);
            return self.bytes(immediate.as_slice());
        }
        match form.op {
            Op::CompareFloats(test) => self.compare_floats(test, wide, to, x, y),
            Op::Compare(test) => self.compare_integers(test, wide, to, x, y),
            Op::And | Op::Or | Op::Xor | Op::Widen { .. } | Op::Join { .. } | Op::Move
                if form.mask && self.avx512 =>
            {
                self.mask_op(form.op, to + 1, x + 1, y + 1);
            }
            Op::Move if to == x => {}
            Op::Move => self.unary(float(0x28, false), to, Register(x)),
            Op::MulAdd => {
                self.overwriting([0x66_0F_38_A8, 0x66_0F_38_A8, 0x66_0F_38_B8], wide, to, [x, y, z])
            }
            Op::PermuteTwo => self.permute_two(to, x, y, z),
            Op::ShlBy(count) | Op::ShrBy(count) | Op::SarBy(count) => {
                let kind = match form.op {
                    Op::ShlBy(_) => 6,
                    Op::ShrBy(_) => 2,
                    _ => 4,
                };
                self.binary(opcode(0x66_0F_00_72 + u32::from(wide && kind != 4), w), kind, to, x);
                self.bytes(&[count]);
            }
            Op::Select if self.avx512 => {
                let fields = Fields { mask: x + 1, ..Fields::new(to, z, Register(y)) };
                self.encode(opcode(0x66_0F_38_65, wide), Length::Zmm, fields);
            }
            Op::Select => {
                self.binary(opcode(0x66_0F_3A_4A, false), to, z, y);
                self.bytes(&[x << 4]);
            }
            Op::Widen { kind, upper } => self.widen(kind, upper, to, x),
            Op::Join { .. } | Op::JoinAsFloats { .. } => self.join(form.op, to, x, y),
            Op::FromHalf => {
                self.pack(2, to, x);
                self.unary(opcode(0x66_0F_38_13, false), to, Register(to));
            }
            Op::ToHalf => {
                self.unary(opcode(0x66_0F_3A_1D, false), x, Register(to));
                self.bytes(&[0]);
                self.unary(opcode(0x66_0F_38_33, false), to, Register(to));
            }
            Op::JoinHalves => self.insert_upper_half(to, x, y),
            Op::Gather(tensor, size) => self.gather(tensor, size, to, [x, y, z]),
            Op::Swap(bytes) => self.swap(bytes, to, x),
            _ => self.memory_op(form, to, x, y),
        }
    }

    /// The ops that are one instruction with its operands in their order, and perhaps a last byte.
    fn plain(&self, Form { op, wide, mask }: Form) -> Option<(Opcode, Option<u8>)> {
        let w = wide && self.avx512;
        let sized = |narrow, long| opcode(if wide { long } else { narrow }, w);
        let opcode = match op {
            _ if mask && self.avx512 => return None,
            Op::Round(rounding) => {
                return Some((sized(0x66_0F_3A_08, 0x66_0F_3A_09), Some(8 | rounding as u8)));
            }
            Op::Mantissa => return Some((opcode(0x66_0F_3A_26, wide), Some(0))),
            Op::Least => return Some((opcode(0x66_0F_3A_50, wide), Some(4))),
            Op::Greatest => return Some((opcode(0x66_0F_3A_50, wide), Some(5))),
            Op::FloatAdd => float(0x58, wide),
            Op::FloatSub => float(0x5C, wide),
            Op::FloatMul => float(0x59, wide),
            Op::FloatDiv => float(0x5E, wide),
            Op::Sqrt => float(0x51, wide),
            Op::Lesser => float(0x5D, wide),
            Op::Greater => float(0x5F, wide),
            Op::Exponent => opcode(0x66_0F_38_42, wide),
            Op::Scale => opcode(0x66_0F_38_2C, wide),
            Op::Add => sized(0x66_0F_00_FE, 0x66_0F_00_D4),
            Op::Sub => sized(0x66_0F_00_FA, 0x66_0F_00_FB),
            Op::Mul => opcode(0x66_0F_38_40, wide),
            Op::MulHalves => opcode(0x66_0F_00_F4, w),
            Op::And => opcode(0x66_0F_00_DB, w),
            Op::Or => opcode(0x66_0F_00_EB, w),
            Op::Xor => opcode(0x66_0F_00_EF, w),
            Op::Shl => opcode(0x66_0F_38_47, wide),
            Op::Shr => opcode(0x66_0F_38_45, wide),
            Op::Sar => opcode(0x66_0F_38_46, wide),
            Op::Min { signed } => opcode(if signed { 0x66_0F_38_39 } else { 0x66_0F_38_3B }, wide),
            Op::Max { signed } => opcode(if signed { 0x66_0F_38_3D } else { 0x66_0F_38_3F }, wide),
            Op::ToFloat { signed: true } => sized(0x00_0F_00_5B, 0xF3_0F_00_E6),
            Op::ToFloat { signed: false } => sized(0xF2_0F_00_7A, 0xF3_0F_00_7A),
            Op::ToInteger { signed: true } => sized(0xF3_0F_00_5B, 0x66_0F_00_7A),
            Op::ToInteger { signed: false } => sized(0x00_0F_00_78, 0x66_0F_00_78),
            Op::Permute => opcode(0x66_0F_38_36, false),
            _ => return None,
        };
        Some((opcode, None))
    }

    fn compare_floats(&mut self, test: FloatTest, wide: bool, to: u8, x: u8, y: u8) {
        self.binary(float(0xC2, wide), to + u8::from(self.avx512), x, y);
        self.bytes(&[match test {
            FloatTest::Equal => 0x00,
            FloatTest::Unequal => 0x04,
            FloatTest::Less => 0x11,
            FloatTest::NotGreater => 0x12,
        }]);
    }

    fn compare_integers(&mut self, test: Test, wide: bool, to: u8, x: u8, y: u8) {
        if !self.avx512 {
            let opcodes =
                if wide { [0x66_0F_38_29, 0x66_0F_38_37] } else { [0x66_0F_00_76, 0x66_0F_00_66] };
            return self.binary(opcode(opcodes[usize::from(test == Test::Less)], false), to, y, x);
        }
        let (signed, predicate) = match test {
            Test::Equal => (true, 0),
            Test::Less | Test::Below => (test == Test::Less, 1),
            Test::NotGreater | Test::NotAbove => (test == Test::NotGreater, 2),
            Test::Unequal => (true, 4),
            Test::NotLess | Test::NotBelow => (test == Test::NotLess, 5),
        };
        self.binary(opcode(0x66_0F_3A_1E + u32::from(signed), wide), to + 1, x, y);
        self.bytes(&[predicate]);
    }

    fn mask_op(&mut self, op: Op, to: u8, x: u8, y: u8) {
        match op {
            Op::And => self.on_masks(opcode(0x00_0F_00_41, false), to, Some(x), Register(y)),
            Op::Or => self.on_masks(opcode(0x00_0F_00_45, false), to, Some(x), Register(y)),
            Op::Xor => self.on_masks(opcode(0x00_0F_00_47, false), to, Some(x), Register(y)),
            Op::Join { .. } => {
                self.on_masks(opcode(0x66_0F_00_4B, false), to, Some(y), Register(x))
            }
            Op::Widen { upper: true, .. } => {
                self.on_masks(opcode(0x66_0F_3A_30, true), to, None, Register(x));
                self.bytes(&[8]);
            }
            _ => self.on_masks(opcode(0x00_0F_00_90, false), to, None, Register(x)),
        }
    }

    /// An instruction that overwrites one of its three operands, with an opcode for each.
    fn overwriting(&mut self, opcodes: [u32; 3], wide: bool, to: u8, mut operands: [u8; 3]) {
        if !operands.contains(&to) {
            self.unary(float(0x28, false), to, Register(operands[2]));
            operands[2] = to;
        }
        let index = operands.iter().position(|&operand| operand == to).expect("it is an operand");
        let [x, y] = [[1, 2], [0, 2], [0, 1]][index].map(|at| operands[at]);
        self.binary(opcode(opcodes[index], wide), to, x, y);
    }

    fn permute_two(&mut self, to: u8, positions: u8, x: u8, y: u8) {
        if to == x {
            return self.binary(opcode(0x66_0F_38_7E, false), to, positions, y);
        }
        let work = if to == y { self.spare() } else { to };
        self.vector_op(Form { op: Op::Move, wide: false, mask: false }, work, &[positions]);
        self.binary(opcode(0x66_0F_38_76, false), work, x, y);
        self.vector_op(Form { op: Op::Move, wide: false, mask: false }, to, &[work]);
    }

    fn upper_half(&mut self, to: u8, from: u8) {
        self.unary(
            opcode(if self.avx512 { 0x66_0F_3A_3B } else { 0x66_0F_3A_39 }, false),
            from,
            Register(to),
        );
        self.bytes(&[1]);
    }

    fn widen(&mut self, kind: Kind, upper: bool, to: u8, mut x: u8) {
        if upper {
            self.upper_half(to, x);
            x = to;
        }
        let bytes = match kind {
            Kind::Float => 0x00_0F_00_5A,
            Kind::Signed => 0x66_0F_38_25,
            Kind::Unsigned => 0x66_0F_38_35,
        };
        self.unary(opcode(bytes, false), to, Register(x));
    }

    fn join(&mut self, op: Op, to: u8, x: u8, y: u8) {
        let bytes = match op {
            Op::Join { floats: true } => 0x66_0F_00_5A,
            Op::JoinAsFloats { signed: true } => 0x00_0F_00_5B,
            Op::JoinAsFloats { signed: false } => 0xF2_0F_00_7A,
            _ if self.avx512 => {
                let (spare, evens) = (self.spare(), std::array::from_fn(|lane| 2 * lane as u8));
                self.vector_op(
                    Form { op: Op::Numbers(evens), wide: false, mask: false },
                    spare,
                    &[],
                );
                self.binary(opcode(0x66_0F_38_76, false), spare, x, y);
                return self.unary(float(0x28, false), to, Register(spare));
            }
            _ => {
                self.binary(float(0xC6, false), to, x, y);
                self.bytes(&[0x88]);
                self.unary(opcode(0x66_0F_3A_00, true), to, Register(to));
                return self.bytes(&[0xD8]);
            }
        };
        self.unary(opcode(bytes, true), self.spare(), Register(y));
        self.unary(opcode(bytes, true), to, Register(x));
        self.insert_upper_half(to, to, self.spare());
    }

    fn insert_upper_half(&mut self, to: u8, lower: u8, upper: u8) {
        self.binary(
            opcode(if self.avx512 { 0x66_0F_3A_3A } else { 0x66_0F_3A_38 }, false),
            to,
            lower,
            upper,
        );
        self.bytes(&[1]);
    }

    /// Cuts 32-bit lanes down to elements of `size` bytes, which start the register `to`.
    pub(super) fn pack(&mut self, size: u8, to: u8, x: u8) {
        if self.avx512 {
            return self.unary(
                opcode(if size == 1 { 0xF3_0F_38_31 } else { 0xF3_0F_38_33 }, false),
                x,
                Register(to),
            );
        }
        self.binary(opcode(0x66_0F_38_2B, false), to, x, x);
        self.unary(opcode(0x66_0F_3A_00, true), to, Register(to));
        self.bytes(&[0x08]);
        if size == 1 {
            self.binary(opcode(0x66_0F_00_67, false), to, to, to);
        }
    }

    fn swap(&mut self, bytes: u8, to: u8, x: u8) {
        match bytes {
            4 | 8 => self.unary(opcode(0x66_0F_3A_04, false), to, Register(x)),
            _ => self.binary(
                opcode(if self.avx512 { 0x66_0F_3A_23 } else { 0x66_0F_3A_06 }, false),
                to,
                x,
                x,
            ),
        }
        self.bytes(&[match bytes {
            16 if !self.avx512 => 0x01,
            4 | 16 => 0xB1,
            _ => 0x4E,
        }]);
    }
}
