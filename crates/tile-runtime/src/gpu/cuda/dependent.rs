//! Dependent launch: in a graph, a kernel is made ready while the one before it finishes.
//!
//! No kernel lets its successor start early, so all its blocks have ended by then. Read-only loads
//! bypass coherence, and could otherwise meet lines that a block still running had cached.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{
    CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue, CUlaunchConfig,
};

use super::Cuda;
use super::library::call;
use crate::gpu::driver::{Failure, Geometry, Handle};

impl Cuda {
    /// Whether the driver can capture a dependent launch in a graph.
    pub fn captures_dependents(&self) -> bool {
        self.library.version >= (12, 3)
    }

    /// # Safety
    /// As [`Driver::launch`](crate::gpu::driver::Driver::launch), on a stream that is not a default
    /// one. The function runs `griddepcontrol.wait` before it touches memory.
    pub unsafe fn launch_dependent(
        &self,
        stream: Handle,
        function: Handle,
        Geometry { grid, block, shared_bytes }: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        let mut attribute = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: CUlaunchAttributeValue { pad: [0; 64] },
        };
        attribute.value.programmaticStreamSerializationAllowed = 1;
        let config = CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared_bytes,
            hStream: stream as _,
            attrs: &mut attribute,
            numAttrs: 1,
        };
        let mut pointers: Vec<*mut c_void> =
            params.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (kernel, params) = (function as _, pointers.as_mut_ptr());
        // SAFETY: the caller's promise. The driver only reads the parameters.
        unsafe { call!(self.library, cuLaunchKernelEx(&config, kernel, params, null_mut())) }
    }
}
