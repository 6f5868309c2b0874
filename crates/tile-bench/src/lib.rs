//! Benchmarks of tile-kernel, and the hardware kit.
