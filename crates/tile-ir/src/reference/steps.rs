//! Finds the steps `acc = acc ⊕ x` by which a loop variable becomes its next value.

use crate::{BinaryOp, Kernel, OpKind, Value};

/// The result of a step, and which of its operands is `acc`.
type Step = (Value, usize);

/// The steps that make `value` of `variable`, if it is made so. `after` is the operator of the step
/// that directly follows.
pub(super) fn between(
    kernel: &Kernel,
    variable: Value,
    value: Value,
    after: Option<BinaryOp>,
) -> Option<Vec<Step>> {
    use BinaryOp::{Add, And, Max, Min, Mul, Or, Sub, Xor};
    let Some(op) = kernel.producer(value).filter(|_| value > variable) else {
        return (value == variable).then(Vec::new);
    };
    let slot = op.results.iter().position(|&result| result == value).expect("it made the value");
    let from = |variable, value| between(kernel, variable, value, None);
    let either = |arms: [Value; 2]| {
        arms.into_iter().filter_map(|arm| from(variable, arm)).reduce(|a, b| [a, b].concat())
    };
    let step = |own: BinaryOp, side: usize| {
        let acc = after.is_none_or(|next| next == own).then(|| op.operands[side])?;
        Some([between(kernel, variable, acc, Some(own))?, vec![(value, side)]].concat())
    };
    match op.kind {
        OpKind::Binary(own @ (Add | Mul | Min | Max | And | Or | Xor)) => {
            step(own, 0).or_else(|| step(own, 1))
        }
        OpKind::Binary(Sub) => step(Add, 0),
        OpKind::MulAdd => step(Add, 2),
        OpKind::Step(_) => between(kernel, variable, op.operands[1], after),
        OpKind::If => either([0, 1].map(|arm| kernel[op.regions[arm]].yields[slot])),
        OpKind::Select => either([op.operands[1], op.operands[2]]),
        OpKind::For | OpKind::Loop => {
            let inner = kernel.carried(op);
            let before = from(variable, inner.initial[slot])?;
            Some([before, from(inner.variables[slot], inner.next[slot])?].concat())
        }
        OpKind::Map => {
            let body = &kernel[op.regions[0]];
            let alike = op.operands.iter().zip(&body.params);
            let mut alike = alike.filter(|&(&tile, _)| kernel.shape(tile) == kernel.shape(value));
            alike.find_map(|(&tile, &lane)| {
                Some([from(variable, tile)?, from(lane, body.yields[slot])?].concat())
            })
        }
        _ => None,
    }
}
