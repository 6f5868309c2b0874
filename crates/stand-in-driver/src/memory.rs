//! Allocations, and queued fills and copies.

use std::slice;

use crate::state::{Context, Handle, fails_with, in_context, put, require};
use crate::status::{FROM_THE_FUTURE, INVALID_VALUE, OUT_OF_MEMORY, Status};

fn require_allocated(context: &Context, address: u64, bytes: usize) -> Result<(), Status> {
    let (start, &length) =
        context.allocations.range(..=address).next_back().ok_or(INVALID_VALUE)?;
    require(((address - start) as usize).checked_add(bytes).is_some_and(|end| end <= length))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAlloc_v2(output: *mut u64, bytes: usize) -> Status {
    in_context(|context| {
        if fails_with("new-error") {
            return Err(FROM_THE_FUTURE);
        }
        require(bytes > 0)?;
        let address = context.gpu.alloc(bytes).map_err(|_| OUT_OF_MEMORY)?;
        context.allocations.insert(address, bytes);
        // SAFETY: the caller's promise.
        unsafe { put(output, address) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    in_context(|context| {
        context.allocations.remove(&address);
        context.gpu.free(address).map_err(|_| INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle) -> Status {
    in_context(|context| {
        require_allocated(context, to, bytes)?;
        context.enqueue(stream, move |context| context.gpu.memset(to, value, bytes))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    host: usize,
    bytes: usize,
    stream: Handle,
) -> Status {
    in_context(|context| {
        require(host != 0)?;
        require_allocated(context, to, bytes)?;
        context.enqueue(stream, move |context| {
            // SAFETY: the caller keeps the source until it has waited for the stream.
            context.gpu.copy_in(to, unsafe { slice::from_raw_parts(host as *const u8, bytes) })
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    host: usize,
    from: u64,
    bytes: usize,
    stream: Handle,
) -> Status {
    in_context(|context| {
        require(host != 0)?;
        require_allocated(context, from, bytes)?;
        context.enqueue(stream, move |context| {
            let data = read(context, from, bytes)?;
            // SAFETY: the caller keeps the destination until it has waited for the stream.
            unsafe { (host as *mut u8).copy_from_nonoverlapping(data.as_ptr(), bytes) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) -> Status {
    in_context(|context| {
        require_allocated(context, to, bytes)?;
        require_allocated(context, from, bytes)?;
        require(to.abs_diff(from) >= bytes as u64)?;
        context.enqueue(stream, move |context| {
            read(context, from, bytes).and_then(|data| context.gpu.copy_in(to, &data))
        })
    })
}

fn read(context: &Context, from: u64, bytes: usize) -> Result<Vec<u8>, tile_sim::Error> {
    let mut data = vec![0; bytes];
    context.gpu.copy_out(&mut data, from).map(|()| data)
}
