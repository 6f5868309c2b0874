//! Random inputs for the compiler. Above all these are kernels built straight as IR, which hold
//! every device to the meaning that the reference interpreter gives them.
//!
//! They run on the CPU and the simulator, or on `TILE_DEVICE`. `TILE_FUZZ_SEED` is the first random
//! input's seed, and `TILE_FUZZ_CASES` their number.

#[path = "../spirv/profiles.rs"]
mod profiles;
#[path = "../spirv/skipping.rs"]
mod skipping;

mod approximate;
mod campaign;
mod case;
mod coverage;
mod elementwise;
mod generate;
mod judges;
mod kept;
mod parsers;
mod shrink;
mod views;
