//! Reads what comes before a kernel's ops: its name, parameters, launch facts and sources.

use super::tokens::{Parsed, Tokens};
use crate::facts::{IntFacts, TensorAxis, TensorFacts};
use crate::{Builder, Kernel, MAX_RANK, Param, ParamId, ParamKind, Source};

pub(super) fn parse(tokens: &mut Tokens<'_>) -> Parsed<Builder> {
    tokens.expect("kernel")?;
    let mut builder = Builder::new(tokens.name()?);
    while tokens.eat("param") {
        let id = builder.param(param(tokens)?);
        tensor_facts(tokens, &mut builder.facts_mut().tensors[id.index()])?;
        if tokens.eat("like") {
            builder.facts_mut().tensors[id.index()].equal_extents =
                equal_extents(tokens, builder.kernel(), id)?;
        }
        builder.facts_mut().tensors[id.index()].is_next_field = tokens.eat("next");
    }
    let facts = builder.facts_mut();
    if tokens.eat("grid") {
        axis_facts(tokens, &mut facts.grid)?;
    }
    if tokens.eat("blocks") {
        facts.blocks = int_facts(tokens, facts.blocks)?;
    }
    while tokens.eat("source") {
        let at = tokens.offset();
        let (file, first_line) = (tokens.name()?.into(), tokens.number()?);
        let source = Source { file, first_line, text: tokens.name()?.into() };
        let known = builder.kernel().sources().sources().len();
        if builder.sources_mut().add_source(&source).index() < known {
            return Err(tokens.error_at(at, "this source is listed twice"));
        }
    }
    Ok(builder)
}

fn param(tokens: &mut Tokens<'_>) -> Parsed<Param> {
    let name = tokens.name()?;
    tokens.expect(":")?;
    let writable = tokens.eat("mut");
    if !writable && tokens.peek() != "tensor" {
        return Ok(Param { name, dtype: tokens.dtype()?, kind: ParamKind::Scalar });
    }
    tokens.expect("tensor")?;
    tokens.expect("<")?;
    let dtype = tokens.dtype()?;
    tokens.expect(",")?;
    let rank = tokens.take(&format!("a rank of at most {MAX_RANK}"), |token| {
        token.parse().ok().filter(|&rank| rank <= MAX_RANK)
    })?;
    tokens.expect(">")?;
    Ok(Param { name, dtype, kind: ParamKind::Tensor { rank, writable } })
}

fn tensor_facts(tokens: &mut Tokens<'_>, facts: &mut TensorFacts) -> Parsed<()> {
    if tokens.eat("align") {
        facts.alignment = tokens.take("a power of two", |token| {
            token.parse().ok().filter(|bytes: &usize| bytes.is_power_of_two())
        })?;
    }
    if tokens.eat("extents") {
        axis_facts(tokens, &mut facts.extents)?;
    }
    if tokens.eat("strides") {
        axis_facts(tokens, &mut facts.strides)?;
    }
    Ok(())
}

/// `[_, x 0]`: for each axis of `tensor`, perhaps one that comes before it.
fn equal_extents(
    tokens: &mut Tokens<'_>,
    kernel: &Kernel,
    tensor: ParamId,
) -> Parsed<Vec<Option<TensorAxis>>> {
    let at = tokens.offset();
    let listed = tokens.list(|tokens| {
        Ok(if tokens.eat("_") { None } else { Some((tokens.param(kernel)?, tokens.number()?)) })
    })?;
    let is_earlier = |(own, equal): (usize, &Option<TensorAxis>)| {
        equal.is_none_or(|(other, axis)| {
            axis < kernel[other].rank() && (other, axis) < (tensor, own)
        })
    };
    if listed.len() == kernel[tensor].rank() && listed.iter().enumerate().all(is_earlier) {
        return Ok(listed);
    }
    Err(tokens.error_at(at, "expected `_` or an earlier axis for each axis"))
}

/// A list with an entry for each of `facts`, which start out equal and unknown.
fn axis_facts(tokens: &mut Tokens<'_>, facts: &mut [IntFacts]) -> Parsed<()> {
    let (at, unknown) = (tokens.offset(), facts.first().copied().unwrap_or(IntFacts::exactly(0)));
    let listed = tokens.list(|tokens| int_facts(tokens, unknown))?;
    if listed.len() != facts.len() {
        return Err(tokens.error_at(at, format!("expected {} entries", facts.len())));
    }
    facts.copy_from_slice(&listed);
    Ok(())
}

/// `_`, `7` or `0..=99`, then perhaps `by 16`.
fn int_facts(tokens: &mut Tokens<'_>, unknown: IntFacts) -> Parsed<IntFacts> {
    let bound = |tokens: &mut Tokens<'_>, least: i128| {
        tokens.take(&format!("an integer from {least} to {}", u64::MAX), |token| {
            token.parse().ok().filter(|bound| (least..=u64::MAX.into()).contains(bound))
        })
    };
    let bounds = if tokens.eat("_") {
        unknown
    } else {
        let min = bound(tokens, i64::MIN.into())?;
        IntFacts::between(min, if tokens.eat("..=") { bound(tokens, min)? } else { min })
    };
    Ok(if tokens.eat("by") { bounds.multiple_of(tokens.number()?) } else { bounds })
}
