//! Compares the CPU device, at every SIMD level that this machine has, with the reference interpreter.

mod allocation;
mod elementwise;
mod floats;
mod harness;
mod idioms;
mod lanes;
mod launch;
mod mma;
mod random;
mod reuse;
mod sweeps;
mod windows;
