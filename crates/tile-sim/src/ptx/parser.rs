//! Parses a module's directives and the heads of its entries.

use rustc_hash::FxHashMap;

use super::lexer::Tokens;
use super::{Entry, Module, Operand, body};
use crate::arch::{Dialect, Version};
use crate::memory::variable_space;
use crate::number::{Rounding, Type};
use crate::program::{Bounds, SHARED_BASE, Variable};
use crate::{Arch, Error, Param, Space};

pub(crate) fn parse(text: &str, arch: Arch) -> Result<Module<'_>, Error> {
    let tokens = &mut Tokens::new(text)?;
    let mut module = Module {
        dialect: header(tokens, arch)?,
        files: FxHashMap::default(),
        shared_symbols: Vec::new(),
        variables: Vec::new(),
        entries: Vec::new(),
    };
    while !tokens.peek().is_empty() {
        directive(tokens, &mut module)?;
    }
    Ok(module)
}

fn header(tokens: &mut Tokens, arch: Arch) -> Result<Dialect, Error> {
    tokens.expect(".version")?;
    let version = tokens.take("a version such as 7.0", |token| {
        let (major, minor) = token.split_once('.')?;
        Some(Version(major.parse().ok()?, minor.parse().ok()?))
    })?;
    let line = tokens.line();
    tokens.expect(".target")?;
    let dialect = arch.accept(tokens.name()?, version).map_err(|why| Error::at_line(line, why))?;
    tokens.expect(".address_size")?;
    tokens.expect("64")?;
    Ok(dialect)
}

fn directive<'a>(tokens: &mut Tokens<'a>, module: &mut Module<'a>) -> Result<(), Error> {
    let line = tokens.line();
    tokens.eat(".visible");
    match tokens.advance() {
        ".file" => {
            let index = tokens.count()?;
            if module.files.insert(index, tokens.string()?.into()).is_some() {
                return Err(Error::at_line(line, format!("file {index} is declared twice")));
            }
        }
        ".extern" => module.shared_symbols.push(dynamic_shared(tokens)?),
        ".global" => variable(tokens, Space::Global, &mut module.variables)?,
        ".const" => variable(tokens, Space::Const, &mut module.variables)?,
        ".section" => tokens.skip_past("}")?,
        ".entry" => {
            let entry = entry(tokens, module.dialect)?;
            if module.entries.iter().any(|other| other.name == entry.name) {
                return Err(Error::at_line(line, format!("`{}` is defined twice", entry.name)));
            }
            module.entries.push(entry);
        }
        other => return Err(Error::at_line(line, format!("unsupported directive `{other}`"))),
    }
    Ok(())
}

fn dynamic_shared<'a>(tokens: &mut Tokens<'a>) -> Result<&'a str, Error> {
    tokens.expect(".shared")?;
    let line = tokens.line();
    if alignment(tokens)?.is_some_and(|bytes| bytes as u64 > SHARED_BASE) {
        return Err(Error::at_line(line, format!("shared memory is aligned to {SHARED_BASE}")));
    }
    data_type(tokens)?;
    let name = tokens.name()?;
    ["[", "]", ";"].into_iter().try_for_each(|token| tokens.expect(token))?;
    Ok(name)
}

fn variable(tokens: &mut Tokens, space: Space, variables: &mut Vec<Variable>) -> Result<(), Error> {
    let line = tokens.line();
    let (align, ty, name) = (alignment(tokens)?, data_type(tokens)?, tokens.name()?.to_owned());
    let (mut length, array) = (Some(1), tokens.eat("["));
    if array {
        length = (tokens.peek() != "]").then(|| tokens.count()).transpose()?;
        tokens.expect("]")?;
    }
    let mut bytes = if tokens.eat("=") { initialiser(tokens, ty, array)? } else { Vec::new() };
    tokens.expect(";")?;
    let size = length.map_or(bytes.len() as u64, |length| u64::from(length) * ty.bytes() as u64);
    let (base, limit) = variable_space(space);
    let earlier = || variables.iter().filter(|other| other.space == space);
    let taken: u64 = earlier().map(|other| other.bytes.len() as u64).sum();
    let refuse = |why: &str| Err(Error::at_line(line, format!("`{name}` {why}")));
    if variables.iter().any(|other| other.name == name) {
        return refuse("is declared twice");
    } else if bytes.len() as u64 > size {
        return refuse("has more initial values than elements");
    } else if taken + size > limit || align.is_some_and(|align| align as u64 > limit) {
        return refuse(&format!("takes the module past {limit} bytes of {space} variables"));
    }
    bytes.resize(size as usize, 0);
    // A gap catches overruns, and the address is aligned to no more than was asked.
    let align = align.unwrap_or(1).max(ty.bytes()) as u64;
    let start = earlier().next_back().map_or(base, Variable::end) + 64;
    let address = start.next_multiple_of(2 * align) + align;
    variables.push(Variable { name, space, address, bytes: bytes.into() });
    Ok(())
}

fn initialiser(tokens: &mut Tokens, ty: Type, array: bool) -> Result<Vec<u8>, Error> {
    let element = |tokens: &mut Tokens| match body::scalar(tokens)? {
        Operand::Integer(bits) if !ty.is_float() => Ok(bits),
        Operand::Float(own, bits) if ty.is_float() => {
            Ok(ty.encode(own.float(bits), Rounding::Nearest))
        }
        _ => Err(Error::at_line(tokens.line(), "an initial value must be a number of its type")),
    };
    let values = if array {
        tokens.expect("{")?;
        let values = tokens.list(element)?;
        tokens.expect("}")?;
        values
    } else {
        vec![element(tokens)?]
    };
    Ok(values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(ty.bytes())).collect())
}

fn alignment(tokens: &mut Tokens) -> Result<Option<usize>, Error> {
    let power_of_two = |token: &str| token.parse().ok().filter(|n: &u32| n.is_power_of_two());
    let bytes = tokens.eat(".align").then(|| tokens.take("a power of two", power_of_two));
    Ok(bytes.transpose()?.map(|bytes| bytes as usize))
}

fn data_type(tokens: &mut Tokens) -> Result<Type, Error> {
    tokens.take("a data type", |token| {
        Type::parse(token.strip_prefix('.')?).filter(|ty| ![Type::PRED, Type::BF16].contains(ty))
    })
}

fn entry<'a>(tokens: &mut Tokens<'a>, dialect: Dialect) -> Result<Entry<'a>, Error> {
    let mut entry = Entry { name: tokens.name()?, ..Entry::default() };
    if tokens.eat("(") && !tokens.eat(")") {
        let limit = if dialect.version >= Version(8, 1) { 32764 } else { 4096 };
        tokens.list(|tokens| param(tokens, &mut entry.params, limit))?;
        tokens.expect(")")?;
    }
    while !tokens.eat("{") {
        bound(tokens, &mut entry.bounds, dialect)?;
    }
    body::parse(tokens, &mut entry)?;
    Ok(entry)
}

fn bound(tokens: &mut Tokens, bounds: &mut Bounds, dialect: Dialect) -> Result<(), Error> {
    let line = tokens.line();
    if tokens.eat(".reqntid") {
        bounds.required_threads = Some(sides(tokens)?);
    } else if tokens.eat(".maxntid") {
        bounds.max_threads = Some(sides(tokens)?);
    } else if tokens.eat(".minnctapersm") {
        bounds.min_blocks = Some(tokens.count()?);
    } else if tokens.eat(".maxnreg") {
        bounds.max_registers = Some(tokens.count()?);
    } else if dialect.sm >= 90 && tokens.eat(".reqnctapercluster") {
        bounds.required_cluster = Some(sides(tokens)?);
    } else if dialect.sm >= 90 && tokens.eat(".explicitcluster") {
        bounds.explicit_cluster = true;
    } else {
        return Err(tokens.unexpected("`{`"));
    }
    if bounds.required_threads.is_some() && bounds.max_threads.is_some() {
        return Err(Error::at_line(line, "`.reqntid` and `.maxntid` exclude each other"));
    }
    Ok(())
}

fn param(tokens: &mut Tokens, params: &mut Vec<Param>, limit: usize) -> Result<(), Error> {
    let line = tokens.line();
    tokens.expect(".param")?;
    let align = alignment(tokens)?;
    let element = data_type(tokens)?.bytes();
    if tokens.eat(".ptr") {
        tokens.eat(".global");
        alignment(tokens)?;
    }
    let name = tokens.name()?.to_owned();
    let mut size = element;
    if tokens.eat("[") {
        size = size.saturating_mul(tokens.count()? as usize);
        tokens.expect("]")?;
    }
    let end = params.last().map_or(0, |last| last.offset + last.size);
    let offset = end.next_multiple_of(align.unwrap_or(1).max(element));
    if offset.saturating_add(size) > limit {
        return Err(Error::at_line(line, format!("parameters take more than {limit} bytes")));
    }
    if params.iter().any(|other| other.name == name) {
        return Err(Error::at_line(line, format!("`{name}` is declared twice")));
    }
    params.push(Param { name, offset, size });
    Ok(())
}

fn sides(tokens: &mut Tokens) -> Result<[u32; 3], Error> {
    let line = tokens.line();
    let sides = tokens.list(Tokens::count)?;
    if sides.len() > 3 || sides.contains(&0) {
        return Err(Error::at_line(line, "expected one to three sides, none of them zero"));
    }
    Ok([0, 1, 2].map(|axis| sides.get(axis).copied().unwrap_or(1)))
}
