//! Finds the *interior* of a loop of products: the iterations in which its masks all go one way.
//!
//! A ragged, causal or sliding mask compares something that grows with the counter against something
//! that does not. The greatest lane of the one and the least of the other say how many iterations
//! pass before any lane's answer changes, or until the last one has.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::Rewriter;
use crate::facts::IntFacts;
use crate::{BinaryOp, CompareOp, Dtype, Op, OpKind, UnaryOp, Value, ValueMap};

/// How many ops deep an index is followed.
const DEPTH: usize = 8;

/// For the result of a `select`, the operand that it always chooses.
pub(super) type Choices = FxHashMap<Value, Value>;

pub(super) struct Interior {
    pub span: Span,
    pub choices: Choices,
}

/// The counters `from..until`, as values of the new kernel. They may lie outside the loop's bounds.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub from: Option<Value>,
    pub until: Option<Value>,
}

impl Span {
    fn until(limit: Value) -> Span {
        Span { from: None, until: Some(limit) }
    }
}

impl Interior {
    /// The interior of the counted loop `op`, if it has masks that are worth a second copy of it.
    pub fn of(
        rewriter: &mut Rewriter<'_>,
        facts: &ValueMap<IntFacts>,
        op: &Op,
    ) -> Option<Interior> {
        let (old, body) = (rewriter.old, op.regions[0]);
        let inside = old.ops(body).flat_map(|op| &op.results).chain(&old[body].params);
        let (counter, defined_inside) = (old[body].params[0], inside.copied().collect());
        let mut search = Search { rewriter, facts, counter, defined_inside };
        let (mut choices, mut spans) = (Choices::default(), Vec::new());
        for select in old
            .ops(body)
            .filter(|op| op.kind == OpKind::Select && old.shape(op.result()).elements() > 1)
        {
            let ways = [(true, 1), (false, 2)].into_iter().filter_map(|(truth, chosen)| {
                Some((select.operands[chosen], search.holds(select.operands[0], truth, DEPTH)?))
            });
            // A loop is written to spend its time where a mask lets the data through.
            let found = Vec::from_iter(ways)
                .into_iter()
                .min_by_key(|&(chosen, span)| (search.is_fill(chosen), span.from.is_some()));
            choices.extend(found.map(|(chosen, _)| (select.result(), chosen)));
            spans.extend(found.map(|(_, span)| span));
        }
        // A mask on one row or column costs little.
        let is_worth = choices.keys().any(|&tile| old.shape(tile).long_axes().count() > 1);
        is_worth.then(|| {
            Some(Interior { span: search.common(spans.into_iter().map(Some))?, choices })
        })?
    }
}

struct Search<'s, 'k> {
    rewriter: &'s mut Rewriter<'k>,
    facts: &'s ValueMap<IntFacts>,
    counter: Value,
    defined_inside: FxHashSet<Value>,
}

/// `slope * counter + base`, where `base` is a `u64` scalar of the new kernel.
#[derive(Clone, Copy)]
struct Line {
    slope: u64,
    base: Value,
}

impl Search<'_, '_> {
    /// Whether `value` is a scalar from before the loop.
    fn is_fixed(&self, value: Value) -> bool {
        self.rewriter.old.shape(value).is_empty() && !self.defined_inside.contains(&value)
    }

    /// Whether `value` is one scalar in every lane.
    fn is_fill(&self, value: Value) -> bool {
        let old = self.rewriter.old;
        let spread = old.producer(value).filter(|op| matches!(op.kind, OpKind::Broadcast(_)));
        spread.is_some_and(|op| old.shape(op.operands[0]).is_empty())
    }

    fn common(&mut self, spans: impl IntoIterator<Item = Option<Span>>) -> Option<Span> {
        let mut tighter = |op, x: Option<Value>, y| {
            x.into_iter().chain(y).reduce(|x, y| self.rewriter.new.binary(op, x, y))
        };
        spans.into_iter().reduce(|x, y| {
            let from = tighter(BinaryOp::Max, x?.from, y?.from);
            Some(Span { from, until: tighter(BinaryOp::Min, x?.until, y?.until) })
        })?
    }

    /// The counters at which every lane of `mask` is `truth`.
    fn holds(&mut self, mask: Value, truth: bool, depth: usize) -> Option<Span> {
        let (old, depth) = (self.rewriter.old, depth.checked_sub(1)?);
        if truth && self.is_fixed(mask) {
            return Some(self.always_if(self.rewriter.image(mask)));
        }
        let (op, conjunction) =
            (old.producer(mask)?, if truth { BinaryOp::And } else { BinaryOp::Or });
        // The mask is true where `x + gap <= y`.
        let (x, gap, y) = match (op.kind, &op.operands[..]) {
            (OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_), &[x]) => {
                return self.holds(x, truth, depth);
            }
            (OpKind::Unary(UnaryOp::Not), &[x]) => {
                return self.holds(x, !truth, depth);
            }
            (OpKind::Binary(op), &[x, y]) if op == conjunction => {
                let spans = [x, y].map(|side| self.holds(side, truth, depth));
                return self.common(spans);
            }
            (OpKind::LanesBelow(lanes), &[count]) if truth => {
                return self.full(count, lanes as u64);
            }
            (OpKind::Compare(CompareOp::Ne), &[count, zero])
                if truth
                    && old.dtype(zero) == Dtype::U64
                    && self.facts[zero].value() == Some(0) =>
            {
                return self.full(count, 1);
            }
            (OpKind::Compare(CompareOp::Lt), &[x, y])
            | (OpKind::Compare(CompareOp::Gt), &[y, x]) => (x, 1, y),
            (OpKind::Compare(CompareOp::Le), &[x, y])
            | (OpKind::Compare(CompareOp::Ge), &[y, x]) => (x, 0, y),
            _ => return None,
        };
        if truth { self.apart(x, gap, y) } else { self.apart(y, 1 - gap, x) }
    }

    /// Every iteration if `condition` holds, and else none.
    fn always_if(&mut self, condition: Value) -> Span {
        let [all, none] = [u64::MAX, 0].map(|limit| self.rewriter.new.index(limit));
        Span::until(self.rewriter.new.value(OpKind::Select, &[condition, all, none]))
    }

    /// The counters at which `count` is at least `lanes`.
    fn full(&mut self, count: Value, lanes: u64) -> Option<Span> {
        let old = self.rewriter.old;
        if self.is_fixed(count) {
            let operands = [self.rewriter.image(count), self.rewriter.new.index(lanes)];
            let is_full = self.rewriter.new.value(OpKind::Compare(CompareOp::Ge), &operands);
            return Some(self.always_if(is_full));
        }
        match old.producer(count).map(|op| (op.kind, &op.operands[..]))? {
            (OpKind::Binary(BinaryOp::SaturatingSub), &[extent, origin]) => {
                self.apart(origin, lanes, extent)
            }
            (OpKind::Binary(BinaryOp::Min), &[x, y]) => {
                let spans = [x, y].map(|side| self.full(side, lanes));
                self.common(spans)
            }
            _ => None,
        }
    }

    /// The counters at which `x + gap <= y` in every lane, if just one of the two rises with them.
    fn apart(&mut self, x: Value, gap: u64, y: Value) -> Option<Span> {
        let (low, high) = (self.line(x, true, DEPTH)?, self.line(y, false, DEPTH)?);
        // Then no sum on the way to `from` can wrap.
        let is_small = self.facts[x].max() < i64::MAX.into();
        let new = &mut self.rewriter.new;
        let [gap, slope] = [gap, low.slope.max(high.slope)].map(|constant| new.index(constant));
        match (low.slope, high.slope) {
            (1.., 0) => {
                // A sum that wraps only makes the interior shorter.
                let reach = new.binary(BinaryOp::Add, high.base, slope);
                let room = [low.base, gap]
                    .into_iter()
                    .fold(reach, |room, taken| new.binary(BinaryOp::SaturatingSub, room, taken));
                Some(Span::until(new.binary(BinaryOp::Div, room, slope)))
            }
            (0, 1..=0xffff_ffff) if is_small => {
                let (needed, round_up) =
                    (new.binary(BinaryOp::Add, low.base, gap), new.index(high.slope - 1));
                let short = new.binary(BinaryOp::SaturatingSub, needed, high.base);
                let short = new.binary(BinaryOp::Add, short, round_up);
                Some(Span { from: Some(new.binary(BinaryOp::Div, short, slope)), until: None })
            }
            _ => None,
        }
    }

    /// The `greatest` or the least lane of `value`, if that is a line in the counter and never negative.
    fn line(&mut self, value: Value, greatest: bool, depth: usize) -> Option<Line> {
        let (old, facts) = (self.rewriter.old, self.facts);
        let (dtype, depth) = (old.dtype(value), depth.checked_sub(1)?);
        if !dtype.is_int() || facts[value].min() < 0 {
            return None;
        }
        if value == self.counter {
            return Some(Line { slope: 1, base: self.rewriter.new.index(0) });
        }
        if self.is_fixed(value) {
            return Some(Line {
                slope: 0,
                base: self
                    .rewriter
                    .new
                    .value(OpKind::Cast(Dtype::U64), &[self.rewriter.image(value)]),
            });
        }
        let op = old.producer(value)?;
        let never_wraps = |op, x: Value, y: Value| {
            facts[x].unwrapped(op, dtype, facts[y]).is_some_and(|exact| exact.fits(dtype))
        };
        match (op.kind, &op.operands[..]) {
            (OpKind::Constant(scalar), _) => {
                Some(Line { slope: 0, base: self.rewriter.new.index(scalar.bits()) })
            }
            (OpKind::Iota(lanes), _) => Some(Line {
                slope: 0,
                base: self.rewriter.new.index(if greatest { lanes as u64 - 1 } else { 0 }),
            }),
            (OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_), &[x]) => {
                self.line(x, greatest, depth)
            }
            (OpKind::Cast(_), &[x]) if facts[x].fits(dtype) => self.line(x, greatest, depth),
            (OpKind::Binary(BinaryOp::Add), &[x, y]) if never_wraps(BinaryOp::Add, x, y) => {
                let (x, y) = (self.line(x, greatest, depth)?, self.line(y, greatest, depth)?);
                Some(Line {
                    slope: x.slope.checked_add(y.slope)?,
                    base: self.rewriter.new.binary(BinaryOp::Add, x.base, y.base),
                })
            }
            (OpKind::Binary(BinaryOp::Mul), &[x, y]) if never_wraps(BinaryOp::Mul, x, y) => {
                let (x, factor) = [(x, y), (y, x)]
                    .into_iter()
                    .find_map(|(x, y)| Some((x, u64::try_from(facts[y].value()?).ok()?)))?;
                let (line, times) =
                    (self.line(x, greatest, depth)?, self.rewriter.new.index(factor));
                Some(Line {
                    slope: line.slope.checked_mul(factor)?,
                    base: self.rewriter.new.binary(BinaryOp::Mul, line.base, times),
                })
            }
            _ => None,
        }
    }
}
