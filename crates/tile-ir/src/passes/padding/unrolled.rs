//! Lets the steps of an unrolled loop skip padding, as those of a loop that runs on the device do.
//!
//! Such a loop leaves no op, so the front end tells what each variable held between iterations, and
//! the steps from one value to the next are wrapped in [`OpKind::Step`]. A test *lasts* if every
//! iteration gives it to the variable. The others change with the iteration, and are skipped.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::accumulations::Search;
use super::analysis::{Tests, set};
use super::test::Test;
use crate::{Iteration, Kernel, Op, OpId, OpKind, RegionId, Value, ValueMap};

/// Wraps the steps of unrolled loops in a traced kernel, whose other ops keep their handles.
///
/// Each of `histories` is one tile of a variable: its value before each iteration of a loop, and
/// after the last. An inner loop comes before an outer one.
pub fn mark_unrolled_steps(kernel: &mut Kernel, histories: &[Vec<Value>]) {
    if histories.is_empty() {
        return;
    }
    let mut padded = kernel.value_map(false);
    find_padded(kernel, Kernel::BODY, &mut padded);
    let (mut search, mut marks) = (Search::of(kernel), FxHashMap::<_, Vec<_>>::default());
    for (series, history) in (0..).zip(histories) {
        let steps_of = |pair: &[Value]| search.between(pair[0], pair[1]);
        let mut iterations: Vec<_> = history.windows(2).map(steps_of).collect();
        iterations.retain(|steps| !steps.is_empty());
        // Nothing changes in a single iteration.
        if iterations.len() < 2 || !iterations.iter().flatten().any(|&(step, _)| padded[step]) {
            continue;
        }
        for (index, steps) in (0..).zip(iterations) {
            for (step, variable) in steps {
                marks.entry(step).or_default().push((Iteration { series, index }, variable));
            }
        }
    }
    wrap(kernel, Kernel::BODY, &marks);
}

/// Finds the values that could have padding, so that the rest, such as indices, stay as they are.
fn find_padded(kernel: &Kernel, region: RegionId, padded: &mut ValueMap<bool>) {
    for op in kernel.ops(region) {
        let mut any = op.operands.iter().any(|&x| padded[x]);
        // A combiner sees no padding.
        let is_combiner = matches!(op.kind, OpKind::Scan(..) | OpKind::Fold(_));
        for &inner in op.regions.iter().filter(|_| !is_combiner) {
            let params = &kernel[inner].params[usize::from(op.kind == OpKind::For)..];
            params.iter().for_each(|&param| padded[param] = any || op.kind.is_loop());
            find_padded(kernel, inner, padded);
            any |= kernel[inner].yields.iter().any(|&x| padded[x]);
        }
        let has = match op.kind {
            OpKind::Load(..) => true,
            OpKind::Fill | OpKind::Valid => false,
            _ => any,
        };
        op.results.iter().for_each(|&result| padded[result] = has);
    }
}

/// A marked op becomes the `Step`, so that its uses need not change, and a copy of it goes first.
fn wrap(kernel: &mut Kernel, region: RegionId, marks: &FxHashMap<Value, Vec<(Iteration, Value)>>) {
    let mut ops = Vec::new();
    for id in std::mem::take(&mut kernel.regions[region.index()].ops) {
        kernel[id].regions.clone().into_iter().for_each(|inner| wrap(kernel, inner, marks));
        let own = kernel[id].results.first().and_then(|result| marks.get(result));
        for &(iteration, variable) in own.into_iter().flatten() {
            let (copy, plain) = (OpId(kernel.ops.len() as u32), Value(kernel.values.len() as u32));
            kernel.values.push((kernel.type_of(kernel[id].result()), Some(copy)));
            kernel.ops.push(Op { results: smallvec![plain], ..kernel[id].clone() });
            let step = &mut kernel.ops[id.index()];
            (step.kind, step.operands) = (OpKind::Step(iteration), smallvec![variable, plain]);
            ops.push(copy);
        }
        ops.push(id);
    }
    kernel.regions[region.index()].ops = ops;
}

/// The tests that last in each series of steps. They are known only after its last step, so the
/// analysis goes over the kernel again whenever more are found.
#[derive(Default)]
pub(super) struct Lasting {
    known: FxHashMap<u32, Tests>,
    /// What each iteration of each series has given, this time over.
    given: FxHashMap<u32, BTreeMap<u32, Vec<Test>>>,
}

impl Lasting {
    /// Notes that a step gives `tests` to its variable, and returns those that are known to last.
    pub fn among(&mut self, Iteration { series, index }: Iteration, tests: &[Test]) -> Tests {
        self.given.entry(series).or_default().entry(index).or_default().extend(tests);
        let known = self.known.get(&series).map_or(&[][..], |known| known);
        set(tests.iter().copied().filter(|test| known.binary_search(test).is_ok()))
    }

    /// Takes in what has been given, and says whether any more tests last.
    pub fn grow(&mut self) -> bool {
        let mut grown = false;
        for (series, iterations) in self.given.drain() {
            let mut each = iterations.into_values().map(set);
            let mut common = each.next().expect("a step has given them").to_vec();
            each.for_each(|tests| common.retain(|test| tests.binary_search(test).is_ok()));
            let known = self.known.entry(series).or_default();
            let all = set(known.iter().copied().chain(common));
            grown |= all.len() > known.len();
            *known = all;
        }
        grown
    }
}
