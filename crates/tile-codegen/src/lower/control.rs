//! Branches and loops. Their conditions are scalars, so a block's threads all go the same way.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, Op, OpKind, Value};

use super::roles::Role;
use super::tile::Tile;
use super::{Lowered, Lowering, element, words};
use crate::layout::{Layout, RegisterMap};
use crate::thread::{Block, Kind, Reg};

/// A loop's counter, as `start` plus an iteration number that counts from zero.
pub(super) struct Counter {
    value: Value,
    start: Reg,
    /// The number of iterations: a `u32` if there is room to look ahead in one, else a `u64`.
    pub trips: Reg,
}

impl Lowering<'_> {
    pub(super) fn control(&mut self, op: &Op) -> Lowered {
        self.advance_rings();
        let outer = (self.running.take(), self.turns.take());
        match op.kind {
            OpKind::If => self.branch(op)?,
            OpKind::For => self.counted_loop(op)?,
            _ => self.open_loop(op)?,
        }
        (self.running, self.turns) = outer;
        self.totals.clear();
        Ok(())
    }

    fn branch(&mut self, op: &Op) -> Lowered {
        let mut arm = |index: usize| -> Lowered<_> {
            self.b.open_arm();
            self.region(op.regions[index])?;
            let yields = self.flatten(&self.kernel[op.regions[index]].yields, &op.results);
            Ok(self.b.close(&yields))
        };
        let (then, otherwise) = (arm(0)?, arm(1)?);
        self.b.span = op.span;
        let results = self.b.branch(self.scalar(op.operands[0]), then, otherwise);
        self.define_all(&op.results, &results);
        Ok(())
    }

    fn counted_loop(&mut self, op: &Op) -> Lowered {
        let counter =
            self.counter(self.kernel[op.regions[0]].params[0], op.operands[0], op.operands[1]);
        let (initial, enter) = (
            self.flatten(&op.operands[2..], &op.results),
            self.b.is(counter.trips, CompareOp::Gt, 0),
        );
        if self.role == Role::Consumer {
            (self.running, self.turns) = (self.running_product(op), self.turn_in(op.regions[0]));
        }
        let results = if self.running.is_none() {
            self.iterate(op, &counter, enter, &initial)?
        } else {
            // The assembler serialises products if the path that skips the loop rejoins before their wait.
            self.b.open_arm();
            let always = self.b.truth(true);
            let results = self.iterate(op, &counter, always, &initial)?;
            let then = self.b.close(&results);
            self.b.branch(enter, then, Block { yields: initial, ..Block::default() })
        };
        self.define_all(&op.results, &results);
        Ok(())
    }

    /// The loop itself, from the registers of its carried values to those of its results.
    fn iterate(
        &mut self,
        op: &Op,
        counter: &Counter,
        enter: Reg,
        carried: &[Reg],
    ) -> Lowered<Vec<Reg>> {
        let body = &self.kernel[op.regions[0]];
        let pipeline =
            (self.role == Role::Consumer).then(|| self.start_pipeline(op, counter)).flatten();
        self.b.span = op.span;

        // The loop also carries its iteration, then the pipeline's places or a running product's slots.
        let (zero, rings) =
            (self.b.int(self.b.dtype(counter.trips), 0), self.rings_of_running(body));
        let mut initial = [carried, &[zero]].concat();
        initial.extend(rings.iter().map(|_| self.b.int(Dtype::U32, 0)));
        initial.extend(pipeline.iter().flat_map(|(_, places)| places));

        let is_outer = self.role == Role::Consumer && self.plan.holds_loops_of_products(op);
        let params =
            if is_outer { self.b.open_outer_loop(&initial) } else { self.b.open_loop(&initial) };
        let (iteration, (slots, places)) =
            (params[carried.len()], params[carried.len() + 1..].split_at(rings.len()));
        self.b.assume(
            iteration,
            IntFacts::counter(IntFacts::exactly(0), self.b.facts(counter.trips)),
        );
        let places = pipeline.as_ref().map(|(pipeline, _)| {
            self.advance_pipeline(pipeline, counter, iteration, [places[0], places[1]])
        });
        self.b.span = op.span;
        self.set_counter(counter, iteration);
        self.define_all(&body.params[1..], &params);
        self.ops(op.regions[0])?;

        self.b.span = op.span;
        let slots = self.leave_running(iteration, &rings, slots);
        self.advance_rings();
        let following = self.b.with(BinaryOp::Add, iteration, 1);
        let mut next = self.flatten(&body.yields, &op.results);
        next.extend([following].into_iter().chain(slots).chain(places.into_iter().flatten()));
        let again = self.b.compare(CompareOp::Lt, following, counter.trips);
        let mut results = self.b.close_loop(enter, &initial, again, &next);
        if let Some((pipeline, _)) = &pipeline {
            self.finish_pipeline(pipeline);
        }
        let slots = results.split_off(carried.len());
        Ok(self.finish_running(results, &rings, &slots[1..]))
    }

    fn open_loop(&mut self, op: &Op) -> Lowered {
        let body = &self.kernel[op.regions[0]];
        let (initial, always) = (self.flatten(&op.operands, &op.results), self.b.truth(true));
        let params = self.b.open_loop(&initial);
        self.define_all(&body.params, &params);
        self.region(op.regions[0])?;
        self.b.span = op.span;
        let (again, next) =
            (self.scalar(body.yields[0]), self.flatten(&body.yields[1..], &op.results));
        let results = self.b.close_loop(always, &initial, again, &next);
        self.define_all(&op.results, &results);
        Ok(())
    }

    /// Ends the block, once no copy into its shared memory is in flight.
    pub(super) fn exit(&mut self) {
        self.await_products(|_| true);
        self.for_copies(Kind::Wait(0));
        self.b.act(Kind::Exit, &[]);
    }

    fn counter(&mut self, value: Value, start: Value, end: Value) -> Counter {
        let least = self.kernel.dtype(value).int_range().0;
        let (start, end, b) = (self.scalar(start), self.scalar(end), &mut self.b);
        // Counted from the least value of their type, signed bounds keep their order as `u64`.
        let [from, to] = [start, end].map(|bound| {
            let wide = b.convert(bound, Dtype::I64);
            let raised = b.with(BinaryOp::Sub, wide, least);
            b.convert(raised, Dtype::U64)
        });
        let trips = element::saturating_sub(b, to, from);
        let dtype = if b.facts(trips).max() <= 1 << 31 { Dtype::U32 } else { Dtype::U64 };
        Counter { value, start, trips: b.convert(trips, dtype) }
    }

    /// Gives the loop's counter its value in `iteration`.
    pub(super) fn set_counter(&mut self, counter: &Counter, iteration: Reg) {
        let (b, dtype) = (&mut self.b, self.kernel.dtype(counter.value));
        let step = element::apply(b, OpKind::Cast(dtype), b.dtype(iteration), &[iteration]);
        let current =
            element::apply(b, OpKind::Binary(BinaryOp::Add), dtype, &[step, counter.start]);
        self.define(
            counter.value,
            smallvec![Rc::new(Tile::filled(
                Layout::replicated(self.kernel.shape(counter.value)),
                current
            ))],
        );
    }

    pub(super) fn home(&self, value: Value) -> Layout {
        self.plan.home(value).expect("the plan ties this value to a layout")
    }

    /// The registers of `values`, each in the home of the result that it becomes.
    fn flatten(&mut self, values: &[Value], results: &[Value]) -> Vec<Reg> {
        let mut regs = Vec::new();
        for (&value, &result) in values.iter().zip(results) {
            if self.plan.tiling(result).is_some() {
                regs.extend(self.matrices_of(value, result));
            } else if self.has(result) {
                let tile = self.tile(value, &self.home(result));
                match self.per_word(result) {
                    1 => regs.extend(&tile.regs),
                    _ => {
                        regs.extend(words::pack(&mut self.b, self.kernel.dtype(result), &tile.regs))
                    }
                }
            }
        }
        regs
    }

    /// Defines `values`, each in its home, from the front of `regs`.
    fn define_all(&mut self, values: &[Value], mut regs: &[Reg]) {
        for &value in values {
            if let Some(tiling) = self.plan.tiling(value) {
                let own =
                    regs.split_off(..tiling.starts().len()).expect("every value has its matrices");
                self.define_matrices(value, own.to_vec());
            } else if self.has(value) {
                let (layout, per_word) = (self.home(value), self.per_word(value));
                let count = RegisterMap::new(&layout).len();
                let own =
                    regs.split_off(..count / per_word).expect("every value has its registers");
                let own = if per_word == 1 {
                    own.to_vec()
                } else {
                    words::unpack(&mut self.b, self.kernel.dtype(value), own, count).to_vec()
                };
                self.define(value, smallvec![Rc::new(Tile::new(layout, own))]);
            }
        }
    }

    /// How many elements of `value` share a register across control flow. Narrow floats are only
    /// moved, and products want them side by side.
    fn per_word(&self, value: Value) -> usize {
        let dtype = self.kernel.dtype(value);
        let per_word = if dtype.is_narrow_float() { 4 / dtype.size() } else { 1 };
        if RegisterMap::new(&self.home(value)).len().is_multiple_of(per_word) {
            per_word
        } else {
            1
        }
    }
}
