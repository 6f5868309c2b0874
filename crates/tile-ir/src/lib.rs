//! The tile IR of tile-kernel and its passes.
