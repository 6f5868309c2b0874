//! Loops and branches.
//!
//! Each result has a *home*, a register or a buffer, that every yield leaves it in. A loop's body
//! starts with its carried tiles in their homes and owns them, so `acc = f(acc)` happens in place.
//! Values from outside a region are computed before it, and do not move until it ends.

use rustc_hash::FxHashSet;
use tile_ir::{BinaryOp, CompareOp, Effect, Op, OpKind, Type, Value};

use super::Planner;
use super::frame::Buffer;
use super::values::Place;
use crate::kernels;
use crate::plan::{Reg, Step};

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Register(Reg),
    Buffer(Buffer),
}

impl<'k> Planner<'k> {
    pub(super) fn branch(&mut self, op: &'k Op) {
        let pinned = self.pin_outer_values(op);
        let types = op.results.iter().map(|&result| self.kernel.type_of(result));
        let homes: Vec<Home> = types.map(|ty| self.new_home(ty)).collect();
        let [then, otherwise] = [0, 1].map(|arm| {
            let start = self.frame.position();
            self.region(op, arm, &pinned, &homes);
            self.frame.steps_since(start)
        });
        self.frame.emit(Step::If { condition: self.register(op.operands[0]), then, otherwise });
        self.leave(op, &pinned, &homes);
    }

    pub(super) fn counted_loop(&mut self, op: &'k Op) {
        let pinned = self.pin_outer_values(op);
        let (counter, condition) = (self.frame.variable(), self.frame.variable());
        let (end, dtype) = (self.register(op.operands[1]), self.kernel.dtype(op.operands[1]));
        let less = kernels::recipe(OpKind::Compare(CompareOp::Lt), dtype).kernels[0];
        self.frame.assign(counter, self.register(op.operands[0]));
        self.frame.update(condition, less, counter, end);

        let (mut homes, mut unset) = (Vec::new(), Vec::new());
        for (&first, &variable) in op.operands[2..].iter().zip(self.kernel.carried(op).variables) {
            // The first product overwrites its accumulator, which so needs zeroing only if there is none.
            let (start, is_unset) = (
                self.frame.position(),
                self.is_zero(first) && self.only_accumulates(op.regions[0], variable),
            );
            homes.push(self.home_with(first));
            if is_unset {
                let otherwise = self.frame.steps_since(start);
                self.frame.emit(Step::If { condition, then: Vec::new(), otherwise });
                unset.push(variable);
            }
        }

        let start = self.frame.position();
        for variable in unset {
            let operands = [counter, self.register(op.operands[0])];
            let is_first = self.frame.compute(OpKind::Compare(CompareOp::Eq), dtype, &operands);
            self.first_trips.insert(variable, is_first);
        }
        self.define(self.kernel[op.regions[0]].params[0], Place::Register(counter));
        self.region(op, 0, &pinned, &homes);
        let one = self.frame.constant(1);
        self.frame.update(counter, kernels::binary(BinaryOp::Add, dtype), counter, one);
        self.frame.update(condition, less, counter, end);
        let body = self.frame.steps_since(start);
        self.frame.emit(Step::While { condition, body });
        self.leave(op, &pinned, &homes);
    }

    /// Whether to go round again is yielded like any other value, to a home that starts true.
    pub(super) fn open_loop(&mut self, op: &'k Op) {
        let pinned = self.pin_outer_values(op);
        let (condition, yes) = (self.frame.variable(), self.frame.constant(1));
        self.frame.assign(condition, yes);
        let mut homes = vec![Home::Register(condition)];
        homes.extend(op.operands.iter().map(|&first| self.home_with(first)));
        let start = self.frame.position();
        self.region(op, 0, &pinned, &homes);
        let body = self.frame.steps_since(start);
        self.frame.emit(Step::While { condition, body });
        self.leave(op, &pinned, &homes[1..]);
    }

    /// Readies the outer values that the regions of `op` use, and takes a use of each.
    fn pin_outer_values(&mut self, op: &'k Op) -> Vec<Value> {
        let kernel = self.kernel;
        let yields = |op: &'k Op| op.regions.iter().flat_map(|&region| &kernel[region].yields);
        let (mut used, mut written): (Vec<Value>, _) = (yields(op).copied().collect(), Vec::new());
        for &region in &op.regions {
            kernel.walk(region, &mut |inner| {
                let Some(inner) = self.analysis.actual(inner) else { return };
                used.extend(inner.operands.iter().chain(yields(inner)));
                if let effect @ (Effect::Writes(_) | Effect::Synchronises(_)) = inner.kind.effect()
                {
                    written.push(effect);
                }
            });
        }
        // The regions' own values are nowhere yet.
        let mut seen = FxHashSet::default();
        used.retain(|&value| !matches!(self.places[value], Place::Nowhere) && seen.insert(value));
        for &value in &used {
            self.uses[value] += 1;
            if !self.analysis.forms.is_padding_mask(value) {
                self.force(value);
            }
            if op.kind.is_loop() && self.borrowed.is_empty() {
                self.pack_if_spread(value);
            }
        }
        written.into_iter().for_each(|effect| self.prepare_for(effect));
        used
    }

    fn region(&mut self, op: &'k Op, index: usize, pinned: &[Value], homes: &[Home]) {
        let deferred = pinned.iter().filter_map(|&value| match self.places[value] {
            Place::Deferred(op) => Some(op),
            _ => None,
        });
        self.borrowed.push(deferred.collect());
        let outer_homes = self.frame.reserved.len();
        self.frame.reserved.extend(homes.iter().filter_map(|&home| match home {
            Home::Buffer(buffer) => Some(buffer),
            Home::Register(_) => None,
        }));

        let region = &self.kernel[op.regions[index]];
        self.define_at_home(
            if op.kind.is_loop() { self.kernel.carried(op).variables } else { &[] },
            &homes[usize::from(op.kind == OpKind::Loop)..],
        );
        self.ops(op.regions[index]);
        self.send_home(&region.yields, homes);

        self.frame.reserved.truncate(outer_homes);
        for mask in self.borrowed.pop().expect("the region is open") {
            if let Place::Buffer(_) = self.places[mask.result()] {
                self.relocate(mask.result(), Place::Deferred(mask));
            }
        }
    }

    fn leave(&mut self, op: &Op, pinned: &[Value], homes: &[Home]) {
        pinned.iter().for_each(|&value| self.release(value));
        self.define_at_home(&op.results, homes);
    }

    fn define_at_home(&mut self, values: &[Value], homes: &[Home]) {
        for (&value, &home) in values.iter().zip(homes) {
            match home {
                Home::Register(register) => self.define(value, Place::Register(register)),
                Home::Buffer(buffer) => self.define(value, Place::Buffer(buffer)),
            }
        }
    }

    fn new_home(&mut self, ty: Type) -> Home {
        if ty.shape.elements() == 1 {
            Home::Register(self.frame.variable())
        } else {
            Home::Buffer(self.frame.buffer_for(ty))
        }
    }

    /// Spends a use of `value` on a home that holds it, and that nothing else reads.
    fn home_with(&mut self, value: Value) -> Home {
        if self.kernel.shape(value).elements() > 1 {
            return Home::Buffer(self.take(value));
        }
        let register = self.frame.variable();
        self.frame.assign(register, self.register(value));
        Home::Register(register)
    }

    /// Moves all the yields at once: none is overwritten before it has been read.
    fn send_home(&mut self, yields: &[Value], homes: &[Home]) {
        let mut moves = Vec::new();
        for (&value, &home) in yields.iter().zip(homes) {
            let ty = self.kernel.type_of(value);
            let mut source = match home {
                Home::Register(_) => Home::Register(self.register(value)),
                Home::Buffer(_) => Home::Buffer(self.take(value)),
            };
            if source != home && homes.contains(&source) {
                let aside = self.new_home(ty);
                self.transfer(aside, source, ty);
                source = aside;
            }
            moves.push((home, source, ty));
        }
        moves.into_iter().for_each(|(home, source, ty)| self.transfer(home, source, ty));
    }

    fn transfer(&mut self, to: Home, from: Home, ty: Type) {
        match (to, from) {
            _ if to == from => {}
            (Home::Register(to), Home::Register(from)) => self.frame.assign(to, from),
            (Home::Buffer(to), Home::Buffer(from)) => {
                let bytes = ty.shape.elements() * ty.dtype.size();
                self.frame.emit(Step::Copy { to: to.address, from: from.address, bytes });
                self.frame.free(from);
            }
            _ => unreachable!("values of one type have homes of one kind"),
        }
    }
}
