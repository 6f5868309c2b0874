//! Devices, and how one is chosen.

mod buffer;
mod name;

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use buffer::Buffer;

use self::name::Name;
use crate::gpu::{Direction, Gpu, Handle, cuda, vulkan};
use crate::queue::{Destination, refuse_in_recording};
use crate::{DiskCache, Error, Target, VulkanProfile, lock};

/// Somewhere that tensors live and kernels run: the CPU, a CUDA or Vulkan GPU, or a simulated one.
///
/// Clones are cheap, and opening one name twice gives the same device. Work on a tensor takes
/// effect in the order of the calls that asked for it, from whichever threads and queues.
#[derive(Clone)]
pub struct Device {
    /// `None` is the CPU.
    gpu: Option<Arc<Gpu>>,
}

impl Device {
    /// The device that `TILE_DEVICE` names, else the first CUDA GPU if it is usable, else the first
    /// usable Vulkan device that is not a software driver, else the CPU. A `tracing` warning says
    /// why each GPU before it cannot be used.
    pub fn best() -> Result<Device, Error> {
        if let Some(name) = std::env::var_os("TILE_DEVICE").filter(|name| !name.is_empty()) {
            return Device::from_name(&name.to_string_lossy());
        }
        let usable = |opened: Result<Device, Error>| {
            let warn = |error| tracing::warn!(target: "tile_kernel::device", %error, "passed over");
            opened.map_err(warn).ok()
        };
        let cuda = cuda::is_installed().then(|| usable(Device::cuda(0))).flatten();
        let vulkan = || (0..vulkan::count().hardware).find_map(|at| usable(Device::vulkan(at)));
        Ok(cuda.or_else(vulkan).unwrap_or(Device::cpu()))
    }

    /// The CPU and each of the machine's GPUs, software drivers too, opened or with the reason why
    /// it cannot be. A kind of GPU of which there is none gives the reason for that.
    pub fn all() -> Vec<Result<Device, Error>> {
        let cuda = (0..cuda::count().max(1)).map(Device::cuda);
        let vulkan = (0..vulkan::count().all.max(1)).map(Device::vulkan);
        [Ok(Device::cpu())].into_iter().chain(cuda).chain(vulkan).collect()
    }

    /// The CPU.
    pub const fn cpu() -> Device {
        Device { gpu: None }
    }

    /// The CUDA GPU with this number, from 0.
    pub fn cuda(ordinal: usize) -> Result<Device, Error> {
        Device::shared(Name::Cuda(ordinal), || Gpu::open_cuda(ordinal))
    }

    /// The Vulkan device with this number, from 0. Discrete GPUs come first, and software last.
    pub fn vulkan(ordinal: usize) -> Result<Device, Error> {
        Device::shared(Name::Vulkan(ordinal), || Gpu::open_vulkan(ordinal))
    }

    /// The device `cpu`, `cuda[:N]`, `vulkan[:N]` or `sim:TARGET`, as `TILE_DEVICE` would name it.
    pub fn from_name(text: &str) -> Result<Device, Error> {
        match Name::parse(text).ok_or_else(|| Error::UnknownDevice { name: text.into() })? {
            Name::Cpu => Ok(Device::cpu()),
            Name::Cuda(ordinal) => Device::cuda(ordinal),
            Name::Vulkan(ordinal) => Device::vulkan(ordinal),
            #[cfg(feature = "sim")]
            name @ Name::Sim(target) => Device::shared(name, || {
                Gpu::simulated(format!("sim:{target}"), target, name::simulator_seed()?, false)
            }),
            #[cfg(not(feature = "sim"))]
            Name::Sim(_) => {
                let reason =
                    "the simulator is not built in; enable tile-kernel's cargo feature `sim`";
                Err(Error::DeviceUnavailable { device: text.into(), reason: reason.into() })
            }
        }
    }

    /// A new simulated GPU that shares no memory or counters with any other. `seed` orders its
    /// queues, blocks and warps.
    #[cfg(feature = "sim")]
    pub fn simulated(target: Target, seed: u64) -> Result<Device, Error> {
        Device::new_simulator(target, seed, false)
    }

    #[cfg(feature = "sim")]
    pub(crate) fn new_simulator(target: Target, seed: u64, lenient: bool) -> Result<Device, Error> {
        use std::sync::atomic::{AtomicUsize, Ordering};

        static NUMBER: AtomicUsize = AtomicUsize::new(1);
        let name = format!("sim:{target} #{}", NUMBER.fetch_add(1, Ordering::Relaxed));
        Ok(Device { gpu: Some(Arc::new(Gpu::simulated(name, target, seed, lenient)?)) })
    }

    /// Runs a simulated GPU's queued work, and gives what the last launch counted if it ran to its
    /// end.
    #[cfg(feature = "sim")]
    pub fn counters(&self) -> Option<crate::Counters> {
        self.gpu()?.counters()
    }

    /// The process's one device of this name, which stays open until the process ends.
    fn shared(name: Name, open: impl FnOnce() -> Result<Gpu, Error>) -> Result<Device, Error> {
        static OPEN: Mutex<Vec<(Name, Device)>> = Mutex::new(Vec::new());
        let mut devices = lock(&OPEN);
        if let Some((_, device)) = devices.iter().find(|(known, _)| *known == name) {
            return Ok(device.clone());
        }
        let device = Device { gpu: Some(Arc::new(open()?)) };
        devices.push((name, device.clone()));
        Ok(device)
    }

    /// A name for people, such as `cpu` or `cuda:0 (NVIDIA H100 80GB HBM3)`. `Display` prints it.
    pub fn name(&self) -> &str {
        self.gpu().map_or("cpu", |gpu| &gpu.name)
    }

    /// What its kernels are compiled for, unless it is the CPU.
    pub fn target(&self) -> Option<Target> {
        self.gpu().map(|gpu| gpu.target)
    }

    /// How many multiprocessors it has, if it is a CUDA GPU or a simulated one.
    pub fn multiprocessors(&self) -> Option<usize> {
        self.gpu().filter(|gpu| gpu.profile.is_none()).map(|gpu| gpu.multiprocessors as usize)
    }

    /// Its limits and features, if it is a Vulkan device.
    pub fn vulkan_profile(&self) -> Option<&VulkanProfile> {
        self.gpu()?.profile
    }

    /// Whether it is the simulator or a software Vulkan driver, whose speed says nothing of a GPU's.
    pub fn is_simulated(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.vulkan().map_or(gpu.cuda().is_none(), |it| it.is_software))
    }

    /// Tests on a simulated GPU leave nothing in the user's cache.
    pub(crate) fn disk_cache(&self) -> Option<DiskCache> {
        if self.is_simulated() { DiskCache::from_environment() } else { DiskCache::of_user() }
    }

    /// The major and minor version of CUDA that its driver supports, if it is a CUDA GPU.
    pub fn driver_version(&self) -> Option<(u32, u32)> {
        Some(self.gpu()?.cuda()?.version())
    }

    /// Waits for the work of all its queues, and reports any fault in it.
    pub fn synchronize(&self) -> Result<(), Error> {
        refuse_in_recording("wait")?;
        self.gpu().map_or(Ok(()), Gpu::synchronize_all)
    }

    /// Waits for all queued work, and gives the memory of dropped tensors back to the system. Until
    /// then a GPU keeps it for new ones.
    pub fn trim(&self) -> Result<(), Error> {
        refuse_in_recording("wait")?;
        self.gpu().map_or(Ok(()), Gpu::trim)
    }

    /// Waits for what `work` puts on this thread's queue, and says how long that took: between two
    /// events on a CUDA or Vulkan device, and by the host's clock elsewhere.
    pub fn time(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
        refuse_in_recording("wait")?;
        if let Some(gpu) = self.gpu() {
            return gpu.time(Destination::current(gpu).lane, work);
        }
        let start = Instant::now();
        work().map(|()| start.elapsed())
    }

    /// # Safety
    /// As [`Gpu::zero`]. The CPU ignores the stream.
    pub(crate) unsafe fn zero(&self, stream: Handle, to: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.gpu() {
                Some(gpu) => gpu.zero(stream, to, bytes)?,
                None => (to as *mut u8).write_bytes(0, bytes),
            }
        }
        Ok(())
    }

    /// # Safety
    /// As [`Gpu::copy`]. The CPU ignores the stream.
    pub(crate) unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.gpu() {
                Some(gpu) => gpu.copy(stream, direction, to, from, bytes)?,
                None => (to as *mut u8).copy_from_nonoverlapping(from as _, bytes),
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.gpu.as_deref()
    }

    pub(crate) fn out_of_memory(&self, bytes: usize) -> Error {
        Error::OutOfMemory { device: self.name().into(), bytes }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Device, Error> {
        Device::from_name(name)
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        self.gpu.as_ref().map(Arc::as_ptr) == other.gpu.as_ref().map(Arc::as_ptr)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
