//! Finds the values that are made as cooperative matrices: the results of such products, and the
//! loop variables that go from one to the next. They reach ordinary registers only if demanded.

use tile_ir::{Kernel, Op, OpKind, RegionId, Value};

use super::{Plan, carried};
use crate::layout::Tiling;
use crate::{Feature, MatrixShape};

impl Plan<'_> {
    /// The cooperative matrices that `op` multiplies, if it does.
    pub fn cooperative(&self, op: &Op) -> Option<(MatrixShape, Tiling)> {
        let is_wanted =
            matches!(op.kind, OpKind::Mma(_)) && self.settings.allows(Feature::Cooperative);
        is_wanted.then(|| Tiling::of(self.kernel, op, &self.settings.machine, self.thread_bits))?
    }

    /// The matrices that `value` is made as, if it is.
    pub fn tiling(&self, value: Value) -> Option<&Tiling> {
        self.tilings.get(&value)
    }

    /// Whether `value` is already in the matrices of the `result` that it becomes.
    pub fn stays_in_matrices(&self, value: Value, result: Value) -> bool {
        self.tiling(result).is_some() && self.tiling(value) == self.tiling(result)
    }

    pub(super) fn find_matrices(&mut self, region: RegionId) {
        let kernel = self.kernel;
        for op in kernel.ops(region) {
            op.regions.iter().for_each(|&inner| self.find_matrices(inner));
            if let Some((_, tiling)) = self.cooperative(op) {
                self.tilings.insert(op.result(), tiling);
            }
            if !matches!(op.kind, OpKind::For | OpKind::Loop) {
                continue;
            }
            let body = &kernel[op.regions[0]];
            let [params, yields] = [&body.params, &body.yields].map(|values| carried(op, values).1);
            for ((&param, &next), &result) in params.iter().zip(yields).zip(&op.results) {
                let continues = |_: &Tiling| self.first_accumulator(kernel, next) == param;
                if let Some(tiling) = self.tiling(next).copied().filter(continues) {
                    self.tilings.extend([(param, tiling), (result, tiling)]);
                }
            }
        }
    }

    /// The value that the products and loops behind `value` started from.
    fn first_accumulator(&self, kernel: &Kernel, mut value: Value) -> Value {
        while let Some(op) = kernel.producer(value).filter(|_| self.tiling(value).is_some()) {
            let Some(index) = op.results.iter().position(|&result| result == value) else { break };
            value = carried(op, &op.operands).1[index];
        }
        value
    }
}
