//! The passes that take a traced kernel to what back ends accept.

mod narrow_floats;
mod rewrite;
mod scalar_elimination;

pub use narrow_floats::widen_narrow_floats;
pub use scalar_elimination::eliminate_scalars;

use crate::{Diagnostics, Kernel, Lowered};

/// Runs every pass on a traced kernel, specialising it to its launch facts.
pub fn lower(kernel: &Kernel) -> Result<Lowered, Diagnostics> {
    Lowered::new(widen_narrow_floats(&eliminate_scalars(kernel)))
}
