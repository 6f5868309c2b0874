//! Dimensions are the batch, the heads of queries and of keys, the length and the head size.

use anyhow::Result;
use tile_kernel::{Float, Tensor, bf16};
use tile_ops::{Attended, Attention, Decoding, Sequences};

use super::operands::Operand;
use super::products::uneven_starts;
use super::{Dims, Inputs, Op, Prepared, prepared};
use crate::bench::Work;
use crate::bench::attention::SCALE;

const PAGE: usize = 16;

const PROMPT: [Dims; 2] = [&[4, 32, 8, 2048, 128], &[2, 2, 1, 72, 64]];
const PROMPTS: &[Dims] = &[&[1, 9, 3, 128, 64], &[2, 8, 2, 1024, 128], &[3, 3, 3, 333, 80]];
const CACHE: [Dims; 2] = [&[16, 32, 8, 4096, 128], &[2, 4, 1, 640, 64]];
const CACHES: &[Dims] = &[&[1, 9, 3, 256, 64], &[4, 32, 8, 1024, 128], &[3, 5, 5, 1008, 80]];

const CAUSAL: Attention = Attention { scale: Some(SCALE as f64), causal: true, sequences: None };

/// The flops of one causal pass.
fn flops(dims: &[usize]) -> usize {
    2 * dims[0] * dims[1] * dims[3] * dims[3] * dims[4]
}

fn cache_bytes(dims: &[usize]) -> Work {
    Work::Bytes(2 * size_of::<bf16>() * dims[0] * dims[2] * dims[3] * dims[4])
}

pub const OPS: &[Op] = &[
    Op {
        name: "attention",
        gpu: (forward::<bf16>, PROMPT),
        cpu: (forward::<f32>, PROMPTS),
        work: |dims| Work::Flops(flops(dims)),
    },
    Op {
        name: "attention_backward",
        gpu: (backward::<bf16>, PROMPT),
        cpu: (backward::<f32>, PROMPTS),
        // By custom this counts five products, to the forward pass's two.
        work: |dims| Work::Flops(flops(dims) * 5 / 2),
    },
    Op {
        name: "attention_sequences",
        gpu: (sequences::<bf16>, [&[8, 32, 8, 1024, 128], PROMPT[1]]),
        cpu: (sequences::<f32>, &[&[8, 9, 3, 32, 64], &[8, 8, 2, 256, 128], PROMPTS[2]]),
        // As if their lengths were equal, which is up to 8% less.
        work: |dims| Work::Flops(flops(dims)),
    },
    Op {
        name: "decode",
        gpu: (decode::<bf16>, [&[1, 32, 8, 32768, 128], CACHE[1]]),
        cpu: (decode::<f32>, CACHES),
        work: cache_bytes,
    },
    Op {
        name: "decode_paged",
        gpu: (paged::<bf16>, CACHE),
        cpu: (paged::<f32>, CACHES),
        work: cache_bytes,
    },
];

fn operands<T: Operand + Float>(
    inputs: &mut Inputs,
    [batch, heads, key_heads, length, depth]: [usize; 5],
) -> Result<[Tensor<T, 4>; 3]> {
    let mut next = |heads| inputs.floats([batch, heads, length, depth]);
    Ok([next(heads)?, next(key_heads)?, next(key_heads)?])
}

fn forward<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [q, k, v] = operands::<T>(inputs, inputs.dims())?;
    prepared(inputs.zeros(q.shape())?, move |out| tile_ops::attention(&q, &k, &v, out, CAUSAL))
}

fn backward<T: Operand + Float<FloatAcc = f32>>(inputs: &mut Inputs) -> Result<Prepared> {
    let [q, k, v] = operands::<T>(inputs, inputs.dims())?;
    let (d_out, mut out) = (inputs.floats(q.shape())?, inputs.zeros(q.shape())?);
    let mut log_sums = inputs.zeros([0, 1, 2].map(|axis| q.dim(axis)))?;
    tile_ops::attention_with_log_sums(&q, &k, &v, &mut out, &mut log_sums, CAUSAL)?;
    let of_cache = (inputs.zeros(k.shape())?, inputs.zeros(v.shape())?);
    prepared((inputs.zeros(q.shape())?, of_cache), move |(d_q, (d_k, d_v))| {
        let attended = Attended { q: &q, k: &k, v: &v, out: &out, log_sums: &log_sums };
        tile_ops::attention_backward(attended, &d_out, d_q, d_k, d_v, CAUSAL)
    })
}

/// The length is the sequences' mean.
fn sequences<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [count, heads, key_heads, length, depth] = inputs.dims();
    let [q, k, v] = operands::<T>(inputs, [1, heads, key_heads, count * length, depth])?;
    let starts = inputs.given([count + 1], &uneven_starts(count, count * length))?;
    prepared(inputs.zeros(q.shape())?, move |out| {
        let sequences = Some(Sequences { query_starts: &starts, key_starts: &starts });
        tile_ops::attention(&q, &k, &v, out, Attention { sequences, ..CAUSAL })
    })
}

fn decode<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [batch, _, _, length, _] = inputs.dims();
    decoding::<T>(inputs, [batch, length], None)
}

fn paged<T: Operand + Float>(inputs: &mut Inputs) -> Result<Prepared> {
    let [batch, _, _, length, _] = inputs.dims();
    let mut order = Vec::from_iter(0..(batch * length / PAGE) as u32);
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    let pages = inputs.given([batch, length / PAGE], &order)?;
    decoding::<T>(inputs, [order.len(), PAGE], Some(pages))
}

/// Every sequence is full, so that PyTorch needs no mask.
fn decoding<T: Operand + Float>(
    inputs: &mut Inputs,
    [layers, page]: [usize; 2],
    pages: Option<Tensor<u32, 2>>,
) -> Result<Prepared> {
    let [batch, heads, key_heads, length, depth] = inputs.dims();
    let (q, cache) =
        (inputs.floats::<T, 3>([batch, heads, depth])?, [layers, key_heads, page, depth]);
    let (k, v) = (inputs.floats(cache)?, inputs.floats(cache)?);
    let lengths = Tensor::from_slice(q.device(), &vec![length as u32; batch], [batch])?;
    prepared(inputs.zeros(q.shape())?, move |out| {
        let options = Decoding { scale: CAUSAL.scale, pages: pages.as_ref(), splits: None };
        tile_ops::decode_attention(&q, &k, &v, &lengths, out, options)
    })
}
