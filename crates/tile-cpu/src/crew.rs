//! Gets threads of the current `rayon` pool to help with a launch.
//!
//! Waking a thread takes as long as many launches do, and launches come in streams. So a helper that
//! has finished *lingers*, watching a board on which the thread that called it posts its next launch.
//! A launch waits only for the helpers that have joined it, and so never for one to wake or be free.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// How long a helper waits for another launch, and how long it stays in all.
const LINGER: Duration = Duration::from_micros(200);
const TURN: Duration = Duration::from_millis(2);

/// So many launches in close succession are likely to be followed by more.
const STREAM_LAUNCHES: u64 = 3;

/// A share of a launch. It is given the number of its thread, which is 0 for the caller's.
pub type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// The halves of a board's state: how many more helpers its launch wants, and how many are at work.
const WANTED: u64 = 1 << 32;
const WORKING: u64 = 1;

#[derive(Default)]
struct Board {
    state: AtomicU64,
    work: AtomicPtr<Work<'static>>,
    /// The helpers that have been asked for, and have not left.
    lingering: AtomicUsize,
}

thread_local! {
    /// A thread's pool never changes, so neither does that of its board's helpers.
    static BOARD: Arc<Board> = Arc::default();
    /// When this thread last found no helper awake, and how often in close succession before that.
    static STREAM: Cell<(Option<Instant>, u64)> = const { Cell::new((None, 0)) };
}

/// Whether a helper is likely to join at once, or is worth waking since this launch is one of a stream.
pub fn is_at_hand() -> bool {
    let is_awake = BOARD.try_with(|board| board.lingering.load(Relaxed) != 0).unwrap_or(false);
    is_awake || {
        let now = Instant::now();
        let (last, run) = STREAM.get();
        let run = if last.is_some_and(|last| now - last < LINGER) { run + 1 } else { 0 };
        STREAM.set((Some(now), run));
        run >= STREAM_LAUNCHES
    }
}

/// Calls `work` on this thread, and on up to `helpers` others that are free before that call returns.
/// `work` shares nothing itself.
pub fn share(helpers: usize, work: Work) {
    let board = BOARD.try_with(Arc::clone).unwrap_or_default();
    board.work.store((&raw const work).cast_mut().cast(), Relaxed);
    let _posted = Posted(&board);
    board.state.store(helpers as u64 * WANTED, SeqCst);
    for _ in board.lingering.fetch_max(helpers, SeqCst)..helpers {
        let board = board.clone();
        rayon::spawn(move || board.linger());
    }
    work(0);
}

/// Takes its work off the board, and waits for those that are doing it, even in a panic.
struct Posted<'a>(&'a Board);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        if self.0.state.fetch_and(WANTED - 1, Acquire).is_multiple_of(WANTED) {
            return;
        }
        let start = Instant::now();
        while self.0.state.load(Acquire) != 0 {
            match start.elapsed() {
                waited if waited > LINGER => std::thread::sleep(waited / 16),
                _ => std::hint::spin_loop(),
            }
        }
    }
}

impl Board {
    /// A helper that has not been wanted for a while gives its thread back. So does one that has had its
    /// turn, since a stream of launches could keep it from the pool's other work for ever.
    fn linger(&self) {
        let start = Instant::now();
        let (mut now, mut worked) = (start, start);
        while now - worked < LINGER && now - start < TURN {
            let helped = self.help();
            std::hint::spin_loop();
            now = Instant::now();
            worked = if helped { now } else { worked };
        }
        // A launch that counted on this helper has been posted by now.
        self.lingering.fetch_sub(1, SeqCst);
        self.help();
    }

    /// Joins the launch on the board, if it wants a helper.
    fn help(&self) -> bool {
        let join = |state: u64| Some(state.checked_sub(WANTED)? + WORKING);
        let Ok(state) = self.state.fetch_update(SeqCst, SeqCst, join) else { return false };
        // SAFETY: a launch keeps its work on the board, and alive, until no helper is at it.
        let work = || unsafe { (*self.work.load(Relaxed))((state / WANTED) as usize) };
        // Only a bug panics, and the launch must neither wait for ever nor seem to have finished.
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
        self.state.fetch_sub(WORKING, Release);
        true
    }
}
