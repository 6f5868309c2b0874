//! Vulkan's feature structures, and where each feature that we use lies in them.
//!
//! One table serves both to read what a device has and to ask for it, so a profile promises no
//! feature that its device was not created with.

use std::ffi::{CStr, c_void};

use ash::{ext, khr, vk};
use tile_codegen::{DeviceFeature, DeviceFeatures};

const SHADER_FMA: &CStr = c"VK_KHR_shader_fma";

/// `VkPhysicalDeviceShaderFmaFeaturesKHR`, which is newer than ash.
#[repr(C)]
struct FmaFeatures {
    s_type: vk::StructureType,
    p_next: *mut c_void,
    _float16: vk::Bool32,
    float32: vk::Bool32,
    float64: vk::Bool32,
}

impl Default for FmaFeatures {
    fn default() -> FmaFeatures {
        let (s_type, p_next) = (vk::StructureType::from_raw(1_000_579_000), std::ptr::null_mut());
        FmaFeatures { s_type, p_next, _float16: 0, float32: 0, float64: 0 }
    }
}

// SAFETY: it starts as every chained structure does, and the specification lets it extend this one.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for FmaFeatures {}

#[derive(Default)]
pub(super) struct Switches {
    core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    v13: vk::PhysicalDeviceVulkan13Features<'static>,
    atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    layout: vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR<'static>,
    matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    fma: FmaFeatures,
}

/// The extensions that have a structure in [`Switches`].
pub(super) const EXTENSIONS: [&CStr; 4] = [
    ext::shader_atomic_float::NAME,
    khr::workgroup_memory_explicit_layout::NAME,
    khr::cooperative_matrix::NAME,
    SHADER_FMA,
];

impl Switches {
    /// What a device of Vulkan 1.3 with these extensions has.
    pub fn of(
        instance: &ash::Instance,
        device: vk::PhysicalDevice,
        extensions: &[&CStr],
    ) -> Switches {
        let mut all = Switches::default();
        let mut chain = all.chain(extensions);
        // SAFETY: the device has every structure of the chain.
        unsafe { instance.get_physical_device_features2(device, &mut chain) };
        all.core = chain.features;
        all
    }

    /// Those that we always need, and `features`.
    pub fn asking_for(features: DeviceFeatures) -> Switches {
        let mut all = Switches::default();
        all.required().into_iter().for_each(|(_, switch)| *switch = vk::TRUE);
        for feature in features.iter() {
            all.optional(feature).into_iter().for_each(|switch| *switch = vk::TRUE);
        }
        all
    }

    /// Links the structures. It can be done once.
    pub fn chain(&mut self, extensions: &[&CStr]) -> vk::PhysicalDeviceFeatures2<'_> {
        let core = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let core = core.push_next(&mut self.v11).push_next(&mut self.v12).push_next(&mut self.v13);
        let optional: [&mut dyn vk::ExtendsPhysicalDeviceFeatures2; _] =
            [&mut self.atomics, &mut self.layout, &mut self.matrices, &mut self.fma];
        (optional.into_iter().zip(EXTENSIONS))
            .filter(|(_, extension)| extensions.contains(extension))
            .fold(core, |chain, (structure, _)| chain.push_next(structure))
    }

    pub fn required(&mut self) -> [(&'static str, &mut vk::Bool32); 8] {
        [
            ("shaderInt64", &mut self.core.shader_int64),
            ("bufferDeviceAddress", &mut self.v12.buffer_device_address),
            ("timelineSemaphore", &mut self.v12.timeline_semaphore),
            ("vulkanMemoryModel", &mut self.v12.vulkan_memory_model),
            ("vulkanMemoryModelDeviceScope", &mut self.v12.vulkan_memory_model_device_scope),
            ("subgroupSizeControl", &mut self.v13.subgroup_size_control),
            ("computeFullSubgroups", &mut self.v13.compute_full_subgroups),
            ("maintenance4", &mut self.v13.maintenance4),
        ]
    }

    /// `None` for a float control, which is a property and needs no asking.
    pub fn optional(&mut self, feature: DeviceFeature) -> Option<&mut vk::Bool32> {
        use DeviceFeature as F;
        Some(match feature {
            F::Float16 => &mut self.v12.shader_float16,
            F::Float64 => &mut self.core.shader_float64,
            F::Int8 => &mut self.v12.shader_int8,
            F::Int16 => &mut self.core.shader_int16,
            F::Storage8 => &mut self.v12.storage_buffer8_bit_access,
            F::Storage16 => &mut self.v11.storage_buffer16_bit_access,
            F::Int64Atomics => &mut self.v12.shader_buffer_int64_atomics,
            F::Float32AtomicAdd => &mut self.atomics.shader_buffer_float32_atomic_add,
            F::Float64AtomicAdd => &mut self.atomics.shader_buffer_float64_atomic_add,
            F::SharedLayout => &mut self.layout.workgroup_memory_explicit_layout,
            F::Shared8 => &mut self.layout.workgroup_memory_explicit_layout8_bit_access,
            F::Shared16 => &mut self.layout.workgroup_memory_explicit_layout16_bit_access,
            F::CooperativeMatrix => &mut self.matrices.cooperative_matrix,
            F::Fma32 => &mut self.fma.float32,
            F::Fma64 => &mut self.fma.float64,
            _ => return None,
        })
    }
}

/// The float controls that a module may set for each width on its own.
pub(super) fn float_controls(
    it: &vk::PhysicalDeviceVulkan12Properties<'_>,
) -> impl Iterator<Item = DeviceFeature> {
    use DeviceFeature as F;
    let group = |independence, members: [(DeviceFeature, vk::Bool32); 3]| {
        let has_all = members.iter().all(|&(_, has)| has == vk::TRUE);
        let is_free = has_all || independence == vk::ShaderFloatControlsIndependence::ALL;
        members.map(|(feature, has)| (is_free && has == vk::TRUE).then_some(feature))
    };
    let specials = [
        (F::Specials16, it.shader_signed_zero_inf_nan_preserve_float16),
        (F::Specials32, it.shader_signed_zero_inf_nan_preserve_float32),
        (F::Specials64, it.shader_signed_zero_inf_nan_preserve_float64),
    ];
    let even = [
        (F::Even16, it.shader_rounding_mode_rte_float16),
        (F::Even32, it.shader_rounding_mode_rte_float32),
        (F::Even64, it.shader_rounding_mode_rte_float64),
    ];
    let subnormals = [
        (F::Subnormals16, it.shader_denorm_preserve_float16),
        (F::Subnormals32, it.shader_denorm_preserve_float32),
        (F::Subnormals64, it.shader_denorm_preserve_float64),
    ];
    let groups = [
        group(vk::ShaderFloatControlsIndependence::ALL, specials),
        group(it.rounding_mode_independence, even),
        group(it.denorm_behavior_independence, subnormals),
    ];
    groups.into_iter().flatten().flatten()
}
