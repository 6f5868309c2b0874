//! Ready kernels, written with the public language of `tile-kernel` alone.
//!
//! Each op is a plain function: inputs first, then outputs, then options. It checks the shapes,
//! chooses tiles for the device, and launches on this thread's queue. None waits for the device or
//! reads from it, so all can be recorded in a graph. `docs/ops.md` is the manual.

mod check;
mod machine;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ops.md")]
struct Manual;
