//! The CUDA driver library: found by cudarc, with every function that we call looked up at once.
//!
//! cudarc's own wrappers panic at the first call of a missing function, and return an enum that
//! cannot hold the error codes of newer drivers. So the functions are called through a table that
//! returns plain integers, and whose signatures the compiler checks against cudarc's.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction,
    CUfunction_attribute, CUgraph, CUgraphExec, CUjit_option, CUkernel, CUlibrary, CUlibraryOption,
    CUmemPool_attribute, CUmemPoolProps, CUmemoryPool, CUmodule, CUresult, CUstream,
    CUstreamCaptureMode,
};

use crate::gpu::driver::{Failure, FailureKind};

/// The oldest CUDA version that a driver may support.
pub(super) const NEEDED_VERSION: (u32, u32) = (12, 0);

/// A `CUresult` of any driver version.
pub(super) type Status = c_uint;

/// What a kernel's fault is reported as, by the call that meets it and by all that follow.
const FAULTS: [CUresult; 9] = [
    CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
    CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
    CUresult::CUDA_ERROR_ASSERT,
    CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
    CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUresult::CUDA_ERROR_INVALID_PC,
    CUresult::CUDA_ERROR_LAUNCH_FAILED,
];

/// Why there is no usable library.
pub(super) enum Unusable {
    Absent,
    TooOld((u32, u32)),
    Lacks(&'static str),
}

type Describe = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;

macro_rules! library {
    ($($function:ident($($param:ty),*);)*) => {
        #[allow(non_snake_case, reason = "the fields have the driver's names")]
        pub(super) struct Library {
            $(pub $function: unsafe extern "C" fn($($param),*) -> Status,)*
            /// The CUDA version that it supports.
            pub version: (u32, u32),
            describe: [Describe; 2],
        }

        $(const _: unsafe fn($($param),*) -> CUresult = sys::$function;)*

        /// # Safety
        /// The library is present.
        unsafe fn look_up_all(version: (u32, u32)) -> Result<Library, Unusable> {
            // SAFETY: the caller's promise, and the fields have the functions' types.
            unsafe {
                Ok(Library {
                    $($function: look_up(stringify!($function))?,)*
                    version,
                    describe: [look_up("cuGetErrorName")?, look_up("cuGetErrorString")?],
                })
            }
        }
    };
}

library! {
    cuInit(c_uint);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuCtxSetCurrent(CUcontext);
    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode);
    cuStreamEndCapture(CUstream, *mut CUgraph);
    cuMemPoolCreate(*mut CUmemoryPool, *const CUmemPoolProps);
    cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void);
    cuMemPoolTrimTo(CUmemoryPool, usize);
    cuMemAllocFromPoolAsync(*mut CUdeviceptr, usize, CUmemoryPool, CUstream);
    cuMemFreeAsync(CUdeviceptr, CUstream);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFree_v2(CUdeviceptr);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
    cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemcpyPeerAsync(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, usize, CUstream);
    cuModuleLoadDataEx(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
    cuModuleUnload(CUmodule);
    cuTensorMapEncodeTiled(
        *mut sys::CUtensorMap, sys::CUtensorMapDataType, u32, *mut c_void, *const u64, *const u64,
        *const u32, *const u32, sys::CUtensorMapInterleave, sys::CUtensorMapSwizzle,
        sys::CUtensorMapL2promotion, sys::CUtensorMapFloatOOBfill
    );
    cuLibraryLoadData(
        *mut CUlibrary, *const c_void, *mut CUjit_option, *mut *mut c_void, c_uint,
        *mut CUlibraryOption, *mut *mut c_void, c_uint
    );
    cuLibraryUnload(CUlibrary);
    cuLibraryGetKernel(*mut CUkernel, CUlibrary, *const c_char);
    cuKernelGetFunction(*mut CUfunction, CUkernel);
    cuKernelSetAttribute(CUfunction_attribute, c_int, CUkernel, CUdevice);
    cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
        *mut *mut c_void, *mut *mut c_void
    );
    cuLaunchKernelEx(*const sys::CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventQuery(CUevent);
    cuEventSynchronize(CUevent);
    cuEventElapsedTime(*mut f32, CUevent, CUevent);
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64);
    cuGraphDestroy(CUgraph);
    cuGraphLaunch(CUgraphExec, CUstream);
    cuGraphExecDestroy(CUgraphExec);
}

/// # Safety
/// The library is present, and `F` is the type of the function.
unsafe fn look_up<F: Copy>(name: &'static str) -> Result<F, Unusable> {
    // SAFETY: the caller's promise. cudarc never unloads the library.
    let symbol = unsafe { sys::culib().get::<F>(name.as_bytes()) };
    symbol.map(|function| *function).map_err(|_| Unusable::Lacks(name))
}

fn open() -> Result<Library, Unusable> {
    // SAFETY: loading the driver runs only its own initialisers, the signature is the manual's,
    // and this call is allowed before `cuInit`.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Unusable::Absent);
        }
        let mut version = 0;
        look_up::<unsafe extern "C" fn(*mut c_int) -> Status>("cuDriverGetVersion")?(&mut version);
        let found = (version.unsigned_abs() / 1000, version.unsigned_abs() % 1000 / 10);
        if found < NEEDED_VERSION { Err(Unusable::TooOld(found)) } else { look_up_all(found) }
    }
}

/// Calls a function of the library, and names it if it fails.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $library.check(stringify!($function), ($library.$function)($($argument),*))
    };
}

/// Like `call!`, in the context of a [`Cuda`](super::Cuda).
macro_rules! call_in {
    ($cuda:expr, $($call:tt)*) => {
        $cuda.bind().and_then(|()| call!($cuda.library, $($call)*))
    };
}

pub(super) use {call, call_in};

impl Library {
    pub fn get() -> &'static Result<Library, Unusable> {
        static LIBRARY: OnceLock<Result<Library, Unusable>> = OnceLock::new();
        LIBRARY.get_or_init(open)
    }

    #[inline]
    pub fn check(&self, call: &'static str, status: Status) -> Result<(), Failure> {
        if status == CUresult::CUDA_SUCCESS as Status {
            Ok(())
        } else {
            Err(self.failure(call, status))
        }
    }

    #[cold]
    fn failure(&self, call: &'static str, status: Status) -> Failure {
        let [name, meaning] = self.describe.map(|describe| {
            let mut text = ptr::null();
            // SAFETY: the driver gives a static C string, or null for a code that it does not know.
            unsafe {
                describe(status, &mut text);
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let cause = match name.zip(meaning) {
            Some((name, meaning)) => format!("{meaning} ({name})"),
            None => format!("CUDA error {status}"),
        };
        let kind = if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status {
            FailureKind::OutOfMemory
        } else if FAULTS.iter().any(|&fault| fault as Status == status) {
            FailureKind::Fault
        } else {
            FailureKind::Other
        };
        Failure { call, kind, cause }
    }
}
