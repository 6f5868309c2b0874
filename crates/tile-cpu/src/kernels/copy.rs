//! Moves elements between layouts.

use pulp::Arch;

use super::elementwise::{by_size, with_type};
use super::transpose::{Element, transpose};
use super::{LANES, LINE, Operand, Plane, read, vectorised, write};

/// Copies `rows` by `cols` elements of `size` bytes.
///
/// # Safety
/// Both planes have that many, and they do not overlap.
pub unsafe fn copy(arch: Arch, to: Plane, from: Plane, rows: usize, cols: usize, size: usize) {
    if rows == 1 && to.col == size as isize && from.col == to.col {
        // SAFETY: the caller's promise.
        return unsafe { to.address.copy_from_nonoverlapping(from.address, cols * size) };
    }
    let down = rows > 1 && (cols == 1 || to.row.unsigned_abs() < to.col.unsigned_abs());
    let (to, from, rows, cols) = if down && to.row != 0 {
        (to.transposed(), from.transposed(), cols, rows)
    } else {
        (to, from, rows, cols)
    };
    // SAFETY: the caller's promise.
    by_size!(size, T => unsafe { copy_rows::<T>(arch, to, from, rows, cols) });
}

unsafe fn copy_rows<T: Element>(arch: Arch, to: Plane, from: Plane, rows: usize, cols: usize) {
    let unit = size_of::<T>() as isize;
    // SAFETY: every arm moves the caller's elements; constant strides let LLVM vectorise.
    unsafe {
        if to.col == unit && from.col == unit && cols > 4 {
            for row in 0..rows {
                to.at(row, 0).copy_from_nonoverlapping(from.at(row, 0), cols * size_of::<T>());
            }
        } else if to.col == unit && from.col == -unit {
            stepping::<T, -1>(arch, to, from, rows, cols);
        } else if to.col == unit && from.col == 2 * unit {
            stepping::<T, 2>(arch, to, from, rows, cols);
        } else if to.col == unit && from.row == unit && from.col != unit {
            let (done_rows, done_cols) = transpose::<T>(arch, to, from, rows, cols);
            each::<T>(to.from(0, done_cols), from.from(0, done_cols), done_rows, cols - done_cols);
            each::<T>(to.from(done_rows, 0), from.from(done_rows, 0), rows - done_rows, cols);
        } else {
            each::<T>(to, from, rows, cols);
        }
    }
}

/// Copies to adjacent lanes from ones that are `STEP` elements apart.
unsafe fn stepping<T: Copy, const STEP: isize>(
    arch: Arch,
    to: Plane,
    from: Plane,
    rows: usize,
    cols: usize,
) {
    vectorised(
        arch,
        #[inline(always)]
        move || {
            let unit = size_of::<T>() as isize;
            // SAFETY: the caller's promise.
            unsafe {
                each::<T>(Plane { col: unit, ..to }, Plane { col: STEP * unit, ..from }, rows, cols)
            };
        },
    );
}

#[inline(always)]
unsafe fn each<T: Copy>(to: Plane, from: Plane, rows: usize, cols: usize) {
    for row in 0..rows {
        for col in 0..cols {
            // SAFETY: the caller's planes have this element.
            unsafe { write(to.at(row, col), read::<T>(from.at(row, col))) };
        }
    }
}

/// Repeats the low `size` bytes of `bits` over `lines` cache lines.
///
/// # Safety
/// There is that much room at `to`.
#[inline(always)]
pub unsafe fn fill(arch: Arch, to: *mut u8, lines: usize, bits: u64, size: usize) {
    let word = by_size!(size, T => bits.wrapping_mul(const { u64::MAX / (T::MAX as u128) as u64 }));
    if lines == 1 {
        // SAFETY: the caller's promise.
        return unsafe { write(to, [word; LINE / 8]) };
    }
    vectorised(
        arch,
        #[inline(always)]
        move || {
            // A loop over lines would be compiled to scatters.
            for at in 0..lines * LINE / 8 {
                // SAFETY: the caller's promise.
                unsafe { write(to.add(8 * at), word) };
            }
        },
    );
}

/// Makes a chunk at `to` from the first element of each row, and returns the operand that repeats
/// each along its row.
///
/// # Safety
/// `from` has `rows` rows, and there is room for as many chunks at `to`.
pub unsafe fn splat_rows(
    arch: Arch,
    to: *mut u8,
    from: Plane,
    rows: usize,
    size: usize,
) -> Operand {
    by_size!(size, T => vectorised(
        arch,
        #[inline(always)]
        move || {
            for row in 0..rows {
                // If the compiler saw where each goes, it would do many rows at once, by scatters.
                let chunk = std::hint::black_box(to.wrapping_add(row * size_of::<[T; LANES]>()));
                // SAFETY: the caller's promise.
                unsafe { write(chunk, [read::<T>(from.at(row, 0)); LANES]) };
            }
        },
    ));
    Operand { address: to, step: 0, skip: if rows == 1 { 0 } else { (LANES * size) as isize } }
}
