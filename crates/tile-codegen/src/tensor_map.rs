//! The tensor maps that compiled code takes, as formulas that a launch evaluates on the host.

use tile_ir::{BinaryOp, Dtype, ParamId, Scalar};

use crate::SlotSource;

/// The most axes that a tensor map can have.
pub(crate) const MAX_MAP_RANK: usize = 5;

/// A `u64` that is the same throughout a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Formula {
    /// This number.
    Constant(u64),
    /// What a slot with this source would hold.
    Input(SlotSource),
    /// An op on two others.
    Binary(BinaryOp, Box<[Formula; 2]>),
}

impl Formula {
    pub(crate) fn binary(self, op: BinaryOp, other: Formula) -> Formula {
        Formula::Binary(op, Box::new([self, other]))
    }

    fn evaluate(&self, input: &impl Fn(SlotSource) -> u64) -> u64 {
        match self {
            Formula::Constant(value) => *value,
            Formula::Input(source) => input(*source),
            Formula::Binary(op, operands) => {
                let [x, y] = operands
                    .each_ref()
                    .map(|operand| Scalar::from_bits(Dtype::U64, operand.evaluate(input)));
                x.binary(*op, y).bits()
            }
        }
    }
}

/// One axis of a [`TensorMap`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapAxis {
    /// Its extent.
    pub extent: Formula,
    /// Its stride in elements.
    pub stride: Formula,
    /// The lanes that one copy moves.
    pub lanes: usize,
}

/// How to make the value of a [`SlotSource::TensorMap`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The tensor that it is a view of.
    pub tensor: ParamId,
    /// The bytes of an element.
    pub element_bytes: usize,
    /// Elements from the tensor's address to the map's.
    pub offset: Formula,
    /// Its axes, the contiguous one first.
    pub axes: Vec<MapAxis>,
}

/// The arguments of `cuTensorMapEncodeTiled`, innermost axis first. Elements are unsigned integers,
/// every element stride is 1, nothing is interleaved, and what is out of bounds reads as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MapArguments {
    /// The global address.
    pub address: u64,
    /// The bytes of an element: 1, 2, 4 or 8.
    pub element_bytes: usize,
    /// How many entries of each array count.
    pub rank: usize,
    /// The global dimensions.
    pub extents: [u64; MAX_MAP_RANK],
    /// The global strides in bytes. The driver takes all but the first.
    pub strides: [u64; MAX_MAP_RANK],
    /// The box's dimensions.
    pub lanes: [u32; MAX_MAP_RANK],
    /// The width of the swizzle: 32, 64 or 128, or 0 for none.
    pub swizzle_bytes: usize,
}

impl TensorMap {
    /// The map for one launch, whose `input` gives what a slot with each source would hold.
    pub fn arguments(&self, input: impl Fn(SlotSource) -> u64) -> MapArguments {
        /// What the driver asks of addresses and strides.
        const ALIGNMENT: u64 = 16;
        let bytes =
            |elements: &Formula| elements.evaluate(&input).wrapping_mul(self.element_bytes as u64);
        let mut arguments = MapArguments {
            // The driver takes no empty axis and no null address. Code reads nothing through such a map.
            address: input(SlotSource::Address(self.tensor))
                .wrapping_add(bytes(&self.offset))
                .max(ALIGNMENT),
            element_bytes: self.element_bytes,
            rank: self.axes.len(),
            swizzle_bytes: self.axes[0].lanes * self.element_bytes,
            ..MapArguments::default()
        };
        for (index, axis) in self.axes.iter().enumerate() {
            arguments.extents[index] = axis.extent.evaluate(&input).max(1);
            // A stride is zero only on an axis that is never stepped along.
            arguments.strides[index] = bytes(&axis.stride).max(ALIGNMENT);
            arguments.lanes[index] = axis.lanes as u32;
        }
        arguments
    }
}
