//! Runs a map's body for each lane. A test's axes go in with the lane, and come out again.

use super::Machine;
use super::origin::Origin;
use super::test::{Axis, Test, first_axis, union};
use super::tile::Tile;
use crate::{MAX_RANK, Op, Shape};

impl Machine<'_> {
    pub(super) fn map(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        let shape = Tile::together(operands).first().map_or(Shape::SCALAR, |x| x.shape);
        let operands: Vec<_> = operands.iter().map(|x| x.broadcast(shape)).collect();
        self.maps.push(shape);
        let (maps, outer) = (self.maps.len(), self.lane_is_padding);
        let params = &self.kernel[op.regions[0]].params;
        self.origins.extend(params.iter().map(|&param| (param, Origin::unique(param, maps))));
        let run_lane = |lane: usize| {
            self.lane_is_padding = outer || operands.iter().any(|x| !x.is_data(lane));
            self.region(op.regions[0], operands.iter().map(|x| enter(x, lane, maps)).collect())
        };
        let lanes: Vec<_> = (0..shape.elements()).map(run_lane).collect();
        self.lane_is_padding = outer;
        self.maps.pop();
        let result = |slot: usize| {
            let scalars: Vec<_> = lanes.iter().map(|yields| &yields[slot]).collect();
            let varies = operands.iter().map(|x| x.varies).fold(scalars[0].varies, usize::max);
            let tile = Tile { varies, ..Tile::new(shape, |lane| scalars[lane].lanes[0]) };
            let given = operands.iter().flat_map(|x| x.tests.clone());
            tile.carrying(given).carrying(leave(&scalars, maps))
        };
        (0..op.results.len()).map(result).collect()
    }

    /// The axes of the outermost `count` maps, and those of them that have several lanes.
    pub(super) fn map_axes(&self, count: usize) -> [Vec<Axis>; 2] {
        let axes = self.maps[..count].iter().zip(1..).flat_map(|(shape, maps)| {
            shape.iter().zip(first_axis(maps)..).map(|(&extent, axis)| (axis, extent))
        });
        [0, 1].map(|least| axes.clone().filter(|it| it.1 > least).map(|it| it.0).collect())
    }
}

fn renumbered(test: &Test, number: impl Fn(Axis) -> Axis) -> Test {
    let [axes, along] = [&test.axes, &test.along]
        .map(|axes| union(&Vec::from_iter(axes.iter().map(|&axis| number(axis))), &[]));
    Test { axes, along, ..test.clone() }
}

/// One lane of an operand of the map that is `maps` deep.
fn enter(operand: &Tile, lane: usize, maps: usize) -> Tile {
    let number = |axis| if axis < MAX_RANK { first_axis(maps) + axis } else { axis };
    let own = |test: &Test| Test { passes: [test.passes[lane]].into(), ..renumbered(test, number) };
    let scalar = Tile::new(Shape::SCALAR, |_| operand.lanes[lane]);
    Tile { tests: operand.tests.iter().map(own).collect(), varies: operand.varies, ..scalar }
}

/// The tests of a result of that map, given its scalar in each lane.
fn leave(scalars: &[&Tile], maps: usize) -> Vec<Test> {
    let mut kinds: Vec<Test> = Vec::new();
    let kind = |test: &Test| Test { passes: [].into(), ..test.clone() };
    for test in scalars.iter().flat_map(|scalar| &scalar.tests).map(kind) {
        if !kinds.contains(&test) {
            kinds.push(test);
        }
    }
    let joined = |wanted: &Test| {
        let passes = |scalar: &&Tile| {
            scalar.tests.iter().all(|test| test.passes[0] || kind(test) != *wanted)
        };
        let number = |axis: Axis| axis.checked_sub(first_axis(maps)).unwrap_or(axis);
        Test { passes: scalars.iter().map(passes).collect(), ..renumbered(wanted, number) }
    };
    kinds.iter().map(joined).collect()
}
