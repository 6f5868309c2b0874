//! What the driver remembers, and the checks that every call makes.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_char;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use tile_sim::{Function, Gpu, Module};

use crate::status::{INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALIZED, Status};

/// A context, stream, module, function or event. No two are equal, and none is 0.
pub type Handle = usize;

/// Something queued on a stream.
pub type Work = Box<dyn FnOnce(&mut Context) -> Result<(), tile_sim::Error> + Send>;

thread_local! {
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

pub struct Driver {
    pub initialised: bool,
    /// The primary context of each GPU.
    pub contexts: Vec<Context>,
    calls: u64,
}

pub struct Context {
    pub handle: Handle,
    pub retained: bool,
    pub gpu: Gpu,
    pub fault: Option<Status>,
    /// The length of each allocation, by its address.
    pub allocations: BTreeMap<u64, usize>,
    pub objects: HashMap<Handle, Object>,
    last_handle: Handle,
}

pub enum Object {
    Stream(Vec<Work>),
    Module(Module),
    Function { module: Handle, function: Function, shared_limit: u32 },
    Event(Event),
}

#[derive(Clone, Copy)]
pub enum Event {
    Unrecorded,
    Queued,
    Passed(Instant),
}

/// Whether `STAND_IN_FAILURE` asks for this.
pub fn fails_with(failure: &str) -> bool {
    static ASKED: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("STAND_IN_FAILURE").ok());
    ASKED.as_deref() == Some(failure)
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
    let names = std::env::var("STAND_IN_ARCH").unwrap_or_else(|_| "sm_80,sm_86".into());
    let contexts = names.split(',').zip(1..).map(|(name, number): (&str, usize)| {
        let gpu = Gpu::new(name.parse().expect("STAND_IN_ARCH lists architectures"));
        let handle = number << 32;
        Context {
            handle,
            retained: false,
            gpu: if fails_with("out-of-memory") { gpu.with_memory_capacity(1 << 20) } else { gpu },
            fault: None,
            allocations: BTreeMap::new(),
            objects: HashMap::new(),
            last_handle: handle,
        }
    });
    Mutex::new(Driver { initialised: false, contexts: contexts.collect(), calls: 0 })
});

/// Runs the body of a call that is allowed before `cuInit`.
pub fn call(body: impl FnOnce(&mut Driver) -> Result<(), Status>) -> Status {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    driver.calls += 1;
    body(&mut driver).err().unwrap_or(0)
}

/// Runs the body of a call that needs `cuInit`.
pub fn initialised(body: impl FnOnce(&mut Driver) -> Result<(), Status>) -> Status {
    call(|driver| if driver.initialised { body(driver) } else { Err(NOT_INITIALIZED) })
}

/// Runs the body of a call that needs a current context with no fault.
pub fn in_context(body: impl FnOnce(&mut Context) -> Result<(), Status>) -> Status {
    initialised(|driver| {
        let current = driver.contexts.iter_mut().find(|context| context.handle == CURRENT.get());
        let context = current.ok_or(INVALID_CONTEXT)?;
        context.fault.map_or_else(|| body(context), Err)
    })
}

pub fn require(holds: bool) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(INVALID_VALUE) }
}

/// Gives the caller a result. `output` is null or writable.
pub unsafe fn put<T>(output: *mut T, value: T) -> Result<(), Status> {
    require(!output.is_null() && output.is_aligned())?;
    // SAFETY: the caller's promise.
    unsafe { output.write(value) };
    Ok(())
}

/// Gives the caller as much of `text` as fits. `output` is null or has `capacity` bytes.
pub unsafe fn put_text(output: *mut c_char, capacity: usize, text: &str) -> Result<(), Status> {
    require(!output.is_null() && capacity > 0)?;
    let length = text.len().min(capacity - 1);
    // SAFETY: the caller's promise.
    unsafe {
        output.copy_from_nonoverlapping(text.as_ptr().cast(), length);
        put(output.add(length), 0)
    }
}

impl Context {
    pub fn add(&mut self, object: Object) -> Handle {
        self.last_handle += 1;
        self.objects.insert(self.last_handle, object);
        self.last_handle
    }

    pub fn queue(&mut self, stream: Handle) -> Result<&mut Vec<Work>, Status> {
        match self.objects.get_mut(&stream) {
            Some(Object::Stream(queue)) => Ok(queue),
            _ => Err(INVALID_HANDLE),
        }
    }

    pub fn enqueue(
        &mut self,
        stream: Handle,
        work: impl FnOnce(&mut Context) -> Result<(), tile_sim::Error> + Send + 'static,
    ) -> Result<(), Status> {
        self.queue(stream).map(|queue| queue.push(Box::new(work)))
    }
}

/// How many driver calls have been made.
#[unsafe(no_mangle)]
extern "C" fn stand_in_calls() -> u64 {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner).calls
}

/// How many allocations, streams, modules, functions and events are live.
#[unsafe(no_mangle)]
extern "C" fn stand_in_resources() -> u64 {
    let driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    let count = |context: &Context| (context.allocations.len() + context.objects.len()) as u64;
    driver.contexts.iter().map(count).sum()
}
