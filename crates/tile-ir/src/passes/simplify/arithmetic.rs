//! Identities of elementwise ops. Floats have almost none: `x + 0.0` turns -0 into +0.
//! `x - 0.0` does not.

use super::Simplifier;
use crate::{BinaryOp, CompareOp, Dtype, OpKind, Scalar, UnaryOp, Value};

/// Whether every value of `from` is one of `to`, both being floats or both integers.
fn widens(from: Dtype, to: Dtype) -> bool {
    let ((low, high), (least, greatest)) = (from.int_range(), to.int_range());
    match (from.is_float(), to.is_float()) {
        (true, true) => from.size() < to.size(),
        (false, false) => least <= low && high <= greatest,
        _ => false,
    }
}

impl Simplifier<'_> {
    pub(super) fn simpler_arithmetic(&mut self, kind: OpKind, operands: &[Value]) -> Option<Value> {
        if let Some(constant) = self.rewriter.evaluate(kind, operands) {
            return Some(self.rewriter.splat(constant, self.shape(operands[0])));
        }
        let exact = !self.kernel().dtype(operands[0]).is_float();
        match (kind, operands) {
            (OpKind::Select, &[mask, x, y]) => self.simpler_select(mask, x, y),
            (OpKind::Cast(dtype), &[x]) => self.simpler_cast(x, dtype),
            (OpKind::Bitcast(dtype), &[x]) => (self.kernel().dtype(x) == dtype).then_some(x),
            (OpKind::Unary(UnaryOp::Neg | UnaryOp::Not), &[x]) => {
                self.made_by(kind, x).map(|[x]| x)
            }
            (OpKind::Binary(op), &[x, y]) if exact => self
                .integer_identity(op, x, y)
                .or_else(|| op.is_commutative().then(|| self.integer_identity(op, y, x))?),
            (OpKind::Binary(BinaryOp::Sub), &[x, y]) => {
                self.constant(y).is_some_and(|y| y.bits() == 0).then_some(x)
            }
            (OpKind::Compare(op), &[x, y]) if exact => self.simpler_compare(op, x, y),
            _ => None,
        }
    }

    fn integer_identity(&mut self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, SaturatingSub, Shl, Shr, Sub, Xor};
        let ty = self.kernel().type_of(x);
        let (zero, ones) = (Scalar::from_bits(ty.dtype, 0), Scalar::from_bits(ty.dtype, u64::MAX));
        let (least, greatest) = ty.dtype.int_range();
        match (op, self.constant(y).map(Scalar::to_int)) {
            (Min | Max | And | Or, _) if x == y => Some(x),
            (Sub | SaturatingSub | Xor, _) if x == y => Some(self.rewriter.splat(zero, ty.shape)),
            (Add | Sub | SaturatingSub | Or | Xor | Shl | Shr | Rem, Some(0)) => Some(x),
            (Mul | Div, Some(1)) => Some(x),
            (Mul | And | Div, Some(0)) => Some(y),
            (And, Some(constant)) if constant == ones.to_int() => Some(x),
            (Or, Some(constant)) if constant == ones.to_int() => Some(y),
            (Min, Some(constant)) if constant == greatest => Some(x),
            (Max, Some(constant)) if constant == least => Some(x),
            (Sub, _) => match self.made_by(OpKind::Binary(Add), x)? {
                [kept, added] | [added, kept] if added == y => Some(kept),
                _ => None,
            },
            _ => None,
        }
    }

    fn simpler_compare(&mut self, op: CompareOp, x: Value, y: Value) -> Option<Value> {
        if x == y {
            let holds = matches!(op, CompareOp::Eq | CompareOp::Le | CompareOp::Ge);
            return Some(self.rewriter.splat(Scalar::from_bool(holds), self.shape(x)));
        }
        let [high, low] = self.made_by(OpKind::Binary(BinaryOp::SaturatingSub), x)?;
        (op == CompareOp::Ne && self.is_zero(y))
            .then(|| self.make(OpKind::Compare(CompareOp::Lt), &[low, high]))
    }

    fn simpler_cast(&mut self, x: Value, to: Dtype) -> Option<Value> {
        let from = self.kernel().dtype(x);
        if from == to {
            return Some(x);
        }
        if let Some((OpKind::Cast(_), [first])) = self.made(x) {
            let source = self.kernel().dtype(first);
            // The way back to `e5m2` saturates its infinities.
            let exact = widens(source, from) && (source, to) != (Dtype::E5M2, Dtype::E5M2);
            return exact.then(|| self.make(OpKind::Cast(to), &[first]));
        }
        // This brings the mask of a narrow float next to its reduction.
        let [mask, kept, fill] = self.made_by(OpKind::Select, x)?;
        (from.is_narrow_float() && widens(from, to) && self.constant(fill).is_some()).then(|| {
            let [kept, fill] = [kept, fill].map(|arm| self.make(OpKind::Cast(to), &[arm]));
            self.make(OpKind::Select, &[mask, kept, fill])
        })
    }
}
