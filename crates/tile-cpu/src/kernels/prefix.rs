//! Running sums along rows. A chunk is summed within itself in four shifts, and then one addition
//! passes the total on to the next.

use bytemuck::Pod;
use tile_ir::Dtype;

use super::{LANES, Routine, read, vectorised, write};

/// `[sums, terms]`, if the type is one that has a routine.
pub fn prefix_sums(dtype: Dtype, rows: usize, len: usize) -> Option<Routine> {
    Some(match dtype {
        Dtype::F32 => summing(rows, len, -0.0_f32, |x, y| x + y),
        Dtype::F64 => summing(rows, len, -0.0_f64, |x, y| x + y),
        Dtype::I32 | Dtype::U32 => summing(rows, len, 0, u32::wrapping_add),
        Dtype::I64 | Dtype::U64 => summing(rows, len, 0, u64::wrapping_add),
        _ => return None,
    })
}

fn summing<T: Pod + Send + Sync>(
    rows: usize,
    len: usize,
    zero: T,
    add: impl Fn(T, T) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    Routine::new(rows * len / 2, move |context, [sums, terms]| {
        vectorised(
            context.arch,
            #[inline(always)]
            move || {
                for row in 0..rows {
                    let offset = row * len * size_of::<T>();
                    // SAFETY: both tiles have this row.
                    unsafe { sum_row(sums.add(offset), terms.add(offset), len, zero, add) };
                }
            },
        );
    })
}

#[inline(always)]
unsafe fn sum_row<T: Pod>(
    sums: *mut u8,
    terms: *const u8,
    len: usize,
    zero: T,
    add: impl Fn(T, T) -> T + Copy,
) {
    let mut total = zero;
    // SAFETY: the caller's rows have these lanes.
    unsafe {
        for at in (0..len / LANES).map(|chunk| chunk * size_of::<[T; LANES]>()) {
            let chunk = with_shifted::<T, 1>(read(terms.wrapping_add(at)), zero, add);
            let chunk = with_shifted::<T, 4>(with_shifted::<T, 2>(chunk, zero, add), zero, add);
            let chunk = with_shifted::<T, 8>(chunk, zero, add);
            write(sums.wrapping_add(at), lanewise([total; LANES], chunk, add));
            total = add(total, chunk[LANES - 1]);
        }
        for at in (len - len % LANES..len).map(|lane| lane * size_of::<T>()) {
            total = add(total, read(terms.wrapping_add(at)));
            write(sums.wrapping_add(at), total);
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
