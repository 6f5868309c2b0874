//! Derives every barrier, from the [`Kind::Touch`] notes that lowering leaves.
//!
//! The pass tracks what has been read and written since the last barrier, and places one before a
//! use that another thread's pending use could race with. Touches stand only where the whole block
//! goes the same way, so a barrier can stand there too. No other touch may come between one and its
//! accesses, or its barrier would be taken to follow them.

use std::ops::Range;

use rustc_hash::FxHashSet;
use tile_ir::ParamId;

use super::{Block, Buffer, Hopper, Kind, Program, Resource, Scope, Use};
use crate::Feature;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Place {
    Shared(Range<usize>),
    Tensor(ParamId, Option<usize>),
    AllTensors,
}

impl Place {
    /// Whether two threads could meet at one element, one coming from each place.
    fn meets(&self, other: &Place) -> bool {
        match (self, other) {
            (Place::Shared(one), Place::Shared(other)) => {
                one.start < other.end && other.start < one.end
            }
            (Place::Tensor(one, owner), Place::Tensor(other, rival)) => {
                one == other && (owner.is_none() || owner != rival)
            }
            (Place::Shared(_), _) | (_, Place::Shared(_)) => false,
            (Place::AllTensors, _) | (_, Place::AllTensors) => true,
        }
    }
}

/// The places used since the last barrier, and whether each was written.
type Pending = FxHashSet<(Place, bool)>;

/// The memory that a program's barriers must order, on a target where they can order less than all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fence {
    Shared,
    /// Tensors too, among the threads of the block.
    Tensors,
    /// Tensors too, for other blocks that an atomic update tells of them.
    Device,
}

fn fence(program: &Program) -> Fence {
    let (mut uses, mut in_loops) = (Vec::new(), Vec::new());
    let note = |uses: &mut Vec<(Place, Use)>, kind| {
        if let Kind::Touch(resource @ (Resource::AllTensors | Resource::Tensor { .. }), usage) =
            kind
        {
            uses.push((place_of(resource, &[]), usage));
        }
    };
    program.body.walk(&mut |inst| match inst.kind {
        Kind::Loop => inst.blocks[0].walk(&mut |inner| note(&mut in_loops, inner.kind)),
        kind => note(&mut uses, kind),
    });
    // A use in a loop comes twice, as it can race with itself.
    uses.append(&mut in_loops);
    let mut earlier = Pending::default();
    if uses.iter().any(|(place, _)| *place == Place::AllTensors) {
        Fence::Device
    } else if uses.into_iter().any(|(place, usage)| touch(&mut earlier, place, usage)) {
        Fence::Tensors
    } else {
        Fence::Shared
    }
}

pub(super) fn place_barriers(program: &mut Program) {
    program.fence = fence(program);
    let (mut pending, scope) = (Pending::default(), program.outline.barrier);
    // Another block's shared memory cannot be written until that block has started.
    if scope == Scope::Cluster {
        pending.insert((Place::Shared(0..usize::MAX), false));
    }
    run(&mut program.body, &program.buffers, pending, Some(scope));
}

/// Warpgroups cannot take turns at a stretch of code in which they must also meet.
pub(super) fn settle_turns(program: &mut Program) {
    fn drop_turns(block: &mut Block) {
        block
            .insts
            .retain(|inst| !matches!(inst.kind, Kind::Hopper(Hopper::TakeTurn | Hopper::PassTurn)));
        block.insts.iter_mut().flat_map(|inst| &mut inst.blocks).for_each(drop_turns);
    }
    let (mut in_turn, mut has_turns, mut blocked) = (false, false, false);
    program.body.walk(&mut |inst| match inst.kind {
        Kind::Hopper(Hopper::TakeTurn) => in_turn = true,
        Kind::Hopper(Hopper::PassTurn) => has_turns |= std::mem::take(&mut in_turn),
        Kind::Barrier(Scope::First(_)) => blocked |= in_turn,
        _ => {}
    });
    if blocked {
        drop_turns(&mut program.body);
    } else if has_turns {
        program.features = program.features.with(Feature::Alternate);
    }
}

/// Returns what is pending after `block`. With `rewrite`, it turns touches into barriers or drops them.
fn run(
    block: &mut Block,
    buffers: &[Buffer],
    mut pending: Pending,
    rewrite: Option<Scope>,
) -> Pending {
    block.insts.retain_mut(|inst| {
        match (inst.kind, &mut inst.blocks[..]) {
            (Kind::Touch(resource, usage), _) => {
                let needs_barrier = touch(&mut pending, place_of(resource, buffers), usage);
                if let Some(scope) = rewrite {
                    inst.kind = Kind::Barrier(scope);
                    return needs_barrier;
                }
            }
            (Kind::If, [then, otherwise]) => {
                let after_then = run(then, buffers, pending.clone(), rewrite);
                pending = run(otherwise, buffers, std::mem::take(&mut pending), rewrite);
                pending.extend(after_then);
            }
            (Kind::Loop, [body]) => {
                // An iteration follows what came before the loop, or another iteration; so does the exit.
                loop {
                    let known = pending.len();
                    pending.extend(run(body, buffers, pending.clone(), None));
                    if pending.len() == known {
                        break;
                    }
                }
                if rewrite.is_some() {
                    run(body, buffers, pending.clone(), rewrite);
                }
            }
            _ => {}
        }
        true
    });
    pending
}

/// Records a use, and returns whether a barrier must come first.
fn touch(pending: &mut Pending, place: Place, usage: Use) -> bool {
    let races =
        |(other, written): &(Place, bool)| place.meets(other) && (*written || usage != Use::Read);
    let needs_barrier = usage != Use::Landed && pending.iter().any(races);
    if needs_barrier {
        pending.clear();
    }
    if usage != Use::Fill {
        pending.insert((place, usage != Use::Read));
    }
    needs_barrier
}

fn place_of(resource: Resource, buffers: &[Buffer]) -> Place {
    match resource {
        Resource::Shared(buffer) => {
            let Buffer { offset, bytes, .. } = buffers[buffer.0];
            Place::Shared(offset..offset + bytes)
        }
        Resource::AllTensors => Place::AllTensors,
        Resource::Tensor { tensor, owner } => Place::Tensor(tensor, owner),
    }
}
