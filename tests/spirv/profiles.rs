//! Made-up Vulkan devices, with few features and with all.

use tile_codegen::{DeviceFeature, MatrixShape, VulkanProfile};
use tile_ir::Dtype;

pub const SUBGROUP_SIZES: [usize; 6] = [4, 8, 16, 32, 64, 128];

/// A device with every feature, and cooperative matrices of this many rows and columns.
pub fn rich(subgroup_size: usize, extent: usize) -> VulkanProfile {
    let shape =
        |(operand, sum, depth)| MatrixShape { rows: extent, columns: extent, depth, operand, sum };
    let types = [(Dtype::F16, Dtype::F32, extent), (Dtype::I8, Dtype::I32, 2 * extent)];
    VulkanProfile {
        subgroup_size,
        features: DeviceFeature::ALL.iter().copied().collect(),
        matrices: types.map(shape).into(),
        ..VulkanProfile::default()
    }
}

/// `profile` less these features.
pub fn without(profile: VulkanProfile, lacked: &[DeviceFeature]) -> VulkanProfile {
    let features = profile.features.iter().filter(|feature| !lacked.contains(feature)).collect();
    VulkanProfile { features, ..profile }
}

/// A device for which all that can be emulated must be.
pub fn poor(subgroup_size: usize) -> VulkanProfile {
    let small = VulkanProfile {
        subgroup_size,
        push_constant_bytes: 16,
        mishandles_64_bits: true,
        ignores_guards: true,
        ..VulkanProfile::default()
    };
    without(small, &[DeviceFeature::Storage8, DeviceFeature::Storage16])
}
