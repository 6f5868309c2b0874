//! Branches, loops, maps and scans.
//!
//! A loop variable has its lasting tests from the start, even if the loop never runs. They are found
//! by rehearsal: running code with its stores and its loops' iterations left out.

use std::rc::Rc;

use super::Machine;
use super::tile::{Test, Tile};
use crate::{BinaryOp, Dtype, Op, OpKind, RegionId, Scalar, Shape, Value};

/// Tests that a loop keeps on moving never settle. Such a loop is refused, and has no meaning.
const MAX_REHEARSALS: usize = 64;

/// In [`Test::taken`], after the number of a map's body: the test came with the map's operands.
pub(super) const GIVEN: usize = usize::MAX;

impl Machine<'_> {
    fn rehearse(&mut self, region: RegionId, params: Vec<Tile>) -> Vec<Tile> {
        let before = std::mem::replace(&mut self.rehearsing, true);
        let yields = self.region(region, params);
        self.rehearsing = before;
        yields
    }

    pub(super) fn branch(&mut self, op: &Op, condition: &Tile) -> Vec<Tile> {
        let arm = usize::from(condition.lanes[0].bits() == 0);
        let taken = self.region(op.regions[arm], Vec::new());
        if !self.pads {
            return taken;
        }
        let other = self.rehearse(op.regions[1 - arm], Vec::new());
        let guarded = |own: &Tile, other: &Tile, ran: bool| {
            let guard = |mut test: Test| {
                if !other.tests.contains(&test) && !test.guards.contains(&(condition.varies, ran)) {
                    test.guards.push((condition.varies, ran));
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
        if self.pads {
            let carried = kernel.carried(op);
            for (&variable, &next) in carried.variables.iter().zip(carried.next) {
                self.find_steps(next, variable, None);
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

    /// Whether `value` is `variable` after steps `acc ⊕ x`, which are noted. `after` is the operator
    /// of the step that directly follows.
    fn find_steps(&mut self, value: Value, variable: Value, after: Option<BinaryOp>) -> bool {
        use BinaryOp::{Add, Max, Min, Mul};
        let kernel = self.kernel;
        let Some(op) = kernel.producer(value).filter(|_| value > variable) else {
            return value == variable;
        };
        let slot =
            op.results.iter().position(|&result| result == value).expect("it made the value");
        match op.kind {
            OpKind::Binary(own @ (Add | Mul | Min | Max))
                if after.is_none_or(|next| next == own) =>
            {
                let acc =
                    (0..2).find(|&side| self.find_steps(op.operands[side], variable, Some(own)));
                acc.map(|acc| self.steps.entry(value).or_insert((acc, self.loops))).is_some()
            }
            OpKind::If => {
                let arms = [0, 1].map(|arm| {
                    self.find_steps(kernel[op.regions[arm]].yields[slot], variable, None)
                });
                arms.contains(&true)
            }
            OpKind::Select => {
                [1, 2].map(|arm| self.find_steps(op.operands[arm], variable, None)).contains(&true)
            }
            OpKind::For | OpKind::Loop => {
                let inner = kernel.carried(op);
                self.find_steps(inner.initial[slot], variable, None)
                    && self.find_steps(inner.next[slot], inner.variables[slot], None)
            }
            _ => false,
        }
    }

    pub(super) fn map(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        let shape = Tile::together(operands).first().map_or(Shape::SCALAR, |x| x.shape);
        let operands: Vec<_> = operands.iter().map(|x| x.broadcast(shape)).collect();
        let outer = self.lane_is_padding;
        let run_lane = |lane: usize| {
            self.lane_is_padding = outer || operands.iter().any(|x| !x.is_data(lane));
            let scalars = operands.iter().map(|x| x.gather(Shape::SCALAR, &[lane], |_, _| false));
            let unmarked = |mut x: Tile| {
                x.tests
                    .iter_mut()
                    .for_each(|test| test.taken = Some((op.regions[0].index(), GIVEN)));
                x
            };
            self.region(op.regions[0], scalars.map(unmarked).collect())
        };
        let lanes: Vec<_> = (0..shape.elements()).map(run_lane).collect();
        self.lane_is_padding = outer;
        let result = |slot: usize| {
            let tile = Tile {
                varies: lanes[0][slot].varies,
                ..Tile::new(shape, |lane| lanes[lane][slot].lanes[0])
            };
            let scalars: Vec<_> = lanes.iter().map(|yields| &yields[slot]).collect();
            tile.carrying(operands.iter().flat_map(|x| x.tests.clone())).carrying(picked_up(
                &scalars,
                shape,
                op.regions[0],
            ))
        };
        (0..op.results.len()).map(result).collect()
    }

    /// Goes along each fibre in order. A lane that is padding holds the identities.
    pub(super) fn scan(&mut self, op: &Op, operands: &[Tile], axis: usize) -> Vec<Tile> {
        let (tiles, identities) = operands.split_at(op.results.len());
        let (mut tiles, dtype) = (Tile::together(tiles), identities[0].lanes[0].dtype());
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

/// The tests that the lanes of a map have got from outer values, given a scalar of each lane.
fn picked_up(scalars: &[&Tile], shape: Shape, body: RegionId) -> Vec<Test> {
    let spread = |test: &Test| {
        let holds = |scalar: &&Tile| match test.taken {
            Some(_) => scalar.tests.iter().all(|own| own.taken != test.taken || own.holds(0)),
            None => test.holds(0),
        };
        let axes = (0..shape.rank()).filter(|_| test.taken.is_some()).collect();
        Test {
            passes: scalars.iter().map(holds).collect(),
            axes,
            guards: Vec::new(),
            ..test.clone()
        }
    };
    let tests = scalars.iter().flat_map(|scalar| &scalar.tests);
    tests.filter(|test| test.taken != Some((body.index(), GIVEN))).map(spread).collect()
}

/// Gives each variable the tests of its next value that do not vary in the loop at `depth`, and says
/// whether any was new.
fn inherit(variables: &mut [Tile], next: Vec<Tile>, depth: usize) -> bool {
    let mut gained = false;
    for (variable, next) in variables.iter_mut().zip(next) {
        for mut test in next.tests {
            while test.varies_in(depth) && test.guards.pop().is_some() {}
            if !test.varies_in(depth) && !variable.tests.contains(&test) {
                variable.tests.push(test);
                gained = true;
            }
        }
    }
    gained
}
