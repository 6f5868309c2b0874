//! Works out which tests each value carries.
//!
//! A loop is gone over until its variables gain no more. What they have gained is kept when an
//! outer loop comes round again, so nesting does not multiply the work.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::accumulations::{self, Step};
use super::test::{Entry, Place, Term, TermId, Terms, Test};
use super::unrolled::Lasting;
use crate::{Carried, Kernel, MAX_RANK, Op, OpKind, RegionId, Shape, Value, ValueMap, Window};

/// The most tests that are followed for one value. One that has more gets [`Test::LOST`].
/// It also bounds how many steps a test's formula may have.
pub(super) const MAX_TESTS: usize = 256;

/// How often a loop is gone over, besides once for each variable. Tests that still change then
/// do so with the iteration.
const EXTRA_ROUNDS: usize = 8;

/// A sorted set.
pub(super) type Tests = Rc<[Test]>;

pub(super) struct Analysis<'k> {
    kernel: &'k Kernel,
    pub terms: Terms,
    pub tests: ValueMap<Tests>,
    pub steps: FxHashMap<Value, Step>,
    /// The `Yielded` terms of each branch, by its first region.
    pub yielded: FxHashMap<RegionId, Vec<TermId>>,
    depths: ValueMap<usize>,
    lasting: Lasting,
    none: Tests,
}

pub(super) fn set(tests: impl IntoIterator<Item = Test>) -> Tests {
    let mut tests: Vec<_> = tests.into_iter().collect();
    tests.sort();
    tests.dedup();
    if tests.len() > MAX_TESTS {
        tests.truncate(MAX_TESTS + 1);
        tests[0] = Test::LOST;
    }
    tests.into()
}

fn union(a: &Tests, b: &Tests) -> Tests {
    let (small, large) = if a.len() < b.len() { (a, b) } else { (b, a) };
    let within = || small.iter().all(|test| large.binary_search(test).is_ok());
    if Rc::ptr_eq(a, b) || large.len() > MAX_TESTS || within() {
        large.clone()
    } else {
        set(large.iter().chain(small.iter()).copied())
    }
}

/// Two of `tests` that are about tiles at different positions, the first of them being `skipped`.
pub(super) fn clash(tests: &[Test], skipped: impl Fn(&Test) -> bool) -> Option<(Test, Test)> {
    let mut skipped = tests.iter().filter(|test| skipped(test));
    skipped.find_map(|test| Some((*test, *tests.iter().find(|other| test.clashes(other))?)))
}

impl<'k> Analysis<'k> {
    pub fn of(kernel: &'k Kernel) -> Analysis<'k> {
        let none = set([]);
        let mut analysis = Analysis {
            kernel,
            terms: Terms::new(),
            tests: kernel.value_map(none.clone()),
            steps: accumulations::find(kernel),
            yielded: FxHashMap::default(),
            depths: kernel.value_map(0),
            lasting: Lasting::default(),
            none,
        };
        analysis.region(Kernel::BODY, 0);
        while analysis.lasting.grow() {
            analysis.tests = kernel.value_map(analysis.none.clone());
            analysis.yielded.clear();
            analysis.region(Kernel::BODY, 0);
        }
        analysis
    }

    /// The tests of any of `values`.
    pub fn all(&self, values: &[Value]) -> Tests {
        values.iter().fold(self.none.clone(), |all, &x| union(&all, &self.tests[x]))
    }

    /// Whether `tests` are within the limits, and so all there and fit to be made into masks.
    pub fn follows(&self, tests: &[Test]) -> bool {
        tests.iter().all(|test| self.terms[test.term].height <= MAX_TESTS)
    }

    /// Whether `test` can change from one iteration to the next of a loop whose body is at `depth`.
    fn varies(&self, test: &Test, depth: usize) -> bool {
        self.terms[test.term].depth >= depth
    }

    /// Whether a step in that loop skips by `test`. A branch that chooses between tiles moves along
    /// their axes, but a scalar has none, so its test must change by itself.
    pub fn is_skipped(&self, test: Test, depth: usize) -> bool {
        self.varies(&if test.spans == 0 { self.unguarded(test) } else { test }, depth)
    }

    /// `test` as it was before it came out of any branch.
    pub fn unguarded(&self, mut test: Test) -> Test {
        while let Some((.., inner)) = self.terms[test.term].term.guard() {
            test.term = inner;
        }
        test
    }

    /// `test` as a loop variable would inherit it: whichever way the branches go that change with
    /// the iteration. Those that do not still guard it.
    pub fn inherited(&mut self, mut test: Test, depth: usize) -> Test {
        let mut lasting = Vec::new();
        while let Some((condition, arm, inner)) = self.terms[test.term].term.guard()
            && self.varies(&test, depth)
        {
            lasting.extend((self.depths[condition] < depth).then_some((condition, arm)));
            test.term = inner;
        }
        for (condition, arm) in lasting.into_iter().rev() {
            test.term = self.terms.when(condition, self.depths[condition], arm, test.term);
        }
        test
    }

    fn region(&mut self, region: RegionId, depth: usize) {
        for op in self.kernel.ops(region) {
            op.results.iter().for_each(|&result| self.depths[result] = depth);
            match op.kind {
                OpKind::If => self.branch(op, depth),
                OpKind::For | OpKind::Loop => self.repeat(op, depth + 1),
                _ if op.results.is_empty() => {}
                _ => {
                    let tests = self.carried_by(op);
                    op.results.iter().for_each(|&result| self.tests[result] = tests.clone());
                }
            }
        }
    }

    fn carried_by(&mut self, op: &Op) -> Tests {
        let operand = |index: usize| self.tests[op.operands[index]].clone();
        match op.kind {
            OpKind::Load(_, shape) => {
                set((0..shape.rank()).map(|axis| self.bound(op, shape, axis)))
            }
            OpKind::Broadcast(_) => operand(0),
            OpKind::Permute(order) => set(operand(0).iter().map(|test| test.permuted(order))),
            OpKind::Reshape(to) => {
                let (tests, from) = (operand(0), self.kernel.shape(op.operands[0]));
                set(tests.iter().map(|&test| self.terms.reshaped(test, from, to)))
            }
            OpKind::Slice(lanes) => {
                let (tests, from) = (operand(0), self.kernel.shape(op.operands[0]));
                set(tests.iter().map(|&test| self.terms.sliced(test, from, lanes)))
            }
            OpKind::Take => {
                let (tests, own, positions) = (operand(0), operand(1), op.operands[1]);
                let [from, to] = [0, 1].map(|index| self.kernel.shape(op.operands[index]));
                let depth = self.depths[positions];
                let taken =
                    tests.iter().map(|&test| self.terms.taken(test, from, positions, to, depth));
                union(&set(taken), &own)
            }
            OpKind::Sort(axis) => match self.all(&op.operands) {
                tests if !self.follows(&tests) => tests,
                tests => set(self.terms.sorted(&tests, self.kernel.shape(op.results[0]), axis)),
            },
            OpKind::Scan(..) => self.all(&op.operands[..op.results.len()]),
            OpKind::Fold(axis) => self.contracted(&op.operands[..op.results.len()], axis),
            OpKind::Reduce(_, axis) => self.contracted(&op.operands, axis),
            OpKind::Mma(_) => {
                let (acc, last) = (operand(2), self.kernel.shape(op.result()).rank() - 1);
                let rows = self.contracted(&op.operands[..1], last);
                union(&acc, &union(&rows, &self.contracted(&op.operands[1..2], last - 1)))
            }
            OpKind::Step(iteration) => {
                let (own, given) = (operand(0), operand(1));
                union(&own, &self.lasting.among(iteration, &given))
            }
            OpKind::Binary(_) | OpKind::MulAdd if let Some(step) = self.steps.get(&op.result()) => {
                let added = self.all(step.terms(op));
                let lasting = added.iter().filter(|&&test| !self.is_skipped(test, step.depth));
                union(&operand(step.variable), &set(lasting.copied()))
            }
            kind if kind.is_elementwise() || kind.is_indexed_access() => self.all(&op.operands),
            _ => self.none.clone(),
        }
    }

    fn bound(&mut self, load: &Op, shape: Shape, axis: usize) -> Test {
        let window = Window::of(&load.operands);
        let (origin, extent, lanes) = (window.origins[axis], window.extents[axis], shape[axis]);
        let mut axes = [None; MAX_RANK];
        axes[0] = (lanes > 1).then_some(axis as u8);
        let term = self.terms.add(Entry {
            term: Term::Bound { origin, extent, lanes },
            shape: Shape::new(&[lanes][..usize::from(lanes > 1)]).expect("it is an axis of a tile"),
            depth: self.depths[origin].max(self.depths[extent]),
            height: 0,
            load: load.span,
        });
        let place = (lanes > 1).then_some(Place { origin, lanes: (lanes, 1), slices: 0 });
        Test { term, axes, spans: 1 << axis, place }
    }

    /// The tests of `tiles` that outlast a contraction of `axis`.
    fn contracted(&mut self, tiles: &[Value], axis: usize) -> Tests {
        let tests = self.all(tiles);
        set(self.terms.contracted(&tests, self.kernel.shape(tiles[0]), axis))
    }

    fn branch(&mut self, op: &Op, depth: usize) {
        op.regions.iter().for_each(|&arm| self.region(arm, depth + 1));
        for (slot, &result) in op.results.iter().enumerate() {
            let arms =
                [0, 1].map(|arm| self.tests[self.kernel[op.regions[arm]].yields[slot]].clone());
            let unmixed = arms.iter().all(|tests| clash(tests, |_| true).is_none());
            let mut tests = Vec::new();
            for (arm, other) in [(0, &arms[1]), (1, &arms[0])] {
                for mut test in arms[arm].iter().copied() {
                    if other.binary_search(&test).is_err() {
                        // Only one arm runs, so their two positions make a third rather than a mixture.
                        if unmixed && other.iter().any(|other| test.clashes(other)) {
                            test.place = test.place.map(|place| Place { origin: result, ..place });
                        }
                        test.term = self.leaving_arm(op, arm, depth, test.term);
                    }
                    tests.push(test);
                }
            }
            self.tests[result] = set(tests);
        }
    }

    fn leaving_arm(&mut self, branch: &Op, arm: usize, depth: usize, inner: TermId) -> TermId {
        let (condition, entry) = (branch.operands[0], self.terms[inner]);
        if entry.depth <= depth {
            return self.terms.when(condition, self.depths[condition], arm, inner);
        }
        let term = Term::Yielded { region: branch.regions[arm], condition, arm, inner };
        let id = self.terms.add(Entry { term, depth, ..entry });
        let yielded = self.yielded.entry(branch.regions[0]).or_default();
        if !yielded.contains(&id) {
            yielded.push(id);
        }
        id
    }

    fn repeat(&mut self, op: &Op, depth: usize) {
        let kernel = self.kernel;
        let Carried { initial, variables, next } = kernel.carried(op);
        kernel[op.regions[0]].params.iter().for_each(|&param| self.depths[param] = depth);
        for (&variable, &initial) in variables.iter().zip(initial) {
            self.tests[variable] = union(&self.tests[variable], &self.tests[initial]);
        }
        self.region(op.regions[0], depth);
        for _ in 0..variables.len() + EXTRA_ROUNDS {
            let mut gained = false;
            for (&variable, &next) in variables.iter().zip(next) {
                let given = self.tests[next].clone();
                let inherited = set(given.iter().map(|&test| self.inherited(test, depth)));
                let lasting = set(inherited.iter().copied().filter(|it| !self.varies(it, depth)));
                let all = union(&self.tests[variable], &lasting);
                gained |= all.len() > self.tests[variable].len();
                self.tests[variable] = all;
            }
            if !gained {
                break;
            }
            self.region(op.regions[0], depth);
        }
        for (&result, &variable) in op.results.iter().zip(variables) {
            self.tests[result] = self.tests[variable].clone();
        }
    }
}
