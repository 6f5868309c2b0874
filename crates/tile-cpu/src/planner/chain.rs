//! Finds the runs of calls that can stay in vector registers, and writes each as a [`Chain`].

use crate::kernels::{Action, Link};
use crate::plan::{Call, Chain, Reg};

/// Gives the first call of each run its chain. For each call, `actions` has its place in a chain if
/// it can have one, and `needed_until` the last call to read its result, or more if that is kept.
pub fn find_chains(calls: &mut [Call], actions: &[Option<Action>], needed_until: &[usize]) {
    let mut start = 0;
    for run in actions.chunk_by(|x, y| x.is_some() && y.is_some()) {
        let end = start + run.len();
        if run.len() > 1 {
            let mut links = Vec::new();
            for (index, &action) in (start..end).zip(run.iter().flatten()) {
                let held = (index > start).then(|| calls[index - 1].operands[0]);
                apply(&mut links, action, &calls[index], held);
                if index + 1 == end || needed_until[index] > index + 1 {
                    links.push(link(Action::Store, calls[index].operands[0]));
                }
            }
            let cycles = calls[start..end].iter().map(|call| call.cycles).sum();
            calls[start].chain = Some(Box::new(Chain { links, calls: run.len(), cycles }));
        }
        start = end;
    }
}

fn link(action: Action, operand: Reg) -> Link {
    Link { action, operand: operand.0 }
}

/// Adds the links that leave the result of `call` in the accumulator, which holds `held`.
fn apply(links: &mut Vec<Link>, action: Action, call: &Call, held: Option<Reg>) {
    let [_, x, y, _] = call.operands;
    if held != Some(x) && held != Some(y) {
        links.push(link(Action::Load, x));
    } else if x == y && matches!(action, Action::Add | Action::Sub | Action::Div) {
        // One of the two has to come from memory.
        links.push(link(Action::Store, x));
    }
    links.push(match action {
        Action::Mul if x == y => link(Action::Square, x),
        _ if held == Some(y) => link(action.reversed(), x),
        _ => link(action, y),
    });
}
