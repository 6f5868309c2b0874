//! Atomic updates. Each lane's is relaxed, and fences on either side give the op its ordering.
//!
//! No one else can reach a writable tensor, so a launch on one thread uses plain reads and writes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use tile_ir::{AtomicOp, Dtype, Ordering};

use super::elementwise::{by_float, by_size, with_type};
use super::{Routine, binary, cast, read, write};

/// The bits of an element.
trait Word: Copy + PartialEq {
    /// Sets the element to `update` of it, and returns what it was.
    unsafe fn replace(element: *mut Self, update: impl Fn(Self) -> Self) -> Self;
}

macro_rules! words {
    ($($T:ty: $Atomic:ty),*) => {$(
        impl Word for $T {
            #[inline(always)]
            unsafe fn replace(element: *mut $T, update: impl Fn($T) -> $T) -> $T {
                // SAFETY: the caller's element is valid, and a tensor's are aligned.
                unsafe { <$Atomic>::from_ptr(element) }.update(Relaxed, Relaxed, update)
            }
        }
    )*};
}

words!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

/// `[old, tensor, mask, offsets, x, y]`, where `y` is `x` again unless `op` compares.
#[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "each width has this text")]
pub fn atomic(op: AtomicOp, ordering: Ordering, dtype: Dtype, lanes: usize) -> Routine {
    let size = dtype.size();
    let Some(combiner) = op.combiner() else {
        let always = op == AtomicOp::Exchange;
        return by_size!(size, T => updating(lanes, ordering, move |old: T, x, y| {
            if always || old == x { y } else { old }
        }));
    };
    if dtype.is_narrow_float() {
        let [widen, narrow] =
            [cast(dtype, Dtype::F32), cast(Dtype::F32, dtype)].map(|k| k[0].scalar);
        let combine = binary(combiner, Dtype::F32).scalar;
        return by_size!(size, T => updating(lanes, ordering, move |old: T, x, _| {
            narrow(combine(widen(old.into(), 0, 0), widen(x.into(), 0, 0), 0), 0, 0) as T
        }));
    }
    match op {
        AtomicOp::Add if dtype.is_float() => by_float!(dtype, F => {
            updating(lanes, ordering, |old, x, _| (F::from_bits(old) + F::from_bits(x)).to_bits())
        }),
        AtomicOp::Add => {
            by_size!(size, T => updating(lanes, ordering, |old: T, x, _| old.wrapping_add(x)))
        }
        _ => {
            let combine = binary(combiner, dtype).scalar;
            by_size!(size, T => updating(lanes, ordering, move |old: T, x, _| combine(old.into(), x.into(), 0) as T))
        }
    }
}

fn updating<T: Word>(
    lanes: usize,
    ordering: Ordering,
    update: impl Fn(T, T, T) -> T + Send + Sync + 'static,
) -> Routine {
    Routine::new(10 * lanes, move |context, [olds, tensor, mask, offsets, xs, ys]| {
        if matches!(ordering, Ordering::Release | Ordering::AcqRel) {
            fence(Release);
        }
        for lane in 0..lanes {
            let at = lane * size_of::<T>();
            // SAFETY: the tiles have this lane, and an offset under the mask is in the tensor.
            unsafe {
                let element = tensor.cast::<T>().wrapping_offset(read(offsets.add(8 * lane)));
                let (x, y) = (read(xs.add(at)), read(ys.add(at)));
                let old = if *mask.add(lane) == 0 {
                    std::mem::zeroed()
                } else if context.alone {
                    let old = *element;
                    *element = update(old, x, y);
                    old
                } else {
                    T::replace(element, |old| update(old, x, y))
                };
                write(olds.add(at), old);
            }
        }
        if matches!(ordering, Ordering::Acquire | Ordering::AcqRel) {
            fence(Acquire);
        }
    })
}

/// The room for a thread's own sums for the first elements of a tensor.
pub const TALLY_BYTES: usize = 1 << 16;

/// `[sums]`
pub fn start_tally() -> Routine {
    Routine::new(0, |context, [sums]| {
        if !context.alone {
            // SAFETY: it has this many bytes.
            unsafe { sums.write_bytes(0, TALLY_BYTES) };
        }
    })
}

/// `[sums, tensor, mask, offsets, x]`: adds integers to a tensor that no block looks at. Threads
/// would fight over the lines of a small one, so each sums for itself until it is time to [`settle`].
pub fn tally(lanes: usize, size: usize) -> Routine {
    by_size!(size, T => Routine::new(2 * lanes, move |context, [sums, tensor, mask, offsets, xs]| {
        let (own, end) = if context.alone { (tensor, usize::MAX) } else { (sums, TALLY_BYTES / size - 1) };
        for lane in 0..lanes {
            // SAFETY: the tiles have this lane, and an offset under the mask is in the tensor.
            unsafe {
                let (offset, x) = (read::<isize>(offsets.add(8 * lane)), read::<T>(xs.add(lane * size_of::<T>())));
                if *mask.add(lane) == 0 {
                    continue;
                } else if offset as usize <= end {
                    let sum = own.cast::<T>().wrapping_offset(offset);
                    *sum = (*sum).wrapping_add(x);
                } else {
                    <T as Word>::replace(tensor.cast::<T>().wrapping_offset(offset), |old| old.wrapping_add(x));
                }
            }
        }
    }))
}

/// `[sums, tensor]`
pub fn settle(size: usize) -> Routine {
    by_size!(size, T => Routine::new(0, move |context, [sums, tensor]| {
        for offset in 0..if context.alone { 0 } else { TALLY_BYTES / size } {
            // SAFETY: a sum is not zero only if some lane has vouched for its offset.
            unsafe {
                if let sum @ 1.. = *sums.cast::<T>().add(offset) {
                    <T as Word>::replace(tensor.cast::<T>().wrapping_add(offset), |old| old.wrapping_add(sum));
                }
            }
        }
    }))
}
