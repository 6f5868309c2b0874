//! One allocation on one device.
//!
//! Work on the CPU ends before its launch returns, and a GPU's memory is freed behind the work that
//! its history names. So queued work needs no handle on a buffer, and forgetting one can only leak.

use std::alloc::{self, Layout};
use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::Arc;

use crate::gpu::Direction;
use crate::queue::{Access, Destination, History, is_recording, record, refuse_in_recording};
use crate::{Device, Error};

/// A cache line, and the widest vector. GPUs align to more.
const ALIGNMENT: usize = 64;

pub(crate) struct Buffer {
    device: Device,
    address: u64,
    bytes: usize,
    origin: Origin,
    pub history: History,
}

enum Origin {
    /// The host's allocator, which returned this.
    Heap(u64),
    /// The GPU's pool.
    Pool,
    /// The driver's page-locked host memory.
    Pinned,
    /// Another library. This keeps the memory alive.
    Foreign(Box<dyn Any + Send + Sync>),
}

/// Aligning by hand keeps `calloc`, whose fresh pages cost nothing until they are touched.
fn host_layout(bytes: usize) -> Option<Layout> {
    Layout::array::<u8>(bytes.checked_add(ALIGNMENT)?).ok()
}

/// A large tensor on small pages misses the address cache on every few rows. Only the huge pages that
/// lie wholly within it are asked for, so it takes no more memory.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(address: usize, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, end) =
        (address.next_multiple_of(HUGE_PAGE), (address + bytes) / HUGE_PAGE * HUGE_PAGE);
    if start < end {
        // SAFETY: the range is ours, and the advice changes no contents. It may be refused.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
}

impl Buffer {
    /// Fails the build unless every buffer is aligned for `T`.
    pub const fn suits<T>() {
        const { assert!(align_of::<T>() <= ALIGNMENT, "an element is aligned to at most 64 bytes") }
    }

    fn new(device: &Device, address: u64, bytes: usize, origin: Origin) -> Buffer {
        Buffer { device: device.clone(), address, bytes, origin, history: History::default() }
    }

    /// Zeros in the host's memory.
    fn on_heap(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let allocation = host_layout(bytes)
            // SAFETY: the layout is not empty.
            .map(|layout| unsafe { alloc::alloc_zeroed(layout) } as u64)
            .filter(|&address| address != 0)
            .ok_or_else(|| Device::cpu().out_of_memory(bytes))?;
        let address = allocation.next_multiple_of(ALIGNMENT as u64);
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(address as usize, bytes);
        Ok(Buffer::new(device, address, bytes, Origin::Heap(allocation)))
    }

    /// Zeros on the CPU, and on a GPU unwritten memory that this thread's queue may use.
    pub fn allocate(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let Some(gpu) = device.gpu() else { return Buffer::on_heap(device, bytes) };
        let on = Destination::current(gpu);
        let buffer = Buffer::new(device, gpu.allocate(on.lane, bytes)?, bytes, Origin::Pool);
        on.claim(&buffer, Access::Write)?;
        Ok(buffer)
    }

    /// In a recording, they are zeros now and again at this point of each replay.
    pub fn zeroed(device: &Device, bytes: usize) -> Result<Arc<Buffer>, Error> {
        let buffer = Arc::new(Buffer::allocate(device, bytes)?);
        let address = buffer.address;
        if let Some(gpu) = device.gpu() {
            // SAFETY: the buffer is new, and this long.
            unsafe { gpu.zero(Destination::current(gpu).lane.stream, address, bytes)? };
        }
        if is_recording() {
            let owner = device.clone();
            // SAFETY: a graph runs its steps only with the use of their buffers.
            let zero = move |stream| unsafe { owner.zero(stream, address, bytes) };
            record(device, [(&buffer, Access::Write)], Box::new(zero))?;
        }
        Ok(buffer)
    }

    /// Zeros in host memory that `device` copies from without staging.
    pub fn pinned(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let pinned = device.gpu().map(|gpu| gpu.allocate_pinned(bytes.max(1))).transpose()?;
        let Some(address) = pinned.flatten() else { return Buffer::on_heap(device, bytes) };
        // SAFETY: the memory is new, and this long.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Ok(Buffer::new(device, address, bytes, Origin::Pinned))
    }

    /// Memory that `owner` keeps alive, and that this thread's queue may use.
    pub fn foreign(
        device: &Device,
        address: u64,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Buffer, Error> {
        let buffer = Buffer::new(device, address, bytes, Origin::Foreign(owner));
        buffer.claim(Access::Write)?;
        Ok(buffer)
    }

    /// Copies `data` to `address`, and waits.
    ///
    /// # Safety
    /// The range is in the buffer, which the caller has to itself.
    pub unsafe fn write(&self, address: u64, data: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.exchange(Access::Write, address, data.as_ptr() as u64, data.len()) }
    }

    /// Fills `output` from element `first` on, once queued work on the buffer is done.
    pub fn read<T>(&self, first: usize, output: &mut [MaybeUninit<T>]) -> Result<(), Error> {
        let (offset, bytes) = (first * size_of::<T>(), size_of_val(output));
        assert!(offset + bytes <= self.bytes, "a view stays in its buffer");
        let (from, to) = (self.address + offset as u64, output.as_mut_ptr() as u64);
        // SAFETY: the range is in the buffer, and `output` is `bytes` bytes that may hold anything.
        // The caller's view borrows the whole buffer, so no thread is writing it.
        unsafe { self.exchange(Access::Read, to, from, bytes) }
    }

    /// # Safety
    /// One range is in the buffer, which the caller may use in this way, and the other is the host's.
    unsafe fn exchange(
        &self,
        access: Access,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Error> {
        refuse_in_recording("copy to or from the host")?;
        let direction =
            if access == Access::Read { Direction::ToHost } else { Direction::FromHost };
        self.claim(access)?;
        let on = self.device.gpu().map(Destination::current);
        // SAFETY: the caller's promise, and the host's range outlives the wait.
        unsafe { self.device.copy(on.map_or(0, |on| on.lane.stream), direction, to, from, bytes)? };
        on.map_or(Ok(()), |on| on.gpu.synchronize(on.lane))
    }

    /// Readies the buffer for work that the caller will put on this thread's queue.
    pub fn claim(&self, access: Access) -> Result<(), Error> {
        self.device.gpu().map_or(Ok(()), |gpu| Destination::current(gpu).claim(self, access))
    }

    /// Blocks until the host, or another library, may use the buffer in this way.
    pub fn block(&self, access: Access) -> Result<(), Error> {
        self.device.gpu().map_or(Ok(()), |gpu| self.history.block(gpu, access))
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether another buffer may be the same memory.
    #[inline]
    pub fn is_foreign(&self) -> bool {
        matches!(self.origin, Origin::Foreign(_))
    }

    /// Memory that the device may still be using leaks, and the next call reports the fault again.
    fn release(&mut self) -> Result<(), Error> {
        let (address, gpu) = (self.address, self.device.gpu());
        let origin = std::mem::replace(&mut self.origin, Origin::Pool);
        if let (Origin::Pool, Some(gpu)) = (&origin, gpu) {
            // SAFETY: the memory is the pool's, and the lane is behind all its uses.
            let free = |lane| unsafe { gpu.free(lane, address) };
            return if self.bytes == 0 { Ok(()) } else { self.history.end(gpu, free) };
        }
        if let Err(error) = self.block(Access::Write) {
            std::mem::forget(origin);
            return Err(error);
        }
        // SAFETY: the memory was allocated in just this way, and nothing uses it any more.
        unsafe {
            match (origin, gpu, host_layout(self.bytes)) {
                (Origin::Heap(allocation), _, Some(layout)) => {
                    alloc::dealloc(allocation as *mut u8, layout);
                }
                (Origin::Pinned, Some(gpu), _) => gpu.free_pinned(address)?,
                (Origin::Foreign(owner), ..) => drop(owner),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            tracing::warn!(target: "tile_kernel::device", bytes = self.bytes, %error, "memory was not freed");
        }
    }
}
