//! Broadcasts, permutations, slices and reshapes. All are just other strides, but for a reshape
//! that merges or splits axes and a slice that reaches outside its tile.

use tile_ir::{BinaryOp, Lanes, Op, OpKind, Shape, Type, Value};

use super::Planner;
use super::values::Place;
use crate::plan::View;

/// The axes of more than one lane.
pub fn long_axes(shape: Shape) -> impl DoubleEndedIterator<Item = usize> {
    (0..shape.rank()).filter(move |&axis| shape[axis] > 1)
}

impl<'k> Planner<'k> {
    pub(super) fn rearrange(&mut self, op: &'k Op) -> Place<'k> {
        let operand = op.operands[0];
        if let Some(register) = self.in_register(operand) {
            return Place::Register(register);
        }
        self.full[op.result()] = self.full[operand];
        self.force(operand);
        let extents = |shape: Shape| long_axes(shape).map(move |axis| shape[axis]);
        match op.kind {
            OpKind::Reshape(shape) if !extents(shape).eq(extents(self.kernel.shape(operand))) => {
                Place::Buffer(self.take(operand))
            }
            _ => Place::Rearranged(op),
        }
    }

    pub(super) fn slice(&mut self, op: &'k Op, lanes: Lanes) -> Place<'k> {
        let (operand, ty) = (op.operands[0], self.kernel.type_of(op.result()));
        let within = lanes.within(self.kernel.shape(operand)[lanes.axis]);
        if within.len() == lanes.len {
            return self.rearrange(op);
        }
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
        let View { address, strides } = self.view(op.operands[0]);
        let zero = self.frame.constant(0);
        let axes = 0..self.kernel.shape(op.result()).rank();
        let stride = |axis| self.source_axis(op, axis).map_or(zero, |source| strides[source]);
        View { address, strides: axes.map(stride).collect() }
    }

    /// The operand's axis of more than one lane that becomes `axis` of the result, if there is one.
    fn source_axis(&self, op: &Op, axis: usize) -> Option<usize> {
        let from = self.kernel.shape(op.operands[0]);
        let source = match op.kind {
            OpKind::Permute(order) => order.source(axis),
            OpKind::Reshape(to) => long_axes(from).nth(long_axes(to).position(|at| at == axis)?)?,
            _ => axis,
        };
        (from[source] > 1).then_some(source)
    }

    /// The axis along which the lanes of `value` are most likely to be adjacent in memory.
    pub(super) fn inner_axis(&self, value: Value) -> Option<usize> {
        let mut axes = long_axes(self.kernel.shape(value));
        let Place::Rearranged(op) = self.places[value] else { return axes.next_back() };
        let inner = self.inner_axis(op.operands[0])?;
        axes.find(|&axis| self.source_axis(op, axis) == Some(inner))
    }
}
