//! Tensor maps: what the driver checks when it encodes one, and where each part of a box lies.

use bytemuck::{Pod, Zeroable};

use crate::memory::GRANULE;

const MAX_RANK: usize = 5;
/// Tells a map from other bytes.
const MAGIC: u32 = 0x7e45_03a9;

/// The arguments of `cuTensorMapEncodeTiled`. Dimensions are innermost first, the rank is the
/// length of `global_dim`, and enumerations have the values of `cuda.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TiledMap<'a> {
    /// A `CUtensorMapDataType`, from `UINT8` (0) to `BFLOAT16` (9).
    pub data_type: u32,
    /// Where the tensor starts.
    pub global_address: u64,
    /// The tensor's extents.
    pub global_dim: &'a [u64],
    /// In bytes, for every dimension but the innermost.
    pub global_strides: &'a [u64],
    /// The extents that one copy spans.
    pub box_dim: &'a [u32],
    /// The step between the elements of a copy.
    pub element_strides: &'a [u32],
    /// A `CUtensorMapInterleave`. Only none (0) is simulated.
    pub interleave: u32,
    /// A `CUtensorMapSwizzle`: none (0), or 32, 64 or 128 bytes (1 to 3).
    pub swizzle: u32,
    /// A `CUtensorMapL2promotion`, from 0 to 3.
    pub l2_promotion: u32,
    /// A `CUtensorMapFloatOOBfill`: zeros (0) or NaNs (1).
    pub oob_fill: u32,
}

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

impl TiledMap<'_> {
    pub(crate) fn encode(&self) -> Result<[u8; 128], String> {
        let TiledMap { data_type, interleave, swizzle, l2_promotion, oob_fill, .. } = *self;
        let element = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2].get(data_type as usize).copied();
        let element: u32 = element.ok_or(format!("data type {data_type} is not simulated"))?;
        require!(interleave == 0, "interleave {interleave} is not simulated");
        require!(swizzle <= 3, "swizzle {swizzle} is not simulated");
        require!(l2_promotion <= 3, "there is no L2 promotion {l2_promotion}");
        require!(oob_fill <= u32::from(data_type >= 6), "fill {oob_fill} does not suit the type");
        self.check_shape()?;
        let (row, span) = (self.box_dim[0] * element, 16 << swizzle);
        require!(row.is_multiple_of(16), "a box's row of {row} bytes is not a multiple of 16");
        require!(swizzle == 0 || row <= span, "a box's row of {row} bytes exceeds the swizzle");
        require!(swizzle == 0 || row == span, "rows narrower than the swizzle are not simulated");
        let mut map = Map { magic: MAGIC, address: self.global_address, ..Map::zeroed() };
        [map.rank, map.swizzle, map.nan_fill] =
            [self.global_dim.len() as u8, swizzle as u8, oob_fill as u8];
        map.strides[0] = element.into();
        map.strides[1..][..self.global_strides.len()].copy_from_slice(self.global_strides);
        for (axis, &extent) in self.global_dim.iter().enumerate() {
            let step = if axis == 0 { 1 } else { self.element_strides[axis] };
            map.extents[axis] = extent;
            map.steps[axis] = step as u8;
            map.sides[axis] = self.box_dim[axis].div_ceil(step);
        }
        Ok(bytemuck::cast(map))
    }

    fn check_shape(&self) -> Result<(), String> {
        let TiledMap {
            global_address, global_dim, global_strides, box_dim, element_strides, ..
        } = *self;
        let rank = global_dim.len();
        require!((1..=MAX_RANK).contains(&rank), "rank {rank} is not between 1 and {MAX_RANK}");
        let lengths = [global_strides.len() + 1, box_dim.len(), element_strides.len()];
        require!(lengths == [rank; 3], "the strides and the box do not all suit rank {rank}");
        require!(
            global_address.is_multiple_of(16),
            "{global_address:#x} is not aligned to 16 bytes"
        );
        for extent in global_dim {
            require!((1..=1 << 32).contains(extent), "extent {extent} is not between 1 and 2^32");
        }
        for &stride in global_strides {
            require!(
                stride % 16 == 0 && stride < 1 << 40,
                "stride {stride} is not a multiple of 16 below 2^40"
            );
        }
        for (side, step) in box_dim.iter().zip(element_strides) {
            require!((1..=256).contains(side), "box side {side} is not between 1 and 256");
            require!((1..=8).contains(step), "element stride {step} is not between 1 and 8");
        }
        Ok(())
    }
}

/// The 128 bytes, in a layout of the simulator's own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Map {
    address: u64,
    extents: [u64; MAX_RANK],
    /// In bytes. The first is the size of an element.
    strides: [u64; MAX_RANK],
    /// The elements that a copy moves along each axis.
    sides: [u32; MAX_RANK],
    magic: u32,
    steps: [u8; MAX_RANK],
    rank: u8,
    swizzle: u8,
    nan_fill: u8,
    unused: [u8; 8],
}

/// One granule of a box.
pub(crate) struct Piece {
    /// Its place in the box, before any swizzle.
    pub offset: u64,
    pub address: u64,
    /// How many of its bytes lie within the tensor.
    pub bytes: usize,
}

impl Map {
    /// `None` unless `encode` could have given these bytes.
    pub fn decode(bytes: &[u8]) -> Option<Map> {
        let map: Map = bytemuck::try_pod_read_unaligned(bytes).ok()?;
        let sides = map.sides.get(..map.rank())?;
        let sound = sides.iter().all(|side| (1..=256).contains(side))
            && [1, 2, 4, 8].contains(&map.strides[0])
            && map.row_bytes().is_multiple_of(16)
            && map.swizzle <= 3;
        (map.magic == MAGIC && sound).then_some(map)
    }

    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    pub fn element_bytes(&self) -> u64 {
        self.strides[0]
    }

    /// The span within which granules are permuted. 16 bytes is no swizzle.
    pub fn swizzle_bytes(&self) -> u64 {
        16 << self.swizzle
    }

    /// What a load gives outside the tensor. The NaN is one in every float type.
    pub fn fill(&self) -> u128 {
        if self.nan_fill == 0 { 0 } else { u128::MAX / 0xffff * 0x7ff7 }
    }

    fn row_bytes(&self) -> u64 {
        u64::from(self.sides[0]) * self.element_bytes()
    }

    pub fn box_bytes(&self) -> u64 {
        self.sides[1..self.rank()]
            .iter()
            .fold(self.row_bytes(), |bytes, &side| bytes * u64::from(side))
    }

    /// The granules of the box that starts at `corner`, whose rows start on granules.
    pub fn pieces(&self, corner: &[i32]) -> impl Iterator<Item = Piece> {
        (0..self.box_bytes()).step_by(GRANULE).map(move |offset| {
            let (mut rest, mut address, mut bytes) =
                (offset / self.element_bytes(), self.address, 0);
            for (axis, &start) in corner.iter().enumerate() {
                let side = u64::from(self.sides[axis]);
                let index =
                    (rest % side * u64::from(self.steps[axis])).wrapping_add_signed(start.into());
                let left = self.extents[axis].saturating_sub(index);
                bytes = match axis {
                    0 => left.saturating_mul(self.element_bytes()).min(GRANULE as u64) as usize,
                    _ if left == 0 => 0,
                    _ => bytes,
                };
                address = address.wrapping_add(index.wrapping_mul(self.strides[axis]));
                rest /= side;
            }
            Piece { offset, address, bytes }
        })
    }
}

/// Where a swizzle over `span` bytes puts a shared address. Each 128-byte line permutes its
/// granules by the line's number.
pub(crate) fn swizzle(address: u64, span: u64) -> u64 {
    address ^ (address >> 3 & (span - GRANULE as u64))
}
