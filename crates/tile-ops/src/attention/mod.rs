//! Attention, flash style: the scores are never stored. Keys are taken a tile at a time, under a
//! running softmax, and the backward pass works them out again from each row's log-sum-exp.

mod backward;
mod decode;
mod forward;
mod rows;
mod softmax;
mod tiling;

pub use backward::{Attended, attention_backward};
pub use decode::{Decoding, decode_attention};
pub use forward::{attention, attention_with_log_sums};
use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::segments;

/// The greatest head size. A block holds whole heads.
const MOST_DEPTH: usize = 256;

/// The options of [`attention`] and its backward pass.
#[derive(Clone, Copy, Default)]
pub struct Attention<'a> {
    /// The scores' factor, which is positive. The default is one over the root of the head size.
    pub scale: Option<f64>,
    /// Whether a query sees only the keys up to its own place. The last query is at the last key.
    pub causal: bool,
    /// Sequences of several lengths, which lie end to end in a batch of one.
    pub sequences: Option<Sequences<'a>>,
}

/// Where each sequence starts, and then where the last ends. Neither list may fall.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    /// Among the queries.
    pub query_starts: &'a Tensor<u32, 1>,
    /// Among the keys and values.
    pub key_starts: &'a Tensor<u32, 1>,
}

/// Checked operands' extents, and the options as kernels take them.
struct Plan<'a, T: Float> {
    batch: usize,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    /// Of queries and keys, and of values.
    depths: [usize; 2],
    scale: T::Acc,
    query_starts: Option<&'a Tensor<u32, 1>>,
    key_starts: Option<&'a Tensor<u32, 1>>,
}

impl<'a, T: Float> Plan<'a, T> {
    fn new(op: Op, [q, k, v]: [&Tensor<T, 4>; 3], options: Attention<'a>) -> Result<Self, Error> {
        let ([batch, heads, queries, depth], [_, key_heads, keys, _]) = (q.shape(), k.shape());
        let depths = [depth, v.dim(3)];
        op.shape("k", k, "batch, key heads, keys, depth", [batch, key_heads, keys, depth])?;
        op.shape(
            "v",
            v,
            "batch, key heads, keys, value depth",
            [batch, key_heads, keys, depths[1]],
        )?;
        let scale = checked_scale::<T>(op, [heads, key_heads], depths, options.scale)?;
        if let Some(Sequences { query_starts, key_starts }) = options.sequences {
            op.require(batch == 1, || {
                format!("with `sequences` the batch must be 1, not {batch}")
            })?;
            let count = segments::count(op, "query_starts", query_starts)?;
            op.shape("key_starts", key_starts, "sequences + 1", [count + 1])?;
        }
        let (query_starts, key_starts) =
            options.sequences.map(|it| (it.query_starts, it.key_starts)).unzip();
        Ok(Plan { batch, heads, key_heads, queries, keys, depths, scale, query_starts, key_starts })
    }

    fn check_output(&self, op: Op, name: &str, out: &Tensor<T, 4>) -> Result<(), Error> {
        let shape = [self.batch, self.heads, self.queries, self.depths[1]];
        op.shape(name, out, "batch, heads, queries, value depth", shape)
    }

    fn check_log_sums(&self, op: Op, log_sums: &Tensor<T::Acc, 3>) -> Result<(), Error> {
        let shape = [self.batch, self.heads, self.queries];
        op.shape("log_sums", log_sums, "batch, heads, queries", shape)
    }

    /// The blocks that cover `rows` queries or keys.
    fn blocks(&self, rows: usize, tile: usize) -> usize {
        match self.query_starts {
            Some(starts) => segments::blocks(rows, tile, starts.len() - 1),
            None => rows.div_ceil(tile),
        }
    }
}

/// The scores' factor, once all that every form of attention needs is known to hold.
fn checked_scale<T: Float>(
    op: Op,
    [heads, key_heads]: [usize; 2],
    depths: [usize; 2],
    scale: Option<f64>,
) -> Result<T::Acc, Error> {
    op.require(size_of::<T>() > 1, || "8-bit floats cannot hold the softmax's weights".into())?;
    op.require(heads.is_multiple_of(key_heads), || {
        format!("the {heads} heads of `q` are not a multiple of the {key_heads} heads of `k`")
    })?;
    let depth = depths[0].max(depths[1]);
    op.require(depth <= MOST_DEPTH, || {
        format!("a head has {depth} elements, but may have at most {MOST_DEPTH}")
    })?;
    let asked = scale.unwrap_or_else(|| (depths[0].max(1) as f64).sqrt().recip());
    let scale = T::Acc::from_f64(asked);
    op.require(scale.to_f64() > 0.0 && scale.to_f64().is_finite(), || {
        format!("`scale` is {asked}, but must be positive and finite")
    })?;
    Ok(scale)
}
