//! The steps of unrolled loops. The whole kernel is rehearsed to see which tests every iteration gives.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;
use super::origin::name;
use super::test::Test;
use super::tile::Tile;
use crate::{Iteration, Kernel, Op, OpKind};

/// The steps of one variable. Tests are known by their [`key`]s.
#[derive(Default)]
pub(super) struct Series {
    /// The tests that each iteration gives.
    given: FxHashMap<u32, FxHashSet<u64>>,
    lasting: FxHashSet<u64>,
}

fn key(test: &Test) -> u64 {
    let guards = Vec::from_iter(test.guards.iter().map(|guard| guard.condition));
    name((test.name, &test.axes, &test.along, guards))
}

impl Machine<'_> {
    pub(super) fn find_lasting_tests(&mut self) {
        let mut again = false;
        self.kernel.walk(Kernel::BODY, &mut |op| again |= matches!(op.kind, OpKind::Step(_)));
        while std::mem::take(&mut again) {
            self.rehearse(Kernel::BODY, Vec::new());
            for Series { given, lasting } in self.series.values_mut() {
                let is_in_all = |test: &&u64| given.values().all(|tests| tests.contains(test));
                for &test in given.values().flatten().filter(is_in_all) {
                    again |= lasting.insert(test);
                }
            }
        }
    }

    pub(super) fn unrolled_step(&mut self, op: &Op, at: Iteration, operands: &[Tile]) -> Tile {
        let [acc, next] = [0, 1].map(|it| operands[it].broadcast(self.kernel.shape(op.result())));
        let series = self.series.entry(at.series).or_default();
        series.given.entry(at.index).or_default().extend(next.tests.iter().map(key));
        let is_kept = |test: &Test| acc.tests.contains(test) || series.lasting.contains(&key(test));
        let (kept, skipped): (Vec<_>, Vec<_>) = next.tests.iter().cloned().partition(is_kept);
        let result = Tile::new(next.shape, |lane| {
            (if skipped.iter().all(|test| test.holds(lane)) { &next } else { &acc }).lanes[lane]
        });
        Tile { varies: acc.varies.max(next.varies), ..result }.carrying(acc.tests).carrying(kept)
    }
}
