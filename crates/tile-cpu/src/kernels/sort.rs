//! Sorts each row of a tile.
//!
//! Rows of single words go through a bitonic network, whose every step is the minimum and maximum
//! of two vectors. Keys too wide for one word are sorted by comparison.

use pulp::Arch;

use super::elementwise::{by_size, with_type};
use super::{LANES, Routine, read, vectorised, write};

/// The elements of the scratch memory that [`sort_words`] needs.
pub fn network_lanes(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

/// `[words, scratch]`: sorts rows of `len` unsigned words of 4 or 8 bytes, in place.
pub fn sort_words(rows: usize, len: usize, size: usize) -> Routine {
    let cycles = rows * len * size;
    with_type!(size, T in { 4 => u32, 8 => u64 } Routine::new(cycles, move |context, [words, scratch]| {
        for row in 0..rows {
            // SAFETY: the tile has this row, and the scratch is aligned and has these lanes.
            unsafe {
                let row = words.cast::<T>().add(row * len);
                let lanes = std::slice::from_raw_parts_mut(scratch.cast::<T>(), network_lanes(len));
                lanes.as_mut_ptr().copy_from_nonoverlapping(row, len);
                lanes[len..].fill(T::MAX);
                network(context.arch, lanes.as_chunks_mut().0);
                row.copy_from_nonoverlapping(lanes.as_ptr(), len);
            }
        }
    }))
}

type Chunk<T> = [T; LANES];

/// Every comparison puts the lesser first, so chunks past the end can be left out: they would hold
/// the greatest word, and never move.
fn network<T: Ord + Copy>(arch: Arch, chunks: &mut [Chunk<T>]) {
    vectorised(
        arch,
        #[inline(always)]
        move || {
            for chunk in chunks.iter_mut() {
                let fours = within::<T, 1>(within::<T, 3>(within::<T, 1>(*chunk)));
                let eights = within::<T, 1>(within::<T, 2>(within::<T, 7>(fours)));
                *chunk = merge_eights(within::<T, 15>(eights));
            }
            let mut run = 1;
            while run < chunks.len() {
                for pair in chunks.chunks_mut(2 * run) {
                    merge(pair, run);
                }
                run *= 2;
            }
        },
    );
}

/// Merges the first `run` chunks with the rest, both being in order.
#[inline(always)]
fn merge<T: Ord + Copy>(chunks: &mut [Chunk<T>], run: usize) {
    let Some((low, high)) = chunks.split_at_mut_checked(run) else { return };
    for (low, high) in low.iter_mut().rev().zip(high) {
        let (least, greatest) = order(*low, partners::<T, 15>(*high));
        (*low, *high) = (least, partners::<T, 15>(greatest));
    }
    let mut gap = run / 2;
    while gap != 0 {
        for group in chunks.chunks_mut(2 * gap) {
            let Some((low, high)) = group.split_at_mut_checked(gap) else { continue };
            for (low, high) in low.iter_mut().zip(high) {
                (*low, *high) = order(*low, *high);
            }
        }
        gap /= 2;
    }
    for chunk in chunks {
        *chunk = merge_eights(within::<T, 8>(*chunk));
    }
}

#[inline(always)]
fn merge_eights<T: Ord + Copy>(chunk: Chunk<T>) -> Chunk<T> {
    within::<T, 1>(within::<T, 2>(within::<T, 4>(chunk)))
}

#[inline(always)]
fn order<T: Ord + Copy>(mut x: Chunk<T>, mut y: Chunk<T>) -> (Chunk<T>, Chunk<T>) {
    for lane in 0..LANES {
        (x[lane], y[lane]) = (x[lane].min(y[lane]), x[lane].max(y[lane]));
    }
    (x, y)
}

#[inline(always)]
fn partners<T: Copy, const FLIP: usize>(chunk: Chunk<T>) -> Chunk<T> {
    let mut partners = chunk;
    for lane in 0..LANES {
        partners[lane] = chunk[lane ^ FLIP];
    }
    partners
}

/// Orders each lane with the one whose number differs in the bits of `FLIP`.
#[inline(always)]
fn within<T: Ord + Copy, const FLIP: usize>(chunk: Chunk<T>) -> Chunk<T> {
    let (mut least, greatest) = order(chunk, partners::<T, FLIP>(chunk));
    for lane in 0..LANES {
        if lane ^ FLIP < lane {
            least[lane] = greatest[lane];
        }
    }
    least
}

/// `[order, moved, key..]`: sorts rows of `len` lanes in place, by keys of these sizes. The first two
/// are scratch memory, for a row of `u32` and one of `u64`.
pub fn sort_keys(rows: usize, len: usize, sizes: Vec<usize>) -> Routine {
    Routine::variadic(100 * rows * len, move |_, addresses| {
        let keys = || addresses[2..].iter().copied().zip(sizes.iter().copied());
        // SAFETY: the scratch buffers are aligned and this long, and each key has these rows.
        unsafe {
            let order = std::slice::from_raw_parts_mut(addresses[0].cast::<u32>(), len);
            for first in (0..rows).map(|row| row * len) {
                let lanes = |lane: u32| {
                    keys().map(move |(key, size)| {
                        super::read_bits(key.add(lane as usize * size), size)
                    })
                };
                order.iter_mut().zip(first as u32..).for_each(|(lane, index)| *lane = index);
                order.sort_unstable_by(|&x, &y| lanes(x).cmp(lanes(y)));
                for (key, size) in keys() {
                    by_size!(size, T => for (to, &from) in order.iter().enumerate() {
                        write(addresses[1].add(to * size), read::<T>(key.add(from as usize * size)));
                    });
                    key.add(first * size).copy_from_nonoverlapping(addresses[1], len * size);
                }
            }
        }
    })
}
