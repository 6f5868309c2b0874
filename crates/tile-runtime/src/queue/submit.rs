//! Where this thread's work goes: to the graph that it is recording, else to the queue that the
//! work names, else to that of the innermost scope, else to the device's default queue.

use std::cell::RefCell;
use std::sync::Arc;

use super::history::Access;
use super::{Queue, Used};
use crate::device::Buffer;
use crate::gpu::{Gpu, Handle, Lane};
use crate::{Device, Error};

/// A buffer that some work reads or writes.
pub(crate) type Touch<'a> = (&'a Arc<Buffer>, Access);

/// Recorded work. On a GPU it queues itself on the stream that it is given; on the CPU it runs.
pub(crate) type Step = Box<dyn Fn(Handle) -> Result<(), Error> + Send + Sync>;

/// What the host does in each replay, once the steps before it have been queued.
pub(crate) type Check = Box<dyn Fn(&Used) -> Result<(), Error> + Send + Sync>;

pub(super) struct Recording {
    device: Device,
    pub steps: Vec<Step>,
    /// Each with the number of steps before it.
    pub checks: Vec<(usize, Check)>,
    pub touches: Vec<(Arc<Buffer>, Access)>,
}

struct Surroundings {
    scopes: Vec<Queue>,
    recording: Option<Recording>,
}

thread_local! {
    static SURROUNDINGS: RefCell<Surroundings> =
        const { RefCell::new(Surroundings { scopes: Vec::new(), recording: None }) };
}

/// A thread that is ending has no scope and no recording.
#[inline]
fn look<T>(at: impl FnOnce(&Surroundings) -> Option<T>) -> Option<T> {
    SURROUNDINGS.try_with(|own| at(&own.borrow())).ok().flatten()
}

/// Runs a closure when dropped, so also on a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub(super) fn in_scope<T>(queue: &Queue, work: impl FnOnce() -> T) -> T {
    SURROUNDINGS.with_borrow_mut(|own| own.scopes.push(queue.clone()));
    let _leave = Finally(|| drop(SURROUNDINGS.with_borrow_mut(|own| own.scopes.pop())));
    work()
}

/// What `work` would have queued on `device`.
pub(super) fn recording_of(
    device: &Device,
    work: impl FnOnce() -> Result<(), Error>,
) -> Result<Recording, Error> {
    refuse_in_recording("record another graph")?;
    let (steps, checks, touches) = Default::default();
    let empty = Recording { device: device.clone(), steps, checks, touches };
    let take = || SURROUNDINGS.with_borrow_mut(|own| own.recording.take());
    SURROUNDINGS.with_borrow_mut(|own| own.recording = Some(empty));
    let _end = Finally(|| drop(take()));
    work().map(|()| take().expect("only this function ends a recording"))
}

#[inline]
pub(crate) fn is_recording() -> bool {
    look(|own| own.recording.as_ref().map(drop)).is_some()
}

/// Refuses what would happen once, now, though the code around it is to be replayed.
pub(crate) fn refuse_in_recording(action: &'static str) -> Result<(), Error> {
    if is_recording() { Err(Error::Recording { action }) } else { Ok(()) }
}

/// Adds a step to the recording, which there must be.
#[cold]
pub(crate) fn record<'a>(
    device: &Device,
    touches: impl IntoIterator<Item = Touch<'a>>,
    step: Step,
) -> Result<(), Error> {
    extend_recording(device, touches, |recording| recording.steps.push(step))
}

/// Like [`record`], for a check.
pub(crate) fn record_check<'a>(
    device: &Device,
    touches: impl IntoIterator<Item = Touch<'a>>,
    check: Check,
) -> Result<(), Error> {
    extend_recording(device, touches, |own| own.checks.push((own.steps.len(), check)))
}

fn extend_recording<'a>(
    device: &Device,
    touches: impl IntoIterator<Item = Touch<'a>>,
    add: impl FnOnce(&mut Recording),
) -> Result<(), Error> {
    SURROUNDINGS.with_borrow_mut(|own| {
        let recording = own.recording.as_mut().filter(|recording| recording.device == *device);
        let recording = recording.ok_or(Error::Recording { action: "use another device" })?;
        add(recording);
        let touches = touches.into_iter().map(|(buffer, access)| (buffer.clone(), access));
        recording.touches.extend(touches);
        Ok(())
    })
}

/// A lane of a GPU, to queue work on.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub gpu: &'a Gpu,
    pub lane: Lane,
}

impl<'a> Destination<'a> {
    /// This thread's queue on `gpu`.
    #[inline]
    pub fn current(gpu: &'a Gpu) -> Destination<'a> {
        let is_here = |on: &Destination<'_>| std::ptr::eq(on.gpu, gpu);
        let scoped = look(|own| {
            own.scopes.iter().filter_map(Queue::destination).rfind(is_here).map(|on| on.lane)
        });
        Destination { gpu, lane: scoped.unwrap_or(gpu.default_lane) }
    }

    /// Puts this lane behind the earlier uses of a buffer that conflict with `access`, for work
    /// that the caller will queue on it.
    pub fn claim(self, buffer: &Buffer, access: Access) -> Result<(), Error> {
        buffer.history.begin(self.gpu, self.lane, access, false).map(drop)
    }

    /// Has `work` queue itself, behind the earlier uses of its buffers on other lanes.
    #[inline]
    pub fn submit<'b>(
        self,
        touches: impl Iterator<Item = Touch<'b>> + Clone,
        work: impl FnOnce(Handle) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if touches.clone().all(|(buffer, access)| buffer.history.is_ready(self.lane, access)) {
            return work(self.lane.stream);
        }
        self.submit_with_waits(touches, false, work)
    }

    /// Like [`Destination::submit`]. With `wants_marker`, later uses wait for no more than `work`.
    #[cold]
    pub fn submit_with_waits<'b>(
        self,
        touches: impl Iterator<Item = Touch<'b>> + Clone,
        wants_marker: bool,
        work: impl FnOnce(Handle) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Destination { gpu, lane } = self;
        let mut marked = false;
        for (buffer, access) in touches.clone() {
            // Other threads may be reading unnoted on a lane that is ready, so it must stay so.
            if wants_marker && access == Access::Write || !buffer.history.is_ready(lane, access) {
                marked |= buffer.history.begin(gpu, lane, access, wants_marker)?;
            }
        }
        work(lane.stream)?;
        // The work is queued, and without a marker later uses merely wait for more.
        if marked && let Ok(marker) = gpu.mark(lane, false) {
            let marker = Arc::new(marker);
            touches.for_each(|(buffer, access)| buffer.history.finish(lane, access, &marker));
        }
        Ok(())
    }
}

/// Records `step`, or queues it on this thread's queue, or on the CPU runs it.
pub(crate) fn perform(
    device: &Device,
    touches: &[Touch<'_>],
    step: impl Fn(Handle) -> Result<(), Error> + Send + Sync + 'static,
) -> Result<(), Error> {
    let touches = touches.iter().copied();
    match device.gpu() {
        _ if is_recording() => record(device, touches, Box::new(step)),
        Some(gpu) => Destination::current(gpu).submit(touches, step),
        None => step(0),
    }
}
