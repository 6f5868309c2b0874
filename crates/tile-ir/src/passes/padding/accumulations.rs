//! Finds the steps `acc = acc ⊕ x` of loop variables, for the operators that have an identity.
//!
//! A step may stand in a branch, an arm of a `select` or an inner loop, or follow another with the
//! same operator. In `acc * a + x` the sum is no step: it is not the variable that `x` is added to.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::{BinaryOp, Carried, Kernel, Op, OpKind, RegionId, Shape, Value};

/// An op that folds a value into a loop variable.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// The operand that is the variable.
    pub variable: usize,
    /// The depth of the body of the outermost loop that accumulates with it.
    pub depth: usize,
}

impl Step {
    /// The other operands of `op`, which is this step.
    pub fn terms(self, op: &Op) -> &[Value] {
        if self.variable == 0 { &op.operands[1..] } else { &op.operands[..self.variable] }
    }
}

/// The steps of a kernel's loops, by their results.
pub(super) fn find(kernel: &Kernel) -> FxHashMap<Value, Step> {
    Search::of(kernel).steps
}

pub(super) struct Search<'k> {
    kernel: &'k Kernel,
    /// The results of loops that are their variables after some steps, with those steps.
    totals: FxHashMap<Value, Vec<Value>>,
    steps: FxHashMap<Value, Step>,
}

/// For an op that can be a step: the operator that it counts as, and the operands that can be `acc`.
fn operator(op: &Op) -> Option<(BinaryOp, Range<usize>)> {
    use BinaryOp::{Add, And, Max, Min, Mul, Or, Sub, Xor};
    match op.kind {
        OpKind::Binary(own @ (Add | Mul | Min | Max | And | Or | Xor)) => Some((own, 0..2)),
        OpKind::Binary(Sub) => Some((Add, 0..1)),
        OpKind::MulAdd => Some((Add, 2..3)),
        _ => None,
    }
}

fn adds_leading_axes(from: Shape, to: Shape) -> bool {
    from.rank() < to.rank() && from.with_rank(to.rank()) == to
}

/// The op that computes `value`, whatever [`OpKind::Step`]s it is wrapped in.
pub(super) fn unwrapped(kernel: &Kernel, value: Value) -> Option<&Op> {
    let mut op = kernel.producer(value)?;
    while let OpKind::Step(_) = op.kind {
        op = kernel.producer(op.operands[1])?;
    }
    Some(op)
}

impl<'k> Search<'k> {
    pub fn of(kernel: &'k Kernel) -> Search<'k> {
        let mut search =
            Search { kernel, totals: FxHashMap::default(), steps: FxHashMap::default() };
        search.region(Kernel::BODY, 0);
        search
    }

    /// The steps that make `next` of `variable`, each with its `acc`; none if it is not made so.
    pub fn between(&mut self, variable: Value, next: Value) -> Vec<(Value, Value)> {
        let versions = self.versions(variable, next);
        let steps = if versions.contains(&next) {
            self.mark([variable, next], &versions, 0)
        } else {
            vec![]
        };
        let acc = |step| Some(self.kernel.producer(step)?.operands[self.steps[&step].variable]);
        steps.into_iter().filter_map(|step| Some((step, acc(step)?))).collect()
    }

    /// Inner loops come first, so that an outer one has the last word on a step that they share.
    fn region(&mut self, region: RegionId, depth: usize) {
        let kernel = self.kernel;
        for op in kernel.ops(region) {
            op.regions.iter().for_each(|&inner| self.region(inner, depth + 1));
            if op.kind.is_loop() {
                let Carried { variables, next, .. } = kernel.carried(op);
                for ((&variable, &next), &result) in variables.iter().zip(next).zip(&op.results) {
                    let versions = self.versions(variable, next);
                    if versions.contains(&next) {
                        let steps = self.mark([variable, next], &versions, depth + 1);
                        self.totals.insert(result, steps);
                    }
                }
            }
        }
    }

    /// The values that `value` could be a later version of.
    fn sources(&self, value: Value) -> SmallVec<[Value; 2]> {
        let kernel = self.kernel;
        let Some(op) = kernel.producer(value) else { return smallvec![] };
        if let Some((own, sides)) = operator(op) {
            let alike =
                |&x: &Value| unwrapped(kernel, x).and_then(operator).is_none_or(|op| op.0 == own);
            return op.operands[sides].iter().copied().filter(alike).collect();
        }
        let slot = value.index() - op.results[0].index();
        match op.kind {
            OpKind::Select | OpKind::Step(_) => op.operands[1..].into(),
            // In an unrolled loop, a variable's first value gets its shape on the way.
            OpKind::Broadcast(_) => op.operands[..].into(),
            OpKind::Reshape(to) if adds_leading_axes(kernel.shape(op.operands[0]), to) => {
                op.operands[..].into()
            }
            OpKind::If => op.regions.iter().map(|&arm| kernel[arm].yields[slot]).collect(),
            _ if self.totals.contains_key(&value) => smallvec![kernel.carried(op).initial[slot]],
            _ => smallvec![],
        }
    }

    /// The values that are `variable` after some steps, on its way to becoming `next`.
    fn versions(&self, variable: Value, next: Value) -> FxHashSet<Value> {
        let (mut cone, mut pending) = (FxHashSet::default(), vec![next]);
        while let Some(value) = pending.pop() {
            if value > variable && cone.insert(value) {
                pending.extend(self.sources(value));
            }
        }
        // Values are numbered after those that they are made from.
        let mut cone: Vec<_> = cone.into_iter().collect();
        cone.sort_unstable();
        let mut versions = FxHashSet::from_iter([variable]);
        for value in cone {
            if self.sources(value).iter().any(|source| versions.contains(source)) {
                versions.insert(value);
            }
        }
        versions
    }

    /// Notes the steps that lead from `variable` to `next`, those of inner loops too, and returns them.
    fn mark(
        &mut self,
        [variable, next]: [Value; 2],
        versions: &FxHashSet<Value>,
        depth: usize,
    ) -> Vec<Value> {
        let (mut seen, mut pending, mut steps) =
            (FxHashSet::from_iter([variable]), vec![next], Vec::new());
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            let mut sources = self.sources(value);
            sources.retain(|source| versions.contains(source));
            let step = self.kernel.producer(value).and_then(|op| Some((op, operator(op)?.1)));
            if let Some((op, mut sides)) = step {
                sources.truncate(1);
                let variable = sides.find(|&side| op.operands[side] == sources[0]);
                let variable = variable.expect("a source is an operand");
                self.steps.insert(value, Step { variable, depth });
                steps.push(value);
            }
            steps.extend(self.totals.get(&value).into_iter().flatten());
            pending.extend(sources);
        }
        steps.sort_unstable();
        steps.dedup();
        for step in &steps {
            self.steps.entry(*step).and_modify(|step| step.depth = depth);
        }
        steps
    }
}
