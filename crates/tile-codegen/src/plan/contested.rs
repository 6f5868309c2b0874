//! Finds the reads that a block must make just once, since another block could be writing there.
//!
//! Threads usually each read for themselves, so in a race they could see different values. That is
//! harmless in data. But they must agree on what *steers*: if they took different branches some would
//! wait at a barrier for ever, and an index tested as one value must not be used as another.

use rustc_hash::FxHashSet;
use tile_ir::{Effect, Kernel, Op, OpKind, RegionId, Value};

use super::scalars::controls;

/// The results of the loads and gathers of writable tensors that steer.
pub(super) fn find_contested(kernel: &Kernel) -> FxHashSet<Value> {
    let mut reads = FxHashSet::default();
    kernel.walk(Kernel::BODY, &mut |op| {
        if matches!(op.kind.effect(), Effect::Reads(tensor) if kernel[tensor].is_writable()) {
            reads.insert(op.result());
        }
    });
    if reads.is_empty() || kernel.facts.blocks.max() <= 1 {
        return FxHashSet::default();
    }
    let mut steering = FxHashSet::default();
    loop {
        let known = steering.len();
        spread(kernel, Kernel::BODY, &mut steering);
        if steering.len() == known {
            return &reads & &steering;
        }
    }
}

fn spread(kernel: &Kernel, region: RegionId, steering: &mut FxHashSet<Value>) {
    for op in kernel.ops(region).rev() {
        let yields = op.regions.iter().map(|&inner| &kernel[inner].yields[..]);
        match op.kind {
            OpKind::If | OpKind::For | OpKind::Loop => {
                steering.extend(controls(kernel, op));
                spread_over_slots(kernel, op, steering);
            }
            OpKind::Load(..) => steering.extend(&op.operands),
            OpKind::Store(_) => steering.extend(&op.operands[..op.operands.len() - 1]),
            // An atomic gives all threads one value, whatever it was given.
            kind if kind.is_indexed_access() => steering.extend(&op.operands[..2]),
            _ if op.results.iter().any(|result| steering.contains(result)) => {
                steering.extend(op.operands.iter().chain(yields.flatten()));
            }
            _ => {}
        }
        op.regions.iter().for_each(|&inner| spread(kernel, inner, steering));
    }
}

/// A result of a branch or a loop steers along with all that becomes it.
fn spread_over_slots(kernel: &Kernel, op: &Op, steering: &mut FxHashSet<Value>) {
    let first = &kernel[op.regions[0]];
    let others = match op.kind {
        OpKind::If => [&kernel[op.regions[1]].yields[..], &[]],
        _ => [&op.operands[..], &first.params[..]],
    };
    for back in 0..op.results.len() {
        let slot = |values: &[Value]| values.iter().nth_back(back).copied();
        let uses = [&op.results[..], others[1]].map(slot);
        if uses.iter().flatten().any(|value| steering.contains(value)) {
            steering.extend([&first.yields[..], others[0]].into_iter().filter_map(slot));
        }
    }
}
