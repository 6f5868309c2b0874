//! Which queries and keys a block works on: the rows of one sequence, in one head.

use tile_kernel::prelude::*;

use crate::segments::{bounds, locate};

/// The rows `start..end` of one head of one item of the batch.
#[derive(Clone, Copy, RunTime)]
pub(super) struct Rows {
    batch: Tile<usize>,
    head: Tile<usize>,
    start: Tile<usize>,
    end: Tile<usize>,
}

/// The sequence that `block` works on, and which of its tiles.
#[tile_fn]
pub(super) fn place(
    starts: Option<&Tensor<u32, 1>>,
    block: usize,
    #[constant] tile: usize,
) -> (usize, usize) {
    match starts {
        Some(starts) => locate(starts, block, tile),
        None => (scalar(0_usize), block),
    }
}

impl Rows {
    /// Those of `sequence` in `x`, or all if there are no `starts`. Grid axis 2 is the batch.
    #[tile_fn]
    pub fn of<T: Float>(
        x: &Tensor<T, 4>,
        head: usize,
        starts: Option<&Tensor<u32, 1>>,
        sequence: usize,
    ) -> Rows {
        let (start, end) = match starts {
            Some(starts) => {
                let (start, end) = bounds(starts, sequence);
                (start.min(end).min(x.dim(2)), end.min(x.dim(2)))
            }
            None => (scalar(0_usize), x.dim(2)),
        };
        Rows { batch: block_id(2), head, start, end }
    }

    #[tile_fn]
    pub fn in_head(self, head: usize) -> Rows {
        Rows { batch: self.batch, head, start: self.start, end: self.end }
    }

    #[tile_fn]
    pub fn count(self) -> usize {
        self.end - self.start
    }

    #[tile_fn]
    pub fn load<T: Float>(
        self,
        x: &Tensor<T, 4>,
        index: usize,
        #[constant] shape: [usize; 2],
    ) -> Tile<T> {
        let head = x.index_axis(0, self.batch).index_axis(0, self.head);
        head.slice([self.start..self.end, ..]).load([index, 0], shape)
    }

    #[tile_fn]
    pub fn store<T: Float>(self, x: &mut Tensor<T, 4>, index: usize, tile: Tile<T>) {
        let head = x.index_axis_mut(0, self.batch).index_axis_mut(0, self.head);
        head.slice_mut([self.start..self.end, ..]).store([index, 0], tile);
    }

    /// From a tensor with one number for each row.
    #[tile_fn]
    pub fn load_line<S: Float>(
        self,
        x: &Tensor<S, 3>,
        index: usize,
        #[constant] len: usize,
    ) -> Tile<S> {
        let head = x.index_axis(0, self.batch).index_axis(0, self.head);
        head.slice([self.start..self.end]).load([index], [len])
    }

    #[tile_fn]
    pub fn store_line<S: Float>(self, x: &mut Tensor<S, 3>, index: usize, column: Tile<S>) {
        let head = x.index_axis_mut(0, self.batch).index_axis_mut(0, self.head);
        head.slice_mut([self.start..self.end]).store([index], column.reshape([column.shape()[0]]));
    }
}

/// Under a causal mask, which of the keys at `key` each of the queries at `query` sees.
#[tile_fn]
pub(super) fn is_seen(
    queries: Rows,
    query: Tile<usize>,
    keys: Rows,
    key: Tile<usize>,
) -> Tile<bool> {
    key + queries.count() <= query + keys.count()
}

/// How many of the `keys` are seen by the `queries` before `end`.
#[tile_fn]
pub(super) fn keys_seen(queries: Rows, end: usize, keys: Rows, #[constant] causal: bool) -> usize {
    let all = keys.count();
    if causal { (end + all).saturating_sub(queries.count()).min(all) } else { all }
}

/// The rows of the queries in this block's head, which tile of them it takes, and their keys.
/// Later queries see more keys under a causal mask, so they start first.
#[tile_fn]
pub(super) fn block_of_queries<T: Float>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    query_starts: Option<&Tensor<u32, 1>>,
    key_starts: Option<&Tensor<u32, 1>>,
    #[constant] tile: usize,
    #[constant] causal: bool,
) -> (Rows, usize, Rows) {
    let block = if causal { num_blocks(0) - 1 - block_id(0) } else { block_id(0) };
    let ((sequence, index), head) = (place(query_starts, block, tile), block_id(1));
    let keys = Rows::of(k, head / (q.dim(1) / k.dim(1)), key_starts, sequence);
    (Rows::of(q, head, query_starts, sequence), index, keys)
}
