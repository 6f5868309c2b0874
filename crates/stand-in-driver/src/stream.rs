//! Streams, events and graphs.

use std::sync::Arc;
use std::time::Instant;

use crate::state::{CURRENT, Driver, Handle, Object, Work, in_context, put, require};
use crate::status::{
    ILLEGAL_ADDRESS, ILLEGAL_STATE, INVALID_HANDLE, NOT_READY, STREAM_CAPTURE_UNSUPPORTED, Status,
};
use crate::timeline::Point;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

/// A stream that is not capturing, and its context.
#[derive(Clone, Copy)]
pub struct Stream {
    handle: Handle,
    pub context: usize,
}

impl Driver {
    /// The context of a stream. The null stream is the current context's.
    pub fn context_of(&self, stream: Handle) -> Result<usize, Status> {
        match self.objects.get(&stream) {
            None if stream == 0 => self.context(CURRENT.get()),
            Some(&Object::Stream { context, .. }) => Ok(context),
            _ => Err(INVALID_HANDLE),
        }
    }

    /// A stream of `context`, for what cannot be captured. The default stream and the blocking ones
    /// wait for each other.
    pub fn stream(&mut self, context: usize, handle: Handle) -> Result<Stream, Status> {
        (self.context_of(handle)? == context).then_some(()).ok_or(INVALID_HANDLE)?;
        let default = self.contexts[context].handle;
        let (handle, others) = match self.objects.get(&handle) {
            Some(Object::Stream { capture: Some(_), .. }) => Err(STREAM_CAPTURE_UNSUPPORTED)?,
            Some(Object::Stream { blocking: true, .. }) => (handle, vec![default]),
            Some(_) => (handle, Vec::new()),
            None => (default, self.streams(context, |blocking| blocking)),
        };
        for other in others {
            let end = self.timeline.end(other);
            if !self.timeline.is_reached(end) {
                self.timeline.wait(handle, end);
            }
        }
        Ok(Stream { handle, context })
    }

    fn streams(&self, of: usize, wanted: fn(bool) -> bool) -> Vec<Handle> {
        let streams = self.objects.iter().filter(|(_, object)| {
            matches!(object, &&Object::Stream { context, blocking, .. } if context == of && wanted(blocking))
        });
        streams.map(|(&handle, _)| handle).collect()
    }

    pub fn push(&mut self, stream: Stream, work: Work) {
        self.timeline.push(stream.handle, (stream.context, work));
        self.run_to(self.timeline.overdue(stream.handle));
    }

    /// Queues work, or adds it to the graph that the stream is capturing.
    pub fn enqueue(&mut self, context: usize, stream: Handle, work: Work) -> Result<(), Status> {
        if let Some(Object::Stream { capture: Some(captured), context: own, .. }) =
            self.objects.get_mut(&stream)
        {
            return (*own == context).then(|| captured.push(work)).ok_or(INVALID_HANDLE);
        }
        self.stream(context, stream).map(|stream| self.push(stream, work))
    }

    fn run_to(&mut self, goal: Point) {
        while let Some((context, work)) = self.timeline.next_before(goal) {
            if self.healthy(context).is_ok()
                && let Err(error) = work(self)
            {
                // A status has no room for the simulator's reason.
                eprintln!("stand-in driver: {error}");
                self.contexts[context].fault = Some(ILLEGAL_ADDRESS);
            }
        }
    }

    /// An event's context, and where it was recorded.
    fn event(&self, event: Handle) -> Result<(usize, Option<Point>), Status> {
        match self.objects.get(&event) {
            Some(&Object::Event { context, point, .. }) => Ok((context, point)),
            _ => Err(INVALID_HANDLE),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuStreamCreate(output: *mut Handle, flags: u32) -> Status {
    in_context(|driver, context| {
        require(flags <= NON_BLOCKING)?;
        let stream = Object::Stream { context, blocking: flags != NON_BLOCKING, capture: None };
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.add(stream)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    in_context(|driver, _| driver.remove(stream, |object| matches!(object, Object::Stream { .. })))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    in_context(|driver, context| {
        let stream = driver.stream(context, stream)?;
        driver.run_to(driver.timeline.end(stream.handle));
        driver.healthy(context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    in_context(|driver, context| {
        let default = driver.contexts[context].handle;
        for stream in driver.streams(context, |_| true).into_iter().chain([default]) {
            driver.run_to(driver.timeline.end(stream));
        }
        driver.healthy(context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Status {
    in_context(|driver, context| {
        require(flags == 0)?;
        let (stream, (_, point)) = (driver.stream(context, stream)?, driver.event(event)?);
        point.into_iter().for_each(|point| driver.timeline.wait(stream.handle, point));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuEventCreate(output: *mut Handle, flags: u32) -> Status {
    in_context(|driver, context| {
        require(flags <= 3)?;
        let timed = flags & DISABLE_TIMING == 0;
        let event = Object::Event { context, timed, point: None, time: None };
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.add(event)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    in_context(|driver, _| driver.remove(event, |object| matches!(object, Object::Event { .. })))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    in_context(|driver, context| {
        (driver.event(event)?.0 == context).then_some(()).ok_or(INVALID_HANDLE)?;
        let stream = driver.stream(context, stream)?;
        let stamp = move |driver: &mut Driver| {
            if let Some(Object::Event { timed: true, time, .. }) = driver.objects.get_mut(&event) {
                *time = Some(Instant::now());
            }
            Ok(())
        };
        driver.push(stream, Arc::new(stamp));
        if let Some(Object::Event { point, time, .. }) = driver.objects.get_mut(&event) {
            (*point, *time) = (Some(driver.timeline.end(stream.handle)), None);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    in_context(|driver, _| {
        let reached = driver.event(event)?.1.is_none_or(|at| driver.timeline.is_reached(at));
        reached.then_some(()).ok_or(NOT_READY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    in_context(|driver, _| {
        let (context, point) = driver.event(event)?;
        point.into_iter().for_each(|point| driver.run_to(point));
        driver.healthy(context)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuEventElapsedTime(output: *mut f32, start: Handle, end: Handle) -> Status {
    in_context(|driver, _| {
        let time = |event| match driver.objects.get(&event) {
            Some(Object::Event { timed: true, point: Some(_), time, .. }) => time.ok_or(NOT_READY),
            _ => Err(INVALID_HANDLE),
        };
        // SAFETY: the caller's promise.
        unsafe { put(output, (time(end)? - time(start)?).as_secs_f32() * 1e3) }
    })
}

fn capture_of(driver: &mut Driver, stream: Handle) -> Result<&mut Option<Vec<Work>>, Status> {
    match driver.objects.get_mut(&stream) {
        // Any use of the default stream would end the capture of a blocking one.
        Some(Object::Stream { blocking: false, capture, .. }) => Ok(capture),
        _ => Err(STREAM_CAPTURE_UNSUPPORTED),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) -> Status {
    in_context(|driver, _| {
        require(mode <= 2)?;
        capture_of(driver, stream)?.replace(Vec::new()).map_or(Ok(()), |_| Err(ILLEGAL_STATE))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuStreamEndCapture(stream: Handle, output: *mut Handle) -> Status {
    in_context(|driver, context| {
        let work = capture_of(driver, stream)?.take().ok_or(ILLEGAL_STATE)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.add(Object::Graph { context, work, instantiated: false })) }
    })
}

fn graph(driver: &Driver, handle: Handle, of: (usize, bool)) -> Result<Vec<Work>, Status> {
    match driver.objects.get(&handle) {
        Some(Object::Graph { context, work, instantiated }) if (*context, *instantiated) == of => {
            Ok(work.clone())
        }
        _ => Err(INVALID_HANDLE),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphInstantiateWithFlags(
    output: *mut Handle,
    template: Handle,
    flags: u64,
) -> Status {
    in_context(|driver, context| {
        require(flags == 0)?;
        let work = graph(driver, template, (context, false))?;
        // SAFETY: the caller's promise.
        unsafe { put(output, driver.add(Object::Graph { context, work, instantiated: true })) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(handle: Handle, stream: Handle) -> Status {
    in_context(|driver, context| {
        let all = graph(driver, handle, (context, true))?;
        let run = move |driver: &mut Driver| all.iter().try_for_each(|work| work(driver));
        driver.enqueue(context, stream, Arc::new(run))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(handle: Handle) -> Status {
    in_context(|driver, _| {
        driver.remove(handle, |object| matches!(object, Object::Graph { instantiated: false, .. }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(handle: Handle) -> Status {
    in_context(|driver, _| {
        driver.remove(handle, |object| matches!(object, Object::Graph { instantiated: true, .. }))
    })
}
