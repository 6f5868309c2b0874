//! Maps, and the branches and loops in them. Where lanes disagree, all of them run everything and
//! `select` keeps what each should have got.

use super::levels::diverges;
use super::{Spread, Tiling};
use crate::passes::rewrite::{Pass, Values};
use crate::{
    BinaryOp, CompareOp, Dtype, Op, OpKind, ReduceOp, RegionId, Scalar, Shape, Type, UnaryOp, Value,
};

impl<'k> Tiling<'k> {
    pub(super) fn map(&mut self, op: &'k Op) {
        let (outer, own, outer_witness) = (self.level(), self.common_shape(op), self.witness);
        let body = &self.rewriter.old[op.regions[0]];
        let lanes: Values = op.operands.iter().map(|&x| self.operand(x, outer, own)).collect();
        self.rewriter.bind(&body.params, &lanes);
        self.lanes.push(self.spread_shape(outer, own));
        for lane in lanes {
            let value = self.rewriter.new.value(OpKind::Cast(Dtype::Bool), &[lane]);
            self.witness = Some(self.both(self.witness, Spread { value, level: outer + 1 }));
        }
        self.inline(op.regions[0]);
        for (&result, &yielded) in op.results.iter().zip(&body.yields) {
            let value = self.operand(yielded, outer + 1, Shape::SCALAR);
            let value = self.with_padding(value);
            self.rewriter.bind(&[result], &[value]);
        }
        self.lanes.pop();
        self.witness = outer_witness;
    }

    pub(super) fn branch(&mut self, op: &'k Op) {
        let condition = self.image(op.operands[0]);
        if condition.level == 0 {
            let arms = [0, 1].map(|arm| {
                self.rewriter.open(&[]);
                let yields = self.arm(op.regions[arm], &op.results);
                self.rewriter.new.close_region(&yields)
            });
            let results = self.rewriter.results(OpKind::If, &[condition.value], &arms);
            return self.rewriter.bind(&op.results, &results);
        }
        let condition = self.condition(op.operands[0]);
        let negated = self.rewriter.new.value(OpKind::Unary(UnaryOp::Not), &[condition.value]);
        let outer = self.active;
        let [then, otherwise] = [(0, condition.value), (1, negated)].map(|(arm, value)| {
            self.active = Some(self.both(outer, Spread { value, ..condition }));
            self.arm(op.regions[arm], &op.results)
        });
        self.active = outer;
        let results = self.choose(condition, &then, &otherwise, &op.results);
        self.rewriter.bind(&op.results, &results);
    }

    pub(super) fn repeat(&mut self, op: &'k Op) {
        let masked = self.active.is_some() || diverges(self.rewriter.old, &self.levels, op);
        match op.kind {
            _ if !masked => self.uniform_loop(op),
            OpKind::For => self.masked_count(op),
            _ => self.masked_loop(op),
        }
    }

    fn uniform_loop(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        let (body, carried) = (&old[op.regions[0]], old.carried(op));
        let bounds = self.rewriter.images(&op.operands[..op.operands.len() - op.results.len()]);
        let operands = [bounds, self.like(carried.initial, carried.variables)].concat();
        let params = self.open_loop(&operands[operands.len() - body.params.len()..]);
        self.rewriter.bind(&body.params, &params);
        self.inline(op.regions[0]);
        let again = self.rewriter.images(&body.yields[..body.yields.len() - op.results.len()]);
        let yields = [again, self.like(carried.next, carried.variables)].concat();
        let region = self.rewriter.new.close_region(&yields);
        let last = self.rewriter.results(op.kind, &operands, &[region]);
        self.rewriter.bind(carried.variables, &last);
        let mut results = self.like(carried.variables, &op.results);
        if let Some(witness) = self.witness {
            let value = self.rewriter.new.value(OpKind::Valid, &[witness.value]);
            let first = self.like(carried.initial, &op.results);
            results = self.choose(Spread { value, ..witness }, &results, &first, &op.results);
        }
        self.rewriter.bind(&op.results, &results);
    }

    /// Runs until no lane wants to go on. Which still do is carried as one more variable.
    fn masked_loop(&mut self, op: &'k Op) {
        let (old, level) = (self.rewriter.old, self.level());
        let (body, carried) = (&old[op.regions[0]], old.carried(op));
        let reaching = self.reaching();
        let none = self.rewriter.splat(Scalar::from_bool(false), self.lanes[level]);
        let (entering, _) = self.filled_and_greatest(reaching, none);
        let operands = [&[entering], &self.like(carried.initial, &op.results)[..]].concat();
        let params = self.open_loop(&operands);

        let running = Spread { value: params[0], level };
        self.rewriter.bind(carried.variables, &params[1..]);
        let outer = self.active.replace(running);
        self.inline(op.regions[0]);
        self.active = outer;
        let next = self.like(carried.next, &op.results);
        let next = self.choose(running, &next, &params[1..], &op.results);
        let again = self.condition(body.yields[0]);
        let staying = self.both(Some(running), again).value;
        let (staying, any) = self.filled_and_greatest(staying, none);

        let region = self.rewriter.new.close_region(&[&[any, staying], &next[..]].concat());
        let results = self.rewriter.results(OpKind::Loop, &operands, &[region]);
        self.rewriter.bind(&op.results, &results[1..]);
    }

    /// In a map, the block ends if any lane gets here.
    pub(super) fn exit(&mut self, op: &'k Op) {
        if self.level() == 0 {
            return self.keep(op);
        }
        let reaching = self.reaching();
        let none = self.rewriter.splat(Scalar::from_bool(false), self.lanes[self.level()]);
        let (_, any) = self.filled_and_greatest(reaching, none);
        let new = &mut self.rewriter.new;
        let arms = [true, false].map(|exits| {
            new.open_region(&[]);
            if exits {
                new.op(OpKind::Exit, &[], &[]);
            }
            new.close_region(&[])
        });
        new.op(OpKind::If, &[any], &arms);
    }

    /// Runs as many times as the busiest lane needs. Each lane counts from its own start.
    fn masked_count(&mut self, op: &'k Op) {
        let (old, level) = (self.rewriter.old, self.level());
        let (body, shape) = (&old[op.regions[0]], self.lanes[level]);
        let [start, end] = [0, 1].map(|bound| {
            let bound = self.condition(op.operands[bound]);
            self.raise(bound, level, Shape::SCALAR)
        });
        let (trips, most) = self.trip_counts(start, end);
        let bounds = [self.rewriter.new.index(0), most];
        let operands = [&bounds[..], &self.like(&op.operands[2..], &op.results)].concat();
        let params = self.open_loop(&operands[1..]);

        let new = &mut self.rewriter.new;
        let done = new.broadcast(params[0], shape);
        let running =
            Spread { value: new.value(OpKind::Compare(CompareOp::Lt), &[done, trips]), level };
        let done = new.value(OpKind::Cast(old.dtype(op.operands[0])), &[done]);
        let counter = new.binary(BinaryOp::Add, start, done);
        self.rewriter.bind(&body.params, &[&[counter], &params[1..]].concat());
        let outer = self.active.replace(running);
        let next = self.arm(op.regions[0], &op.results);
        self.active = outer;
        let yields = self.choose(running, &next, &params[1..], &op.results);

        let region = self.rewriter.new.close_region(&yields);
        let results = self.rewriter.results(OpKind::For, &operands, &[region]);
        self.rewriter.bind(&op.results, &results);
    }

    /// How often each lane goes round, which is never if it is idle or padding; and the most of those.
    fn trip_counts(&mut self, start: Value, end: Value) -> (Value, Value) {
        let (level, shape) = (self.level(), self.rewriter.shape(start));
        let value = self.rewriter.new.value(OpKind::Compare(CompareOp::Lt), &[start, end]);
        let enters = self.both(self.active, Spread { value, level }).value;
        let none = self.rewriter.splat(Scalar::from_bits(Dtype::U64, 0), shape);
        let new = &mut self.rewriter.new;
        let [start, end] = [start, end].map(|bound| new.value(OpKind::Cast(Dtype::U64), &[bound]));
        let length = new.binary(BinaryOp::Sub, end, start);
        let padded = new.value(OpKind::Select, &[enters, length, none]);
        let padded = self.with_padding(padded);
        self.filled_and_greatest(padded, none)
    }

    /// A scalar of each lane with `none` in its padding, and the greatest of them.
    fn filled_and_greatest(&mut self, padded: Value, none: Value) -> (Value, Value) {
        let rank = self.rewriter.shape(padded).rank();
        let new = &mut self.rewriter.new;
        let filled = new.value(OpKind::Fill, &[padded, none]);
        // Reducing before the fill lets the padding pass refuse lanes that mix tile positions.
        let greatest = (0..rank).fold(if rank == 0 { filled } else { padded }, |x, axis| {
            new.value(OpKind::Reduce(ReduceOp::Max, axis), &[x])
        });
        (filled, self.rewriter.reshape(greatest, Shape::SCALAR))
    }

    /// Opens a region whose parameters have the types of `values`.
    fn open_loop(&mut self, values: &[Value]) -> Vec<Value> {
        let kernel = self.rewriter.new.kernel();
        let types: Vec<Type> = values.iter().map(|&x| kernel.type_of(x)).collect();
        self.rewriter.new.open_region(&types)
    }

    /// The image of a value that steers lanes, which it does by its values alone.
    pub(super) fn condition(&mut self, old: Value) -> Spread {
        let Spread { value, level } = self.image(old);
        Spread { value: self.rewriter.new.value(OpKind::Fill, &[value, value]), level }
    }

    /// Which lanes get here, carrying their padding.
    pub(super) fn reaching(&mut self) -> Value {
        let level = self.level();
        let lanes = match self.active {
            Some(active) => self.raise(active, level, Shape::SCALAR),
            None => self.rewriter.splat(Scalar::from_bool(true), self.lanes[level]),
        };
        self.with_padding(lanes)
    }

    /// Rewrites `region` into the open one, and returns its yields at the levels of `targets`.
    fn arm(&mut self, region: RegionId, targets: &[Value]) -> Values {
        self.inline(region);
        self.like(&self.rewriter.old[region].yields, targets)
    }

    /// The images of `values`, each at the level of its partner in `targets`.
    fn like(&mut self, values: &[Value], targets: &[Value]) -> Values {
        let old = self.rewriter.old;
        let pairs = values.iter().zip(targets);
        pairs.map(|(&x, &target)| self.operand(x, self.levels[target], old.shape(target))).collect()
    }

    /// For each of `targets`, its partner in `then` where `mask` holds, and else in `otherwise`.
    fn choose(
        &mut self,
        mask: Spread,
        then: &[Value],
        otherwise: &[Value],
        targets: &[Value],
    ) -> Values {
        let mut chosen = Values::new();
        for (slot, &target) in targets.iter().enumerate() {
            let mask = self.raise(mask, self.levels[target], self.rewriter.old.shape(target));
            chosen.push(
                self.rewriter.new.value(OpKind::Select, &[mask, then[slot], otherwise[slot]]),
            );
        }
        chosen
    }

    fn both(&mut self, first: Option<Spread>, second: Spread) -> Spread {
        let Some(first) = first else { return second };
        let level = first.level.max(second.level);
        let [x, y] = [first, second].map(|mask| self.raise(mask, level, Shape::SCALAR));
        Spread { value: self.rewriter.new.binary(BinaryOp::And, x, y), level }
    }

    /// A scalar of each lane, now carrying the padding of all that the open maps were given.
    fn with_padding(&mut self, value: Value) -> Value {
        let Some(witness) = self.witness else { return value };
        let witness = self.raise(witness, self.level(), Shape::SCALAR);
        self.rewriter.new.value(OpKind::Select, &[witness, value, value])
    }
}
