//! How a tile's values change from one lane to the next, along each axis.
//!
//! A gather whose offsets rise by one, under a mask that is the same for neighbours, can move
//! vectors as a load does.

use smallvec::SmallVec;

use super::IntFacts;
use crate::{BinaryOp, CompareOp, Dtype, Kernel, Op, OpKind, Value, ValueMap};

/// What holds along one axis of a tile, wherever the other axes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisFacts {
    /// Each lane's value less the one's before it, wrapping in the tile's type, if that is fixed.
    pub step: Option<i64>,
    /// How many low bits of the first lane's value are zero.
    pub first_zeros: u32,
    /// Lanes whose numbers differ only in this many low bits have equal values.
    pub equal_bits: u32,
}

impl AxisFacts {
    const ALL_BITS: u32 = u64::BITS;

    fn new(step: Option<i64>, first_zeros: u32, equal_bits: u32) -> AxisFacts {
        let is_uniform = step == Some(0) || equal_bits >= AxisFacts::ALL_BITS;
        AxisFacts {
            step: if is_uniform { Some(0) } else { step },
            first_zeros: first_zeros.min(AxisFacts::ALL_BITS),
            equal_bits: if is_uniform { AxisFacts::ALL_BITS } else { equal_bits },
        }
    }

    /// The facts of an axis whose lanes are all equal.
    fn uniform(values: IntFacts) -> AxisFacts {
        AxisFacts::new(Some(0), values.trailing_zeros(), 0)
    }
}

type Axes = SmallVec<[AxisFacts; 2]>;

/// The facts of each axis of each value, given the `bounds` that [`analyse`](super::analyse) finds.
pub fn analyse_lanes(kernel: &Kernel, bounds: &ValueMap<IntFacts>) -> ValueMap<Axes> {
    let mut analysis = Analysis { kernel, bounds, lanes: kernel.value_map(Axes::new()) };
    kernel.walk(Kernel::BODY, &mut |op| {
        for &param in op.regions.iter().flat_map(|&region| &kernel[region].params) {
            analysis.define(param, None);
        }
        op.results.iter().for_each(|&result| analysis.define(result, Some(op)));
    });
    analysis.lanes
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    bounds: &'a ValueMap<IntFacts>,
    lanes: ValueMap<Axes>,
}

impl Analysis<'_> {
    fn define(&mut self, value: Value, op: Option<&Op>) {
        let (shape, bounds) = (self.kernel.shape(value), self.bounds[value]);
        let axis = |axis: usize| match op.and_then(|op| self.along(op, axis)) {
            _ if shape[axis] == 1 => AxisFacts::uniform(bounds),
            Some(facts) => {
                AxisFacts { first_zeros: facts.first_zeros.max(bounds.trailing_zeros()), ..facts }
            }
            None => AxisFacts::new(None, bounds.trailing_zeros(), 0),
        };
        self.lanes[value] = (0..shape.rank()).map(axis).collect();
    }

    fn along(&self, op: &Op, axis: usize) -> Option<AxisFacts> {
        let first = || op.operands[0];
        match op.kind {
            OpKind::Iota(_) => Some(AxisFacts::new(Some(1), AxisFacts::ALL_BITS, 0)),
            OpKind::LanesBelow(_) => {
                Some(AxisFacts::new(None, 0, self.bounds[first()].trailing_zeros()))
            }
            OpKind::Broadcast(shape) => {
                let from = self.kernel.shape(first());
                let own = (axis + from.rank())
                    .checked_sub(shape.rank())
                    .map(|axis| self.lanes[first()][axis]);
                own.or(Some(AxisFacts::uniform(self.bounds[first()])))
            }
            OpKind::Permute(order) => Some(self.lanes[first()][order.source(axis)]),
            OpKind::Reshape(shape) => {
                // An axis is kept if it has the same extent, and as many elements after it.
                let (from, after) = (self.kernel.shape(first()), |extents: &[usize]| {
                    extents.iter().product::<usize>()
                });
                let kept = (0..from.rank()).find(|&old| {
                    from[old] == shape[axis] && after(&from[old..]) == after(&shape[axis..])
                });
                kept.map(|old| self.lanes[first()][old])
            }
            kind if kind.is_elementwise() => self.elementwise(op, axis),
            _ => None,
        }
    }

    fn elementwise(&self, op: &Op, axis: usize) -> Option<AxisFacts> {
        let operands: Axes = op
            .operands
            .iter()
            .map(|&operand| self.lanes[operand].get(axis).copied())
            .collect::<Option<_>>()?;
        let equal_bits = operands.iter().map(|facts| facts.equal_bits).min()?;
        let (from, to) = (self.kernel.dtype(op.operands[0]), self.kernel.dtype(op.result()));
        let constant =
            |index: usize| self.bounds[op.operands[index]].value().map(|value| value as i64);
        let scaled =
            |facts: AxisFacts, factor: Option<i64>| Some(facts.step?.wrapping_mul(factor?));
        let (step, zeros, equal_bits) = match (op.kind, &operands[..]) {
            _ if !from.is_int() => (None, 0, equal_bits),
            (OpKind::Binary(sum @ (BinaryOp::Add | BinaryOp::Sub)), &[x, y]) => {
                let other = scaled(y, Some(if sum == BinaryOp::Add { 1 } else { -1 }));
                (
                    x.step.zip(other).map(|(x, y)| x.wrapping_add(y)),
                    x.first_zeros.min(y.first_zeros),
                    equal_bits,
                )
            }
            (OpKind::Binary(BinaryOp::Mul), &[x, y]) => (
                scaled(x, constant(1)).or(scaled(y, constant(0))),
                x.first_zeros + y.first_zeros,
                equal_bits,
            ),
            (OpKind::Cast(_) | OpKind::Bitcast(_), &[x]) if to.is_int() => (
                x.step.filter(|&step| self.keeps_step(op.operands[0], step, to)),
                x.first_zeros,
                equal_bits,
            ),
            // A rising value meets a limit only where a group starts, if both are multiples of its size.
            (OpKind::Compare(CompareOp::Lt | CompareOp::Ge), &[x, y]) if x.step == Some(1) => {
                let limit_zeros = self.bounds[op.operands[1]].trailing_zeros();
                (None, 0, x.first_zeros.min(limit_zeros).min(y.equal_bits).min(from.bits() - 1))
            }
            _ => (None, 0, equal_bits),
        };
        Some(AxisFacts::new(step, zeros, equal_bits))
    }

    /// Whether lanes of `value` that are `step` apart in its own type stay so as `to`.
    fn keeps_step(&self, value: Value, step: i64, to: Dtype) -> bool {
        let (from, bounds) = (self.kernel.dtype(value), self.bounds[value]);
        let half = 1_i128 << (from.bits() - 1);
        to.size() <= from.size()
            || bounds.max() - bounds.min() < half && i128::from(step).abs() < half
    }
}
