//! Scans and folds. The region that combines two elements becomes straight-line code, which a back
//! end can repeat wherever two partial results meet.

use super::Tiling;
use crate::passes::rewrite::Values;
use crate::{Op, OpKind, RegionId};

impl Tiling<'_> {
    pub(super) fn scan(&mut self, op: &Op) {
        let (tiles, identities) = op.operands.split_at(op.results.len());
        let (mut operands, front) = self.tiles(tiles, op.results[0]);
        operands.extend(self.rewriter.images(identities));
        self.rewriter.open(&self.rewriter.old[op.regions[0]].params);
        let yields = self.straighten(op.regions[0]);
        let region = self.rewriter.new.close_region(&yields);
        let kind = match op.kind {
            OpKind::Scan(axis, reversed) => OpKind::Scan(front + axis, reversed),
            OpKind::Fold(axis) => OpKind::Fold(front + axis),
            _ => unreachable!("only scans and folds combine"),
        };
        self.rewriter.new.span = op.span;
        let results = self.rewriter.results(kind, &operands, &[region]);
        self.rewriter.bind(&op.results, &results);
    }

    /// Rewrites `region` into the open combiner, and returns what it yields.
    fn straighten(&mut self, region: RegionId) -> Values {
        let old = self.rewriter.old;
        for op in old.ops(region) {
            let operands = self.rewriter.images(&op.operands);
            let arms: Vec<_> = op.regions.iter().map(|&arm| self.straighten(arm)).collect();
            self.rewriter.new.span = op.span;
            let results = match op.kind {
                OpKind::If => (arms[0].iter().zip(&arms[1]))
                    .map(|(&x, &y)| self.rewriter.new.value(OpKind::Select, &[operands[0], x, y]))
                    .collect(),
                OpKind::Broadcast(_) | OpKind::Reshape(_) => operands,
                kind if kind.is_elementwise() => self.rewriter.results(kind, &operands, &[]),
                kind => self.rewriter.results_at(self.rewriter.depth() - 1, kind, &operands, &[]),
            };
            self.rewriter.bind(&op.results, &results);
        }
        self.rewriter.images(&old[region].yields)
    }
}
