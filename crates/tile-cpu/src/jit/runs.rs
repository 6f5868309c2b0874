//! Guesses that a sweep's indices come in *runs*, as those of a list of cells or of a band do: each is
//! either the same along the run or rises by one, and all are in bounds.
//!
//! Then the work on indices is scalar, and done once for the run, and each gather is a plain load. The
//! scalars also tell for how many lanes the guesses about comparisons hold. What the indices really are
//! is checked for every vector, and one that breaks its run takes the general code.

use rustc_hash::{FxHashMap, FxHashSet};
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind};

use super::Compiler;
use super::access::Track;
use super::elementwise::integer_test;
use super::isa::{COLUMN, LEFT, Test, Word, WordOp};
use super::row::Tracks;
use crate::kernels::Meaning;
use crate::plan::{Call, Reg, Role};

/// A 64-bit integer along a run.
#[derive(Clone, Copy)]
pub struct Line {
    pub first: Word,
    pub rises: bool,
}

/// Indices in memory, which are widened to 64 bits.
pub struct Source {
    pub track: Track,
    pub is_signed: bool,
    pub line: Line,
}

/// What a call is in a run.
#[derive(Clone)]
pub enum Guess {
    Mask(bool),
    /// A gather of these adjacent elements.
    Load(Track),
}

#[derive(Default)]
pub struct Runs {
    pub sources: Vec<Source>,
    /// Work out the rest from the sources' first lanes, and cut `room` down to the lanes that it holds for.
    pub steps: Vec<(WordOp, Word, [Word; 3])>,
    /// By the place of the call.
    pub guesses: FxHashMap<usize, Guess>,
}

#[derive(Clone, Copy)]
enum Value {
    Line(Line),
    Mask(bool),
}

impl Compiler<'_> {
    /// The guesses for a sweep, if they turn any gather into a load.
    pub(super) fn runs(&mut self, tracks: &Tracks, room: Word) -> Option<Runs> {
        let calls = &tracks.sweep.calls;
        let (steering, level) = roles(calls);
        let splats = tracks.sweep.splats.iter().filter(|splat| splat.size == 8);
        let values = splats
            .map(|it| (it.operand, Value::Line(Line { first: self.word(it.value), rises: false })))
            .collect();
        let mut guesser =
            Guesser { compiler: self, tracks, room, level, values, runs: Runs::default() };
        guesser.runs.steps.push((WordOp::Copy, room, [LEFT; 3]));
        for (index, call) in calls.iter().enumerate() {
            let value = steering[index].then(|| guesser.call(index, call)).flatten();
            if let Some(Value::Mask(mask)) = value {
                guesser.runs.guesses.insert(index, Guess::Mask(mask));
            }
            guesser.values.remove(&call.operands[0]);
            guesser.values.extend(value.map(|value| (call.operands[0], value)));
        }
        let loads = guesser.runs.guesses.values().any(|guess| matches!(guess, Guess::Load(_)));
        (loads && tracks.unit == 1 && !guesser.runs.sources.is_empty()).then_some(guesser.runs)
    }
}

/// Which calls are gathers or lead to one, and the ports whose indices are multiplied on the way.
fn roles(calls: &[Call]) -> (Vec<bool>, FxHashSet<Reg>) {
    let (mut steering, mut wanted, mut level) =
        (vec![false; calls.len()], FxHashSet::default(), FxHashSet::default());
    for (index, call) in calls.iter().enumerate().rev() {
        let ([result, operands @ ..], meaning) = (call.operands, call.kernel.meaning);
        let is_multiplied = level.remove(&result)
            || matches!(meaning, Meaning::Op(OpKind::Binary(BinaryOp::Mul), _));
        steering[index] = wanted.remove(&result) || matches!(meaning, Meaning::Gather(_));
        if steering[index] {
            wanted.extend(operands);
            let is_index = matches!(meaning, Meaning::Op(_, dtype) if dtype.is_int());
            level.extend(operands.into_iter().filter(|_| is_multiplied && is_index));
        }
    }
    (steering, level)
}

struct Guesser<'a, 'p> {
    compiler: &'a mut Compiler<'p>,
    tracks: &'a Tracks<'a>,
    room: Word,
    level: FxHashSet<Reg>,
    values: FxHashMap<Reg, Value>,
    runs: Runs,
}

impl Guesser<'_, '_> {
    fn call(&mut self, index: usize, call: &Call) -> Option<Value> {
        let [_, x, y, z] = call.operands;
        let (kind, dtype) = match call.kernel.meaning {
            Meaning::Op(kind, dtype) if !dtype.is_float() => (kind, dtype),
            Meaning::Gather(size) => return self.gather(index, size, y, z).and(None),
            _ => return None,
        };
        let mask = |operand| match self.values.get(&operand) {
            Some(&Value::Mask(mask)) => Some(mask),
            _ => None,
        };
        match kind {
            OpKind::Binary(BinaryOp::And) if dtype == Dtype::Bool => {
                Some(Value::Mask(mask(x)? & mask(y)?))
            }
            OpKind::Cast(Dtype::U64 | Dtype::I64)
                if dtype.size() == 4 || !dtype.is_signed_int() =>
            {
                self.source(x, dtype.is_signed_int()).map(Value::Line)
            }
            _ if dtype.size() != 8 => None,
            OpKind::Select => self.line(if mask(x)? { y } else { z }).map(Value::Line),
            OpKind::Binary(op) => {
                let (x, y) = (self.line(x)?, self.line(y)?);
                self.arithmetic(op, dtype, x, y).map(Value::Line)
            }
            OpKind::Compare(op) => {
                let (x, y) = (self.line(x)?, self.line(y)?);
                self.compare(op, dtype, x, y).map(Value::Mask)
            }
            _ => None,
        }
    }

    fn line(&mut self, operand: Reg) -> Option<Line> {
        match self.values.get(&operand) {
            Some(&Value::Line(line)) => Some(line),
            _ => self.source(operand, false),
        }
    }

    fn source(&mut self, operand: Reg, is_signed: bool) -> Option<Line> {
        let (track, Role::Read) = self.tracks.port(operand)? else { return None };
        let known = self
            .runs
            .sources
            .iter()
            .find(|it| it.track.base == track.base && it.is_signed == is_signed);
        Some(known.map(|source| source.line).unwrap_or_else(|| {
            let rises = !(self.level.contains(&operand) || track.is_repeated());
            let line = Line { first: self.compiler.spill(), rises };
            self.runs.sources.push_mut(Source { track: track.clone(), is_signed, line }).line
        }))
    }

    fn compute(&mut self, op: WordOp, x: Word, y: Word) -> Word {
        let to = self.compiler.spill();
        self.runs.steps.push_mut((op, to, [x, y, y])).1
    }

    /// The run has no more lanes than `x op y`.
    fn limit(&mut self, op: WordOp, x: Word, y: Word) {
        let lanes = self.compute(op, x, y);
        self.runs.steps.push((WordOp::Choose(Test::Below), self.room, [self.room, lanes, lanes]));
    }

    /// The run has no lanes unless `x` and `y` pass.
    fn require(&mut self, test: Test, x: Word, y: Word) {
        let passes = self.compute(WordOp::Compare(test), x, y);
        self.runs.steps.push((WordOp::Mul, self.room, [self.room, passes, passes]));
    }

    fn arithmetic(&mut self, op: BinaryOp, dtype: Dtype, x: Line, y: Line) -> Option<Line> {
        let (rises, first) = match (op, x.rises, y.rises) {
            (_, true, true) => return None,
            (BinaryOp::Add, ..) => {
                (x.rises || y.rises, self.compute(WordOp::Add, x.first, y.first))
            }
            (BinaryOp::Sub, rises, false) => (rises, self.compute(WordOp::Sub, x.first, y.first)),
            (BinaryOp::Mul, false, false) => (false, self.compute(WordOp::Mul, x.first, y.first)),
            (BinaryOp::Min, rises, false) if dtype == Dtype::U64 => {
                self.compare(CompareOp::Lt, dtype, x, y);
                (rises, x.first)
            }
            (BinaryOp::Rem, rises, false) if dtype == Dtype::U64 => {
                let rest = Line { first: self.compute(WordOp::Rem, x.first, y.first), rises };
                self.compare(CompareOp::Lt, dtype, rest, y);
                self.compare(
                    CompareOp::Lt,
                    dtype,
                    x,
                    Line { first: Word::Constant(u64::MAX), rises: false },
                );
                (rises, rest.first)
            }
            _ => return None,
        };
        Some(Line { first, rises })
    }

    /// Indices are taken to be in bounds, and away from any edge that is tested for.
    fn compare(&mut self, op: CompareOp, dtype: Dtype, x: Line, y: Line) -> Option<bool> {
        let is_order = matches!(op, CompareOp::Lt | CompareOp::Le);
        match (x.rises, y.rises) {
            (false, false) => self.require(
                if is_order { integer_test(op, dtype) } else { Test::Unequal },
                x.first,
                y.first,
            ),
            (true, false) if !is_order => self.limit(WordOp::Sub, y.first, x.first),
            (true, false) if dtype == Dtype::U64 => {
                self.limit(WordOp::SaturatingSub, y.first, x.first)
            }
            _ => return None,
        }
        Some(op != CompareOp::Eq)
    }

    fn gather(&mut self, index: usize, size: usize, offsets: Reg, tensor: Reg) -> Option<()> {
        let (offsets, tensor) = (self.line(offsets).filter(|line| line.rises)?, self.line(tensor)?);
        let start = self.compute(WordOp::Sub, offsets.first, COLUMN);
        let bytes = self.compute(WordOp::Mul, start, Word::Constant(size as u64));
        let base = self.compute(WordOp::Add, bytes, tensor.first);
        let track = Track { base, size, step: size as i32, offsets: smallvec::smallvec![0] };
        self.runs.guesses.insert(index, Guess::Load(track));
        Some(())
    }
}
