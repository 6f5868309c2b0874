//! Graphs, each a secondary command buffer that any number of batches may run at once.

use ash::vk;

use super::Vulkan;
use super::batches::{Ticket, allocate, barrier};
use super::loader::Named;
use crate::gpu::driver::Failure;
use crate::gpu::{Handle, MAX_LANES};
use crate::lock;

/// What the handle of a graph, or of the stream that notes one, points to. It has its own pool, so
/// that recording it takes no lock.
pub(super) struct Graph {
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    is_empty: bool,
}

impl Vulkan {
    /// Has `record` add its commands to a stream, or to the graph that it notes.
    pub(super) fn push(
        &self,
        stream: Handle,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Result<Ticket, Failure> {
        if stream < MAX_LANES {
            return self.batches.push(stream, record);
        }
        // SAFETY: any other stream is from `begin_recording`, and is one thread's until it ends.
        unsafe {
            let graph = &mut *(stream as *mut Graph);
            if !std::mem::take(&mut graph.is_empty) {
                barrier(&self.device, graph.commands);
            }
            record(graph.commands);
        }
        Ok(0)
    }

    pub(super) fn begin_recording(&self) -> Result<Handle, Failure> {
        self.destroy_idle_graphs()?;
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        let info = (vk::CommandBufferBeginInfo::default().inheritance_info(&inheritance))
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // SAFETY: the pool and its buffer are new.
        unsafe {
            let pool = self.device.create_command_pool(&pool, None).named("vkCreateCommandPool")?;
            let begin = |commands| {
                self.device.begin_command_buffer(commands, &info).named("vkBeginCommandBuffer")?;
                Ok(Box::into_raw(Box::new(Graph { pool, commands, is_empty: true })) as Handle)
            };
            (allocate(&self.device, pool, vk::CommandBufferLevel::SECONDARY).and_then(begin))
                .inspect_err(|_| self.device.destroy_command_pool(pool, None))
        }
    }

    /// # Safety
    /// The stream is from [`Vulkan::begin_recording`], and is not used again.
    pub(super) unsafe fn end_recording(&self, stream: Handle) -> Result<Handle, Failure> {
        // SAFETY: the caller's promise.
        unsafe {
            let ended = self.device.end_command_buffer((*(stream as *const Graph)).commands);
            ended.named("vkEndCommandBuffer").inspect_err(|_| drop(self.retire_graph(stream)))?;
        }
        Ok(stream)
    }

    /// # Safety
    /// The graph is live, and so are its buffers.
    pub(super) unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let queued = self.push(stream, |commands| unsafe {
            self.device.cmd_execute_commands(commands, &[(*(graph as *const Graph)).commands]);
        });
        queued.map(drop)
    }

    /// # Safety
    /// The graph is live, and is not used again.
    pub(super) unsafe fn retire_graph(&self, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let graph = unsafe { Box::from_raw(graph as *mut Graph) };
        let ticket = self.batches.end()?;
        lock(&self.retired).push((ticket, graph.pool));
        self.destroy_idle_graphs()
    }

    pub(super) fn destroy_idle_graphs(&self) -> Result<(), Failure> {
        let done = self.batches.done()?;
        for (_, pool) in lock(&self.retired).extract_if(.., |&mut (ticket, _)| ticket <= done) {
            // SAFETY: every batch that ran it is done.
            unsafe { self.device.destroy_command_pool(pool, None) };
        }
        Ok(())
    }
}
