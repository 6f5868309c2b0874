//! Leaves a loop variable as it is in the lanes where a step meets padding that changes.

use super::accumulations::{Step, unwrapped};
use super::test::Test;
use super::{Padding, grouped};
use crate::{BinaryOp, Dtype, Op, OpKind, ReduceOp, Scalar, Value};

/// The `x` for which `acc ⊕ x` is `acc`.
fn identity(operator: BinaryOp, dtype: Dtype) -> Scalar {
    match operator {
        // Unlike an infinity, a NaN leaves a variable that is NaN as it is.
        BinaryOp::Min | BinaryOp::Max if dtype.is_float() => Scalar::from_f64(dtype, f64::NAN),
        BinaryOp::Min => ReduceOp::Min.identity(dtype),
        BinaryOp::Max => ReduceOp::Max.identity(dtype),
        BinaryOp::Mul => Scalar::from_int(dtype, 1),
        BinaryOp::And => Scalar::from_bits(dtype, u64::MAX),
        _ => Scalar::from_bits(dtype, 0),
    }
}

impl Padding<'_> {
    /// The tests that the step `op` skips by.
    fn varying(&self, op: &Op, step: Step) -> Vec<Test> {
        let (analysis, all) = (&self.analysis, self.analysis.all(step.terms(op)));
        let lasts =
            |test: Test| all.binary_search(&test).is_ok() && !analysis.is_skipped(test, step.depth);
        // A test that lasts adds nothing by also coming out of a branch.
        let skips = |&test: &Test| !lasts(test) && !lasts(analysis.unguarded(test));
        grouped(all.iter().copied().filter(skips).collect(), 0)
    }

    pub(super) fn accumulate(&mut self, op: &Op, step: Step) -> Value {
        let (old, tests) = (self.rewriter.old, self.varying(op, step));
        self.check_unmixed(op, &self.analysis.all(step.terms(op)), |test| tests.contains(test));
        if let Some(before) = unwrapped(old, op.operands[step.variable])
            && let Some(&previous) = self.analysis.steps.get(&before.results[0])
        {
            self.check_alike(op, &tests, &self.varying(before, previous));
        }
        let mut operands = self.rewriter.images(&op.operands);
        let operator = match op.kind {
            // Even with an identity, an op would saturate an infinite `e5m2`.
            OpKind::Binary(operator) if old.dtype(op.result()) != Dtype::E5M2 => operator,
            _ => {
                let next = self.rewriter.new.value(op.kind, &operands);
                return self.replace(next, &tests, operands[step.variable]);
            }
        };
        let x = op.operands[1 - step.variable];
        operands[1 - step.variable] = self.skipping(x, &tests, identity(operator, old.dtype(x)));
        self.rewriter.new.value(op.kind, &operands)
    }

    /// The tests that an [`OpKind::Step`] skips by: those that it is given and does not keep.
    fn dropped(&self, op: &Op) -> Vec<Test> {
        let (mut tests, kept) = (self.tests(op.operands[1], 0), &self.analysis.tests[op.result()]);
        tests.retain(|test| kept.binary_search(test).is_err());
        tests
    }

    pub(super) fn unrolled_step(&mut self, op: &Op) -> Value {
        let (old, tests) = (self.rewriter.old, self.dropped(op));
        self.check_unmixed(op, &tests, |_| true);
        // An outer loop wraps the steps of an inner one again, and those need not follow directly.
        let is_innermost = |op: &Op| {
            old.producer(op.operands[1]).is_none_or(|next| !matches!(next.kind, OpKind::Step(_)))
        };
        let before = old.producer(op.operands[0]).filter(|before| before.kind == op.kind);
        if let Some(before) = before.filter(|before| is_innermost(before) && is_innermost(op)) {
            self.check_alike(op, &tests, &self.dropped(before));
        }
        let [acc, next] = [0, 1].map(|index| self.rewriter.image(op.operands[index]));
        self.replace(next, &tests, acc)
    }

    /// In `acc + x + 1.0`, nothing says whether the lanes that skip `x` skip the 1.0.
    fn check_alike(&mut self, op: &Op, skipped: &[Test], skipped_before: &[Test]) {
        if let (Some(&test), None) | (None, Some(&test)) = (skipped.first(), skipped_before.first())
        {
            self.refuse_varying(op, test);
        }
    }
}
