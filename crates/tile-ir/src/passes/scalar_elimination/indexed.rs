//! Gathers, scatters, atomics and takes. In a map they serve all its lanes at once, under the mask
//! of those that reach them.

use super::{Spread, Tiling};
use crate::passes::rewrite::Values;
use crate::{BinaryOp, CompareOp, Dtype, Op, OpKind, Scalar, Shape, Value};

impl Tiling<'_> {
    pub(super) fn access(&mut self, op: &Op) {
        let reads = matches!(op.kind, OpKind::Gather(_));
        let level = if reads { self.levels[op.result()] } else { self.level() };
        let own = self.common_shape(op);
        let mut operands: Values =
            op.operands.iter().map(|&x| self.operand(x, level, own)).collect();
        let lanes = match self.active {
            _ if level == 0 => None,
            // A gather does not skip padding.
            active if reads => active,
            _ => Some(Spread { value: self.reaching(), level }),
        };
        if let Some(lanes) = lanes {
            let lanes = self.raise(lanes, level, own);
            operands[0] = self.rewriter.new.binary(BinaryOp::And, operands[0], lanes);
        }
        let results = self.rewriter.results(op.kind, &operands, &[]);
        self.rewriter.bind(&op.results, &results);
    }

    pub(super) fn take(&mut self, op: &Op) -> Value {
        let (old, source) = (self.rewriter.old, self.image(op.operands[0]));
        let (level, own) = (self.levels[op.result()], old.shape(op.result()));
        let mut positions = self.operand(op.operands[1], level, own);
        if source.level > 0 {
            positions = self.among_all_lanes(positions, source, level, own);
        }
        // A lane that is not here must not pick up padding, but a table has none.
        let is_table = |op: &Op| matches!(op.kind, OpKind::Table(_));
        if let Some(active) = self.active
            && level > 0
            && !old.producer(op.operands[0]).is_some_and(is_table)
        {
            let active = self.raise(active, level, own);
            positions = self.past_the_end_unless(active, positions, source.value);
        }
        self.rewriter.new.value(OpKind::Take, &[source.value, positions])
    }

    /// Where `positions` in each lane's own tile are in `source`, which holds those of all lanes.
    fn among_all_lanes(
        &mut self,
        positions: Value,
        source: Spread,
        level: usize,
        own: Shape,
    ) -> Value {
        let (lanes, shape) = (self.lanes[source.level], self.rewriter.shape(positions));
        let each = self.rewriter.shape(source.value).elements() / lanes.elements();
        let each = self.rewriter.splat(Scalar::from_bits(Dtype::U64, each as u64), shape);
        let numbers = self.rewriter.new.value(OpKind::Iota(lanes.elements()), &[]);
        let numbers = Spread { value: self.rewriter.reshape(numbers, lanes), ..source };
        let numbers = self.raise(numbers, level, own);
        let new = &mut self.rewriter.new;
        let first = new.binary(BinaryOp::Mul, numbers, each);
        let moved = new.binary(BinaryOp::Add, first, positions);
        let inside = new.value(OpKind::Compare(CompareOp::Lt), &[positions, each]);
        self.past_the_end_unless(inside, moved, source.value)
    }

    fn past_the_end_unless(&mut self, mask: Value, positions: Value, source: Value) -> Value {
        let end = Scalar::from_bits(Dtype::U64, self.rewriter.shape(source).elements() as u64);
        let end = self.rewriter.splat(end, self.rewriter.shape(positions));
        self.rewriter.new.value(OpKind::Select, &[mask, positions, end])
    }
}
