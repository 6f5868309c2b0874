//! Finds the axes of different tensors that a kernel walks in step, such as the rows of an input and
//! of its output. Their extents are nearly always equal, and a launch that says so saves masks.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::{Kernel, OpKind, ParamId, Value, Window, passes};

/// An axis of a tensor parameter.
pub type TensorAxis = (ParamId, usize);

/// How many ops may stand between a view's extent and its tensor's.
const LOOK_BACK: usize = 8;

/// The pairs of axes, the earlier first, along which a traced kernel loads or stores tiles of one
/// extent at one position. They are the ones worth noting in
/// [`equal_extents`](super::TensorFacts::equal_extents).
pub fn paired_axes(kernel: &Kernel) -> Vec<[TensorAxis; 2]> {
    let kernel = &passes::place_indices(kernel);
    let (mut first_extents, mut pairs) = (FxHashMap::default(), BTreeSet::new());
    kernel.walk(Kernel::BODY, &mut |op| {
        let shape = match op.kind {
            OpKind::Load(_, shape) => shape,
            OpKind::Store(_) => kernel.shape(op.operands[op.operands.len() - 1]),
            _ => return,
        };
        let Window { origins, extents, .. } = Window::of(&op.operands);
        for ((&origin, &lanes), &extent) in origins.iter().zip(&*shape).zip(extents) {
            let first = *first_extents.entry((origin, lanes)).or_insert(extent);
            pair(kernel, [first, extent], LOOK_BACK, &mut pairs);
        }
    });
    pairs.into_iter().collect()
}

/// Pairs the tensors' extents that two views' extents are computed from in the same way.
fn pair(kernel: &Kernel, values: [Value; 2], depth: usize, pairs: &mut BTreeSet<[TensorAxis; 2]>) {
    let [Some(x), Some(y)] = values.map(|value| kernel.producer(value)) else { return };
    match (x.kind, y.kind) {
        _ if values[0] == values[1] => {}
        (OpKind::Extent(a, i), OpKind::Extent(b, j)) => {
            pairs.insert([(a, i).min((b, j)), (a, i).max((b, j))]);
        }
        (kind, other) if kind == other && kind.is_elementwise() && depth > 0 => {
            let operands = x.operands.iter().zip(&y.operands);
            operands.for_each(|(&x, &y)| pair(kernel, [x, y], depth - 1, pairs));
        }
        _ => {}
    }
}
