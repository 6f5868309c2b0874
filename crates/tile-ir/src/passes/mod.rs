//! The passes that take a traced kernel to what back ends accept. [`lower`] runs them in order.
//!
//! Each reads a kernel and builds another. All but the first need a kernel with no `map`. Those
//! that come only after [`lower_padding`] treat every lane alike, and may lose implicit padding.

mod cse;
mod dce;
mod edges;
mod fields;
mod fuse;
mod indices;
mod interior;
mod licm;
mod narrow_floats;
mod padding;
mod propagate;
mod restart;
pub(crate) mod rewrite;
mod rotate;
mod scalar_elimination;
mod simplify;
mod split;
mod unseen;
mod versions;

pub use cse::merge_common;
pub use dce::remove_dead;
pub use edges::split_edges;
pub use fields::join_fields;
pub use fuse::fuse_multiply_adds;
pub use indices::{merge_extents, place_indices};
pub use licm::hoist_invariants;
pub use narrow_floats::widen_narrow_floats;
pub use padding::{lower_padding, mark_unrolled_steps};
pub use propagate::propagate_constants;
pub use restart::restart_fp8_sums;
pub use rotate::rotate_loops;
pub use scalar_elimination::eliminate_scalars;
pub use simplify::simplify;
pub use split::split_large_tiles;
pub use unseen::drop_unseen_masks;

use crate::{Diagnostics, Kernel, Lowered, Stage, verify};

/// Runs every pass on a traced kernel, and specialises it to its launch facts.
pub fn lower(kernel: &Kernel) -> Result<Lowered, Diagnostics> {
    verify(kernel, Stage::Traced)?;
    // Every later pass works on whole tiles.
    let kernel = checked(eliminate_scalars(kernel)?, Stage::Tiled);
    // Padding asks whether two tiles are at one position, and whether that changes with a loop's
    // iteration. These two make that a matter of which value an origin is, and where it is defined.
    let kernel = checked(place_indices(&kernel), Stage::Tiled);
    let kernel = checked(hoist_invariants(&kernel), Stage::Tiled);
    // Nothing so far has read the launch facts, so no refusal depends on them.
    let kernel = checked(lower_padding(&kernel)?, Stage::Tiled);
    // Masks are still as padding made them, one to a test, and now equal ones have equal operands.
    let kernel = checked(merge_extents(&kernel), Stage::Tiled);
    let kernel = checked(drop_unseen_masks(&kernel), Stage::Tiled);
    // After padding, since its casts would hide `acc = acc + x`.
    Lowered::new(optimise(checked(widen_narrow_floats(&kernel), Stage::Lowered)))
}

fn optimise(kernel: Kernel) -> Kernel {
    let passes = [
        // Masks fold into loads best in their general form, before the facts rewrite them.
        simplify,
        propagate_constants,
        // Constants and uniform masks open new chances.
        simplify,
        merge_common,
        // After merging, which would undo its choice to repeat cheap ops in a loop.
        hoist_invariants,
        // The other passes leave what they replace.
        remove_dead,
    ];
    passes.iter().fold(kernel, |kernel, pass| checked(pass(&kernel), Stage::Lowered))
}

/// Verifies what a pass made, in debug builds.
fn checked(kernel: Kernel, stage: Stage) -> Kernel {
    if cfg!(debug_assertions)
        && let Err(mistakes) = verify(&kernel, stage)
    {
        panic!("a pass broke the IR: {mistakes}\n{kernel}");
    }
    kernel
}
