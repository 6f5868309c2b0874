//! The calls in which a real GPU and a simulated one differ. They decide nothing.

use std::any::Any;
use std::mem::MaybeUninit;
use std::time::Duration;

/// A module, function or event.
pub(crate) type Handle = usize;

/// A call that failed.
pub(crate) struct Failure {
    pub call: &'static str,
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FailureKind {
    OutOfMemory,
    /// A kernel did something undefined.
    Fault,
    Other,
}

/// The size of one hardware launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads along each axis of a block.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory in a block.
    pub shared_bytes: u32,
}

/// One GPU with one queue. Fills, copies, launches and events may still be queued on return.
///
/// The unsafe calls need live handles from this driver, and non-empty ranges within its
/// allocations. Host memory that they are given stays put until the next `synchronize`.
pub(crate) trait Driver: Any + Send + Sync {
    fn synchronize(&self) -> Result<(), Failure>;

    fn allocate(&self, bytes: usize) -> Result<u64, Failure>;
    unsafe fn free(&self, address: u64) -> Result<(), Failure>;
    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<(), Failure>;
    unsafe fn upload(&self, to: u64, from: &[u8]) -> Result<(), Failure>;
    unsafe fn download(&self, to: &mut [MaybeUninit<u8>], from: u64) -> Result<(), Failure>;
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<(), Failure>;

    /// On failure the cause holds the compiler's log.
    fn load_module(&self, ptx: &str) -> Result<Handle, Failure>;
    unsafe fn unload_module(&self, module: Handle) -> Result<(), Failure>;
    unsafe fn function(&self, module: Handle, entry: &str) -> Result<Handle, Failure>;
    unsafe fn allow_shared(&self, function: Handle, bytes: u32) -> Result<(), Failure>;
    /// `params` has the bytes of each of the entry's parameters, which are copied at once.
    unsafe fn launch(
        &self,
        function: Handle,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure>;

    fn create_event(&self) -> Result<Handle, Failure>;
    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure>;
    unsafe fn record(&self, event: Handle) -> Result<(), Failure>;
    /// The time between two events that the queue has passed.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure>;
}
