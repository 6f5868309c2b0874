//! A loop over the tiles that cover an extent never starts one outside it. Bounds alone cannot see
//! this, since it ties the counter to the extent.

use super::Propagation;
use crate::facts::IntFacts;
use crate::passes::rewrite::Values;
use crate::{BinaryOp, CompareOp, Dtype, Op, OpKind, Value};

impl Propagation<'_> {
    /// Sharpens the facts of `origin < extent` and of `extent - origin`.
    pub(super) fn learn_from_counter(&mut self, op: &Op) {
        let Some(&[x, y]) = op.operands.as_array() else { return };
        let known = self.facts[op.result()];
        self.facts[op.result()] = match op.kind {
            OpKind::Compare(CompareOp::Lt) if self.room(x, y).is_some() => IntFacts::exactly(1),
            OpKind::Binary(BinaryOp::SaturatingSub) if let Some(room) = self.room(y, x) => {
                let least = room.next_multiple_of(known.divisor().max(1).into()) as i128;
                IntFacts::between(least.max(known.min()), known.max()).multiple_of(known.divisor())
            }
            _ => known,
        };
    }

    /// How many elements at least lie from `origin` up to `extent`, if there are sure to be any.
    fn room(&self, origin: Value, extent: Value) -> Option<u128> {
        if self.rewriter.old.dtype(origin) != Dtype::U64 {
            return None;
        }
        let (index, lanes) = self.by_constant(BinaryOp::Mul, origin).unwrap_or((origin, 1));
        let counter = self.by_constant(BinaryOp::Min, index).map_or(index, |(counter, _)| counter);
        let ends = self.upper_bounds(self.ends[counter]?);
        ends.iter()
            .filter_map(|&end| self.room_below(end, lanes, extent))
            .max()
            .filter(|&room| room > 0)
    }

    /// The same for every tile of `lanes` whose index is below `end`.
    fn room_below(&self, end: Value, lanes: u64, extent: Value) -> Option<u128> {
        let of = |op, value| {
            self.by_constant(op, value).filter(|part| part.1 == lanes).map(|part| part.0)
        };
        let fits =
            |covered: Value| self.upper_bounds(covered).iter().any(|&x| self.same(x, extent));
        if of(BinaryOp::Div, end).or((lanes == 1).then_some(end)).is_some_and(fits) {
            return Some(lanes.into());
        }
        // `(covered + lanes - 1) / lanes`, or `covered / lanes + min(covered % lanes, 1)`.
        let covered = match of(BinaryOp::Div, end) {
            Some(sum) => self.by_constant(BinaryOp::Add, sum).filter(|part| part.1 < lanes)?.0,
            None => {
                let [whole, partial] = self.operands(BinaryOp::Add, end)?;
                let (rest, _) =
                    self.by_constant(BinaryOp::Min, partial).filter(|part| part.1 == 1)?;
                of(BinaryOp::Div, whole).filter(|&x| of(BinaryOp::Rem, rest) == Some(x))?
            }
        };
        fits(covered).then_some(1)
    }

    /// `value`, and both sides if it is a `min`.
    fn upper_bounds(&self, value: Value) -> Values {
        self.operands(BinaryOp::Min, value).into_iter().flatten().chain([value]).collect()
    }

    pub(super) fn operands(&self, op: BinaryOp, value: Value) -> Option<[Value; 2]> {
        let made =
            self.rewriter.old.producer(value).filter(|made| made.kind == OpKind::Binary(op))?;
        made.operands.as_array().copied()
    }

    /// `x` and `constant`, if `value` is `x op constant`.
    fn by_constant(&self, op: BinaryOp, value: Value) -> Option<(Value, u64)> {
        let [x, constant] = self.operands(op, value)?;
        Some((x, self.constant(constant)?.bits()))
    }
}
