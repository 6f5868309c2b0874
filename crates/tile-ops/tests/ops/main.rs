//! Every op against plain Rust in `f64`, on the CPU and two simulated GPUs, or on the device that
//! `TILE_DEVICE` names.

mod attention;
#[allow(dead_code, unused_imports, reason = "the language's own suite uses the rest")]
#[path = "../../../../tests/device/harness/mod.rs"]
mod harness;
mod products;
mod reference;
