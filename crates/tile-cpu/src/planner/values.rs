//! Where each value is, and when its memory can be used for something else.

use tile_ir::{Op, Value};

use super::Planner;
use super::frame::Buffer;
use super::fusion::Sink;
use crate::plan::{Reg, Step, View};

#[derive(Clone, Debug)]
pub enum Place<'k> {
    /// Not yet defined, or no longer needed.
    Nowhere,
    /// Every lane holds this register's value. All values of one element are here.
    Register(Reg),
    /// Not computed yet. The op is elementwise, and still holds its uses of its operands.
    Deferred(&'k Op),
    /// The op's operand, which is in memory, seen through other strides.
    Rearranged(&'k Op),
    /// Row-major, in a buffer of its own.
    Buffer(Buffer),
    /// Row-major, in read-only memory at this address.
    Table(Reg),
    /// In a tensor or in a buffer, which is this one unless the prologue fills it.
    Loaded(View, Option<Buffer>),
}

impl<'k> Planner<'k> {
    pub(super) fn define(&mut self, value: Value, place: Place<'k>) {
        let ty = self.kernel.type_of(value);
        self.places[value] = place;
        if ty.shape.elements() == 1 && self.in_register(value).is_none() {
            self.flush_if_awaited(value);
            let (to, address) = (self.frame.variable(), self.view(value).address);
            self.frame.emit(Step::Read { to, address, size: ty.dtype.size() });
            self.relocate(value, Place::Register(to));
        }
        if self.uses[value] == 0 && self.in_register(value).is_none() {
            self.relocate(value, Place::Nowhere);
        }
    }

    /// Gives `value` a new place, and lets go of whatever the old one held.
    pub(super) fn relocate(&mut self, value: Value, place: Place<'k>) {
        let mut vacated = vec![std::mem::replace(&mut self.places[value], place)];
        while let Some(place) = vacated.pop() {
            match place {
                Place::Buffer(buffer) | Place::Loaded(_, Some(buffer)) => self.frame.free(buffer),
                Place::Deferred(op) | Place::Rearranged(op) => {
                    vacated.extend(op.operands.iter().filter_map(|&x| self.spend_use(x)));
                }
                Place::Nowhere | Place::Register(_) | Place::Table(_) | Place::Loaded(..) => {}
            }
        }
    }

    /// Spends a use of `value`, and returns its place if that was the last. Registers are never
    /// reused, so nothing counts the uses of a value in one.
    fn spend_use(&mut self, value: Value) -> Option<Place<'k>> {
        if self.in_register(value).is_some() {
            return None;
        }
        self.uses[value] -= 1;
        (self.uses[value] == 0).then(|| std::mem::replace(&mut self.places[value], Place::Nowhere))
    }

    /// Spends a use of `value`.
    pub(super) fn release(&mut self, value: Value) {
        if let Some(place) = self.spend_use(value) {
            self.places[value] = place;
            self.relocate(value, Place::Nowhere);
        }
    }

    pub(super) fn in_register(&self, value: Value) -> Option<Reg> {
        match self.places[value] {
            Place::Register(register) => Some(register),
            _ => None,
        }
    }

    pub(super) fn register(&self, scalar: Value) -> Reg {
        self.in_register(scalar).expect("a scalar is in a register")
    }

    /// Where the lanes of `value` are, after computing it if need be.
    pub(super) fn view(&mut self, value: Value) -> View {
        self.force(value);
        let ty = self.kernel.type_of(value);
        match self.places[value] {
            Place::Register(register) => View {
                address: self.frame.in_memory(register, ty.dtype.size()),
                strides: smallvec::smallvec![self.frame.constant(0); ty.shape.rank()],
            },
            Place::Rearranged(op) => self.rearranged_view(op),
            Place::Buffer(Buffer { address, .. }) | Place::Table(address) => {
                self.frame.dense(address, ty)
            }
            Place::Loaded(ref view, _) => view.clone(),
            Place::Nowhere | Place::Deferred(_) => unreachable!("a live value has been computed"),
        }
    }

    /// Spends a use of `value` on a buffer that holds it and that the caller may overwrite.
    pub(super) fn take(&mut self, value: Value) -> Buffer {
        self.flush();
        self.force(value);
        if let (&Place::Buffer(buffer), 1) = (&self.places[value], self.uses[value]) {
            (self.places[value], self.uses[value]) = (Place::Nowhere, 0);
            return buffer;
        }
        let buffer = self.duplicate(value);
        self.release(value);
        buffer
    }

    /// A new buffer with a copy of `value`, which has been computed.
    pub(super) fn duplicate(&mut self, value: Value) -> Buffer {
        let ty = self.kernel.type_of(value);
        let buffer = self.frame.buffer_for(ty);
        if let Some(register) = self.in_register(value) {
            self.frame.fill(buffer.address, ty, register);
        } else {
            let sink = Sink::Write(self.frame.dense(buffer.address, ty), ty.dtype);
            self.sweep(&self.fuse(&[value]), &[(value, sink)]);
        }
        buffer
    }
}
