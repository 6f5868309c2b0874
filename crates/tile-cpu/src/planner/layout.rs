//! Broadcasts, permutations, slices and reshapes. All are just other strides, but for a reshape
//! that merges the axes of a view and a slice that reaches outside its tile.

use tile_ir::{BinaryOp, Lanes, Op, OpKind, Type, Value};

use super::Planner;
use super::outputs::Output;
use super::values::Place;
use crate::analysis::{keeps_axes, long_axes, source_axis};
use crate::plan::View;

impl<'k> Planner<'k> {
    pub(super) fn rearrange(&mut self, op: &'k Op) -> Place<'k> {
        let operand = op.operands[0];
        if let Some(register) = self.in_register(operand) {
            return Place::Register(register);
        }
        self.force(operand);
        let is_dense = matches!(self.places[operand], Place::Buffer(_) | Place::Table(_));
        let is_spent = matches!(self.places[operand], Place::Buffer(_)) && self.uses[operand] == 1;
        match op.kind {
            OpKind::Reshape(_) if keeps_axes(self.kernel, op) => Place::Rearranged(op),
            OpKind::Reshape(_) if is_spent || !(is_dense || self.splits(op).is_some()) => {
                Place::Buffer(self.take(operand))
            }
            OpKind::Broadcast(_) if !is_dense && self.is_worth_packing(op) => {
                self.flush();
                let (copy, ty) = (self.duplicate(operand), self.kernel.type_of(operand));
                let packed = self.frame.dense(copy.address, ty);
                self.release(operand);
                Place::Loaded(self.seen_through(op, &packed), Some(copy))
            }
            _ => Place::Rearranged(op),
        }
    }

    /// Whether a broadcast repeats rows whose lanes lie apart, which are slow to read.
    fn is_worth_packing(&mut self, op: &Op) -> bool {
        let (from, to) = (self.kernel.type_of(op.operands[0]), self.kernel.shape(op.result()));
        let last = long_axes(to).next_back().and_then(|axis| source_axis(self.kernel, op, axis));
        let stride = last.map(|axis| self.view(op.operands[0]).strides[axis]);
        let stride = stride.and_then(|stride| self.frame.known(stride).usually());
        to.elements() >= 4 * from.shape.elements()
            && stride.is_some_and(|stride| stride > from.dtype.size() as u64)
    }

    /// Copies a loaded tile whose lanes lie apart, as the fields of a struct do, for reading many times.
    pub(super) fn pack_if_spread(&mut self, value: Value) {
        let (Place::Loaded(view, _), ty) = (&self.places[value], self.kernel.type_of(value)) else {
            return;
        };
        let last = long_axes(ty.shape).next_back();
        let stride = last.and_then(|axis| self.frame.known(view.strides[axis]).usually());
        if stride.is_some_and(|stride| stride > ty.dtype.size() as u64) {
            let copy = self.duplicate(value);
            self.relocate(value, Place::Buffer(copy));
        }
    }

    /// If a reshape only splits axes: for each of its result's, the operand's and how many lanes of that it steps.
    fn splits(&self, op: &Op) -> Option<Vec<Option<(usize, usize)>>> {
        let (from, to) = (self.kernel.shape(op.operands[0]), self.kernel.shape(op.result()));
        let (mut sources, mut source, mut left) = (long_axes(from), 0, 1);
        let part = |&lanes: &usize| {
            if lanes == 1 {
                return Some(None);
            } else if left == 1 {
                source = sources.next()?;
                left = from[source];
            }
            left = Some(left / lanes).filter(|_| left % lanes == 0)?;
            Some(Some((source, left)))
        };
        to.iter().map(part).collect()
    }

    pub(super) fn slice(&mut self, op: &'k Op, lanes: Lanes) -> Place<'k> {
        let (operand, ty) = (op.operands[0], self.kernel.type_of(op.result()));
        let within = lanes.within(self.kernel.shape(operand)[lanes.axis]);
        if within.len() == lanes.len {
            return self.rearrange(op);
        }
        self.flush();
        let buffer = self.frame.buffer_for(ty);
        self.frame.clear(buffer.address, ty.shape.elements() * ty.dtype.size());
        if !within.is_empty() {
            let from = self.sliced_view(operand, lanes, within.start);
            let (whole, first) =
                (self.frame.dense(buffer.address, ty), self.frame.constant(within.start as u64));
            let to = self.frame.advanced(&whole, lanes.axis, first);
            self.copy(
                &to,
                &from,
                Type { shape: ty.shape.with_extent(lanes.axis, within.len()), ..ty },
            );
        }
        self.release(operand);
        Place::Buffer(buffer)
    }

    /// Computes each operand straight into its part of the result.
    pub(super) fn join(&mut self, op: &Op, axis: usize) -> Place<'k> {
        let ty = self.kernel.type_of(op.result());
        let buffer = self.frame.buffer_for(ty);
        let whole = self.frame.dense(buffer.address, ty);
        for (&part, start) in op.operands.iter().zip([0, self.kernel.shape(op.operands[0])[axis]]) {
            let start = self.frame.constant(start as u64);
            let view = self.frame.advanced(&whole, axis, start);
            // The buffer must outlive the output, though nothing else may need it.
            self.uses[op.result()] += 1;
            self.output(Output::Part { value: part, view, whole: op.result() });
        }
        Place::Buffer(buffer)
    }

    /// The lanes of `value` that a slice takes, from its `first`.
    fn sliced_view(&mut self, value: Value, lanes: Lanes, first: usize) -> View {
        let (whole, start) = (self.view(value), self.frame.constant(lanes.source(first) as u64));
        let mut view = self.frame.advanced(&whole, lanes.axis, start);
        if lanes.reversed {
            let zero = self.frame.constant(0);
            view.strides[lanes.axis] =
                self.frame.integer(BinaryOp::Sub, zero, view.strides[lanes.axis]);
        }
        view
    }

    pub(super) fn rearranged_view(&mut self, op: &Op) -> View {
        if let OpKind::Slice(lanes) = op.kind {
            return self.sliced_view(op.operands[0], lanes, 0);
        }
        let view = self.view(op.operands[0]);
        if !matches!(op.kind, OpKind::Reshape(_)) {
            return self.seen_through(op, &view);
        }
        let Some(splits) = self.splits(op) else {
            return self.frame.dense(view.address, self.kernel.type_of(op.result()));
        };
        let stride = |split: Option<(usize, usize)>| {
            let (source, lanes) = split.unwrap_or_default();
            let lanes = self.frame.constant(lanes as u64);
            self.frame.integer(BinaryOp::Mul, view.strides[source], lanes)
        };
        View { address: view.address, strides: splits.into_iter().map(stride).collect() }
    }

    /// What a broadcast or a permutation makes of a view of its operand.
    fn seen_through(&mut self, op: &Op, view: &View) -> View {
        let (zero, axes) = (self.frame.constant(0), 0..self.kernel.shape(op.result()).rank());
        let stride =
            |axis| source_axis(self.kernel, op, axis).map_or(zero, |source| view.strides[source]);
        View { address: view.address, strides: axes.map(stride).collect() }
    }

    /// The axis along which the lanes of `value` are most likely to be adjacent in memory.
    pub(super) fn inner_axis(&self, value: Value) -> Option<usize> {
        let mut axes = long_axes(self.kernel.shape(value));
        let Place::Rearranged(op) = self.places[value] else { return axes.next_back() };
        if matches!(op.kind, OpKind::Reshape(_)) && !keeps_axes(self.kernel, op) {
            return axes.next_back();
        }
        let inner = self.inner_axis(op.operands[0])?;
        axes.find(|&axis| source_axis(self.kernel, op, axis) == Some(inner))
    }
}
