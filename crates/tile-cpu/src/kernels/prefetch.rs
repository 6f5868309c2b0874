//! Fetches the tiles that will be wanted next while the present ones are being worked on.
//!
//! A kernel touches memory in bursts and computes in between, and a tile's rows are too short for
//! the processor to see a pattern. So each window guesses its next place, and the work in between
//! asks for those lines a few at a time.

use std::cell::Cell;

use super::LINE;

/// A larger tile would leave the second-level cache before it was used.
pub const MOST_BYTES_AHEAD: usize = 256 << 10;

/// Rows of adjacent bytes. They need not be valid memory: a prefetch cannot fault.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    pub address: usize,
    pub stride: isize,
    pub count: usize,
    pub bytes: usize,
}

/// The rows that are yet to be fetched.
#[derive(Default)]
pub struct Prefetcher {
    /// Each has the bytes of its first row that have been fetched.
    streams: [Cell<(Rows, usize)>; 8],
    /// A bit for each stream that has rows left.
    active: Cell<u8>,
    /// Lines to fetch in 256 cycles of work.
    pace: usize,
}

impl Prefetcher {
    /// Fetches `pace` lines for each 256 cycles of work.
    pub fn new(pace: usize) -> Prefetcher {
        Prefetcher { pace, ..Prefetcher::default() }
    }

    /// Replaces what is left of a stream.
    #[inline(always)]
    pub fn expect(&self, stream: usize, rows: Rows) {
        let stream = stream % self.streams.len();
        self.streams[stream].set((rows, 0));
        self.active.set(self.active.get() | 1 << stream);
    }

    /// Fetches the lines that are due in about this many cycles of work.
    #[inline(always)]
    pub fn during(&self, cycles: usize) {
        if self.active.get() != 0 {
            self.fetch(cycles.wrapping_mul(self.pace).div_ceil(256));
        }
    }

    #[inline(never)]
    fn fetch(&self, mut lines: usize) {
        while lines != 0 && self.active.get() != 0 {
            let stream = self.active.get().trailing_zeros() as usize % self.streams.len();
            let (mut rows, mut done) = self.streams[stream].get();
            while lines != 0 && rows.count != 0 {
                let count = lines.min((rows.bytes - done).div_ceil(LINE));
                let first = rows.address.wrapping_add(done);
                (0..count).for_each(|line| {
                    prefetch::<false>(first.wrapping_add(line.wrapping_mul(LINE)))
                });
                (lines, done) = (lines - count, done + count * LINE);
                if done >= rows.bytes {
                    rows.address = rows.address.wrapping_add_signed(rows.stride);
                    (rows.count, done) = (rows.count - 1, 0);
                }
            }
            self.streams[stream].set((rows, done));
            if rows.count == 0 {
                self.active.set(self.active.get() & !(1 << stream));
            }
        }
    }
}

/// Asks for a line in the first-level cache if it is wanted `SOON`, and else in the second, which
/// leaves the first to the strips.
#[inline(always)]
pub(super) fn prefetch<const SOON: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if SOON {
            _mm_prefetch::<_MM_HINT_T0>(address as *const i8);
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address as *const i8);
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        if SOON {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
        } else {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly));
        }
    }
    _ = address;
}
