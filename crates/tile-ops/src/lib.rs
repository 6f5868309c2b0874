//! Ready kernels, written with the public language of `tile-kernel` alone.
//!
//! Each op is a plain function: inputs first, then outputs, then options. It checks the shapes,
//! chooses tiles for the device, and launches on this thread's queue. None waits for the device or
//! reads from it, so all can be recorded in a graph. `docs/ops.md` is the manual.

mod activation;
mod attention;
mod check;
mod cross_entropy;
mod cumsum;
mod dropout;
mod embedding;
mod machine;
mod norm;
mod pointwise;
mod products;
mod reduce;
mod rope;
mod sampling;
mod segments;
mod softmax;
mod strips;
mod transpose;

pub use activation::{Activation, activate};
pub use attention::{
    Attended, Attention, Decoding, Sequences, attention, attention_backward,
    attention_with_log_sums, decode_attention,
};
pub use cross_entropy::{IGNORED, cross_entropy, cross_entropy_backward};
pub use cumsum::cumsum;
pub use dropout::dropout;
pub use embedding::{embedding, embedding_backward};
pub use norm::{
    add_layer_norm, add_layer_norm_backward, add_rms_norm, add_rms_norm_backward, layer_norm,
    layer_norm_backward, rms_norm, rms_norm_backward,
};
pub use pointwise::{activation, activation_backward, glu, glu_backward};
pub use products::{
    Fused, Int4Weights, WeightOf, batched_matmul, fused_matmul, gated_matmul, grouped_matmul,
    int4_matmul, matmul, matvec,
};
pub use reduce::{Reduction, reduce};
pub use rope::{CacheSlots, Pairing, Rope};
pub use sampling::{Sampling, argmax, sample};
pub use softmax::{softmax, softmax_backward};
pub use transpose::transpose;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ops.md")]
struct Manual;
