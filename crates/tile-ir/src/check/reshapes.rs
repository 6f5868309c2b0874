//! Reshapes of a tensor, in a kernel, that no view can express.
//!
//! Most follow from a launch's sizes and scalars alone, and so are found before any block runs.

use super::Expectation;
use crate::races::Witness;
use crate::{Diagnostic, Kernel, Mistake, OpKind, Scalar, Span};

/// Whether a traced kernel reshapes a tensor.
pub fn has_reshapes(kernel: &Kernel) -> bool {
    kernel.expectations.iter().any(|(_, it)| matches!(it, Expectation::Reshape { .. }))
}

/// An impossible reshape that the first block of a launch is sure to ask for. `given` has the value
/// of each `argument`, `extent` and `stride`.
pub fn impossible_reshape(
    kernel: &Kernel,
    grid: [u64; 3],
    given: &dyn Fn(OpKind) -> Option<Scalar>,
) -> Option<Diagnostic> {
    let block = Witness::of(kernel, [0; 3], grid, given);
    kernel.expectations.iter().find_map(|&(op, ref expectation)| {
        let &Expectation::Reshape { lengths } = expectation else { return None };
        block.scalar(kernel[op].result()).filter(|fails| fails.bits() != 0)?;
        let lengths = [block.scalar(lengths[0])?.bits(), block.scalar(lengths[1])?.bits()];
        Some(explain(kernel[op].span, [0; 3], lengths))
    })
}

pub(super) fn explain(span: Span, block: [u64; 3], [from, to]: [u64; 2]) -> Diagnostic {
    let (target, help) = match to {
        _ if from == to => (
            "this shape, since no strides express it".into(),
            "pass a contiguous tensor, or merge only axes whose elements are evenly spaced",
        ),
        u64::MAX => ("more than can be counted".into(), "an extent may have wrapped below zero"),
        _ => (to.to_string(), "make the extents multiply to its length, or `slice` it first"),
    };
    let message = format!("block {block:?} cannot reshape a view of {from} elements to {target}");
    Diagnostic::new(Mistake::Shape, span, message).help(help)
}
