//! What is known of integers before a kernel runs: bounds and a divisor.
//!
//! A launch supplies [`LaunchFacts`] about the arguments, and [`analyse`] carries them to every value.

mod integer;
mod lanes;
mod pairs;

pub use integer::IntFacts;
pub use lanes::{AxisFacts, analyse_lanes};
pub use pairs::{TensorAxis, paired_axes};

use crate::{Dtype, Kernel, Op, OpKind, RegionId, Scalar, ValueMap};

/// What holds for a tensor argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorFacts {
    /// A power of two that divides its address in bytes.
    pub alignment: usize,
    /// Its extent along each axis.
    pub extents: Vec<IntFacts>,
    /// Its stride along each axis, in elements.
    pub strides: Vec<IntFacts>,
    /// For each axis, perhaps an earlier one with the same extent: see [`paired_axes`].
    pub equal_extents: Vec<Option<TensorAxis>>,
    /// Whether it is the next field after the parameter before it: of the same type, with the same
    /// strides, and one element further on.
    pub is_next_field: bool,
}

impl TensorFacts {
    /// What holds for every tensor.
    pub fn unknown(dtype: Dtype, rank: usize) -> TensorFacts {
        TensorFacts {
            alignment: dtype.size(),
            extents: vec![IntFacts::between(0, i64::MAX.into()); rank],
            strides: vec![IntFacts::of_type(Dtype::I64); rank],
            equal_extents: vec![None; rank],
            is_next_field: false,
        }
    }
}

/// What holds for every launch that a variant of a kernel serves. The default holds for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchFacts {
    /// An entry for each parameter; a scalar's has no axes.
    pub tensors: Vec<TensorFacts>,
    /// The grid's extent along each axis. An empty grid is never launched.
    pub grid: [IntFacts; 3],
    /// The number of blocks in the grid.
    pub blocks: IntFacts,
}

impl Default for LaunchFacts {
    fn default() -> LaunchFacts {
        let any = IntFacts::between(1, u64::MAX.into());
        LaunchFacts { tensors: Vec::new(), grid: [any; 3], blocks: any }
    }
}

impl LaunchFacts {
    /// The first axis that is known to have the extent of `axis`.
    pub fn first_equal(&self, mut axis: TensorAxis) -> TensorAxis {
        while let Some(earlier) = self.tensors[axis.0.index()].equal_extents[axis.1]
            && earlier < axis
        {
            axis = earlier;
        }
        axis
    }
}

/// What holds in every lane of each integer or `bool` value. Entries for floats mean nothing.
pub fn analyse(kernel: &Kernel) -> ValueMap<IntFacts> {
    let mut facts = kernel.value_map(IntFacts::exactly(0));
    analyse_region(kernel, Kernel::BODY, &mut facts);
    facts
}

fn analyse_region(kernel: &Kernel, region: RegionId, facts: &mut ValueMap<IntFacts>) {
    for op in kernel.ops(region) {
        for &inner in &op.regions {
            for &param in &kernel[inner].params {
                facts[param] = IntFacts::of_type(kernel.dtype(param));
            }
            if op.kind == OpKind::For {
                facts[kernel[inner].params[0]] =
                    IntFacts::counter(facts[op.operands[0]], facts[op.operands[1]]);
            }
            analyse_region(kernel, inner, facts);
        }
        for index in 0..op.results.len() {
            facts[op.results[index]] = of_result(kernel, op, index, |value| facts[value]);
        }
    }
}

/// What holds for result `index` of `op`, given what holds for the values before and within it.
pub fn of_result(
    kernel: &Kernel,
    op: &Op,
    index: usize,
    known: impl Fn(crate::Value) -> IntFacts,
) -> IntFacts {
    let dtype = kernel.dtype(op.results[index]);
    let operand = |index: usize| known(op.operands[index]);
    let launch = &kernel.facts;
    match op.kind {
        _ if dtype.is_float() => IntFacts::of_type(dtype),
        OpKind::Constant(scalar) => IntFacts::exactly(scalar.to_int()),
        OpKind::Extent(tensor, axis) => launch.tensors[tensor.index()].extents[axis],
        OpKind::Stride(tensor, axis) => launch.tensors[tensor.index()].strides[axis],
        OpKind::NumBlocks(axis) => launch.grid[axis],
        OpKind::BlockId(axis) => IntFacts::between(0, launch.grid[axis].max() - 1),
        OpKind::Iota(lanes) => IntFacts::between(0, lanes as i128 - 1),
        OpKind::LanesBelow(lanes) => IntFacts::between(
            (operand(0).min() >= lanes as i128).into(),
            (operand(0).max() > 0).into(),
        ),
        OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) => operand(0),
        OpKind::Slice(lanes)
            if lanes.within(kernel.shape(op.operands[0])[lanes.axis]).len() == lanes.len =>
        {
            operand(0)
        }
        OpKind::Slice(_) | OpKind::Take => operand(0).union(IntFacts::exactly(0)),
        OpKind::Sort(_) => operand(index),
        OpKind::Histogram(_) => {
            IntFacts::between(0, kernel.shape(op.operands[0]).elements() as i128)
        }
        OpKind::Table(table) => (kernel[table].bits.iter())
            .map(|&bits| IntFacts::exactly(Scalar::from_bits(dtype, bits).to_int()))
            .reduce(IntFacts::union)
            .expect("a table is not empty"),
        OpKind::If => {
            let arm = |arm: usize| known(kernel[op.regions[arm]].yields[index]);
            arm(0).union(arm(1))
        }
        kind if kind.is_elementwise() => {
            IntFacts::elementwise(kind, kernel.dtype(op.operands[0]), dtype, operand)
        }
        _ => IntFacts::of_type(dtype),
    }
}
