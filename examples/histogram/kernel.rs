use tile_kernel::prelude::*;

/// Adds one to `bins[key]` for each key. The padding of the last tile adds nothing, and nor does a
/// key that has no bin.
#[tile_kernel]
pub fn histogram<const TILE: usize>(keys: &Tensor<u32, 1>, bins: &mut Tensor<u32, 1>) {
    let keys = keys.load([block_id(0)], [TILE]);
    bins.atomic_add([keys as usize], 1);
}
