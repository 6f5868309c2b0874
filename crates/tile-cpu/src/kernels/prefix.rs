//! Running sums, minima and maxima along rows. A chunk is combined within itself in four shifts, and
//! then one more op passes the total on to the next.

use std::convert::identity;
use std::ops::Add;

use bytemuck::Pod;
use tile_ir::{BinaryOp, Dtype};

use super::{LANES, Routine, read, vectorised, write};

/// Whether there is a routine for [`running`] totals of this kind.
pub fn can_run(op: BinaryOp, dtype: Dtype) -> bool {
    matches!(op, BinaryOp::Add | BinaryOp::Min | BinaryOp::Max) && dtype.size() >= 4
}

/// `[totals, wanted, terms]`, where `wanted` is how many lanes of each row to do.
pub fn running(op: BinaryOp, dtype: Dtype, rows: usize, len: usize) -> Routine {
    let shape = [rows, len];
    // Any order is that of signed integers, by a change of bits that is its own inverse.
    macro_rules! extremes {
        ($Int:ty, $Float:ty) => {{
            let (is_float, is_least) = (dtype.is_float(), op == BinaryOp::Min);
            let flip: $Int = -<$Int>::from(is_least)
                ^ if dtype.is_signed_int() || is_float { 0 } else { <$Int>::MIN };
            let magnitude = if is_float { <$Int>::MAX } else { 0 };
            let turned = move |bits: $Int| bits ^ (bits >> (<$Int>::BITS - 1) & magnitude);
            let is_nan = move |bits: $Int| bits & magnitude > <$Float>::INFINITY.to_bits() as $Int;
            // NaN is skipped, as the least key is; and that key stands for a NaN.
            let key = move |bits| if is_nan(bits) { <$Int>::MIN } else { turned(bits) ^ flip };
            by_rows(shape, <$Int>::MIN, <$Int>::max, key, move |key| turned(key ^ flip))
        }};
    }
    match (op, dtype, dtype.size()) {
        (BinaryOp::Add, Dtype::F32, _) => by_rows(shape, -0.0, f32::add, identity, identity),
        (BinaryOp::Add, Dtype::F64, _) => by_rows(shape, -0.0, f64::add, identity, identity),
        (BinaryOp::Add, _, 4) => by_rows(shape, 0, u32::wrapping_add, identity, identity),
        (BinaryOp::Add, ..) => by_rows(shape, 0, u64::wrapping_add, identity, identity),
        (.., 4) => extremes!(i32, f32),
        _ => extremes!(i64, f64),
    }
}

/// Each term goes through `before`, and each total through `after`.
fn by_rows<T: Pod + Send + Sync>(
    [rows, len]: [usize; 2],
    zero: T,
    add: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
    before: impl Fn(T) -> T + Copy + Send + Sync + 'static,
    after: impl Fn(T) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    Routine::new(rows * len / 2, move |context, [totals, wanted, terms]| {
        vectorised(
            context.arch,
            #[inline(always)]
            move || {
                for offset in (0..rows).map(|row| row * len * size_of::<T>()) {
                    let row = [totals, terms].map(|tile| tile.wrapping_add(offset));
                    // SAFETY: both tiles have so many lanes of this row.
                    unsafe { along_row(row, wanted as usize, zero, add, before, after) };
                }
            },
        );
    })
}

#[inline(always)]
unsafe fn along_row<T: Pod>(
    [totals, terms]: [*mut u8; 2],
    len: usize,
    zero: T,
    add: impl Fn(T, T) -> T + Copy,
    before: impl Fn(T) -> T,
    after: impl Fn(T) -> T,
) {
    let mut total = zero;
    // SAFETY: the caller's rows have these lanes.
    unsafe {
        for at in (0..len / LANES).map(|chunk| chunk * size_of::<[T; LANES]>()) {
            let chunk = lanewise(read(terms.wrapping_add(at)), [zero; LANES], |x, _| before(x));
            let chunk = with_shifted::<T, 2>(with_shifted::<T, 1>(chunk, zero, add), zero, add);
            let chunk = with_shifted::<T, 8>(with_shifted::<T, 4>(chunk, zero, add), zero, add);
            write(
                totals.wrapping_add(at),
                lanewise([total; LANES], chunk, |x, y| after(add(x, y))),
            );
            total = add(total, chunk[LANES - 1]);
        }
        for at in (len - len % LANES..len).map(|lane| lane * size_of::<T>()) {
            total = add(total, before(read(terms.wrapping_add(at))));
            write(totals.wrapping_add(at), after(total));
        }
    }
}

#[inline(always)]
fn with_shifted<T: Pod, const BY: usize>(
    chunk: [T; LANES],
    zero: T,
    add: impl Fn(T, T) -> T,
) -> [T; LANES] {
    let mut shifted = [zero; LANES];
    shifted[BY..].copy_from_slice(&chunk[..LANES - BY]);
    lanewise(shifted, chunk, add)
}

#[inline(always)]
fn lanewise<T: Pod>(mut x: [T; LANES], y: [T; LANES], add: impl Fn(T, T) -> T) -> [T; LANES] {
    for lane in 0..LANES {
        x[lane] = add(x[lane], y[lane]);
    }
    x
}
