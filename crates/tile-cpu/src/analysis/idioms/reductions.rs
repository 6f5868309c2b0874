//! The idioms of reductions, and of the lane numbers that `argmax` and its like reduce.

use smallvec::smallvec;
use tile_ir::{Dtype, Op, OpKind, Value};

use super::{DEEPEST, Finder, Found, Idiom};
use crate::analysis::forms::{keeps_axes, source_axis};

/// In a shorter row, the branch that ends a search costs what it saves.
const LEAST_SEARCHED_ROW: usize = 512;

/// Shorter rows are quicker to write out than to reduce one by one.
const LEAST_MERGED_ROW: usize = 64;

/// A table lasts as long as its program does.
const MOST_TABLED: usize = 1 << 17;

impl Finder<'_> {
    pub(super) fn is_modest_iota(&self, value: Value) -> bool {
        match self.kernel.producer(value) {
            Some(Op { kind: OpKind::Reshape(_), operands, .. }) => self.is_modest_iota(operands[0]),
            op => matches!(op, Some(Op { kind: OpKind::Iota(..=MOST_TABLED), .. })),
        }
    }

    pub(super) fn merged_reduction(&self, op: &Op, merged: Value, axis: usize) -> Option<Found> {
        let to = self.kernel.shape(merged);
        let [source] = self.made_by(OpKind::Reshape(to), merged)?;
        let from = self.kernel.shape(source);
        let merges = axis + 1 == to.rank()
            && from.rank() > to.rank()
            && from[..axis] == to[..axis]
            && (LEAST_MERGED_ROW..to[axis]).contains(&from[from.rank() - 1]);
        (merges && self.kernel.producer(source)?.kind.is_elementwise())
            .then(|| (op.kind, smallvec![source], Idiom::MergedReduction))
    }

    pub(super) fn is_search(&self, mut terms: Value, axis: usize) -> bool {
        let kernel = self.kernel;
        let is_identity = |x| kernel.constant(x).is_some_and(|x| x.bits() == u32::MAX.into());
        if kernel.dtype(terms) != Dtype::U32 || kernel.shape(terms)[axis] < LEAST_SEARCHED_ROW {
            return false;
        }
        while let Some([_, found, other]) = self.made_by(OpKind::Select, terms)
            && is_identity(other)
        {
            terms = found;
        }
        self.numbers_lanes(terms, axis, DEEPEST).is_some()
    }

    fn numbers_lanes(&self, value: Value, axis: usize, depth: usize) -> Option<()> {
        let (op, depth) = (self.kernel.producer(value)?, depth.checked_sub(1)?);
        let source = match op.kind {
            OpKind::Iota(_) => return Some(()),
            OpKind::Cast(Dtype::U32) => axis,
            _ if keeps_axes(self.kernel, op) => source_axis(self.kernel, op, axis)?,
            _ => return None,
        };
        self.numbers_lanes(op.operands[0], source, depth)
    }
}
