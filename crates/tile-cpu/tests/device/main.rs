//! Compares the CPU device, at every SIMD level that this machine has, with a plain interpreter.

mod allocation;
mod chains;
mod elementwise;
mod harness;
mod launch;
mod mma;
mod random;
mod reference;
mod reuse;
mod windows;
