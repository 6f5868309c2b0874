//! Buffers, cut from large allocations by `gpu-allocator`, and found again by their addresses.
//!
//! A freed buffer is kept as a spare. All work is on one queue, so the next allocation of its size
//! may have it at once, behind a barrier, though work on it is still queued. Spares go back when
//! they come to more than was ever in use at once.

use std::collections::{BTreeMap, VecDeque};

use ash::vk;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};

use super::batches::Ticket;
use super::loader::Named;
use crate::gpu::driver::{Failure, FailureKind};

const ALIGNMENT: u64 = 256;
/// The allocator's first block, and its largest. Each is twice the last.
const BLOCK_BYTES: (u64, u64) = (16 << 20, 256 << 20);

/// A place in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub buffer: vk::Buffer,
    pub offset: u64,
}

impl Place {
    pub fn plus(self, bytes: u64) -> Place {
        Place { offset: self.offset + bytes, ..self }
    }
}

/// Whose addresses a buffer is known by.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Device,
    Host,
}

struct Block {
    buffer: vk::Buffer,
    allocation: Allocation,
    address: u64,
    bytes: u64,
}

pub(super) struct Memory {
    device: ash::Device,
    allocator: Allocator,
    largest_allocation: u64,
    largest_heap: u64,
    /// For each side, by address.
    live: [BTreeMap<u64, Block>; 2],
    /// By size, oldest first, each with the end of the work that may use it.
    spares: BTreeMap<u64, VecDeque<(Ticket, Block)>>,
    spare_bytes: u64,
    live_bytes: u64,
    peak_bytes: u64,
}

fn failure_of(error: AllocationError) -> Failure {
    let cause = error.to_string();
    // The allocator keeps only the text of a status that it does not know.
    let kind = match error {
        AllocationError::OutOfMemory | AllocationError::FailedToMap(_) => FailureKind::OutOfMemory,
        _ if cause.contains("OUT_OF_HOST_MEMORY") => FailureKind::OutOfMemory,
        _ => FailureKind::Other,
    };
    Failure { call: "vkAllocateMemory", kind, cause }
}

/// Rounds up by at most a sixteenth, so that a spare serves the sizes near its own.
fn size_class(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 32).max(ALIGNMENT))
}

impl Memory {
    pub fn new(
        instance: &ash::Instance,
        physical_device: vk::PhysicalDevice,
        device: &ash::Device,
        largest_allocation: u64,
    ) -> Result<Memory, Failure> {
        let (first, largest) = BLOCK_BYTES;
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.clone(),
            device: device.clone(),
            physical_device,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: (AllocationSizes::new(first, first))
                .with_max_device_memblock_size(largest)
                .with_max_host_memblock_size(largest),
        });
        // SAFETY: the handle is this instance's.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical_device) };
        let heaps = memory.memory_heaps_as_slice().iter().map(|heap| heap.size);
        Ok(Memory {
            device: device.clone(),
            allocator: allocator.map_err(failure_of)?,
            largest_allocation: largest_allocation / ALIGNMENT * ALIGNMENT,
            largest_heap: heaps.max().unwrap_or(0),
            live: Default::default(),
            spares: BTreeMap::new(),
            spare_bytes: 0,
            live_bytes: 0,
            peak_bytes: 0,
        })
    }

    /// Device memory, and the work that its use must follow. `done` is asked only if spares are to
    /// go back.
    pub fn allocate(
        &mut self,
        bytes: u64,
        done: impl FnOnce() -> Result<Ticket, Failure>,
    ) -> Result<(u64, Ticket), Failure> {
        let bytes = self.size_for(bytes)?;
        let (ticket, block) = match self.spares.get_mut(&bytes).and_then(VecDeque::pop_back) {
            Some(spare) => {
                self.spare_bytes -= bytes;
                spare
            }
            None => {
                if self.spare_bytes > self.peak_bytes {
                    self.release_spares(done()?, self.peak_bytes)?;
                }
                (0, self.create(Side::Device, bytes)?)
            }
        };
        self.live_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        Ok((self.keep(Side::Device, block), ticket))
    }

    /// Makes a spare of device memory that no work after `ticket` uses.
    pub fn free(&mut self, address: u64, ticket: Ticket) -> Result<(), Failure> {
        let block = self.live[Side::Device as usize].remove(&address).ok_or_else(unknown)?;
        self.live_bytes -= block.bytes;
        self.spare_bytes += block.bytes;
        self.spares.entry(block.bytes).or_default().push_back((ticket, block));
        Ok(())
    }

    /// Gives back spares whose work is `done`, oldest first, until at most `room` bytes are left.
    pub fn release_spares(&mut self, done: Ticket, room: u64) -> Result<(), Failure> {
        self.spares.retain(|_, blocks| !blocks.is_empty());
        while self.spare_bytes > room {
            let sizes = self.spares.values_mut().filter(|blocks| !blocks.is_empty());
            let oldest = sizes.min_by_key(|blocks| blocks[0].0);
            let idle = oldest.and_then(|blocks| blocks.pop_front_if(|spare| spare.0 <= done));
            let Some((_, block)) = idle else { break };
            self.spare_bytes -= block.bytes;
            // SAFETY: its work is done.
            unsafe { self.destroy(block)? };
        }
        Ok(())
    }

    /// Host memory that the device copies to and from, and that needs no flushing.
    pub fn allocate_host(&mut self, bytes: u64) -> Result<u64, Failure> {
        let block = self.create(Side::Host, self.size_for(bytes)?)?;
        Ok(self.keep(Side::Host, block))
    }

    /// # Safety
    /// No work uses it any more.
    pub unsafe fn free_host(&mut self, address: u64) -> Result<(), Failure> {
        let block = self.live[Side::Host as usize].remove(&address).ok_or_else(unknown)?;
        // SAFETY: the caller's promise.
        unsafe { self.destroy(block) }
    }

    /// Where a range is, if it is all in one buffer.
    pub fn find(&self, side: Side, address: u64, bytes: u64) -> Result<Place, Failure> {
        let below = self.live[side as usize].range(..=address).next_back();
        let (start, block) = below.ok_or_else(unknown)?;
        let place = Place { buffer: block.buffer, offset: address - start };
        (place.offset.saturating_add(bytes) <= block.bytes).then_some(place).ok_or_else(unknown)
    }

    fn keep(&mut self, side: Side, block: Block) -> u64 {
        let address = block.address;
        self.live[side as usize].insert(address, block);
        address
    }

    fn size_for(&self, bytes: u64) -> Result<u64, Failure> {
        let most = self.largest_allocation;
        if bytes > self.largest_heap {
            return Err(failure_of(AllocationError::OutOfMemory));
        }
        if bytes > most {
            let cause = format!("{bytes} bytes are over its limit of {most} for one allocation");
            return Err(Failure { call: "vkAllocateMemory", kind: FailureKind::Other, cause });
        }
        Ok(size_class(bytes).min(most))
    }

    fn create(&mut self, side: Side, bytes: u64) -> Result<Block, Failure> {
        use vk::BufferUsageFlags as Usage;
        let copies = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let (usage, location) = match side {
            Side::Device => (
                copies | Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS,
                MemoryLocation::GpuOnly,
            ),
            // The host reads it too, which is slow unless it is cached.
            Side::Host => (copies, MemoryLocation::GpuToCpu),
        };
        let info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        // SAFETY: the size is within the device's limit. The memory meets the buffer's requirements,
        // and the allocator asks for device addresses.
        unsafe {
            let buffer = self.device.create_buffer(&info, None).named("vkCreateBuffer")?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let allocation = self.allocator.allocate(&AllocationCreateDesc {
                name: "",
                requirements: needs.alignment(needs.alignment.max(ALIGNMENT)),
                location,
                linear: true,
                allocation_scheme: AllocationScheme::GpuAllocatorManaged,
            });
            let allocation = (allocation.map_err(failure_of))
                .inspect_err(|_| self.device.destroy_buffer(buffer, None))?;
            let bound =
                self.device.bind_buffer_memory(buffer, allocation.memory(), allocation.offset());
            let block = Block { buffer, allocation, address: 0, bytes };
            if let Err(failure) = bound.named("vkBindBufferMemory") {
                return self.destroy(block).and(Err(failure));
            }
            let address = match side {
                Side::Device => (self.device).get_buffer_device_address(
                    &vk::BufferDeviceAddressInfo::default().buffer(buffer),
                ),
                Side::Host => block.allocation.mapped_ptr().expect("it is mapped").as_ptr() as u64,
            };
            Ok(Block { address, ..block })
        }
    }

    /// # Safety
    /// No work uses it any more.
    unsafe fn destroy(&mut self, block: Block) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.device.destroy_buffer(block.buffer, None) };
        self.allocator.free(block.allocation).map_err(failure_of)
    }
}

fn unknown() -> Failure {
    let cause = "the memory is not in one of this device's buffers".into();
    Failure { call: "finding a buffer", kind: FailureKind::Other, cause }
}
