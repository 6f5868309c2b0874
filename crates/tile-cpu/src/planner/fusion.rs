//! Decides what goes into a sweep, and what it leaves in memory.
//!
//! A sweep computes all the deferred work behind some values of one shape, its roots. Results that something else
//! will need are saved on the way, so nothing is computed twice. The exception is masks that are
//! usually full: those are left deferred, because the sweeps that use them seldom compute them.

use rustc_hash::FxHashMap;
use tile_ir::{Dtype, Op, ReduceOp, Value};

use super::Planner;
use super::frame::Buffer;
use super::values::Place;
use crate::kernels::Kernel;
use crate::plan::{Reg, Step, View};

/// What a sweep does with a root.
pub enum Sink {
    /// Writes it, converted to this type.
    Write(View, Dtype),
    /// Writes what this kernel makes of it.
    Apply(View, Kernel),
    /// Combines it into totals, which have a stride of zero along each reduced axis.
    Reduce { totals: View, op: ReduceOp, is_search: bool },
    /// Writes it to a tensor, past the caches if the register says so.
    Store(View, Option<Reg>),
}

/// The deferred work behind some values.
pub struct Fusion<'k> {
    /// The first. The others have its shape and reach.
    pub root: Value,
    /// Each comes after those that it depends on.
    pub ops: Vec<&'k Op>,
    /// The operands that are in memory or registers.
    pub leaves: Vec<Value>,
    reads: FxHashMap<Value, u32>,
}

impl Fusion<'_> {
    /// Has the sweep leave a root in memory, by not spending the use that made it one.
    pub fn keep(&mut self, root: Value) {
        *self.reads.entry(root).or_default() -= 1;
    }

    /// How many uses of `value` the sweep spends, counting one of each root.
    pub fn reads(&self, value: Value) -> u32 {
        self.reads.get(&value).copied().unwrap_or(0)
    }
}

impl<'k> Planner<'k> {
    pub(super) fn fuse(&self, roots: &[Value]) -> Fusion<'k> {
        let (ops, leaves, reads) = Default::default();
        let mut fusion = Fusion { root: roots[0], ops, leaves, reads };
        let mut pending: Vec<_> = roots.iter().map(|&root| (root, true)).collect();
        while let Some((value, spent)) = pending.pop() {
            if !fusion.reads.contains_key(&value) {
                if let Place::Deferred(op) = self.places[value] {
                    fusion.ops.push(op);
                    pending.extend(
                        op.operands
                            .iter()
                            .map(|&x| (x, !self.analysis.forms.is_padding_mask(value))),
                    );
                } else {
                    fusion.leaves.push(value);
                }
            }
            *fusion.reads.entry(value).or_default() += u32::from(spent);
        }
        // A builder makes a value only after its operands.
        fusion.ops.sort_unstable_by_key(|op| op.result());
        fusion
    }

    /// Spends a use of `value` on `sink`.
    pub(super) fn consume(&mut self, value: Value, sink: Sink) {
        self.flush();
        self.sweep(&self.fuse(&[value]), &[(value, sink)]);
        self.release(value);
    }

    /// Computes `value` into a buffer, if it is deferred.
    pub(super) fn force(&mut self, value: Value) {
        if self.is_deferred(value) {
            self.flush();
        }
        if !self.is_deferred(value) {
            return;
        }
        let (mut fusion, ty) = (self.fuse(&[value]), self.kernel.type_of(value));
        fusion.reads.insert(value, self.uses[value]);
        if self.is_same_in_every_block(&fusion) {
            let (address, start) = (
                self.frame.permanent(ty.shape.elements() * ty.dtype.size()),
                self.frame.position(),
            );
            let sink = Sink::Write(self.frame.dense(address, ty), ty.dtype);
            self.sweep(&fusion, &[(value, sink)]);
            self.frame.steps_since(start).into_iter().for_each(|step| self.frame.emit_once(step));
            return self.relocate(value, Place::Table(address));
        }
        let buffer = self.spent_buffer(&fusion).map(|(leaf, buffer)| {
            // The sweep can still read it, but releasing it will free nothing.
            self.places[leaf] = Place::Table(buffer.address);
            buffer
        });
        let buffer = buffer.unwrap_or_else(|| self.frame.buffer_for(ty));
        let sink = Sink::Write(self.frame.dense(buffer.address, ty), ty.dtype);
        self.sweep(&fusion, &[(value, sink)]);
        if self.borrowed.iter().flatten().any(|op| op.result() == value) {
            // It goes back to being deferred when the region ends, so it keeps its operands.
            self.places[value] = Place::Buffer(buffer);
        } else {
            self.relocate(value, Place::Buffer(buffer));
        }
    }

    pub(super) fn is_deferred(&self, value: Value) -> bool {
        matches!(self.places[value], Place::Deferred(_))
    }

    /// Whether the prologue can do it, leaving nothing in memory but the root.
    fn is_same_in_every_block(&mut self, fusion: &Fusion) -> bool {
        let is_fixed = |mut leaf: Value| loop {
            match self.places[leaf] {
                Place::Register(register) | Place::Table(register) => {
                    break self.frame.is_uniform(register);
                }
                Place::Rearranged(op) => leaf = op.operands[0],
                _ => break false,
            }
        };
        let is_spent = |value| {
            fusion.reads(value) == self.uses[value] && !self.analysis.forms.is_padding_mask(value)
        };
        fusion.leaves.iter().copied().all(is_fixed)
            && fusion.ops.iter().all(|op| is_spent(op.result()))
            && self.reach(fusion.root).iter().all(|&count| self.frame.is_uniform(count))
    }

    /// A leaf that the sweep is the last to use, and whose buffer can take the root. A loop's own
    /// buffers are best, as the result is likely to be wanted there.
    fn spent_buffer(&self, fusion: &Fusion) -> Option<(Value, Buffer)> {
        let size = |value| self.kernel.dtype(value).size();
        let spent = fusion.leaves.iter().filter_map(|&leaf| match self.places[leaf] {
            Place::Buffer(buffer)
                if fusion.reads(leaf) == self.uses[leaf] && size(leaf) == size(fusion.root) =>
            {
                Some((leaf, buffer))
            }
            _ => None,
        });
        spent.max_by_key(|(_, buffer)| self.frame.reserved.contains(buffer))
    }

    /// Emits the sweep, and a second form for when all the masks of its selects are full.
    pub(super) fn sweep(&mut self, fusion: &Fusion<'k>, sinks: &[(Value, Sink)]) {
        let results = fusion.ops.iter().map(|op| op.result());
        let saved: Vec<(Value, Buffer)> = results
            .filter(|&value| {
                !self.analysis.forms.is_padding_mask(value)
                    && fusion.reads(value) < self.uses[value]
            })
            .map(|value| (value, self.frame.buffer_for(self.kernel.type_of(value))))
            .collect();

        let reach = self.reach(fusion.root);
        let all_full = self.masks_are_full(&fusion.ops, &reach);
        let start = self.frame.position();
        self.emit_sweep(fusion, &saved, sinks, false);
        if let Some(condition) = all_full {
            let otherwise = self.frame.steps_since(start);
            self.emit_sweep(fusion, &saved, sinks, true);
            let then = self.frame.steps_since(start);
            self.frame.emit(Step::If { condition, then, otherwise });
        }

        for (value, buffer) in saved {
            self.relocate(value, Place::Buffer(buffer));
        }
    }
}
