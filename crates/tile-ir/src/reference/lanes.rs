//! Slices, takes and sorts: lanes move, and their padding goes with them.

use super::Machine;
use super::origin::name;
use super::test::{Test, union};
use super::tile::{Position, Tile, lane_at, positions};
use crate::{Lanes, Op, OpKind, Scalar, Shape};

impl Machine<'_> {
    pub(super) fn take(&self, op: &Op, x: &Tile, positions: &Tile) -> Tile {
        let (shape, maps) = (positions.shape, self.result_spread(op, 0));
        let is_here = maps == 0 || !self.lane_is_absent;
        let source =
            |at: &Scalar| (is_here && at.bits() < x.lanes.len() as u64).then(|| at.bits() as usize);
        let mut tile = x.picked(shape, &Vec::from_iter(positions.lanes.iter().map(source)));
        let [axes, along] = self.map_axes(maps);
        for test in &mut tile.tests {
            test.name = name((test.name, self.origins[&op.operands[1]].name));
            test.axes = union(&Vec::from_iter(0..shape.rank()), &axes);
            test.along =
                union(&Vec::from_iter((0..shape.rank()).filter(|&it| shape[it] > 1)), &along);
            test.varies = test.varies.max(positions.varies);
        }
        tile.carrying(positions.tests.clone())
    }
}

impl Tile {
    /// The tile made of these lanes. Where there is none, it has a zero that is data.
    fn picked(&self, shape: Shape, from: &[Option<usize>]) -> Tile {
        let zero = Scalar::from_bits(self.lanes[0].dtype(), 0);
        let moved = |test: &Test| {
            test.derived(from.iter().map(|lane| lane.is_none_or(|lane| test.holds(lane))))
        };
        let tile = Tile::new(shape, |lane| from[lane].map_or(zero, |lane| self.lanes[lane]));
        Tile { tests: self.tests.iter().map(moved).collect(), varies: self.varies, ..tile }
    }

    pub fn slice(&self, lanes: Lanes) -> Tile {
        let shape = self.shape.with_extent(lanes.axis, lanes.len);
        let source = |mut at: Position| {
            at[lanes.axis] = usize::try_from(lanes.source(at[lanes.axis])).ok()?;
            (at[lanes.axis] < self.shape[lanes.axis]).then(|| lane_at(&self.shape, &at))
        };
        let from = Vec::from_iter(positions(shape).map(source));
        let mut tile = self.picked(shape, &from);
        for (test, before) in tile.tests.iter_mut().zip(&self.tests) {
            if from.contains(&None) || test.along.contains(&lanes.axis) {
                test.name = name((test.name, OpKind::Slice(lanes)));
                test.along = union(&test.along, &[lanes.axis]);
                test.along.retain(|&axis| axis != lanes.axis || lanes.len > 1);
            } else {
                let passes = from.iter().flatten().map(|&lane| before.passes[lane]).collect();
                *test = Test { passes, ..before.clone() };
            }
        }
        tile
    }

    /// A row that is padding as a whole is sorted as if it were not.
    pub fn sort(keys: &[Tile], axis: usize) -> Vec<Tile> {
        let keys = Tile::together(keys);
        let (all, fibres) = (&keys[0], keys[0].fibres(axis));
        let orders = |test: &Test| test.axes.contains(&axis) || test.along.contains(&axis);
        let (ordering, mut tests): (Vec<_>, Vec<_>) = all.tests.iter().cloned().partition(orders);
        let is_data = |lane: usize| ordering.iter().all(|test| test.holds(lane));
        let mut from = vec![0; all.lanes.len()];
        for fibre in &fibres {
            let mut sorted = fibre.clone();
            sorted.sort_by_key(|&lane| {
                (!is_data(lane), Vec::from_iter(keys.iter().map(|key| key.lanes[lane].bits())))
            });
            fibre.iter().zip(sorted).for_each(|(&lane, source)| from[lane] = source);
        }
        if ordering.iter().any(|test| test.along.contains(&axis) && !test.is_edge) {
            let joined = ordering[1..].iter().fold(ordering[0].clone(), |all, test| all.and(test));
            let moved = joined.derived(from.iter().map(|&lane| is_data(lane)));
            tests.push(Test { axes: union(&moved.axes, &[axis]), ..moved });
        } else {
            tests.extend(ordering);
        }
        let sorted = |key: &Tile| Tile {
            lanes: from.iter().map(|&lane| key.lanes[lane]).collect(),
            tests: tests.clone(),
            ..*key
        };
        keys.iter().map(sorted).collect()
    }
}
