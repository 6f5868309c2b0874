//! Makes a failing case smaller: first by the choices that generated it, and then by its text.

mod choices;
mod lines;

use crate::case::Case;

/// The text of the simplest case that was found to fail, starting from that of `seed`.
pub fn shrink(seed: u64, fails: impl Fn(&Case) -> bool) -> String {
    lines::shrink(choices::shrink(seed, &fails), &fails)
}
