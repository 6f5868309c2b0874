//! `c += a b`, a register-sized block of `c` at a time.
//!
//! A panel of `b`, a few vectors wide, is packed as the first rows of `a` pass it, so that it streams
//! from a near cache for all the others. `a` is read where it lies, one element at a time, so its strides
//! do not matter.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};
use tile_ir::Dtype;

use super::prefetch::prefetch;
use super::{LINE, Plane, Prefetcher, copy, read, thin, write};

/// The most rows of a panel. With fewer, loading and storing the sums would show.
const DEPTH: usize = 640;
/// The most rows and vectors of a block: with a row of the panel, they nearly fill 32 registers.
const ROWS: usize = 6;
const VECTORS: usize = 4;

/// What sums start from if they do not start from `c`.
static ZEROS: [u8; VECTORS * LINE] = [0; _];

/// How many rows ahead `b` is fetched as it is packed.
const AHEAD: usize = 8;

/// The room that a [`Product`] of this depth needs: for a block at the ragged edge of `c`, which is one
/// vector wide, and for a panel.
pub fn scratch_bytes(k: usize) -> usize {
    ROWS * LINE + k.min(DEPTH) * VECTORS * LINE
}

/// The room for both factors with their elements of `size` bytes packed into words, and one more row.
pub fn packed_bytes([m, n, k]: [usize; 3], size: usize) -> usize {
    (m + n) * (k * size).next_multiple_of(4) + 4 * n
}

/// An `m` by `k` matrix, a `k` by `n` one, and a dense `m` by `n` accumulator, all of one type.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub arch: Arch,
    pub a: Plane,
    pub b: Plane,
    pub c: Plane,
    /// What the product is added to: `c`, a row that is repeated, or zeros, which have no strides.
    pub start: Plane,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub scratch: *mut u8,
    pub prefetcher: &'a Prefetcher,
}

impl Product<'_> {
    /// The `start` that stands for zeros.
    pub const ZEROS: Plane =
        Plane { address: (&raw const ZEROS).cast_mut().cast(), row: 0, col: 0 };

    /// Copies `start` to `c`, whose elements have `size` bytes.
    pub unsafe fn begin(&self, size: usize) {
        if self.start.address != self.c.address {
            // SAFETY: the caller's product is valid.
            unsafe { copy(self.arch, self.c, self.start, self.m, self.n, size) };
        }
    }
}

pub type ProductFn = unsafe fn(&Product);

/// The routine for an accumulator's type.
pub fn product(dtype: Dtype) -> ProductFn {
    match dtype {
        Dtype::F32 => multiply::<f32>,
        Dtype::F64 => multiply::<f64>,
        _ if dtype.size() == 4 => multiply::<u32>,
        _ => multiply::<u64>,
    }
}

pub(super) trait Ring: Pod {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
}

pub(super) trait Number: Ring {
    fn plus(self, other: Self) -> Self;
    fn add<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
}

macro_rules! rings {
    ($($T:ty: $Vector:ident $splat:ident $add:ident $plus:path, |$simd:ident, $x:ident, $y:ident, $z:ident| $sum:expr;)*) => {$(
        impl Number for $T {
            #[inline(always)]
            fn plus(self, other: $T) -> $T {
                $plus(self, other)
            }

            #[inline(always)]
            fn add<S: Simd>(simd: S, [x, y]: [S::$Vector; 2]) -> S::$Vector {
                simd.$add(x, y)
            }
        }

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
    f32: f32s splat_f32s add_f32s std::ops::Add::add, |simd, x, y, z| simd.mul_add_e_f32s(x, y, z);
    f64: f64s splat_f64s add_f64s std::ops::Add::add, |simd, x, y, z| simd.mul_add_e_f64s(x, y, z);
    u32: u32s splat_u32s add_u32s u32::wrapping_add, |simd, x, y, z| simd.add_u32s(simd.mul_u32s(x, y), z);
    u64: u64s splat_u64s add_u64s u64::wrapping_add, |simd, x, y, z| simd.add_u64s(simd.mul_u64s(x, y), z);
}

unsafe fn multiply<T: Number>(product: &Product) {
    struct Job<'a, T>(&'a Product<'a>, std::marker::PhantomData<T>);

    impl<T: Number> WithSimd for Job<'_, T> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Product { a, b, c, m, n, .. } = *self.0;
            let unit = size_of::<T>() as isize;
            // SAFETY: only `multiply` makes a job, from its caller's valid product.
            unsafe {
                if thin::suits::<T, S>(self.0) {
                    self.0.begin(size_of::<T>());
                    thin::by_dots::<T, S>(simd, self.0);
                } else {
                    // A column of results is also a row, which suits an `a` that runs down.
                    let (a, b, c) =
                        (b.transposed(), a.transposed(), Plane { row: unit * m as isize, ..c });
                    let start = if self.0.start.col == 0 { self.0.start } else { c };
                    let flipped = Product { a, b, c, start, m: 1, n: m, ..*self.0 };
                    let flips = n == 1 && self.0.c.row == unit && b.col == unit;
                    by_panels::<T, S>(simd, if flips { &flipped } else { self.0 });
                }
            }
        }
    }
    product.arch.dispatch(Job::<T>(product, std::marker::PhantomData));
}

#[inline(always)]
pub(super) unsafe fn by_panels<T: Ring, S: Simd>(simd: S, whole: &Product) {
    let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    let deepest = whole.k.div_ceil(whole.k.div_ceil(DEPTH));
    for depth in (0..whole.k).step_by(deepest) {
        let mut col = 0;
        while col < whole.n {
            // Columns past `n` do not matter, so whole vectors are used wherever `c` has room.
            let (left, room) = (whole.n - col, whole.c.row as usize / size_of::<T>() - col);
            let vectors = left.div_ceil(lanes).min(room / lanes);
            let part = |vectors: usize| Product {
                a: whole.a.from(0, depth),
                b: whole.b.from(depth, col),
                c: whole.c.from(0, col),
                start: if depth == 0 { whole.start } else { whole.c }.from(0, col),
                n: left.min(vectors * lanes),
                k: deepest.min(whole.k - depth),
                ..*whole
            };
            // SAFETY: each part lies within the whole.
            col += unsafe {
                if const { S::REGISTER_COUNT >= 32 } && vectors >= VECTORS {
                    panel::<T, S, VECTORS>(simd, part(VECTORS), false)
                } else if vectors >= 2 {
                    panel::<T, S, 2>(simd, part(2), false)
                } else {
                    panel::<T, S, 1>(simd, part(1), vectors == 0)
                }
            };
        }
    }
}

/// Does a product that is up to `WIDTH` vectors wide, and returns its columns. If it is `ragged`,
/// `c` has no room for a whole vector.
#[inline(always)]
unsafe fn panel<T: Ring, S: Simd, const WIDTH: usize>(
    simd: S,
    part: Product,
    ragged: bool,
) -> usize {
    let Product { a, c, start, m, n, k, scratch, .. } = part;
    let (size, width) = (size_of::<T>(), size_of::<[T::Vector<S>; WIDTH]>() / size_of::<T>());
    let [edge, panel] =
        [0, ROWS * LINE].map(|at| Plane::dense(scratch.wrapping_add(at), width, size));
    // SAFETY: the caller's product has these rows and columns, and scratch for an edge and a panel.
    unsafe {
        let mut b = part.b;
        if n < width {
            panel.address.write_bytes(0, k * width * size);
        }
        if n < width || b.col != panel.col {
            copy(part.arch, panel, b, k, n, size);
            b = panel;
        }
        let mut row = 0;
        while row < m {
            // Blocks of under four rows cannot keep the multipliers busy, so 8 is 4 + 4.
            let rows = match m - row {
                1 => 1,
                2 | 3 => 2,
                4 | 5 | 8 => 4,
                _ => ROWS,
            };
            let (a, c, start) = (a.from(row, 0), c.from(row, 0), start.from(row, 0));
            let sums = if ragged { [edge; 2] } else { [start, c] };
            if ragged {
                copy(part.arch, edge, start, rows, n, size);
            }
            part.prefetcher.during(rows * WIDTH * k / 2);
            match rows {
                1 => block::<T, S, 1, WIDTH, false>(simd, a, [b; 2], sums, k),
                2 => block::<T, S, 2, WIDTH, false>(simd, a, [b; 2], sums, k),
                4 => block::<T, S, 4, WIDTH, false>(simd, a, [b; 2], sums, k),
                _ if b.row != panel.row && m > ROWS => {
                    block::<T, S, ROWS, WIDTH, true>(simd, a, [b, panel], sums, k);
                    b = panel;
                }
                _ => block::<T, S, ROWS, WIDTH, false>(simd, a, [b; 2], sums, k),
            }
            if ragged {
                copy(part.arch, c, edge, rows, n, size);
            }
            row += rows;
        }
    }
    n
}

/// If it `PACKS`, it also copies `b` to `panel`.
#[inline(always)]
unsafe fn block<T: Ring, S: Simd, const HEIGHT: usize, const WIDTH: usize, const PACKS: bool>(
    simd: S,
    mut a: Plane,
    [mut b, mut panel]: [Plane; 2],
    [start, c]: [Plane; 2],
    depth: usize,
) {
    // SAFETY: the caller's planes have `HEIGHT` rows, `WIDTH` vectors and `depth` between them.
    unsafe {
        let mut sums: [[T::Vector<S>; WIDTH]; HEIGHT] = [bytemuck::Zeroable::zeroed(); HEIGHT];
        for (row, sums) in sums.iter_mut().enumerate() {
            *sums = read(start.at(row, 0));
        }
        macro_rules! step {
            () => {{
                let ys: [T::Vector<S>; WIDTH] = read(b.address);
                if PACKS {
                    write(panel.address, ys);
                    panel = panel.from(1, 0);
                    (0..size_of_val(&ys))
                        .step_by(LINE)
                        .for_each(|at| prefetch::<true>(b.at(AHEAD, 0).wrapping_add(at) as usize));
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = read::<T>(a.at(row, 0)).splat(simd);
                    for vector in 0..WIDTH {
                        sums[vector] = T::mul_add(simd, [x, ys[vector], sums[vector]]);
                    }
                }
                (a, b) = (a.from(0, 1), b.from(1, 0));
            }};
        }
        // The largest block is the one that matters, so it fetches the next one's sums on the way.
        let fours =
            if const { HEIGHT * WIDTH == ROWS * VECTORS && !PACKS } { depth / 4 } else { 0 };
        for line in (0..fours).map(|four| four.min(HEIGHT * WIDTH - 1)) {
            prefetch::<true>(
                c.at(HEIGHT + line / WIDTH, 0).wrapping_add(line % WIDTH * LINE) as usize
            );
            step!();
            step!();
            step!();
            step!();
        }
        for _ in 4 * fours..depth {
            step!();
        }
        for (row, &sums) in sums.iter().enumerate() {
            write(c.at(row, 0), sums);
        }
    }
}
