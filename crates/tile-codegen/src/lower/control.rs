//! Branches and loops. Their conditions are scalars, so a block's threads all go the same way.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, Op, OpKind, Value};

use super::tile::Tile;
use super::{Lowered, Lowering, element};
use crate::layout::{Layout, RegisterMap};
use crate::thread::{Kind, Reg};

/// A loop's counter, as `start` plus an iteration number that counts from zero.
pub(super) struct Counter {
    value: Value,
    start: Reg,
    /// The number of iterations: a `u32` if there is room to look ahead in one, else a `u64`.
    pub trips: Reg,
}

impl Lowering<'_> {
    pub(super) fn branch(&mut self, op: &Op) -> Lowered {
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

    pub(super) fn counted_loop(&mut self, op: &Op) -> Lowered {
        let body = &self.kernel[op.regions[0]];
        let counter = self.counter(body.params[0], op.operands[0], op.operands[1]);
        let pipeline = self.start_pipeline(op, &counter);
        self.b.span = op.span;

        let zero = self.b.int(self.b.dtype(counter.trips), 0);
        let mut initial = self.flatten(&op.operands[2..], &op.results);
        let carried = initial.len();
        initial.push(zero);
        initial.extend(pipeline.iter().flat_map(|(_, places)| places));
        let enter = self.b.compare(CompareOp::Lt, zero, counter.trips);

        let params = self.b.open_loop(&initial);
        let (iteration, places) = (params[carried], &params[carried + 1..]);
        self.b.assume(
            iteration,
            IntFacts::counter(IntFacts::exactly(0), self.b.facts(counter.trips)),
        );
        let places = pipeline.as_ref().map(|(pipeline, _)| {
            self.advance_pipeline(pipeline, &counter, iteration, [places[0], places[1]])
        });
        self.b.span = op.span;
        self.set_counter(&counter, iteration);
        self.define_all(&body.params[1..], &params);
        self.region(op.regions[0])?;

        self.b.span = op.span;
        let following = self.b.with(BinaryOp::Add, iteration, 1);
        let mut next = self.flatten(&body.yields, &op.results);
        next.push(following);
        next.extend(places.iter().flatten());
        let again = self.b.compare(CompareOp::Lt, following, counter.trips);
        let results = self.b.close_loop(enter, &initial, again, &next);
        if let Some((pipeline, _)) = &pipeline {
            self.finish_pipeline(pipeline);
        }
        self.define_all(&op.results, &results);
        Ok(())
    }

    pub(super) fn open_loop(&mut self, op: &Op) -> Lowered {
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
        self.b.act(Kind::Wait(0), &[]);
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
    fn flatten(&self, values: &[Value], results: &[Value]) -> Vec<Reg> {
        values
            .iter()
            .zip(results)
            .flat_map(|(&value, &result)| self.tile(value, &self.home(result)).regs.clone())
            .collect()
    }

    /// Defines `values`, each in its home, from the front of `regs`.
    fn define_all(&mut self, values: &[Value], mut regs: &[Reg]) {
        for &value in values {
            let layout = self.home(value);
            let own = regs
                .split_off(..RegisterMap::new(&layout).len())
                .expect("every value has its registers");
            self.define(value, smallvec![Rc::new(Tile::new(layout, own.to_vec()))]);
        }
    }
}
