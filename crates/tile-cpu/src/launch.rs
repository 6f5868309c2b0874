//! Spreads a grid's blocks over threads.
//!
//! Each thread starts on its own part of the grid, which its cache may hold from the launch before, and
//! then takes runs of blocks from the others' parts. So a launch needs no other thread in order to
//! finish, and a helper that cannot get memory simply takes nothing.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use smallvec::SmallVec;

use crate::machine::{Machine, Scratch};
use crate::{Argument, OutOfMemory, Program, crew};

/// The cycles of work for each thread that pay for one that is asleep, and for one that is not.
const WORTH_WAKING: u64 = 40_000;
const WORTH_SHARING: u64 = 12_000;
const CYCLES_PER_NANOSECOND: u64 = 3;

struct Launch<'a> {
    program: &'a Program,
    grid: [u64; 3],
    arguments: &'a [Argument<'a>],
}

// SAFETY: the only fields that are not `Sync` are the tensors' addresses, which whoever calls
// `Program::run` lends to every block. Blocks that race on a tensor touch it through machine code or
// raw pointers, and any bits are an element. What decides an address is first copied, and so read once.
unsafe impl Sync for Launch<'_> {}

/// The blocks that one thread has first claim on. It has a cache line to itself.
#[repr(align(64))]
struct Part {
    next: AtomicU64,
    end: u64,
}

impl Part {
    /// The next run of blocks. Runs start long, and shrink so that threads end together.
    fn take(&self) -> Option<Range<u64>> {
        let end = |start: u64| start + (self.end - start).div_ceil(4);
        let advance = |start| (start < self.end).then(|| end(start));
        let start = self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()?;
        Some(start..end(start))
    }
}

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
    let (threads, launch) = (threads_for(program, blocks), Launch { program, grid, arguments });
    let start = (program.estimate.loops && blocks > 1).then(Instant::now);
    launch.run(blocks, threads)?;
    if let Some(start) = start {
        let cycles = start.elapsed().as_nanos() as u64 * CYCLES_PER_NANOSECOND * threads;
        program.measured.store(cycles / blocks, Ordering::Relaxed);
    }
    Ok(())
}

fn threads_for(program: &Program, blocks: u64) -> u64 {
    let each = program.estimate.cycles_with_memory().max(program.measured.load(Ordering::Relaxed));
    let cycles = blocks.saturating_mul(each);
    let could_share = blocks.min(cycles / WORTH_SHARING) > 1;
    let worth = if could_share && crew::is_at_hand() { WORTH_SHARING } else { WORTH_WAKING };
    match blocks.min(cycles / worth) {
        0 | 1 => 1,
        useful => useful.min(rayon::current_num_threads() as u64),
    }
}

impl Launch<'_> {
    fn run(&self, blocks: u64, threads: u64) -> Result<(), OutOfMemory> {
        let (program, scratch) = (self.program, Scratch::new(self.program)?);
        if threads == 1 {
            self.work(scratch, true, std::iter::once(0..blocks));
            return Ok(());
        }
        let start =
            |thread: u64| (u128::from(blocks) * u128::from(thread) / u128::from(threads)) as u64;
        let part = |thread| Part { next: AtomicU64::new(start(thread)), end: start(thread + 1) };
        let (parts, own): (SmallVec<[Part; 16]>, _) =
            ((0..threads).map(part).collect(), Mutex::new(Some(scratch)));
        crew::share(parts.len() - 1, &|thread| {
            let scratch = if thread == 0 {
                own.lock().ok().and_then(|mut own| own.take())
            } else {
                Scratch::new(program).ok()
            };
            let order = parts[thread..].iter().chain(&parts[..thread]);
            let mut runs = order.flat_map(|part| std::iter::from_fn(|| part.take())).peekable();
            if let Some(scratch) = scratch.filter(|_| runs.peek().is_some()) {
                self.work(scratch, false, runs);
            }
        });
        Ok(())
    }

    /// Runs blocks with the grid's last axis changing fastest, as a tensor's addresses do.
    fn work(&self, mut scratch: Scratch, alone: bool, runs: impl Iterator<Item = Range<u64>>) {
        let Launch { program, grid, arguments } = *self;
        // SAFETY: the scratch is for this plan, and only `run` makes a launch, on its caller's promise.
        let machine = unsafe { Machine::new(program, &mut scratch, grid, arguments, alone) };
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
