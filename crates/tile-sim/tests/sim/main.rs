//! The simulator, driven through its public API with small kernels.

mod arithmetic;
mod atomics;
mod conversions;
mod counters;
mod driver;
mod harness;
mod loading;
mod races;
#[cfg(feature = "cli")]
mod replay;
mod violations;
mod warps;
