//! Loads and stores, the gathers and scatters that are like them, and the order between them all.
//!
//! A loaded tile stays a view of its tensor. So before anything is stored to that tensor, each such
//! tile that is still needed is copied out.

use smallvec::smallvec;
use tile_ir::{BinaryOp, Effect, Op, OpKind, ParamId, Type, Value, Window};

use super::Planner;
use super::frame::Buffer;
use super::fusion::{Fusion, Sink};
use super::scalars::PerAxis;
use super::values::Place;
use crate::analysis::{Placement, Usage};
use crate::plan::{Access, Axis, Expected, Input, Reg, Step, View};

/// The registers that place a tile in a tensor: see [`Axis`].
#[derive(PartialEq)]
pub struct Site {
    offset: Reg,
    origins: PerAxis,
    extents: PerAxis,
    strides: PerAxis,
    starts: PerAxis,
    fill: Reg,
}

impl Site {
    fn registers(&self) -> impl Iterator<Item = &Reg> {
        [&self.origins, &self.extents, &self.strides, &self.starts]
            .into_iter()
            .flatten()
            .chain([&self.offset, &self.fill])
    }
}

/// A window, seen where it lies if all of it that matters is `inside` the tensor, and else in a buffer.
struct Opened {
    access: Box<Access>,
    view: View,
    inside: Reg,
}

impl<'k> Planner<'k> {
    /// Where a load or a store goes.
    pub(super) fn window_site(&mut self, op: &Op) -> Site {
        let (window, zero) = (Window::of(&op.operands), self.frame.constant(0));
        let [origins, extents, strides] = [window.origins, window.extents, window.strides]
            .map(|values| values.iter().map(|&value| self.register(value)).collect());
        let starts = smallvec![zero; window.origins.len()];
        Site { offset: self.register(window.offset), origins, extents, strides, starts, fill: zero }
    }

    pub(super) fn placed_site(&mut self, placement: &Placement) -> Site {
        let (shape, zero) = (self.kernel.shape(placement.offsets), self.frame.constant(0));
        let (offset, strides) = self.linear(placement.offsets);
        let (starts, extents) = self.passing(&placement.tests, &shape);
        let fill = placement.fill.map_or(zero, |fill| self.register(fill));
        Site { offset, origins: smallvec![zero; shape.rank()], extents, strides, starts, fill }
    }

    pub(super) fn load(&mut self, result: Value, tensor: ParamId, site: Site) -> Place<'k> {
        let (ty, mut reach) = (self.kernel.type_of(result), self.reach(result));
        let same_in_every_block = !self.kernel[tensor].is_writable()
            && self.borrowed.is_empty()
            && site.registers().all(|&register| self.frame.is_uniform(register));
        if same_in_every_block {
            for (count, &lanes) in reach.iter_mut().zip(ty.shape.iter()) {
                if !self.frame.is_uniform(*count) {
                    *count = self.frame.constant(lanes as u64);
                }
            }
            let buffer = self.frame.permanent(ty.shape.elements() * ty.dtype.size());
            let Opened { access, view, inside } = self.open(tensor, &site, ty, &reach, buffer);
            self.frame.emit_unless(inside, true, Step::Pad(access));
            return Place::Loaded(view, None);
        }
        let buffer = self.frame.buffer_for(ty);
        let Opened { access, view, inside } = self.open(tensor, &site, ty, &reach, buffer.address);
        self.expect(&access, None);
        self.frame.emit_unless(inside, false, Step::Pad(access));
        if self.kernel[tensor].is_writable() && self.analysis.steering.contains(&result) {
            // Another block could change an index between its test and its use.
            self.places[result] = Place::Loaded(view, None);
            let copy = self.duplicate(result);
            self.frame.free(buffer);
            return Place::Buffer(copy);
        } else if self.kernel[tensor].is_writable() {
            self.loads.push((result, tensor, site));
        }
        Place::Loaded(view, Some(buffer))
    }

    /// Readies a store for the sweep of `fusion`. The step, and the buffer that it reads, are for after that.
    pub(super) fn begin_store(
        &mut self,
        op: &Op,
        tensor: ParamId,
        site: &Site,
        fusion: &Fusion,
    ) -> (Sink, Option<Step>, Buffer) {
        let value = *op.operands.last().expect("a store has a value");
        // A sweep reads each lane before it writes that lane, so it can update a window in place.
        // A scatter's lanes may share elements.
        self.copy_out_loads(tensor, |planner, loaded, from| {
            op.kind == OpKind::Store(tensor)
                && from == site
                && fusion.reads(loaded) == planner.uses[loaded]
        });
        let (ty, reach) = (self.kernel.type_of(value), self.reach(value));
        let buffer = self.frame.buffer_for(ty);
        let Opened { access, view, inside } = self.open(tensor, site, ty, &reach, buffer.address);
        let streams = (self.analysis.usages[&tensor] == Usage::Stores).then(|| {
            let huge = self.frame.input(Input::IsHuge(tensor, ty.dtype.size()));
            self.frame.both(huge, inside)
        });
        self.expect(&access, streams);
        (Sink::Store(view, streams), self.frame.unless(inside, Step::Clip(access)), buffer)
    }

    /// Gathers rows of `source` straight into a window of `tensor`.
    pub(super) fn store_rows(
        &mut self,
        op: &Op,
        tensor: ParamId,
        source: ParamId,
        placement: &Placement,
    ) {
        self.prepare_for(op.kind.effect());
        let ty =
            Type { dtype: self.kernel[tensor].dtype, shape: self.kernel.shape(placement.offsets) };
        let site = self.window_site(op);
        let reach = [0, 1].map(|axis| {
            let inside =
                self.frame.integer(BinaryOp::SaturatingSub, site.extents[axis], site.origins[axis]);
            let lanes = self.frame.constant(ty.shape[axis] as u64);
            self.frame.integer(BinaryOp::Min, inside, lanes)
        });
        // Those lanes are all inside, so the buffer is never used.
        let nowhere = self.frame.constant(0);
        let Opened { view, .. } = self.open(tensor, &site, ty, &reach, nowhere);
        self.gather_rows(&view, reach, source, placement, &op.operands[op.operands.len() - 2..]);
    }

    /// Copies out the views that an op with this effect could change, or lets other blocks change.
    pub(super) fn prepare_for(&mut self, effect: Effect) {
        for (tensor, _) in self.kernel.params() {
            if effect == Effect::Writes(tensor) || matches!(effect, Effect::Synchronises(_)) {
                self.copy_out_loads(tensor, |_, _, _| false);
            }
        }
    }

    /// Copies out every live view of `tensor` but those that are `harmless`.
    fn copy_out_loads(&mut self, tensor: ParamId, harmless: impl Fn(&Self, Value, &Site) -> bool) {
        self.loads.retain(|&(value, ..)| matches!(self.places[value], Place::Loaded(..)));
        let at_risk = self
            .loads
            .iter()
            .filter(|(value, from, site)| *from == tensor && !harmless(self, *value, site));
        for value in at_risk.map(|load| load.0).collect::<Vec<_>>() {
            let copy = self.duplicate(value);
            self.relocate(value, Place::Buffer(copy));
        }
    }

    fn open(
        &mut self,
        tensor: ParamId,
        site: &Site,
        ty: Type,
        reach: &[Reg],
        buffer: Reg,
    ) -> Opened {
        let frame = &mut self.frame;
        let [zero, yes, size] = [0, 1, ty.dtype.size() as u64].map(|bits| frame.constant(bits));
        let (tensor, offset) =
            (frame.input(Input::Address(tensor)), frame.integer(BinaryOp::Mul, site.offset, size));
        let (mut first, mut inside) = (frame.integer(BinaryOp::Add, tensor, offset), yes);
        let mut axes = Vec::new();
        for (axis, (&lanes, &reach)) in ty.shape.iter().zip(reach).enumerate() {
            let (origin, start) = (site.origins[axis], site.starts[axis]);
            let stride = frame.integer(BinaryOp::Mul, site.strides[axis], size);
            let end = frame.integer(BinaryOp::SaturatingSub, site.extents[axis], origin);
            for (x, y) in [(end, reach), (zero, start)] {
                let holds = frame.at_least(x, y);
                inside = frame.both(inside, holds);
            }
            let offset = frame.integer(BinaryOp::Mul, origin, stride);
            first = frame.integer(BinaryOp::Add, first, offset);
            axes.push(Axis { lanes, reach, start, end, stride });
        }
        let mut view = frame.dense(buffer, ty);
        view.address = frame.usually(inside, first, buffer);
        for (stride, axis) in view.strides.iter_mut().zip(&axes).filter(|(_, axis)| axis.lanes > 1)
        {
            *stride = frame.usually(inside, axis.stride, *stride);
        }
        let (size, fill) = (ty.dtype.size(), site.fill);
        let bytes = ty.shape.elements() * size;
        Opened { access: Box::new(Access { first, axes, fill, size, bytes, buffer }), view, inside }
    }

    /// Has a window prefetched, unless it `streams` past the caches.
    fn expect(&mut self, access: &Access, streams: Option<Reg>) {
        if access.bytes == access.size {
            return;
        }
        let large = self.frame.input(Input::AnyIsLarge);
        let wanted =
            streams.map_or(large, |x| self.frame.integer(BinaryOp::SaturatingSub, large, x));
        let ([previous, next], stream) = ([(); 2].map(|()| self.frame.variable()), self.accesses);
        self.accesses += 1;
        let expected = Expected { access: access.clone(), previous, next, wanted, stream };
        self.frame.emit(Step::Expect(Box::new(expected)));
    }
}
