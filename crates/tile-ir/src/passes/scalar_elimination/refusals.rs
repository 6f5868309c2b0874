//! The ops that cannot be run for all the lanes of a map at once, or stand in a scan's combiner.

use super::Tiling;
use crate::{Diagnostic, Effect, Mistake, Op, OpKind, RegionId, Shape, Span, Value};

impl Tiling<'_> {
    /// Finds them in `region`. `map` is the innermost one.
    pub(super) fn check(
        &mut self,
        region: RegionId,
        map: Option<Span>,
        mistakes: &mut Vec<Diagnostic>,
    ) {
        let old = self.rewriter.old;
        for op in old.ops(region) {
            let found = mistakes.len();
            mistakes
                .extend(map.and_then(|map| self.misplaced(op, map).or(self.too_large(op, map))));
            match op.kind {
                OpKind::Map if mistakes.len() > found => {}
                OpKind::Map => {
                    self.lanes.push(self.spread_shape(self.level(), self.common_shape(op)));
                    self.check(op.regions[0], Some(op.span), mistakes);
                    self.lanes.pop();
                }
                OpKind::Scan(..) | OpKind::Fold(_) => mistakes.extend(self.check_combiner(op)),
                _ => op.regions.iter().for_each(|&inner| self.check(inner, map, mistakes)),
            }
        }
    }

    fn varies(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.levels[value] > 0)
    }

    fn misplaced(&self, op: &Op, map: Span) -> Option<Diagnostic> {
        let (what, help) = match op.kind {
            OpKind::Store(_) => (
                "`store`",
                "write one element for each lane with `scatter`, or store the result of the `map`",
            ),
            OpKind::Load(..) if self.varies(&op.operands) => (
                "a `load` whose place differs from lane to lane",
                "read one element for each lane with `gather`",
            ),
            OpKind::Histogram(_) if self.varies(&op.operands) => (
                "a `histogram` that differs from lane to lane",
                "count with `atomic_add`, or take the histogram after the `map`",
            ),
            OpKind::Scan(..) | OpKind::Fold(_)
                if self.varies(&op.operands[op.results.len()..])
                    || self.varies(&self.rewriter.old[op.regions[0]].yields) =>
            {
                (
                    "a closure or an identity that differs from lane to lane",
                    "put the lane's value in a tile, and combine a tuple of tiles",
                )
            }
            _ => return None,
        };
        let message = format!("{what} cannot be used inside `map`");
        let mistake = Diagnostic::new(Mistake::Misplaced, op.span, message);
        Some(mistake.related(map, "this runs once for each lane").help(help))
    }

    fn too_large(&self, op: &Op, map: Span) -> Option<Diagnostic> {
        let (old, lanes) = (self.rewriter.old, self.lanes[self.level()]);
        let spread = match op.kind {
            OpKind::Map | OpKind::Scatter(_) => vec![self.common_shape(op)],
            _ if !self.varies(&op.results) => return None,
            OpKind::Take => vec![old.shape(op.result())],
            _ => op.results.iter().chain(&op.operands).map(|&value| old.shape(value)).collect(),
        };
        let error = spread.iter().find_map(|own| Shape::new(&[&*lanes, &**own].concat()).err())?;
        let label = format!("each of these {lanes} lanes has a tile of its own");
        Some(Diagnostic::bad_shape(op.span, &error).related(map, label))
    }

    /// The first op of a combiner that is not scalar arithmetic or a branch. Others may follow from it.
    fn check_combiner(&self, scan: &Op) -> Option<Diagnostic> {
        let (old, mut first) = (self.rewriter.old, None);
        old.walk(scan.regions[0], &mut |op| {
            let scalar = op.results.iter().chain(&op.operands).all(|&x| old.shape(x).is_empty());
            let fault = match (op.kind, op.kind.effect()) {
                (OpKind::For | OpKind::Loop, _) => {
                    ("a loop", "mark the loop `#[unroll]`, or do its work before with `map`")
                }
                (_, Effect::Reads(_) | Effect::Writes(_) | Effect::Synchronises(_)) => (
                    "a memory access",
                    "do it before, and use the scalar or combine a tuple of tiles",
                ),
                (_, Effect::Exits) => ("an exit from the block", "check the result afterwards"),
                (OpKind::If | OpKind::Broadcast(_) | OpKind::Reshape(_), _) if scalar => return,
                (kind, _) if scalar && (kind.is_elementwise() || op.operands.is_empty()) => return,
                _ => ("work on tiles", "do it before, and use its result as a scalar"),
            };
            first.get_or_insert((op.span, fault));
        });
        let (span, (what, help)) = first?;
        let message = format!("the closure of a scan or a reduction cannot hold {what}");
        let mistake = Diagnostic::new(Mistake::Misplaced, span, message);
        Some(
            mistake
                .related(scan.span, "this combines pairs of elements, in any grouping")
                .help(help),
        )
    }
}
