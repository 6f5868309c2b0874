//! Moves lanes to and from places that other lanes name.

use super::elementwise::{by_size, with_type};
use super::{Plane, Routine, copy, read, vectorised, write};

/// What a lane that is masked out reads, so that no lane needs a branch.
static ZERO: u64 = 0;

/// `[result, tensor, mask, offsets]`
pub fn gather(lanes: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |context, [result, tensor, mask, offsets]| {
        // SAFETY: the tiles have these lanes, and the offsets under the mask are in the tensor.
        unsafe {
            pick::<T>(context.arch, result, tensor, offsets, lanes, |lane, _| *mask.add(lane) != 0);
        }
    }))
}

/// `[result, tensor, first, step, start, end, fill, mask, offsets]`, of which the third to the seventh
/// are numbers. Lanes `start..end` of a row under the mask are at its offset plus `first + lane * step`.
pub fn gather_rows(rows: usize, cols: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(rows * cols * size / 16, move |context, addresses| {
        let [result, tensor, first, step, start, end, fill, mask, offsets] = addresses;
        let (step, start, end) = (step as isize, start as usize, end as usize);
        for row in 0..rows {
            // SAFETY: the tiles have this row, and the lanes that pass are in the tensor.
            unsafe {
                let to = std::slice::from_raw_parts_mut(result.cast::<T>().add(row * cols), cols);
                let passing = if *mask.add(row) != 0 && start < end { start..end } else { 0..0 };
                to[..passing.start].fill(fill as usize as T);
                to[passing.end..].fill(fill as usize as T);
                let offset = read::<isize>(offsets.add(8 * row)).wrapping_add(first as isize);
                let address = tensor.cast::<T>().wrapping_offset(offset).cast();
                let from = Plane { address, row: 0, col: step.wrapping_mul(size as isize) };
                let to = Plane::dense(to.as_mut_ptr().cast(), cols, size);
                if !passing.is_empty() {
                    copy(context.arch, to.from(0, start), from.from(0, start), 1, passing.len(), size);
                }
            }
        }
    }))
}

/// `[result, source, positions]`, where the source has `elements`.
pub fn take(lanes: usize, size: usize, elements: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |context, [result, source, positions]| {
        // SAFETY: the tiles have these lanes.
        unsafe { pick::<T>(context.arch, result, source, positions, lanes, |_, at| at < elements) };
    }))
}

#[inline(always)]
unsafe fn pick<T: Copy>(
    arch: pulp::Arch,
    result: *mut u8,
    source: *const u8,
    offsets: *const u8,
    lanes: usize,
    is_wanted: impl Fn(usize, usize) -> bool,
) {
    vectorised(
        arch,
        #[inline(always)]
        move || {
            for lane in 0..lanes {
                // SAFETY: the caller's tiles have this lane, and a wanted offset is in the source.
                unsafe {
                    let offset: usize = read(offsets.wrapping_add(8 * lane));
                    let element = source.wrapping_add(offset.wrapping_mul(size_of::<T>()));
                    let zero = (&raw const ZERO).cast();
                    let from =
                        std::hint::select_unpredictable(is_wanted(lane, offset), element, zero);
                    write(result.wrapping_add(lane * size_of::<T>()), read::<T>(from));
                }
            }
        },
    );
}

/// `[tensor, mask, offsets, values]`
pub fn scatter(lanes: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(lanes, move |_, [tensor, mask, offsets, values]| {
        let mut unwanted: T = 0;
        for lane in 0..lanes {
            // SAFETY: the tiles have this lane, and an offset under the mask is in the tensor.
            unsafe {
                let element = tensor.cast::<T>().wrapping_offset(read(offsets.add(8 * lane)));
                let to = std::hint::select_unpredictable(*mask.add(lane) != 0, element, &raw mut unwanted);
                write(to.cast(), read::<T>(values.add(lane * size_of::<T>())));
            }
        }
    }))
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
