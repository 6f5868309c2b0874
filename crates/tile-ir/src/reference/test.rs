//! A padding test, as a `bool` for every lane.

use std::rc::Rc;

use crate::MAX_RANK;

/// A tile's own axes count from zero. In the body of a map, it also has the axes of the maps.
pub(super) type Axis = usize;

/// The first axis of the map that is this many deep.
pub(super) fn first_axis(maps: usize) -> Axis {
    maps * MAX_RANK
}

#[derive(Clone, PartialEq)]
pub(super) struct Test {
    /// Tells it from tests that only happen to pass the same lanes.
    pub name: u64,
    /// The axes that it belongs to, in order.
    pub axes: Vec<Axis>,
    /// The axes along which its lanes could differ, in order.
    pub along: Vec<Axis>,
    /// Whether it is still the edge that a load found, with no lane moved past another.
    pub is_edge: bool,
    pub varies: usize,
    /// One for each branch that has it in one arm only.
    pub guards: Vec<Guard>,
    /// An entry for each lane of its tile. It is last, as it is the slowest to compare.
    pub passes: Rc<[bool]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Guard {
    /// The name of the branch's condition, and how that varies.
    pub condition: u64,
    pub varies: usize,
    /// Whether the arm with the test ran.
    pub ran: bool,
}

impl Test {
    pub fn holds(&self, lane: usize) -> bool {
        self.passes[lane] || self.guards.iter().any(|guard| !guard.ran)
    }

    pub fn varies_in(&self, depth: usize) -> bool {
        self.varies >= depth || self.guards.iter().any(|guard| guard.varies >= depth)
    }

    /// A new test that is made from this one, and from the branches that it has come out of.
    pub fn derived(&self, passes: impl IntoIterator<Item = bool>) -> Test {
        let varies = self.guards.iter().map(|guard| guard.varies).fold(self.varies, usize::max);
        let passes = passes.into_iter().collect();
        Test { passes, is_edge: false, varies, guards: Vec::new(), ..self.clone() }
    }

    /// The test that passes where both do.
    pub fn and(&self, other: &Test) -> Test {
        let lanes = 0..self.passes.len();
        let mut both = self.derived(lanes.map(|lane| self.holds(lane) && other.holds(lane)));
        both.name = both.name.wrapping_add(other.name);
        both.axes = union(&self.axes, &other.axes);
        both.along = union(&self.along, &other.along);
        both.varies = both.varies.max(other.derived([]).varies);
        both
    }
}

pub(super) fn union(a: &[Axis], b: &[Axis]) -> Vec<Axis> {
    let mut all = [a, b].concat();
    all.sort_unstable();
    all.dedup();
    all
}
