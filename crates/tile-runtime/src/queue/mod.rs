//! Queues: lines of work on a device that may overlap one another.

mod event;
mod graph;
mod history;
mod loans;
mod pinned;
mod submit;

use std::fmt;
use std::sync::Arc;

pub(crate) use event::Watchers;
pub use event::{Completion, Event};
pub use graph::Graph;
pub(crate) use graph::Used;
pub(crate) use history::{Access, History};
pub use loans::{Buffers, Loans};
pub use pinned::Pinned;
pub(crate) use submit::{
    Check, Destination, Step, Touch, is_recording, perform, record, record_check,
    refuse_in_recording,
};

use crate::gpu::{Handle, Lane, StreamOwner};
use crate::{Device, Error};

/// A line of work on a device. Its work runs in order, and may overlap that of other queues.
///
/// A tensor may be used on any queue at any time: work waits for what other queues were asked to
/// do to its tensors before it. So queues change when things happen, never what they compute.
/// Clones are the same queue. On the CPU, work is done before the call that asks for it returns.
#[derive(Clone)]
pub struct Queue {
    device: Device,
    /// `None` for the device's default queue.
    lease: Option<Arc<Lease>>,
}

struct Lease {
    device: Device,
    lane: Lane,
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A failure here is reported again by the next call on the device.
        let _ = self.device.gpu().map(|gpu| gpu.release(self.lane));
    }
}

impl Queue {
    /// A new queue. A GPU has at most 64 at once, its default one included.
    pub fn new(device: &Device) -> Result<Queue, Error> {
        Queue::lease(device, None)
    }

    pub(crate) fn lease(
        device: &Device,
        foreign: Option<(Handle, StreamOwner)>,
    ) -> Result<Queue, Error> {
        let lane = device.gpu().map(|gpu| gpu.lease(foreign)).transpose()?;
        let lease = lane.map(|lane| Arc::new(Lease { device: device.clone(), lane }));
        Ok(Queue { device: device.clone(), lease })
    }

    /// The queue that gets the device's work outside any [scope](Queue::scope).
    pub fn default_of(device: &Device) -> Queue {
        Queue { device: device.clone(), lease: None }
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs `work`, and gives this queue all that the calling thread asks of its device meanwhile:
    /// launches, allocations, copies, reads and replays.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        submit::in_scope(self, work)
    }

    /// Waits for its work, and reports any fault.
    pub fn synchronize(&self) -> Result<(), Error> {
        refuse_in_recording("wait")?;
        self.destination().map_or(Ok(()), |on| on.gpu.synchronize(on.lane))
    }

    /// The end of the work that it has been given so far.
    pub fn event(&self) -> Result<Event, Error> {
        refuse_in_recording("make an event")?;
        Event::at_end_of(self)
    }

    /// Holds back its later work until `event`, which may be any device's. Only between devices
    /// of different kinds does this block the calling thread.
    pub fn wait(&self, event: &Event) -> Result<(), Error> {
        refuse_in_recording("wait")?;
        match self.destination().zip(event.marker()) {
            Some((on, marker)) => on.gpu.wait(on.lane, marker),
            None => event.synchronize(),
        }
    }

    /// `None` on the CPU.
    #[inline]
    pub(crate) fn destination(&self) -> Option<Destination<'_>> {
        let gpu = self.device.gpu()?;
        Some(Destination {
            gpu,
            lane: self.lease.as_ref().map_or(gpu.default_lane, |own| own.lane),
        })
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.lease.as_ref().map_or(0, |own| own.lane.index);
        write!(f, "queue {number} of {}", self.device)
    }
}
