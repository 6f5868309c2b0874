//! The machine's Vulkan devices, and what each can do, read without opening it.

use std::ffi::CStr;

use ash::{khr, vk};
use tile_codegen::{DeviceFeature, DeviceFeatures, MatrixShape, VulkanProfile};
use tile_ir::Dtype;

use super::features::{EXTENSIONS, Switches, float_controls};
use super::loader::{Loader, Named, require_version};
use crate::gpu::driver::Failure;

const INTEL: u32 = 0x8086;

/// Older lavapipes, 22.3 for one, silently end a thread's loops after 65,535 iterations.
const OLDEST_LAVAPIPE: u32 = 26;

/// The first lavapipe that is known to round a multiply-add once.
const FUSING_LAVAPIPE: u32 = vk::make_api_version(0, 26, 2, 0);

/// The only subgroup size at which lavapipe's cooperative matrices give right results.
const LAVAPIPE_MATRIX_LANES: u32 = 8;

/// A device as the loader lists it.
pub(super) struct Listed {
    pub handle: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
}

/// A device that has all that kernels need.
pub(super) struct Adapter {
    pub profile: VulkanProfile,
    pub extensions: Vec<&'static CStr>,
    /// Whether a pipeline may ask for its subgroup size. If not, there is only one.
    pub chooses_subgroup: bool,
    pub family: u32,
    pub timestamp_bits: u32,
    pub largest_allocation: u64,
}

impl Listed {
    /// Discrete GPUs come first and software last, and otherwise they keep the loader's order.
    pub fn all(loader: &Loader) -> Result<Vec<Listed>, String> {
        use vk::PhysicalDeviceType as Type;
        // SAFETY: the instance is live.
        let handles = unsafe { loader.instance.enumerate_physical_devices() };
        let handles = handles.named("vkEnumeratePhysicalDevices").map_err(Failure::explain)?;
        let describe = |handle| {
            // SAFETY: the handle is this instance's.
            let properties = unsafe { loader.instance.get_physical_device_properties(handle) };
            Listed { handle, properties }
        };
        let mut devices: Vec<Listed> = handles.into_iter().map(describe).collect();
        devices.sort_by_key(|device| match device.properties.device_type {
            Type::DISCRETE_GPU => 0,
            Type::INTEGRATED_GPU => 1,
            Type::CPU => 3,
            _ => 2,
        });
        Ok(devices)
    }

    pub fn name(&self) -> String {
        self.properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into()
    }

    pub fn is_software(&self) -> bool {
        self.properties.device_type == vk::PhysicalDeviceType::CPU
    }

    /// What it can do, or what it lacks.
    pub fn survey(&self, loader: &Loader) -> Result<Adapter, String> {
        let name = self.name();
        require_version(&name, self.properties.api_version)?;
        let lacks = |what: &str| format!("{name} lacks {what}");
        let extensions = self.extensions(loader).map_err(Failure::explain)?;
        let properties = Properties::of(loader, self.handle, &extensions);
        let is_lavapipe = properties.v12.driver_id == vk::DriverId::MESA_LLVMPIPE;
        if is_lavapipe && vk::api_version_major(self.properties.driver_version) < OLDEST_LAVAPIPE {
            return Err(format!(
                "{name} is lavapipe from before Mesa {OLDEST_LAVAPIPE}, which may end long loops early"
            ));
        }
        let mut switches = Switches::of(&loader.instance, self.handle, &extensions);
        if let Some((feature, _)) = switches.required().iter().find(|it| *it.1 != vk::TRUE) {
            return Err(lacks(&format!("`{feature}`")));
        }
        let (family, timestamp_bits) =
            self.family(loader).ok_or_else(|| lacks("a compute queue"))?;
        let (lanes, chooses_subgroup) = (properties.subgroup(self.properties.vendor_id))
            .ok_or_else(|| lacks("subgroups of one size, from 4 up, that can shuffle"))?;

        let multiplies = properties.matrix_stages.contains(vk::ShaderStageFlags::COMPUTE)
            && (!is_lavapipe || lanes == LAVAPIPE_MATRIX_LANES);
        let unwanted = std::env::var("TILE_VULKAN_WITHOUT").unwrap_or_default();
        let is_wanted = |it: &DeviceFeature| unwanted.split(',').all(|name| name != it.name());
        let features: DeviceFeatures = (DeviceFeature::ALL.iter().copied())
            .filter(|&feature| switches.optional(feature).is_some_and(|has| *has == vk::TRUE))
            .filter(|&feature| multiplies || feature != DeviceFeature::CooperativeMatrix)
            .chain(float_controls(&properties.v12))
            .filter(is_wanted)
            .collect();
        let matrices = match features.contains(DeviceFeature::CooperativeMatrix) {
            true => self.matrices(loader).map_err(Failure::explain)?,
            false => Vec::new(),
        };
        let limits = &self.properties.limits;
        let max_threads = (properties.v13.max_compute_workgroup_subgroups.saturating_mul(lanes))
            .min(limits.max_compute_work_group_invocations)
            .min(limits.max_compute_work_group_size[0]);
        // NVIDIA's GPUs have no multiply-add but the fused one, and lavapipe now uses the CPU's.
        let fuses = properties.v12.driver_id == vk::DriverId::NVIDIA_PROPRIETARY
            || is_lavapipe && self.properties.driver_version >= FUSING_LAVAPIPE && cpu_fuses();
        let profile = VulkanProfile {
            subgroup_size: lanes as usize,
            max_threads: max_threads as usize,
            shared_bytes: limits.max_compute_shared_memory_size as usize,
            push_constant_bytes: limits.max_push_constants_size as usize,
            features,
            fuses_multiply_add: fuses && is_wanted(&DeviceFeature::Fma32),
            mishandles_64_bits: is_lavapipe && lanes > 8,
            ignores_guards: is_lavapipe,
            matrices,
        };
        let largest_allocation =
            properties.v11.max_memory_allocation_size.min(properties.v13.max_buffer_size);
        Ok(Adapter {
            profile,
            extensions,
            chooses_subgroup,
            family,
            timestamp_bits,
            largest_allocation,
        })
    }

    /// Those that it has, of the ones that we can use.
    fn extensions(&self, loader: &Loader) -> Result<Vec<&'static CStr>, Failure> {
        // SAFETY: the handle is this instance's.
        let all = unsafe { loader.instance.enumerate_device_extension_properties(self.handle) };
        let all = all.named("vkEnumerateDeviceExtensionProperties")?;
        let has = |name: &&CStr| all.iter().any(|it| it.extension_name_as_c_str() == Ok(name));
        Ok(EXTENSIONS.into_iter().filter(has).collect())
    }

    /// A queue family and the width of its timestamps. One without graphics spares the desktop.
    fn family(&self, loader: &Loader) -> Option<(u32, u32)> {
        // SAFETY: the handle is this instance's.
        let all =
            unsafe { loader.instance.get_physical_device_queue_family_properties(self.handle) };
        let computes =
            (0..).zip(all).filter(|it| it.1.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let best = computes.min_by_key(|(_, it)| {
            (it.timestamp_valid_bits == 0, it.queue_flags.contains(vk::QueueFlags::GRAPHICS))
        });
        best.map(|(index, family)| (index, family.timestamp_valid_bits))
    }

    fn matrices(&self, loader: &Loader) -> Result<Vec<MatrixShape>, Failure> {
        let calls = khr::cooperative_matrix::Instance::new(&loader.entry, &loader.instance);
        // SAFETY: the device has the extension.
        let all = unsafe { calls.get_physical_device_cooperative_matrix_properties(self.handle) };
        let all = all.named("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")?;
        Ok(all.iter().filter_map(shape_of).collect())
    }
}

fn shape_of(it: &vk::CooperativeMatrixPropertiesKHR<'_>) -> Option<MatrixShape> {
    let dtype = |component| match component {
        vk::ComponentTypeKHR::FLOAT16 => Some(Dtype::F16),
        vk::ComponentTypeKHR::FLOAT32 => Some(Dtype::F32),
        vk::ComponentTypeKHR::FLOAT64 => Some(Dtype::F64),
        vk::ComponentTypeKHR::SINT8 => Some(Dtype::I8),
        vk::ComponentTypeKHR::SINT32 => Some(Dtype::I32),
        vk::ComponentTypeKHR::UINT8 => Some(Dtype::U8),
        vk::ComponentTypeKHR::UINT32 => Some(Dtype::U32),
        _ => None,
    };
    let is_plain = it.scope == vk::ScopeKHR::SUBGROUP
        && it.saturating_accumulation == vk::FALSE
        && (it.a_type, it.c_type) == (it.b_type, it.result_type);
    let [rows, columns, depth] = [it.m_size, it.n_size, it.k_size].map(|size| size as usize);
    let (operand, sum) = (dtype(it.a_type)?, dtype(it.c_type)?);
    is_plain.then_some(MatrixShape { rows, columns, depth, operand, sum })
}

#[derive(Default)]
struct Properties {
    v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    v13: vk::PhysicalDeviceVulkan13Properties<'static>,
    matrix_stages: vk::ShaderStageFlags,
}

impl Properties {
    fn of(loader: &Loader, device: vk::PhysicalDevice, extensions: &[&CStr]) -> Properties {
        let mut all = Properties::default();
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixPropertiesKHR::default();
        let mut chain = (vk::PhysicalDeviceProperties2::default().push_next(&mut all.v11))
            .push_next(&mut all.v12)
            .push_next(&mut all.v13);
        if extensions.contains(&khr::cooperative_matrix::NAME) {
            chain = chain.push_next(&mut matrices);
        }
        // SAFETY: the device has every structure of the chain.
        unsafe { loader.instance.get_physical_device_properties2(device, &mut chain) };
        Properties { matrix_stages: matrices.cooperative_matrix_supported_stages, ..all }
    }

    /// The size to compile for, and whether pipelines are to ask for it.
    fn subgroup(&self, vendor: u32) -> Option<(u32, bool)> {
        let (v11, v13, compute) = (&self.v11, &self.v13, vk::ShaderStageFlags::COMPUTE);
        // The lanes of an Intel subgroup share one file of registers, so at 32 each has few.
        let wanted = if vendor == INTEL { 16 } else { 32 };
        let lanes = v13.min_subgroup_size.max(wanted).min(v13.max_subgroup_size);
        let chooses = v13.required_subgroup_size_stages.contains(compute);
        let operations = vk::SubgroupFeatureFlags::BASIC | vk::SubgroupFeatureFlags::SHUFFLE;
        let is_usable = v11.subgroup_supported_stages.contains(compute)
            && v11.subgroup_supported_operations.contains(operations)
            && (chooses || v13.min_subgroup_size == v13.max_subgroup_size);
        (is_usable && lanes >= 4).then_some((lanes, chooses))
    }
}

fn cpu_fuses() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
