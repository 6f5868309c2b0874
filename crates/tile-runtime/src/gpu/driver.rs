//! The calls in which one kind of GPU differs from another. They decide nothing.

use std::any::Any;
use std::time::Duration;

use tile_codegen::MapArguments;

use super::EncodedMap;

/// A stream, module, function, event or graph.
pub(crate) type Handle = usize;

/// A call that failed.
#[derive(Clone)]
pub(crate) struct Failure {
    pub call: &'static str,
    pub kind: FailureKind,
    pub cause: String,
}

impl Failure {
    pub fn explain(self) -> String {
        format!("{} failed: {}", self.call, self.cause)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FailureKind {
    OutOfMemory,
    /// A kernel did something undefined.
    Fault,
    /// The code of a module was refused. The cause holds the compiler's log.
    Refused,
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

/// A loaded module, and the function that is wanted from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub module: Handle,
    pub function: Handle,
    /// Registers for each thread, if the driver says.
    pub registers: Option<usize>,
}

/// Which side of a copy is the host's memory.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    FromHost,
    ToHost,
    OnDevice,
}

/// One GPU. A stream runs its work in order, at any time after it is queued, and streams are in no
/// order but that of their waits.
///
/// The unsafe calls need live handles from this driver, and non-empty ranges within its
/// allocations. Host memory that a copy is given stays put until the copy has been waited for.
pub(crate) trait Driver: Any + Send + Sync {
    /// The stream lasts as long as the driver.
    fn create_stream(&self) -> Result<Handle, Failure>;
    unsafe fn synchronize(&self, stream: Handle) -> Result<(), Failure>;

    /// Memory that later work on `stream` may use.
    unsafe fn allocate(&self, stream: Handle, bytes: usize) -> Result<u64, Failure>;
    /// Frees memory when `stream` gets here.
    unsafe fn free(&self, stream: Handle, address: u64) -> Result<(), Failure>;
    /// Gives freed memory back to the system.
    fn trim(&self) -> Result<(), Failure>;
    /// Host memory that copies need not stage, or `None` if any will do.
    fn allocate_pinned(&self, bytes: usize) -> Result<Option<u64>, Failure>;
    unsafe fn free_pinned(&self, address: u64) -> Result<(), Failure>;
    unsafe fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<(), Failure>;
    unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Failure>;

    /// Loads `entry`, for launches with up to `shared_bytes` of dynamic shared memory.
    fn load(&self, code: &str, entry: &str, shared_bytes: u32) -> Result<Entry, Failure>;
    /// No queued work uses the module.
    unsafe fn unload(&self, module: Handle) -> Result<(), Failure>;
    fn encode_map(&self, arguments: &MapArguments) -> Result<EncodedMap, Failure>;
    /// `params` has the bytes of each of the entry's parameters, which are copied at once.
    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        geometry: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure>;

    /// A new event, which is reached once all that is now on `stream` is done.
    unsafe fn record(&self, stream: Handle, timed: bool) -> Result<Handle, Failure>;
    /// It need not have been reached, and waits for it still hold.
    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure>;
    /// Holds back later work on `stream`.
    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), Failure>;
    unsafe fn is_reached(&self, event: Handle) -> Result<bool, Failure>;
    unsafe fn block_until(&self, event: Handle) -> Result<(), Failure>;
    /// The time between two timed events that have been reached.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure>;

    /// A stream that only notes the launches, fills and device copies that this thread gives it.
    fn begin_graph(&self) -> Result<Handle, Failure>;
    /// Ends such a stream, and gives what it noted.
    unsafe fn end_graph(&self, stream: Handle) -> Result<Handle, Failure>;
    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<(), Failure>;
    /// Launches of it that are queued still run.
    unsafe fn destroy_graph(&self, graph: Handle) -> Result<(), Failure>;
}
