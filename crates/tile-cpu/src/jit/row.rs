//! The blocks of vector code that do one row of a sweep.

use rustc_hash::FxHashMap;
use tile_ir::{Dtype, OpKind, ReduceOp};

use super::Compiler;
use super::access::{Span, Track};
use super::allocate::pressure;
use super::builder::{Builder, Bundle, Instruction, MOST_COPIES};
use super::isa::Op;
use crate::kernels::{LINE, Meaning};
use crate::plan::{Reduction, Reg, Role, Sweep};

/// Longer code gains nothing from more vectors in step, and would crowd the instruction cache.
const LONGEST_BLOCK: usize = 1024;

/// Shorter rows have too many parts of lines to pass the caches by.
pub const STREAMED_ROW: usize = 256;

pub type Block = Vec<Instruction>;

/// What the rows of a sweep touch.
pub struct Tracks<'a> {
    pub sweep: &'a Sweep,
    /// One for each port.
    pub ports: Vec<Track>,
    pub prefetched: Vec<Track>,
    /// The lanes of a unit, and the most units.
    pub unit: usize,
    pub units: usize,
}

impl Tracks<'_> {
    /// The reduction, if it is along the rows, so that its totals can stay in registers.
    fn fold(&self) -> Option<&Reduction> {
        self.sweep.reduction.as_ref().filter(|_| self.ports[self.ports.len() - 1].is_repeated())
    }

    fn port(&self, operand: Reg) -> Option<(&Track, Role)> {
        let index = self.sweep.ports.iter().position(|port| port.cursor == operand)?;
        Some((&self.ports[index], self.sweep.ports[index].role))
    }
}

pub struct Row {
    /// The vectors that last through the row.
    pub totals: u8,
    pub begin: Block,
    /// Does `units` of them.
    pub whole: Block,
    pub units: usize,
    /// The same, with its last port's stores passing the caches by.
    pub streaming: Option<Block>,
    /// Does as many lanes as [`Op::Tail`] has if it is `masked`, and else one unit.
    pub rest: Block,
    pub masked: bool,
    pub end: Block,
}

impl Compiler<'_> {
    pub(super) fn row(&self, tracks: &Tracks) -> Option<Row> {
        let (sizes, unit) = (self.isa.sizes(), tracks.unit);
        let (least, is_plain) = (unit.div_ceil(sizes.lanes), |track: &Track| {
            track.is_adjacent() || track.is_repeated()
        });
        let masked = (sizes.has_tails && tracks.ports.iter().all(is_plain))
            .then(|| self.block(tracks, 1, Span::Tail, false))
            .flatten();
        let (masked, rest) = match masked {
            Some(block) => (true, block),
            None => (false, self.block(tracks, least, Span::First(unit), false)?),
        };

        let parts = tracks.fold().map_or(0, |fold| 1 + usize::from(fold.dtype.size() == 8));
        let (each, length) = (pressure(&rest).div_ceil(least) + parts, rest.len() / least);
        let fits = |&copies: &usize| {
            copies * each < sizes.vectors.into()
                && copies * length <= LONGEST_BLOCK
                && copies * sizes.lanes <= unit * tracks.units
        };
        let copies = [MOST_COPIES, 2].into_iter().find(fits).unwrap_or(1).max(least);
        let (span, units) = (Span::First(copies * sizes.lanes), copies * sizes.lanes / unit);
        let can_stream = tracks.sweep.streams.is_some()
            && tracks.units >= STREAMED_ROW
            && tracks.ports[tracks.ports.len() - 1].is_adjacent();
        let [begin, end] = [start_totals, finish_totals].map(|emit| {
            let builder = Builder::new(&*self.isa, copies);
            tracks.fold().into_iter().for_each(|fold| emit(&builder, tracks, fold));
            builder.finish()
        });
        Some(Row {
            totals: (copies * parts) as u8,
            begin: begin?,
            whole: self.block(tracks, copies, span, false)?,
            units,
            streaming: can_stream.then(|| self.block(tracks, copies, span, true)).flatten(),
            rest,
            masked,
            end: end?,
        })
    }

    fn block(&self, tracks: &Tracks, copies: usize, span: Span, streams: bool) -> Option<Block> {
        let (builder, sweep) = (Builder::new(&*self.isa, copies), tracks.sweep);
        let mut values: FxHashMap<Reg, Bundle> = FxHashMap::default();
        for splat in &sweep.splats {
            values.insert(splat.operand, self.splat(&builder, splat.value, splat.size == 8));
        }
        let read = |values: &FxHashMap<Reg, Bundle>, operand: Reg| {
            values.get(&operand).copied().unwrap_or_else(|| {
                builder.load(tracks.port(operand).expect("it is a port").0, span, false)
            })
        };
        for call in &sweep.calls {
            let ([result, operands @ ..], meaning) = (call.operands, call.kernel.meaning);
            let value = match (meaning, tracks.port(operands[0])) {
                (Meaning::Op(OpKind::Cast(_), Dtype::F16), Some((track, Role::Read))) => {
                    builder.load(track, span, true)
                }
                (Meaning::Gather(size), _) => {
                    let tensor =
                        sweep.splats.iter().find(|splat| splat.operand == operands[2])?.value;
                    builder.gather(
                        tensor,
                        size,
                        span,
                        read(&values, operands[0]),
                        read(&values, operands[1]),
                    )
                }
                _ => builder.apply(meaning, |index| read(&values, operands[index])),
            };
            if let Some((track, _)) = tracks.port(result) {
                let streams = streams && result == sweep.ports[sweep.ports.len() - 1].cursor;
                let half = matches!(meaning, Meaning::Op(OpKind::Cast(Dtype::F16), _));
                let lanes = if half { read(&values, operands[0]) } else { builder.number(value) };
                builder.store(track, span, half, streams, lanes);
            }
            values.insert(result, value);
        }
        if let Some(reduction) = &sweep.reduction {
            accumulate(
                &builder,
                tracks,
                reduction,
                span,
                builder.number(read(&values, reduction.source)),
            );
        }
        for track in &tracks.prefetched {
            let bytes = copies * builder.sizes().lanes * track.step as usize;
            (0..bytes)
                .step_by(LINE)
                .for_each(|at| _ = builder.leaf(Op::Prefetch(track.place(at as i32)), false));
        }
        builder.finish()
    }
}

fn totals(builder: &Builder, wide: bool) -> Bundle {
    builder.bundle(wide, |part| builder.leaf(Op::Total(part as u8), wide))
}

fn set_totals(builder: &Builder, x: Bundle) {
    (0..builder.parts(x.wide))
        .for_each(|part| _ = builder.op(Op::SetTotal(part as u8), &[x.part(part)]));
}

fn start_totals(builder: &Builder, _: &Tracks, fold: &Reduction) {
    set_totals(builder, builder.constant(fold.identity, fold.dtype.size() == 8));
}

fn accumulate(builder: &Builder, tracks: &Tracks, reduction: &Reduction, span: Span, x: Bundle) {
    let identity = builder.constant(reduction.identity, x.wide);
    // A least or a greatest total is never NaN, so its operands need not be.
    let mut x = match reduction.op {
        ReduceOp::Min if reduction.dtype.is_float() => builder.op(Op::Lesser, &[x, identity]),
        ReduceOp::Max if reduction.dtype.is_float() => builder.op(Op::Greater, &[x, identity]),
        _ => x,
    };
    if tracks.fold().is_none() {
        let track = &tracks.ports[tracks.ports.len() - 1];
        return builder.store(
            track,
            span,
            false,
            false,
            combine(builder, reduction, builder.load(track, span, false), x),
        );
    }
    if !builder.is_whole(span) {
        x = builder.select(builder.span_mask(span, x.wide), x, identity);
    }
    set_totals(builder, combine(builder, reduction, totals(builder, x.wide), x));
}

fn finish_totals(builder: &Builder, tracks: &Tracks, fold: &Reduction) {
    let totals = totals(builder, fold.dtype.size() == 8);
    let mut parts: Vec<Bundle> =
        (0..builder.parts(totals.wide)).map(|part| totals.part(part)).collect();
    while parts.len() > 1 {
        parts = parts.chunks(2).map(|pair| combine(builder, fold, pair[0], pair[1])).collect();
    }
    let (mut total, mut bytes) = (parts[0], 2 * builder.sizes().lanes);
    while bytes >= fold.dtype.size().max(4) {
        total = combine(builder, fold, total, builder.op(Op::Swap(bytes as u8), &[total]));
        bytes /= 2;
    }
    builder.store(&tracks.ports[tracks.ports.len() - 1], Span::First(1), false, false, total);
}

fn combine(builder: &Builder, reduction: &Reduction, x: Bundle, y: Bundle) -> Bundle {
    match reduction.op {
        ReduceOp::Min if reduction.dtype.is_float() => builder.op(Op::Least, &[x, y]),
        ReduceOp::Max if reduction.dtype.is_float() => builder.op(Op::Greatest, &[x, y]),
        op => builder.binary(op.combiner(), reduction.dtype, x, y),
    }
}
