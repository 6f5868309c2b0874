//! `c += a b`, a register-sized block of `c` at a time.
//!
//! A panel of `b`, a few vectors wide, is packed so that it stays in the first-level cache while
//! every row of `a` passes it. `a` is read where it lies, one element at a time, so its strides
//! do not matter.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};
use tile_ir::Dtype;

use super::{LINE, Plane, Prefetcher, copy, read, write};

/// The most rows of a panel.
const DEPTH: usize = 128;
/// The most rows and vectors of a block: with a row of the panel, they nearly fill 32 registers.
const ROWS: usize = 6;
const VECTORS: usize = 4;
const PANEL_BYTES: usize = DEPTH * VECTORS * LINE;

/// The room that a [`Product`] needs for a panel, and for a block at the ragged edge of `c`.
pub const MMA_SCRATCH_BYTES: usize = PANEL_BYTES + ROWS * LINE;

/// An `m` by `k` matrix, a `k` by `n` one, and a dense `m` by `n` accumulator, all of one type.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: Plane,
    pub b: Plane,
    pub c: Plane,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub scratch: *mut u8,
    pub prefetcher: &'a Prefetcher,
}

pub type ProductFn = unsafe fn(Arch, &Product);

/// The routine for an accumulator's type.
pub fn product(dtype: Dtype) -> ProductFn {
    match dtype {
        Dtype::F32 => multiply::<f32>,
        Dtype::F64 => multiply::<f64>,
        _ if dtype.size() == 4 => multiply::<u32>,
        _ => multiply::<u64>,
    }
}

trait Ring: Pod {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
}

macro_rules! rings {
    ($($T:ty: $Vector:ident $splat:ident |$simd:ident, $x:ident, $y:ident, $z:ident| $sum:expr;)*) => {$(
        impl Ring for $T {
            type Vector<S: Simd> = S::$Vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$Vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn mul_add<S: Simd>($simd: S, [$x, $y, $z]: [S::$Vector; 3]) -> S::$Vector {
                $sum
            }
        }
    )*};
}

rings! {
    f32: f32s splat_f32s |simd, x, y, z| simd.mul_add_e_f32s(x, y, z);
    f64: f64s splat_f64s |simd, x, y, z| simd.mul_add_e_f64s(x, y, z);
    u32: u32s splat_u32s |simd, x, y, z| simd.add_u32s(simd.mul_u32s(x, y), z);
    u64: u64s splat_u64s |simd, x, y, z| simd.add_u64s(simd.mul_u64s(x, y), z);
}

unsafe fn multiply<T: Ring>(arch: Arch, product: &Product) {
    struct Job<'a, T>(&'a Product<'a>, std::marker::PhantomData<T>);

    impl<T: Ring> WithSimd for Job<'_, T> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            // SAFETY: only `multiply` makes a job, from its caller's valid product.
            unsafe { by_panels::<T, S>(simd, self.0) }
        }
    }
    arch.dispatch(Job::<T>(product, std::marker::PhantomData));
}

#[inline(always)]
unsafe fn by_panels<T: Ring, S: Simd>(simd: S, whole: &Product) {
    let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    for depth in (0..whole.k).step_by(DEPTH) {
        let mut col = 0;
        while col < whole.n {
            let left = whole.n - col;
            let part = |vectors: usize| Product {
                a: whole.a.from(0, depth),
                b: whole.b.from(depth, col),
                c: whole.c.from(0, col),
                n: left.min(vectors * lanes),
                k: DEPTH.min(whole.k - depth),
                ..*whole
            };
            // SAFETY: each part lies within the whole.
            col += unsafe {
                if const { S::REGISTER_COUNT >= 32 } && left >= VECTORS * lanes {
                    panel::<T, S, VECTORS>(simd, part(VECTORS))
                } else if left >= 2 * lanes {
                    panel::<T, S, 2>(simd, part(2))
                } else {
                    panel::<T, S, 1>(simd, part(1))
                }
            };
        }
    }
}

/// Does a product that is `WIDTH` vectors wide, or less than one, and returns its columns.
#[inline(always)]
unsafe fn panel<T: Ring, S: Simd, const WIDTH: usize>(simd: S, part: Product) -> usize {
    let Product { a, c, m, n, k, scratch, .. } = part;
    let (size, width) = (size_of::<T>(), size_of::<[T::Vector<S>; WIDTH]>() / size_of::<T>());
    let ragged = WIDTH == 1 && n < width;
    let edge = Plane::dense(scratch.wrapping_add(PANEL_BYTES), width, size);
    // SAFETY: the caller's product has these rows and columns, and scratch for a panel and an edge.
    unsafe {
        let b = packed::<T, S, WIDTH>(&part);
        let mut row = 0;
        while row < m {
            // Blocks of under four rows cannot keep the multipliers busy, so 8 is 4 + 4.
            let rows = match m - row {
                1..4 => 1,
                4 | 5 | 8 | 9 => 4,
                _ => ROWS,
            };
            let (a, c) = (a.from(row, 0), c.from(row, 0));
            let sums = if ragged { edge } else { c };
            if ragged {
                copy(edge, c, rows, n, size);
            }
            part.prefetcher.during(rows * WIDTH * k / 2);
            match rows {
                1 => block::<T, S, 1, WIDTH>(simd, a, b, sums, k),
                4 => block::<T, S, 4, WIDTH>(simd, a, b, sums, k),
                _ => block::<T, S, ROWS, WIDTH>(simd, a, b, sums, k),
            }
            if ragged {
                copy(c, edge, rows, n, size);
            }
            row += rows;
        }
    }
    n
}

/// `b` with rows of `WIDTH` whole vectors, moved to the scratch memory if that is needed or pays.
#[inline(always)]
unsafe fn packed<T: Ring, S: Simd, const WIDTH: usize>(part: &Product) -> Plane {
    let Product { b, m, n, k, scratch, .. } = *part;
    let (size, row_bytes) = (size_of::<T>(), size_of::<[T::Vector<S>; WIDTH]>());
    let panel = Plane::dense(scratch, row_bytes / size, size);
    // SAFETY: `b` has `k` rows of `n` elements, and the panel room for as many whole rows.
    unsafe {
        if n * size < row_bytes {
            scratch.write_bytes(0, k * row_bytes);
            copy(panel, b, k, n, size);
        } else if b.col != panel.col {
            copy(panel, b, k, n, size);
        } else if m <= ROWS || b.row == panel.row {
            return b;
        } else {
            for row in 0..k {
                write(panel.at(row, 0), read::<[T::Vector<S>; WIDTH]>(b.at(row, 0)));
            }
        }
    }
    panel
}

#[inline(always)]
unsafe fn block<T: Ring, S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    mut a: Plane,
    mut b: Plane,
    c: Plane,
    depth: usize,
) {
    // SAFETY: the caller's planes have `HEIGHT` rows, `WIDTH` vectors and `depth` between them.
    unsafe {
        let mut sums: [[T::Vector<S>; WIDTH]; HEIGHT] = [bytemuck::Zeroable::zeroed(); HEIGHT];
        for (row, sums) in sums.iter_mut().enumerate() {
            *sums = read(c.at(row, 0));
        }
        for _ in 0..depth {
            let ys: [T::Vector<S>; WIDTH] = read(b.address);
            for (row, sums) in sums.iter_mut().enumerate() {
                let x = read::<T>(a.at(row, 0)).splat(simd);
                for vector in 0..WIDTH {
                    sums[vector] = T::mul_add(simd, [x, ys[vector], sums[vector]]);
                }
            }
            (a, b) = (a.from(0, 1), b.from(1, 0));
        }
        for (row, &sums) in sums.iter().enumerate() {
            write(c.at(row, 0), sums);
        }
    }
}
