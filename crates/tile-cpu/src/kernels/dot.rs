//! Products of `bf16` and of bytes, by the AVX-512 instructions that multiply the two or four
//! elements of each 32-bit lane and add them all to that lane.
//!
//! Both factors are packed so that a word holds neighbours along `k`. Then they multiply as any
//! matrices of words do.

use std::arch::x86_64::{
    __m512, __m512i, _mm512_and_si512, _mm512_castsi512_ps, _mm512_dpbf16_ps, _mm512_dpbusd_epi32,
    _mm512_fmadd_ps, _mm512_set1_epi32, _mm512_slli_epi32,
};
use std::mem::transmute_copy;

use bytemuck::{Pod, Zeroable};
use pulp::x86::V4;
use pulp::{Arch, Simd};
use tile_ir::Dtype;

use super::mma::{Ring, by_panels};
use super::{Plane, Product, ProductFn, copy, read, scratch_bytes, write};

/// The routine for factors of this type, if `arch` and the processor have its instruction. Its
/// scratch memory must have [`packed_bytes`](super::packed_bytes) more than usual.
pub fn dot_product(arch: Arch, dtype: Dtype) -> Option<ProductFn> {
    let routine: ProductFn = match dtype {
        Dtype::BF16 if is_x86_feature_detected!("avx512bf16") => halves,
        Dtype::I8 if is_x86_feature_detected!("avx512vnni") => bytes::<true>,
        Dtype::U8 if is_x86_feature_detected!("avx512vnni") => bytes::<false>,
        _ => return None,
    };
    matches!(arch, Arch::V4(_)).then_some(routine)
}

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident $instruction:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(transparent)]
        struct $name(u32);

        impl Ring for $name {
            type Vector<S: Simd> = S::u32s;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::u32s {
                simd.splat_u32s(self.0)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(_: S, [x, y, z]: [S::u32s; 3]) -> S::u32s {
                const { assert!(size_of::<S::u32s>() == 64) };
                // SAFETY: the sizes agree, and only this file's routines multiply these words.
                unsafe { transmute_copy(&$instruction(transmute_copy(&z), transmute_copy(&x), transmute_copy(&y))) }
            }
        }
    )*};
}

words! {
    /// Two `bf16`, or the `f32` that sums their products.
    Halves _mm512_dpbf16_ps,
    /// The same, at half the speed, for numbers that the instruction would flush to zero.
    TinyHalves widened_dot,
    /// Four unsigned bytes of the first factor, or signed ones of the second, or their sum.
    Bytes _mm512_dpbusd_epi32,
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512cd,avx512bf16")]
unsafe fn halves(product: &Product) {
    // SAFETY: the caller's promise, and `dot_product` has checked the instructions.
    unsafe {
        let (simd, packed) = (V4::new_unchecked(), pack::<u16, 2>(product));
        if may_meet_subnormals(&packed) {
            by_panels::<TinyHalves, V4>(simd, &packed)
        } else {
            by_panels::<Halves, V4>(simd, &packed)
        }
    }
}

/// Products of factors from 2^-56 up, and sums from 2^-103 up, are multiples of the least normal `f32`.
#[inline(always)]
unsafe fn may_meet_subnormals(&Product { a, b, c, start, m, n, k, .. }: &Product) -> bool {
    const LEAST_FACTOR: u16 = (127 - 56) << 7;
    const LEAST_SUM: u32 = (127 - 103) << 23;
    // SAFETY: the packed factors are dense, and the sums' rows are contiguous.
    unsafe {
        // Without its sign and less one, zero becomes the greatest.
        let mut least_factor = u16::MAX;
        for (factor, words) in [(a, m * k), (b, k * n)] {
            for &bits in std::slice::from_raw_parts(factor.address.cast::<u16>(), 2 * words) {
                least_factor = least_factor.min((bits << 1).wrapping_sub(1));
            }
        }
        let mut least_sum = u32::MAX;
        for row in 0..if start.address == c.address { m } else { 0 } {
            for &bits in std::slice::from_raw_parts(c.at(row, 0).cast::<u32>(), n) {
                least_sum = least_sum.min((bits << 1).wrapping_sub(1));
            }
        }
        least_factor < (LEAST_FACTOR << 1) - 1 || least_sum < (LEAST_SUM << 1) - 1
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn widened_dot(sums: __m512, x: __m512i, y: __m512i) -> __m512 {
    let low = |words| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words));
    let high = |words| _mm512_castsi512_ps(_mm512_and_si512(words, _mm512_set1_epi32(-1 << 16)));
    _mm512_fmadd_ps(high(x), high(y), _mm512_fmadd_ps(low(x), low(y), sums))
}

/// The instruction wants one factor of each kind. So one is moved by 128, and its sums mended.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512cd,avx512vnni")]
unsafe fn bytes<const SIGNED: bool>(product: &Product) {
    const MOVED: u32 = 0x8080_8080;
    // SAFETY: as above. The packed factors are aligned, and have room for a line of sums after them.
    unsafe {
        let mut packed @ Product { a, b, c, m, n, k, .. } = pack::<u8, 4>(product);
        let words = |plane: Plane, row, len| {
            std::slice::from_raw_parts_mut(plane.at(row, 0).cast::<u32>(), len)
        };
        let sum = |word: u32| {
            let byte = |shift: u32| {
                if SIGNED { (word >> shift) as i8 as u32 } else { word >> shift & 0xff }
            };
            byte(0).wrapping_add(byte(8)).wrapping_add(byte(16)).wrapping_add(byte(24)) << 7
        };
        if SIGNED {
            let mends = words(b, k, n);
            mends.fill(0);
            for row in 0..k {
                let terms = mends.iter_mut().zip(words(b, row, n));
                terms.for_each(|(total, x)| *total = total.wrapping_sub(sum(*x)));
            }
            words(a, 0, m * k).iter_mut().for_each(|word| *word ^= MOVED);
            if packed.start.address == c.address {
                for row in 0..m {
                    let terms = words(c, row, n).iter_mut().zip(&*mends);
                    terms.for_each(|(total, x)| *total = total.wrapping_add(*x));
                }
            } else {
                packed.start = Plane { row: 0, ..b.from(k, 0) };
            }
        } else {
            packed.begin(4);
            packed.start = c;
            words(b, 0, k * n).iter_mut().for_each(|word| *word ^= MOVED);
            for row in 0..m {
                let lack =
                    words(a, row, k).iter().fold(0_u32, |total, &x| total.wrapping_add(sum(x)));
                words(c, row, n).iter_mut().for_each(|total| *total = total.wrapping_add(lack));
            }
        }
        by_panels::<Bytes, V4>(V4::new_unchecked(), &packed);
    }
}

/// The same product with factors of words, each of `N` elements, and zeros to fill the last.
#[inline(always)]
unsafe fn pack<'a, T: Pod + Into<u32>, const N: usize>(product: &Product<'a>) -> Product<'a> {
    let Product { arch, a, b, m, n, k, scratch, .. } = *product;
    let (size, depth) = (size_of::<T>(), k.div_ceil(N));
    let right = Plane::dense(scratch.wrapping_add(scratch_bytes(k)), n, 4);
    let left = Plane::dense(right.at(depth + 1, 0), depth, 4);
    // SAFETY: the factors have these extents, and the scratch has room for both.
    unsafe {
        if k % N != 0 {
            (0..m).for_each(|row| write(left.at(row, depth - 1), 0_u32));
            right.at(depth - 1, 0).write_bytes(0, 4 * n);
        }
        copy(arch, Plane { col: size as isize, ..left }, a, m, k, size);
        let whole = k / N;
        if b.row == size as isize {
            copy(arch, right, Plane { row: 4, ..b }, whole, n, 4);
        } else if b.col == size as isize {
            for row in 0..whole {
                for col in 0..n {
                    let part = |at: usize| {
                        read::<T>(b.at(row * N + at, 0).add(col * size)).into() << (8 * size * at)
                    };
                    write(
                        right.at(row, 0).add(4 * col),
                        (0..N).fold(0, |word, at| word | part(at)),
                    );
                }
            }
        }
        let done = if [b.row, b.col].contains(&(size as isize)) { whole * N } else { 0 };
        for row in done..k {
            let to = Plane { address: right.at(row / N, 0).add(row % N * size), ..right };
            copy(arch, to, b.from(row, 0), 1, n, size);
        }
    }
    Product { a: left, b: right, k: depth, ..*product }
}
