//! Gets threads of the current `rayon` pool to help with a launch.
//!
//! Waking a thread takes as long as many launches do, and launches come in streams. So a helper that
//! has finished *lingers*, watching a board on which the next launch is posted. A launch waits only
//! for the helpers that have joined it, and so never for one to wake.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// How long a helper waits for another launch, and how long it stays in all.
const LINGER: Duration = Duration::from_micros(200);
const TURN: Duration = Duration::from_millis(2);

/// A share of a launch. It is given the number of its thread, which is 0 for the caller's.
pub type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// The fields of a board's state: whether a launch has it, how many more helpers that wants, and how
/// many are at work.
const TAKEN: u64 = 1 << 63;
const WANTED: u64 = 1 << 32;
const WORKING: u64 = 1;

fn wanted(state: u64) -> usize {
    ((state & !TAKEN) / WANTED) as usize
}

struct Board {
    state: AtomicU64,
    work: AtomicPtr<Work<'static>>,
    /// Those that have been asked for, and have not left.
    lingering: AtomicUsize,
}

static BOARD: Board = Board {
    state: AtomicU64::new(0),
    work: AtomicPtr::new(std::ptr::null_mut()),
    lingering: AtomicUsize::new(0),
};

/// Whether a helper would join at once.
pub fn is_awake() -> bool {
    BOARD.lingering.load(Relaxed) != 0
}

/// Calls `work` on this thread, and on up to `helpers` others that are free before that call returns.
pub fn share(helpers: usize, work: Work) {
    if BOARD.state.compare_exchange(0, TAKEN, Acquire, Relaxed).is_err() {
        // Another thread's launch has the board.
        return rayon::in_place_scope(|scope| {
            (1..=helpers).for_each(|index| scope.spawn(move |_| work(index)));
            work(0);
        });
    }
    let posted = Posted(&work);
    BOARD.work.store(std::ptr::from_ref(posted.0).cast_mut().cast(), Relaxed);
    BOARD.state.store(TAKEN + helpers as u64 * WANTED, SeqCst);
    for _ in BOARD.lingering.fetch_max(helpers, SeqCst)..helpers {
        rayon::spawn(linger);
    }
    work(0);
}

/// Takes its work off the board, and waits for those that are doing it, even in a panic.
struct Posted<'a>(&'a Work<'a>);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let mut state = BOARD.state.fetch_and(TAKEN | (WANTED - 1), Acquire) & (WANTED - 1);
        let start = (state != 0).then(Instant::now);
        while state != 0 {
            match start.map(|start| start.elapsed()).filter(|&waited| waited > LINGER) {
                Some(waited) => std::thread::sleep(waited / 16),
                None => std::hint::spin_loop(),
            }
            state = BOARD.state.load(Acquire) & !TAKEN;
        }
        BOARD.state.store(0, Release);
    }
}

/// A helper that has not been wanted for a while gives its thread back. So does one that has had its
/// turn, since a stream of launches could keep it from the pool's other work for ever.
fn linger() {
    let start = Instant::now();
    let (mut now, mut worked) = (start, start);
    while now - worked < LINGER && now - start < TURN {
        let helped = help();
        std::hint::spin_loop();
        now = Instant::now();
        worked = if helped { now } else { worked };
    }
    // A launch that counted on this helper has been posted by now.
    BOARD.lingering.fetch_sub(1, SeqCst);
    help();
}

/// Joins the launch on the board, if it wants a helper.
fn help() -> bool {
    let join = |state| (wanted(state) != 0).then(|| state - WANTED + WORKING);
    let Ok(state) = BOARD.state.fetch_update(SeqCst, SeqCst, join) else { return false };
    // SAFETY: a launch keeps its work on the board, and alive, until no helper is at it.
    unsafe { (*BOARD.work.load(Relaxed))(wanted(state)) };
    BOARD.state.fetch_sub(WORKING, Release);
    true
}
