//! Turns tests into masks, where an op needs them.

use super::Padding;
use super::analysis::MAX_TESTS;
use super::test::{Axes, Term, TermId, Test};
use crate::passes::rewrite::Pass;
use crate::{
    BinaryOp, CompareOp, Dtype, Op, OpKind, Permutation, ReduceOp, Scalar, Shape, UnaryOp, Value,
};

impl<'k> Padding<'k> {
    /// `x` with `fill` in the lanes that fail any of `tests`.
    ///
    /// Each test is a `select` of its own, so that simplification can deal with them one by one.
    pub(super) fn replace(&mut self, x: Value, tests: &[Test], fill: Value) -> Value {
        let shape = self.rewriter.shape(x);
        tests.iter().fold(x, |x, test| {
            let mask = self.mask(test.term, test.axes, shape);
            self.rewriter.new.value(OpKind::Select, &[mask, x, fill])
        })
    }

    /// `mask`, but false in the lanes that fail any of `tests`.
    pub(super) fn restrict(&mut self, mask: Value, tests: &[Test]) -> Value {
        let shape = self.rewriter.shape(mask);
        tests.iter().fold(mask, |all, test| {
            let mask = self.mask(test.term, test.axes, shape);
            self.rewriter.new.binary(BinaryOp::And, all, mask)
        })
    }

    /// The mask of a term that lies along these axes of `shape`.
    pub(super) fn mask(&mut self, term: TermId, axes: Axes, shape: Shape) -> Value {
        let (mut mask, own) = (self.term(term), self.analysis.terms[term].shape);
        if !axes.iter().flatten().is_sorted() {
            let mut order: Vec<_> = (0..own.rank()).collect();
            order.sort_by_key(|&axis| axes[axis]);
            let order = Permutation::new(&order).expect("sorting keeps each axis");
            mask = self.rewriter.new.value(OpKind::Permute(order), &[mask]);
        }
        if !own.is_empty() {
            mask =
                self.rewriter.reshape(mask, shape.keeping(|axis| axes.contains(&Some(axis as u8))));
        }
        self.rewriter.new.broadcast(mask, shape)
    }

    fn term(&mut self, id: TermId) -> Value {
        match self.analysis.terms[id].term {
            // The kernel is refused, and only the limit bounds this recursion.
            _ if self.analysis.terms[id].height > MAX_TESTS => {
                self.rewriter.splat(Scalar::from_bool(true), self.analysis.terms[id].shape)
            }
            Term::Lost => unreachable!("it is too high"),
            Term::Bound { origin, extent, lanes } => {
                let (origin, extent) = (self.rewriter.image(origin), self.rewriter.image(extent));
                let new = &mut self.rewriter.new;
                if lanes == 1 {
                    return new.value(OpKind::Compare(CompareOp::Lt), &[origin, extent]);
                }
                let count = new.binary(BinaryOp::SaturatingSub, extent, origin);
                new.value(OpKind::LanesBelow(lanes), &[count])
            }
            Term::When { condition, arm, inner } => {
                let (mask, mut elsewhere) = (self.term(inner), self.rewriter.image(condition));
                let new = &mut self.rewriter.new;
                if arm == 0 {
                    elsewhere = new.value(OpKind::Unary(UnaryOp::Not), &[elsewhere]);
                }
                let elsewhere = new.broadcast(elsewhere, self.analysis.terms[id].shape);
                new.binary(BinaryOp::Or, mask, elsewhere)
            }
            Term::Yielded { .. } => self.yielded[&id],
            Term::Reshaped { inner, axes, from, to } => {
                let mask = self.mask(inner, axes, from);
                self.rewriter.reshape(mask, to)
            }
            Term::Any { inner, axis } => {
                let mask = self.term(inner);
                self.rewriter.new.value(OpKind::Reduce(ReduceOp::Max, axis), &[mask])
            }
            Term::Sliced { inner, axes, from, lanes } => {
                let mask = self.mask(inner, axes, from);
                self.moved(mask, OpKind::Slice(lanes), &[])
            }
            Term::Taken { inner, axes, from, positions } => {
                let mask = self.mask(inner, axes, from);
                self.moved(mask, OpKind::Take, &[self.rewriter.image(positions)])
            }
            Term::Both { parts, shape } => {
                let key = (id, self.rewriter.new.open_regions()[self.rewriter.depth()]);
                if let Some(&both) = self.joined.get(&key) {
                    return both;
                }
                let [first, second] = parts.map(|(term, axes)| self.mask(term, axes, shape));
                let both = self.rewriter.new.binary(BinaryOp::And, first, second);
                self.joined.insert(key, both);
                both
            }
            Term::Sorted { inner, axes, shape, axis } => {
                let mask = self.mask(inner, axes, shape);
                self.sorted(mask, axis)
            }
        }
    }

    /// `mask` after a slice or a take, with true in the lanes that are made up.
    fn moved(&mut self, mask: Value, kind: OpKind, positions: &[Value]) -> Value {
        let all = self.rewriter.splat(Scalar::from_bool(true), self.rewriter.shape(mask));
        let new = &mut self.rewriter.new;
        let [moved, real] = [mask, all].map(|x| new.value(kind, &[&[x], positions].concat()));
        let made_up = new.value(OpKind::Unary(UnaryOp::Not), &[real]);
        new.binary(BinaryOp::Or, moved, made_up)
    }

    /// As many lanes along `axis` as pass in `mask`, but the first ones.
    fn sorted(&mut self, mask: Value, axis: usize) -> Value {
        let shape = self.rewriter.shape(mask);
        let new = &mut self.rewriter.new;
        let lanes = new.value(OpKind::Iota(shape[axis]), &[]);
        let lanes = new.value(OpKind::Reshape(shape.keeping(|own| own == axis)), &[lanes]);
        let [lanes, ones] = [lanes, mask].map(|x| new.value(OpKind::Cast(Dtype::U32), &[x]));
        let count = new.value(OpKind::Reduce(ReduceOp::Sum, axis), &[ones]);
        let operands = [lanes, count].map(|x| new.broadcast(x, shape));
        new.value(OpKind::Compare(CompareOp::Lt), &operands)
    }

    /// Keeps a branch, and has it yield the masks that cannot be made after it.
    pub(super) fn branch(&mut self, op: &'k Op) {
        let extra = self.analysis.yielded.remove(&op.regions[0]).unwrap_or_default();
        let arms = [op.regions[0], op.regions[1]].map(|region| {
            self.rewriter.open(&[]);
            let mut yields = self.inline(region);
            yields.extend(extra.iter().map(|&id| match self.analysis.terms[id].term {
                Term::Yielded { region: own, inner, .. } if own == region => self.term(inner),
                _ => self.rewriter.splat(Scalar::from_bool(true), self.analysis.terms[id].shape),
            }));
            self.rewriter.new.close_region(&yields)
        });
        let results = self.rewriter.results(OpKind::If, &self.rewriter.images(&op.operands), &arms);
        let (own, masks) = results.split_at(op.results.len());
        self.rewriter.bind(&op.results, own);
        self.yielded.extend(extra.into_iter().zip(masks.iter().copied()));
    }
}
