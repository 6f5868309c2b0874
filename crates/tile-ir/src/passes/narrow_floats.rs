//! Arithmetic on floats narrower than `f32` becomes a cast to `f32`, the op, and a cast back.
//!
//! An `f32` has over twice their digits, so rounding twice gives what rounding once would.

use super::rewrite::{Pass, Rewriter, Values};
use crate::{BinaryOp, Dtype, Kernel, Op, OpKind, RegionId, Scalar, Type, UnaryOp, Value};

/// Leaves narrow floats only in ops that move, select, convert, `mma` or atomically update them.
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
        let Some(dtype) = op.operands.first().map(|&x| old.dtype(x)) else { return self.keep(op) };
        let result = match op.kind {
            _ if !dtype.is_narrow_float() => return self.keep(op),
            // These need no cast, which would saturate an 8-bit infinity.
            OpKind::Unary(UnaryOp::Neg) => self.sign(op, BinaryOp::Xor, 1 << (dtype.bits() - 1)),
            OpKind::Unary(UnaryOp::Abs) => self.sign(op, BinaryOp::And, !(1 << (dtype.bits() - 1))),
            OpKind::Scan(..) if let Some(operator) = old.scan_operator(op) => {
                let new = &mut self.0.new;
                let pair = new.open_region(&[Type::scalar(Dtype::F32); 2]);
                let combined = new.binary(operator, pair[0], pair[1]);
                let region = new.close_region(&[combined]);
                self.widened(op, &[region])
            }
            kind if kind.is_arithmetic() => self.widened(op, &[]),
            _ => return self.keep(op),
        };
        self.0.bind(&op.results, &[result]);
    }
}

impl Widening<'_> {
    fn widened(&mut self, op: &Op, regions: &[RegionId]) -> Value {
        let (narrow, dtype) = (self.0.images(&op.operands), self.0.old.dtype(op.result()));
        let new = &mut self.0.new;
        let wide: Values =
            narrow.iter().map(|&x| new.value(OpKind::Cast(Dtype::F32), &[x])).collect();
        let result = new.op(op.kind, &wide, regions).result();
        if dtype == Dtype::Bool { result } else { new.value(OpKind::Cast(dtype), &[result]) }
    }

    /// Changes the sign of a float by its bits.
    fn sign(&mut self, op: &Op, change: BinaryOp, bits: u64) -> Value {
        let (x, ty) = (self.0.image(op.operands[0]), self.0.old.type_of(op.result()));
        let unsigned = if ty.dtype.size() == 1 { Dtype::U8 } else { Dtype::U16 };
        let bits = self.0.splat(Scalar::from_bits(unsigned, bits), ty.shape);
        let own = self.0.new.value(OpKind::Bitcast(unsigned), &[x]);
        let changed = self.0.new.binary(change, own, bits);
        self.0.new.value(OpKind::Bitcast(ty.dtype), &[changed])
    }
}
