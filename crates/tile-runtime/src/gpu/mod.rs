//! The host's side of a GPU: memory, modules, launches and timing, written once over a [`Driver`].

mod cuda;
mod driver;
mod library;
#[cfg(feature = "sim")]
mod simulator;

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

pub use driver::Geometry;

use self::driver::{Driver, Failure, FailureKind, Handle};
use crate::trie::Trie;
use crate::{Error, Target};

/// Dynamic shared memory that a function gets without asking.
const SHARED_WITHOUT_OPT_IN: usize = 48 * 1024;

/// Parameters that a launch holds without the heap.
pub(crate) const INLINE_PARAMS: usize = 128;

pub(crate) struct Gpu {
    pub name: String,
    pub target: Target,
    driver: Box<dyn Driver>,
    /// They stay loaded as long as the GPU is open.
    kernels: Trie<LoadedKernel>,
}

struct LoadedKernel {
    id: u64,
    loading: Mutex<()>,
    entry: OnceLock<Entry>,
}

/// A loaded module, and the function that is wanted from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    module: Handle,
    function: Handle,
}

impl Gpu {
    fn new(name: String, target: Target, driver: impl Driver) -> Gpu {
        Gpu { name, target, driver: Box::new(driver), kernels: Trie::new() }
    }

    pub fn is_simulated(&self) -> bool {
        !(&*self.driver as &dyn Any).is::<cuda::Cuda>()
    }

    #[cold]
    fn error(&self, Failure { call, kind, cause }: Failure) -> Error {
        let device = self.name.clone();
        match kind {
            FailureKind::Fault => Error::Fault { device, cause },
            _ => Error::Driver { device, call, cause },
        }
    }

    fn check<T>(&self, result: Result<T, Failure>) -> Result<T, Error> {
        result.map_err(|failure| self.error(failure))
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        self.check(self.driver.synchronize())
    }

    /// Drivers refuse empty ranges, so no bytes are at address 0, and moving them does nothing.
    pub fn allocate(&self, bytes: usize) -> Result<u64, Error> {
        if bytes == 0 {
            return Ok(0);
        }
        self.driver.allocate(bytes).map_err(|failure| match failure.kind {
            FailureKind::OutOfMemory => Error::OutOfMemory { device: self.name.clone(), bytes },
            _ => self.error(failure),
        })
    }

    /// Frees memory once queued work is done with it. If that cannot be known, it leaks: a fault
    /// is reported again by the next call.
    ///
    /// # Safety
    /// `address` is from [`Gpu::allocate`], and is not used again.
    pub unsafe fn free(&self, address: u64) {
        if address != 0 {
            // SAFETY: the caller's promise, and the queue is empty.
            let _ = self.driver.synchronize().and_then(|()| unsafe { self.driver.free(address) });
        }
    }

    /// # Safety
    /// The range is within an allocation.
    pub unsafe fn zero(&self, address: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        if bytes == 0 { Ok(()) } else { self.check(unsafe { self.driver.zero(address, bytes) }) }
    }

    /// # Safety
    /// The ranges are within allocations, and apart.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        if bytes == 0 { Ok(()) } else { self.check(unsafe { self.driver.copy(to, from, bytes) }) }
    }

    /// # Safety
    /// The destination is within an allocation.
    pub unsafe fn upload(&self, to: u64, from: &[u8]) -> Result<(), Error> {
        if !from.is_empty() {
            // SAFETY: the caller's promise, and `from` outlives the wait.
            self.check(unsafe { self.driver.upload(to, from) })?;
        }
        self.synchronize()
    }

    /// # Safety
    /// The source is within an allocation.
    pub unsafe fn download(&self, to: &mut [MaybeUninit<u8>], from: u64) -> Result<(), Error> {
        if !to.is_empty() {
            // SAFETY: the caller's promise, and `to` outlives the wait.
            self.check(unsafe { self.driver.download(to, from) })?;
        }
        self.synchronize()
    }

    /// Loads `entry` of a module, for launches with up to `shared_bytes` of dynamic shared memory.
    pub fn load(&self, ptx: &str, entry: &str, shared_bytes: usize) -> Result<Entry, Error> {
        let refused = |failure: Failure| match failure.kind {
            FailureKind::Other => {
                let (device, entry) = (self.name.clone(), entry.into());
                Error::ModuleRefused { device, entry, log: failure.cause }
            }
            _ => self.error(failure),
        };
        let module = self.driver.load_module(ptx).map_err(refused)?;
        // SAFETY: the handles are new, and nothing has been launched from them.
        unsafe {
            let prepared =
                self.driver.function(module, entry).map_err(refused).and_then(|function| {
                    if shared_bytes > SHARED_WITHOUT_OPT_IN {
                        let bytes = shared_bytes.try_into().unwrap_or(u32::MAX);
                        self.check(self.driver.allow_shared(function, bytes))?;
                    }
                    Ok(Entry { module, function })
                });
            prepared.inspect_err(|_| drop(self.driver.unload_module(module)))
        }
    }

    /// What `load` gave the first time that it succeeded for this `id`.
    #[inline]
    pub fn load_once(
        &self,
        id: u64,
        load: impl FnOnce() -> Result<Entry, Error>,
    ) -> Result<Entry, Error> {
        let unloaded = || LoadedKernel { id, loading: Mutex::new(()), entry: OnceLock::new() };
        let kernel = self.kernels.entry(id, |kernel| kernel.id == id, unloaded);
        if let Some(&entry) = kernel.entry.get() {
            return Ok(entry);
        }
        let _alone = kernel.loading.lock().unwrap_or_else(PoisonError::into_inner);
        match kernel.entry.get() {
            Some(&entry) => Ok(entry),
            None => load().map(|entry| *kernel.entry.get_or_init(|| entry)),
        }
    }

    /// Unloads a module once queued work is done with it, or leaks it as [`Gpu::free`] does.
    ///
    /// # Safety
    /// `entry` is from [`Gpu::load`], and is not used again.
    pub unsafe fn unload(&self, entry: Entry) {
        // SAFETY: the caller's promise, and the queue is empty.
        let unload = |()| unsafe { self.driver.unload_module(entry.module) };
        let _ = self.driver.synchronize().and_then(unload);
    }

    /// # Safety
    /// `entry` is loaded here, `params` has the bytes of each of its parameters, and with them it
    /// touches only memory that the caller may.
    #[inline]
    pub unsafe fn launch(
        &self,
        entry: Entry,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.launch(entry.function, geometry, params) })
    }

    pub fn time(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
        let driver = &*self.driver;
        let create = || self.check(driver.create_event()).map(|handle| Event { driver, handle });
        let (start, end) = (create()?, create()?);
        // SAFETY: both events live to the end of the function.
        let record = |event: &Event<'_>| self.check(unsafe { driver.record(event.handle) });
        record(&start)?;
        work()?;
        record(&end)?;
        self.synchronize()?;
        // SAFETY: as above.
        self.check(unsafe { driver.elapsed(start.handle, end.handle) })
    }
}

struct Event<'a> {
    driver: &'a dyn Driver,
    handle: Handle,
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: this owns the handle. An event may be destroyed while it is queued.
        let _ = unsafe { self.driver.destroy_event(self.handle) };
    }
}
