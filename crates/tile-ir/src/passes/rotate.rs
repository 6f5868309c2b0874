//! Puts off a loop's last product until the next iteration has started its first.
//!
//! Attention multiplies, takes a softmax of the result, and multiplies that into an accumulator, so
//! nothing in one iteration can overlap. Call the accumulator's work the *tail*, and the rest the *head*:
//!
//! ```text
//! for i { head(i); tail(i) }   becomes   head(first); for i { head(i + 1), with tail(i) inside }; tail(last)
//! ```
//!
//! The tail stands just after the head's product, so a device that multiplies in the background can
//! run it under the head's softmax. Every op sees the values that it did before.
//!
//! If the loop has an [`Interior`], the middle part drops its masks. The first head branches
//! round its own, so with the last tail it also serves each iteration of the edge:
//!
//! ```text
//! for last in limit - 1..end {
//!     first = if last == limit - 1 { start } else { last }
//!     head(first); for i in first..last { head(i + 1), with tail(i) inside }; tail(last)
//! }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::interior::{Choices, Interior, Span};
use super::rewrite::{Pass, Rewriter, Values};
use crate::facts::{IntFacts, analyse};
use crate::{BinaryOp, CompareOp, Dtype, Effect, Kernel, Lowered, Op, OpKind, Value, ValueMap};

/// Rotates each such loop, and gives `None` if there is none. With `drops_masks`, it also does to
/// them what [`split_edges`](super::split_edges) would.
pub fn rotate_loops(kernel: &Lowered, drops_masks: bool) -> Option<Lowered> {
    let mut has_candidate = false;
    kernel.walk(Kernel::BODY, &mut |op| has_candidate |= Parts::of(kernel, op).is_some());
    let mut pass = has_candidate.then(|| Rotating {
        rewriter: Rewriter::new(kernel),
        facts: drops_masks.then(|| analyse(kernel)),
        choices: Choices::default(),
        is_interior: None,
    })?;
    pass.run();
    Some(
        Lowered::new(super::optimise(super::remove_dead(&pass.rewriter.new.finish())))
            .expect("rotating keeps a kernel valid"),
    )
}

/// A loop's body in two. Scalars that follow from the counter are in both.
struct Parts<'k> {
    head: Vec<&'k Op>,
    /// How many ops of the head come before the tail.
    split: usize,
    tail: Vec<&'k Op>,
    /// Which carried value the tail accumulates.
    slot: usize,
    /// The values of the head that the tail uses.
    handed: Vec<Value>,
}

impl<'k> Parts<'k> {
    fn of(kernel: &'k Kernel, op: &Op) -> Option<Parts<'k>> {
        let body = &kernel[*op
            .regions
            .first()
            .filter(|_| op.kind == OpKind::For && kernel.dtype(op.operands[0]) == Dtype::U64)?];
        let ops: Vec<_> = kernel.ops(op.regions[0]).collect();
        let is_free = |op: &&Op| {
            op.results.len() == 1
                && match op.kind.effect() {
                    Effect::Reads(tensor) => !kernel[tensor].is_writable(),
                    effect => effect == Effect::Pure,
                }
        };
        let is_product = |op: &&Op| matches!(op.kind, OpKind::Mma(_));
        let last = ops.iter().copied().rfind(is_product).filter(|_| ops.iter().all(is_free))?;
        let slot = body.yields.iter().position(|&value| value == last.result())?;

        let mut in_tail = FxHashSet::from_iter([body.params[1 + slot]]);
        let mut varying: FxHashSet<Value> = body.params[1..].iter().copied().collect();
        for op in &ops {
            let uses =
                |set: &FxHashSet<Value>| op.operands.iter().any(|operand| set.contains(operand));
            in_tail.extend(uses(&in_tail).then(|| op.result()));
            varying.extend(
                (uses(&varying) || !kernel.shape(op.result()).is_empty()).then(|| op.result()),
            );
        }
        if !in_tail.contains(&last.result())
            || body.yields.iter().filter(|value| in_tail.contains(value)).count() != 1
        {
            return None;
        }
        // What only the tail uses goes with it, if that carries less: a load, or a view of something.
        let mut for_head: FxHashSet<Value> = body.yields.iter().copied().collect();
        let (mut for_tail, mut head, mut tail) = (FxHashSet::default(), Vec::new(), Vec::new());
        for &op in ops.iter().rev() {
            let (value, moves) = (
                op.result(),
                matches!(
                    op.kind,
                    OpKind::Load(..)
                        | OpKind::Broadcast(_)
                        | OpKind::Reshape(_)
                        | OpKind::Permute(_)
                ),
            );
            let is_cheap = !varying.contains(&value)
                || moves && (!for_head.contains(&value) || !matches!(op.kind, OpKind::Load(..)));
            if in_tail.contains(&value) || is_cheap && for_tail.remove(&value) {
                for_tail.extend(op.operands.iter().copied());
                tail.insert(0, op);
            }
            if !in_tail.contains(&value) && (for_head.contains(&value) || for_tail.contains(&value))
            {
                for_head.extend(op.operands.iter().copied());
                head.insert(0, op);
            }
        }
        let inside = body.params[1..].iter().copied().chain(ops.iter().map(|op| op.result()));
        let handed: Vec<_> =
            inside.filter(|value| for_tail.contains(value) && !in_tail.contains(value)).collect();
        // With nothing to hand over there is nothing to overlap, and a load would have to go through registers.
        let is_load =
            |&value| kernel.producer(value).is_some_and(|op| matches!(op.kind, OpKind::Load(..)));
        if handed.is_empty() || handed.iter().any(is_load) {
            return None;
        }
        Some(Parts { split: head.iter().rposition(is_product)? + 1, head, tail, slot, handed })
    }
}

struct Rotating<'k> {
    rewriter: Rewriter<'k>,
    /// They are there if interiors are to be looked for.
    facts: Option<ValueMap<IntFacts>>,
    /// Those of the loop at hand.
    choices: Choices,
    /// Whether the ops being made run in its interior, if that is known only at run time.
    is_interior: Option<Value>,
}

/// What stands for each value of the old body, in one iteration.
type Iteration = FxHashMap<Value, Value>;

impl<'k> Pass<'k> for Rotating<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let Some(parts) = Parts::of(self.rewriter.old, op) else { return self.keep(op) };
        let operands = self.rewriter.images(&op.operands);
        let (&bounds, initial) = operands.split_first_chunk().expect("a loop has bounds");
        let interior =
            self.facts.as_ref().and_then(|facts| Interior::of(&mut self.rewriter, facts, op));
        let results = match interior {
            Some(Interior { span: Span { from: None, until: Some(limit) }, choices }) => {
                self.choices = choices;
                self.with_edge(op, &parts, limit, bounds, initial)
            }
            // An edge before the interior needs loops of its own.
            Some(_) => return self.keep(op),
            None => self.whole(op, &parts, bounds, initial),
        };
        self.rewriter.bind(&op.results, &results);
    }
}

impl<'k> Rotating<'k> {
    fn whole(
        &mut self,
        op: &Op,
        parts: &Parts<'k>,
        [start, end]: [Value; 2],
        initial: &[Value],
    ) -> Values {
        let runs = self.rewriter.new.value(OpKind::Compare(CompareOp::Lt), &[start, end]);
        let last = self.before(end);
        let arms = [true, false].map(|runs| {
            self.rewriter.new.open_region(&[]);
            let results = if runs {
                self.rotated(op, parts, [start, last], initial)
            } else {
                initial.to_vec()
            };
            self.rewriter.new.close_region(&results)
        });
        self.rewriter.results(OpKind::If, &[runs], &arms)
    }

    fn with_edge(
        &mut self,
        op: &Op,
        parts: &Parts<'k>,
        limit: Value,
        [start, end]: [Value; 2],
        initial: &[Value],
    ) -> Values {
        let limit = self.rewriter.new.binary(BinaryOp::Min, limit, end);
        let (innermost, new) = (self.before(limit), &mut self.rewriter.new);
        let earliest = new.binary(BinaryOp::Max, innermost, start);
        let params = self.open_loop(start, initial);
        let (last, new) = (params[0], &mut self.rewriter.new);
        let is_earliest = new.value(OpKind::Compare(CompareOp::Eq), &[last, earliest]);
        let first = new.value(OpKind::Select, &[is_earliest, start, last]);
        self.is_interior = Some(new.value(OpKind::Compare(CompareOp::Lt), &[first, limit]));
        let next = self.rotated(op, parts, [first, last], &params[1..]);
        let body = self.rewriter.new.close_region(&next);
        self.rewriter.results(OpKind::For, &[&[earliest, end], initial].concat(), &[body])
    }

    fn before(&mut self, counter: Value) -> Value {
        let one = self.rewriter.new.index(1);
        self.rewriter.new.binary(BinaryOp::SaturatingSub, counter, one)
    }

    fn open_loop(&mut self, start: Value, carried: &[Value]) -> Vec<Value> {
        let new = &mut self.rewriter.new;
        let types: Vec<_> =
            [start].iter().chain(carried).map(|&value| new.kernel().type_of(value)).collect();
        new.open_region(&types)
    }

    /// The results of the loop `op` from `start` to `last`, both included. The new loop carries what the
    /// old one did, with the accumulator a step behind, and then what is handed to the tail.
    fn rotated(
        &mut self,
        op: &Op,
        parts: &Parts<'k>,
        [start, last]: [Value; 2],
        initial: &[Value],
    ) -> Vec<Value> {
        let first = self.head(op, parts, start, initial, |_| initial[parts.slot]);
        let one = self.rewriter.new.index(1);
        let params = self.open_loop(start, &first);
        self.is_interior = None;
        let following = self.rewriter.new.binary(BinaryOp::Add, params[0], one);
        let next = self.head(op, parts, following, &params[1..], |this| {
            this.tail(op, parts, params[0], &params[1..])
        });
        self.choices.clear();
        let body = self.rewriter.new.close_region(&next);
        let mut results = self
            .rewriter
            .results(OpKind::For, &[&[start, last], &first[..]].concat(), &[body])
            .to_vec();
        results[parts.slot] = self.tail(op, parts, last, &results);
        results.truncate(initial.len());
        results
    }

    /// One head, with `accumulator` made in its midst. It gives what the new loop carries.
    fn head(
        &mut self,
        op: &Op,
        parts: &Parts<'k>,
        counter: Value,
        carried: &[Value],
        accumulator: impl FnOnce(&mut Self) -> Value,
    ) -> Vec<Value> {
        let body = &self.rewriter.old[op.regions[0]];
        let mut values: Iteration = body
            .params
            .iter()
            .copied()
            .zip([counter].into_iter().chain(carried.iter().copied()))
            .collect();
        self.copy(&parts.head[..parts.split], &mut values);
        values.insert(body.yields[parts.slot], accumulator(self));
        self.copy(&parts.head[parts.split..], &mut values);
        self.find(&[&body.yields[..], &parts.handed].concat(), &values).to_vec()
    }

    /// One tail, from what the new loop carries. It gives the accumulator.
    fn tail(&mut self, op: &Op, parts: &Parts<'k>, counter: Value, carried: &[Value]) -> Value {
        let body = &self.rewriter.old[op.regions[0]];
        let mut values: Iteration = parts
            .handed
            .iter()
            .copied()
            .zip(carried[body.yields.len()..].iter().copied())
            .collect();
        values.extend([
            (body.params[0], counter),
            (body.params[1 + parts.slot], carried[parts.slot]),
        ]);
        self.copy(&parts.tail, &mut values);
        values[&body.yields[parts.slot]]
    }

    fn copy(&mut self, ops: &[&Op], values: &mut Iteration) {
        let outer = self.rewriter.new.span;
        for op in ops {
            let operands = self.find(&op.operands, values);
            self.rewriter.new.span = op.span;
            let value = match self.choices.get(&op.result()) {
                Some(&chosen) => self.choose(op, self.find(&[chosen], values)[0], values),
                None => self.rewriter.new.value(op.kind, &operands),
            };
            values.insert(op.result(), value);
        }
        self.rewriter.new.span = outer;
    }

    /// The `select` `op`, which gives `chosen` in the interior.
    fn choose(&mut self, op: &Op, chosen: Value, values: &Iteration) -> Value {
        let Some(is_interior) = self.is_interior else { return chosen };
        self.rewriter.new.open_region(&[]);
        let unmasked = self.rewriter.new.close_region(&[chosen]);
        self.rewriter.new.open_region(&[]);
        let mut operands = self.find(&op.operands, values);
        operands[0] = self.remake(op.operands[0], values);
        let selected = self.rewriter.new.value(op.kind, &operands);
        let masked = self.rewriter.new.close_region(&[selected]);
        self.rewriter.results(OpKind::If, &[is_interior], &[unmasked, masked])[0]
    }

    /// Works out a mask again from scalars, so that it is done only in the branch that needs it.
    fn remake(&mut self, old: Value, values: &Iteration) -> Value {
        let kernel = self.rewriter.old;
        match kernel
            .producer(old)
            .filter(|_| values.contains_key(&old) && !kernel.shape(old).is_empty())
        {
            Some(op) => {
                let operands: Values =
                    op.operands.iter().map(|&x| self.remake(x, values)).collect();
                self.rewriter.new.value(op.kind, &operands)
            }
            None => self.find(&[old], values)[0],
        }
    }

    fn find(&self, old: &[Value], values: &Iteration) -> Values {
        old.iter()
            .map(|value| values.get(value).copied().unwrap_or_else(|| self.rewriter.image(*value)))
            .collect()
    }
}
