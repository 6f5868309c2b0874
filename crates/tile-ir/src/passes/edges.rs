//! Splits a loop of products into an interior, where its masks are all one way, and an edge.
//!
//! A ragged or causal mask compares something that grows with the counter against something that
//! does not. The greatest lane of the one and the least of the other say how many iterations pass
//! before any lane's answer changes. Those run in a copy of the loop with the masks made constant.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::{Pass, Rewriter};
use crate::facts::{IntFacts, analyse};
use crate::{BinaryOp, CompareOp, Dtype, Kernel, Lowered, Op, OpKind, Scalar, Value, ValueMap};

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
    /// While an interior is being made: the masks that are constant in it.
    decided: FxHashMap<Value, bool>,
    changed: bool,
}

/// The loop being split.
struct Scope {
    counter: Value,
    defined_inside: FxHashSet<Value>,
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
            let constant = self.rewriter.splat(Scalar::from_bool(truth), old.shape(op.result()));
            return self.rewriter.bind(&op.results, &[constant]);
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
    /// The masks of the loop `op` that are constant while its counter is below some limit, and that limit.
    fn interior(&mut self, op: &Op) -> Option<(FxHashMap<Value, bool>, Value)> {
        let (old, body) = (self.rewriter.old, op.regions[0]);
        let inside = old.ops(body).flat_map(|op| &op.results).chain(&old[body].params);
        let scope =
            Scope { counter: old[body].params[0], defined_inside: inside.copied().collect() };

        // Only masks that choose between tiles are worth a second loop.
        let mut chooses = FxHashSet::default();
        for op in old.ops(body).rev() {
            match op.kind {
                OpKind::Select if old.shape(op.result()).elements() > 1 => {
                    chooses.extend([op.operands[0]])
                }
                _ if op.results.iter().any(|result| chooses.contains(result)) => {
                    chooses.extend(&op.operands)
                }
                _ => {}
            }
        }
        let (mut decided, mut limit) = (FxHashMap::default(), None);
        for op in
            old.ops(body).filter(|op| op.results.iter().any(|result| chooses.contains(result)))
        {
            if let Some((truth, own)) = self.constant_until(&scope, op) {
                decided.insert(op.result(), truth);
                limit = Some(
                    limit.map_or(own, |limit| self.rewriter.new.binary(BinaryOp::Min, limit, own)),
                );
            }
        }
        Some((decided, limit?))
    }

    /// What every lane of the mask `op` is at first, and the counter at which that may end.
    fn constant_until(&mut self, scope: &Scope, op: &Op) -> Option<(bool, Value)> {
        // The mask is `truth` wherever `x + gap <= y`.
        let (x, gap, y, truth) = match (op.kind, &op.operands[..]) {
            (OpKind::LanesBelow(lanes), &[count]) => {
                return Some((true, self.full_until(scope, count, lanes as u64)?));
            }
            (OpKind::Compare(CompareOp::Lt), &[x, y])
            | (OpKind::Compare(CompareOp::Gt), &[y, x]) => (x, 1, y, true),
            (OpKind::Compare(CompareOp::Le), &[x, y])
            | (OpKind::Compare(CompareOp::Ge), &[y, x]) => (x, 0, y, true),
            _ => return None,
        };
        let mut readings = [(x, gap, y, truth), (y, 1 - gap, x, !truth)].into_iter();
        readings.find_map(|(x, gap, y, truth)| Some((truth, self.apart_until(scope, x, gap, y)?)))
    }

    /// The counter below which `count` is at least `lanes`.
    fn full_until(&mut self, scope: &Scope, count: Value, lanes: u64) -> Option<Value> {
        let op = self.rewriter.old.producer(count)?;
        match (op.kind, &op.operands[..]) {
            (OpKind::Binary(BinaryOp::SaturatingSub), &[extent, origin]) => {
                self.apart_until(scope, origin, lanes, extent)
            }
            (OpKind::Binary(BinaryOp::Min), &[x, y]) => {
                let (x, y) = (self.full_until(scope, x, lanes)?, self.full_until(scope, y, lanes)?);
                Some(self.rewriter.new.binary(BinaryOp::Min, x, y))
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
        if old.shape(value).is_empty() && !scope.defined_inside.contains(&value) {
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
