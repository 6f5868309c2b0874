//! One allocation on one device.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr;

use crate::{Device, Error};

/// A cache line, and the widest vector.
const HOST_ALIGNMENT: usize = 64;

pub(crate) struct Buffer {
    device: Device,
    /// What the allocator returned.
    allocation: u64,
    bytes: usize,
}

/// Aligning by hand keeps `calloc`, whose fresh pages cost nothing until they are touched.
fn host_layout(bytes: usize) -> Option<Layout> {
    Layout::array::<u8>(bytes.checked_add(HOST_ALIGNMENT)?).ok()
}

impl Buffer {
    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        // SAFETY: the layout is not empty.
        let start = host_layout(bytes).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
        let start = start.filter(|at| !at.is_null()).ok_or_else(|| device.out_of_memory(bytes))?;
        Ok(Buffer { device: device.clone(), allocation: start as u64, bytes })
    }

    pub fn from_bytes(device: &Device, data: &[u8]) -> Result<Buffer, Error> {
        let buffer = Buffer::zeroed(device, data.len())?;
        // SAFETY: the buffer is new, and as long as the data.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), buffer.address() as *mut u8, data.len()) };
        Ok(buffer)
    }

    pub fn read<T>(&self, first: usize, output: &mut [MaybeUninit<T>]) -> Result<(), Error> {
        let (offset, bytes) = (first * size_of::<T>(), size_of_val(output));
        assert!(offset + bytes <= self.bytes, "a view stays in its buffer");
        let source = self.address() + offset as u64;
        // SAFETY: the range is in the buffer.
        unsafe { ptr::copy_nonoverlapping(source as *const u8, output.as_mut_ptr().cast(), bytes) };
        Ok(())
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.allocation.next_multiple_of(HOST_ALIGNMENT as u64)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(layout) = host_layout(self.bytes) {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.allocation as *mut u8, layout) }
        }
    }
}
