//! The syntax of a PTX module. Instructions are only split into words here; `decode` reads them.

mod body;
mod lexer;
mod parser;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Param;
use crate::arch::Dialect;
use crate::number::Type;
use crate::program::{Bounds, Pc, Variable};

pub(crate) use parser::parse;

pub(crate) struct Module<'a> {
    pub dialect: Dialect,
    pub files: FxHashMap<u32, Arc<str>>,
    /// The `.extern .shared` arrays, which all name the start of dynamic shared memory.
    pub shared_symbols: Vec<&'a str>,
    pub variables: Vec<Variable>,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Default)]
pub(crate) struct Entry<'a> {
    pub name: &'a str,
    pub params: Vec<Param>,
    pub bounds: Bounds,
    pub scopes: Vec<Scope<'a>>,
    pub statements: Vec<Statement<'a>>,
}

impl<'a> Entry<'a> {
    /// A scope and those around it with their indices, innermost first.
    pub fn visible_from(&self, scope: usize) -> impl Iterator<Item = (usize, &Scope<'a>)> {
        std::iter::successors(Some(scope), |&index| self.scopes[index].parent)
            .map(|index| (index, &self.scopes[index]))
    }
}

/// The names declared within one pair of braces.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    pub parent: Option<usize>,
    pub labels: FxHashMap<&'a str, Pc>,
    /// The labels of each `.branchtargets`.
    pub tables: FxHashMap<&'a str, Vec<&'a str>>,
    registers: FxHashMap<&'a str, Type>,
    /// Declarations such as `%r<9>`, by prefix.
    numbered: FxHashMap<&'a str, (Type, u32)>,
}

impl Scope<'_> {
    pub fn register(&self, name: &str) -> Option<Type> {
        self.registers.get(name).copied().or_else(|| {
            let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
            let &(ty, count) = self.numbered.get(prefix)?;
            let digits = &name[prefix.len()..];
            let canonical = digits == "0" || !digits.starts_with('0');
            (canonical && digits.parse::<u32>().ok()? < count).then_some(ty)
        })
    }
}

pub(crate) struct Statement<'a> {
    pub line: u32,
    pub loc: Option<Loc>,
    pub scope: usize,
    /// The predicate's name, and whether it is negated.
    pub guard: Option<(&'a str, bool)>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Loc {
    pub ptx_line: u32,
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug)]
pub(crate) enum Operand<'a> {
    Name(&'a str),
    /// `!predicate`.
    Not(&'a str),
    Integer(u64),
    /// The bits of an f32 or an f64.
    Float(Type, u64),
    Vector(Vec<Operand<'a>>),
    /// `[base + offset]`.
    Address(&'a str, u64),
    /// `[map, {coordinates}]`.
    Tensor(Box<Operand<'a>>, Vec<Operand<'a>>),
    /// `value|predicate`.
    Pair(&'a str, &'a str),
}
