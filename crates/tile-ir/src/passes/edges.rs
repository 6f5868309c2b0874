//! Splits a loop of products into an interior, where its masks are all one way, and an edge.
//!
//! A ragged or causal mask compares something that grows with the counter against something that
//! does not. The greatest lane of the one and the least of the other say how many iterations pass
//! before any lane's answer changes. Those run in a copy of the loop without the `select`s.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::{Pass, Rewriter};
use crate::facts::{IntFacts, analyse};
use crate::{BinaryOp, CompareOp, Dtype, Kernel, Lowered, Op, OpKind, UnaryOp, Value, ValueMap};

/// How many ops deep an index is followed.
const DEPTH: usize = 8;

/// Runs the masks of each innermost loop that holds an `mma` only in the iterations that need them.
/// It gives `None` if there is no such loop.
pub fn split_edges(kernel: &Lowered) -> Option<Lowered> {
    let mut has_candidate = false;
    kernel.walk(Kernel::BODY, &mut |op| has_candidate |= is_candidate(kernel, op));
    let mut pass = has_candidate.then(|| Splitting {
        rewriter: Rewriter::new(kernel),
        facts: analyse(kernel),
        decided: FxHashMap::default(),
        changed: false,
    })?;
    pass.run();
    pass.changed.then(|| {
        Lowered::new(super::optimise(pass.rewriter.new.finish()))
            .expect("splitting keeps a kernel valid")
    })
}

fn is_candidate(kernel: &Kernel, op: &Op) -> bool {
    if op.kind != OpKind::For || kernel.dtype(op.operands[0]) != Dtype::U64 {
        return false;
    }
    let has =
        |wanted: fn(OpKind) -> bool| kernel.ops(op.regions[0]).any(|inner| wanted(inner.kind));
    has(|kind| matches!(kind, OpKind::Mma(_)))
        && has(|kind| kind == OpKind::Select)
        && !has(|kind| matches!(kind, OpKind::For | OpKind::Loop))
}

struct Splitting<'k> {
    rewriter: Rewriter<'k>,
    facts: ValueMap<IntFacts>,
    /// While an interior is being made: the `select`s whose masks are constant in it.
    decided: FxHashMap<Value, bool>,
    changed: bool,
}

/// The loop being split.
struct Scope {
    counter: Value,
    defined_inside: FxHashSet<Value>,
}

impl Scope {
    /// Whether `value` is a scalar from before the loop.
    fn is_fixed(&self, kernel: &Kernel, value: Value) -> bool {
        kernel.shape(value).is_empty() && !self.defined_inside.contains(&value)
    }
}

/// `slope * counter + base`, where `base` is a `u64` scalar of the new kernel.
#[derive(Clone, Copy)]
struct Line {
    slope: u64,
    base: Value,
}

impl<'k> Pass<'k> for Splitting<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        if let Some(&truth) = op.results.first().and_then(|mask| self.decided.get(mask)) {
            let chosen = self.rewriter.image(op.operands[if truth { 1 } else { 2 }]);
            return self.rewriter.bind(&op.results, &[chosen]);
        }
        let Some((decided, limit)) = is_candidate(old, op).then(|| self.interior(op)).flatten()
        else {
            return self.keep(op);
        };
        self.changed = true;
        let operands = self.rewriter.images(&op.operands);
        let (&[start, end], initial) = operands.split_first_chunk().expect("a loop has bounds");
        let middle = self.rewriter.new.binary(BinaryOp::Min, limit, end);
        let middle = self.rewriter.new.binary(BinaryOp::Max, middle, start);
        let mut carried = initial.to_vec();
        for (bounds, decided) in [([start, middle], decided), ([middle, end], FxHashMap::default())]
        {
            self.decided = decided;
            let body = self.region(op, op.regions[0]);
            carried = self
                .rewriter
                .results(OpKind::For, &[&bounds[..], &carried].concat(), &[body])
                .to_vec();
        }
        self.rewriter.bind(&op.results, &carried);
    }
}

impl Splitting<'_> {
    /// The `select`s of the loop `op` that go one way while its counter is below some limit, and that limit.
    fn interior(&mut self, op: &Op) -> Option<(FxHashMap<Value, bool>, Value)> {
        let (old, body) = (self.rewriter.old, op.regions[0]);
        let inside = old.ops(body).flat_map(|op| &op.results).chain(&old[body].params);
        let scope =
            Scope { counter: old[body].params[0], defined_inside: inside.copied().collect() };
        let (mut decided, mut limits) = (FxHashMap::default(), Vec::new());
        for select in old
            .ops(body)
            .filter(|op| op.kind == OpKind::Select && old.shape(op.result()).elements() > 1)
        {
            let found = [true, false].into_iter().find_map(|truth| {
                Some((truth, self.holds_until(&scope, select.operands[0], truth, DEPTH)?))
            });
            decided.extend(found.map(|(truth, _)| (select.result(), truth)));
            limits.extend(found.map(|(_, limit)| limit));
        }
        // A mask on one row or column is not worth a second loop.
        let is_worth = decided.keys().any(|&tile| old.shape(tile).long_axes().count() > 1);
        is_worth.then(|| Some((decided, self.least(limits.into_iter().map(Some))?)))?
    }

    fn least(&mut self, limits: impl IntoIterator<Item = Option<Value>>) -> Option<Value> {
        limits.into_iter().reduce(|x, y| Some(self.rewriter.new.binary(BinaryOp::Min, x?, y?)))?
    }

    /// The counter below which every lane of `mask` is `truth`.
    fn holds_until(
        &mut self,
        scope: &Scope,
        mask: Value,
        truth: bool,
        depth: usize,
    ) -> Option<Value> {
        let (old, depth) = (self.rewriter.old, depth.checked_sub(1)?);
        if truth && scope.is_fixed(old, mask) {
            return Some(self.always_if(self.rewriter.image(mask)));
        }
        let (op, conjunction) =
            (old.producer(mask)?, if truth { BinaryOp::And } else { BinaryOp::Or });
        // The mask is true where `x + gap <= y`.
        let (x, gap, y) = match (op.kind, &op.operands[..]) {
            (OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_), &[x]) => {
                return self.holds_until(scope, x, truth, depth);
            }
            (OpKind::Unary(UnaryOp::Not), &[x]) => {
                return self.holds_until(scope, x, !truth, depth);
            }
            (OpKind::Binary(op), &[x, y]) if op == conjunction => {
                let limits = [x, y].map(|side| self.holds_until(scope, side, truth, depth));
                return self.least(limits);
            }
            (OpKind::LanesBelow(lanes), &[count]) if truth => {
                return self.full_until(scope, count, lanes as u64);
            }
            (OpKind::Compare(CompareOp::Ne), &[count, zero])
                if truth
                    && old.dtype(zero) == Dtype::U64
                    && self.facts[zero].value() == Some(0) =>
            {
                return self.full_until(scope, count, 1);
            }
            (OpKind::Compare(CompareOp::Lt), &[x, y])
            | (OpKind::Compare(CompareOp::Gt), &[y, x]) => (x, 1, y),
            (OpKind::Compare(CompareOp::Le), &[x, y])
            | (OpKind::Compare(CompareOp::Ge), &[y, x]) => (x, 0, y),
            _ => return None,
        };
        if truth {
            self.apart_until(scope, x, gap, y)
        } else {
            self.apart_until(scope, y, 1 - gap, x)
        }
    }

    /// The limit for something that holds in every iteration if `condition` does, and else in none.
    fn always_if(&mut self, condition: Value) -> Value {
        let [all, none] = [u64::MAX, 0].map(|limit| self.rewriter.new.index(limit));
        self.rewriter.new.value(OpKind::Select, &[condition, all, none])
    }

    /// The counter below which `count` is at least `lanes`.
    fn full_until(&mut self, scope: &Scope, count: Value, lanes: u64) -> Option<Value> {
        let old = self.rewriter.old;
        if scope.is_fixed(old, count) {
            let operands = [self.rewriter.image(count), self.rewriter.new.index(lanes)];
            let is_full = self.rewriter.new.value(OpKind::Compare(CompareOp::Ge), &operands);
            return Some(self.always_if(is_full));
        }
        match old.producer(count).map(|op| (op.kind, &op.operands[..]))? {
            (OpKind::Binary(BinaryOp::SaturatingSub), &[extent, origin]) => {
                self.apart_until(scope, origin, lanes, extent)
            }
            (OpKind::Binary(BinaryOp::Min), &[x, y]) => {
                let limits = [x, y].map(|side| self.full_until(scope, side, lanes));
                self.least(limits)
            }
            _ => None,
        }
    }

    /// The counter below which `x + gap <= y` in every lane, if `x` rises with it and `y` does not.
    fn apart_until(&mut self, scope: &Scope, x: Value, gap: u64, y: Value) -> Option<Value> {
        let (rising, fixed) =
            (self.line(scope, x, true, DEPTH)?, self.line(scope, y, false, DEPTH)?);
        (rising.slope > 0 && fixed.slope == 0).then(|| {
            // A sum that wraps only makes the interior shorter.
            let new = &mut self.rewriter.new;
            let [gap, slope] = [gap, rising.slope].map(|constant| new.index(constant));
            let reach = new.binary(BinaryOp::Add, fixed.base, slope);
            let room = [rising.base, gap]
                .into_iter()
                .fold(reach, |room, taken| new.binary(BinaryOp::SaturatingSub, room, taken));
            new.binary(BinaryOp::Div, room, slope)
        })
    }

    /// The `greatest` or the least lane of `value`, if that is a line in the counter and never negative.
    fn line(&mut self, scope: &Scope, value: Value, greatest: bool, depth: usize) -> Option<Line> {
        let (old, facts) = (self.rewriter.old, &self.facts);
        let (dtype, depth) = (old.dtype(value), depth.checked_sub(1)?);
        if !dtype.is_int() || facts[value].min() < 0 {
            return None;
        }
        if value == scope.counter {
            return Some(Line { slope: 1, base: self.rewriter.new.index(0) });
        }
        if scope.is_fixed(old, value) {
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
                self.line(scope, x, greatest, depth)
            }
            (OpKind::Cast(_), &[x]) if facts[x].fits(dtype) => self.line(scope, x, greatest, depth),
            (OpKind::Binary(BinaryOp::Add), &[x, y]) if never_wraps(BinaryOp::Add, x, y) => {
                let (x, y) =
                    (self.line(scope, x, greatest, depth)?, self.line(scope, y, greatest, depth)?);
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
                    (self.line(scope, x, greatest, depth)?, self.rewriter.new.index(factor));
                Some(Line {
                    slope: line.slope.checked_mul(factor)?,
                    base: self.rewriter.new.binary(BinaryOp::Mul, line.base, times),
                })
            }
            _ => None,
        }
    }
}
