//! Starts each product of 8-bit floats from zero, and adds it to its accumulator afterwards.
//!
//! Hopper sums such products in fewer bits than an `f32` has. The loss then stays within one tile,
//! and does not grow with the length of a loop.

use super::rewrite::{Pass, Rewriter};
use crate::{BinaryOp, Dtype, Kernel, Lowered, Op, OpKind, Scalar};

/// Turns `mma(a, b, c)` on 8-bit floats into `c + mma(a, b, 0)`. It gives `None` if there is none.
pub fn restart_fp8_sums(kernel: &Lowered) -> Option<Lowered> {
    let mut has_candidate = false;
    kernel.walk(Kernel::BODY, &mut |op| has_candidate |= is_candidate(kernel, op));
    let mut pass = has_candidate.then(|| Restarting(Rewriter::new(kernel)))?;
    pass.run();
    Some(Lowered::new(pass.0.new.finish()).expect("restarting keeps a kernel valid"))
}

fn is_candidate(kernel: &Kernel, op: &Op) -> bool {
    matches!(op.kind, OpKind::Mma(_))
        && matches!(kernel.dtype(op.operands[0]), Dtype::E4M3 | Dtype::E5M2)
}

struct Restarting<'k>(Rewriter<'k>);

impl<'k> Pass<'k> for Restarting<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.0
    }

    fn rewrite(&mut self, op: &'k Op) {
        let old = self.0.old;
        if !is_candidate(old, op) {
            return self.keep(op);
        }
        let [left, right, before] = [0, 1, 2].map(|index| self.0.image(op.operands[index]));
        let (new, sums) = (&mut self.0.new, old.type_of(op.result()));
        let zero = new.value(OpKind::Constant(Scalar::from_bits(sums.dtype, 0)), &[]);
        let zeros = new.value(OpKind::Broadcast(sums.shape), &[zero]);
        let product = new.value(op.kind, &[left, right, zeros]);
        let after = new.binary(BinaryOp::Add, before, product);
        self.0.bind(&op.results, &[after]);
    }
}
