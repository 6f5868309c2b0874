//! Scans, as sweeps that run the combiner on many lanes at once.
//!
//! With enough lanes behind the scanned axis, a loop combines each slab with the one before it.
//! Otherwise each lane is combined with the one 1, 2, 4 and so on places back: more work, but all
//! of it on whole vectors.

use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, CompareOp, Dtype, Op, OpKind, Shape, Type, Value};

use super::Planner;
use super::draft::{Draft, Node};
use super::frame::Buffer;
use super::values::Place;
use crate::analysis::running_operator;
use crate::kernels::{self, LANES};
use crate::plan::{Reg, Step, View};

/// A scan, with its lanes renumbered so that it goes forward.
#[derive(Clone, Copy)]
struct Scan<'k> {
    op: &'k Op,
    shape: Shape,
    axis: usize,
    reversed: bool,
}

impl<'k> Planner<'k> {
    pub(super) fn scan(&mut self, op: &'k Op, axis: usize, reversed: bool) {
        let (tiles, shape) = (&op.operands[..op.results.len()], self.kernel.shape(op.results[0]));
        let scan = Scan { op, shape, axis, reversed };
        let results = if shape[axis] == 1 {
            tiles.iter().map(|&tile| self.take(tile)).collect()
        } else if let Some(operator) = running_operator(self.kernel, op) {
            let (ty, wanted) = (self.kernel.type_of(tiles[0]), self.reach(op.results[0])[axis]);
            let (totals, rows) = (self.frame.buffer_for(ty), shape.elements() / shape[axis]);
            let routine = kernels::running(operator, ty.dtype, rows, shape[axis]);
            self.routine(routine, &[totals.address, wanted], tiles);
            vec![totals]
        } else if shape[axis + 1..].iter().product::<usize>() >= 2 * LANES {
            self.slab_by_slab(scan, tiles)
        } else {
            self.by_doubling(scan, tiles)
        };
        for (&result, buffer) in op.results.iter().zip(results) {
            self.define(result, Place::Buffer(buffer));
        }
    }

    fn slab_by_slab(&mut self, scan: Scan, tiles: &[Value]) -> Vec<Buffer> {
        let from: Vec<View> = tiles.iter().map(|&tile| self.view(tile)).collect();
        let (results, to) = self.buffers_like(tiles);
        self.copy_first(scan, 1, &to, &from);

        let [one, len] = [1, scan.shape[scan.axis] as u64].map(|bits| self.frame.constant(bits));
        let (counter, condition) = (self.frame.variable(), self.frame.variable());
        self.frame.assign(counter, one);
        self.frame.assign(condition, one);
        let start = self.frame.position();
        let before = self.frame.integer(BinaryOp::Sub, counter, one);
        let views = [(&to, counter), (&to, before), (&from, counter)];
        let views = views.map(|(views, lane)| self.part(scan, views, lane, 1));
        self.combine(scan, 1, views);
        let next = self.frame.integer(BinaryOp::Add, counter, one);
        self.frame.assign(counter, next);
        let again = self.frame.compute(OpKind::Compare(CompareOp::Lt), Dtype::U64, &[counter, len]);
        self.frame.assign(condition, again);
        let body = self.frame.steps_since(start);
        self.frame.emit(Step::While { condition, body });
        tiles.iter().for_each(|&tile| self.release(tile));
        results
    }

    fn by_doubling(&mut self, scan: Scan, tiles: &[Value]) -> Vec<Buffer> {
        let mut from: Vec<View> = tiles.iter().map(|&tile| self.view(tile)).collect();
        let (mut results, len) = (Vec::new(), scan.shape[scan.axis]);
        for distance in (0..len.next_power_of_two().ilog2()).map(|round| 1 << round) {
            let (buffers, to) = self.buffers_like(tiles);
            self.copy_first(scan, distance, &to, &from);
            let [near, far] = [0, distance].map(|lane| self.frame.constant(lane as u64));
            let views = [(&to, far), (&from, near), (&from, far)];
            let views = views.map(|(views, lane)| self.part(scan, views, lane, len - distance));
            self.combine(scan, len - distance, views);
            std::mem::replace(&mut results, buffers)
                .into_iter()
                .for_each(|old| self.frame.free(old));
            from = to;
        }
        tiles.iter().for_each(|&tile| self.release(tile));
        results
    }

    fn buffers_like(&mut self, tiles: &[Value]) -> (Vec<Buffer>, Vec<View>) {
        let new = |&tile: &Value| {
            let buffer = self.frame.buffer_for(self.kernel.type_of(tile));
            (buffer, self.frame.dense(buffer.address, self.kernel.type_of(tile)))
        };
        tiles.iter().map(new).unzip()
    }

    /// The `len` lanes of each view that the scan meets from its `lane`th on, in the tile's order.
    fn part(&mut self, scan: Scan, views: &[View], mut lane: Reg, len: usize) -> Vec<View> {
        if scan.reversed {
            let last = self.frame.constant((scan.shape[scan.axis] - len) as u64);
            lane = self.frame.integer(BinaryOp::Sub, last, lane);
        }
        views.iter().map(|view| self.frame.advanced(view, scan.axis, lane)).collect()
    }

    fn copy_first(&mut self, scan: Scan, len: usize, to: &[View], from: &[View]) {
        let (zero, shape) = (self.frame.constant(0), scan.shape.with_extent(scan.axis, len));
        let [to, from] = [to, from].map(|views| self.part(scan, views, zero, len));
        for (index, &result) in scan.op.results.iter().enumerate() {
            self.copy(&to[index], &from[index], Type { dtype: self.kernel.dtype(result), shape });
        }
    }

    /// Emits a sweep of the combiner over `len` lanes of the scanned axis.
    fn combine(&mut self, scan: Scan, len: usize, [to, first, next]: [Vec<View>; 3]) {
        let (kernel, region) = (self.kernel, scan.op.regions[0]);
        let mut draft = Draft::new(scan.shape.with_extent(scan.axis, len), std::iter::empty());
        let mut nodes = FxHashMap::default();
        for (&param, view) in kernel[region].params.iter().zip(first.iter().chain(&next)) {
            nodes.insert(param, draft.read(&mut self.frame, view, kernel.dtype(param).size()));
        }
        for op in kernel.ops(region).filter(|op| op.kind.is_elementwise()) {
            let recipe = kernels::recipe(op.kind, kernel.dtype(op.operands[op.operands.len() - 1]));
            let inputs =
                recipe.arrange(&op.operands).map(|x| self.lane_or_scalar(&mut draft, &nodes, x));
            nodes.insert(op.result(), draft.chain(&recipe.kernels, inputs));
        }
        for (&value, view) in kernel[region].yields.iter().zip(&to) {
            let node = self.lane_or_scalar(&mut draft, &nodes, value);
            draft.write(&mut self.frame, node, view, kernel.dtype(value).size());
        }
        draft.emit(&mut self.frame);
    }

    fn lane_or_scalar(
        &mut self,
        draft: &mut Draft,
        lanes: &FxHashMap<Value, Node>,
        value: Value,
    ) -> Node {
        lanes.get(&value).copied().unwrap_or_else(|| {
            let constant = self.kernel.constant(value).map(|x| self.frame.constant(x.bits()));
            let register = constant.unwrap_or_else(|| self.register(value));
            draft.splat(&mut self.frame, register, self.kernel.dtype(value).size())
        })
    }
}
