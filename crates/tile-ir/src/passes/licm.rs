//! Moves work that is the same in every iteration out of its loop.
//!
//! A value made before a loop holds its registers throughout. So a large tile that is cheap to make
//! again, such as a broadcast or a mask, stays; if a hoisted op needs it, it is repeated outside.
//! Only scalar work leaves a branch, since the rest might never have run.

use super::rewrite::{Pass, Rewriter, Values};
use crate::{BinaryOp, Effect, Kernel, Op, OpKind, RegionId, UnaryOp, ValueMap};

/// A tile of at most this many elements takes about one register of each thread.
pub(super) const SMALL_TILE: usize = 256;

/// The most ops that a tile can take to make again and still be cheap.
const CHEAP_OPS: usize = 8;

/// Hoists invariant pure ops, and loads of read-only tensors.
pub fn hoist_invariants(kernel: &Kernel) -> Kernel {
    let (rewriter, homes) = (Rewriter::new(kernel), kernel.value_map(Home::default()));
    let mut positions = kernel.value_map(false);
    kernel.walk(Kernel::BODY, &mut |op| {
        if op.kind == OpKind::Take {
            positions[op.operands[1]] = true;
        }
    });
    let mut pass = Hoisting { rewriter, homes, positions, owners: Vec::new() };
    pass.run();
    pass.rewriter.new.finish()
}

/// Where a value is, or could be made.
#[derive(Clone, Copy, Default)]
struct Home {
    depth: usize,
    /// For a cheap tile that stayed in its loop, the ops it takes to make at `depth`; else zero.
    cost: usize,
}

struct Hoisting<'k> {
    rewriter: Rewriter<'k>,
    homes: ValueMap<Home>,
    /// Whether a `take` has it as its positions. Padding goes by where those are defined.
    positions: ValueMap<bool>,
    /// The op that owns each open region but the body.
    owners: Vec<OpKind>,
}

impl<'k> Pass<'k> for Hoisting<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let depth = self.destination(op);
        let cost = if depth < self.owners.len() { self.cost(op) } else { 0 };
        op.results.iter().for_each(|&result| self.homes[result] = Home { depth, cost });
        if depth == self.owners.len() || cost > 0 {
            return self.keep(op);
        }
        let results = self.hoist(op, depth);
        self.rewriter.bind(&op.results, &results);
    }

    fn region(&mut self, owner: &'k Op, region: RegionId) -> RegionId {
        self.owners.push(owner.kind);
        let params = &self.rewriter.old[region].params;
        params.iter().for_each(|&param| self.homes[param].depth = self.owners.len());
        self.rewriter.open(params);
        let yields = self.inline(region);
        self.owners.pop();
        self.rewriter.new.close_region(&yields)
    }
}

impl Hoisting<'_> {
    /// The depth just outside the outermost loop that `op` can leave, or else its own.
    fn destination(&self, op: &Op) -> usize {
        let (old, here) = (self.rewriter.old, self.owners.len());
        match op.kind.effect() {
            Effect::Pure if here > 0 => {}
            Effect::Reads(tensor) if !old[tensor].is_writable() => {}
            _ => return here,
        }
        let mut least = op.operands.iter().map(|&x| self.homes[x].depth).max().unwrap_or(0);
        if op.results.iter().chain(&op.operands).any(|&value| !old.shape(value).is_empty()) {
            let branch = self.owners.iter().rposition(|owner| !owner.is_loop());
            least = least.max(branch.map_or(0, |depth| depth + 1));
        }
        (least..here).find(|&depth| self.owners[depth].is_loop()).unwrap_or(here)
    }

    /// The ops it takes to make a cheap tile; zero if `op` is worth hoisting.
    fn cost(&self, op: &Op) -> usize {
        let costs = || op.operands.iter().map(|&operand| self.homes[operand].cost);
        let cheap = match op.kind {
            _ if self.rewriter.old.shape(op.results[0]).elements() <= SMALL_TILE => false,
            _ if self.positions[op.results[0]] => false,
            OpKind::Broadcast(_) | OpKind::Iota(_) | OpKind::LanesBelow(_) => true,
            OpKind::Reshape(_) | OpKind::Permute(_) => true,
            OpKind::Math(_) | OpKind::Unary(UnaryOp::Sqrt) => false,
            OpKind::Binary(BinaryOp::Div | BinaryOp::Rem) => false,
            // With an operand that holds registers anyway, the result can take its place.
            kind => kind.is_elementwise() && costs().all(|cost| cost > 0),
        };
        let cost = 1 + costs().sum::<usize>();
        if cheap && cost <= CHEAP_OPS { cost } else { 0 }
    }

    fn hoist(&mut self, op: &Op, depth: usize) -> Values {
        let old = self.rewriter.old;
        let operands: Values = (op.operands.iter())
            .map(|&operand| match old.producer(operand) {
                Some(cheap) if self.homes[operand].cost > 0 => self.hoist(cheap, depth)[0],
                _ => self.rewriter.image(operand),
            })
            .collect();
        self.rewriter.new.span = op.span;
        self.rewriter.results_at(depth, op.kind, &operands, &[])
    }
}
