//! The procedural macros of tile-kernel.
