//! Fuses a multiplication into the addition that is its only use.
//!
//! One with other uses is left alone, since they would see another value than the addition does. In
//! `x * s - max(x * s)` the greatest lane must give zero, however large it is.

use super::rewrite::{Pass, Rewriter};
use crate::{BinaryOp, Kernel, Lowered, Op, OpKind, UnaryOp, Value, ValueMap};

/// Turns `x * y + z`, `x * y - z` and `z - x * y` on floats into [`OpKind::MulAdd`].
pub fn fuse_multiply_adds(kernel: &Lowered) -> Lowered {
    let mut uses = kernel.value_map(0);
    kernel.walk(Kernel::BODY, &mut |op| {
        let yields = op.regions.iter().flat_map(|&region| &kernel[region].yields);
        op.operands.iter().chain(yields).for_each(|&value| uses[value] += 1);
    });
    let mut pass = Fusing { rewriter: Rewriter::new(kernel), uses };
    pass.run();
    Lowered::new(super::remove_dead(&pass.rewriter.new.finish()))
        .expect("fusing keeps a kernel valid")
}

struct Fusing<'k> {
    rewriter: Rewriter<'k>,
    uses: ValueMap<usize>,
}

impl<'k> Pass<'k> for Fusing<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let old = self.rewriter.old;
        let product = |side: usize| {
            let term = Some(op.operands[side])
                .filter(|&term| self.uses[term] == 1 && old.dtype(term).is_float())?;
            Some((side, old.producer(term).filter(|op| op.kind == OpKind::Binary(BinaryOp::Mul))?))
        };
        let OpKind::Binary(sum @ (BinaryOp::Add | BinaryOp::Sub)) = op.kind else {
            return self.keep(op);
        };
        let Some((side, product)) = product(0).or_else(|| product(1)) else { return self.keep(op) };
        let mut operands: [Value; 3] =
            [product.operands[0], product.operands[1], op.operands[1 - side]]
                .map(|value| self.rewriter.image(value));
        if sum == BinaryOp::Sub {
            let subtracted = &mut operands[if side == 0 { 2 } else { 0 }];
            *subtracted = self.rewriter.new.value(OpKind::Unary(UnaryOp::Neg), &[*subtracted]);
        }
        let fused = self.rewriter.new.value(OpKind::MulAdd, &operands);
        self.rewriter.bind(&op.results, &[fused]);
    }
}
