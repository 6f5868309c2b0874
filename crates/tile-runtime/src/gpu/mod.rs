//! The host's side of a GPU: memory, modules, launches and events, written once over a [`Driver`].

pub(crate) mod cuda;
mod driver;
mod lanes;
mod maps;
#[cfg(feature = "sim")]
mod simulator;
#[cfg(feature = "sim")]
mod timeline;
pub(crate) mod vulkan;

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

pub use driver::Geometry;
pub(crate) use driver::{Direction, Entry, Handle};
pub(crate) use lanes::{Lane, MAX_LANES, StreamOwner};
pub use maps::EncodedMap;

use self::driver::{Driver, Failure, FailureKind};
use self::lanes::Slot;
use crate::queue::Watchers;
use crate::trie::Trie;
use crate::{Error, Target, VulkanProfile, lock};

/// Parameters that a launch holds without the heap.
pub(crate) const INLINE_PARAMS: usize = 128;

pub(crate) struct Gpu {
    pub name: String,
    pub target: Target,
    /// What its SPIR-V is made for, if it is a Vulkan device.
    pub profile: Option<&'static VulkanProfile>,
    pub multiprocessors: u32,
    pub default_lane: Lane,
    pub watchers: Watchers,
    driver: Arc<dyn Driver>,
    lanes: Mutex<Vec<Slot>>,
    /// They stay loaded as long as the GPU is open.
    kernels: Trie<LoadedKernel>,
}

struct LoadedKernel {
    id: u64,
    loading: Mutex<()>,
    entry: OnceLock<Entry>,
}

/// One of the driver's events, destroyed when this is dropped.
pub(crate) struct Marker {
    driver: Arc<dyn Driver>,
    handle: Handle,
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: this owns the handle.
        let _ = unsafe { self.driver.destroy_event(self.handle) };
    }
}

impl Gpu {
    fn new(
        name: String,
        target: Target,
        multiprocessors: u32,
        driver: impl Driver,
    ) -> Result<Gpu, Failure> {
        let stream = driver.create_stream()?;
        Ok(Gpu {
            name,
            target,
            profile: None,
            multiprocessors,
            default_lane: Lane { index: 0, stream },
            watchers: Watchers::default(),
            driver: Arc::new(driver),
            lanes: Mutex::new(vec![Slot::leased(stream)]),
            kernels: Trie::new(),
        })
    }

    fn driver_as<D: Driver>(&self) -> Option<&D> {
        (&*self.driver as &dyn Any).downcast_ref()
    }

    pub fn cuda(&self) -> Option<&cuda::Cuda> {
        self.driver_as()
    }

    #[cold]
    fn error(&self, Failure { call, kind, cause }: Failure) -> Error {
        let device = self.name.clone();
        match kind {
            FailureKind::Fault => Error::Fault { device, cause },
            _ => Error::Driver { device, call, cause },
        }
    }

    #[inline]
    pub fn check<T>(&self, result: Result<T, Failure>) -> Result<T, Error> {
        result.map_err(|failure| self.error(failure))
    }

    fn check_allocation<T>(&self, result: Result<T, Failure>, bytes: usize) -> Result<T, Error> {
        result.map_err(|failure| match failure.kind {
            FailureKind::OutOfMemory => Error::OutOfMemory { device: self.name.clone(), bytes },
            _ => self.error(failure),
        })
    }

    /// Drivers refuse empty ranges, so no bytes are at address 0, and moving them does nothing.
    pub fn allocate(&self, lane: Lane, bytes: usize) -> Result<u64, Error> {
        if bytes == 0 {
            return Ok(0);
        }
        // SAFETY: a lane's stream is live.
        let allocate = || unsafe { self.driver.allocate(lane.stream, bytes) };
        let mut allocation = allocate();
        if allocation.as_ref().is_err_and(|failure| failure.kind == FailureKind::OutOfMemory) {
            // Memory that was dropped on another lane may not be free yet.
            self.trim()?;
            allocation = allocate();
        }
        self.check_allocation(allocation, bytes)
    }

    /// # Safety
    /// `address` is from [`Gpu::allocate`], and all work that uses it comes before `lane`'s next.
    pub unsafe fn free(&self, lane: Lane, address: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.free(lane.stream, address) })
    }

    pub fn trim(&self) -> Result<(), Error> {
        self.synchronize_all()?;
        self.check(self.driver.trim())
    }

    pub fn allocate_pinned(&self, bytes: usize) -> Result<Option<u64>, Error> {
        self.check_allocation(self.driver.allocate_pinned(bytes), bytes)
    }

    /// # Safety
    /// `address` is from [`Gpu::allocate_pinned`], and nothing uses it any more.
    pub unsafe fn free_pinned(&self, address: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.free_pinned(address) })
    }

    /// # Safety
    /// The stream is live, and the range is within an allocation.
    pub unsafe fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.zero(stream, address, bytes) })
    }

    /// # Safety
    /// The stream is live. The ranges are apart and within allocations, and one on the host stays
    /// put until the copy has been waited for.
    pub unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.copy(stream, direction, to, from, bytes) })
    }

    /// Loads `entry` of a module, for launches with up to `shared_bytes` of dynamic shared memory.
    pub fn load(&self, code: &str, entry: &str, shared_bytes: usize) -> Result<Entry, Error> {
        let loaded = self.driver.load(code, entry, shared_bytes.try_into().unwrap_or(u32::MAX));
        self.check_module(loaded, entry)
    }

    fn check_module(&self, loaded: Result<Entry, Failure>, entry: &str) -> Result<Entry, Error> {
        loaded.map_err(|failure| match failure.kind {
            FailureKind::Refused => {
                let (device, entry) = (self.name.clone(), entry.into());
                Error::ModuleRefused { device, entry, log: failure.cause }
            }
            _ => self.error(failure),
        })
    }

    /// What `load` gave the first time that it succeeded for this `id`.
    #[inline]
    pub fn load_once(
        &self,
        id: u64,
        load: impl FnOnce() -> Result<Entry, Error>,
    ) -> Result<&Entry, Error> {
        let unloaded = || LoadedKernel { id, loading: Mutex::new(()), entry: OnceLock::new() };
        let kernel = self.kernels.entry(id, |kernel| kernel.id == id, unloaded);
        if let Some(entry) = kernel.entry.get() {
            return Ok(entry);
        }
        let _alone = lock(&kernel.loading);
        match kernel.entry.get() {
            Some(entry) => Ok(entry),
            None => load().map(|entry| kernel.entry.get_or_init(|| entry)),
        }
    }

    /// Unloads a module once queued work is done with it. If that cannot be known, it leaks.
    ///
    /// # Safety
    /// `entry` is from [`Gpu::load`], and is not used again.
    pub unsafe fn unload(&self, entry: Entry) -> Result<(), Error> {
        self.synchronize_all()?;
        // SAFETY: the caller's promise, and nothing is queued.
        self.check(unsafe { self.driver.unload(entry.module) })
    }

    /// # Safety
    /// The stream is live, `entry` is loaded here, `params` has the bytes of each of its
    /// parameters, and with them it touches only memory that the caller may.
    #[inline]
    pub unsafe fn launch(
        &self,
        stream: Handle,
        entry: &Entry,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.launch(stream, entry.function, geometry, params) })
    }

    /// Like [`Gpu::launch`], but the kernel may be made ready before the last one's writes land.
    ///
    /// # Safety
    /// As that, on a stream that is being captured, for code with `Feature::Dependent`.
    pub unsafe fn launch_dependent(
        &self,
        stream: Handle,
        entry: &Entry,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.cuda().filter(|cuda| cuda.captures_dependents()) {
                Some(cuda) => {
                    self.check(cuda.launch_dependent(stream, entry.function, geometry, params))
                }
                None => self.launch(stream, entry, geometry, params),
            }
        }
    }

    pub fn synchronize(&self, lane: Lane) -> Result<(), Error> {
        // SAFETY: a lane's stream is live.
        self.check(unsafe { self.driver.synchronize(lane.stream) })
    }

    /// Marks the end of all that is now on `lane`.
    pub fn mark(&self, lane: Lane, timed: bool) -> Result<Marker, Error> {
        // SAFETY: a lane's stream is live.
        let handle = self.check(unsafe { self.driver.record(lane.stream, timed) })?;
        Ok(Marker { driver: self.driver.clone(), handle })
    }

    /// Holds back later work on `lane` until `marker`, which may be any GPU's.
    pub fn wait(&self, lane: Lane, marker: &Marker) -> Result<(), Error> {
        let is_cuda = (&*marker.driver as &dyn Any).is::<cuda::Cuda>();
        if Arc::ptr_eq(&self.driver, &marker.driver) || is_cuda && self.cuda().is_some() {
            // SAFETY: both are live, and a CUDA stream can wait for any CUDA GPU's event.
            self.check(unsafe { self.driver.wait(lane.stream, marker.handle) })
        } else {
            self.block_until(marker)
        }
    }

    /// Holds back later work on `lane` until all that is now on `other` is done.
    pub fn join(&self, lane: Lane, other: Lane) -> Result<(), Error> {
        self.wait(lane, &self.mark(other, false)?)
    }

    pub fn is_reached(&self, marker: &Marker) -> Result<bool, Error> {
        // SAFETY: a marker owns its event.
        self.check(unsafe { marker.driver.is_reached(marker.handle) })
    }

    pub fn block_until(&self, marker: &Marker) -> Result<(), Error> {
        // SAFETY: a marker owns its event.
        self.check(unsafe { marker.driver.block_until(marker.handle) })
    }

    pub fn time(
        &self,
        lane: Lane,
        work: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Duration, Error> {
        let start = self.mark(lane, true)?;
        work()?;
        let end = self.mark(lane, true)?;
        self.block_until(&end)?;
        // SAFETY: both are timed, and have been reached.
        self.check(unsafe { self.driver.elapsed(start.handle, end.handle) })
    }

    /// The graph of what `queue_all` puts on the stream that it is given.
    pub fn capture(
        &self,
        queue_all: impl FnOnce(Handle) -> Result<(), Error>,
    ) -> Result<Handle, Error> {
        let stream = self.check(self.driver.begin_graph())?;
        let queued = queue_all(stream);
        // SAFETY: this thread began the stream.
        let graph = self.check(unsafe { self.driver.end_graph(stream) });
        if let (Err(_), &Ok(graph)) = (&queued, &graph) {
            // SAFETY: nothing else has the handle.
            let _ = unsafe { self.destroy_graph(graph) };
        }
        queued.and(graph)
    }

    /// # Safety
    /// The handles are live, and the graph touches only memory that the caller may.
    pub unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.launch_graph(stream, graph) })
    }

    /// # Safety
    /// `graph` is from [`Gpu::capture`], and is not used again.
    pub unsafe fn destroy_graph(&self, graph: Handle) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.check(unsafe { self.driver.destroy_graph(graph) })
    }
}
