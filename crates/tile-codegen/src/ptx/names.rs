//! How registers, constants, types and the user's own text are spelled in PTX.

use std::fmt;

use tile_ir::{Dtype, Scalar, TableId};

use crate::thread::{Program, Reg, coalesce};

/// The prefix and the type of each class of register.
const CLASSES: [(&str, &str); 4] = [("%p", "pred"), ("%h", "b16"), ("%r", "b32"), ("%d", "b64")];

fn class(dtype: Dtype) -> usize {
    dtype.size().ilog2() as usize
}

/// The type of an instruction that only moves a `dtype`.
pub(super) fn storage(dtype: Dtype) -> &'static str {
    if matches!(dtype, Dtype::F32 | Dtype::F64) { dtype.name() } else { bits(dtype) }
}

/// The type of an instruction on the bits of a `dtype`.
pub(super) fn bits(dtype: Dtype) -> &'static str {
    CLASSES[class(dtype)].1
}

/// The type of an instruction on the value of a `dtype`.
pub(super) fn value(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::I8 => "s8",
        Dtype::I32 => "s32",
        Dtype::I64 => "s64",
        _ => dtype.name(),
    }
}

/// The type of a tensor core's operands.
pub(super) fn multiplied(dtype: Dtype) -> &'static str {
    if dtype == Dtype::F32 { "tf32" } else { value(dtype) }
}

/// The entry's name for a kernel's. The prefix keeps it clear of PTX's own words.
pub(super) fn entry(kernel: &str) -> String {
    "tile_".to_string() + &escape(kernel, '$', |byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The array that holds a table.
pub(super) fn table(id: TableId) -> String {
    format!("table_{}", id.index())
}

/// A path that can stand between quotes in PTX, which is ASCII.
pub(super) fn path(file: &str) -> String {
    escape(&file.replace('\\', "/"), '%', |byte| {
        byte == b' ' || byte.is_ascii_graphic() && byte != b'"'
    })
}

fn escape(text: &str, marker: char, plain: impl Fn(u8) -> bool) -> String {
    text.bytes()
        .map(
            |byte| {
                if plain(byte) {
                    char::from(byte).to_string()
                } else {
                    format!("{marker}{byte:02X}")
                }
            },
        )
        .collect()
}

/// An operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Register { class: usize, number: usize },
    Constant(Scalar),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Name::Register { class, number } => write!(f, "{}{number}", CLASSES[class].0),
            Name::Constant(scalar) => match scalar.dtype() {
                Dtype::F32 => write!(f, "0f{:08X}", scalar.bits()),
                Dtype::F64 => write!(f, "0d{:016X}", scalar.bits()),
                _ if scalar.to_int().abs() < 1 << 20 => write!(f, "{}", scalar.to_int()),
                _ => write!(f, "0x{:X}", scalar.bits()),
            },
        }
    }
}

/// Numbers registers as they are first printed.
pub(super) struct Names<'a> {
    program: &'a Program,
    /// For each register, the one whose name it goes by.
    shared: Vec<Reg>,
    names: Vec<Option<Name>>,
    counts: [usize; CLASSES.len()],
}

impl<'a> Names<'a> {
    pub fn new(program: &'a Program) -> Names<'a> {
        Names {
            program,
            shared: coalesce(program),
            names: program.regs.iter().map(|reg| reg.constant.map(Name::Constant)).collect(),
            counts: [0; CLASSES.len()],
        }
    }

    pub fn of(&mut self, reg: Reg) -> Name {
        let reg = self.shared[reg.index()];
        let name = self.names[reg.index()]
            .unwrap_or_else(|| self.temporary(self.program.regs[reg.index()].dtype));
        *self.names[reg.index()].insert(name)
    }

    pub fn temporary(&mut self, dtype: Dtype) -> Name {
        let class = class(dtype);
        self.counts[class] += 1;
        Name::Register { class, number: self.counts[class] - 1 }
    }

    pub fn declarations(&self) -> String {
        let used = CLASSES.iter().zip(self.counts).filter(|&(_, count)| count > 0);
        used.map(|((prefix, ty), count)| format!("    .reg .{ty} {prefix}<{count}>;\n")).collect()
    }
}
