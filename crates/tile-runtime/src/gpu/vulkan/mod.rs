//! Opening a Vulkan device. It stays open until the process ends.

mod adapter;
mod batches;
mod calls;
mod features;
mod graphs;
mod loader;
mod memory;
mod pipeline;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use ash::vk;
use tile_codegen::{SpirVModule, VulkanProfile};

use self::adapter::{Adapter, Listed};
use self::batches::{Batches, Ticket};
use self::features::Switches;
use self::loader::{Loader, Named};
use self::memory::{Memory, Place, Side};
use self::pipeline::MAX_SLOT_BYTES;
use self::transfer::Stages;
use super::driver::Failure;
use super::{Entry, Gpu};
use crate::{DiskCache, Error, Target};

pub(crate) struct Vulkan {
    pub is_software: bool,
    device: ash::Device,
    family: u32,
    chooses_subgroup: bool,
    timestamp_bits: u32,
    tick_nanoseconds: f64,
    /// Tells the driver's compiler from any whose pipeline caches differ.
    compiler: Vec<u8>,
    /// Every pipeline's: all the push constants, and no descriptors.
    layout: vk::PipelineLayout,
    push_constant_bytes: usize,
    batches: &'static Batches,
    streams: AtomicUsize,
    memory: Mutex<Memory>,
    stages: Mutex<Stages>,
    /// A word of zeros, for the ends of a fill.
    zeros: Place,
    /// Where slots go that are too many for the push constants, and its address.
    spill: (Place, u64),
    /// Timestamp queries that no event has.
    queries: Mutex<Vec<vk::QueryPool>>,
    /// The pools of destroyed graphs, each with the end of the work that may run it.
    retired: Mutex<Vec<(Ticket, vk::CommandPool)>>,
}

/// How many devices the machine has. Those in hardware have the lowest numbers.
pub(crate) struct Count {
    pub all: usize,
    pub hardware: usize,
}

pub(crate) fn count() -> Count {
    let devices = Loader::get().and_then(Listed::all).unwrap_or_default();
    Count { all: devices.len(), hardware: devices.iter().filter(|it| !it.is_software()).count() }
}

impl Gpu {
    pub fn open_vulkan(ordinal: usize) -> Result<Gpu, Error> {
        let device = format!("vulkan:{ordinal}");
        (Loader::get().and_then(|loader| Gpu::open_through(loader, ordinal)))
            .map_err(|reason| Error::DeviceUnavailable { device, reason })
    }

    fn open_through(loader: &Loader, ordinal: usize) -> Result<Gpu, String> {
        let devices = Listed::all(loader)?;
        let listed = devices.get(ordinal).ok_or_else(|| {
            format!("the number of Vulkan devices is {}, and the first is vulkan:0", devices.len())
        })?;
        let adapter = listed.survey(loader)?;
        let driver = Vulkan::open(loader, listed, &adapter).map_err(Failure::explain)?;
        let name = format!("vulkan:{ordinal} ({})", listed.name());
        // No SPIR-V kernel is persistent, so none asks for the number of multiprocessors.
        let gpu = Gpu::new(name, Target::SpirV, 1, driver).map_err(Failure::explain)?;
        Ok(Gpu { profile: Some(&*Box::leak(Box::new(adapter.profile))), ..gpu })
    }

    pub fn vulkan(&self) -> Option<&Vulkan> {
        self.driver_as()
    }

    /// # Safety
    /// The module is the compiler's, for this GPU's profile.
    pub unsafe fn load_spirv(
        &self,
        module: &SpirVModule,
        entry: &str,
        disk: Option<DiskCache>,
    ) -> Result<Entry, Error> {
        let vulkan = self.vulkan().expect("only a Vulkan device has a profile");
        // SAFETY: the caller's promise.
        self.check_module(unsafe { vulkan.load_spirv(module, entry, disk) }, entry)
    }
}

impl Vulkan {
    fn open(loader: &Loader, listed: &Listed, adapter: &Adapter) -> Result<Vulkan, Failure> {
        let (Loader { instance, .. }, properties) = (loader, &listed.properties);
        let device = create_device(instance, listed.handle, adapter)?;
        let layout = create_layout(&device, &adapter.profile)?;
        let mut memory = Memory::new(instance, listed.handle, &device, adapter.largest_allocation)?;
        let zeros = memory.allocate_host(4)?;
        // SAFETY: the memory is new, aligned and this long.
        unsafe { (zeros as *mut u32).write(0) };
        let (spill, _) = memory.allocate(MAX_SLOT_BYTES as u64, || Ok(0))?;
        let versions = [properties.vendor_id, properties.device_id, properties.driver_version];
        Ok(Vulkan {
            is_software: listed.is_software(),
            family: adapter.family,
            chooses_subgroup: adapter.chooses_subgroup,
            timestamp_bits: adapter.timestamp_bits,
            tick_nanoseconds: properties.limits.timestamp_period.into(),
            compiler: [bytemuck::bytes_of(&versions), &properties.pipeline_cache_uuid].concat(),
            layout,
            push_constant_bytes: adapter.profile.push_constant_bytes,
            streams: AtomicUsize::new(0),
            stages: Mutex::new(Stages::new(&mut memory)?),
            zeros: memory.find(Side::Host, zeros, 4)?,
            spill: (memory.find(Side::Device, spill, MAX_SLOT_BYTES as u64)?, spill),
            memory: Mutex::new(memory),
            queries: Mutex::default(),
            retired: Mutex::default(),
            // SAFETY: the device is new, and was made with that queue.
            batches: unsafe { Batches::start(&device, adapter.family)? },
            device,
        })
    }
}

fn create_device(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    adapter: &Adapter,
) -> Result<ash::Device, Failure> {
    let queue = vk::DeviceQueueCreateInfo::default().queue_family_index(adapter.family);
    let queues = [queue.queue_priorities(&[1.0])];
    let extensions: Vec<_> = adapter.extensions.iter().map(|name| name.as_ptr()).collect();
    let mut switches = Switches::asking_for(adapter.profile.features);
    let mut features = switches.chain(&adapter.extensions);
    let info = (vk::DeviceCreateInfo::default().queue_create_infos(&queues))
        .enabled_extension_names(&extensions)
        .push_next(&mut features);
    // SAFETY: the survey found that it has all that is asked for.
    unsafe { instance.create_device(handle, &info, None) }.named("vkCreateDevice")
}

fn create_layout(
    device: &ash::Device,
    profile: &VulkanProfile,
) -> Result<vk::PipelineLayout, Failure> {
    let (stage_flags, size) = (vk::ShaderStageFlags::COMPUTE, profile.push_constant_bytes as u32);
    let ranges = [vk::PushConstantRange { stage_flags, offset: 0, size }];
    let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
    // SAFETY: the range is within the device's limit.
    unsafe { device.create_pipeline_layout(&info, None) }.named("vkCreatePipelineLayout")
}
