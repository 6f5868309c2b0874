//! What each single element depends on, and so who can work it out.

use tile_ir::{Effect, Kernel, Op, OpKind, RegionId, Value, ValueMap};

/// Each is known to whoever knows the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// It does not depend on which block this is.
    Launch,
    /// It does not depend on the block's place along grid axis 0.
    Column,
    /// Any one thread can work it out alone.
    Thread,
    /// It takes the whole block.
    Block,
}

/// The reach of every value. It takes in the branches and loops that a value is defined in.
pub(super) fn find_reaches(kernel: &Kernel) -> ValueMap<Reach> {
    let mut reaches = kernel.value_map(Reach::Launch);
    while spread(kernel, Kernel::BODY, Reach::Launch, &mut reaches) {}
    reaches
}

/// Returns whether any reach grew.
fn spread(kernel: &Kernel, region: RegionId, around: Reach, reaches: &mut ValueMap<Reach>) -> bool {
    let mut grew = false;
    let mut raise = |reaches: &mut ValueMap<Reach>, value: Value, reach: Reach| {
        let reach = if kernel.shape(value).elements() > 1 { Reach::Block } else { reach };
        grew |= reach > reaches[value];
        reaches[value] = reaches[value].max(reach);
    };
    let mut inner_grew = false;
    for op in kernel.ops(region) {
        if !matches!(op.kind, OpKind::If | OpKind::For | OpKind::Loop) {
            let reach = op
                .operands
                .iter()
                .map(|&operand| reaches[operand])
                .fold(own_reach(kernel, op).max(around), Reach::max);
            op.results.iter().for_each(|&result| raise(reaches, result, reach));
            continue;
        }
        let control = control_reach(kernel, op, reaches).max(around);
        for &inner in &op.regions {
            kernel[inner].params.iter().for_each(|&param| raise(reaches, param, control));
            inner_grew |= spread(kernel, inner, control, reaches);
        }
        // Slots line up from the end of each list.
        let initial = if op.kind == OpKind::If { &[] } else { &op.operands[..] };
        for (back, &result) in op.results.iter().rev().enumerate() {
            let slot = |values: &[Value]| values.iter().nth_back(back).copied();
            let sources = op
                .regions
                .iter()
                .filter_map(|&inner| slot(&kernel[inner].yields))
                .chain(slot(initial));
            let reach = sources.map(|source| reaches[source]).fold(control, Reach::max);
            slot(&kernel[op.regions[0]].params)
                .into_iter()
                .chain([result])
                .for_each(|value| raise(reaches, value, reach));
        }
    }
    grew || inner_grew
}

/// The reach of what decides which way the branch or loop `op` goes.
pub(super) fn control_reach(kernel: &Kernel, op: &Op, reaches: &ValueMap<Reach>) -> Reach {
    match op.kind {
        OpKind::If => reaches[op.operands[0]],
        OpKind::For => reaches[op.operands[0]].max(reaches[op.operands[1]]),
        _ => reaches[kernel[op.regions[0]].yields[0]],
    }
}

fn own_reach(kernel: &Kernel, op: &Op) -> Reach {
    match (op.kind, op.kind.effect()) {
        (OpKind::BlockId(0), _) => Reach::Thread,
        (OpKind::BlockId(_), _) => Reach::Column,
        (_, Effect::Reads(tensor)) if !kernel[tensor].is_writable() => Reach::Launch,
        (
            OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) | OpKind::LanesBelow(_),
            _,
        ) => Reach::Launch,
        (kind, Effect::Pure) if kind.is_elementwise() || op.operands.is_empty() => Reach::Launch,
        _ => Reach::Block,
    }
}
