//! Loads and stores, and the order between them.
//!
//! A loaded tile stays a view of its tensor. So before anything is stored to that tensor, each such
//! tile that is still needed is copied out.

use tile_ir::{Effect, Op, ParamId, Type, Value, Window};

use super::Planner;
use super::fusion::Sink;
use super::values::Place;
use crate::plan::{Access, Axis, Input, Reg, Step, View};

impl<'k> Planner<'k> {
    pub(super) fn load(&mut self, op: &'k Op, tensor: ParamId) -> Place<'k> {
        let ty = self.kernel.type_of(op.result());
        let is_uniform = |&value| self.frame.is_uniform(self.register(value));
        let same_in_every_block = !self.kernel[tensor].is_writable()
            && self.borrowed.is_empty()
            && op.operands.iter().all(is_uniform);
        if same_in_every_block {
            let buffer = self.frame.permanent(ty.shape.elements() * ty.dtype.size());
            let (access, view) = self.access(tensor, &op.operands, ty, buffer);
            self.frame.emit_once(Step::Load(access));
            return Place::Loaded(view, None);
        }
        let buffer = self.frame.buffer_for(ty);
        let (access, view) = self.access(tensor, &op.operands, ty, buffer.address);
        self.frame.emit(Step::Load(access));
        if self.kernel[tensor].is_writable() {
            self.loads.push(op);
        }
        Place::Loaded(view, Some(buffer))
    }

    pub(super) fn store(&mut self, op: &Op, tensor: ParamId) {
        let (&value, window) = op.operands.split_last().expect("a store has a value");
        // A sweep reads each lane before it writes that lane, so it can update a window in place.
        let fusion = self.fuse(value);
        self.copy_out_loads(tensor, |planner, load| {
            let register = |&value| planner.register(value);
            load.operands.iter().map(register).eq(window.iter().map(register))
                && fusion.reads(load.result()) == planner.uses[load.result()]
        });
        let ty = self.kernel.type_of(value);
        let buffer = self.frame.buffer_for(ty);
        let (access, view) = self.access(tensor, window, ty, buffer.address);
        self.frame.emit(Step::BeginStore(access.clone()));
        self.consume(value, Sink::Write(view, ty.dtype));
        self.frame.emit(Step::EndStore(access));
        self.frame.free(buffer);
    }

    /// Copies out the views that an op with this effect could change, or lets other blocks change.
    pub(super) fn prepare_for(&mut self, effect: Effect) {
        for (tensor, _) in self.kernel.params() {
            if effect == Effect::Writes(tensor) || matches!(effect, Effect::Synchronises(_)) {
                self.copy_out_loads(tensor, |_, _| false);
            }
        }
    }

    /// Copies out every live view of `tensor` but those whose loads are `harmless`.
    pub(super) fn copy_out_loads(
        &mut self,
        tensor: ParamId,
        harmless: impl Fn(&Self, &Op) -> bool,
    ) {
        self.loads.retain(|load| matches!(self.places[load.result()], Place::Loaded(..)));
        for load in self.loads.clone() {
            if load.kind.effect() == Effect::Reads(tensor) && !harmless(self, load) {
                let copy = self.duplicate(load.result());
                self.relocate(load.result(), Place::Buffer(copy));
            }
        }
    }

    fn access(
        &mut self,
        tensor: ParamId,
        window: &[Value],
        ty: Type,
        buffer: Reg,
    ) -> (Box<Access>, View) {
        let window = Window::of(window);
        let view = View {
            address: self.frame.variable(),
            strides: ty.shape.iter().map(|_| self.frame.variable()).collect(),
        };
        let axis = |axis: usize| Axis {
            lanes: ty.shape[axis],
            origin: self.register(window.origins[axis]),
            extent: self.register(window.extents[axis]),
            stride: self.register(window.strides[axis]),
            view_stride: view.strides[axis],
        };
        let axes = (0..ty.shape.rank()).map(axis).collect();
        let access = Access {
            tensor: self.frame.input(Input::Address(tensor)),
            offset: self.register(window.offset),
            axes,
            size: ty.dtype.size(),
            bytes: ty.shape.elements() * ty.dtype.size(),
            first: self.frame.variable(),
            stream: self.accesses,
            buffer,
            view: view.address,
        };
        self.accesses += 1;
        (Box::new(access), view)
    }
}
