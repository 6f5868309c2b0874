//! Everything that a call can be refused for.

use crate::{Arch, Violation};

/// Why a call failed. Only a [`Violation`] can leave device memory changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is not that of an [`Arch`].
    #[error("unknown architecture `{name}`; choose from {}", Arch::ALL.map(Arch::name).join(", "))]
    UnknownArch {
        /// The name given.
        name: String,
    },
    /// The allocation passes the device's capacity, or the host cannot back it.
    #[error("cannot allocate {requested} bytes; the simulated device has {available} free")]
    OutOfMemory {
        /// Bytes asked for.
        requested: usize,
        /// Bytes of the capacity not in use.
        available: usize,
    },
    /// The driver refuses to allocate nothing.
    #[error("cannot allocate zero bytes")]
    EmptyAllocation,
    /// The address given to `free` does not start a live allocation.
    #[error("{address:#x} is not the start of a live allocation")]
    InvalidFree {
        /// The address given.
        address: u64,
    },
    /// A copy or fill does not lie within one live allocation.
    #[error("{bytes} bytes at {address:#x} do not lie within one allocation")]
    InvalidRange {
        /// The range's start.
        address: u64,
        /// The range's length.
        bytes: usize,
    },
    /// A copy to the host covers memory that nothing has written.
    #[error("the copy reads {address:#x}, which was never written")]
    UnwrittenCopy {
        /// The first such byte.
        address: u64,
    },
    /// The module is malformed, does not suit the architecture, or uses what is not simulated.
    #[error("PTX line {line}: {message}")]
    InvalidPtx {
        /// The line at fault, from 1.
        line: u32,
        /// What is wrong with it.
        message: String,
    },
    /// The module has no such entry.
    #[error("the module has no entry named `{name}`")]
    FunctionNotFound {
        /// The name given.
        name: String,
    },
    /// More dynamic shared memory was asked for than is allowed.
    #[error("{requested} bytes of shared memory exceed the {limit} that {} allows",
        if *.needs_opt_in { "the function's opt-in" } else { "the architecture" })]
    TooMuchSharedMemory {
        /// Bytes asked for.
        requested: u32,
        /// Bytes allowed.
        limit: u32,
        /// Whether a larger opt-in would make room.
        needs_opt_in: bool,
    },
    /// The grid, the block or the parameters break a limit of the driver or of the entry.
    #[error("invalid launch: {reason}")]
    InvalidLaunch {
        /// The limit, and what was given.
        reason: String,
    },
    /// The arguments of a tensor map break a limit of the driver, or are not simulated.
    #[error("invalid tensor map: {reason}")]
    InvalidTensorMap {
        /// The limit, and what was given.
        reason: String,
    },
    /// The kernel did something that PTX does not define.
    #[error(transparent)]
    Violation(Box<Violation>),
}

impl Error {
    pub(crate) fn at_line(line: u32, message: impl Into<String>) -> Self {
        Error::InvalidPtx { line, message: message.into() }
    }
}
