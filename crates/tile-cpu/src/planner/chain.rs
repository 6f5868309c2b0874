//! Finds the runs of calls that can stay in vector registers, and writes each as a [`Chain`].

use std::ops::Range;

use tile_ir::ReduceOp;

use crate::kernels::{Action, Link};
use crate::plan::{Call, Chain, Reg, Role, Sweep};

/// Gives the first call of each run its chain.
pub fn find_chains(calls: &mut [Call]) {
    let lengths = calls.chunk_by(|x, y| x.action.is_some() && y.action.is_some()).map(<[_]>::len);
    let mut start = 0;
    for length in lengths.collect::<Vec<_>>() {
        if length > 1 {
            calls[start].chain = Some(Box::new(chain(calls, start..start + length)));
        }
        start += length;
    }
}

/// All of `sweep` as one chain, if every call can be a link. `reduction` is its op if that is on `f32`.
pub fn whole_chain(sweep: &Sweep, reduction: Option<ReduceOp>, along_rows: bool) -> Option<Chain> {
    let Sweep { calls, ports, .. } = sweep;
    if calls.iter().any(|call| call.action.is_none()) || ports.iter().any(|port| port.size != 4) {
        return None;
    }
    let mut chain = chain(calls, 0..calls.len());
    let is_port = |operand: u32| ports.iter().any(|port| port.cursor.0 == operand);
    if let Some(folding) = &sweep.reduction {
        let (op, links) = (reduction?, &mut chain.links);
        match calls.last().filter(|call| call.operands[0] == folding.source) {
            Some(_) if is_port(folding.source.0) => {}
            Some(_) => _ = links.pop(),
            None => links.push(link(Action::Load, folding.source)),
        }
        let actions: &[Action] = match (op, along_rows) {
            (ReduceOp::Product, true) => return None,
            (ReduceOp::Sum, true) => &[Action::Sum],
            (ReduceOp::Max, true) => &[Action::Greatest],
            (ReduceOp::Min, true) => &[Action::Neg, Action::Greatest],
            (ReduceOp::Product, false) => &[Action::Mul, Action::Store],
            (ReduceOp::Sum, false) => &[Action::Add, Action::Store],
            (ReduceOp::Max, false) => &[Action::Max, Action::Store],
            (ReduceOp::Min, false) => &[Action::Min, Action::Store],
        };
        links.extend(actions.iter().map(|&action| link(action, folding.totals)));
        (chain.folds, chain.cycles) = (along_rows.then_some(op), chain.cycles + 1);
        debug_assert!(ports.last().is_some_and(|port| port.role == Role::Accumulate));
    }
    // No temporary outlives its batch.
    chain.links.iter_mut().filter(|link| !is_port(link.operand)).for_each(|link| link.advances = 0);
    Some(chain)
}

fn chain(calls: &[Call], run: Range<usize>) -> Chain {
    let mut links = Vec::new();
    for index in run.clone() {
        let held = (index > run.start).then(|| calls[index - 1].operands[0]);
        apply(&mut links, &calls[index], held);
        if index + 1 == run.end || calls[index].needed_until > index + 1 {
            links.push(link(Action::Store, calls[index].operands[0]));
        }
    }
    let cycles = calls[run.clone()].iter().map(|call| call.cycles).sum();
    Chain { links, calls: run.len(), cycles, folds: None }
}

fn link(action: Action, operand: Reg) -> Link {
    Link { action, advances: -1, operand: operand.0, kernel: None }
}

/// Adds the links that leave the result of `call` in the accumulator, which holds `held`.
fn apply(links: &mut Vec<Link>, call: &Call, held: Option<Reg>) {
    let ([_, x, y, _], action) = (call.operands, call.action.expect("the call can be a link"));
    let is_binary =
        matches!(action, Action::Add | Action::Sub | Action::Div | Action::Min | Action::Max);
    if held != Some(x) && held != Some(y) {
        links.push(link(Action::Load, x));
    } else if x == y && is_binary && !is_stored(links, x) {
        // One of the two has to come from memory.
        links.push(link(Action::Store, x));
    }
    links.push(match action {
        Action::Load => return,
        Action::Mul if x == y => link(Action::Square, x),
        Action::Call => Link { kernel: Some(call.kernel), ..link(action, x) },
        _ if held == Some(y) => link(action.reversed(), x),
        _ => link(action, y),
    });
}

fn is_stored(links: &[Link], operand: Reg) -> bool {
    links.last().is_some_and(|last| last.action == Action::Store && last.operand == operand.0)
}
