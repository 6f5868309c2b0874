//! The blocks of vector code that do one row of a sweep.

use rustc_hash::FxHashMap;
use tile_ir::{Dtype, OpKind, ReduceOp};

use super::Compiler;
use super::access::{Span, Track};
use super::allocate::pressure;
use super::builder::{Builder, Bundle, Instruction, MOST_COPIES};
use super::isa::{Kind, Op, Test};
use super::runs::{Guess, Runs};
use crate::kernels::Meaning;
use crate::plan::{Call, Port, Reduction, Reg, Role, Splat, Sweep};

/// Longer code gains nothing from more vectors in step, and would crowd the instruction cache.
const LONGEST_BLOCK: usize = 1024;

/// A long chain of ops waits on itself, and gains more from vectors in step than a few spills cost.
const INSTRUCTIONS_PER_SPILL: usize = 4;

/// Shorter rows have too many parts of lines to pass the caches by.
pub const STREAMED_ROW: usize = 256;

/// How many bytes further a run is fetched. A sweep may follow more runs than the processor can.
pub const RUN_AHEAD: usize = 640;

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
    /// Whether several rows go into each total of a reduction.
    pub rows_share_totals: bool,
}

impl Tracks<'_> {
    /// The reduction, if it is along the rows, so that its totals can stay in registers.
    fn fold(&self) -> Option<&Reduction> {
        self.sweep.reduction.as_ref().filter(|_| self.ports[self.ports.len() - 1].is_repeated())
    }

    pub fn port(&self, operand: Reg) -> Option<(&Track, Role)> {
        let index = self.sweep.ports.iter().position(|port| port.cursor == operand)?;
        Some((&self.ports[index], self.sweep.ports[index].role))
    }
}

pub struct Row {
    /// The vectors that last through the row.
    pub totals: u8,
    pub begin: Block,
    /// Does `units` of them. If it has a jump and does not take it, the row is done.
    pub whole: Block,
    pub units: usize,
    /// The same, with its last port's stores passing the caches by.
    pub streaming: Option<Block>,
    /// A check that jumps if the indices are as guessed, and then the same as `whole`.
    pub in_runs: Option<[Block; 2]>,
    /// Does as many lanes as [`Op::Tail`] has if it is `masked`, and else one unit.
    pub rest: Block,
    pub masked: bool,
    pub end: Block,
}

#[derive(Clone, Copy)]
enum Way<'a> {
    Plain,
    Streaming,
    /// It ends with a jump that is taken if the search has found nothing.
    Searching,
    InRuns(&'a Runs),
}

impl Compiler<'_> {
    pub(super) fn row(&self, tracks: &Tracks, runs: Option<&Runs>) -> Option<Row> {
        let (sizes, unit) = (self.isa.sizes(), tracks.unit);
        let least = unit.div_ceil(sizes.lanes);
        // A repeated store keeps a vector's last lane, which may be past the row's end.
        let is_plain = |(track, port): (&Track, &Port)| {
            track.is_adjacent() || (track.is_repeated() && port.role != Role::Write)
        };
        let masked = (sizes.has_tails
            && unit == 1
            && tracks.ports.iter().zip(&tracks.sweep.ports).all(is_plain))
        .then(|| self.block(tracks, 1, Span::Tail, Way::Plain))
        .flatten();
        let (masked, rest) = match masked {
            Some(block) => (true, block),
            None => (false, self.block(tracks, least, Span::First(unit), Way::Plain)?),
        };

        let parts = tracks.fold().map_or(0, |fold| 1 + usize::from(fold.dtype.size() == 8));
        let (each, length) = (pressure(&rest).div_ceil(least) + parts, rest.len() / least);
        // A wider block would find fewer runs whole.
        let spills = if runs.is_some() { 0 } else { length / INSTRUCTIONS_PER_SPILL };
        let fits = |&copies: &usize| {
            copies * each < usize::from(sizes.vectors) + spills
                && copies * length <= LONGEST_BLOCK
                && copies * sizes.lanes <= unit * tracks.units
        };
        let copies = [MOST_COPIES, 2].into_iter().find(fits).unwrap_or(1).max(least);
        let (span, units) = (Span::First(copies * sizes.lanes), copies * sizes.lanes / unit);
        let can_stream = tracks.sweep.streams.is_some()
            && tracks.units >= STREAMED_ROW
            && tracks.ports[tracks.ports.len() - 1].is_adjacent();
        let searches = runs.is_none() && tracks.fold().is_some_and(|fold| fold.is_search);
        let [begin, end] = [start_totals, finish_totals].map(|emit| {
            let builder = Builder::new(&*self.isa, copies);
            tracks.fold().into_iter().for_each(|fold| emit(&builder, tracks, fold));
            builder.finish()
        });
        Some(Row {
            totals: (copies * parts) as u8,
            begin: begin?,
            whole: self.block(
                tracks,
                copies,
                span,
                if searches { Way::Searching } else { Way::Plain },
            )?,
            units,
            streaming: can_stream
                .then(|| self.block(tracks, copies, span, Way::Streaming))
                .flatten(),
            in_runs: runs.and_then(|runs| {
                Some([
                    self.check(runs, copies)?,
                    self.block(tracks, copies, span, Way::InRuns(runs))?,
                ])
            }),
            rest,
            masked,
            end: end?,
        })
    }

    fn check(&self, runs: &Runs, copies: usize) -> Option<Block> {
        let (builder, lanes) = (Builder::new(&*self.isa, copies), self.isa.sizes().lanes);
        let numbers = |part| {
            Op::Numbers(std::array::from_fn(|at| {
                if at % 2 == 0 { ((part * lanes + at) / 2) as u8 } else { 0 }
            }))
        };
        let rising = builder.bundle(true, |part| builder.leaf(numbers(part), true));
        let differences = runs.sources.iter().map(|source| {
            let (x, first) = (
                builder.load(&source.track, Span::First(copies * lanes), false),
                builder.leaf(Op::Splat(source.line.first), true),
            );
            let x = if x.wide {
                x
            } else {
                builder.widen(if source.is_signed { Kind::Signed } else { Kind::Unsigned }, x)
            };
            builder.op(
                Op::Xor,
                &[x, if source.line.rises { builder.op(Op::Add, &[first, rising]) } else { first }],
            )
        });
        jump_if_all(&builder, differences.reduce(|x, y| builder.op(Op::Or, &[x, y]))?, Op::Or, 0);
        builder.finish()
    }

    fn block(&self, tracks: &Tracks, copies: usize, span: Span, way: Way) -> Option<Block> {
        let (builder, sweep) = (Builder::new(&*self.isa, copies), tracks.sweep);
        let splat = |it: &Splat| (it.operand, self.splat(&builder, it.value, it.size == 8));
        let values = sweep.splats.iter().map(splat).collect();
        let mut body = Body { builder: &builder, tracks, span, way, values };
        sweep.calls.iter().enumerate().for_each(|(index, call)| body.call(index, call));
        tracks.prefetched.iter().for_each(|track| builder.prefetch(track, 0));
        if let Some(reduction) = &sweep.reduction {
            let terms = builder.number(body.read(reduction.source));
            accumulate(&builder, tracks, reduction, span, terms);
            if let Way::Searching = way {
                jump_if_all(&builder, terms, Op::And, reduction.identity);
            }
        }
        builder.finish()
    }
}

/// The calls of a sweep, being made into a block.
struct Body<'a> {
    builder: &'a Builder<'a>,
    tracks: &'a Tracks<'a>,
    span: Span,
    way: Way<'a>,
    values: FxHashMap<Reg, Bundle>,
}

impl Body<'_> {
    fn read(&self, operand: Reg) -> Bundle {
        let load = || {
            self.builder.load(self.tracks.port(operand).expect("it is a port").0, self.span, false)
        };
        self.values.get(&operand).copied().unwrap_or_else(load)
    }

    fn call(&mut self, index: usize, call: &Call) {
        let (builder, [result, x, ..]) = (self.builder, call.operands);
        let value = self.guess(index, x).unwrap_or_else(|| self.compute(call));
        if let Some((track, _)) = self.tracks.port(result) {
            let is_last = self.tracks.sweep.ports.last().is_some_and(|port| port.cursor == result);
            let half = matches!(call.kernel.meaning, Meaning::Op(OpKind::Cast(Dtype::F16), _));
            let lanes = if half { self.read(x) } else { builder.number(value) };
            builder.store(
                track,
                self.span,
                half,
                is_last && matches!(self.way, Way::Streaming),
                lanes,
            );
        }
        self.values.insert(result, value);
    }

    fn compute(&self, call: &Call) -> Bundle {
        let (builder, [_, operands @ ..]) = (self.builder, call.operands);
        match (call.kernel.meaning, self.tracks.port(operands[0])) {
            (Meaning::Op(OpKind::Cast(_), Dtype::F16), Some((track, Role::Read))) => {
                builder.load(track, self.span, true)
            }
            (Meaning::Gather(size), _) => {
                let tensor =
                    self.tracks.sweep.splats.iter().find(|splat| splat.operand == operands[2]);
                let tensor = tensor.expect("a tensor's address is a scalar").value;
                builder.gather(
                    tensor,
                    size,
                    self.span,
                    self.read(operands[0]),
                    self.read(operands[1]),
                )
            }
            (meaning, _) => builder.apply(meaning, |index| self.read(operands[index])),
        }
    }

    /// What a call is in a run, if that is simpler. A gather's first operand is its `mask`.
    fn guess(&self, index: usize, mask: Reg) -> Option<Bundle> {
        let (Way::InRuns(runs), builder) = (self.way, self.builder) else { return None };
        match runs.guesses.get(&index)? {
            &Guess::Mask(holds) => Some(builder.lanes(if holds { u16::MAX } else { 0 }, true)),
            Guess::Load(track) => {
                builder.prefetch(track, RUN_AHEAD);
                match self.read(mask) {
                    mask if mask == builder.lanes(u16::MAX, true) => {
                        Some(builder.load(track, self.span, false))
                    }
                    mask => builder.load_where(track, mask),
                }
            }
        }
    }
}

/// Ends a block with a jump that is taken if every lane has these `bits`, which `join` keeps only then.
fn jump_if_all(builder: &Builder, x: Bundle, join: Op, bits: u64) {
    let parts = (1..builder.parts(x.wide)).map(|part| x.part(part));
    let all = parts.fold(x.part(0), |all, part| builder.op(join, &[all, part]));
    let differs = builder.test(Op::Compare(Test::Unequal), all, builder.constant(bits, x.wide));
    builder.op(Op::JumpIfNone, &[differs]);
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
    let track = &tracks.ports[tracks.ports.len() - 1];
    if tracks.rows_share_totals {
        total = combine(builder, fold, total, builder.load(track, Span::First(1), false));
    }
    builder.store(track, Span::First(1), false, false, total);
}

fn combine(builder: &Builder, reduction: &Reduction, x: Bundle, y: Bundle) -> Bundle {
    match reduction.op {
        ReduceOp::Min if reduction.dtype.is_float() => builder.op(Op::Least, &[x, y]),
        ReduceOp::Max if reduction.dtype.is_float() => builder.op(Op::Greatest, &[x, y]),
        op => builder.binary(op.combiner(), reduction.dtype, x, y),
    }
}
