//! One allocation on one device.
//!
//! Work on the CPU ends before its launch returns, and a GPU waits for its queue before it frees.
//! So queued work needs no handle on a buffer, and forgetting one can only leak.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::{Device, Error};

/// A cache line, and the widest vector. GPUs align to more.
const ALIGNMENT: usize = 64;

pub(crate) struct Buffer {
    device: Device,
    /// What the allocator returned.
    allocation: u64,
    bytes: usize,
}

/// Aligning by hand keeps `calloc`, whose fresh pages cost nothing until they are touched.
fn host_layout(bytes: usize) -> Option<Layout> {
    Layout::array::<u8>(bytes.checked_add(ALIGNMENT)?).ok()
}

impl Buffer {
    /// Zeros on the CPU, and unwritten memory on a GPU.
    fn allocate(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let allocation = match device.gpu() {
            Some(gpu) => gpu.allocate(bytes)?,
            None => host_layout(bytes)
                // SAFETY: the layout is not empty.
                .map(|layout| unsafe { alloc::alloc_zeroed(layout) } as u64)
                .filter(|&address| address != 0)
                .ok_or_else(|| device.out_of_memory(bytes))?,
        };
        Ok(Buffer { device: device.clone(), allocation, bytes })
    }

    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let buffer = Buffer::allocate(device, bytes)?;
        if let Some(gpu) = device.gpu() {
            // SAFETY: the buffer is new, and this long.
            unsafe { gpu.zero(buffer.address(), bytes)? };
        }
        Ok(buffer)
    }

    pub fn from_bytes(device: &Device, data: &[u8]) -> Result<Buffer, Error> {
        let buffer = Buffer::allocate(device, data.len())?;
        // SAFETY: the buffer is new, and as long as the data.
        unsafe {
            match device.gpu() {
                Some(gpu) => gpu.upload(buffer.address(), data)?,
                None => ptr::copy_nonoverlapping(data.as_ptr(), buffer.address() as _, data.len()),
            }
        }
        Ok(buffer)
    }

    /// Fills `output` from element `first` on, once queued work is done.
    pub fn read<T>(&self, first: usize, output: &mut [MaybeUninit<T>]) -> Result<(), Error> {
        let (offset, bytes) = (first * size_of::<T>(), size_of_val(output));
        assert!(offset + bytes <= self.bytes, "a view stays in its buffer");
        let (source, output) = (self.address() + offset as u64, output.as_mut_ptr().cast());
        // SAFETY: the range is in the buffer, and `output` is `bytes` bytes that may hold anything.
        // The caller's view borrows the whole buffer, so no thread is writing it.
        unsafe {
            match self.device.gpu() {
                Some(gpu) => gpu.download(slice::from_raw_parts_mut(output, bytes), source)?,
                None => ptr::copy_nonoverlapping(source as _, output, bytes),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    #[inline]
    pub fn address(&self) -> u64 {
        match self.device.gpu() {
            Some(_) => self.allocation,
            None => self.allocation.next_multiple_of(ALIGNMENT as u64),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `allocate` got the memory in just this way, and nothing else frees it.
        unsafe {
            if let Some(gpu) = self.device.gpu() {
                gpu.free(self.allocation);
            } else if let Some(layout) = host_layout(self.bytes) {
                alloc::dealloc(self.allocation as *mut u8, layout);
            }
        }
    }
}
