//! Gives each index one name, and defines it as far out as its operands allow.
//!
//! Work on single elements is cheap and cannot fail, so it may leave its loop or branch. Afterwards
//! two origins that are computed alike are one value, and an origin that is defined outside a loop
//! is the same in every iteration. No lane's padding changes.

use rustc_hash::FxHashMap;

use super::rewrite::{Pass, Rewriter, Values};
use crate::{Effect, Kernel, Op, OpKind, RegionId, Value};

/// Folds, merges and hoists the ops whose operands and results have one element.
pub fn place_indices(kernel: &Kernel) -> Kernel {
    place(kernel, false)
}

/// Like [`place_indices`], but extents that the launch's facts say are equal get one name too.
pub fn merge_extents(kernel: &Kernel) -> Kernel {
    place(kernel, true)
}

fn place(kernel: &Kernel, reads_facts: bool) -> Kernel {
    let known = FxHashMap::with_capacity_and_hasher(kernel.ops.len(), Default::default());
    let mut pass =
        Placing { rewriter: Rewriter::new(kernel), depths: Vec::new(), known, reads_facts };
    pass.run();
    pass.rewriter.new.finish()
}

struct Placing<'k> {
    rewriter: Rewriter<'k>,
    /// The depth of the region that defines each new value.
    depths: Vec<usize>,
    /// An entry is in scope wherever its operands are, because it sits beside the deepest of them.
    known: FxHashMap<(OpKind, Values), Value>,
    reads_facts: bool,
}

impl<'k> Pass<'k> for Placing<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        self.note_new_values(self.rewriter.depth());
        let old = self.rewriter.old;
        let movable = match op.kind.effect() {
            Effect::Pure => !matches!(op.kind, OpKind::Math(_) | OpKind::Sort(_)),
            Effect::Reads(tensor) => !old[tensor].is_writable(),
            _ => false,
        };
        let single = |value: &Value| old.shape(*value).elements() == 1;
        if op.kind == OpKind::If {
            self.branch(op);
        } else if movable && op.results.iter().chain(&op.operands).all(single) {
            let result = self.index(op.kind, self.rewriter.images(&op.operands));
            self.rewriter.bind(&op.results, &[result]);
        } else {
            self.keep(op);
        }
    }
}

impl<'k> Placing<'k> {
    fn index(&mut self, kind: OpKind, operands: Values) -> Value {
        let scalar = operands.iter().all(|&x| self.rewriter.shape(x).is_empty());
        let key = match self.rewriter.evaluate(kind, &operands) {
            Some(constant) if scalar => (OpKind::Constant(constant), Values::new()),
            _ if let (OpKind::Extent(tensor, axis), true) = (kind, self.reads_facts) => {
                let (tensor, axis) = self.rewriter.old.facts.first_equal((tensor, axis));
                (OpKind::Extent(tensor, axis), operands)
            }
            _ => (kind, operands),
        };
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let result = self.place(self.deepest(&key.1), key.0, &key.1, &[])[0];
        self.known.insert(key, result);
        result
    }

    /// A branch with no ops left in it only chooses among values, so it can follow them out.
    fn branch(&mut self, op: &'k Op) {
        let condition = self.rewriter.images(&op.operands);
        let arms = [0, 1].map(|arm| self.region(op, op.regions[arm]));
        let [then, otherwise] = arms.map(|arm| &self.rewriter.new.kernel()[arm]);
        let depth = if then.ops.is_empty() && otherwise.ops.is_empty() {
            self.deepest(&[&condition[..], &then.yields, &otherwise.yields].concat())
        } else {
            self.rewriter.depth()
        };
        let results = self.place(depth, OpKind::If, &condition, &arms);
        self.rewriter.bind(&op.results, &results);
    }

    fn place(
        &mut self,
        depth: usize,
        kind: OpKind,
        operands: &[Value],
        arms: &[RegionId],
    ) -> Values {
        let results = self.rewriter.results_at(depth, kind, operands, arms);
        self.note_new_values(depth);
        results
    }

    fn deepest(&self, values: &[Value]) -> usize {
        values.iter().map(|value| self.depths[value.index()]).max().unwrap_or(0)
    }

    fn note_new_values(&mut self, depth: usize) {
        self.depths.resize(self.rewriter.new.kernel().values.len(), depth);
    }
}
