//! One new token of each sequence against its cache of keys and values.
//!
//! The queries that share a head of the cache make the rows of one tile, so the cache is read once.
//! To keep the device busy its length is split among blocks, and a second kernel merges their
//! means. Lengths and pages are read on the device, so one graph serves every token.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use super::checked_scale;
use super::softmax::{Softmax, in_base_2};
use super::tiling::{self, Tiling};
use crate::check::Op;

/// The options of [`decode_attention`].
#[derive(Clone, Copy, Default)]
pub struct Decoding<'a> {
    /// As [`Attention::scale`](crate::Attention::scale).
    pub scale: Option<f64>,
    /// `[batch, most pages]`: each sequence's pages in order. With it, `k` and `v` are
    /// `[pages, key heads, page size, depth]`.
    pub pages: Option<&'a Tensor<u32, 2>>,
    /// The parts to split each sequence into, if not as many as keep the device busy.
    pub splits: Option<usize>,
}

/// Attention of `q`, which is `[batch, heads, depth]`, to the first `lengths[b]` keys of each
/// sequence. `k` and `v` are `[batch, key heads, capacity, depth]`, or are [paged](Decoding::pages).
///
/// A length is cut to the capacity. What the cache holds beyond it does not matter, and a page
/// that does not exist has no keys.
pub fn decode_attention<T: Float>(
    q: &Tensor<T, 3>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    lengths: &Tensor<u32, 1>,
    out: &mut impl TensorMut<T, 3>,
    options: Decoding<'_>,
) -> Result<(), Error> {
    let (op, Decoding { scale, pages, splits }) = (Op("decode_attention"), options);
    let ([batch, heads, depth], [layers, key_heads, page, _]) = (q.shape(), k.shape());
    let (layers, value_depth) = (if pages.is_some() { layers } else { batch }, v.dim(3));
    let axes = "batch or pages, key heads, keys, depth";
    op.shape("k", k, axes, [layers, key_heads, page, depth])?;
    op.shape("v", v, axes, [layers, key_heads, page, value_depth])?;
    op.shape("lengths", lengths, "batch", [batch])?;
    pages.map_or(Ok(()), |it| op.shape("pages", it, "batch, most pages", [batch, it.dim(1)]))?;
    op.shape("out", out.as_tensor(), "batch, heads, value depth", [batch, heads, value_depth])?;
    op.require(splits != Some(0), || "`splits` is 0, but must be at least 1".into())?;
    let scale = checked_scale::<T>(op, [heads, key_heads], [depth, value_depth], scale)?;
    if out.as_tensor().is_empty() {
        return Ok(());
    }

    let (group, device) = (heads / key_heads, q.device());
    let tiles = tiling::decode::<T>(device, group, page, [depth, value_depth]);
    let steps = pages.map_or(1, |it| it.dim(1)) * page.div_ceil(tiles.keys);
    let blocks = [key_heads * group.div_ceil(tiles.queries), batch];
    let splits = splits.unwrap_or_else(|| tiling::splits(device, blocks[0] * batch, steps));
    let splits = splits.min(steps).clamp(1, tiling::MOST_SPLITS);
    let (q, grid) = (q.reshape([batch, key_heads, group, depth])?, [blocks[0], batch, splits]);
    let parts = [splits, batch, key_heads, group, value_depth];
    if splits == 1 {
        let mut out = out.view_mut().reshape(parts)?;
        return launch!(attend(&q, k, v, lengths, pages, &mut out, None, scale, tiles), grid);
    }
    let mut means = Tensor::<T::Acc, 5>::scratch(device, parts)?;
    let mut log_sums = Tensor::scratch(device, [splits, batch, key_heads, group])?;
    launch!(attend(&q, k, v, lengths, pages, &mut means, Some(&mut log_sums), scale, tiles), grid)?;
    merge_parts(&means, &log_sums, out.view_mut(), tiles)
}

fn merge_parts<T: Float>(
    means: &Tensor<T::Acc, 5>,
    log_sums: &Tensor<T::Acc, 4>,
    mut out: ViewMut<'_, T, 3>,
    tiles: Tiling,
) -> Result<(), Error> {
    let (splits, [batch, heads, depth]) = (means.dim(0), out.shape());
    let means = means.reshape([splits, batch, heads, depth])?;
    let log_sums = log_sums.reshape([splits, batch, heads, 1])?;
    let tile = [splits.next_power_of_two(), 1, 1, tiles.value_depth];
    launch!(merge(&means, &log_sums, &mut out, tile), grid = [heads, batch])
}

/// Each block takes one part of one sequence. A cache with no `pages` has one page for each.
#[tile_kernel]
fn attend<T: Float, O: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    lengths: &Tensor<u32, 1>,
    pages: Option<&Tensor<u32, 2>>,
    means: &mut Tensor<O, 5>,
    log_sums: Option<&mut Tensor<T::Acc, 4>>,
    scale: T::Acc,
    #[constant] tiles: Tiling,
) {
    let Tiling { queries: rows, keys: columns, depth, value_depth } = tiles;
    let (head, i) = (block_id(0) % q.dim(1), block_id(0) / q.dim(1));
    let (sequence, part, parts) = (block_id(1), block_id(2), num_blocks(2));
    let (page_size, length) = (k.dim(2), lengths.gather([sequence]) as usize);
    let per_page = page_size.div_ceil(columns);
    let (length, steps) = match pages {
        Some(pages) => {
            let length = length.min(pages.dim(1) * page_size);
            (length, length / page_size * per_page + (length % page_size).div_ceil(columns))
        }
        None => (length, length.min(page_size).div_ceil(columns)),
    };
    let queries = q.index_axis(0, sequence).index_axis(0, head).load([i, 0], [rows, depth]);
    let (k, v) = (k.index_axis(1, head), v.index_axis(1, head));

    let mut softmax = Softmax::<T::Acc>::new(rows, value_depth);
    for step in steps * part / parts..steps * (part + 1) / parts {
        let (page, j, filled) = match pages {
            Some(pages) => {
                let page = pages.gather([sequence, step / per_page]) as usize;
                (page, step % per_page, length - step / per_page * page_size)
            }
            None => (sequence, step, length),
        };
        let keys = k.index_axis(0, page).slice([..filled, ..]).load([j, 0], [columns, depth]);
        let values =
            v.index_axis(0, page).slice([..filled, ..]).load([j, 0], [columns, value_depth]);
        softmax.add(mma(queries, keys.transpose(), T::Acc::ZERO), in_base_2(scale), values);
    }
    let mean = softmax.mean().cast::<O>().reshape([1, 1, 1, rows, value_depth]);
    means.store([part, sequence, head, i, 0], mean);
    if let Some(log_sums) = log_sums {
        log_sums.store([part, sequence, head, i], softmax.log_sum().reshape([1, 1, 1, rows]));
    }
}

/// The mean of the parts' means, each weighted by its share of the softmax.
#[tile_kernel]
fn merge<T: Float>(
    means: &Tensor<T::Acc, 4>,
    log_sums: &Tensor<T::Acc, 4>,
    out: &mut Tensor<T, 3>,
    #[constant] tile: [usize; 4],
) {
    let index = [scalar(0_usize), block_id(1), block_id(0), scalar(0_usize)];
    let log_sum = log_sums.load(index, [tile[0], 1, 1, 1]);
    let weights = (log_sum - log_sum.max_axis(0).max(T::Acc::MIN)).exp_approx();
    let (total, sum) = (weights.sum_axis(0), (means.load(index, tile) * weights).sum_axis(0));
    let mean = select(total == 0.0, 0.0, sum / total);
    out.store([block_id(1), block_id(0), 0], mean.index_axis(0, 0).cast::<T>());
}
