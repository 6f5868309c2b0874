//! Branches, loops and scans.
//!
//! A loop variable has its lasting tests from the start, even if the loop never runs. They are found
//! by rehearsal: running code with its stores and its loops' iterations left out.

use std::rc::Rc;

use super::origin::Origin;
use super::test::{Guard, Test};
use super::tile::Tile;
use super::{Machine, steps};
use crate::{Dtype, Op, OpKind, RegionId, Scalar, Shape};

/// Tests that a loop keeps on moving never settle. Such a loop is refused, and has no meaning.
const MAX_REHEARSALS: usize = 64;

impl Machine<'_> {
    pub(super) fn rehearse(&mut self, region: RegionId, params: Vec<Tile>) -> Vec<Tile> {
        let before = std::mem::replace(&mut self.rehearsing, true);
        let yields = self.region(region, params);
        self.rehearsing = before;
        yields
    }

    pub(super) fn branch(&mut self, op: &Op, condition: &Tile) -> Vec<Tile> {
        let arm = usize::from(condition.lanes[0].bits() == 0);
        let Origin { name, maps, .. } = self.origins[&op.operands[0]];
        // Where lanes differ this is a `select`, which has the tests of both arms.
        let (is_select, before) =
            (maps > 0, (self.diverged, self.lane_is_absent, self.loops_round_branch));
        self.diverged |= is_select;
        if !is_select {
            self.loops_round_branch = self.loops;
        }
        let taken = self.region(op.regions[arm], Vec::new());
        self.lane_is_absent |= is_select;
        let other = self.pads.then(|| self.rehearse(op.regions[1 - arm], Vec::new()));
        (self.diverged, self.lane_is_absent, self.loops_round_branch) = before;
        let Some(other) = other else { return taken };
        let guarded = |own: &Tile, other: &Tile, ran: bool| {
            let guard = Guard { condition: name, varies: condition.varies, ran };
            let guard = |mut test: Test| {
                if !is_select && !other.tests.contains(&test) && !test.guards.contains(&guard) {
                    test.guards.push(guard);
                }
                test
            };
            own.tests.iter().cloned().map(guard).collect::<Vec<_>>()
        };
        let join = |(taken, other): (Tile, Tile)| {
            let tests = [guarded(&taken, &other, true), guarded(&other, &taken, false)].concat();
            let varies = condition.varies.max(taken.varies).max(other.varies);
            Tile { tests: Vec::new(), varies, ..taken }.carrying(tests)
        };
        taken.into_iter().zip(other).map(join).collect()
    }

    pub(super) fn repeat(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        self.loops += 1;
        let (kernel, depth, body) = (self.kernel, self.loops, op.regions[0]);
        let (bounds, initial) = operands.split_at(operands.len() - op.results.len());
        let bound = |index: usize| bounds.get(index).map(|bound| bound.lanes[0]);
        let params = |trips: i128, variables: &[Tile]| {
            let counter = bound(0).map(|first| {
                Tile::new(Shape::SCALAR, |_| {
                    Scalar::from_int(first.dtype(), first.to_int() + trips)
                })
            });
            let params = counter.into_iter().chain(variables.iter().cloned());
            params.map(|tile| Tile { varies: depth, ..tile }).collect()
        };
        let conditions = usize::from(op.kind == OpKind::Loop);
        let mut variables = initial.to_vec();
        let maps = self.maps.len();
        self.origins.extend(kernel[body].params.iter().map(|&it| (it, Origin::unique(it, maps))));
        if let Some(&counter) = kernel[body].params.first().filter(|_| !bounds.is_empty()) {
            let is_shared = !self.diverged && self.spread(&op.operands[..2]) == 0;
            self.origins.insert(counter, Origin::unique(counter, if is_shared { 0 } else { maps }));
        }
        if self.pads {
            let carried = kernel.carried(op);
            for (&variable, &next) in carried.variables.iter().zip(carried.next) {
                for (step, acc) in steps::between(kernel, variable, next, None).unwrap_or_default()
                {
                    self.steps.entry(step).or_insert((acc, depth));
                }
            }
            for _ in 0..MAX_REHEARSALS {
                let next = self.rehearse(body, params(0, &variables)).split_off(conditions);
                if !inherit(&mut variables, next, depth) {
                    break;
                }
            }
        }
        let most =
            bound(0).zip(bound(1)).map_or(i128::MAX, |(start, end)| end.to_int() - start.to_int());
        let (mut trips, mut again) = (0, true);
        while again && trips < most && self.acts() {
            let mut yields = self.region(body, params(trips, &variables));
            for (variable, next) in variables.iter_mut().zip(yields.split_off(conditions)) {
                variable.lanes = next.lanes;
            }
            again = yields.iter().all(|condition| condition.lanes[0].bits() != 0);
            trips += 1;
        }
        self.loops -= 1;
        variables.into_iter().map(|tile| Tile { varies: self.loops, ..tile }).collect()
    }

    /// Goes along each fibre in order. A lane that is padding holds the identities.
    pub(super) fn scan(&mut self, op: &Op, operands: &[Tile], axis: usize) -> Vec<Tile> {
        let (tiles, identities) = operands.split_at(op.results.len());
        let (mut tiles, dtype) = (Tile::together(tiles), identities[0].lanes[0].dtype());
        let params = &self.kernel[op.regions[0]].params;
        self.origins.extend(params.iter().map(|&param| (param, Origin::unique(param, 0))));
        let widened = self.kernel.scan_operator(op).filter(|_| dtype.is_narrow_float());
        for mut fibre in tiles[0].fibres(axis) {
            if op.kind == OpKind::Scan(axis, true) {
                fibre.reverse();
            }
            let mut total: Vec<Scalar> = Vec::new();
            for lane in fibre {
                let element = |(x, identity): (&Tile, &Tile)| {
                    if x.is_data(lane) { x.lanes[lane] } else { identity.lanes[0] }
                };
                total.extend(tiles.iter().zip(identities).map(element));
                total = match (&total[..], widened) {
                    (&[first], Some(_)) => vec![first.cast(Dtype::F32)],
                    (all, _) if all.len() == tiles.len() => total,
                    (&[x, y], Some(operator)) => {
                        vec![x.cast(Dtype::F32).binary(operator, y.cast(Dtype::F32))]
                    }
                    (all, _) => {
                        let params = all.iter().map(|&x| Tile::new(Shape::SCALAR, |_| x)).collect();
                        self.region(op.regions[0], params).iter().map(|x| x.lanes[0]).collect()
                    }
                };
                for (x, total) in tiles.iter_mut().zip(&total) {
                    Rc::make_mut(&mut x.lanes)[lane] = total.cast(x.lanes[lane].dtype());
                }
            }
        }
        let last = |x: Tile| Tile {
            lanes: x.fibres(axis).iter().map(|fibre| x.lanes[fibre[fibre.len() - 1]]).collect(),
            varies: x.varies,
            ..x.lasting(axis)
        };
        if op.kind == OpKind::Fold(axis) { tiles.into_iter().map(last).collect() } else { tiles }
    }
}

/// Gives each variable the tests of its next value that do not vary in the loop at `depth`, and says
/// whether any was new.
fn inherit(variables: &mut [Tile], next: Vec<Tile>, depth: usize) -> bool {
    let mut gained = false;
    for (variable, next) in variables.iter_mut().zip(next) {
        for mut test in next.tests {
            test.guards.retain(|guard| guard.varies < depth);
            if !test.varies_in(depth) && !variable.tests.contains(&test) {
                variable.tests.push(test);
                gained = true;
            }
        }
    }
    gained
}
