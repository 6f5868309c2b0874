//! Every op against plain Rust in `f64`, on the CPU and two simulated GPUs, or on the device that
//! `TILE_DEVICE` names.

mod attention;
mod cases;
mod dropout;
mod fitting;
#[allow(dead_code, unused_imports, reason = "the language's own suite uses the rest")]
#[path = "../../../../tests/device/harness/mod.rs"]
mod harness;
mod lookups;
mod norm;
mod pointwise;
mod products;
mod reference;
mod sampling;
mod softmax;
mod whole;
