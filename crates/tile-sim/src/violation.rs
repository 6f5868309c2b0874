//! What a running kernel can do wrong, and where it did it.

use std::fmt;

use crate::Site;

/// The first thing that a launch did wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// What went wrong.
    pub kind: ViolationKind,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread and instruction that were stopped.
    pub at: Actor,
    /// The other side: the earlier access of a race, the copy in flight, or a thread elsewhere.
    pub other: Option<Actor>,
    /// In a deadlock, every warp that is left.
    pub waiting: Vec<Waiter>,
}

/// A warp that cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    /// Its first waiting thread.
    pub actor: Actor,
    /// What it waits for, and how far that has got.
    pub awaited: String,
}

/// A thread at an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    /// The index of the thread's block in the grid.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: [u32; 3],
    /// The instruction.
    pub site: Site,
}

/// A state space that threads can address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Device memory.
    Global,
    /// A block's shared memory.
    Shared,
    /// A module's `.const` variables.
    Const,
}

/// The order in which two racing accesses happened to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// A read of what another thread wrote.
    ReadAfterWrite,
    /// A write over what another thread read.
    WriteAfterRead,
    /// A write of a different value over what another thread wrote.
    WriteAfterWrite,
}

/// The kinds of [`Violation`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ViolationKind {
    /// Two threads of a cluster touched the same byte with no barrier between.
    #[error("{hazard} race on {space} memory at {address:#x}")]
    Race {
        /// Where the byte lies.
        space: Space,
        /// Which access came first.
        hazard: Hazard,
        /// The address of the later access.
        address: u64,
    },
    /// Memory that an asynchronous copy or a `wgmma` uses was touched before that had finished.
    #[error("{space} memory at {address:#x} was used while an asynchronous access was in flight")]
    CopyInFlight {
        /// Where the byte lies.
        space: Space,
        /// The address used.
        address: u64,
    },
    /// A bulk copy or a `wgmma` read what a thread wrote, with no `fence.proxy.async` between.
    #[error("{space} memory at {address:#x} was written with no `fence.proxy.async` since")]
    MissingProxyFence {
        /// Where the byte lies.
        space: Space,
        /// The address read.
        address: u64,
    },
    /// An accumulator or an operand of a `wgmma` was used before the wait for it.
    #[error("{register} belongs to a wgmma that has not been waited for")]
    RegisterInFlight {
        /// The register.
        register: String,
    },
    /// A `wgmma` uses a register with no `wgmma.fence` since its last use.
    #[error("a wgmma uses {register} with no `wgmma.fence` since its last use")]
    MissingWgmmaFence {
        /// The register.
        register: String,
    },
    /// An mbarrier was used against its rules.
    #[error("mbarrier at {address:#x}: {reason}")]
    Mbarrier {
        /// Its address.
        address: u64,
        /// The rule broken.
        reason: &'static str,
    },
    /// A block's shared memory may be reached before the block starts, or after it exits.
    #[error("a block must outlast every access to its shared memory: {reason}")]
    BlockLifetime {
        /// Which end.
        reason: &'static str,
    },
    /// A read covers a byte that nothing has written.
    #[error("read of unwritten {space} memory at {address:#x}")]
    UnwrittenRead {
        /// Where the byte lies.
        space: Space,
        /// The address of the read.
        address: u64,
    },
    /// `ld.global.nc` read what the same launch had stored, which that cache need not see.
    #[error("non-coherent load of {address:#x}, which this launch has stored to")]
    StaleLoad {
        /// The address of the load.
        address: u64,
    },
    /// An access lies outside every allocation, or outside the block's shared memory.
    #[error("stray access to {bytes} bytes of {space} memory at {address:#x}")]
    StrayAddress {
        /// The space addressed.
        space: Space,
        /// The address.
        address: u64,
        /// The size of the access.
        bytes: u32,
    },
    /// An address is not a multiple of the size of its access.
    #[error("{space} address {address:#x} is not aligned to {bytes} bytes")]
    Misaligned {
        /// The space addressed.
        space: Space,
        /// The address.
        address: u64,
        /// The alignment needed.
        bytes: u32,
    },
    /// A value that PTX does not define reached an address, a guard, a store or an `mma`.
    #[error("{register} is undefined here: {cause}")]
    UndefinedValue {
        /// The register that held it.
        register: String,
        /// Where it came from.
        cause: String,
    },
    /// Threads that must run an instruction together did not.
    #[error("divergence: {reason}")]
    Divergence {
        /// The rule broken.
        reason: &'static str,
    },
    /// An operand is outside the range that its instruction defines.
    #[error("invalid operand: {reason}")]
    InvalidOperand {
        /// The rule broken.
        reason: &'static str,
    },
    /// Every remaining warp waits for something that cannot happen.
    #[error("deadlock: every remaining warp waits")]
    Deadlock,
    /// A block ran past its budget of warp instructions.
    #[error("runaway: the block ran more than {budget} warp instructions")]
    Runaway {
        /// The budget.
        budget: u64,
    },
}

impl std::error::Error for Violation {}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  in block {:?}, {}", self.kind, self.block, self.at)?;
        if let Some(other) = &self.other {
            let elsewhere =
                (other.block != self.block).then(|| format!("block {:?}, ", other.block));
            write!(f, "\n  against {}{other}", elsewhere.unwrap_or_default())?;
        }
        self.waiting.iter().try_for_each(|Waiter { actor, awaited }| {
            write!(f, "\n  block {:?}, {actor} waits for {awaited}", actor.block)
        })
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {:?}: {}", self.thread, self.site)
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Space::Global => "global",
            Space::Shared => "shared",
            Space::Const => "const",
        })
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Hazard::ReadAfterWrite => "read-after-write",
            Hazard::WriteAfterRead => "write-after-read",
            Hazard::WriteAfterWrite => "write-after-write",
        })
    }
}
