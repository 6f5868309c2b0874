//! The scalars that stand for tiles: how many lanes matter, whether a mask is full, and where a
//! linear tile starts and how it steps.

use smallvec::{SmallVec, smallvec};
use tile_ir::{BinaryOp, Dtype, Op, OpKind, Value};

use super::Planner;
use crate::analysis::{Limit, Test, keeps_axes, source_axis};
use crate::plan::Reg;

/// How many ops may be brought forward on the way to one scalar.
const MOST_OPS_EARLY: usize = 24;

pub type PerAxis = SmallVec<[Reg; 4]>;

impl<'k> Planner<'k> {
    /// How many lanes of each axis of `value` matter. The first to ask of a class decides for it,
    /// so every value asks where it is defined.
    pub(super) fn reach(&mut self, value: Value) -> PerAxis {
        let shape = self.kernel.shape(value);
        let along = |axis: usize| {
            let all = self.frame.constant(shape[axis] as u64);
            let Some((class, limits)) = self.analysis.reach.along(value, axis) else { return all };
            let count = self.counts.get(&class).copied();
            let count = count.unwrap_or_else(|| self.furthest(limits, all).unwrap_or(all));
            *self.counts.entry(class).or_insert(count)
        };
        (0..shape.rank()).map(along).collect()
    }

    fn furthest(&mut self, limits: &[Limit], all: Reg) -> Option<Reg> {
        let mut budget = MOST_OPS_EARLY * limits.len();
        let mut bounds = Vec::new();
        for limit in limits {
            let zero = self.frame.constant(0);
            bounds.push(match *limit {
                Limit::Fixed(count) => [self.frame.constant(count as u64), zero],
                Limit::Count(count) => [self.early(count, &mut budget)?, zero],
                Limit::Window { origin, end } => {
                    [self.early(end, &mut budget)?, self.early(origin, &mut budget)?]
                }
            });
        }
        let counts: Vec<Reg> = bounds
            .into_iter()
            .map(|[end, origin]| {
                let inside = self.frame.integer(BinaryOp::SaturatingSub, end, origin);
                self.frame.integer(BinaryOp::Min, inside, all)
            })
            .collect();
        counts.into_iter().reduce(|x, y| self.frame.integer(BinaryOp::Max, x, y))
    }

    /// The register of a uniform value, whose op is planned now if it comes later but need not.
    fn early(&mut self, value: Value, budget: &mut usize) -> Option<Reg> {
        use OpKind::{Argument, BlockId, Constant, Extent, NumBlocks, Stride};
        if self.in_register(value).is_none() {
            *budget = budget.checked_sub(1)?;
            let op =
                self.kernel.producer(value).filter(|_| self.analysis.forms.is_uniform(value))?;
            let is_leaf = matches!(
                op.kind,
                Argument(_) | BlockId(_) | Constant(_) | Extent(..) | NumBlocks(_) | Stride(..)
            );
            if !(is_leaf || op.kind.is_elementwise() || keeps_axes(self.kernel, op)) {
                return None;
            }
            for &operand in &op.operands {
                self.early(operand, budget)?;
            }
            self.op(op);
        }
        self.in_register(value)
    }

    /// Whether `op` is a select that most blocks can skip.
    pub(super) fn selects_on_padding(&self, op: &Op) -> bool {
        let forms = &self.analysis.forms;
        op.kind == OpKind::Select
            && (forms.is_padding_mask(op.operands[0]) || forms.is_uniform(op.operands[0]))
    }

    /// A register that is true if those of `ops` take their first arms in all these lanes.
    pub(super) fn masks_are_full(&mut self, ops: &[&Op], lanes: &[Reg]) -> Option<Reg> {
        let mut tests = Vec::new();
        for op in ops.iter().filter(|op| self.selects_on_padding(op)) {
            tests.extend(self.analysis.forms.tests(op.operands[0])?.into_iter().map(|test| {
                match test {
                    Test::Below { axis, count } => (self.register(count), Some(lanes[axis])),
                    Test::Uniform(value) => (self.register(value), None),
                    Test::Inside { .. } => unreachable!("padding has no such test"),
                }
            }));
        }
        tests.sort_unstable_by_key(|(x, y)| (x.0, y.map(|y| y.0)));
        tests.dedup();
        let mut all = None;
        for (register, lanes) in tests {
            let passes = lanes.map_or(register, |lanes| self.frame.at_least(register, lanes));
            all = Some(all.map_or(passes, |all| self.frame.both(all, passes)));
        }
        all
    }

    /// The first lane of a linear tile, and what is added for each step along each axis.
    pub(super) fn linear(&mut self, value: Value) -> (Reg, PerAxis) {
        let (zero, rank) = (self.frame.constant(0), self.kernel.shape(value).rank());
        if self.analysis.forms.is_uniform(value) {
            return (self.register(value), smallvec![zero; rank]);
        }
        let op = self.kernel.producer(value).expect("an op makes a linear tile");
        match (op.kind, &op.operands[..]) {
            (OpKind::Iota(_), _) => (zero, smallvec![self.frame.constant(1)]),
            (OpKind::Cast(_) | OpKind::Bitcast(_), &[x]) => self.linear(x),
            (OpKind::Binary(sum @ (BinaryOp::Add | BinaryOp::Sub)), &[x, y]) => {
                let (x, y) = (self.linear(x), self.linear(y));
                let steps =
                    (0..rank).map(|axis| self.frame.integer(sum, x.1[axis], y.1[axis])).collect();
                (self.frame.integer(sum, x.0, y.0), steps)
            }
            (OpKind::Binary(scale), &[x, y]) => {
                let (x, by) = if self.analysis.forms.is_uniform(y) { (x, y) } else { (y, x) };
                let ((first, steps), by) = (self.linear(x), self.register(by));
                let steps =
                    steps.into_iter().map(|step| self.frame.integer(scale, step, by)).collect();
                (self.frame.integer(scale, first, by), steps)
            }
            (_, operands) => {
                let (first, steps) = self.linear(operands[0]);
                let step =
                    |axis| source_axis(self.kernel, op, axis).map_or(zero, |from| steps[from]);
                (first, (0..rank).map(step).collect())
            }
        }
    }

    /// Along each axis of a tile of these extents, the lane at which `tests` start to pass, and the
    /// one at which they stop. Uniform tests count against the last axis.
    pub(super) fn passing(&mut self, tests: &[Test], extents: &[usize]) -> (PerAxis, PerAxis) {
        let mut starts: PerAxis = smallvec![self.frame.constant(0); extents.len()];
        let mut ends: PerAxis =
            extents.iter().map(|&lanes| self.frame.constant(lanes as u64)).collect();
        for &test in tests {
            match test {
                Test::Uniform(passes) => {
                    let (passes, last) = (self.register(passes), extents.len() - 1);
                    ends[last] = self.frame.integer(BinaryOp::Mul, ends[last], passes);
                }
                Test::Below { axis, count } => {
                    ends[axis] =
                        self.frame.integer(BinaryOp::Min, ends[axis], self.register(count));
                }
                Test::Inside { axis, index, step, limit } => {
                    let (first, limit) = (self.linear(index).0, self.register(limit));
                    let [start, end] = self.lanes_inside(first, step, limit, extents[axis]);
                    starts[axis] = self.frame.integer(BinaryOp::Max, starts[axis], start);
                    ends[axis] = self.frame.integer(BinaryOp::Min, ends[axis], end);
                }
            }
        }
        (starts, ends)
    }

    /// Which of so many `lanes` have indices below `limit`, going by `step` from `first`.
    fn lanes_inside(&mut self, mut first: Reg, step: i16, limit: Reg, lanes: usize) -> [Reg; 2] {
        let size = u64::from(step.unsigned_abs());
        let [one, by, spare, most] =
            [1, size, size - 1, size * lanes as u64].map(|bits| self.frame.constant(bits));
        if step < 0 {
            // Counted from the tensor's other end, they rise.
            let last = self.frame.integer(BinaryOp::Sub, limit, one);
            first = self.frame.integer(BinaryOp::Sub, last, first);
        }
        let run = self.run_inside(first, limit);
        if size == 1 {
            return run;
        }
        run.map(|distance| {
            let distance = self.frame.integer(BinaryOp::Min, distance, most);
            let rounded = self.frame.integer(BinaryOp::Add, distance, spare);
            self.frame.integer(BinaryOp::Div, rounded, by)
        })
    }

    /// The lanes whose indices, rising from `first`, are below `limit`, which fits an `i64`. An index
    /// that is negative when read as signed has wrapped below zero.
    fn run_inside(&mut self, first: Reg, limit: Reg) -> [Reg; 2] {
        let (zero, frame) = (self.frame.constant(0), &mut self.frame);
        let above = frame.compute(OpKind::Binary(BinaryOp::Max), Dtype::I64, &[first, zero]);
        let start = frame.integer(BinaryOp::Sub, above, first);
        let count = frame.integer(BinaryOp::SaturatingSub, limit, above);
        [start, frame.integer(BinaryOp::Add, start, count)]
    }
}
