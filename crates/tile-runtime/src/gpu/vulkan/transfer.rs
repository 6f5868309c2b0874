//! Copies and fills. Ordinary host memory goes by way of two staging buffers, so that the host
//! works on one while the device works on the other.

use ash::vk;

use super::Vulkan;
use super::batches::Ticket;
use super::memory::{Place, Side};
use crate::gpu::driver::Failure;
use crate::gpu::{Direction, Handle};
use crate::lock;

const STAGE_BYTES: u64 = 4 << 20;
/// Fills are of whole words.
const WORD: u64 = 4;

/// The buffers that a device keeps for its transfers.
pub(super) struct Stages([Stage; 2]);

struct Stage {
    address: u64,
    place: Place,
    /// The end of the copy that last used it.
    ticket: Ticket,
}

impl Stages {
    pub fn new(memory: &mut super::Memory) -> Result<Stages, Failure> {
        let mut stage = || {
            let address = memory.allocate_host(STAGE_BYTES)?;
            Ok(Stage { address, place: memory.find(Side::Host, address, STAGE_BYTES)?, ticket: 0 })
        };
        Ok(Stages([stage()?, stage()?]))
    }
}

/// The offset and length of each piece of a staged copy.
fn pieces(bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..bytes).step_by(STAGE_BYTES as usize).map(move |at| (at, STAGE_BYTES.min(bytes - at)))
}

impl Vulkan {
    fn find(&self, side: Side, address: u64, bytes: u64) -> Result<Place, Failure> {
        lock(&self.memory).find(side, address, bytes)
    }

    /// # Safety
    /// As [`Driver::zero`](crate::gpu::driver::Driver::zero).
    pub(super) unsafe fn fill(&self, stream: Handle, to: u64, bytes: u64) -> Result<(), Failure> {
        let to = self.find(Side::Device, to, bytes)?;
        let head = (to.offset.next_multiple_of(WORD) - to.offset).min(bytes);
        let (body, tail) = ((bytes - head) / WORD * WORD, (bytes - head) % WORD);
        // SAFETY: the three parts lie apart in the buffer, and the body is whole words.
        let queued = self.push(stream, |commands| unsafe {
            if body > 0 {
                self.device.cmd_fill_buffer(commands, to.buffer, to.offset + head, body, 0);
            }
            for (at, bytes) in [(0, head), (head + body, tail)].into_iter().filter(|it| it.1 > 0) {
                self.record_copy(commands, to.plus(at), self.zeros, bytes);
            }
        });
        queued.map(drop)
    }

    /// # Safety
    /// As [`Driver::copy`](crate::gpu::driver::Driver::copy).
    pub(super) unsafe fn transfer(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: u64,
    ) -> Result<(), Failure> {
        let on_device = |address| self.find(Side::Device, address, bytes);
        let pinned = |address| self.find(Side::Host, address, bytes).ok();
        // SAFETY: the caller's promise.
        unsafe {
            let (to, from) = match direction {
                Direction::OnDevice => (on_device(to)?, on_device(from)?),
                Direction::FromHost => match pinned(from) {
                    Some(from) => (on_device(to)?, from),
                    None => return self.upload(stream, on_device(to)?, from, bytes),
                },
                Direction::ToHost => match pinned(to) {
                    Some(to) => (to, on_device(from)?),
                    None => return self.download(stream, to, on_device(from)?, bytes),
                },
            };
            self.push_copy(stream, direction, to, from, bytes).map(drop)
        }
    }

    /// # Safety
    /// Both ranges are this long, and `from` is the host's.
    unsafe fn upload(
        &self,
        stream: Handle,
        to: Place,
        from: u64,
        bytes: u64,
    ) -> Result<(), Failure> {
        let Stages(stages) = &mut *lock(&self.stages);
        for (at, length) in pieces(bytes) {
            stages.swap(0, 1);
            let [stage, other] = stages;
            self.batches.submit_through(other.ticket)?;
            self.batches.wait(stage.ticket)?;
            // SAFETY: the caller's promise, and the stage is idle and long enough.
            unsafe {
                (stage.address as *mut u8).copy_from_nonoverlapping((from + at) as _, length as _);
                stage.ticket =
                    self.push_copy(stream, Direction::FromHost, to.plus(at), stage.place, length)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both ranges are this long, and `to` is the host's.
    unsafe fn download(
        &self,
        stream: Handle,
        to: u64,
        from: Place,
        bytes: u64,
    ) -> Result<(), Failure> {
        let Stages(stages) = &mut *lock(&self.stages);
        let mut staged = None;
        for piece in pieces(bytes).map(Some).chain([None]) {
            stages.swap(0, 1);
            let [stage, other] = stages;
            if let Some((at, length)) = piece {
                self.batches.wait(stage.ticket)?;
                // SAFETY: the caller's promise, and the stage is idle and long enough.
                stage.ticket = unsafe {
                    self.push_copy(stream, Direction::ToHost, stage.place, from.plus(at), length)?
                };
                self.batches.submit_through(stage.ticket)?;
            }
            if let Some((at, length)) = std::mem::replace(&mut staged, piece) {
                self.batches.wait(other.ticket)?;
                // SAFETY: the caller's promise, and the other stage now holds that piece.
                unsafe {
                    ((to + at) as *mut u8).copy_from_nonoverlapping(other.address as _, length as _)
                };
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both ranges are this long, and lie apart.
    unsafe fn push_copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: Place,
        from: Place,
        bytes: u64,
    ) -> Result<Ticket, Failure> {
        // SAFETY: the caller's promise.
        self.push(stream, |commands| unsafe {
            self.record_copy(commands, to, from, bytes);
            if let Direction::ToHost = direction {
                // A semaphore alone does not show the device's writes to the host.
                let memory = (vk::MemoryBarrier::default())
                    .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
                    .dst_access_mask(vk::AccessFlags::HOST_READ | vk::AccessFlags::HOST_WRITE);
                let (copy, host) = (vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST);
                let flags = vk::DependencyFlags::empty();
                self.device.cmd_pipeline_barrier(commands, copy, host, flags, &[memory], &[], &[]);
            }
        })
    }

    /// # Safety
    /// The buffer is recording. Both ranges are this long, and lie apart.
    unsafe fn record_copy(&self, commands: vk::CommandBuffer, to: Place, from: Place, size: u64) {
        let region = vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size };
        // SAFETY: the caller's promise.
        unsafe { self.device.cmd_copy_buffer(commands, from.buffer, to.buffer, &[region]) };
    }
}
