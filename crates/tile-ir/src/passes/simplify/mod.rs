//! Local rewrites that change no bit of any result.
//!
//! Every op is made through [`Simplifier::make`], which looks at how its operands were made and
//! may give something simpler. What a rule makes goes through it too, so rules build on each other.

mod arithmetic;
mod lanes;
mod loads;
mod masks;
mod shapes;

use rustc_hash::FxHashSet;

use super::rewrite::{Pass, Rewriter};
use crate::{BinaryOp, Kernel, Op, OpKind, Scalar, Shape, Value, ValueMap};

/// Applies integer identities, collapses changes of shape, and folds or moves masks.
pub fn simplify(kernel: &Kernel) -> Kernel {
    let mut to_be_zeroed = kernel.value_map(false);
    kernel.walk(Kernel::BODY, &mut |op| {
        if op.kind == OpKind::Select
            && kernel.constant(op.operands[2]).is_some_and(|y| y.bits() == 0)
        {
            to_be_zeroed[op.operands[1]] = true;
        }
    });
    let mut pass = Simplifier {
        to_be_zeroed,
        rewriter: Rewriter::new(kernel),
        nesting: 0,
        in_combiner: false,
        zeroed: FxHashSet::default(),
    };
    pass.run();
    pass.rewriter.new.finish()
}

/// How deep rules may call on rules, which keeps the work for one op bounded.
const MAX_NESTING: usize = 12;

struct Simplifier<'k> {
    rewriter: Rewriter<'k>,
    nesting: usize,
    /// Whether ops go into a scan's region, where no load may be made.
    in_combiner: bool,
    /// The old values that a mask zeroes lanes of, and the new ones that stand for them.
    to_be_zeroed: ValueMap<bool>,
    zeroed: FxHashSet<Value>,
}

impl<'k> Pass<'k> for Simplifier<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        match op.kind {
            OpKind::Sort(axis) => return self.sort(op, axis),
            OpKind::Scan(..) => {
                self.in_combiner = true;
                self.keep(op);
                return self.in_combiner = false;
            }
            _ if !op.regions.is_empty() || op.results.is_empty() => return self.keep(op),
            _ => {}
        }
        let result = self.make(op.kind, &self.rewriter.images(&op.operands));
        if self.to_be_zeroed[op.result()] {
            self.zeroed.insert(result);
        }
        self.rewriter.bind(&op.results, &[result]);
    }
}

impl Simplifier<'_> {
    fn make(&mut self, kind: OpKind, operands: &[Value]) -> Value {
        self.nesting += 1;
        let simpler = if self.nesting <= MAX_NESTING { self.simpler(kind, operands) } else { None };
        self.nesting -= 1;
        simpler.unwrap_or_else(|| self.rewriter.new.value(kind, operands))
    }

    fn simpler(&mut self, kind: OpKind, operands: &[Value]) -> Option<Value> {
        match (kind, operands) {
            (OpKind::Broadcast(shape), &[x]) => self.simpler_broadcast(x, shape),
            (OpKind::Reshape(shape), &[x]) => self.simpler_reshape(x, shape),
            (OpKind::Permute(order), &[x]) => self.simpler_permute(x, order),
            (OpKind::Reduce(op, axis), &[x]) => self.select_after_reduce(op, axis, x),
            (OpKind::Mma(_), &[a, b, acc]) => self.mma_of_loads(kind, a, b, acc),
            (OpKind::Slice(lanes), &[x]) => self.simpler_slice(x, lanes),
            (OpKind::Take, &[x, positions]) => self.simpler_take(x, positions),
            _ if kind.is_elementwise() => self
                .simpler_arithmetic(kind, operands)
                .or_else(|| self.before_broadcast(kind, operands)),
            _ => None,
        }
    }

    fn kernel(&self) -> &Kernel {
        self.rewriter.new.kernel()
    }

    fn shape(&self, value: Value) -> Shape {
        self.rewriter.shape(value)
    }

    fn constant(&self, value: Value) -> Option<Scalar> {
        self.kernel().constant(value)
    }

    /// Whether every bit of `value` is zero.
    fn is_zero(&self, value: Value) -> bool {
        self.constant(value).is_some_and(|constant| constant.bits() == 0)
    }

    fn same(&self, x: Value, y: Value) -> bool {
        x == y || self.constant(x).is_some_and(|constant| self.constant(y) == Some(constant))
    }

    /// The op that made `value`, if that has `N` operands.
    fn made<const N: usize>(&self, value: Value) -> Option<(OpKind, [Value; N])> {
        let op = self.kernel().producer(value)?;
        Some((op.kind, op.operands[..].try_into().ok()?))
    }

    /// The operands of the op that made `value`, if that is of this kind.
    fn made_by<const N: usize>(&self, kind: OpKind, value: Value) -> Option<[Value; N]> {
        self.made(value).filter(|(made, _)| *made == kind).map(|(_, operands)| operands)
    }

    fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.make(OpKind::Binary(op), &[x, y])
    }
}
