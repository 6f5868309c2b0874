//! Checks a whole kernel: scopes, types, and what each stage of the pipeline has removed.

use std::ops::Deref;

use crate::typing::Typing;
use crate::{
    Diagnostic, Diagnostics, Kernel, Mistake, Op, OpKind, RegionId, Span, Value, ValueMap,
};

/// How far a kernel has come. Each stage keeps the rules of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// As the front end made it.
    Traced,
    /// After scalar elimination: no `map`, and no implicit broadcasting.
    Tiled,
    /// What back ends take: no `fill`, `valid`, `step` or `fold`, so no lane is special; and narrow floats
    /// are only moved, selected, converted, multiplied by `mma` and updated atomically.
    Lowered,
}

/// A kernel that has been verified at [`Stage::Lowered`].
#[derive(Clone, Debug)]
pub struct Lowered(Kernel);

impl Lowered {
    /// Verifies `kernel`.
    pub fn new(kernel: Kernel) -> Result<Lowered, Diagnostics> {
        verify(&kernel, Stage::Lowered)?;
        Ok(Lowered(kernel))
    }
}

impl Deref for Lowered {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.0
    }
}

/// Reports every op of `kernel` that breaks the rules of `stage`.
pub fn verify(kernel: &Kernel, stage: Stage) -> Result<(), Diagnostics> {
    let mut verifier =
        Verifier { kernel, stage, in_scope: kernel.value_map(false), mistakes: Vec::new() };
    verifier.region(Kernel::BODY, Span::UNKNOWN);
    if verifier.mistakes.is_empty() { Ok(()) } else { Err(kernel.report(verifier.mistakes)) }
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    stage: Stage,
    in_scope: ValueMap<bool>,
    mistakes: Vec<Diagnostic>,
}

impl Verifier<'_> {
    fn region(&mut self, id: RegionId, owner: Span) {
        let kernel = self.kernel;
        self.set_in_scope(&kernel[id].params, true);
        for op in kernel.ops(id) {
            self.uses(&op.operands, op.span);
            op.regions.iter().for_each(|&inner| self.region(inner, op.span));
            self.op(op);
            self.set_in_scope(&op.results, true);
        }
        self.uses(&kernel[id].yields, owner);
        self.set_in_scope(&kernel[id].params, false);
        kernel.ops(id).for_each(|op| self.set_in_scope(&op.results, false));
    }

    fn set_in_scope(&mut self, values: &[Value], in_scope: bool) {
        values.iter().for_each(|&value| self.in_scope[value] = in_scope);
    }

    fn uses(&mut self, values: &[Value], span: Span) {
        if values.iter().any(|&value| !self.in_scope[value]) {
            let message = "a value is used outside the loop or branch that made it";
            self.mistakes.push(Diagnostic::new(Mistake::Malformed, span, message));
        }
    }

    fn op(&mut self, op: &Op) {
        let Op { kind, span, .. } = *op;
        let typing = Typing {
            kernel: self.kernel,
            kind,
            operands: &op.operands,
            regions: &op.regions,
            span,
        };
        let results = op.results.iter().map(|&result| self.kernel.type_of(result));
        let broken = match typing.result_types() {
            Err(mistake) => return self.mistakes.push(*mistake),
            Ok(types) if !results.eq(types.iter().copied()) => {
                Some("has results of the wrong type")
            }
            Ok(_) => self.broken_stage_rule(op),
        };
        let describe =
            |rule| Diagnostic::new(Mistake::Malformed, span, format!("`{}` {rule}", kind.name()));
        self.mistakes.extend(broken.map(describe));
    }

    fn broken_stage_rule(&self, op: &Op) -> Option<&'static str> {
        let (tiled, lowered) = (self.stage >= Stage::Tiled, self.stage >= Stage::Lowered);
        let operand = |index: usize| self.kernel.type_of(op.operands[index]);
        let broadcasts = || op.operands.iter().any(|&x| self.kernel.shape(x) != operand(0).shape);
        let is_plain = |inner: &Op| {
            (inner.kind.is_elementwise() || matches!(inner.kind, OpKind::Constant(_)))
                && self.kernel.shape(inner.result()).is_empty()
        };
        match op.kind {
            OpKind::Scan(..) | OpKind::Fold(_)
                if tiled && !self.kernel.ops(op.regions[0]).all(is_plain) =>
            {
                Some("has more than scalar arithmetic in its region")
            }
            OpKind::Map if tiled => Some("is left after scalar elimination"),
            OpKind::Fill | OpKind::Valid | OpKind::Step(_) | OpKind::Fold(_) if lowered => {
                Some("is left after the padding pass")
            }
            OpKind::Broadcast(shape)
                if tiled && ![0, shape.rank()].contains(&operand(0).shape.rank()) =>
            {
                Some("adds axes")
            }
            kind if tiled
                && (kind.is_elementwise()
                    || kind.is_indexed_access()
                    || matches!(kind, OpKind::Fill | OpKind::Step(_)))
                && broadcasts() =>
            {
                Some("broadcasts an operand")
            }
            kind if lowered && kind.is_arithmetic() && operand(0).dtype.is_narrow_float() => {
                Some("computes with a narrow float")
            }
            _ => None,
        }
    }
}
