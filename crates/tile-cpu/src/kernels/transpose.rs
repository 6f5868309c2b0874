//! Transposes square blocks in 16-byte registers, which every processor that we run on has, or
//! 4-byte elements in AVX-512's.
//!
//! Interleaving row `i` with row `i + n/2` rotates the bits of each element's position by one, so
//! `log2 n` rounds of that exchange the row's bits with the column's.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use pulp::Arch;

use super::{Plane, read, write};

type Row = [u8; 16];

/// An element of 1, 2, 4 or 8 bytes.
pub(super) trait Element: bytemuck::Pod {
    /// The elements of `x` and `y` in turn.
    #[inline(always)]
    fn interleave(x: Row, y: Row) -> [Row; 2] {
        let size = size_of::<Self>();
        let byte = |at: usize| [x, y][at / size % 2][at / size / 2 * size + at % size];
        bytemuck::cast(std::array::from_fn::<u8, 32, _>(byte))
    }
}

macro_rules! elements {
    ($($T:ty: $sse_low:ident $sse_high:ident, $neon_low:ident $neon_high:ident;)*) => {$(
        impl Element for $T {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            #[inline(always)]
            fn interleave(x: Row, y: Row) -> [Row; 2] {
                let (x, y) = (bytemuck::cast(x), bytemuck::cast(y));
                #[cfg(target_arch = "x86_64")]
                // SAFETY: SSE2 is part of x86-64.
                let halves = unsafe { [$sse_low(x, y), $sse_high(x, y)] };
                #[cfg(target_arch = "aarch64")]
                // SAFETY: NEON is part of AArch64.
                let halves = unsafe { [$neon_low(x, y), $neon_high(x, y)] };
                bytemuck::cast(halves)
            }
        }
    )*};
}

elements! {
    u8: _mm_unpacklo_epi8 _mm_unpackhi_epi8, vzip1q_u8 vzip2q_u8;
    u16: _mm_unpacklo_epi16 _mm_unpackhi_epi16, vzip1q_u16 vzip2q_u16;
    u32: _mm_unpacklo_epi32 _mm_unpackhi_epi32, vzip1q_u32 vzip2q_u32;
    u64: _mm_unpacklo_epi64 _mm_unpackhi_epi64, vzip1q_u64 vzip2q_u64;
}

/// Copies the whole blocks among `rows` by `cols` elements, and returns how many rows and columns
/// those cover.
///
/// # Safety
/// Both planes have that many elements, adjacent along the rows of `to` and the columns of `from`.
pub(super) unsafe fn transpose<T: Element>(
    arch: Arch,
    to: Plane,
    from: Plane,
    rows: usize,
    cols: usize,
) -> (usize, usize) {
    // SAFETY: the caller's promise, and `arch` vouches for its instructions.
    unsafe {
        match arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) if size_of::<T>() == 4 && (rows | cols).is_multiple_of(16) => {
                by_lines(to, from, rows, cols)
            }
            _ => by_blocks(to, from, rows, cols, size_of::<Row>() / size_of::<T>(), |to, from| {
                block::<T, _>(to, from, T::interleave)
            }),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn by_lines(to: Plane, from: Plane, rows: usize, cols: usize) -> (usize, usize) {
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    let interleave =
        |x, y| [_mm512_permutex2var_epi32(x, low, y), _mm512_permutex2var_epi32(x, high, y)];
    // SAFETY: the caller's promise.
    by_blocks(to, from, rows, cols, 16, |to, from| unsafe { block::<u32, _>(to, from, interleave) })
}

#[inline(always)]
fn by_blocks(
    to: Plane,
    from: Plane,
    rows: usize,
    cols: usize,
    side: usize,
    block: impl Fn(Plane, Plane),
) -> (usize, usize) {
    let (down, along) = (rows / side, cols / side);
    // Lines far apart crowd into few cache sets, so finish with each of those while it is there.
    let from_is_sparser = from.col.unsigned_abs() > to.row.unsigned_abs();
    let (outer, inner) = if from_is_sparser { (along, down) } else { (down, along) };
    for i in 0..outer {
        for j in 0..inner {
            let (row, col) = if from_is_sparser { (j, i) } else { (i, j) };
            let (row, col) = (row * side, col * side);
            block(to.from(row, col), from.from(row, col));
        }
    }
    (down * side, along * side)
}

#[inline(always)]
unsafe fn block<T, R: bytemuck::Pod>(to: Plane, from: Plane, interleave: impl Fn(R, R) -> [R; 2]) {
    let side = size_of::<R>() / size_of::<T>();
    let mut rows = [R::zeroed(); 16];
    for (col, row) in rows[..side].iter_mut().enumerate() {
        // SAFETY: the caller's block has this column.
        *row = unsafe { read(from.at(0, col)) };
    }
    for _ in 0..side.ilog2() {
        let before = rows;
        for i in 0..side / 2 {
            [rows[2 * i], rows[2 * i + 1]] = interleave(before[i], before[i + side / 2]);
        }
    }
    for (index, &row) in rows[..side].iter().enumerate() {
        // SAFETY: the caller's block has this row.
        unsafe { write(to.at(index, 0), row) };
    }
}
