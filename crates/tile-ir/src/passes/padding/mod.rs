//! Makes padding explicit, so that it never counts.
//!
//! A lane that a load finds out of bounds fails that axis's test. [`analysis`] follows the tests
//! through the kernel. Each op that skips padding then gets a `select` that puts its identity in
//! the failing lanes, and every other op computes as if the zeros were real. Nothing here reads the
//! launch facts: masks are made for every load, and later passes fold the ones that are not needed.

mod accumulations;
mod analysis;
mod masks;
mod moves;
mod refusals;
mod steps;
mod test;
mod unrolled;

use rustc_hash::FxHashMap;

use self::analysis::Analysis;
use self::test::{TermId, Test};
pub use self::unrolled::mark_unrolled_steps;
use super::rewrite::{Pass, Rewriter};
use crate::{
    Diagnostic, Diagnostics, Dtype, Kernel, Lanes, Op, OpKind, Permutation, ReduceOp, RegionId,
    Scalar, UnaryOp, Value,
};

/// Removes `fill`, `valid`, `step` and `fold`, and masks the operands of the ops that skip padding.
///
/// It tells positions apart by their values, and takes those defined in a loop to change with it.
/// So run [`place_indices`](super::place_indices) first.
pub fn lower_padding(kernel: &Kernel) -> Result<Kernel, Diagnostics> {
    let mut pass = Padding {
        rewriter: Rewriter::new(kernel),
        analysis: Analysis::of(kernel),
        yielded: FxHashMap::default(),
        joined: FxHashMap::default(),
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
    /// The masks of terms with two parts that each new region has made. Parts can have parts in
    /// common, so making each anew would take exponential time.
    joined: FxHashMap<(TermId, RegionId), Value>,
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
            OpKind::Mma(_) => self.mma(op),
            OpKind::Histogram(bins) => self.histogram(op, bins),
            OpKind::Scatter(_) | OpKind::Atomic(..) => return self.write(op),
            OpKind::Scan(axis, _) | OpKind::Fold(axis) => return self.scan(op, axis),
            OpKind::Sort(axis) => return self.sort(op, axis),
            OpKind::Binary(_) | OpKind::MulAdd
                if let Some(&step) = self.analysis.steps.get(&op.result()) =>
            {
                self.accumulate(op, step)
            }
            OpKind::Step(_) => self.unrolled_step(op),
            OpKind::If => return self.branch(op),
            OpKind::For | OpKind::Loop => {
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

impl<'k> Padding<'k> {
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

    /// The tests of `values`, [`grouped`], once it is checked that `op` can skip by them.
    fn skipped(&mut self, op: &Op, values: &[Value], first: usize) -> Vec<Test> {
        let tests = self.analysis.all(values);
        self.check_unmixed(op, &tests, |_| true);
        grouped(tests.to_vec(), first)
    }

    fn fill(&mut self, op: &Op) -> Value {
        let [x, fill] = [0, 1].map(|index| self.rewriter.image(op.operands[index]));
        if x == fill {
            return x;
        }
        let tests = self.tests(op.operands[0], 0);
        self.check_count(op, &tests);
        self.replace(x, &tests, fill)
    }

    fn valid(&mut self, op: &Op) -> Value {
        let (tests, shape) = (self.tests(op.operands[0], 0), self.rewriter.old.shape(op.result()));
        self.check_count(op, &tests);
        let all = self.rewriter.splat(Scalar::from_bool(true), shape);
        self.restrict(all, &tests)
    }

    fn reduce(&mut self, op: &Op, reduce: ReduceOp, axis: usize) -> Value {
        let (x, tests) = (op.operands[0], self.skipped(op, &op.operands, axis));
        let counted = self.skipping(x, &tests, reduce.identity(self.rewriter.old.dtype(x)));
        self.rewriter.new.value(op.kind, &[counted])
    }

    fn histogram(&mut self, op: &Op, bins: usize) -> Value {
        let (tests, no_bin) = (self.skipped(op, &op.operands, 0), bins as u64);
        let counted = self.skipping(op.operands[0], &tests, Scalar::from_bits(Dtype::U64, no_bin));
        self.rewriter.new.value(op.kind, &[counted])
    }

    fn write(&mut self, op: &Op) {
        let tests = self.skipped(op, &op.operands, 0);
        let mut operands = self.rewriter.images(&op.operands);
        operands[0] = self.restrict(operands[0], &tests);
        let results = self.rewriter.results(op.kind, &operands, &[]);
        self.rewriter.bind(&op.results, &results);
    }

    /// A lane is skipped in every tile if it is padding in any.
    fn scan(&mut self, op: &'k Op, axis: usize) {
        let (count, shape) = (op.results.len(), self.rewriter.old.shape(op.operands[0]));
        let tests = self.skipped(op, &op.operands[..count], axis);
        let mut operands = self.rewriter.images(&op.operands);
        for slot in 0..count {
            let identity = self.rewriter.new.broadcast(operands[count + slot], shape);
            operands[slot] = self.replace(operands[slot], &tests, identity);
        }
        let region = self.region(op, op.regions[0]);
        let kind = OpKind::Scan(axis, op.kind == OpKind::Scan(axis, true));
        let mut results = self.rewriter.results(kind, &operands, &[region]);
        if kind != op.kind {
            let last = Lanes { axis, start: shape[axis] as i32 - 1, len: 1, reversed: false };
            for result in &mut results {
                *result = self.rewriter.new.value(OpKind::Slice(last), &[*result]);
            }
        }
        self.rewriter.bind(&op.results, &results);
    }

    /// Whether a lane is padding becomes the first key.
    fn sort(&mut self, op: &Op, axis: usize) {
        let mut tests = self.skipped(op, &op.operands, axis);
        tests.retain(|test| moves::orders(test, axis));
        let mut keys = self.rewriter.images(&op.operands);
        let all = self.rewriter.splat(Scalar::from_bool(true), self.rewriter.shape(keys[0]));
        let is_data = self.restrict(all, &tests);
        keys.insert(0, self.rewriter.new.value(OpKind::Unary(UnaryOp::Not), &[is_data]));
        let sorted = self.rewriter.results(op.kind, &keys, &[]);
        self.rewriter.bind(&op.results, &sorted[1..]);
    }

    /// Each operand is zeroed by the other's tests of the contracted axis too, or an infinity
    /// facing a zero would make a NaN.
    fn mma(&mut self, op: &Op) -> Value {
        let last = self.rewriter.old.shape(op.result()).rank() - 1;
        let order: Vec<_> = (0..last - 1).chain([last, last - 1]).collect();
        let transpose = Permutation::new(&order).expect("each axis is named once");
        let [a, b] = [(0, 1), (1, 0)].map(|(own, other)| {
            // Operand 0 contracts its last axis, and operand 1 the one before.
            let (contracted, opposite) = (last - own, last - other);
            let mut tests = self.skipped(op, &[op.operands[own]], contracted);
            for test in self.tests(op.operands[other], opposite) {
                if test.spans(opposite) || test.spans == 0 {
                    let any = self.analysis.terms.without_axis(test, contracted);
                    let facing = any.permuted(transpose);
                    tests.extend(Some(facing).filter(|facing| !tests.contains(facing)));
                }
            }
            self.zeroed(op.operands[own], &grouped(tests, contracted))
        });
        let acc = self.rewriter.image(op.operands[2]);
        self.rewriter.new.value(op.kind, &[a, b, acc])
    }

    /// A factor with a zero of either sign in the lanes that fail `tests`. One that is negated is
    /// masked first, where its load may do the work.
    fn zeroed(&mut self, factor: Value, tests: &[Test]) -> Value {
        let (old, negate) = (self.rewriter.old, OpKind::Unary(UnaryOp::Neg));
        let zero = Scalar::from_bits(old.dtype(factor), 0);
        match old.producer(factor) {
            Some(op) if op.kind == negate && !tests.is_empty() => {
                let masked = self.skipping(op.operands[0], tests, zero);
                self.rewriter.new.value(negate, &[masked])
            }
            _ => self.skipping(factor, tests, zero),
        }
    }
}
