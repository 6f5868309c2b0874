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

/// The values that decide which way the branch or loop `op` goes.
pub(super) fn controls<'k>(kernel: &'k Kernel, op: &'k Op) -> &'k [Value] {
    match op.kind {
        OpKind::If => &op.operands[..1],
        OpKind::For => &op.operands[..2],
        _ => &kernel[op.regions[0]].yields[..1],
    }
}

/// The reach of what decides which way the branch or loop `op` goes.
pub(super) fn control_reach(kernel: &Kernel, op: &Op, reaches: &ValueMap<Reach>) -> Reach {
    controls(kernel, op).iter().map(|&value| reaches[value]).fold(Reach::Launch, Reach::max)
}

/// Whether `op` goes the same way in every block, but for those whose views are empty. So do the
/// loops that have these `counters`.
pub(super) fn is_alike_in_full_blocks(
    kernel: &Kernel,
    op: &Op,
    reaches: &ValueMap<Reach>,
    counters: &[Value],
) -> bool {
    const DEPTH: usize = 12;
    let is_fixed = |value| reaches[value] == Reach::Launch || counters.contains(&value);
    controls(kernel, op).iter().all(|&value| is_fixed_or_empty(kernel, value, &is_fixed, DEPTH))
}

fn is_fixed_or_empty(
    kernel: &Kernel,
    value: Value,
    is_fixed: &impl Fn(Value) -> bool,
    depth: usize,
) -> bool {
    let follows =
        |&operand: &Value| depth > 0 && is_fixed_or_empty(kernel, operand, is_fixed, depth - 1);
    let is_zero = |value| matches!(kernel.producer(value).map(|op| op.kind), Some(OpKind::Constant(x)) if x.bits() == 0);
    is_fixed(value)
        || kernel.producer(value).is_some_and(|op| match op.kind {
            OpKind::Select if is_zero(op.operands[2]) => follows(&op.operands[1]),
            _ => own_reach(kernel, op) == Reach::Launch && op.operands.iter().all(follows),
        })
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
