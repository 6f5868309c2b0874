//! What the choice of tiles needs to know of a device.

use std::sync::LazyLock;

use tile_kernel::{Device, Target};

/// Vulkan does not say how many blocks a device runs at once. This is a middling desktop GPU's count.
const VULKAN_PROCESSORS: usize = 48;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Devices that want the same tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Few blocks at once, each with a cache to fill.
    Cpu,
    /// Products by warpgroups, from 227 KiB of shared memory.
    Hopper,
    /// Any other CUDA GPU: products by warps.
    Cuda,
    /// Little shared memory, and perhaps no tensor cores.
    Vulkan,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub family: Family,
    /// Cores or multiprocessors: a grid with fewer blocks leaves some idle.
    pub processors: usize,
    /// The most shared memory that a block may have, in bytes. The CPU has no such limit.
    pub shared_bytes: usize,
}

impl Machine {
    pub fn of(device: &Device) -> Machine {
        let Some(target) = device.target() else {
            return Machine { family: Family::Cpu, processors: *CORES, shared_bytes: usize::MAX };
        };
        let (family, shared_bytes) = match device.vulkan_profile() {
            Some(profile) => (Family::Vulkan, profile.shared_bytes),
            None if target == Target::Sm90a => (Family::Hopper, target.shared_memory()),
            None => (Family::Cuda, target.shared_memory()),
        };
        let processors = device.multiprocessors().unwrap_or(VULKAN_PROCESSORS);
        Machine { family, processors, shared_bytes }
    }
}
