//! Finds subtractions that never wrap, as in `num_blocks(0) - 1 - block_id(0)` or `end - start.min(end)`.
//! Bounds alone cannot see this, and would lose every fact about the indices that follow from them.

use super::Propagation;
use crate::{BinaryOp, Dtype, Op, OpKind, Value};

/// How many ops deep the two sides are followed.
const DEPTH: usize = 5;

impl Propagation<'_> {
    /// Makes such a subtraction a saturating one, whose bounds say that it does not wrap.
    pub(super) fn saturate_difference(&mut self, op: &Op) -> Option<Value> {
        let (OpKind::Binary(BinaryOp::Sub), &[x, y]) = (op.kind, &op.operands[..]) else {
            return None;
        };
        let (left, right) = (self.facts[x], self.facts[y]);
        let is_index =
            self.rewriter.old.dtype(x) == Dtype::U64 && self.rewriter.old.shape(x).is_empty();
        (is_index && left.min() < right.max() && self.exceeds(x, y, 0, DEPTH)).then(|| {
            let facts = left.unwrapped(BinaryOp::SaturatingSub, Dtype::U64, right);
            self.facts[op.result()] = facts.expect("a difference has facts");
            let [x, y] = [x, y].map(|side| self.rewriter.image(side));
            self.rewriter.new.binary(BinaryOp::SaturatingSub, x, y)
        })
    }

    /// Whether `y + gap <= x`.
    fn exceeds(&self, x: Value, y: Value, gap: i128, depth: usize) -> bool {
        let kind = |value| self.rewriter.old.producer(value).map(|op| op.kind);
        let is_in_grid = matches!((kind(x), kind(y)), (Some(OpKind::NumBlocks(one)), Some(OpKind::BlockId(other))) if one == other);
        if gap <= 0 && self.same(x, y)
            || gap <= 1 && is_in_grid
            || self.facts[y].max() + gap <= self.facts[x].min()
        {
            return true;
        }
        let holds = |x, y, gap| depth > 0 && self.exceeds(x, y, gap, depth - 1);
        let is_left_over = |[whole, taken]: [Value; 2]| {
            [(taken, y), (y, taken)].into_iter().any(|(known, other)| {
                self.facts[known]
                    .value()
                    .is_some_and(|known| holds(whole, other, gap.max(0) + known))
            })
        };
        self.ends[y].is_some_and(|end| holds(x, end, gap - 1))
            || self.operands(BinaryOp::Sub, x).is_some_and(is_left_over)
            || self
                .operands(BinaryOp::Min, x)
                .is_some_and(|sides| sides.iter().all(|&x| holds(x, y, gap)))
            || self
                .operands(BinaryOp::Min, y)
                .is_some_and(|sides| sides.iter().any(|&y| holds(x, y, gap)))
    }
}
