//! Tests of the IR and its passes. Kernels are written in the text form.

mod harness;
mod kernels;
mod padding;
mod random;
mod split;
