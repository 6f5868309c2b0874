//! Opening a CUDA GPU, in its primary context, which other CUDA libraries share.

mod calls;
mod dependent;
mod library;

use std::ffi::c_int;
use std::ptr::null_mut;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUmemAllocationType, CUmemLocationType,
    CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
};

use self::library::{Library, NEEDED_VERSION, Unusable, call, call_in};
use super::Gpu;
use super::driver::Failure;
use crate::{Error, Target};

/// Dynamic shared memory that a function gets without asking.
pub(super) const SHARED_WITHOUT_OPT_IN: u32 = 48 * 1024;

pub(crate) struct Cuda {
    pub ordinal: usize,
    library: &'static Library,
    device: CUdevice,
    context: CUcontext,
    /// Our own, so that its settings reach no other library. Some virtual GPUs cannot have one.
    pool: Option<CUmemoryPool>,
}

// SAFETY: the driver is thread-safe, and its handles are good on every thread.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

/// Whether the machine has a CUDA driver, usable or not.
pub(crate) fn is_installed() -> bool {
    !matches!(Library::get(), Err(Unusable::Absent))
}

/// How many GPUs a usable driver has.
pub(crate) fn count() -> usize {
    let count = Library::get().as_ref().ok().and_then(|library| count_devices(library).ok());
    count.map_or(0, |count| count as usize)
}

impl Gpu {
    pub fn open_cuda(ordinal: usize) -> Result<Gpu, Error> {
        let unavailable =
            |reason| Error::DeviceUnavailable { device: format!("cuda:{ordinal}"), reason };
        let failed = |failure: Failure| unavailable(failure.explain());
        let (major, minor) = NEEDED_VERSION;
        let needed = || format!("a driver for CUDA {major}.{minor} or later is needed");
        let library = Library::get().as_ref().map_err(|unusable| match *unusable {
            Unusable::Absent => unavailable(format!("no NVIDIA driver was found; {}", needed())),
            Unusable::Lacks(function) => {
                unavailable(format!("the NVIDIA driver library lacks `{function}`; {}", needed()))
            }
            Unusable::TooOld(found) => Error::DriverTooOld { found, needed: NEEDED_VERSION },
        })?;

        let count = count_devices(library).map_err(failed)?;
        let number = c_int::try_from(ordinal).ok().filter(|&number| number < count);
        let number = number.ok_or_else(|| {
            unavailable(format!("the number of CUDA devices is {count}, and the first is cuda:0"))
        })?;
        let Model { device, name, capability, shared_bytes, multiprocessors, has_pools } =
            Model::of(library, number).map_err(failed)?;
        let target = Target::for_gpu(capability, shared_bytes).ok_or_else(|| {
            let ((major, minor), oldest) = (capability, Target::ALL[0]);
            unavailable(format!(
                "{name} is sm_{major}{minor} with {shared_bytes} bytes of shared memory for a \
                 block, but {oldest} or later is needed"
            ))
        })?;
        let driver = Cuda::open(library, number, device, has_pools).map_err(failed)?;
        Gpu::new(format!("cuda:{ordinal} ({name})"), target, multiprocessors, driver)
            .map_err(failed)
    }
}

fn count_devices(library: &Library) -> Result<c_int, Failure> {
    let mut count = 0;
    // SAFETY: the flags must be 0, and `count` is writable.
    unsafe {
        call!(library, cuInit(0))?;
        call!(library, cuDeviceGetCount(&mut count))?;
    }
    Ok(count)
}

struct Model {
    device: CUdevice,
    name: String,
    capability: (u32, u32),
    shared_bytes: usize,
    multiprocessors: u32,
    has_pools: bool,
}

impl Model {
    fn of(library: &Library, number: c_int) -> Result<Model, Failure> {
        use CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN as SHARED,
            CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED as POOLS,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as MULTIPROCESSORS,
        };
        let (mut device, mut name) = (0, [0_u8; 256]);
        // SAFETY: the outputs are writable, and as long as the driver is told.
        unsafe {
            call!(library, cuDeviceGet(&mut device, number))?;
            call!(library, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as _, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: `value` is writable.
            unsafe { call!(library, cuDeviceGetAttribute(&mut value, which, device))? };
            Ok(value.unsigned_abs())
        };
        let capability = (attribute(MAJOR)?, attribute(MINOR)?);
        Ok(Model {
            device,
            name: text_of(&name),
            capability,
            shared_bytes: attribute(SHARED)? as _,
            multiprocessors: attribute(MULTIPROCESSORS)? as _,
            has_pools: attribute(POOLS)? != 0,
        })
    }
}

/// What the driver wrote to a zeroed buffer.
fn text_of(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().into()
}

impl Cuda {
    /// The context and the pool are never given back: a CUDA device stays open, since nothing can
    /// be released safely while a process exits.
    fn open(
        library: &'static Library,
        number: c_int,
        device: CUdevice,
        has_pools: bool,
    ) -> Result<Cuda, Failure> {
        let mut context = null_mut();
        // SAFETY: `context` is writable.
        unsafe { call!(library, cuDevicePrimaryCtxRetain(&mut context, device))? };
        let cuda = Cuda { ordinal: number as usize, library, device, context, pool: None };
        Ok(Cuda { pool: has_pools.then(|| cuda.create_pool()).transpose()?, ..cuda })
    }

    /// A pool that keeps freed memory. By default one would give it back at every wait.
    fn create_pool(&self) -> Result<CUmemoryPool, Failure> {
        let (mut pool, mut keep) = (null_mut(), u64::MAX);
        let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: zero is a value of every field, and means the default. The threshold is a `u64`.
        unsafe {
            let mut properties: CUmemPoolProps = std::mem::zeroed();
            properties.allocType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = self.ordinal as c_int;
            call_in!(self, cuMemPoolCreate(&mut pool, &properties))?;
            call!(self.library, cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast()))?;
        }
        Ok(pool)
    }

    /// Makes the context current on this thread.
    fn bind(&self) -> Result<(), Failure> {
        // SAFETY: the context is live.
        unsafe { call!(self.library, cuCtxSetCurrent(self.context)) }
    }

    pub fn version(&self) -> (u32, u32) {
        self.library.version
    }
}
