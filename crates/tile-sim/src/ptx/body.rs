//! Parses the body of an entry into a flat list of statements and a tree of scopes.

use super::lexer::{self, Tokens};
use super::{Entry, Loc, Operand, Scope, Statement};
use crate::Error;
use crate::number::Type;
use crate::program::Pc;

/// Reads from just after the opening brace to just after the closing one, which becomes a `ret`.
pub(super) fn parse<'a>(tokens: &mut Tokens<'a>, entry: &mut Entry<'a>) -> Result<(), Error> {
    entry.scopes.push(Scope::default());
    let (mut scope, mut loc) = (0, None);
    loop {
        let line = tokens.line();
        let mut statement =
            Statement { line, loc, scope, guard: None, opcode: "ret", operands: Vec::new() };
        if tokens.eat("{") {
            entry.scopes.push(Scope { parent: Some(scope), ..Scope::default() });
            scope = entry.scopes.len() - 1;
        } else if tokens.eat("}") {
            let Some(parent) = entry.scopes[scope].parent else {
                entry.statements.push(statement);
                return Ok(());
            };
            scope = parent;
        } else if tokens.eat(".reg") {
            registers(tokens, &mut entry.scopes[scope])?;
        } else if tokens.eat(".loc") {
            loc = Some(position(tokens, line)?);
        } else if tokens.eat(".pragma") {
            tokens.list(Tokens::string)?;
            tokens.expect(";")?;
        } else if let Some(label) = label_or_instruction(tokens, &mut statement)? {
            if tokens.eat(".branchtargets") {
                entry.scopes[scope].tables.insert(label, tokens.list(Tokens::name)?);
                tokens.expect(";")?;
            } else if entry.scopes[scope]
                .labels
                .insert(label, entry.statements.len() as Pc)
                .is_some()
            {
                return Err(Error::at_line(line, format!("label `{label}` is defined twice")));
            }
        } else {
            entry.statements.push(statement);
        }
    }
}

fn registers<'a>(tokens: &mut Tokens<'a>, scope: &mut Scope<'a>) -> Result<(), Error> {
    let ty = tokens.take("a register type", |token| {
        Type::parse(token.strip_prefix('.')?).filter(|&ty| ty != Type::BF16)
    })?;
    tokens.list(|tokens| {
        let (line, name) = (tokens.line(), tokens.name()?);
        let repeated = if tokens.eat("<") {
            let count = tokens.count()?;
            tokens.expect(">")?;
            scope.numbered.insert(name, (ty, count)).is_some()
        } else {
            scope.register(name).is_some() || scope.registers.insert(name, ty).is_some()
        };
        if repeated {
            return Err(Error::at_line(line, format!("register `{name}` is declared twice")));
        }
        Ok(())
    })?;
    tokens.expect(";")
}

fn position(tokens: &mut Tokens, ptx_line: u32) -> Result<Loc, Error> {
    let (file, line, column) = (tokens.count()?, tokens.count()?, tokens.count()?);
    if tokens.eat(",") {
        tokens.expect("function_name")?;
        tokens.skip_past("inlined_at")?;
        (0..3).try_for_each(|_| tokens.count().map(drop))?;
    }
    Ok(Loc { ptx_line, file, line, column })
}

/// Gives the label, or else fills in `statement`.
fn label_or_instruction<'a>(
    tokens: &mut Tokens<'a>,
    statement: &mut Statement<'a>,
) -> Result<Option<&'a str>, Error> {
    if tokens.eat("@") {
        let negated = tokens.eat("!");
        statement.guard = Some((tokens.name()?, negated));
    }
    let word = tokens.take("an instruction", |token| lexer::is_name(token).then_some(token))?;
    if statement.guard.is_none() && tokens.eat(":") {
        return Ok(Some(word));
    }
    statement.opcode = word;
    if tokens.peek() != ";" {
        statement.operands = tokens.list(operand)?;
    }
    tokens.expect(";")?;
    Ok(None)
}

fn operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>, Error> {
    if tokens.eat("{") {
        return elements(tokens).map(Operand::Vector);
    }
    if tokens.eat("!") {
        return tokens.name().map(Operand::Not);
    }
    if tokens.eat("[") {
        let base = tokens.name()?;
        let offset = match tokens.eat("+").then(|| number(tokens)).transpose()? {
            None => 0,
            Some(Operand::Integer(offset)) => offset,
            Some(_) => return Err(Error::at_line(tokens.line(), "an offset must be an integer")),
        };
        let mut address = Operand::Address(base, offset);
        if tokens.eat(",") {
            tokens.expect("{")?;
            address = Operand::Tensor(Box::new(address), elements(tokens)?);
        }
        tokens.expect("]")?;
        return Ok(address);
    }
    match scalar(tokens)? {
        Operand::Name(value) if tokens.eat("|") => Ok(Operand::Pair(value, tokens.name()?)),
        other => Ok(other),
    }
}

/// Reads from just after an opening brace.
fn elements<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Operand<'a>>, Error> {
    let elements = tokens.list(scalar)?;
    tokens.expect("}")?;
    Ok(elements)
}

pub(super) fn scalar<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>, Error> {
    let token = tokens.peek();
    if lexer::is_name(token) {
        return Ok(Operand::Name(tokens.advance()));
    }
    let ty = match token.get(..2) {
        Some("0f" | "0F") => Type::F32,
        Some("0d" | "0D") => Type::F64,
        _ => return number(tokens),
    };
    tokens.take("8 hexadecimal digits after 0f, or 16 after 0d", |_| {
        let bits = u64::from_str_radix(&token[2..], 16).ok()?;
        (token.len() == 2 + 2 * ty.bytes()).then_some(Operand::Float(ty, bits))
    })
}

/// An integer, or a decimal fraction, which is an f64.
fn number<'a>(tokens: &mut Tokens) -> Result<Operand<'a>, Error> {
    let negative = tokens.eat("-");
    if tokens.peek().contains('.') {
        let value: f64 = tokens.take("an operand", |token| token.parse().ok())?;
        return Ok(Operand::Float(Type::F64, if negative { -value } else { value }.to_bits()));
    }
    let magnitude = tokens.take("an operand", lexer::integer)?;
    Ok(Operand::Integer(if negative { magnitude.wrapping_neg() } else { magnitude }))
}
