//! Tests of the IR and its passes. Kernels are written in the text form.

mod checks;
mod facts;
mod harness;
mod kernels;
mod lanes;
mod maps;
mod padding;
mod products;
mod propagate;
mod random;
mod scalar;
mod simplify;
mod snapshots;
mod split;
mod text;
