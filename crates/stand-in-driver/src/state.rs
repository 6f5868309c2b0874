//! What the driver remembers, and the checks that every call makes.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_char;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tile_sim::{Function, Gpu};

use crate::status::{INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALIZED, Status};
use crate::timeline::{Point, Timeline};

/// A context or an [`Object`]. No two are equal, and none is 0.
pub type Handle = usize;

/// Something queued on a stream. An error spoils the stream's context.
pub type Work = Arc<dyn Fn(&mut Driver) -> Result<(), Box<dyn std::error::Error>> + Send + Sync>;

thread_local! {
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

pub struct Driver {
    pub initialised: bool,
    /// The primary context of each GPU.
    pub contexts: Vec<Context>,
    pub objects: HashMap<Handle, Object>,
    pub timeline: Timeline<(usize, Work)>,
    /// Page-locked host memory, by its address.
    pub pinned: HashMap<usize, Vec<u128>>,
    last_handle: Handle,
    calls: u64,
    pub dependent_launches: u64,
}

pub struct Context {
    /// Also that of its default stream.
    pub handle: Handle,
    pub retained: bool,
    pub gpu: Gpu,
    pub fault: Option<Status>,
    /// The length of each allocation, by its address.
    pub allocations: BTreeMap<u64, usize>,
}

/// Each `context` is a place in [`Driver::contexts`].
pub enum Object {
    Stream { context: usize, blocking: bool, capture: Option<Vec<Work>> },
    Event { context: usize, timed: bool, point: Option<Point>, time: Option<Instant> },
    Pool { context: usize },
    Library(String),
    Kernel(Kernel),
    Graph { context: usize, work: Vec<Work>, instantiated: bool },
}

pub struct Kernel {
    pub library: Handle,
    pub name: String,
    pub launched: bool,
    /// For each context that has loaded it, its code and how much shared memory it may have.
    pub loaded: HashMap<usize, (Function, u32)>,
}

/// Whether `STAND_IN_FAILURE` asks for this.
pub fn fails_with(failure: &str) -> bool {
    static ASKED: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("STAND_IN_FAILURE").ok());
    ASKED.as_deref() == Some(failure)
}

fn driver() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::new()));
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of a call that is allowed before `cuInit`.
pub fn call(body: impl FnOnce(&mut Driver) -> Result<(), Status>) -> Status {
    let mut driver = driver();
    driver.calls += 1;
    body(&mut driver).err().unwrap_or(0)
}

/// Runs the body of a call that needs `cuInit`.
pub fn initialised(body: impl FnOnce(&mut Driver) -> Result<(), Status>) -> Status {
    call(|driver| if driver.initialised { body(driver) } else { Err(NOT_INITIALIZED) })
}

/// Runs the body of a call that needs a current context with no fault, and gives it that.
pub fn in_context(body: impl FnOnce(&mut Driver, usize) -> Result<(), Status>) -> Status {
    initialised(|driver| {
        let context = driver.context(CURRENT.get())?;
        driver.healthy(context)?;
        body(driver, context)
    })
}

pub fn require(holds: bool) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(INVALID_VALUE) }
}

/// The caller's array.
///
/// # Safety
/// `first` is null, or starts `length` items that stay as they are for `'a`.
pub unsafe fn list<'a, T>(first: *const T, length: usize) -> Result<&'a [T], Status> {
    if length == 0 {
        return Ok(&[]);
    }
    require(!first.is_null() && first.is_aligned())?;
    // SAFETY: the caller's promise, and the pointer is neither null nor misaligned.
    Ok(unsafe { std::slice::from_raw_parts(first, length) })
}

/// Gives the caller a result.
///
/// # Safety
/// `output` is null or writable.
pub unsafe fn put<T>(output: *mut T, value: T) -> Result<(), Status> {
    require(!output.is_null() && output.is_aligned())?;
    // SAFETY: the caller's promise.
    unsafe { output.write(value) };
    Ok(())
}

/// Gives the caller as much of `text` as fits.
///
/// # Safety
/// `output` is null or has `capacity` bytes.
pub unsafe fn put_text(output: *mut c_char, capacity: usize, text: &str) -> Result<(), Status> {
    require(!output.is_null() && capacity > 0)?;
    let length = text.len().min(capacity - 1);
    // SAFETY: the caller's promise, and the text and its NUL take at most `capacity` bytes.
    unsafe {
        output.copy_from_nonoverlapping(text.as_ptr().cast(), length);
        put(output.add(length), 0)
    }
}

impl Driver {
    fn new() -> Driver {
        let names = std::env::var("STAND_IN_ARCH").unwrap_or_else(|_| "sm_80,sm_86".into());
        let contexts = names.split(',').zip(1..).map(|(name, number): (&str, usize)| {
            let gpu = Gpu::new(name.parse().expect("STAND_IN_ARCH lists architectures"));
            // Like hardware, it runs what other compilers get away with.
            let gpu = gpu.with_leniency(true);
            let small = fails_with("out-of-memory");
            Context {
                handle: number << 48,
                retained: false,
                gpu: if small { gpu.with_memory_capacity(1 << 20) } else { gpu },
                fault: None,
                allocations: BTreeMap::new(),
            }
        });
        Driver {
            initialised: false,
            contexts: contexts.collect(),
            objects: HashMap::new(),
            timeline: Timeline::new(0),
            pinned: HashMap::new(),
            last_handle: 1 << 32,
            calls: 0,
            dependent_launches: 0,
        }
    }

    pub fn context(&self, handle: Handle) -> Result<usize, Status> {
        let is_it = |context: &Context| context.retained && context.handle == handle;
        self.contexts.iter().position(is_it).ok_or(INVALID_CONTEXT)
    }

    pub fn healthy(&self, context: usize) -> Result<(), Status> {
        self.contexts[context].fault.map_or(Ok(()), Err)
    }

    pub fn add(&mut self, object: Object) -> Handle {
        self.last_handle += 1;
        self.objects.insert(self.last_handle, object);
        self.last_handle
    }

    /// Destroys an object, if it is of the kind that `is_kind` accepts.
    pub fn remove(&mut self, handle: Handle, is_kind: fn(&Object) -> bool) -> Result<(), Status> {
        self.objects.get(&handle).filter(|object| is_kind(object)).ok_or(INVALID_HANDLE)?;
        self.objects.remove(&handle);
        Ok(())
    }
}

/// How many driver calls have been made.
#[unsafe(no_mangle)]
extern "C" fn stand_in_calls() -> u64 {
    driver().calls
}

/// How many launches were dependent ones.
#[unsafe(no_mangle)]
extern "C" fn stand_in_dependent_launches() -> u64 {
    driver().dependent_launches
}

/// How many allocations and objects are live.
#[unsafe(no_mangle)]
extern "C" fn stand_in_resources() -> u64 {
    let driver = driver();
    let allocations: usize = driver.contexts.iter().map(|own| own.allocations.len()).sum();
    (allocations + driver.pinned.len() + driver.objects.len()) as u64
}
