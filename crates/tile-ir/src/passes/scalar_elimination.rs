//! Makes broadcasts explicit.

use super::rewrite::{Pass, Rewriter, Values};
use crate::{Kernel, Op, OpKind};

/// Makes broadcasts explicit.
pub fn eliminate_scalars(kernel: &Kernel) -> Kernel {
    let mut pass = Tiling(Rewriter::new(kernel));
    pass.run();
    pass.0.new.finish()
}

struct Tiling<'k>(Rewriter<'k>);

impl<'k> Pass<'k> for Tiling<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.0
    }

    fn rewrite(&mut self, op: &'k Op) {
        let broadcast = matches!(op.kind, OpKind::Broadcast(_));
        if !op.kind.is_elementwise() && !broadcast {
            return self.keep(op);
        }
        let (shape, operands) = (self.0.old.shape(op.result()), self.0.images(&op.operands));
        let full: Values = operands.iter().map(|&x| self.0.new.broadcast(x, shape)).collect();
        let result = if broadcast { full[0] } else { self.0.new.value(op.kind, &full) };
        self.0.bind(&op.results, &[result]);
    }
}
