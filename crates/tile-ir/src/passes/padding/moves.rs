//! How tests follow their lanes through a slice, a take, a sort or a contraction.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::test::{Place, Term, TermId, Terms, Test, own_axes};
use crate::{Lanes, Shape, Value};

/// Whether a sort along `axis` goes by `test`.
pub(super) fn orders(test: &Test, axis: usize) -> bool {
    test.spans(axis) || test.lies_along(axis)
}

impl Terms {
    pub fn sliced(&mut self, test: Test, from: Shape, lanes: Lanes) -> Test {
        let makes_up = lanes.within(from[lanes.axis]).len() < lanes.len;
        if !makes_up && !test.lies_along(lanes.axis) {
            return test;
        }
        let from = from.keeping(|axis| axis == lanes.axis || test.lies_along(axis));
        let to = from.with_extent(lanes.axis, lanes.len);
        let term = Term::Sliced { inner: test.term, axes: test.axes, from, lanes };
        let cut = |place: Place| {
            let slices =
                FxBuildHasher.hash_one((place.slices, lanes.start, lanes.len, lanes.reversed));
            Place { slices, ..place }
        };
        Test {
            term: self.derive(term, to, test.term, 0),
            axes: own_axes(to),
            // A single lane has no position.
            place: test.place.map(cut).filter(|_| lanes.len > 1 || !test.spans(lanes.axis)),
            ..test
        }
    }

    /// `positions` has the shape `to`, and is defined at `depth`.
    pub fn taken(
        &mut self,
        test: Test,
        from: Shape,
        positions: Value,
        to: Shape,
        depth: usize,
    ) -> Test {
        let term = Term::Taken { inner: test.term, axes: test.axes, from, positions };
        Test {
            term: self.derive(term, to, test.term, depth),
            axes: own_axes(to),
            spans: (0..to.rank()).map(|axis| 1 << axis).sum(),
            place: None,
        }
    }

    /// The tests of a tile of this shape once its padding is last along `axis`.
    pub fn sorted(&mut self, tests: &[Test], shape: Shape, axis: usize) -> Vec<Test> {
        let (ordering, mut kept): (Vec<Test>, Vec<_>) =
            tests.iter().partition(|test| orders(test, axis));
        if ordering.iter().all(|test| !test.lies_along(axis) || self.is_prefix(test.term)) {
            return tests.to_vec();
        }
        let all = self.all(&ordering, shape);
        let shape = shape.keeping(|own| own == axis || all.lies_along(own));
        let term = Term::Sorted { inner: all.term, axes: all.axes, shape, axis };
        let term = self.derive(term, shape, all.term, 0);
        kept.push(Test { term, axes: own_axes(shape), spans: all.spans | 1 << axis, place: None });
        kept
    }

    /// Those of the `tests` of a tile of this shape that outlast a contraction of `axis`.
    ///
    /// The parts of a concatenation each pass the other's row test, so these count as one: the row
    /// is padding if it is in every part.
    pub fn contracted(&mut self, tests: &[Test], shape: Shape, axis: usize) -> Vec<Test> {
        let lasting = tests.iter().filter(|test| test.spans & !(1 << axis) != 0);
        let (mut partial, mut kept): (Vec<Test>, Vec<_>) =
            lasting.partition(|test| test.lies_along(axis) && !test.spans(axis));
        partial.sort_by_key(|test| test.spans);
        kept.extend(
            partial.chunk_by(|a, b| a.spans == b.spans).map(|parts| self.all(parts, shape)),
        );
        kept.into_iter().map(|test| self.without_axis(test, axis)).collect()
    }

    /// One test that passes where all of `tests` do, on a tile of this shape.
    fn all(&mut self, tests: &[Test], shape: Shape) -> Test {
        let shape = shape.keeping(|axis| tests.iter().any(|test| test.lies_along(axis)));
        tests[1..].iter().fold(tests[0], |first, &second| {
            let parts = [first, second].map(|test| (test.term, test.axes));
            let depth = self[second.term].depth;
            let term = self.derive(Term::Both { parts, shape }, shape, first.term, depth);
            Test { term, axes: own_axes(shape), spans: first.spans | second.spans, place: None }
        })
    }

    /// Whether no lane that passes comes after one that fails.
    fn is_prefix(&self, id: TermId) -> bool {
        let term = self[id].term;
        matches!(term, Term::Bound { .. })
            || term.guard().is_some_and(|(.., inner)| self.is_prefix(inner))
    }
}
