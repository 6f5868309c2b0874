//! Spreads a grid's blocks over threads.
//!
//! The calling thread works too, and all take runs of blocks from one counter. So a launch needs
//! no other thread in order to finish, and a helper that cannot get memory simply takes nothing.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::machine::{Machine, Scratch};
use crate::{Argument, OutOfMemory, Program};

/// About how many cycles it takes to wake a thread and wait for it.
const WORTH_A_THREAD: u64 = 100_000;

struct Launch<'a> {
    program: &'a Program,
    grid: [u64; 3],
    arguments: &'a [Argument<'a>],
    blocks: u64,
    threads: u64,
    next: AtomicU64,
}

// SAFETY: the only fields that are not `Sync` are the tensors' addresses, which whoever calls
// `Program::run` lends to every block.
unsafe impl Sync for Launch<'_> {}

/// See [`Program::run`].
pub unsafe fn run(
    program: &Program,
    grid: [u64; 3],
    arguments: &[Argument],
) -> Result<(), OutOfMemory> {
    // A grid too large to count would never finish either way.
    let blocks = grid.into_iter().fold(1, u64::saturating_mul);
    if blocks == 0 {
        return Ok(());
    }
    let cycles = blocks.saturating_mul(program.estimate.cycles_with_memory());
    let threads = match blocks.min(cycles / WORTH_A_THREAD) {
        0 | 1 => 1,
        useful => useful.min(rayon::current_num_threads() as u64),
    };
    let scratch = Scratch::new(program)?;
    let launch = &Launch { program, grid, arguments, blocks, threads, next: AtomicU64::new(0) };
    if threads == 1 {
        launch.work(scratch, std::iter::once(0..blocks));
        return Ok(());
    }
    let share = |scratch| launch.work(scratch, std::iter::from_fn(|| launch.take()));
    rayon::in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(move |_| Scratch::new(program).into_iter().for_each(share));
        }
        share(scratch);
    });
    Ok(())
}

impl Launch<'_> {
    /// The next run of blocks. Runs start long, for locality, and shrink so that threads end together.
    fn take(&self) -> Option<Range<u64>> {
        let end = |start: u64| start + (self.blocks - start).div_ceil(4 * self.threads);
        let advance = |start| (start < self.blocks).then(|| end(start));
        let start = self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()?;
        Some(start..end(start))
    }

    /// Runs blocks with the grid's last axis changing fastest, as a tensor's addresses do.
    fn work(&self, mut scratch: Scratch, runs: impl Iterator<Item = Range<u64>>) {
        let Launch { program, grid, arguments, .. } = *self;
        // SAFETY: the scratch is for this plan, and only `run` makes a launch, on its caller's promise.
        let machine =
            unsafe { Machine::new(program, &mut scratch, grid, arguments, self.threads == 1) };
        for run in runs {
            let row = run.start / grid[2];
            let mut id = [row / grid[1], row % grid[1], run.start % grid[2]];
            for _ in run {
                machine.run_block(id);
                id = match id {
                    [x, y, z] if z + 1 < grid[2] => [x, y, z + 1],
                    [x, y, _] if y + 1 < grid[1] => [x, y + 1, 0],
                    [x, ..] => [x + 1, 0, 0],
                };
            }
        }
    }
}
