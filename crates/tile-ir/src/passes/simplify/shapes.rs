//! Collapses chains of reshapes, permutes and broadcasts, and moves broadcasts last, so that work
//! is done on the smallest tile that holds its inputs.

use super::Simplifier;
use crate::passes::rewrite::Values;
use crate::{OpKind, Permutation, Shape, Value};

impl Simplifier<'_> {
    /// What `value` is a broadcast of.
    pub(super) fn repeated(&self, value: Value) -> Option<Value> {
        if let (OpKind::Broadcast(_), [source]) = self.made(value)? { Some(source) } else { None }
    }

    pub(super) fn simpler_broadcast(&mut self, x: Value, shape: Shape) -> Option<Value> {
        if self.shape(x) == shape {
            return Some(x);
        }
        self.repeated(x).map(|source| self.make(OpKind::Broadcast(shape), &[source]))
    }

    pub(super) fn simpler_reshape(&mut self, x: Value, to: Shape) -> Option<Value> {
        let from = self.shape(x);
        if from == to || from.is_empty() {
            return Some(self.make(OpKind::Broadcast(to), &[x]));
        }
        match self.made(x)? {
            (OpKind::Reshape(_), [source]) => Some(self.make(OpKind::Reshape(to), &[source])),
            (OpKind::Broadcast(_), [source]) if self.shape(source).is_empty() => {
                Some(self.make(OpKind::Broadcast(to), &[source]))
            }
            (OpKind::Broadcast(_), [source]) if from.differs_by_units(to) => {
                let (has, axes) = (self.shape(source), from.long_axes().zip(to.long_axes()));
                let thin = axes.fold(to, |thin, (old, new)| thin.with_extent(new, has[old]));
                let source = self.make(OpKind::Reshape(thin), &[source]);
                Some(self.make(OpKind::Broadcast(to), &[source]))
            }
            _ => None,
        }
    }

    pub(super) fn simpler_permute(&mut self, x: Value, order: Permutation) -> Option<Value> {
        let (from, to) = (self.shape(x), self.shape(x).permuted(order));
        if order.iter().filter(|&axis| from[axis] > 1).is_sorted() {
            return Some(self.make(OpKind::Reshape(to), &[x]));
        }
        match self.made(x)? {
            (OpKind::Permute(first), [source]) => {
                let both: Vec<_> = order.iter().map(|axis| first.source(axis)).collect();
                Some(self.make(OpKind::Permute(Permutation::new(&both)?), &[source]))
            }
            (OpKind::Broadcast(_), [mut source]) => {
                if !self.shape(source).is_empty() {
                    source = self.make(OpKind::Permute(order), &[source]);
                }
                Some(self.make(OpKind::Broadcast(to), &[source]))
            }
            _ => None,
        }
    }

    /// Does an elementwise op before the broadcasts of its operands, if they all repeat along an axis.
    pub(super) fn before_broadcast(&mut self, kind: OpKind, operands: &[Value]) -> Option<Value> {
        let sources: Values = operands.iter().map(|&x| self.repeated(x)).collect::<Option<_>>()?;
        let thin =
            sources.iter().try_fold(Shape::SCALAR, |thin, &x| thin.broadcast(self.shape(x)))?;
        let shape = self.shape(operands[0]);
        (thin != shape).then(|| {
            let sources: Values =
                sources.iter().map(|&x| self.make(OpKind::Broadcast(thin), &[x])).collect();
            let result = self.make(kind, &sources);
            self.make(OpKind::Broadcast(shape), &[result])
        })
    }
}
