//! Sorts each row of a tile: by a network if its keys make one word, and else by comparison.

use super::elementwise::{by_size, with_type};
use super::{LANES, Routine, read, write};

/// The elements of the scratch memory that [`sort_words`] needs.
pub fn network_lanes(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

/// `[words, scratch, wanted]`: sorts rows of `len` unsigned words of 4 or 8 bytes in place, as far as
/// the number `wanted`.
pub fn sort_words(rows: usize, len: usize, size: usize) -> Routine {
    let cycles = rows * len * size;
    with_type!(size, T in { 4 => u32, 8 => u64 } Routine::new(cycles, move |context, [words, scratch, wanted]| {
        // SAFETY: both are aligned buffers, of these lanes.
        let [words, scratch] = [(words, rows * len), (scratch, network_lanes(len))]
            .map(|(address, lanes)| unsafe { std::slice::from_raw_parts_mut(address.cast::<T>(), lanes) });
        for row in words.chunks_exact_mut(len) {
            #[cfg(target_arch = "x86_64")]
            if super::network::sort(context.arch, row, scratch, wanted as usize) {
                continue;
            }
            if (wanted as usize) < len {
                row.select_nth_unstable(wanted as usize);
            }
            row[..wanted as usize].sort_unstable();
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = (context, scratch);
    }))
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
