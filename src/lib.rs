//! A tile-based GPU kernel language for Rust.
