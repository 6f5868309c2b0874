//! The simulator, driven through its public API with small kernels.

mod arithmetic;
mod atomics;
mod bulk;
mod clusters;
mod conversions;
mod counters;
mod driver;
mod harness;
mod loading;
mod mbarriers;
mod races;
#[cfg(feature = "cli")]
mod replay;
mod violations;
mod warpgroups;
mod warps;
