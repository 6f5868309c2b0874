//! The [`Driver`] of a Vulkan device.

use std::sync::atomic::Ordering;
use std::time::Duration;

use ash::vk;
use tile_codegen::MapArguments;

use super::Vulkan;
use super::batches::Ticket;
use super::loader::Named;
use crate::gpu::driver::{Direction, Driver, Entry, Failure, FailureKind, Geometry, Handle};
use crate::gpu::{EncodedMap, MAX_LANES};
use crate::lock;

/// What an event's handle points to.
struct Event {
    ticket: Ticket,
    /// A pool of one query, if it is timed.
    timestamp: Option<vk::QueryPool>,
}

/// # Safety
/// The handle is a live event's.
unsafe fn event_at<'a>(handle: Handle) -> &'a Event {
    // SAFETY: the caller's promise.
    unsafe { &*(handle as *const Event) }
}

fn unsupported<T>(call: &'static str, cause: &str) -> Result<T, Failure> {
    Err(Failure { call, kind: FailureKind::Other, cause: cause.into() })
}

impl Vulkan {
    fn stamp(&self, stream: Handle) -> Result<Event, Failure> {
        if self.timestamp_bits == 0 {
            return unsupported("vkCmdWriteTimestamp", "its compute queues have no timestamps");
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP);
        // SAFETY: commands on one query take effect in the order of their submission, so a pool may
        // be used again while its last write is still queued.
        unsafe {
            let create = || self.device.create_query_pool(&info.query_count(1), None);
            let pool =
                lock(&self.queries).pop().map_or_else(create, Ok).named("vkCreateQueryPool")?;
            let ticket = self.push(stream, |commands| {
                self.device.cmd_reset_query_pool(commands, pool, 0, 1);
                let last = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
                self.device.cmd_write_timestamp(commands, last, pool, 0);
            })?;
            Ok(Event { ticket, timestamp: Some(pool) })
        }
    }

    /// # Safety
    /// The event is timed, and has been reached.
    unsafe fn ticks(&self, event: &Event) -> Result<u64, Failure> {
        let (pool, mut ticks) = (event.timestamp.expect("it is timed"), [0_u64]);
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the caller's promise.
        unsafe { self.device.get_query_pool_results(pool, 0, &mut ticks, flags) }
            .named("vkGetQueryPoolResults")?;
        Ok(ticks[0])
    }
}

impl Driver for Vulkan {
    fn create_stream(&self) -> Result<Handle, Failure> {
        let stream = self.streams.fetch_add(1, Ordering::Relaxed);
        assert!(stream < MAX_LANES, "a lane keeps its stream");
        Ok(stream)
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<(), Failure> {
        self.batches.wait(self.batches.end_of(stream)?)
    }

    unsafe fn allocate(&self, stream: Handle, bytes: usize) -> Result<u64, Failure> {
        let (address, ticket) =
            lock(&self.memory).allocate(bytes as u64, || self.batches.done())?;
        self.batches.hold_back(stream, ticket).map(|()| address)
    }

    unsafe fn free(&self, stream: Handle, address: u64) -> Result<(), Failure> {
        let ticket = self.batches.end_of(stream)?;
        lock(&self.memory).free(address, ticket)
    }

    fn trim(&self) -> Result<(), Failure> {
        self.destroy_idle_graphs()?;
        lock(&self.memory).release_spares(self.batches.done()?, 0)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<u64>, Failure> {
        lock(&self.memory).allocate_host(bytes as u64).map(Some)
    }

    unsafe fn free_pinned(&self, address: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { lock(&self.memory).free_host(address) }
    }

    unsafe fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.fill(stream, address, bytes as u64) }
    }

    unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(stream, direction, to, from, bytes as u64) }
    }

    fn load(&self, _: &str, _: &str, _: u32) -> Result<Entry, Failure> {
        unsupported("loading PTX", "a Vulkan device runs only SPIR-V")
    }

    unsafe fn unload(&self, module: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.destroy_pipeline(module) };
        Ok(())
    }

    fn encode_map(&self, _: &MapArguments) -> Result<EncodedMap, Failure> {
        unsupported("encoding a tensor map", "a Vulkan device has none")
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.dispatch(stream, function, geometry.grid, params) }
    }

    unsafe fn record(&self, stream: Handle, timed: bool) -> Result<Handle, Failure> {
        let event = match timed {
            true => self.stamp(stream)?,
            false => Event { ticket: self.batches.end_of(stream)?, timestamp: None },
        };
        Ok(Box::into_raw(Box::new(event)) as Handle)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        lock(&self.queries).extend(unsafe { Box::from_raw(event as *mut Event) }.timestamp);
        Ok(())
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        self.batches.hold_back(stream, unsafe { event_at(event) }.ticket)
    }

    unsafe fn is_reached(&self, event: Handle) -> Result<bool, Failure> {
        // SAFETY: the caller's promise.
        let ticket = unsafe { event_at(event) }.ticket;
        self.batches.submit_through(ticket)?;
        Ok(ticket <= self.batches.done()?)
    }

    unsafe fn block_until(&self, event: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        self.batches.wait(unsafe { event_at(event) }.ticket)
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure> {
        // SAFETY: the caller's promise.
        let (start, end) = unsafe { (self.ticks(event_at(start))?, self.ticks(event_at(end))?) };
        let ticks = end.wrapping_sub(start) & u64::MAX >> (64 - self.timestamp_bits);
        Ok(Duration::from_nanos((ticks as f64 * self.tick_nanoseconds) as u64))
    }

    fn begin_graph(&self) -> Result<Handle, Failure> {
        self.begin_recording()
    }

    unsafe fn end_graph(&self, stream: Handle) -> Result<Handle, Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.end_recording(stream) }
    }

    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.replay(stream, graph) }
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.retire_graph(graph) }
    }
}
