//! `print!`, and failures at run time: ordinary ops that append a record to a [`Log`].
//!
//! An atomic add reserves the record's words, and scatters fill them if they all fit. A block that
//! fails writes a record only if none before it in the grid has yet, so failures seldom fill a log;
//! and the earliest record always fits.

use std::fmt::Arguments;

use tile_ir::message::{Log, Message, Piece, Purpose};
use tile_ir::{
    AtomicOp, CompareOp, Diagnostic, Dtype, Mistake, OpKind, Ordering, Param, ParamId, ParamKind,
    Scalar, Shape, Type,
};

use super::message::{Draft, drafts};
use super::{Handle, Tracer, emit, with};
use crate::parts::{aligned, common_shape};
use crate::tile::constant;
use crate::{IntoTile, Tile, Tiles, arange, block_id, num_blocks, scalar, select};

/// `print!` in a kernel.
pub fn print(message: Arguments<'_>) {
    let drafts = drafts(message);
    logging(|| append(Purpose::Stdout, drafts, None));
}

/// `eprint!` in a kernel.
pub fn eprint(message: Arguments<'_>) {
    let drafts = drafts(message);
    logging(|| append(Purpose::Stderr, drafts, None));
}

/// Fails the launch and ends the block, if any lane of `holds` is false and not padding.
pub(super) fn fail_unless(holds: Tile<bool>, drafts: Vec<Draft>) {
    logging(|| {
        let shape = common_shape(&[holds.handle])?;
        let fails = (!holds).fill(false);
        if shape.is_empty() {
            return when(fails, || fail(shape, drafts, None));
        }
        when(fails.any(), || {
            let first = select(fails, positions(shape), usize::MAX).reduce_min();
            fail(shape, drafts, Some(first))
        })
    });
}

/// Fails the launch and ends the block.
pub(super) fn fail_here(drafts: Vec<Draft>) {
    logging(|| fail(Shape::SCALAR, drafts, None));
}

fn fail(shape: Shape, drafts: Vec<Draft>, lane: Option<Tile<usize>>) -> Option<()> {
    let rank = !block_position();
    let best = Words::of(Log::Failures)?.update(AtomicOp::Max, Log::LEAST_BLOCK, true, rank);
    when(best.compare(CompareOp::Lt, rank), || append(Purpose::Failure(shape), drafts, lane))?;
    with(|tracer| tracer.add(OpKind::Exit, &[], &[])).map(drop)
}

/// Runs `work`, which may write a log even where the user's code can write nothing.
fn logging(work: impl FnOnce() -> Option<()>) {
    let closures = with(|tracer| {
        let Some(owner) = tracer.scalar_closures.iter().find(|&&owner| owner != "`map`") else {
            return Some(std::mem::take(&mut tracer.scalar_closures));
        };
        let message = format!("the closure of {owner} cannot print, assert or panic at run time");
        let mistake = Diagnostic::new(Mistake::Misplaced, tracer.span(), message);
        tracer.report(mistake.help("do this to the tile before, or to the result after"))
    });
    if let Some(closures) = closures {
        work();
        with(|tracer| Some(std::mem::replace(&mut tracer.scalar_closures, closures)));
    }
}

/// Traces `arm` to run only if the scalar `condition` holds.
fn when(condition: Tile<bool>, arm: impl FnOnce() -> Option<()>) -> Option<()> {
    with(|tracer| Some(tracer.builder.open_region(&[])))?;
    arm();
    with(|tracer| {
        let then = tracer.builder.close_region(&[]);
        tracer.builder.open_region(&[]);
        let otherwise = tracer.builder.close_region(&[]);
        let condition = tracer.value(condition.handle)?;
        tracer.add(OpKind::If, &[condition], &[then, otherwise]).map(drop)
    })
}

/// Writes a record. Of each value that broadcasts to a failed condition, it has only `lane`.
fn append(purpose: Purpose, drafts: Vec<Draft>, lane: Option<Tile<usize>>) -> Option<()> {
    let chosen = match (purpose, lane) {
        (Purpose::Failure(shape), Some(lane)) => {
            Some((shape, positions(shape).compare(CompareOp::Eq, lane)))
        }
        _ => None,
    };
    let (mut pieces, mut fields) = (Vec::new(), Vec::new());
    for draft in drafts {
        pieces.push(match draft {
            Draft::Text(text) => Piece::Text(text),
            Draft::Value(parts, style) => {
                let (parts, own) = aligned(&parts)?;
                let dtype = with(|tracer| tracer.type_of(parts[0]))?.dtype;
                let only = chosen.filter(|&(shape, _)| shape.broadcast(own) == Some(shape));
                let ty = Type { dtype, shape: if only.is_some() { Shape::SCALAR } else { own } };
                fields.extend(parts.iter().map(|&part| (part, ty, only.map(|(_, mask)| mask))));
                Piece::Value { ty, fields: parts.len(), style }
            }
        });
    }
    let message = Message { purpose, span: with(|tracer| Some(tracer.span()))?, pieces };
    let (log, length) = (Words::of(message.log())?, message.words());
    let number = with(|tracer| Some(tracer.builder.sources_mut().add_message(message)))?;

    let start = log.update(AtomicOp::Add, Log::CURSOR, true, length) + Log::HEADER;
    let fits = (start + length).compare(CompareOp::Le, Tile::emit(OpKind::Extent(log.0, 0), &[]));
    let _ = log.update(AtomicOp::Add, Log::DROPPED, !fits, 1);
    let head = [scalar(number), block_position(), lane.unwrap_or_else(|| scalar(0))];
    for (at, word) in head.into_iter().enumerate() {
        log.write(start + at, fits, word);
    }
    let mut next = start + Log::RECORD_HEAD;
    for (field, ty, only) in fields {
        let mask = only.map_or(fits, |only| only & fits);
        for words in [bits(field, ty.dtype), Tile::<bool>::emit(OpKind::Valid, &[field]).cast()] {
            log.write(next + positions(ty.shape), mask, words);
            next += ty.shape.elements();
        }
    }
    Some(())
}

/// Each lane's row-major position.
fn positions(shape: Shape) -> Tile<usize> {
    if shape.is_empty() {
        return scalar(0);
    }
    Tile::emit(OpKind::Reshape(shape), &[arange(shape.elements()).handle])
}

fn block_position() -> Tile<usize> {
    block_id(0) + num_blocks(0) * (block_id(1) + num_blocks(1) * block_id(2))
}

/// The bits of each lane, with none left as padding.
fn bits(field: Handle, dtype: Dtype) -> Tile<usize> {
    let mut value = emit(OpKind::Fill, &[field, constant(Scalar::from_bits(dtype, 0))]);
    if dtype.is_float() {
        value = emit(OpKind::Bitcast(dtype.unsigned()), &[value]);
    }
    Tile::emit(OpKind::Cast(Dtype::U64), &[value])
}

/// The parameter of a log. The launch makes it contiguous, and longer than its header.
#[derive(Clone, Copy)]
struct Words(ParamId);

impl Words {
    /// Declares it on first use, which is after all of the user's.
    fn of(log: Log) -> Option<Words> {
        with(|Tracer { builder, .. }| {
            let known = builder.kernel().params().find(|(_, param)| param.name == log.name());
            let known = known.map(|(id, _)| id);
            let kind = ParamKind::Tensor { rank: 1, writable: true };
            let param = Param { name: log.name().into(), dtype: Dtype::U64, kind };
            Some(Words(known.unwrap_or_else(|| builder.param(param))))
        })
    }

    fn update(
        self,
        op: AtomicOp,
        header_word: usize,
        mask: impl IntoTile<bool>,
        value: impl IntoTile<usize>,
    ) -> Tile<usize> {
        let offset = scalar(header_word as i64);
        let operands = [mask.into_tile().handle, offset.handle, value.into_tile().handle];
        Tile::emit(OpKind::Atomic(self.0, op, Ordering::Relaxed), &operands)
    }

    fn write(self, index: Tile<usize>, mask: Tile<bool>, words: Tile<usize>) {
        let operands = [mask.handle, index.cast::<i64>().handle, words.handle];
        with(|tracer| {
            let operands = tracer.values(&operands)?;
            tracer.add(OpKind::Scatter(self.0), &operands, &[])
        });
    }
}
