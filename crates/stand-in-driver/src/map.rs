//! Tensor maps.

use tile_sim::TiledMap;

use crate::state::{in_context, list, put, require};
use crate::status::{INVALID_VALUE, Status};

#[unsafe(no_mangle)]
unsafe extern "C" fn cuTensorMapEncodeTiled(
    output: *mut [u8; 128],
    data_type: u32,
    rank: u32,
    global_address: u64,
    extents: *const u64,
    strides: *const u64,
    lanes: *const u32,
    steps: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    oob_fill: u32,
) -> Status {
    in_context(|driver, context| {
        require((1..=5).contains(&rank) && output.addr().is_multiple_of(64))?;
        let rank = rank as usize;
        // SAFETY: the caller gives an item for each axis, but no stride for the first.
        let (global_dim, global_strides, box_dim, element_strides) = unsafe {
            (list(extents, rank)?, list(strides, rank - 1)?, list(lanes, rank)?, list(steps, rank)?)
        };
        let map = TiledMap {
            data_type,
            global_address,
            global_dim,
            global_strides,
            box_dim,
            element_strides,
            interleave,
            swizzle,
            l2_promotion,
            oob_fill,
        };
        let encoded = driver.contexts[context].gpu.encode_tiled(&map).map_err(|_| INVALID_VALUE)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, encoded) }
    })
}
