//! Branches, loops and maps.
//!
//! A loop variable has its lasting tests from the start, even if the loop never runs. They are found
//! by rehearsal: running code with its stores and its loops' iterations left out.

use super::Machine;
use super::tile::{Test, Tile};
use crate::{BinaryOp, Op, OpKind, RegionId, Scalar, Shape, Value};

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

    pub(super) fn counted_loop(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        self.loops += 1;
        let (depth, first, body) = (self.loops, operands[0].lanes[0], op.regions[0]);
        let params = |counter: i128, variables: &[Tile]| {
            let counter = Tile::new(Shape::SCALAR, |_| Scalar::from_int(first.dtype(), counter));
            let params = std::iter::once(counter).chain(variables.iter().cloned());
            params.map(|tile| Tile { varies: depth, ..tile }).collect()
        };
        let mut variables = operands[2..].to_vec();
        if self.pads {
            let region = &self.kernel[body];
            for (&variable, &next) in region.params[1..].iter().zip(&region.yields) {
                self.find_steps(next, variable, None);
            }
            while {
                let next = self.rehearse(body, params(first.to_int(), &variables));
                inherit(&mut variables, next, depth)
            } {}
        }
        if !self.rehearsing && !self.lane_is_padding {
            for counter in first.to_int()..operands[1].lanes[0].to_int() {
                let next = self.region(body, params(counter, &variables));
                variables
                    .iter_mut()
                    .zip(next)
                    .for_each(|(variable, next)| variable.lanes = next.lanes);
            }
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
            OpKind::For => {
                let inner = &kernel[op.regions[0]];
                self.find_steps(op.operands[2 + slot], variable, None)
                    && self.find_steps(inner.yields[slot], inner.params[1 + slot], None)
            }
            _ => false,
        }
    }

    pub(super) fn map(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        let Some(shape) = op.results.first().map(|&result| self.kernel.shape(result)) else {
            return Vec::new();
        };
        let operands: Vec<_> = operands.iter().map(|x| x.broadcast(shape)).collect();
        let outer = self.lane_is_padding;
        let run_lane = |lane: usize| {
            self.lane_is_padding = outer || operands.iter().any(|x| !x.is_data(lane));
            let scalars = operands.iter().map(|x| x.gather(Shape::SCALAR, &[lane], |_, _| false));
            self.region(op.regions[0], scalars.collect())
        };
        let lanes: Vec<_> = (0..shape.elements()).map(run_lane).collect();
        self.lane_is_padding = outer;
        let result = |slot: usize| {
            let tile = Tile {
                varies: lanes[0][slot].varies,
                ..Tile::new(shape, |lane| lanes[lane][slot].lanes[0])
            };
            tile.carrying(operands.iter().flat_map(|x| x.tests.clone()))
        };
        (0..op.results.len()).map(result).collect()
    }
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
