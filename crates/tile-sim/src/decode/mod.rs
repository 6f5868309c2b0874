//! Gives each statement its meaning, once, when a module is loaded.
//!
//! An instruction's decoder takes the modifiers and operands that it understands. Whatever is left
//! over makes the load fail, so nothing is ever silently ignored.

mod bulk;
mod control;
mod convert;
mod float;
mod integer;
mod lanewise;
mod mbarrier;
mod memory;
mod operands;
mod warp;
mod warpgroup;

use crate::arch::Version;
use crate::number::Type;
use crate::program::{Guard, Instruction, Op, Program};
use crate::ptx::{Entry, Module, Operand, Statement};
use crate::{Error, Site, SourcePosition};
use operands::Rows;

/// A failure is a message, to which the statement's line and opcode are added.
type Decoded<T> = Result<T, String>;

pub(crate) fn entry<'a>(module: &'a Module<'a>, entry: &'a Entry<'a>) -> Result<Program, Error> {
    let mut rows = Rows::default();
    let (mut code, mut sites, mut named) = (Vec::new(), Vec::new(), Vec::new());
    for statement in &entry.statements {
        let mut words = statement.opcode.split('.');
        let name = words.next().unwrap_or_default();
        let decoder = Decoder {
            module,
            entry,
            rows: &mut rows,
            scope: statement.scope,
            name,
            modifiers: words.collect(),
            operands: statement.operands.iter(),
        };
        code.push(decoder.instruction(statement.guard).map_err(|why| {
            Error::at_line(statement.line, format!("`{}`: {why}", statement.opcode))
        })?);
        named.push(std::mem::take(&mut rows.named));
        sites.push(site(module, statement)?);
    }
    mark_loops(&code, &mut sites);
    Ok(Program {
        name: entry.name.to_owned(),
        params: entry.params.clone(),
        bounds: entry.bounds,
        variables: module.variables.clone(),
        code,
        sites,
        named,
        row_names: rows.names,
        inputs: rows.inputs.into_iter().map(|(input, row)| (row, input)).collect(),
    })
}

fn site(module: &Module, statement: &Statement) -> Result<Site, Error> {
    let source = statement.loc.map(|loc| match module.files.get(&loc.file) {
        Some(file) => Ok(SourcePosition { file: file.clone(), line: loc.line, column: loc.column }),
        None => Err(Error::at_line(loc.ptx_line, format!("no `.file` has index {}", loc.file))),
    });
    let opcode = statement.opcode.to_owned();
    Ok(Site { opcode, line: statement.line, source: source.transpose()?, loop_depth: 0 })
}

fn mark_loops(code: &[Instruction], sites: &mut [Site]) {
    let mut is_head = vec![false; code.len()];
    for (pc, instruction) in code.iter().enumerate().rev() {
        if let Op::Branch { target, .. } = instruction.op
            && target as usize <= pc
            && !std::mem::replace(&mut is_head[target as usize], true)
        {
            sites[target as usize..=pc].iter_mut().for_each(|site| site.loop_depth += 1);
        }
    }
}

/// One statement, with the modifiers and operands that have not been understood yet.
struct Decoder<'a, 'r> {
    module: &'a Module<'a>,
    entry: &'a Entry<'a>,
    rows: &'r mut Rows<'a>,
    scope: usize,
    name: &'a str,
    modifiers: Vec<&'a str>,
    operands: std::slice::Iter<'a, Operand<'a>>,
}

impl<'a> Decoder<'a, '_> {
    fn instruction(mut self, guard: Option<(&'a str, bool)>) -> Decoded<Instruction> {
        let guard = guard.map(|(name, negated)| {
            self.register(name, Type::PRED).map(|predicate| Guard { predicate, negated })
        });
        let instruction = Instruction { guard: guard.transpose()?, op: self.op()? };
        if let Some(modifier) = self.modifiers.first() {
            return Err(format!("unsupported modifier `.{modifier}`"));
        }
        if self.operands.next().is_some() {
            return Err("too many operands".into());
        }
        Ok(instruction)
    }

    fn op(&mut self) -> Decoded<Op> {
        let on_floats = self.modifiers.last().is_some_and(|ty| ty.starts_with('f'));
        let name = self.name;
        match name {
            "add" | "sub" | "mul" | "mad" | "div" | "min" | "max" | "abs" | "neg" if on_floats => {
                self.float_arithmetic()
            }
            "fma" | "rcp" | "sqrt" | "copysign" => self.float_arithmetic(),
            "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => self.approximation(),
            "add" | "sub" | "min" | "max" | "abs" | "neg" => self.integer_arithmetic(),
            "mul" | "mad" => self.multiply(),
            "div" | "rem" => self.divide(),
            "and" | "or" | "xor" | "not" => self.logic(),
            "shl" | "shr" => self.shift(),
            "bfe" | "bfi" | "prmt" | "lop3" | "popc" | "clz" | "brev" => self.bit_field(),
            "shf" => self.funnel_shift(),
            "setp" if on_floats => self.compare_floats(),
            "setp" => self.compare_integers(),
            "selp" => self.select(),
            "mov" => self.mov(),
            "cvt" => self.convert(),
            "cvta" => self.convert_address(),
            "ld" => self.load(),
            "st" => self.store(),
            "atom" | "red" => self.atomic(),
            "cp" if self.flag("bulk") => self.bulk(),
            "prefetch" => self.prefetch_map(),
            "griddepcontrol" => self.await_grids(),
            "mapa" => self.map_address(),
            "mbarrier" => self.mbarrier(),
            "wgmma" => self.wgmma(),
            "setmaxnreg" => self.set_registers(),
            "elect" => self.elect(),
            "brx" => self.switch(),
            "cp" => self.copy_async(),
            "shfl" => self.shuffle(),
            "vote" => self.vote(),
            "redux" => self.reduce_warp(),
            "fence" | "membar" => self.fence(),
            "ldmatrix" | "stmatrix" => self.move_matrix(),
            "mma" => self.mma(),
            "barrier" if self.flag("cluster") => self.cluster_barrier(),
            "bar" | "barrier" => self.barrier(),
            "bra" => self.branch(),
            "ret" | "exit" => Ok(Op::Exit),
            _ => Err("unsupported instruction".into()),
        }
    }

    /// Takes a modifier if it is there.
    fn flag(&mut self, name: &str) -> bool {
        self.any_of(&[name]).is_some()
    }

    /// Takes the first modifier that is one of `names`.
    fn any_of(&mut self, names: &[&str]) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|modifier| names.contains(modifier))?;
        Some(self.modifiers.remove(index))
    }

    fn one_of(&mut self, names: &[&str]) -> Decoded<&'a str> {
        self.any_of(names).ok_or_else(|| format!("needs `.{}`", names.join("` or `.")))
    }

    fn all_of(&mut self, names: &[&str]) -> Decoded<()> {
        names.iter().try_for_each(|name| self.one_of(&[name]).map(drop))
    }

    /// Takes the first modifier that is one of the types in `names`.
    fn type_among(&mut self, names: &[&str]) -> Decoded<Type> {
        Ok(Type::parse(self.one_of(names)?).expect("callers list only types"))
    }

    /// Refuses the instruction in a module older than the one that introduced it.
    fn since(&self, sm: u32, version: Version) -> Decoded<()> {
        let dialect = self.module.dialect;
        if dialect.sm < sm {
            Err(format!("needs `.target sm_{sm}` or later"))
        } else if dialect.version < version {
            Err(format!("needs `.version {version}` or later"))
        } else {
            Ok(())
        }
    }
}
