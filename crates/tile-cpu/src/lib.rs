//! Runs tile IR on the CPU, with SIMD and threads.
