//! Turns operands into rows, checking each against the type that its instruction gives it.

use rustc_hash::FxHashMap;

use super::{Decoded, Decoder};
use crate::Space;
use crate::arch::Version;
use crate::number::{Class, Rounding, Type};
use crate::program::{Address, Guard, Input, Reg, WARP_SIZE};
use crate::ptx::Operand;

/// The rows of an entry. Only names that are used get one.
#[derive(Default)]
pub(super) struct Rows<'a> {
    pub names: Vec<String>,
    pub inputs: FxHashMap<Input, Reg>,
    /// The registers that the current instruction has named.
    pub named: Vec<Reg>,
    registers: FxHashMap<(usize, &'a str), Reg>,
}

impl<'a> Rows<'a> {
    pub fn input(&mut self, input: Input) -> Reg {
        *self.inputs.entry(input).or_insert_with(|| add_row(&mut self.names, ""))
    }

    pub fn constant(&mut self, value: u64) -> Reg {
        self.input(Input::Constant(value))
    }

    /// Where a result goes that nothing reads.
    pub fn sink(&mut self) -> Reg {
        self.register(usize::MAX, "_")
    }

    fn register(&mut self, scope: usize, name: &'a str) -> Reg {
        *self.registers.entry((scope, name)).or_insert_with(|| add_row(&mut self.names, name))
    }
}

fn add_row(names: &mut Vec<String>, name: &str) -> Reg {
    names.push(name.to_owned());
    Reg(names.len() as u32 - 1)
}

impl<'a> Decoder<'a, '_> {
    pub(super) fn operand(&mut self) -> Decoded<&'a Operand<'a>> {
        self.operands.next().ok_or_else(|| "too few operands".into())
    }

    /// The next operand, as a register to write.
    pub(super) fn result(&mut self, ty: Type) -> Decoded<Reg> {
        let operand = self.operand()?;
        self.writable(operand, ty)
    }

    /// The next operand, as a register or an immediate to read.
    pub(super) fn value(&mut self, ty: Type) -> Decoded<Reg> {
        let operand = self.operand()?;
        self.readable(operand, ty)
    }

    /// The next operand, as a predicate that `!` may negate.
    pub(super) fn condition(&mut self) -> Decoded<Guard> {
        Ok(match self.operand()? {
            Operand::Not(name) => {
                Guard { predicate: self.register(name, Type::PRED)?, negated: true }
            }
            plain => Guard { predicate: self.readable(plain, Type::PRED)?, negated: false },
        })
    }

    pub(super) fn immediate(&mut self) -> Decoded<u64> {
        match self.operand()? {
            Operand::Integer(value) => Ok(*value),
            _ => Err("expected an integer constant".into()),
        }
    }

    /// The elements of the next operand.
    pub(super) fn vector(&mut self, length: usize) -> Decoded<&'a [Operand<'a>]> {
        match self.operand()? {
            Operand::Vector(elements) if elements.len() == length => Ok(elements),
            _ => Err(format!("expected a vector of {length}")),
        }
    }

    pub(super) fn results(&mut self, length: usize, ty: Type) -> Decoded<Vec<Reg>> {
        self.vector(length)?.iter().map(|element| self.element_result(element, ty)).collect()
    }

    /// An element of a vector to write, which `_` discards.
    pub(super) fn element_result(&mut self, element: &Operand<'a>, ty: Type) -> Decoded<Reg> {
        match element {
            Operand::Name("_") => Ok(self.rows.sink()),
            _ => self.writable(element, ty),
        }
    }

    pub(super) fn values(&mut self, length: usize, ty: Type) -> Decoded<Vec<Reg>> {
        self.vector(length)?.iter().map(|element| self.readable(element, ty)).collect()
    }

    pub(super) fn writable(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Reg> {
        match *operand {
            Operand::Name(name) => self.register(name, ty),
            _ => Err("expected a register for the result".into()),
        }
    }

    pub(super) fn readable(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Reg> {
        let value = match *operand {
            Operand::Name(name) => return self.register(name, ty),
            Operand::Integer(value) if ty == Type::PRED => u64::from(value != 0),
            Operand::Integer(value) if !ty.is_float() => value & ty.mask(),
            Operand::Float(own, bits) if own.bits == ty.bits && !ty.is_integer() => bits,
            Operand::Float(own, bits) if [Type::F32, Type::F64].contains(&ty) => {
                ty.encode(own.float(bits), Rounding::Nearest)
            }
            _ => return Err("an operand does not suit the instruction's type".into()),
        };
        Ok(self.rows.constant(value))
    }

    /// The type to ask of an operand of `ld`, `st` or `cvt`, whose register may be too wide.
    pub(super) fn widened(&self, operand: &Operand, ty: Type) -> Type {
        let Operand::Name(name) = operand else { return ty };
        match self.declaration(name) {
            Some((_, declared)) if declared.bits <= ty.bits || ty == Type::BF16 => ty,
            Some((_, declared)) if declared.class == Class::Bits => declared,
            Some((_, declared)) if !ty.is_float() => Type { bits: declared.bits, ..ty },
            _ => ty,
        }
    }

    pub(super) fn register(&mut self, name: &'a str, ty: Type) -> Decoded<Reg> {
        let (scope, declared) =
            self.declaration(name).ok_or_else(|| format!("`{name}` is not a declared register"))?;
        let same_kind = declared.class == ty.class || (declared.is_integer() && ty.is_integer());
        let untyped = declared.class == Class::Bits || ty.class == Class::Bits;
        if declared.bits != ty.bits || !(same_kind || untyped) {
            return Err(format!("the type of `{name}` does not suit the instruction's"));
        }
        let reg = self.rows.register(scope, name);
        self.rows.named.push(reg);
        Ok(reg)
    }

    pub(super) fn next_is_predicate(&self) -> bool {
        let Some(Operand::Name(name)) = self.operands.as_slice().first() else { return false };
        self.declaration(name).is_some_and(|(_, ty)| ty == Type::PRED)
    }

    fn declaration(&self, name: &str) -> Option<(usize, Type)> {
        let mut scopes = self.entry.visible_from(self.scope);
        scopes.find_map(|(index, scope)| Some((index, scope.register(name)?)))
    }

    /// The next operand, as an address. A global one needs a 64-bit base.
    pub(super) fn address(&mut self, space: Space) -> Decoded<Address> {
        let operand = self.operand()?;
        self.address_in(operand, space)
    }

    pub(super) fn address_in(&mut self, operand: &Operand<'a>, space: Space) -> Decoded<Address> {
        let &Operand::Address(name, offset) = operand else {
            return Err("expected an address".into());
        };
        if i32::try_from(offset as i64).is_err() {
            return Err("an address's offset must fit in 32 signed bits".into());
        }
        let narrow = self.declaration(name).is_some_and(|(_, ty)| ty.bits == 32);
        let ty = if narrow && space != Space::Global { Type::U32 } else { Type::U64 };
        let base = match self.variable(name) {
            Some((own, input)) if own == space => self.rows.input(input),
            _ => self.register(name, ty)?,
        };
        Ok(Address { space, base, offset, wrap: ty.mask(), cluster: false })
    }

    /// The next operand, as an address in the space that a modifier such as `shared::cta` names.
    pub(super) fn address_named(&mut self, name: &str) -> Decoded<Address> {
        match name {
            "shared::cta" => self.since(0, Version(7, 8))?,
            "shared::cluster" => self.since(90, Version(7, 8))?,
            _ => {}
        }
        let space = match name {
            "global" => Space::Global,
            "const" => Space::Const,
            _ => Space::Shared,
        };
        Ok(Address { cluster: name == "shared::cluster", ..self.address(space)? })
    }

    /// The next operand, as the number of groups that a wait leaves pending.
    pub(super) fn pending_groups(&mut self) -> Decoded<u32> {
        self.immediate()?.try_into().map_err(|_| "invalid count".into())
    }

    /// The row of a special register, if `operand` is one and `ty` suits it.
    pub(super) fn special(&mut self, operand: &Operand, ty: Type) -> Option<Reg> {
        let Operand::Name(name) = operand else { return None };
        let input = special_register(name, self.module.dialect.sm)
            .filter(|_| ty.bits == 32 && !ty.is_float())?;
        Some(self.rows.input(input))
    }

    /// The row of the address of a variable or a parameter, if `operand` names one and `ty` can hold it.
    pub(super) fn symbol(&mut self, operand: &Operand, ty: Type) -> Option<Reg> {
        let Operand::Name(name) = operand else { return None };
        let param = self.entry.params.iter().find(|param| param.name == *name);
        let param = param.map(|param| (Space::Const, Input::Constant(param.offset as u64)));
        let (space, input) = self.variable(name).or(param)?;
        let bits = if space == Space::Global { 64 } else { 32 };
        (ty.bits >= bits && !ty.is_float()).then(|| self.rows.input(input))
    }

    fn variable(&self, name: &str) -> Option<(Space, Input)> {
        if self.module.shared_symbols.contains(&name) {
            return Some((Space::Shared, Input::SharedBase));
        }
        let variable = self.module.variables.iter().find(|variable| variable.name == name)?;
        Some((variable.space, Input::Constant(variable.address)))
    }

    /// Refuses the operand `ahead` places on if it is a constant above `limit`.
    pub(super) fn limit_constant(&self, ahead: usize, limit: u64) -> Decoded<()> {
        match self.operands.as_slice().get(ahead) {
            Some(&Operand::Integer(value)) if value > limit => {
                Err(format!("the constant {value} is above {limit}"))
            }
            _ => Ok(()),
        }
    }
}

fn special_register(name: &str, sm: u32) -> Option<Input> {
    let (name, component) = name.split_once('.').unwrap_or((name, ""));
    let axis = ["x", "y", "z"].iter().position(|&axis| axis == component);
    match (name, component) {
        ("%tid", _) => axis.map(Input::ThreadIndex),
        ("%ntid", _) => axis.map(Input::BlockSize),
        ("%ctaid", _) => axis.map(Input::BlockIndex),
        ("%nctaid", _) => axis.map(Input::GridSize),
        ("%laneid", "") => Some(Input::Lane),
        ("%dynamic_smem_size", "") => Some(Input::SharedBytes),
        ("WARP_SZ", "") => Some(Input::Constant(WARP_SIZE as u64)),
        _ if sm < 90 => None,
        ("%clusterid", _) => axis.map(Input::ClusterIndex),
        ("%nclusterid", _) => axis.map(Input::ClusterCount),
        ("%cluster_nctaid", _) => axis.map(Input::ClusterSize),
        ("%cluster_ctaid", _) => axis.map(Input::IndexInCluster),
        ("%cluster_ctarank", "") => Some(Input::Rank),
        ("%cluster_nctarank", "") => Some(Input::Ranks),
        _ => None,
    }
}
