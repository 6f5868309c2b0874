//! Selects, above all those that the padding pass makes: they vanish, merge, or move to where the
//! tile is smaller.

use super::Simplifier;
use crate::{BinaryOp, OpKind, ReduceOp, Scalar, Shape, Value};

/// A mask of a form that a load's bounds can express.
#[derive(Clone, Copy)]
pub(super) enum Mask {
    /// This scalar in every lane.
    Uniform(Value),
    /// True for the first `count` lanes along `axis`.
    Below { axis: usize, count: Value },
}

impl Simplifier<'_> {
    pub(super) fn simpler_select(&mut self, mask: Value, x: Value, y: Value) -> Option<Value> {
        if let Some(constant) = self.constant(mask) {
            return Some([y, x][constant.bits() as usize]);
        }
        if self.same(x, y) || self.is_zero(y) && self.is_gathered_within(x, mask) {
            return Some(x);
        }
        let form = self.form(mask)?;
        if self.is_zero(y) {
            if self.is_zero_outside(x, form) {
                return Some(x);
            }
            if let Some(load) = self.load_within(x, form) {
                return Some(load);
            }
        }
        if matches!(form, Mask::Below { .. })
            && let Some(narrowed) = self.select_before_narrowing(mask, x, y)
        {
            return Some(narrowed);
        }
        let [inner, kept, fill] =
            self.made_by(OpKind::Select, x).filter(|inner| self.same(inner[2], y))?;
        let both = self.both(form, self.form(inner)?, self.shape(mask))?;
        Some(self.make(OpKind::Select, &[both, kept, fill]))
    }

    /// Whether `x` is a gather that reads only lanes of `mask`, and so is zero in the others.
    fn is_gathered_within(&self, x: Value, mask: Value) -> bool {
        let Some((OpKind::Gather(_), [own, _])) = self.made(x) else { return false };
        let sides = self.made_by::<2>(OpKind::Binary(BinaryOp::And), own);
        own == mask || sides.is_some_and(|sides| sides.contains(&mask))
    }

    /// Zeroes a float before it is narrowed, if that is being done anyway: the two selects can then
    /// be one. So the weights in attention are masked once for their sum and their `mma`.
    fn select_before_narrowing(&mut self, mask: Value, x: Value, y: Value) -> Option<Value> {
        let dtype = Some(self.kernel().dtype(x)).filter(|dtype| dtype.is_narrow_float())?;
        let [wide] = self.made_by(OpKind::Cast(dtype), x)?;
        (self.zeroed.contains(&wide) && self.is_zero(y)).then(|| {
            let zeros =
                self.rewriter.splat(Scalar::from_bits(self.kernel().dtype(wide), 0), self.shape(x));
            let masked = self.make(OpKind::Select, &[mask, wide, zeros]);
            self.zeroed.insert(masked);
            self.make(OpKind::Cast(dtype), &[masked])
        })
    }

    /// A mask that is the same along the reduced axis can wait until that axis is gone.
    pub(super) fn select_after_reduce(
        &mut self,
        op: ReduceOp,
        axis: usize,
        x: Value,
    ) -> Option<Value> {
        let [mask, kept, fill] = self.made_by(OpKind::Select, x)?;
        let (source, identity) = (self.repeated(mask)?, op.identity(self.kernel().dtype(x)));
        let uniform = self.shape(source).get(axis).is_none_or(|&extent| extent == 1);
        (uniform && self.constant(fill) == Some(identity)).then(|| {
            let reduced = self.make(OpKind::Reduce(op, axis), &[kept]);
            let mask = self.make(OpKind::Broadcast(self.shape(reduced)), &[source]);
            let fill = self.rewriter.splat(identity, self.shape(reduced));
            self.make(OpKind::Select, &[mask, reduced, fill])
        })
    }

    pub(super) fn form(&self, mask: Value) -> Option<Mask> {
        let thin = self.repeated(mask).unwrap_or(mask);
        let shape = self.shape(thin);
        if shape.is_empty() {
            return Some(Mask::Uniform(thin));
        }
        let lanes = self.made_by(OpKind::Reshape(shape), thin).map_or(thin, |[lanes]| lanes);
        let [count] = self.made_by(OpKind::LanesBelow(shape.elements()), lanes)?;
        let axis = shape.long_axes().next().filter(|&axis| shape[axis] == shape.elements())?;
        Some(Mask::Below { axis, count })
    }

    /// One mask that holds where both do, if it takes only scalar work to make.
    fn both(&mut self, a: Mask, b: Mask, shape: Shape) -> Option<Value> {
        let (axis, count) = match (a, b) {
            (Mask::Uniform(a), Mask::Uniform(b)) => {
                let both = self.binary(BinaryOp::And, a, b);
                return Some(self.make(OpKind::Broadcast(shape), &[both]));
            }
            (Mask::Uniform(any), Mask::Below { axis, count })
            | (Mask::Below { axis, count }, Mask::Uniform(any)) => {
                let none = self.rewriter.new.index(0);
                (axis, self.make(OpKind::Select, &[any, count, none]))
            }
            (Mask::Below { axis, count }, Mask::Below { axis: other, count: limit }) => {
                (axis, (axis == other).then(|| self.binary(BinaryOp::Min, count, limit))?)
            }
        };
        let lanes = self.make(OpKind::LanesBelow(shape[axis]), &[count]);
        let thin = self.make(OpKind::Reshape(shape.keeping(|other| other == axis)), &[lanes]);
        Some(self.make(OpKind::Broadcast(shape), &[thin]))
    }

    /// If `x` only reorders the axes of another value, that value and how `mask` falls on it.
    pub(super) fn through_view(&self, x: Value, mask: Mask) -> Option<(OpKind, Value, Mask)> {
        let (kind, [source]) = self.made(x)?;
        let from = self.shape(source);
        let moved = |to: &dyn Fn(usize) -> Option<usize>| match mask {
            Mask::Below { axis, count } => Some(Mask::Below { axis: to(axis)?, count }),
            uniform => Some(uniform),
        };
        let mask = match kind {
            OpKind::Permute(order) => moved(&|axis| Some(order.source(axis))),
            OpKind::Reshape(to) if from.differs_by_units(to) => {
                moved(&|axis| from.long_axes().nth(to.long_axes().position(|long| long == axis)?))
            }
            _ => None,
        };
        Some((kind, source, mask?))
    }
}
