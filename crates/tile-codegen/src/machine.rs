//! What differs between the machines of one target: a [`VulkanProfile`], boiled down.

use tile_ir::{Diagnostic, Dtype, Mistake, Span};

use crate::layout::{LANE_BITS, bits_for};
use crate::{DeviceFeature, DeviceFeatures, MatrixShape, Target, VulkanProfile};

/// The types that cooperative matrices multiply, each with the type that `mma` sums it in.
const MATRIX_TYPES: [(Dtype, Dtype); 4] = [
    (Dtype::F16, Dtype::F32),
    (Dtype::F32, Dtype::F32),
    (Dtype::I8, Dtype::I32),
    (Dtype::U8, Dtype::U32),
];

const MAX_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    /// The low bits of a thread id that number the lanes which can shuffle among themselves.
    pub lane_bits: usize,
    /// A power of two.
    pub max_threads: usize,
    pub shared_bytes: usize,
    pub push_constant_bytes: usize,
    pub features: DeviceFeatures,
    fuses_multiply_add: bool,
    pub mishandles_64_bits: bool,
    pub ignores_guards: bool,
    /// The largest cooperative matrices for each of [`MATRIX_TYPES`].
    matrices: [Option<MatrixShape>; MATRIX_TYPES.len()],
}

impl Machine {
    pub fn of_target(target: Target) -> Machine {
        let portable = Machine::of_profile(&VulkanProfile::default());
        let (shared_bytes, fuses_multiply_add) = (target.shared_memory(), target != Target::SpirV);
        Machine { lane_bits: LANE_BITS, shared_bytes, fuses_multiply_add, ..portable }
    }

    pub fn checked(profile: &VulkanProfile) -> Result<Machine, Box<Diagnostic>> {
        let (lanes, threads) = (profile.subgroup_size, profile.max_threads);
        if lanes.is_power_of_two()
            && (4..=128).contains(&lanes)
            && threads >= lanes.max(1 << LANE_BITS)
        {
            return Ok(Machine::of_profile(profile));
        }
        let message = format!(
            "the device has subgroups of {lanes} and blocks of {threads} threads, but a subgroup \
             must be a power of two from 4 to 128 and a block hold one, and at least 32 threads"
        );
        Err(Diagnostic::new(Mistake::Limit, Span::UNKNOWN, message).into())
    }

    fn of_profile(profile: &VulkanProfile) -> Machine {
        let largest = |(operand, sum): (Dtype, Dtype)| {
            let element = match operand.size() {
                1 => DeviceFeature::Int8,
                2 => DeviceFeature::Float16,
                _ => DeviceFeature::CooperativeMatrix,
            };
            let has = |feature| profile.features.contains(feature);
            let is_usable = |shape: &&MatrixShape| {
                let fits = |extent: usize| extent.is_power_of_two() && (4..=64).contains(&extent);
                (shape.operand, shape.sum) == (operand, sum)
                    && [shape.rows, shape.columns, shape.depth].into_iter().all(fits)
                    && has(DeviceFeature::CooperativeMatrix)
                    && has(element)
            };
            let usable = profile.matrices.iter().filter(is_usable);
            usable.max_by_key(|shape| shape.rows * shape.columns * shape.depth).copied()
        };
        Machine {
            lane_bits: bits_for(profile.subgroup_size),
            max_threads: 1 << profile.max_threads.min(MAX_THREADS).ilog2(),
            shared_bytes: profile.shared_bytes,
            push_constant_bytes: profile.push_constant_bytes,
            features: profile.features,
            fuses_multiply_add: profile.fuses_multiply_add,
            mishandles_64_bits: profile.mishandles_64_bits,
            ignores_guards: profile.ignores_guards,
            matrices: MATRIX_TYPES.map(largest),
        }
    }

    pub fn has(&self, feature: DeviceFeature) -> bool {
        self.features.contains(feature)
    }

    /// Whether one instruction is a multiply-add of `dtype` that rounds once.
    pub fn fuses(&self, dtype: Dtype) -> bool {
        let feature = if dtype == Dtype::F64 { DeviceFeature::Fma64 } else { DeviceFeature::Fma32 };
        self.fuses_multiply_add || self.has(feature)
    }

    /// The cooperative matrices that multiply `operand`.
    pub fn matrices(&self, operand: Dtype) -> Option<MatrixShape> {
        self.matrices.into_iter().flatten().find(|shape| shape.operand == operand)
    }
}
