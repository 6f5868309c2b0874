//! Points in a queue's work, which a thread, a task or another queue can wait for.
//!
//! A task's wait is done for it by a thread, one for each lane that has been awaited. That needs
//! nothing of the executor or the driver, and a fault wakes the task as success does.

use std::fmt;
use std::pin::Pin;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::{Queue, refuse_in_recording};
use crate::gpu::{MAX_LANES, Marker};
use crate::{Device, Error, lock};

/// The end of the work that a [`Queue`] had been given. It can be awaited under any executor.
#[derive(Clone)]
pub struct Event {
    device: Device,
    /// With the number of its lane. `None` on the CPU.
    marker: Option<(Arc<Marker>, u8)>,
}

impl Event {
    pub(super) fn at_end_of(queue: &Queue) -> Result<Event, Error> {
        let marker = match queue.destination() {
            Some(on) => Some((Arc::new(on.gpu.mark(on.lane, false)?), on.lane.index)),
            None => None,
        };
        Ok(Event { device: queue.device.clone(), marker })
    }

    pub(super) fn marker(&self) -> Option<&Marker> {
        self.marker.as_ref().map(|(marker, _)| &**marker)
    }

    /// Whether the work is done.
    pub fn is_complete(&self) -> Result<bool, Error> {
        self.device.gpu().zip(self.marker()).map_or(Ok(true), |(gpu, at)| gpu.is_reached(at))
    }

    /// Blocks until the work is done, and reports any fault.
    pub fn synchronize(&self) -> Result<(), Error> {
        refuse_in_recording("wait")?;
        self.device.gpu().zip(self.marker()).map_or(Ok(()), |(gpu, at)| gpu.block_until(at))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event of {}", self.device)
    }
}

impl IntoFuture for Event {
    type Output = Result<(), Error>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        let outcome = Arc::new(Mutex::new(Outcome::default()));
        let ready = match self.is_complete() {
            Ok(false) => watch(self, outcome.clone()).err().map(Err),
            known => Some(known.map(drop)),
        };
        if ready.is_some() {
            lock(&outcome).result = ready;
        }
        Completion(outcome)
    }
}

/// The future of an [`Event`]. Dropping it cancels nothing.
#[must_use = "the work goes on, but nothing waits for it"]
pub struct Completion(Arc<Mutex<Outcome>>);

#[derive(Default)]
struct Outcome {
    result: Option<Result<(), Error>>,
    waker: Option<Waker>,
}

impl Future for Completion {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut outcome = lock(&self.0);
        outcome.waker = Some(context.waker().clone());
        outcome.result.take().map_or(Poll::Pending, Poll::Ready)
    }
}

type Watch = (Event, Arc<Mutex<Outcome>>);

/// The threads that wait for one GPU's lanes. Each ends when the GPU is closed.
pub(crate) struct Watchers(Mutex<[Option<Sender<Watch>>; MAX_LANES]>);

impl Default for Watchers {
    fn default() -> Watchers {
        Watchers(Mutex::new([const { None }; MAX_LANES]))
    }
}

fn watch(event: Event, outcome: Arc<Mutex<Outcome>>) -> Result<(), Error> {
    let (device, lane) = (event.device.clone(), event.marker.as_ref().map_or(0, |own| own.1));
    let gpu = device.gpu().expect("the CPU's events are complete");
    let watcher = &mut lock(&gpu.watchers.0)[usize::from(lane)];
    // A thread that a waker's panic has ended is replaced.
    let unsent = match watcher {
        Some(sender) => sender.send((event, outcome)).err().map(|unsent| unsent.0),
        None => Some((event, outcome)),
    };
    let Some(first) = unsent else { return Ok(()) };
    let (sender, later) = mpsc::channel();
    let thread = std::thread::Builder::new().name("tile-kernel events".into());
    thread.spawn(|| [first].into_iter().chain(later).for_each(complete)).map_err(|cause| {
        let call = "starting a thread";
        Error::Driver { device: device.to_string(), call, cause: cause.to_string() }
    })?;
    *watcher = Some(sender);
    Ok(())
}

fn complete((event, outcome): Watch) {
    let result = Some(event.synchronize());
    let waiting = std::mem::replace(&mut *lock(&outcome), Outcome { result, waker: None });
    waiting.waker.into_iter().for_each(Waker::wake);
}
