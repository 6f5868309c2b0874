//! Streams and events.

use std::time::Instant;

use crate::state::{Context, Event, Handle, Object, in_context, put, require};
use crate::status::{ILLEGAL_ADDRESS, INVALID_HANDLE, NOT_READY, Status};

#[unsafe(no_mangle)]
unsafe extern "C" fn cuStreamCreate(output: *mut Handle, flags: u32) -> Status {
    in_context(|context| {
        require(flags <= 1)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, context.add(Object::Stream(Vec::new()))) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    in_context(|context| {
        for work in std::mem::take(context.queue(stream)?) {
            if let Err(error) = work(context) {
                // A status has no room for the simulator's reason.
                eprintln!("stand-in driver: {error}");
                context.fault = Some(ILLEGAL_ADDRESS);
            }
            context.fault.map_or(Ok(()), Err)?;
        }
        Ok(())
    })
}

fn event(context: &mut Context, handle: Handle) -> Result<&mut Event, Status> {
    match context.objects.get_mut(&handle) {
        Some(Object::Event(event)) => Ok(event),
        _ => Err(INVALID_HANDLE),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuEventCreate(output: *mut Handle, flags: u32) -> Status {
    in_context(|context| {
        require(flags == 0)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, context.add(Object::Event(Event::Unrecorded))) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(handle: Handle) -> Status {
    in_context(|context| {
        event(context, handle)?;
        context.objects.remove(&handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(handle: Handle, stream: Handle) -> Status {
    in_context(|context| {
        *event(context, handle)? = Event::Queued;
        context.enqueue(stream, move |context| {
            if let Ok(event) = event(context, handle) {
                *event = Event::Passed(Instant::now());
            }
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuEventElapsedTime(output: *mut f32, start: Handle, end: Handle) -> Status {
    in_context(|context| {
        let mut time = |handle| match *event(context, handle)? {
            Event::Unrecorded => Err(INVALID_HANDLE),
            Event::Queued => Err(NOT_READY),
            Event::Passed(time) => Ok(time),
        };
        let elapsed = time(end)? - time(start)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, elapsed.as_secs_f32() * 1e3) }
    })
}
