//! The [`Driver`] of a real GPU: its primary context, which other CUDA libraries share, and one
//! stream in it.
//!
//! The driver keeps a current context for each thread, which any library may change. So each call
//! binds ours first, except a launch: that fails harmlessly in the wrong context, so it binds
//! only then, and a warm launch is one call.

use std::ffi::{CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUevent_flags, CUfunction_attribute, CUjit_option,
    CUstream, CUstream_flags,
};
use smallvec::SmallVec;

use super::driver::{Driver, Failure, FailureKind, Geometry, Handle};
use super::library::{Library, NEEDED_VERSION, Unusable};
use super::{Gpu, INLINE_PARAMS};
use crate::{Error, Target};

const LOG_BYTES: usize = 16 * 1024;

pub(super) struct Cuda {
    library: &'static Library,
    context: CUcontext,
    stream: CUstream,
}

// SAFETY: the driver is thread-safe, and its handles are good on every thread.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

/// Calls a function of the library, and names it if it fails.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($function), ($library.$function)($($argument),*))
    };
}

/// Like `call!`, in the context of a [`Cuda`].
macro_rules! call_in {
    ($cuda:expr, $($call:tt)*) => {
        call!($cuda.library, cuCtxSetCurrent($cuda.context))
            .and_then(|()| call!($cuda.library, $($call)*))
    };
}

impl Gpu {
    pub fn cuda(ordinal: usize) -> Result<Gpu, Error> {
        let unavailable =
            |reason| Error::DeviceUnavailable { device: format!("cuda:{ordinal}"), reason };
        let failed = |Failure { call, cause, .. }| unavailable(format!("{call} failed: {cause}"));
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
        let Model { device, name, capability, shared_bytes } =
            Model::of(library, number).map_err(failed)?;
        let target = Target::for_gpu(capability, shared_bytes).ok_or_else(|| {
            let ((major, minor), oldest) = (capability, Target::ALL[0]);
            unavailable(format!(
                "{name} is sm_{major}{minor} with {shared_bytes} bytes of shared memory for a \
                 block, but {oldest} or later is needed"
            ))
        })?;
        let driver = Cuda::open(library, device).map_err(failed)?;
        Ok(Gpu::new(format!("cuda:{ordinal} ({name})"), target, driver))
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
}

impl Model {
    fn of(library: &Library, number: c_int) -> Result<Model, Failure> {
        use CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN as SHARED,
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
        })
    }
}

/// What the driver wrote to a zeroed buffer.
fn text_of(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().into()
}

fn c_string(call: &'static str, text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|error| Failure {
        call,
        kind: FailureKind::Other,
        cause: error.to_string(),
    })
}

impl Cuda {
    /// The context and the stream are never given back: a CUDA device stays open, since nothing
    /// can be released safely while a process exits.
    fn open(library: &'static Library, device: CUdevice) -> Result<Cuda, Failure> {
        let mut cuda = Cuda { library, context: null_mut(), stream: null_mut() };
        // This flag keeps our work in order with other libraries' on the default stream.
        let flags = CUstream_flags::CU_STREAM_DEFAULT as _;
        // SAFETY: the outputs are writable.
        unsafe {
            call!(library, cuDevicePrimaryCtxRetain(&mut cuda.context, device))?;
            call_in!(cuda, cuStreamCreate(&mut cuda.stream, flags))?;
        }
        Ok(cuda)
    }

    fn is_current(&self) -> bool {
        let mut current = null_mut();
        // SAFETY: `current` is writable.
        unsafe {
            call!(self.library, cuCtxGetCurrent(&mut current)).is_ok() && current == self.context
        }
    }
}

impl Driver for Cuda {
    fn synchronize(&self) -> Result<(), Failure> {
        // SAFETY: the stream is live.
        unsafe { call_in!(self, cuStreamSynchronize(self.stream)) }
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Failure> {
        let mut address = 0;
        // SAFETY: `address` is writable.
        unsafe { call_in!(self, cuMemAlloc_v2(&mut address, bytes))? };
        Ok(address)
    }

    unsafe fn free(&self, address: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemFree_v2(address)) }
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemsetD8Async(address, 0, bytes, self.stream)) }
    }

    unsafe fn upload(&self, to: u64, from: &[u8]) -> Result<(), Failure> {
        let (from, bytes) = (from.as_ptr().cast(), from.len());
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemcpyHtoDAsync_v2(to, from, bytes, self.stream)) }
    }

    unsafe fn download(&self, to: &mut [MaybeUninit<u8>], from: u64) -> Result<(), Failure> {
        let (to, bytes) = (to.as_mut_ptr().cast(), to.len());
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemcpyDtoHAsync_v2(to, from, bytes, self.stream)) }
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream)) }
    }

    fn load_module(&self, ptx: &str) -> Result<Handle, Failure> {
        let ptx = c_string("cuModuleLoadDataEx", ptx)?;
        let (mut module, mut log) = (null_mut(), vec![0_u8; LOG_BYTES]);
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        // A size is passed as the pointer itself.
        let mut values = [log.as_mut_ptr().cast(), LOG_BYTES as *mut c_void];
        let (image, options, values) =
            (ptx.as_ptr().cast(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: the text ends in NUL, there are two options, and the log is as long as they say.
        let loaded =
            unsafe { call_in!(self, cuModuleLoadDataEx(&mut module, image, 2, options, values)) };
        loaded.map(|()| module as Handle).map_err(|failure| {
            let cause = format!("{}\n{}", failure.cause, text_of(&log)).trim_end().into();
            Failure { cause, ..failure }
        })
    }

    unsafe fn unload_module(&self, module: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuModuleUnload(module as _)) }
    }

    unsafe fn function(&self, module: Handle, entry: &str) -> Result<Handle, Failure> {
        let (mut function, entry) = (null_mut(), c_string("cuModuleGetFunction", entry)?);
        // SAFETY: the caller's promise, and the name ends in NUL.
        unsafe { call_in!(self, cuModuleGetFunction(&mut function, module as _, entry.as_ptr()))? };
        Ok(function as Handle)
    }

    unsafe fn allow_shared(&self, function: Handle, bytes: u32) -> Result<(), Failure> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let bytes = bytes.try_into().unwrap_or(c_int::MAX);
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuFuncSetAttribute(function as _, attribute, bytes)) }
    }

    unsafe fn launch(
        &self,
        function: Handle,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        let Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = geometry;
        let mut pointers = SmallVec::<[*mut c_void; INLINE_PARAMS]>::new();
        pointers.extend(params.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()));
        let (function, pointers, stream) = (function as _, pointers.as_mut_ptr(), self.stream);
        // SAFETY: the caller's promise. The driver only reads the parameters.
        let launch = || unsafe {
            call!(
                self.library,
                cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_bytes,
                    stream,
                    pointers,
                    null_mut()
                )
            )
        };
        launch().or_else(|failure| {
            if self.is_current() {
                return Err(failure);
            }
            // SAFETY: the context is live.
            unsafe { call!(self.library, cuCtxSetCurrent(self.context))? };
            launch()
        })
    }

    fn create_event(&self) -> Result<Handle, Failure> {
        let (mut event, flags) = (null_mut(), CUevent_flags::CU_EVENT_DEFAULT as _);
        // SAFETY: `event` is writable.
        unsafe { call_in!(self, cuEventCreate(&mut event, flags))? };
        Ok(event as Handle)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuEventDestroy_v2(event as _)) }
    }

    unsafe fn record(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuEventRecord(event as _, self.stream)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller's promise, and `milliseconds` is writable.
        unsafe { call_in!(self, cuEventElapsedTime(&mut milliseconds, start as _, end as _))? };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}
