//! Splits a loop of products into its [`Interior`], which runs without masks, and its edges.

use super::interior::{Choices, Interior};
use super::rewrite::{Pass, Rewriter};
use crate::facts::{IntFacts, analyse};
use crate::{BinaryOp, Dtype, Kernel, Lowered, Op, OpKind, ValueMap};

/// Runs the masks of each innermost loop that holds an `mma` only in the iterations that need them.
/// It gives `None` if there is no such loop.
pub fn split_edges(kernel: &Lowered) -> Option<Lowered> {
    let mut has_candidate = false;
    kernel.walk(Kernel::BODY, &mut |op| has_candidate |= is_candidate(kernel, op));
    let mut pass = has_candidate.then(|| Splitting {
        rewriter: Rewriter::new(kernel),
        facts: analyse(kernel),
        choices: Choices::default(),
        changed: false,
    })?;
    pass.run();
    pass.changed.then(|| {
        Lowered::new(super::optimise(pass.rewriter.new.finish()))
            .expect("splitting keeps a kernel valid")
    })
}

fn is_candidate(kernel: &Kernel, op: &Op) -> bool {
    if op.kind != OpKind::For || kernel.dtype(op.operands[0]) != Dtype::U64 {
        return false;
    }
    let has =
        |wanted: fn(OpKind) -> bool| kernel.ops(op.regions[0]).any(|inner| wanted(inner.kind));
    has(|kind| matches!(kind, OpKind::Mma(_)))
        && has(|kind| kind == OpKind::Select)
        && !has(|kind| matches!(kind, OpKind::For | OpKind::Loop))
}

struct Splitting<'k> {
    rewriter: Rewriter<'k>,
    facts: ValueMap<IntFacts>,
    /// Those of the interior that is being made.
    choices: Choices,
    changed: bool,
}

impl<'k> Pass<'k> for Splitting<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        if let Some(&chosen) = op.results.first().and_then(|select| self.choices.get(select)) {
            return self.rewriter.bind(&op.results, &[self.rewriter.image(chosen)]);
        }
        let interior =
            is_candidate(old, op).then(|| Interior::of(&mut self.rewriter, &self.facts, op));
        let Some(Interior { span, choices }) = interior.flatten() else { return self.keep(op) };
        self.changed = true;
        let operands = self.rewriter.images(&op.operands);
        let (&[start, end], initial) = operands.split_first_chunk().expect("a loop has bounds");
        let mut within = |counter, least| {
            let counter = self.rewriter.new.binary(BinaryOp::Min, counter, end);
            self.rewriter.new.binary(BinaryOp::Max, counter, least)
        };
        let from = span.from.map(|from| within(from, start));
        let until = span.until.map(|until| within(until, from.unwrap_or(start)));
        let loops = [
            from.map(|from| ([start, from], Choices::default())),
            Some(([from.unwrap_or(start), until.unwrap_or(end)], choices)),
            until.map(|until| ([until, end], Choices::default())),
        ];
        let mut carried = initial.to_vec();
        for (bounds, choices) in loops.into_iter().flatten() {
            self.choices = choices;
            let body = self.region(op, op.regions[0]);
            carried = self
                .rewriter
                .results(OpKind::For, &[&bounds[..], &carried].concat(), &[body])
                .to_vec();
        }
        self.rewriter.bind(&op.results, &carried);
    }
}
