//! Moves lanes to and from places that other lanes name.

use pulp::Arch;

use super::elementwise::{by_size, with_type};
use super::prefetch::prefetch;
use super::{Kernel, LANES, Meaning, Operand, Plane, Routine, copy, read, write};

/// What a lane that is masked out reads, so that no lane needs a branch.
static ZERO: u64 = 0;

/// `[result, tensor, mask, offsets]`
pub fn gather(lanes: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |_, [result, tensor, mask, offsets]| {
        // SAFETY: the tiles have these lanes, and the offsets under the mask are in the tensor.
        unsafe { pick::<T>(result, tensor, offsets, lanes, move |lane, _| *mask.add(lane) != 0) };
    }))
}

/// A gather as a part of a sweep. Unlike other kernels, it does no lane past the end of a row.
pub fn gathering(size: usize) -> Kernel {
    unsafe fn strip<T: Copy>(_: Arch, rows: usize, lanes: usize, all: &[&Operand; 4]) {
        let [mut result, mut mask, mut offsets, tensor] = all.map(|operand| *operand);
        for _ in 0..rows {
            for first in (0..lanes).step_by(LANES) {
                let [result, mask, offsets] =
                    [&mut result, &mut mask, &mut offsets].map(Operand::next_chunk);
                // SAFETY: the operands cover the strip, and the offsets under the mask are in the tensor.
                unsafe {
                    let is_wanted = move |lane, _| *mask.add(lane) != 0;
                    pick::<T>(
                        result,
                        read(tensor.address),
                        offsets,
                        LANES.min(lanes - first),
                        is_wanted,
                    );
                }
            }
            [&mut result, &mut mask, &mut offsets].into_iter().for_each(Operand::end_row);
        }
    }
    let (strip, meaning) =
        (by_size!(size, T => strip::<T> as super::StripFn), Meaning::Gather(size));
    let scalar = |_, _, _| unreachable!("one lane is gathered by its address");
    Kernel { strip, scalar, fold: None, meaning, size, cycles: 8 }
}

/// `[result, row, col, rows, cols, tensor, first, step, start, end, fill, mask, offsets]`, of which `row`
/// to `cols` are the result's strides and extents, and `first` to `fill` are numbers. Lanes `start..end`
/// of a row under the mask are at its offset plus `first + lane * step`.
pub fn gather_rows(lanes: usize, size: usize) -> Routine {
    Routine::new(lanes * size / 16, move |context, addresses| {
        let [
            result,
            row,
            col,
            rows,
            cols,
            tensor,
            first,
            step,
            start,
            end,
            mut fill,
            mask,
            offsets,
        ] = addresses;
        let (rows, cols, step) = (rows as usize, cols as usize, step as isize);
        let (start, end) = (start as usize, cols.min(end as usize));
        let result = Plane { address: result, row: row as isize, col: col as isize };
        let fill = Plane { address: (&raw mut fill).cast(), row: 0, col: 0 };
        for row in 0..rows {
            // SAFETY: the tiles have this row, and the lanes that pass are in the tensor.
            unsafe {
                let offset = read::<isize>(offsets.add(8 * row)).wrapping_add(first as isize);
                let address = tensor.wrapping_offset(offset.wrapping_mul(size as isize));
                let source = Plane { address, row: 0, col: step.wrapping_mul(size as isize) };
                let (start, end) =
                    if *mask.add(row) != 0 && start < end { (start, end) } else { (0, 0) };
                for (from, start, end) in
                    [(fill, 0, start), (source, start, end), (fill, end, cols)]
                {
                    if start != end {
                        copy(
                            context.arch,
                            result.from(row, start),
                            from.from(0, start),
                            1,
                            end - start,
                            size,
                        );
                    }
                }
            }
        }
    })
}

/// `[result, source, positions]`, where the source has `limit` elements.
pub fn take(lanes: usize, limit: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |_, [result, source, positions]| {
        // SAFETY: the tiles have these lanes.
        unsafe { pick::<T>(result, source, positions, lanes, move |_, at| at < limit) };
    }))
}

#[inline(always)]
unsafe fn pick<T: Copy>(
    result: *mut u8,
    source: *const u8,
    offsets: *const u8,
    lanes: usize,
    is_wanted: impl Fn(usize, usize) -> bool,
) {
    for lane in 0..lanes {
        // SAFETY: the caller's tiles have these lanes, and a wanted offset is in the source.
        unsafe {
            let offset = read::<usize>(offsets.wrapping_add(8 * lane));
            let element = source.cast::<T>().wrapping_add(offset).cast();
            let from = std::hint::select_unpredictable(
                is_wanted(lane, offset),
                element,
                (&raw const ZERO).cast(),
            );
            write(result.wrapping_add(lane * size_of::<T>()), read::<T>(from));
        }
    }
}

/// `[tensor, mask, offsets, values]`
pub fn scatter(lanes: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |context, addresses| {
        let place = if context.alone { place::<T, false> } else { place::<T, true> };
        // SAFETY: the tiles have these lanes, and the offsets under the mask are in the tensor.
        unsafe { place(addresses, lanes) };
    }))
}

/// Indices often come in runs, and a run is one move. Blocks that mark the same elements would fight
/// over their lines, so where they are `SHARED` an element that has its value already is left alone.
unsafe fn place<T: Copy + Default + Eq, const SHARED: bool>(
    [tensor, mask, offsets, values]: [*mut u8; 4],
    lanes: usize,
) {
    const RUN: usize = 8;
    // If the compiler saw that nothing reads it, it would branch round each lane's store.
    let mut spare = T::default();
    let unwanted = std::hint::black_box(&raw mut spare);
    // SAFETY: the caller's promise.
    unsafe {
        let offset = |lane: usize| read::<isize>(offsets.wrapping_add(8 * lane));
        let element = |lane: usize| tensor.cast::<T>().wrapping_offset(offset(lane));
        let value = |lane: usize| values.wrapping_add(lane * size_of::<T>());
        let one = |lane: usize| {
            let to = std::hint::select_unpredictable(*mask.add(lane) != 0, element(lane), unwanted);
            let x = read::<T>(value(lane));
            let has_it = SHARED && read::<T>(to.cast()) == x;
            write(std::hint::select_unpredictable(has_it, unwanted, to).cast(), x);
        };
        for first in (0..lanes / RUN).map(|run| run * RUN) {
            let distance =
                |lane: usize| offset(first + lane).wrapping_sub(offset(first)) ^ lane as isize;
            if distance(RUN - 1) == 0
                && (1..RUN).fold(0, |all, lane| all | distance(lane)) == 0
                && read::<[u8; RUN]>(mask.add(first)) == [1; RUN]
            {
                // The next block is likely to carry on from this one.
                prefetch::<false>(element(first).wrapping_add(lanes) as usize);
                write(element(first).cast(), read::<[T; RUN]>(value(first)));
            } else {
                (0..RUN).for_each(|lane| one(first + lane));
            }
        }
        (lanes - lanes % RUN..lanes).for_each(one);
    }
}

/// `[counts, values]`. The counts are zero, and have room for one more than `bins`.
pub fn histogram(lanes: usize, bins: usize) -> Routine {
    Routine::new(2 * lanes, move |_, [counts, values]| {
        for lane in 0..lanes {
            // SAFETY: both are aligned buffers of these sizes.
            unsafe { *counts.cast::<u32>().add(bins.min(read(values.add(8 * lane)))) += 1 };
        }
    })
}
