//! Ready kernels, written with the public language of `tile-kernel` alone.
//!
//! Each op is a plain function: inputs first, then outputs, then options. It checks the shapes,
//! chooses tiles for the device, and launches on this thread's queue. None waits for the device or
//! reads from it, so all can be recorded in a graph. `docs/ops.md` is the manual.

mod activation;
mod attention;
mod check;
mod machine;
mod products;
mod segments;

pub use activation::{Activation, activate};
pub use attention::{
    Attended, Attention, Decoding, Sequences, attention, attention_backward,
    attention_with_log_sums, decode_attention,
};
pub use products::{
    Fused, Int4Weights, WeightOf, batched_matmul, fused_matmul, gated_matmul, grouped_matmul,
    int4_matmul, matmul, matvec,
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ops.md")]
struct Manual;
