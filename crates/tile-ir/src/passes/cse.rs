//! Replaces an op by an earlier one that computes the same.
//!
//! Two loads are the same if no store to their tensor can come between them.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::licm::SMALL_TILE;
use super::rewrite::{Pass, Rewriter, Values};
use super::versions::Versions;
use crate::{Effect, Kernel, Op, OpKind, RegionId, Value};

/// Merges common subexpressions, loads included.
pub fn merge_common(kernel: &Kernel) -> Kernel {
    let mut pass = Merging {
        rewriter: Rewriter::new(kernel),
        known: FxHashMap::with_capacity_and_hasher(kernel.ops.len(), Default::default()),
        versions: Versions::new(kernel),
        innermost_loop: 0,
    };
    pass.run();
    pass.rewriter.new.finish()
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: OpKind,
    operands: Values,
    /// For a load, its tensor's version. For a large broadcast, its loop: making it again is
    /// cheaper than holding it through another.
    context: usize,
}

/// An op's first result, and the region that it can be used in.
#[derive(Clone, Copy)]
struct Known {
    value: Value,
    region: RegionId,
    depth: usize,
}

struct Merging<'k> {
    rewriter: Rewriter<'k>,
    known: FxHashMap<Key, Known>,
    versions: Versions,
    innermost_loop: usize,
}

impl<'k> Pass<'k> for Merging<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        self.versions.enter(self.rewriter.old, op);
        match (op.kind, op.kind.effect()) {
            (OpKind::Broadcast(shape), _) if shape.elements() > SMALL_TILE => {
                self.merge(op, self.innermost_loop);
            }
            (_, Effect::Pure) => self.merge(op, 0),
            (_, Effect::Reads(tensor)) => self.merge(op, self.versions.of(tensor)),
            (OpKind::For | OpKind::Loop, _) => {
                let outer = std::mem::replace(&mut self.innermost_loop, op.regions[0].index());
                self.keep(op);
                self.innermost_loop = outer;
            }
            _ => self.keep(op),
        }
    }
}

impl Merging<'_> {
    fn merge(&mut self, op: &Op, context: usize) {
        let operands = self.rewriter.images(&op.operands);
        let mut key = Key { kind: op.kind, operands: operands.clone(), context };
        if matches!(op.kind, OpKind::Binary(op) if op.is_commutative()) {
            key.operands.sort_unstable();
        }
        let (open, depth) = (self.rewriter.new.open_regions(), self.rewriter.depth());
        let value = match self.known.entry(key) {
            Entry::Occupied(known) if open.get(known.get().depth) == Some(&known.get().region) => {
                known.get().value
            }
            entry => {
                let region = open[depth];
                let value = self.rewriter.new.op(op.kind, &operands, &[]).results[0];
                entry.insert_entry(Known { value, region, depth });
                value
            }
        };
        let merged = self.rewriter.new.kernel().producer(value).expect("it is an op's result");
        self.rewriter.bind(&op.results, &merged.results.clone());
    }
}
