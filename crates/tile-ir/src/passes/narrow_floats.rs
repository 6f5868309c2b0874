//! Arithmetic on `f16` and `bf16` becomes a cast to `f32`, the op, and a cast back.
//!
//! An `f32` has over twice their digits, so rounding twice gives what rounding once would.

use super::rewrite::{Pass, Rewriter, Values};
use crate::{Dtype, Kernel, Op, OpKind};

/// Leaves narrow floats only in ops that move, select, convert or `mma` them.
pub fn widen_narrow_floats(kernel: &Kernel) -> Kernel {
    let mut pass = Widening(Rewriter::new(kernel));
    pass.run();
    pass.0.new.finish()
}

struct Widening<'k>(Rewriter<'k>);

impl<'k> Pass<'k> for Widening<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.0
    }

    fn rewrite(&mut self, op: &'k Op) {
        let old = self.0.old;
        if !op.kind.is_arithmetic() || !old.dtype(op.operands[0]).is_narrow_float() {
            return self.keep(op);
        }
        let narrow = self.0.images(&op.operands);
        let new = &mut self.0.new;
        let wide: Values =
            narrow.iter().map(|&x| new.value(OpKind::Cast(Dtype::F32), &[x])).collect();
        let (mut result, dtype) = (new.value(op.kind, &wide), old.dtype(op.result()));
        if dtype != Dtype::Bool {
            result = new.value(OpKind::Cast(dtype), &[result]);
        }
        self.0.bind(&op.results, &[result]);
    }
}
