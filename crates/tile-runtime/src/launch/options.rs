//! What `launch!` and `compile!` take after the call. Options own their values, so they can be
//! computed from a tensor that the call then borrows mutably.

use crate::{Device, Error, Queue, Schedule, Target};

/// The number of blocks along each of one to three axes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a grid",
    note = "a grid is an array of one to three `usize`, such as `[n.div_ceil(128)]`"
)]
pub trait Grid {
    /// The three extents, with 1 for each that is not given.
    fn extents(self) -> [u64; 3];
}

macro_rules! grids {
    ($($rank:literal)*) => {$(
        impl Grid for [usize; $rank] {
            #[inline]
            fn extents(self) -> [u64; 3] {
                std::array::from_fn(|axis| self.get(axis).map_or(1, |&extent| extent as u64))
            }
        }
    )*};
}

grids!(1 2 3);

/// The number of blocks in `grid`.
pub(super) fn count_blocks(grid: [u64; 3]) -> Result<u64, Error> {
    match grid[0].checked_mul(grid[1]).and_then(|blocks| blocks.checked_mul(grid[2])) {
        Some(blocks) => Ok(blocks),
        None if grid[2] == 0 => Ok(0),
        None => Err(Error::GridTooLarge { grid }),
    }
}

/// The block at a position in `grid`, with axis 0 changing fastest.
pub(super) fn block_at(position: u64, grid: [u64; 3]) -> [u64; 3] {
    let row = position / grid[0];
    [position % grid[0], row % grid[1], row / grid[1]]
}

/// The options of a launch.
#[derive(Clone, Debug)]
pub struct LaunchOptions {
    pub(super) grid: [u64; 3],
    pub(super) schedule: Schedule,
    pub(super) device: Option<Device>,
    pub(super) queue: Option<Queue>,
    pub(super) check: Option<bool>,
}

impl LaunchOptions {
    /// A launch over `grid`.
    pub fn new(grid: impl Grid) -> LaunchOptions {
        let (grid, schedule) = (grid.extents(), Schedule::default());
        LaunchOptions { grid, schedule, device: None, queue: None, check: None }
    }

    /// Overrides choices of the GPU schedule. The CPU ignores it.
    pub fn schedule(self, schedule: Schedule) -> LaunchOptions {
        LaunchOptions { schedule, ..self }
    }

    /// Says where to run, which a kernel with no tensor needs. Any tensors must be there.
    pub fn device(self, device: &Device) -> LaunchOptions {
        LaunchOptions { device: Some(device.clone()), ..self }
    }

    /// Says which queue gets the launch, in place of this thread's. Any tensors must be on its device.
    pub fn queue(self, queue: &Queue) -> LaunchOptions {
        LaunchOptions { queue: Some(queue.clone()), ..self }
    }

    /// Says whether to look for races, divisions by zero and stray indices first, whatever
    /// `TILE_CHECK` says.
    pub fn check(self, check: bool) -> LaunchOptions {
        LaunchOptions { check: Some(check), ..self }
    }
}

/// The options of a compilation.
#[derive(Clone, Debug)]
pub struct CompileOptions {
    pub(super) target: Target,
    pub(super) grid: Option<[u64; 3]>,
    pub(super) schedule: Schedule,
}

impl CompileOptions {
    /// A compilation for `target`, and for any grid of fewer than 2^31 blocks.
    pub fn new(target: Target) -> CompileOptions {
        CompileOptions { target, grid: None, schedule: Schedule::default() }
    }

    /// Compiles what a launch over `grid` would run.
    pub fn grid(self, grid: impl Grid) -> CompileOptions {
        CompileOptions { grid: Some(grid.extents()), ..self }
    }

    /// Overrides choices of the schedule.
    pub fn schedule(self, schedule: Schedule) -> CompileOptions {
        CompileOptions { schedule, ..self }
    }
}
