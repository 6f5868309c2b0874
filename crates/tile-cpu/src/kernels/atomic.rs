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
