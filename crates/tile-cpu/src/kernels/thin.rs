//! Products with a thin factor, where both run along `k`. Each result is a dot product, so nothing is
//! packed, and no lane is wasted on a column that is not there.

use bytemuck::Zeroable;
use pulp::Simd;

use super::mma::Number;
use super::{Plane, Product, read, write};

/// The rows of the thick factor that share each vector of the thin one, and the most of the converse.
const SIDE: usize = 4;

/// A product this deep hides the sums across vectors, for up to so many rows or columns.
const DEEP: usize = 256;
const MOST_DEEP: usize = 24;

/// Whether [`by_dots`] can do `product`, and beats packing.
#[inline(always)]
pub(super) fn suits<T: Number, S: Simd>(&Product { a, b, m, n, k, .. }: &Product) -> bool {
    let (unit, lanes) = (size_of::<T>() as isize, size_of::<T::Vector<S>>() / size_of::<T>());
    let wastes_lanes = 4 * n.next_multiple_of(lanes) >= 5 * n.next_multiple_of(SIDE);
    let is_deep = k >= DEEP && (m <= MOST_DEEP || n <= MOST_DEEP && wastes_lanes);
    a.col == unit && b.row == unit && (m.min(n) <= SIDE || is_deep)
}

/// Adds the product to `c`.
#[inline(always)]
pub(super) unsafe fn by_dots<T: Number, S: Simd>(simd: S, whole: &Product) {
    let Product { a, b, c, m, n, k, prefetcher, .. } = *whole;
    let (thick, thin, c) =
        if n <= m { (a, b.transposed(), c) } else { (b.transposed(), a, c.transposed()) };
    let (lanes, long, short) = (size_of::<T::Vector<S>>() / size_of::<T>(), m.max(n), m.min(n));
    for first in (0..long).step_by(SIDE) {
        let mut col = 0;
        while col < short {
            let planes = [thick.from(first, 0), thin.from(col, 0), c.from(first, col)];
            let left = [long - first, short - col];
            prefetcher.during(SIDE * k / lanes);
            // SAFETY: the caller's product has these rows, of `k` adjacent elements.
            col += unsafe {
                match left[1] {
                    1 => block::<T, S, 1>(simd, planes, left, k),
                    3 if const { S::REGISTER_COUNT >= 32 } => {
                        block::<T, S, 3>(simd, planes, left, k)
                    }
                    4.. if const { S::REGISTER_COUNT >= 32 } => {
                        block::<T, S, SIDE>(simd, planes, left, k)
                    }
                    _ => block::<T, S, 2>(simd, planes, left, k),
                }
            };
        }
    }
}

/// Does `SIDE` by `WIDTH` results, and returns the width. A last block repeats its last rows.
#[inline(always)]
unsafe fn block<T: Number, S: Simd, const WIDTH: usize>(
    simd: S,
    [thick, thin, c]: [Plane; 3],
    [height, width]: [usize; 2],
    depth: usize,
) -> usize {
    let (vector, bytes) = (size_of::<T::Vector<S>>(), depth * size_of::<T>());
    let xs: [_; SIDE] = std::array::from_fn(|row| thick.at(row.min(height - 1), 0));
    let ys: [_; WIDTH] = std::array::from_fn(|row| thin.at(row.min(width - 1), 0));
    let mut sums: [[T::Vector<S>; WIDTH]; SIDE] = [[Zeroable::zeroed(); WIDTH]; SIDE];
    macro_rules! step {
        (|$row:ident| $load:expr) => {{
            let mut others: [T::Vector<S>; WIDTH] = [Zeroable::zeroed(); WIDTH];
            for (y, $row) in others.iter_mut().zip(ys) {
                *y = $load;
            }
            for (sums, $row) in sums.iter_mut().zip(xs) {
                let x = $load;
                for (sum, y) in sums.iter_mut().zip(others) {
                    *sum = T::mul_add(simd, [x, y, *sum]);
                }
            }
        }};
    }
    // SAFETY: the caller's rows have these bytes, and `c` these results.
    unsafe {
        let whole = bytes - bytes % vector;
        if whole != bytes {
            step!(|row| {
                let mut end: T::Vector<S> = Zeroable::zeroed();
                (&raw mut end).cast::<u8>().copy_from_nonoverlapping(row.add(whole), bytes - whole);
                end
            });
        }
        for at in (0..whole).step_by(vector) {
            step!(|row| read(row.add(at)));
        }
        let totals = across::<T, S, WIDTH>(simd, sums);
        let totals: &[T] = bytemuck::cast_slice(&totals);
        for row in 0..height.min(SIDE) {
            for col in 0..width.min(WIDTH) {
                write(c.at(row, col), read::<T>(c.at(row, col)).plus(totals[row * WIDTH + col]));
            }
        }
    }
    WIDTH
}

/// The sums of each two neighbours in `x`, and then in `y`.
#[inline(always)]
fn pair_up<T: Number, S: Simd>(simd: S, x: T::Vector<S>, y: T::Vector<S>) -> T::Vector<S> {
    let (both, mut parts) = ([x, y], [x, y]);
    let pairs: &[[T; 2]] = bytemuck::cast_slice(&both);
    let lanes: &mut [T] = bytemuck::cast_slice_mut(&mut parts);
    for (at, &[even, odd]) in pairs.iter().enumerate() {
        (lanes[at], lanes[pairs.len() + at]) = (even, odd);
    }
    T::add(simd, parts)
}

/// Lanes that start with the sum of each vector, row by row. Each round makes one vector of two.
#[inline(always)]
fn across<T: Number, S: Simd, const WIDTH: usize>(
    simd: S,
    sums: [[T::Vector<S>; WIDTH]; SIDE],
) -> [T::Vector<S>; SIDE * SIDE] {
    let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
    let mut all = [sums[0][0]; SIDE * SIDE];
    macro_rules! round {
        ($round:literal: $($pair:literal)*) => {
            let count = (SIDE * WIDTH).div_ceil(1 << $round);
            $(if lanes >> $round > 1 && 2 * $pair < count {
                let other = if 2 * $pair + 1 < count { all[2 * $pair + 1] } else { all[2 * $pair] };
                all[$pair] = pair_up::<T, S>(simd, all[2 * $pair], other);
            })*
        };
    }
    for row in 0..SIDE {
        for col in 0..WIDTH {
            all[row * WIDTH + col] = sums[row][col];
        }
    }
    round!(0: 0 1 2 3 4 5 6 7);
    round!(1: 0 1 2 3);
    round!(2: 0 1);
    round!(3: 0);
    all
}
