//! Allocations, pools, and queued fills and copies.

use std::slice;
use std::sync::Arc;

use crate::state::{Context, Driver, Handle, Object, fails_with, in_context, put, require};
use crate::status::{
    FROM_THE_FUTURE, INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY, Status,
};

const RELEASE_THRESHOLD: u32 = 4;

impl Context {
    fn require_allocated(&self, address: u64, bytes: usize) -> Result<(), Status> {
        let (start, &length) =
            self.allocations.range(..=address).next_back().ok_or(INVALID_VALUE)?;
        require(((address - start) as usize).checked_add(bytes).is_some_and(|end| end <= length))
    }

    fn allocate(&mut self, bytes: usize) -> Result<u64, Status> {
        if fails_with("new-error") {
            return Err(FROM_THE_FUTURE);
        }
        require(bytes > 0)?;
        let address = self.gpu.alloc(bytes).map_err(|_| OUT_OF_MEMORY)?;
        self.allocations.insert(address, bytes);
        Ok(address)
    }

    fn read(&self, from: u64, bytes: usize) -> Result<Vec<u8>, tile_sim::Error> {
        let mut data = vec![0; bytes];
        self.gpu.copy_out(&mut data, from).map(|()| data)
    }
}

fn require_pools() -> Result<(), Status> {
    if fails_with("no-pools") { Err(NOT_SUPPORTED) } else { Ok(()) }
}

fn require_pool(driver: &Driver, pool: Handle, of: usize) -> Result<(), Status> {
    let found =
        matches!(driver.objects.get(&pool), Some(&Object::Pool { context }) if context == of);
    found.then_some(()).ok_or(INVALID_HANDLE)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAlloc_v2(output: *mut u64, bytes: usize) -> Status {
    // SAFETY: the caller's promise.
    in_context(|driver, context| unsafe { put(output, driver.contexts[context].allocate(bytes)?) })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    in_context(|driver, context| {
        driver.contexts[context].allocations.remove(&address);
        driver.contexts[context].gpu.free(address).map_err(|_| INVALID_VALUE)
    })
}

/// The properties begin with the kind of allocation, the kinds of handle, and a place's kind and number.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemPoolCreate(output: *mut Handle, properties: *const [u32; 4]) -> Status {
    // SAFETY: the caller's promise.
    in_context(|driver, context| unsafe {
        require_pools()?;
        require(properties.as_ref() == Some(&[1, 0, 1, context as u32]))?;
        put(output, driver.add(Object::Pool { context }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Handle, which: u32, value: usize) -> Status {
    in_context(|driver, context| {
        require_pool(driver, pool, context).and(require(which == RELEASE_THRESHOLD && value != 0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(pool: Handle, _keep: usize) -> Status {
    in_context(|driver, context| require_pool(driver, pool, context))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocAsync(output: *mut u64, bytes: usize, stream: Handle) -> Status {
    in_context(|driver, context| {
        require_pools().and(driver.stream(context, stream))?;
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.contexts[context].allocate(bytes)?) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocFromPoolAsync(
    output: *mut u64,
    bytes: usize,
    pool: Handle,
    stream: Handle,
) -> Status {
    in_context(|driver, context| {
        require_pool(driver, pool, context).and(driver.stream(context, stream))?;
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.contexts[context].allocate(bytes)?) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    in_context(|driver, context| {
        let stream = require_pools().and(driver.stream(context, stream))?;
        driver.contexts[context].allocations.remove(&address).ok_or(INVALID_VALUE)?;
        driver
            .push(stream, Arc::new(move |driver| Ok(driver.contexts[context].gpu.free(address)?)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemHostAlloc(output: *mut usize, bytes: usize, flags: u32) -> Status {
    in_context(|driver, _| {
        require(bytes > 0 && flags <= 1)?;
        let mut memory = Vec::new();
        memory.try_reserve_exact(bytes.div_ceil(16)).map_err(|_| OUT_OF_MEMORY)?;
        memory.resize(bytes.div_ceil(16), u128::MAX);
        let address = memory.as_mut_ptr() as usize;
        driver.pinned.insert(address, memory);
        // SAFETY: the caller's promise.
        unsafe { put(output, address) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: usize) -> Status {
    in_context(|driver, _| driver.pinned.remove(&address).map(drop).ok_or(INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle) -> Status {
    in_context(|driver, context| {
        driver.contexts[context].require_allocated(to, bytes)?;
        let fill =
            move |driver: &mut Driver| Ok(driver.contexts[context].gpu.memset(to, value, bytes)?);
        driver.enqueue(context, stream, Arc::new(fill))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    host: usize,
    bytes: usize,
    stream: Handle,
) -> Status {
    in_context(|driver, context| {
        require(host != 0).and(driver.contexts[context].require_allocated(to, bytes))?;
        let upload = move |driver: &mut Driver| {
            // SAFETY: it is not null, and the caller keeps these bytes until it has waited for the copy.
            let data = unsafe { slice::from_raw_parts(host as *const u8, bytes) };
            Ok(driver.contexts[context].gpu.copy_in(to, data)?)
        };
        driver.enqueue(context, stream, Arc::new(upload))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    host: usize,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> Status {
    in_context(|driver, context| {
        require(host != 0).and(driver.contexts[context].require_allocated(from, bytes))?;
        let download = move |driver: &mut Driver| {
            let data = driver.contexts[context].read(from, bytes)?;
            // SAFETY: it is not null, and the caller leaves these bytes alone until it has waited
            // for the copy. `data` is as long, and is new.
            unsafe { (host as *mut u8).copy_from_nonoverlapping(data.as_ptr(), bytes) };
            Ok(())
        };
        driver.enqueue(context, stream, Arc::new(download))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> Status {
    let context = crate::state::CURRENT.get();
    cuMemcpyPeerAsync(to, context, from, context, bytes, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: u64,
    to_context: Handle,
    from: u64,
    from_context: Handle,
    bytes: usize,
    stream: Handle,
) -> Status {
    in_context(|driver, context| {
        let (target, source) = (driver.context(to_context)?, driver.context(from_context)?);
        driver.contexts[target].require_allocated(to, bytes)?;
        driver.contexts[source].require_allocated(from, bytes)?;
        require(target != source || to.abs_diff(from) >= bytes as u64)?;
        let copy = move |driver: &mut Driver| {
            let data = driver.contexts[source].read(from, bytes)?;
            Ok(driver.contexts[target].gpu.copy_in(to, &data)?)
        };
        driver.enqueue(context, stream, Arc::new(copy))
    })
}
