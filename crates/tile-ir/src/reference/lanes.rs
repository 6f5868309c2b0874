//! Slices, takes and sorts: lanes move, and their padding goes with them.

use super::control::GIVEN;
use super::tile::{Position, Test, Tile, lane_at, positions};
use crate::{Lanes, Scalar, Shape, Value};

impl Tile {
    /// The tile made of these lanes. Where there is none, it has a zero that is data.
    fn picked(&self, shape: Shape, from: &[Option<usize>]) -> Tile {
        let zero = Scalar::from_bits(self.lanes[0].dtype(), 0);
        let moved = |test: &Test| Test {
            passes: from.iter().map(|lane| lane.is_none_or(|lane| test.passes[lane])).collect(),
            ..test.clone()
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
        self.picked(shape, &Vec::from_iter(positions(shape).map(source)))
    }

    pub fn take(&self, positions: &Tile, result: Value) -> Tile {
        let source =
            |at: &Scalar| (at.bits() < self.lanes.len() as u64).then(|| at.bits() as usize);
        let mut tile =
            self.picked(positions.shape, &Vec::from_iter(positions.lanes.iter().map(source)));
        for (index, test) in tile.tests.iter_mut().enumerate() {
            test.axes = (0..positions.shape.rank()).collect();
            test.varies = test.varies.max(positions.varies);
            let given = test.taken.filter(|mark| mark.1 == GIVEN);
            test.taken = given.or(Some((result.index(), index)));
        }
        tile.carrying(positions.tests.clone())
    }

    /// A row that is padding as a whole is sorted as if it were not.
    pub fn sort(keys: &[Tile], axis: usize) -> Vec<Tile> {
        let keys = Tile::together(keys);
        let (all, fibres) = (&keys[0], keys[0].fibres(axis));
        let changes = |test: &Test, from: bool| {
            let mut pairs = fibres.iter().flat_map(|fibre| fibre.windows(2));
            pairs.any(|pair| test.holds(pair[0]) == from && test.holds(pair[1]) != from)
        };
        let (ordering, mut tests): (Vec<_>, Vec<_>) =
            (all.tests.iter().cloned()).partition(|test| {
                test.axes.contains(&axis) || changes(test, true) || changes(test, false)
            });
        let is_data = |lane: usize| ordering.iter().all(|test| test.holds(lane));
        let mut from = vec![0; all.lanes.len()];
        for fibre in &fibres {
            let mut sorted = fibre.clone();
            sorted.sort_by_key(|&lane| {
                (!is_data(lane), Vec::from_iter(keys.iter().map(|key| key.lanes[lane].bits())))
            });
            fibre.iter().zip(sorted).for_each(|(&lane, source)| from[lane] = source);
        }
        if ordering.iter().any(|test| changes(test, false)) {
            let spans =
                |own: &usize| *own == axis || ordering.iter().any(|test| test.axes.contains(own));
            let guards = ordering.iter().flat_map(|test| &test.guards).map(|guard| guard.0);
            tests.push(Test {
                passes: from.iter().map(|&lane| is_data(lane)).collect(),
                axes: (0..all.shape.rank()).filter(spans).collect(),
                varies: ordering.iter().map(|test| test.varies).chain(guards).max().unwrap_or(0),
                guards: Vec::new(),
                taken: None,
            });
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
