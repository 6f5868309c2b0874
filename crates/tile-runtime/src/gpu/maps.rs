//! Tensor maps. Encoding one takes the driver about as long as a launch, so each thread keeps its latest.

use std::cell::RefCell;
use std::hash::BuildHasher;

use cudarc::driver::sys;
use rustc_hash::FxBuildHasher;
use tile_codegen::MapArguments;

use super::Gpu;
use crate::Error;

const KEPT_MAPS: usize = 256;

/// A `CUtensorMap`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct EncodedMap(pub [u8; 128]);

/// The arguments, and whether a real driver or the simulator encoded them.
type Key = (MapArguments, bool);

thread_local! {
    static KEPT: RefCell<Vec<Option<(Key, EncodedMap)>>> = RefCell::new(vec![None; KEPT_MAPS]);
}

impl Gpu {
    pub fn encode_map(&self, arguments: &MapArguments) -> Result<EncodedMap, Error> {
        let key = (*arguments, self.cuda().is_some());
        KEPT.with_borrow_mut(|kept| {
            match &mut kept[FxBuildHasher.hash_one(key) as usize % KEPT_MAPS] {
                Some((known, map)) if *known == key => Ok(*map),
                place => Ok(place.insert((key, self.check(self.driver.encode_map(arguments))?)).1),
            }
        })
    }
}

/// The `CUtensorMapDataType`, `CUtensorMapSwizzle` and `CUtensorMapL2promotion` for `arguments`.
pub(super) fn enumerations(
    arguments: &MapArguments,
) -> (sys::CUtensorMapDataType, sys::CUtensorMapSwizzle, sys::CUtensorMapL2promotion) {
    use sys::{CUtensorMapDataType as Type, CUtensorMapSwizzle as Swizzle};
    let data_type = match arguments.element_bytes {
        1 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => Type::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => Type::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let swizzle = match arguments.swizzle_bytes {
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        128 => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
    };
    (data_type, swizzle, sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B)
}
