//! Finds the steps `acc = acc ⊕ x` of loop variables, for `+`, `*`, `min` and `max`.
//!
//! A step may stand in a branch, an arm of a `select` or an inner loop, or follow another with the
//! same operator. In `acc * a + x` the sum is no step: it is not the variable that `x` is added to.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::{BinaryOp, Carried, Kernel, Op, OpKind, RegionId, Value};

/// An op that folds a value into a loop variable.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// The operand that is the variable.
    pub variable: usize,
    /// The depth of the body of the outermost loop that accumulates with it.
    pub depth: usize,
}

/// The steps of a kernel, by their results.
pub(super) fn find(kernel: &Kernel) -> FxHashMap<Value, Step> {
    let mut search = Search { kernel, totals: FxHashMap::default(), steps: FxHashMap::default() };
    search.region(Kernel::BODY, 0);
    search.steps
}

struct Search<'k> {
    kernel: &'k Kernel,
    /// The results of loops that are their variables after some steps, with those steps.
    totals: FxHashMap<Value, Vec<Value>>,
    steps: FxHashMap<Value, Step>,
}

fn operator(op: &Op) -> Option<BinaryOp> {
    use BinaryOp::{Add, Max, Min, Mul};
    if let OpKind::Binary(op @ (Add | Mul | Min | Max)) = op.kind { Some(op) } else { None }
}

impl Search<'_> {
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
                        let steps = self.mark(next, &versions, depth + 1);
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
        if let Some(own) = operator(op) {
            let alike =
                |&x: &Value| kernel.producer(x).and_then(operator).is_none_or(|op| op == own);
            return op.operands.iter().copied().filter(alike).collect();
        }
        let slot = value.index() - op.results[0].index();
        match op.kind {
            OpKind::Select => op.operands[1..].into(),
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

    /// Notes the steps that lead to `next`, those of inner loops too, and returns them.
    fn mark(&mut self, next: Value, versions: &FxHashSet<Value>, depth: usize) -> Vec<Value> {
        let (mut seen, mut pending, mut steps) = (FxHashSet::default(), vec![next], Vec::new());
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            }
            let mut sources = self.sources(value);
            sources.retain(|source| versions.contains(source));
            let step = self.kernel.producer(value).filter(|op| operator(op).is_some());
            if let Some(op) = step {
                sources.truncate(1);
                let variable = usize::from(op.operands[0] != sources[0]);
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
