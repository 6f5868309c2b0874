//! The three encodings of an x86-64 instruction. AVX2 and AVX-512 share their opcodes and differ in
//! the prefix alone, which lets one table serve both.

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const RDX: u8 = 2;
pub const RSI: u8 = 6;
pub const RDI: u8 = 7;

/// A register or an address.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(u8),
    /// `base + (index << shift) + offset`.
    Memory {
        base: u8,
        index: Option<(u8, u8)>,
        offset: i32,
    },
}

impl Operand {
    pub fn at(base: u8, offset: i32) -> Operand {
        Operand::Memory { base, index: None, offset }
    }

    /// The bits that extend the index and the base, or a register's number.
    fn extension(self) -> (u8, u8) {
        match self {
            Operand::Register(register) => (register >> 4, register >> 3 & 1),
            Operand::Memory { base, index, .. } => {
                (index.map_or(0, |(index, _)| index >> 3 & 1), base >> 3)
            }
        }
    }
}

/// A vector instruction, written as the manuals do: `0x66_0F_38_40` is `66 0F 38 40`, and `00` stands for no byte.
#[derive(Clone, Copy)]
pub struct Opcode {
    pub bytes: u32,
    /// The bit that mostly tells 64-bit lanes from 32-bit ones.
    pub w: bool,
}

impl Opcode {
    fn prefix(self) -> u8 {
        match self.bytes >> 24 {
            0 => 0,
            0x66 => 1,
            0xF3 => 2,
            _ => 3,
        }
    }

    /// Processors ignore the bit in the other instructions, but valgrind refuses it there.
    fn vex_reads_w(self) -> bool {
        matches!(
            (self.map(), self.bytes as u8),
            (1, 0x2A | 0x2C | 0x2D | 0x41..=0x4B | 0x6E | 0x7E | 0x90..=0x99)
                | (2, 0x45..=0x47 | 0x8C..)
                | (3, 0x00 | 0x01 | 0x16 | 0x22 | 0x30..=0x33 | 0xF0)
        )
    }

    fn map(self) -> u8 {
        match self.bytes >> 8 & 0xff {
            0 => 1,
            0x38 => 2,
            _ => 3,
        }
    }
}

/// The width of a vector instruction.
#[derive(Clone, Copy)]
pub enum Length {
    Xmm,
    Ymm,
    Zmm,
}

/// What the fields of a vector instruction name.
#[derive(Clone, Copy)]
pub struct Fields {
    pub register: u8,
    /// Zero if the instruction has no such operand.
    pub second: u8,
    pub other: Operand,
    /// Zero for none.
    pub mask: u8,
    /// Whether lanes outside the mask become zero.
    pub zeroes: bool,
}

impl Fields {
    pub fn new(register: u8, second: u8, other: Operand) -> Fields {
        Fields { register, second, other, mask: 0, zeroes: false }
    }
}

/// An instruction on general registers.
pub fn legacy(code: &mut Vec<u8>, wide: bool, opcode: &[u8], register: u8, other: Operand) {
    let (x, b) = other.extension();
    let rex = u8::from(wide) << 3 | register >> 3 << 2 | x << 1 | b;
    code.extend((rex != 0).then_some(0x40 | rex));
    code.extend(opcode);
    operands(code, register, other, true);
}

pub fn vex(code: &mut Vec<u8>, opcode: Opcode, length: Length, fields: Fields) {
    let (Fields { register, second, other, .. }, (x, b)) = (fields, fields.other.extension());
    let first = !(register >> 3 << 7 | x << 6 | b << 5) & 0xE0 | opcode.map();
    let last = u8::from(opcode.w && opcode.vex_reads_w()) << 7
        | (!second & 15) << 3
        | (length as u8) << 2
        | opcode.prefix();
    code.extend([0xC4, first, last, opcode.bytes as u8]);
    operands(code, register, other, true);
}

pub fn evex(code: &mut Vec<u8>, opcode: Opcode, length: Length, fields: Fields) {
    let (Fields { register, second, other, mask, zeroes }, (x, b)) =
        (fields, fields.other.extension());
    let first =
        !((register >> 3 & 1) << 7 | x << 6 | b << 5 | register >> 4 << 4) & 0xF0 | opcode.map();
    let middle = u8::from(opcode.w) << 7 | (!second & 15) << 3 | 4 | opcode.prefix();
    let last = u8::from(zeroes) << 7 | (length as u8) << 5 | (!second >> 4 & 1) << 3 | mask;
    code.extend([0x62, first, middle, last, opcode.bytes as u8]);
    // Here a one-byte offset is scaled by a size that depends on the instruction.
    operands(code, register, other, false);
}

fn operands(code: &mut Vec<u8>, register: u8, other: Operand, short_offsets: bool) {
    let register = (register & 7) << 3;
    let (base, index, offset) = match other {
        Operand::Register(other) => return code.push(0xC0 | register | other & 7),
        Operand::Memory { base, index, offset } => (base & 7, index, offset),
    };
    let is_short = offset == 0 || (short_offsets && i8::try_from(offset).is_ok());
    let mode = if is_short { 0x40 } else { 0x80 } | register;
    match index {
        None if base != 4 => code.push(mode | base),
        None => code.extend([mode | 4, 0x24]),
        Some((index, shift)) => code.extend([mode | 4, shift << 6 | (index & 7) << 3 | base]),
    }
    code.extend(&offset.to_le_bytes()[..if is_short { 1 } else { 4 }]);
}
