//! The simulated device: the driver's calls, and its limits on a launch.

use crate::exec::{self, Launch};
use crate::memory::GlobalMemory;
use crate::program::{REGISTER_FILE, WARP_SIZE};
use crate::{Arch, Counters, Error, Function, Module, TiledMap};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_THREADS: u64 = 1024;

/// One simulated GPU. Every call finishes before it returns.
#[derive(Debug)]
pub struct Gpu {
    arch: Arch,
    memory: GlobalMemory,
    rng: fastrand::Rng,
    budget: u64,
    lenient: bool,
}

impl Gpu {
    /// A device with seed 0, 8 GiB of memory and a budget of 100 million instructions.
    pub fn new(arch: Arch) -> Self {
        let memory = GlobalMemory::new(usize::try_from(8_u64 << 30).unwrap_or(usize::MAX));
        Gpu { arch, memory, rng: fastrand::Rng::with_seed(0), budget: 100_000_000, lenient: false }
    }

    /// Sets the seed that orders blocks and interleaves warps. Equal seeds give equal runs.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.rng.seed(seed);
        self
    }

    /// Sets how many bytes may be allocated at once.
    #[must_use]
    pub fn with_memory_capacity(mut self, bytes: usize) -> Self {
        self.memory.capacity = bytes;
        self
    }

    /// Sets how many warp instructions one block may run before it counts as a runaway.
    #[must_use]
    pub fn with_instruction_budget(mut self, warp_instructions: u64) -> Self {
        self.budget = warp_instructions;
        self
    }

    /// Allows what Triton's code does although PTX forbids it: a `wgmma` may read what `cp.async`
    /// wrote with no proxy fence, a live mbarrier may be overwritten, and the warps of a
    /// warpgroup may run different `setmaxnreg` instructions with the same count.
    #[must_use]
    pub fn with_leniency(mut self, lenient: bool) -> Self {
        self.lenient = lenient;
        self
    }

    /// The device's architecture.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// How many bytes are allocated now.
    pub fn allocated_bytes(&self) -> usize {
        self.memory.allocated()
    }

    /// Allocates unwritten memory, aligned to 256 bytes and far from any other allocation.
    pub fn alloc(&mut self, bytes: usize) -> Result<u64, Error> {
        self.memory.alloc(bytes)
    }

    /// Frees an allocation. Any later use of its addresses is stray.
    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        self.memory.free(address)
    }

    /// Copies from the host to the device.
    pub fn copy_in(&mut self, destination: u64, source: &[u8]) -> Result<(), Error> {
        self.memory.overwrite(destination, source.len())?.copy_from_slice(source);
        Ok(())
    }

    /// Copies from the device to the host. Every byte must have been written.
    pub fn copy_out(&self, destination: &mut [u8], source: u64) -> Result<(), Error> {
        destination.copy_from_slice(self.memory.written_bytes(source, destination.len())?);
        Ok(())
    }

    /// Sets `bytes` bytes to `value`.
    pub fn memset(&mut self, destination: u64, value: u8, bytes: usize) -> Result<(), Error> {
        // Fresh pages are zeros that take no memory, so long as they are only read.
        let filled = [value; 4096];
        let pages = self.memory.overwrite(destination, bytes)?.chunks_mut(filled.len());
        pages.filter(|page| **page != filled[..page.len()]).for_each(|page| page.fill(value));
        Ok(())
    }

    /// Checks and decodes PTX text. Whatever is not simulated is refused here.
    pub fn load_module(&self, ptx: &str) -> Result<Module, Error> {
        Module::load(ptx, self.arch)
    }

    /// Makes a tensor map, to pass as a `.param .align 64 .b8 [128]` or to copy to the device.
    /// Only the simulator can read it.
    pub fn encode_tiled(&self, map: &TiledMap) -> Result<[u8; 128], Error> {
        let encoded = match self.arch.compute_capability() {
            (..9, _) => Err(format!("{} has no tensor maps", self.arch)),
            _ => map.encode(),
        };
        encoded.map_err(|reason| Error::InvalidTensorMap { reason })
    }

    /// Runs a grid of blocks to the end, or to its first violation, after which the device is
    /// still usable. `params` is laid out as [`Function::params`] says.
    pub fn launch(
        &mut self,
        function: &Function,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        params: &[u8],
    ) -> Result<Counters, Error> {
        self.launch_clusters(function, grid, None, block, shared_bytes, params)
    }

    /// As [`launch`](Self::launch), with the driver's attribute for the blocks of a cluster.
    /// `grid` still counts blocks. With `None`, `.reqnctapercluster` decides.
    pub fn launch_clusters(
        &mut self,
        function: &Function,
        grid: [u32; 3],
        cluster: Option<[u32; 3]>,
        block: [u32; 3],
        shared_bytes: u32,
        params: &[u8],
    ) -> Result<Counters, Error> {
        let cluster = cluster_shape(function, grid, cluster)
            .map_err(|reason| Error::InvalidLaunch { reason })?;
        let Gpu { budget, lenient, .. } = *self;
        let launch = Launch { grid, cluster, block, shared_bytes, params, budget, lenient };
        self.check(function, &launch).map_err(|reason| Error::InvalidLaunch { reason })?;
        function.check_shared(shared_bytes)?;
        self.memory.start_launch(&function.program().variables);
        let counts = exec::run(function.program(), &launch, &mut self.memory, &mut self.rng);
        self.memory.end_launch();
        Ok(Counters { function: function.clone(), counts: counts.map_err(Error::Violation)? })
    }

    fn check(&self, function: &Function, launch: &Launch) -> Result<(), String> {
        let (name, program, block) = (function.name(), function.program(), launch.block);
        if function.arch() != self.arch {
            return Err(format!("`{name}` was loaded for {}, not {}", function.arch(), self.arch));
        }
        for (what, size, limit) in [("grid", launch.grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            if !size.iter().zip(limit).all(|(side, limit)| (1..=limit).contains(side)) {
                return Err(format!("{what} {size:?} is not between [1, 1, 1] and {limit:?}"));
            }
        }
        let threads = exec::volume(block);
        let limit = program.bounds.max_threads.map_or(MAX_THREADS, exec::volume).min(MAX_THREADS);
        if threads > limit {
            return Err(format!("block {block:?} has {threads} threads; the limit is {limit}"));
        }
        if let Some(required) =
            program.bounds.required_threads.filter(|&required| required != block)
        {
            return Err(format!("block {block:?} differs from `.reqntid` {required:?}"));
        }
        let registers = program.bounds.registers_at_start().filter(|_| program.moves_registers());
        let needed = u64::from(registers.unwrap_or(0)) * threads.next_multiple_of(WARP_SIZE as u64);
        if needed > REGISTER_FILE {
            return Err(format!("the block needs {needed} registers; there are {REGISTER_FILE}"));
        }
        let (given, expected) = (launch.params.len(), function.param_bytes());
        if given != expected {
            return Err(format!("`{name}` takes {expected} bytes of parameters, not {given}"));
        }
        Ok(())
    }
}

fn cluster_shape(
    function: &Function,
    grid: [u32; 3],
    given: Option<[u32; 3]>,
) -> Result<[u32; 3], String> {
    let bounds = &function.program().bounds;
    let cluster = match (given, bounds.required_cluster) {
        (Some(given), Some(required)) if given != required => {
            return Err(format!(
                "cluster {given:?} differs from `.reqnctapercluster` {required:?}"
            ));
        }
        (None, None) if bounds.explicit_cluster => {
            return Err("`.explicitcluster` needs the shape of a cluster".into());
        }
        (given, required) => given.or(required).unwrap_or([1; 3]),
    };
    let limit = function.max_cluster_blocks();
    if !(1..=limit).contains(&exec::volume(cluster)) {
        return Err(format!("cluster {cluster:?} does not have between 1 and {limit} blocks"));
    }
    if grid.iter().zip(cluster).any(|(side, part)| side % part != 0) {
        return Err(format!("grid {grid:?} is not a multiple of cluster {cluster:?}"));
    }
    Ok(cluster)
}
