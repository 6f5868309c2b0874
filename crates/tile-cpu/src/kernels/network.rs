//! A bitonic sorting network, whose every step is the minimum and maximum of two vectors.
//!
//! Every comparison puts the lesser first. So vectors past the end of a row can be left out: they
//! would hold the greatest word, and never move.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast, cast_slice_mut};
use pulp::Arch;

use super::vectorised;

/// Sorts at least the first `wanted` words of `row`, if `arch` has vectors for them. Says if it did.
/// `scratch` is aligned, and as long as the row in whole vectors.
pub(super) fn sort<T: Pod>(arch: Arch, row: &mut [T], scratch: &mut [T], wanted: usize) -> bool {
    macro_rules! with {
        ($V:ty) => {
            vectorised(
                arch,
                // SAFETY: `arch` has this vector's instructions.
                #[inline(always)]
                || unsafe { by_vectors::<$V, T>(row, scratch, wanted) },
            )
        };
    }
    match (arch, size_of::<T>()) {
        (Arch::V4(_), 4) => with!(U32x16),
        (Arch::V4(_), 8) => with!(U64x8),
        (Arch::V3(_), 4) => with!(U32x8),
        _ => return false,
    }
    true
}

/// Its methods need the processor to have its instructions.
trait Vector: Pod {
    const LANES: usize;

    /// The lesser and the greater of each pair of lanes.
    unsafe fn order(self, other: Self) -> [Self; 2];
    /// Each lane's partner, whose number differs in the bits of `flip`.
    unsafe fn partners(self, flip: usize) -> Self;
    /// `upper` in the lanes whose number has this bit, and `self` in the others.
    unsafe fn blend(self, upper: Self, bit: usize) -> Self;
    /// Whether any lane is below the same of `other`.
    unsafe fn any_below(self, other: Self) -> bool;
}

macro_rules! vectors {
    ($($name:ident: $V:ty, [$T:ty; $lanes:literal], $min:ident, $max:ident, |$x:ident, $from:ident| $permute:expr;)*) => {$(
        #[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        struct $name($V);

        impl Vector for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn order(self, other: Self) -> [Self; 2] {
                // SAFETY: the caller's promise.
                unsafe { [Self($min(self.0, other.0)), Self($max(self.0, other.0))] }
            }

            #[inline(always)]
            unsafe fn partners(self, flip: usize) -> Self {
                let mut from: [$T; $lanes] = [0; $lanes];
                for lane in 0..$lanes {
                    from[lane] = (lane ^ flip) as $T;
                }
                let ($x, $from) = (self.0, cast(from));
                // SAFETY: the caller's promise.
                Self(unsafe { $permute })
            }

            #[inline(always)]
            unsafe fn blend(self, upper: Self, bit: usize) -> Self {
                let mut mask: [$T; $lanes] = [0; $lanes];
                for lane in 0..$lanes {
                    mask[lane] = if lane & bit == 0 { 0 } else { !0 };
                }
                // SAFETY: the caller's promise.
                Self(unsafe { Bits::choose(cast(mask), upper.0, self.0) })
            }

            #[inline(always)]
            unsafe fn any_below(self, other: Self) -> bool {
                // SAFETY: the caller's promise.
                unsafe { $min(self.0, other.0).differs(other.0) }
            }
        }
    )*};
}

vectors! {
    U32x16: __m512i, [u32; 16], _mm512_min_epu32, _mm512_max_epu32, |x, from| _mm512_permutexvar_epi32(from, x);
    U64x8: __m512i, [u64; 8], _mm512_min_epu64, _mm512_max_epu64, |x, from| _mm512_permutexvar_epi64(from, x);
    U32x8: __m256i, [u32; 8], _mm256_min_epu32, _mm256_max_epu32, |x, from| _mm256_permutevar8x32_epi32(x, from);
}

/// Several vectors in step, since each step of a network waits for the last.
impl<V: Vector, const N: usize> Vector for [V; N] {
    const LANES: usize = V::LANES;

    #[inline(always)]
    unsafe fn order(mut self, mut other: Self) -> [Self; 2] {
        for at in 0..N {
            // SAFETY: the caller's promise.
            [self[at], other[at]] = unsafe { self[at].order(other[at]) };
        }
        [self, other]
    }

    #[inline(always)]
    unsafe fn partners(mut self, flip: usize) -> Self {
        for vector in &mut self {
            // SAFETY: the caller's promise.
            *vector = unsafe { vector.partners(flip) };
        }
        self
    }

    #[inline(always)]
    unsafe fn blend(mut self, upper: Self, bit: usize) -> Self {
        for at in 0..N {
            // SAFETY: the caller's promise.
            self[at] = unsafe { self[at].blend(upper[at], bit) };
        }
        self
    }

    #[inline(always)]
    unsafe fn any_below(self, other: Self) -> bool {
        // SAFETY: the caller's promise.
        (0..N).any(|at| unsafe { self[at].any_below(other[at]) })
    }
}

trait Bits {
    unsafe fn choose(mask: Self, set: Self, clear: Self) -> Self;
    unsafe fn differs(self, other: Self) -> bool;
}

impl Bits for __m512i {
    #[inline(always)]
    unsafe fn choose(mask: Self, set: Self, clear: Self) -> Self {
        // SAFETY: the caller has the instructions.
        unsafe { _mm512_mask_blend_epi32(_mm512_movepi32_mask(mask), clear, set) }
    }

    #[inline(always)]
    unsafe fn differs(self, other: Self) -> bool {
        // SAFETY: the caller has the instructions.
        unsafe { _mm512_cmpneq_epi32_mask(self, other) != 0 }
    }
}

impl Bits for __m256i {
    #[inline(always)]
    unsafe fn choose(mask: Self, set: Self, clear: Self) -> Self {
        // SAFETY: the caller has the instructions.
        unsafe { _mm256_blendv_epi8(clear, set, mask) }
    }

    #[inline(always)]
    unsafe fn differs(self, other: Self) -> bool {
        // SAFETY: the caller has the instructions.
        unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi32(self, other)) != -1 }
    }
}

#[inline(always)]
unsafe fn by_vectors<V: Vector, T: Pod>(row: &mut [T], scratch: &mut [T], wanted: usize) {
    if wanted > V::LANES
        && let Ok(vectors) = bytemuck::try_cast_slice_mut::<T, V>(row)
    {
        // SAFETY: the caller has the instructions.
        return unsafe { sort_all(vectors) };
    }
    let (words, padding) = scratch.split_at_mut(row.len());
    words.copy_from_slice(row);
    cast_slice_mut::<T, u8>(padding).fill(u8::MAX);
    let vectors: &mut [V] = cast_slice_mut(scratch);
    // SAFETY: the caller has the instructions.
    unsafe {
        if wanted <= V::LANES {
            vectors[0] = least(vectors);
        } else {
            sort_all(vectors);
        }
    }
    row[..wanted].copy_from_slice(&scratch[..wanted]);
}

/// The least words, in order. Most vectors have nothing to add to those found so far.
#[inline(always)]
unsafe fn least<V: Vector>(vectors: &[V]) -> V {
    // SAFETY: the caller has the instructions.
    unsafe {
        let mut best = sorted(vectors[0]);
        let mut bar = greatest(best);
        for &vector in &vectors[1..] {
            if vector.any_below(bar) {
                best = merged(best.order(sorted(vector).partners(V::LANES - 1))[0], V::LANES);
                bar = greatest(best);
            }
        }
        best
    }
}

/// The greatest word in every lane.
#[inline(always)]
unsafe fn greatest<V: Vector>(mut vector: V) -> V {
    for flip in [1, 2, 4, 8] {
        if flip < V::LANES {
            // SAFETY: the caller has the instructions.
            vector = unsafe { vector.order(vector.partners(flip))[1] };
        }
    }
    vector
}

#[inline(always)]
unsafe fn sort_all<V: Vector>(vectors: &mut [V]) {
    // SAFETY: the caller has the instructions.
    unsafe {
        in_fours::<V, true>(vectors);
        let mut run = 4;
        while run < vectors.len() {
            for pair in vectors.chunks_mut(2 * run) {
                merge(pair, run);
            }
            in_fours::<V, false>(vectors);
            run *= 2;
        }
    }
}

/// Sorts each four vectors in registers, two such groups at a time. Unless this is the `FIRST`
/// pass, each rises and then falls.
#[inline(always)]
unsafe fn in_fours<V: Vector, const FIRST: bool>(vectors: &mut [V]) {
    let (eights, rest) = vectors.as_chunks_mut::<8>();
    // SAFETY: the caller has the instructions.
    unsafe {
        for eight in eights {
            let [a, b, c, d, e, f, g, h] = *eight;
            let [[a, e], [b, f], [c, g], [d, h]] =
                four::<_, FIRST>([[a, e], [b, f], [c, g], [d, h]]);
            *eight = [a, b, c, d, e, f, g, h];
        }
        for few in rest.chunks_mut(4) {
            // One at a time, since a copy of unknown length would be a call.
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|at| few.get(at).copied().unwrap_or_else(last_of_all));
            let [a, b, c, d] = four::<V, FIRST>([a, b, c, d]);
            for (at, vector) in [(0, a), (1, b), (2, c), (3, d)] {
                few.get_mut(at).into_iter().for_each(|place| *place = vector);
            }
        }
    }
}

#[inline(always)]
fn last_of_all<V: Vector>() -> V {
    let mut vector = V::zeroed();
    bytemuck::bytes_of_mut(&mut vector).fill(u8::MAX);
    vector
}

#[inline(always)]
unsafe fn four<V: Vector, const FIRST: bool>([mut a, mut b, mut c, mut d]: [V; 4]) -> [V; 4] {
    // SAFETY: the caller has the instructions.
    unsafe {
        if FIRST {
            [a, b, c, d] = sorted([a, b, c, d]);
            ([a, b], [c, d]) = (crossed(a, b), crossed(c, d));
            [a, b, c, d] = merged([a, b, c, d], V::LANES);
            ([a, d], [b, c]) = (crossed(a, d), crossed(b, c));
        } else {
            ([a, c], [b, d]) = (a.order(c), b.order(d));
        }
        ([a, b], [c, d]) = (a.order(b), c.order(d));
        merged([a, b, c, d], V::LANES)
    }
}

/// Orders each lane of `low` with its mirror image in `high`. The greater are left mirrored, which
/// the steps that follow do not mind.
#[inline(always)]
unsafe fn crossed<V: Vector>(low: V, high: V) -> [V; 2] {
    // SAFETY: the caller has the instructions.
    unsafe { low.order(high.partners(V::LANES - 1)) }
}

/// Merges the first `run` vectors with the rest, both being in order, all but within each four.
#[inline(always)]
unsafe fn merge<V: Vector>(vectors: &mut [V], run: usize) {
    let Some((low, high)) = vectors.split_at_mut_checked(run) else { return };
    // SAFETY: the caller has the instructions.
    unsafe {
        for (low, high) in low.iter_mut().rev().zip(high) {
            [*low, *high] = crossed(*low, *high);
        }
        let mut gap = run / 2;
        while gap >= 4 {
            let mut low = 0;
            while low + gap < vectors.len() {
                [vectors[low], vectors[low + gap]] = vectors[low].order(vectors[low + gap]);
                low = ((low | gap) + 1) & !gap;
            }
            gap /= 2;
        }
    }
}

#[inline(always)]
unsafe fn sorted<V: Vector>(vector: V) -> V {
    // SAFETY: the caller has the instructions.
    unsafe {
        let fours = merged(within(within(vector, 1), 3), 2);
        let eights = merged(within(fours, 7), 4);
        if V::LANES == 8 { eights } else { merged(within(eights, 15), 8) }
    }
}

/// Sorts each `run` of lanes, which rises and then falls, or is such a run rotated.
#[inline(always)]
unsafe fn merged<V: Vector>(vector: V, run: usize) -> V {
    // SAFETY: the caller has the instructions.
    unsafe {
        let vector = if run > 8 { within(vector, 8) } else { vector };
        let vector = if run > 4 { within(vector, 4) } else { vector };
        within(if run > 2 { within(vector, 2) } else { vector }, 1)
    }
}

/// Orders each lane with its partner.
#[inline(always)]
unsafe fn within<V: Vector>(vector: V, flip: usize) -> V {
    // SAFETY: the caller has the instructions.
    unsafe {
        let [least, greatest] = vector.order(vector.partners(flip));
        least.blend(greatest, 1 << flip.ilog2())
    }
}
