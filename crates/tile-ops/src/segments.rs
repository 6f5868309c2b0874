//! Tiles over segments whose lengths only the device knows: experts' rows, or packed sequences.
//!
//! Segment `s` is the rows `starts[s]..starts[s + 1]`, and gets the blocks from
//! `starts[s] / tile + s` on. That leaves each segment enough blocks and at most one to spare, so
//! the host needs only the totals, and a block finds its segment by bisection.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;

/// How many segments `starts` describes.
pub(crate) fn count(op: Op, name: &str, starts: &Tensor<u32, 1>) -> Result<usize, Error> {
    op.require(!starts.is_empty(), || {
        format!("`{name}` is empty, but must hold each segment's start and then the last one's end")
    })?;
    Ok(starts.len() - 1)
}

/// The blocks that cover any `segments` segments of `rows` rows in all.
pub(crate) fn blocks(rows: usize, tile: usize, segments: usize) -> usize {
    if segments == 0 { 0 } else { rows / tile + segments }
}

/// The segment that `block` works on, and which of its tiles. That may be past the segment's end.
#[tile_fn]
pub(crate) fn locate(
    starts: &Tensor<u32, 1>,
    block: usize,
    #[constant] tile: usize,
) -> (usize, usize) {
    let (mut segment, mut candidates) = (0_usize, starts.dim(0) - 1);
    while candidates > 1 {
        let middle = segment + candidates / 2;
        segment = select(first_block(starts, middle, tile) <= block, middle, segment);
        candidates -= candidates / 2;
    }
    // A block before the first segment gets a tile beyond any that there can be.
    let index = block - first_block(starts, segment, tile);
    (segment, index.min(u32::MAX as usize))
}

#[tile_fn]
fn first_block(starts: &Tensor<u32, 1>, segment: usize, #[constant] tile: usize) -> usize {
    starts.gather([segment]) as usize / tile + segment
}

/// The first row of `segment`, and the row after its last.
#[tile_fn]
pub(crate) fn bounds(starts: &Tensor<u32, 1>, segment: usize) -> (usize, usize) {
    (starts.gather([segment]) as usize, starts.gather([segment + 1]) as usize)
}
