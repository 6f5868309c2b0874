//! Makes padding explicit, so that it never counts.
//!
//! A lane that a load finds out of bounds fails that axis's test. [`analysis`] follows the tests
//! through the kernel. Each op that skips padding then gets a `select` that puts its identity in
//! the failing lanes, and every other op computes as if the zeros were real. Nothing here reads the
//! launch facts: masks are made for every load, and later passes fold the ones that are not needed.

mod accumulations;
mod analysis;
mod masks;
mod refusals;
mod test;

use rustc_hash::FxHashMap;

use self::accumulations::Step;
use self::analysis::Analysis;
use self::test::{TermId, Test};
use super::rewrite::{Pass, Rewriter};
use crate::{
    BinaryOp, Diagnostic, Diagnostics, Kernel, Op, OpKind, Permutation, ReduceOp, Scalar, Value,
};

/// Removes `fill` and `valid`, and masks the operands of the ops that skip padding.
///
/// It tells positions apart by their values, and takes those defined in a loop to change with it.
/// So run [`place_indices`](super::place_indices) first.
pub fn lower_padding(kernel: &Kernel) -> Result<Kernel, Diagnostics> {
    let mut pass = Padding {
        rewriter: Rewriter::new(kernel),
        analysis: Analysis::of(kernel),
        yielded: FxHashMap::default(),
        mistakes: Vec::new(),
    };
    pass.run();
    if pass.mistakes.is_empty() {
        Ok(pass.rewriter.new.finish())
    } else {
        Err(kernel.report(pass.mistakes))
    }
}

struct Padding<'k> {
    rewriter: Rewriter<'k>,
    analysis: Analysis<'k>,
    /// The new value of each term that a branch has yielded.
    yielded: FxHashMap<TermId, Value>,
    mistakes: Vec<Diagnostic>,
}

impl<'k> Pass<'k> for Padding<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let result = match op.kind {
            OpKind::Fill => self.fill(op),
            OpKind::Valid => self.valid(op),
            OpKind::Reduce(reduce, axis) => self.reduce(op, reduce, axis),
            OpKind::Mma(crate::Precision::Full) => self.mma(op),
            OpKind::Binary(operator) if let Some(&step) = self.analysis.steps.get(&op.result()) => {
                self.accumulate(op, operator, step)
            }
            OpKind::If => return self.branch(op),
            OpKind::For => {
                self.keep(op);
                return self.check_variables(op);
            }
            _ => return self.keep(op),
        };
        self.rewriter.bind(&op.results, &[result]);
    }
}

/// Puts the tests of each axis together, so that their masks can merge, and those of `first` before
/// the rest, so that the others can move after its reduction.
fn grouped(mut tests: Vec<Test>, first: usize) -> Vec<Test> {
    tests.sort_by_key(|test| (!test.spans(first), test.spans));
    tests
}

impl Padding<'_> {
    /// The tests of `value`, [`grouped`].
    fn tests(&self, value: Value, first: usize) -> Vec<Test> {
        grouped(self.analysis.tests[value].to_vec(), first)
    }

    /// The image of `value`, with `identity` in the lanes that fail any of `tests`.
    fn skipping(&mut self, value: Value, tests: &[Test], identity: Scalar) -> Value {
        let x = self.rewriter.image(value);
        if tests.is_empty() {
            return x;
        }
        let identity = self.rewriter.splat(identity, self.rewriter.shape(x));
        self.replace(x, tests, identity)
    }

    fn fill(&mut self, op: &Op) -> Value {
        self.check_count(op, op.operands[0]);
        let [x, fill] = [0, 1].map(|index| self.rewriter.image(op.operands[index]));
        self.replace(x, &self.tests(op.operands[0], 0), fill)
    }

    fn valid(&mut self, op: &Op) -> Value {
        self.check_count(op, op.operands[0]);
        let shape = self.rewriter.old.shape(op.result());
        let all = self.rewriter.splat(Scalar::from_bool(true), shape);
        self.tests(op.operands[0], 0).iter().fold(all, |valid, test| {
            let mask = self.mask(test.term, test.axes, shape);
            self.rewriter.new.binary(BinaryOp::And, valid, mask)
        })
    }

    fn reduce(&mut self, op: &Op, reduce: ReduceOp, axis: usize) -> Value {
        let x = op.operands[0];
        self.check_unmixed(op, x, |_| true);
        let identity = reduce.identity(self.rewriter.old.dtype(x));
        let counted = self.skipping(x, &self.tests(x, axis), identity);
        self.rewriter.new.value(op.kind, &[counted])
    }

    /// Each operand is zeroed by the other's tests of the contracted axis too, or an infinity
    /// facing a zero would make a NaN.
    fn mma(&mut self, op: &Op) -> Value {
        let zero = Scalar::from_bits(self.rewriter.old.dtype(op.operands[0]), 0);
        let transpose = Permutation::new(&[1, 0]).expect("each axis is named once");
        let [a, b] = [(0, 1), (1, 0)].map(|(own, other)| {
            // Operand 0 contracts its axis 1, and operand 1 its axis 0.
            self.check_unmixed(op, op.operands[own], |_| true);
            let mut tests = self.tests(op.operands[own], other);
            for test in self.tests(op.operands[other], own) {
                if test.spans(own) || test.spans == 0 {
                    let facing = self.analysis.terms.without_axis(test, other).permuted(transpose);
                    tests.extend(Some(facing).filter(|facing| !tests.contains(facing)));
                }
            }
            self.skipping(op.operands[own], &grouped(tests, other), zero)
        });
        let acc = self.rewriter.image(op.operands[2]);
        self.rewriter.new.value(OpKind::Mma(crate::Precision::Full), &[a, b, acc])
    }

    /// The tests that the step `op` skips by.
    fn varying(&self, op: &Op, step: Step) -> Vec<Test> {
        let mut tests = self.tests(op.operands[1 - step.variable], 0);
        tests.retain(|test| self.analysis.varies(test, step.depth));
        tests
    }

    fn accumulate(&mut self, op: &Op, operator: BinaryOp, step: Step) -> Value {
        let (old, tests) = (self.rewriter.old, self.varying(op, step));
        let (variable, x) = (op.operands[step.variable], op.operands[1 - step.variable]);
        self.check_unmixed(op, x, |test| tests.contains(test));
        if let (Some(before), Some(&previous)) =
            (old.producer(variable), self.analysis.steps.get(&variable))
        {
            // In `acc + x + 1.0`, nothing says whether the lanes that skip `x` skip the 1.0.
            match (tests.first(), self.varying(before, previous).first()) {
                (Some(&test), None) | (None, Some(&test)) => self.refuse_varying(op, test),
                _ => {}
            }
        }
        let dtype = old.dtype(x);
        let identity = match ReduceOp::ALL.iter().find(|reduce| reduce.combiner() == operator) {
            // Unlike an infinity, a NaN leaves a variable that is NaN as it is.
            Some(ReduceOp::Min | ReduceOp::Max) if dtype.is_float() => {
                Scalar::from_f64(dtype, f64::NAN)
            }
            reduce => reduce.expect("a step's operator is a reduction's").identity(dtype),
        };
        let mut operands = self.rewriter.images(&op.operands);
        operands[1 - step.variable] = self.skipping(x, &tests, identity);
        self.rewriter.new.value(op.kind, &operands)
    }
}
