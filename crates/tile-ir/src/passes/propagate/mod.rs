//! Folds what constants and the launch's facts decide.
//!
//! Facts are worked out as the kernel is rebuilt, so a branch that folds or a loop that runs once
//! sharpens them for everything after it.

mod counters;
mod differences;

use smallvec::SmallVec;

use super::rewrite::{Pass, Rewriter};
use crate::facts::{self, IntFacts};
use crate::{
    BinaryOp, Carried, CompareOp, Kernel, Op, OpKind, Scalar, Type, Value, ValueMap, Window,
};

/// How deep an expression may be that is tried for leaving a carried constant as it is.
const LOOK_AHEAD: usize = 4;

/// Propagates constants through splats, branches and loops, and applies the kernel's facts.
pub fn propagate_constants(kernel: &Kernel) -> Kernel {
    let facts = kernel.value_map(IntFacts::exactly(0));
    let mut pass =
        Propagation { rewriter: Rewriter::new(kernel), facts, ends: kernel.value_map(None) };
    pass.run();
    pass.rewriter.new.finish()
}

struct Propagation<'k> {
    rewriter: Rewriter<'k>,
    /// What holds for each old value.
    facts: ValueMap<IntFacts>,
    /// For the counter of a loop, its end.
    ends: ValueMap<Option<Value>>,
}

impl<'k> Pass<'k> for Propagation<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        match op.kind {
            OpKind::If => self.branch(op),
            OpKind::For => self.counted_loop(op),
            OpKind::Loop => self.open_loop(op),
            OpKind::Scatter(_) | OpKind::Atomic(..) | OpKind::Gather(_)
                if self.is_masked_off(op) =>
            {
                for &result in &op.results {
                    let Type { dtype, shape } = self.rewriter.old.type_of(result);
                    let zeros = self.rewriter.splat(Scalar::from_bits(dtype, 0), shape);
                    self.rewriter.bind(&[result], &[zeros]);
                    self.facts[result] = IntFacts::exactly(0);
                }
            }
            _ if op.results.len() != 1 || !op.regions.is_empty() => {
                let old = self.rewriter.old;
                for &param in op.regions.iter().flat_map(|&region| &old[region].params) {
                    self.facts[param] = IntFacts::of_type(old.dtype(param));
                }
                self.keep(op);
                self.learn(op);
            }
            _ => {
                self.learn(op);
                self.learn_from_counter(op);
                match self.fold(op).or_else(|| self.saturate_difference(op)) {
                    Some(folded) => self.rewriter.bind(&op.results, &[folded]),
                    None => self.keep(op),
                }
            }
        }
    }
}

impl<'k> Propagation<'k> {
    fn learn(&mut self, op: &Op) {
        for (index, &result) in op.results.iter().enumerate() {
            self.facts[result] = facts::of_result(self.rewriter.old, op, index, |x| self.facts[x]);
        }
    }

    /// Says that each of `values` is its partner in `sources`.
    fn forward(&mut self, values: &[Value], sources: &[Value]) {
        self.rewriter.bind(values, &self.rewriter.images(sources));
        values.iter().zip(sources).for_each(|(&to, &from)| self.facts[to] = self.facts[from]);
    }

    fn constant(&self, old: Value) -> Option<Scalar> {
        self.rewriter.new.kernel().constant(self.rewriter.image(old))
    }

    fn same(&self, x: Value, y: Value) -> bool {
        self.rewriter.image(x) == self.rewriter.image(y)
            || self.constant(x).is_some_and(|constant| self.constant(y) == Some(constant))
    }

    fn holds(&self, x: Value, op: CompareOp, y: Value) -> bool {
        !self.rewriter.old.dtype(x).is_float()
            && self.facts[x].compare(op, self.facts[y]) == Some(true)
    }

    fn is_masked_off(&self, access: &Op) -> bool {
        self.constant(access.operands[0]) == Some(Scalar::from_bool(false))
    }

    fn fold(&mut self, op: &Op) -> Option<Value> {
        let shape = self.rewriter.old.shape(op.result());
        if let Some(constant) = self.constant_result(op) {
            self.facts[op.result()] = IntFacts::exactly(constant.to_int());
            return Some(self.rewriter.splat(constant, shape));
        }
        let chosen = match (op.kind, &op.operands[..]) {
            (OpKind::Select, &[mask, x, y]) => [y, x][self.constant(mask)?.bits() as usize],
            (OpKind::Binary(BinaryOp::Min), &[x, y]) => self.ordered(x, y)?.0,
            (OpKind::Binary(BinaryOp::Max), &[x, y]) => self.ordered(x, y)?.1,
            (OpKind::Binary(BinaryOp::Rem), &[x, y])
                if self.holds(x, CompareOp::Lt, y) && self.facts[x].min() >= 0 =>
            {
                x
            }
            (OpKind::LanesBelow(lanes), &[count])
                if self.facts[count].is_multiple_of(lanes as u64) =>
            {
                let operands = [self.rewriter.image(count), self.rewriter.new.index(0)];
                let any = self.rewriter.new.value(OpKind::Compare(CompareOp::Ne), &operands);
                return Some(self.rewriter.new.broadcast(any, shape));
            }
            _ => return None,
        };
        self.facts[op.result()] = self.facts[chosen];
        Some(self.rewriter.image(chosen))
    }

    /// The lesser and the greater of two integers, if that is known.
    fn ordered(&self, x: Value, y: Value) -> Option<(Value, Value)> {
        [(x, y), (y, x)].into_iter().find(|&(low, high)| self.holds(low, CompareOp::Le, high))
    }

    fn constant_result(&self, op: &Op) -> Option<Scalar> {
        let dtype = self.rewriter.old.dtype(op.result());
        if let (Some(value), false) = (self.facts[op.result()].value(), dtype.is_float()) {
            return Some(Scalar::from_int(dtype, value));
        }
        match op.kind {
            OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) => {
                self.constant(op.operands[0])
            }
            OpKind::Slice(_) | OpKind::Take => {
                self.constant(op.operands[0]).filter(|constant| constant.bits() == 0)
            }
            OpKind::Reduce(reduce, _) => {
                let (x, combine) = (self.constant(op.operands[0])?, reduce.combiner());
                let once = reduce.identity(dtype).binary(combine, x);
                (once.binary(combine, x) == once).then_some(once)
            }
            OpKind::Load(..) => {
                let Window { origins, extents, .. } = Window::of(&op.operands);
                let mut axes = origins.iter().zip(extents);
                let outside = axes.any(|(&origin, &end)| self.holds(origin, CompareOp::Ge, end));
                outside.then_some(Scalar::from_bits(dtype, 0))
            }
            kind => self.rewriter.evaluate(kind, &self.rewriter.images(&op.operands)),
        }
    }

    fn branch(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        if let Some(condition) = self.constant(op.operands[0]) {
            let arm = op.regions[usize::from(condition.bits() == 0)];
            self.inline(arm);
            return self.forward(&op.results, &old[arm].yields);
        }
        self.keep(op);
        self.learn(op);
        let yields = old[op.regions[0]].yields.iter().zip(&old[op.regions[1]].yields);
        for (&result, (&then, &otherwise)) in op.results.iter().zip(yields) {
            if self.same(then, otherwise) {
                let value = match self.constant(then) {
                    Some(constant) => self.rewriter.splat(constant, old.shape(result)),
                    None => self.rewriter.image(then),
                };
                self.rewriter.bind(&[result], &[value]);
            }
        }
    }

    fn counted_loop(&mut self, op: &'k Op) {
        let (start, end, initial) = (op.operands[0], op.operands[1], &op.operands[2..]);
        let body = &self.rewriter.old[op.regions[0]];
        let (first, last) = (self.facts[start], self.facts[end]);
        self.ends[body.params[0]] = Some(end);
        if self.same(start, end) || self.holds(start, CompareOp::Ge, end) {
            self.forward(&op.results, initial);
        } else if first.value().is_some_and(|first| last.value() == Some(first + 1)) {
            self.forward(&body.params, &[&[start], initial].concat());
            self.inline(op.regions[0]);
            self.forward(&op.results, &body.yields);
        } else {
            self.facts[body.params[0]] = IntFacts::counter(first, last);
            self.repeated_loop(op);
        }
    }

    /// A loop that is sure to stop after its first iteration is no loop.
    fn open_loop(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        let (carried, again) = (old.carried(op), old[op.regions[0]].yields[0]);
        let given = |value| {
            let slot = carried.variables.binary_search(&value).ok()?;
            self.constant(carried.initial[slot])
        };
        if self.foresee(again, &given, LOOK_AHEAD) != Some(Scalar::from_bool(false)) {
            return self.repeated_loop(op);
        }
        self.forward(carried.variables, carried.initial);
        self.inline(op.regions[0]);
        self.forward(&op.results, carried.next);
    }

    /// Keeps a loop, but reads the carried values that never change from outside it.
    fn repeated_loop(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        let Carried { initial, variables, next } = old.carried(op);
        let carried = || variables.iter().zip(initial).zip(next);
        self.rewriter.open(&old[op.regions[0]].params);
        for ((&param, &first), &next) in carried() {
            self.facts[param] = IntFacts::of_type(old.dtype(param));
            let stays = |constant| {
                let given = |value| (value == param).then_some(constant);
                self.foresee(next, &given, LOOK_AHEAD) == Some(constant)
            };
            if next == param || next == first || self.constant(first).is_some_and(stays) {
                self.forward(&[param], &[first]);
            }
        }
        let yields = self.inline(op.regions[0]);
        let region = self.rewriter.new.close_region(&yields);
        let results =
            self.rewriter.results(op.kind, &self.rewriter.images(&op.operands), &[region]);
        self.rewriter.bind(&op.results, &results);
        self.learn(op);
        for (((&param, &first), &next), &result) in carried().zip(&op.results) {
            if self.same(next, param) || self.same(next, first) {
                self.forward(&[result], &[first]);
            }
        }
    }

    /// The constant that an old value will be if those `given` are, before it has been rewritten.
    fn foresee(
        &self,
        value: Value,
        given: &impl Fn(Value) -> Option<Scalar>,
        depth: usize,
    ) -> Option<Scalar> {
        let old = self.rewriter.old;
        given(value).or_else(|| old.constant(value)).or_else(|| {
            let op = old.producer(value).filter(|op| depth > 0 && op.kind.is_elementwise())?;
            let operands = op.operands.iter().map(|&x| self.foresee(x, given, depth - 1));
            Scalar::evaluate(op.kind, &operands.collect::<Option<SmallVec<[_; 3]>>>()?)
        })
    }
}
