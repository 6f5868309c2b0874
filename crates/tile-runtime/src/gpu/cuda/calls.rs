//! The [`Driver`] of a CUDA GPU.
//!
//! The driver keeps a current context for each thread, which any library may change, so each call
//! binds ours first. A launch need not: kernels are loaded as libraries, which belong to no context,
//! and `cuLaunchKernel` runs such a kernel in the context of its stream. So it is one call.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_PORTABLE, CUevent_flags, CUfunction_attribute, CUjit_option, CUlibrary,
    CUresult, CUstream_flags, CUstreamCaptureMode,
};
use smallvec::SmallVec;

use super::library::{Status, call, call_in};
use super::{Cuda, SHARED_WITHOUT_OPT_IN, text_of};
use crate::gpu::INLINE_PARAMS;
use crate::gpu::driver::{Direction, Driver, Entry, Failure, FailureKind, Geometry, Handle};

const LOG_BYTES: usize = 16 * 1024;

/// Streams up to this one are default streams, which mean the current context's.
const LAST_DEFAULT_STREAM: Handle = 2;

fn c_string(text: &str) -> Result<CString, Failure> {
    let (call, kind) = ("cuLibraryLoadData", FailureKind::Refused);
    CString::new(text).map_err(|error| Failure { call, kind, cause: error.to_string() })
}

impl Cuda {
    /// Queues a copy from another GPU.
    ///
    /// # Safety
    /// As [`Driver::copy`].
    pub unsafe fn copy_from_peer(
        &self,
        stream: Handle,
        to: u64,
        (peer, from): (&Cuda, u64),
        bytes: usize,
    ) -> Result<(), Failure> {
        let (own, other) = (self.context, peer.context);
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemcpyPeerAsync(to, own, from, other, bytes, stream as _)) }
    }

    fn stream_with(&self, flags: CUstream_flags) -> Result<Handle, Failure> {
        let mut stream = null_mut();
        // SAFETY: `stream` is writable.
        unsafe { call_in!(self, cuStreamCreate(&mut stream, flags as _))? };
        Ok(stream as Handle)
    }

    /// Finds an entry, and has it compiled now rather than at its first launch.
    ///
    /// # Safety
    /// The library is loaded, and the context is current.
    unsafe fn prepare(
        &self,
        module: CUlibrary,
        (ptx, entry): (&CStr, &CStr),
        shared_bytes: u32,
    ) -> Result<Entry, Failure> {
        use CUfunction_attribute::{
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as SHARED,
            CU_FUNC_ATTRIBUTE_NUM_REGS as REGISTERS,
        };
        let (mut kernel, mut function, mut registers) = (null_mut(), null_mut(), 0);
        // SAFETY: the caller's promise, and the outputs are writable.
        unsafe {
            call!(self.library, cuLibraryGetKernel(&mut kernel, module, entry.as_ptr()))
                .and_then(|()| call!(self.library, cuKernelGetFunction(&mut function, kernel)))
                .map_err(|failure| self.explain(failure, ptx))?;
            if shared_bytes > SHARED_WITHOUT_OPT_IN {
                let bytes = shared_bytes.try_into().unwrap_or(c_int::MAX);
                call!(self.library, cuKernelSetAttribute(SHARED, bytes, kernel, self.device))?;
            }
            call!(self.library, cuFuncGetAttribute(&mut registers, REGISTERS, function))?;
        }
        let registers = usize::try_from(registers).ok().filter(|&count| count > 0);
        Ok(Entry { module: module as Handle, function: kernel as Handle, registers })
    }

    /// Adds the compiler's log to a failure to load `ptx`. A library may be compiled after the call
    /// that was given a buffer for its log, so the log comes from loading it again as a module.
    fn explain(&self, failure: Failure, ptx: &CStr) -> Failure {
        if failure.kind != FailureKind::Other {
            return failure;
        }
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
        let _ = unsafe {
            call_in!(self, cuModuleLoadDataEx(&mut module, image, 2, options, values))
                .and_then(|()| call!(self.library, cuModuleUnload(module)))
        };
        let cause = format!("{}\n{}", failure.cause, text_of(&log)).trim_end().into();
        Failure { kind: FailureKind::Refused, cause, ..failure }
    }
}

impl Driver for Cuda {
    fn create_stream(&self) -> Result<Handle, Failure> {
        // This flag keeps our work in order with other libraries' on the default stream.
        self.stream_with(CUstream_flags::CU_STREAM_DEFAULT)
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuStreamSynchronize(stream as _)) }
    }

    unsafe fn allocate(&self, stream: Handle, bytes: usize) -> Result<u64, Failure> {
        let (mut address, stream) = (0, stream as _);
        // SAFETY: the caller's promise, and `address` is writable.
        unsafe {
            match self.pool {
                Some(pool) => {
                    call_in!(self, cuMemAllocFromPoolAsync(&mut address, bytes, pool, stream))?;
                }
                None => call_in!(self, cuMemAlloc_v2(&mut address, bytes))?,
            }
        }
        Ok(address)
    }

    unsafe fn free(&self, stream: Handle, address: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.pool.is_some() {
                return call_in!(self, cuMemFreeAsync(address, stream as _));
            }
            self.synchronize(stream)?;
            call!(self.library, cuMemFree_v2(address))
        }
    }

    fn trim(&self) -> Result<(), Failure> {
        // SAFETY: the pool is live.
        self.pool.map_or(Ok(()), |pool| unsafe { call_in!(self, cuMemPoolTrimTo(pool, 0)) })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<u64>, Failure> {
        let mut address = null_mut();
        // SAFETY: `address` is writable.
        unsafe { call_in!(self, cuMemHostAlloc(&mut address, bytes, CU_MEMHOSTALLOC_PORTABLE))? };
        Ok(Some(address as u64))
    }

    unsafe fn free_pinned(&self, address: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemFreeHost(address as _)) }
    }

    unsafe fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuMemsetD8Async(address, 0, bytes, stream as _)) }
    }

    unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Failure> {
        let on = stream as _;
        // SAFETY: the caller's promise.
        unsafe {
            match direction {
                Direction::FromHost => {
                    call_in!(self, cuMemcpyHtoDAsync_v2(to, from as _, bytes, on))
                }
                Direction::ToHost => call_in!(self, cuMemcpyDtoHAsync_v2(to as _, from, bytes, on)),
                Direction::OnDevice => call_in!(self, cuMemcpyDtoDAsync_v2(to, from, bytes, on)),
            }
        }
    }

    fn load(&self, code: &str, entry: &str, shared_bytes: u32) -> Result<Entry, Failure> {
        let (ptx, entry, mut module) = (c_string(code)?, c_string(entry)?, null_mut());
        let (image, none) = (ptx.as_ptr().cast(), null_mut::<*mut c_void>());
        // SAFETY: the text ends in NUL, and with no options the driver keeps its own copy of it.
        unsafe {
            call_in!(
                self,
                cuLibraryLoadData(&mut module, image, null_mut(), none, 0, null_mut(), none, 0)
            )
            .map_err(|failure| self.explain(failure, &ptx))?;
            let prepared = self.prepare(module, (&ptx, &entry), shared_bytes);
            prepared.inspect_err(|_| drop(self.unload(module as Handle)))
        }
    }

    unsafe fn unload(&self, module: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.library, cuLibraryUnload(module as _)) }
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        if stream <= LAST_DEFAULT_STREAM {
            self.bind()?;
        }
        let Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared } = geometry;
        let mut pointers = SmallVec::<[*mut c_void; INLINE_PARAMS]>::new();
        pointers.extend(params.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()));
        let (kernel, on, params) = (function as _, stream as _, pointers.as_mut_ptr());
        // SAFETY: the caller's promise. The driver only reads the parameters.
        unsafe {
            call!(
                self.library,
                cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared, on, params, null_mut())
            )
        }
    }

    unsafe fn record(&self, stream: Handle, timed: bool) -> Result<Handle, Failure> {
        use CUevent_flags::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
        // A thread that waits for an untimed event sleeps, where by default it would spin.
        let untimed = CU_EVENT_DISABLE_TIMING as u32 | CU_EVENT_BLOCKING_SYNC as u32;
        let mut event = null_mut();
        // SAFETY: the caller's promise, and `event` is writable.
        unsafe {
            call_in!(self, cuEventCreate(&mut event, if timed { 0 } else { untimed }))?;
            call!(self.library, cuEventRecord(event, stream as _))
                .inspect_err(|_| drop(self.destroy_event(event as Handle)))?;
        }
        Ok(event as Handle)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuEventDestroy_v2(event as _)) }
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuStreamWaitEvent(stream as _, event as _, 0)) }
    }

    unsafe fn is_reached(&self, event: Handle) -> Result<bool, Failure> {
        self.bind()?;
        // SAFETY: the caller's promise.
        let status = unsafe { (self.library.cuEventQuery)(event as _) };
        if status == CUresult::CUDA_ERROR_NOT_READY as Status {
            return Ok(false);
        }
        self.library.check("cuEventQuery", status).map(|()| true)
    }

    unsafe fn block_until(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuEventSynchronize(event as _)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller's promise, and `milliseconds` is writable.
        unsafe { call_in!(self, cuEventElapsedTime(&mut milliseconds, start as _, end as _))? };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    /// The stream is in no order with the default one, and its mode restricts only this thread, so
    /// other threads may go on working.
    fn begin_graph(&self) -> Result<Handle, Failure> {
        let stream = self.stream_with(CUstream_flags::CU_STREAM_NON_BLOCKING)?;
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is new.
        unsafe {
            call!(self.library, cuStreamBeginCapture_v2(stream as _, mode))
                .inspect_err(|_| drop(call!(self.library, cuStreamDestroy_v2(stream as _))))?;
        }
        Ok(stream)
    }

    unsafe fn end_graph(&self, stream: Handle) -> Result<Handle, Failure> {
        let (mut template, mut graph) = (null_mut(), null_mut());
        // SAFETY: the caller's promise. An instantiated graph does not need its template.
        unsafe {
            let ended = call_in!(self, cuStreamEndCapture(stream as _, &mut template));
            let _ = call!(self.library, cuStreamDestroy_v2(stream as _));
            ended?;
            let made = call!(self.library, cuGraphInstantiateWithFlags(&mut graph, template, 0));
            let _ = call!(self.library, cuGraphDestroy(template));
            made.map(|()| graph as Handle)
        }
    }

    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuGraphLaunch(graph as _, stream as _)) }
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { call_in!(self, cuGraphExecDestroy(graph as _)) }
    }
}
