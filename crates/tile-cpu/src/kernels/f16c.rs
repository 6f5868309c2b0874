//! Conversions of `f16` by the instructions that x86 has for them.

use std::arch::x86_64::*;

use pulp::Arch;

use super::Operand;
use super::lanewise::{Lanewise, strip};
use super::{Kernel, LANES};

/// `K`, which widens or narrows an `f16`, with its chunks done by those instructions, or their
/// `WIDE` forms.
struct Converting<K, const WIDE: bool>(K);

impl<K: Lanewise, const WIDE: bool> Lanewise for Converting<K, WIDE> {
    type X = K::X;
    type Y = K::Y;
    type Z = K::Z;
    type Out = K::Out;

    fn lane(x: K::X, y: K::Y, z: K::Z) -> K::Out {
        K::lane(x, y, z)
    }

    #[inline(always)]
    fn chunk(x: [K::X; LANES], _: [K::Y; LANES], _: [K::Z; LANES]) -> [K::Out; LANES] {
        const EVEN: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: only the two functions below run this, and they have the instructions.
        unsafe {
            if WIDE && size_of::<K::X>() == 2 {
                bytemuck::cast(_mm512_cvtph_ps(bytemuck::cast(x)))
            } else if WIDE {
                bytemuck::cast(_mm512_cvtps_ph::<EVEN>(bytemuck::cast(x)))
            } else if size_of::<K::X>() == 2 {
                let [low, high]: [__m128i; 2] = bytemuck::cast(x);
                bytemuck::cast([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
            } else {
                let [low, high]: [__m256; 2] = bytemuck::cast(x);
                bytemuck::cast([_mm256_cvtps_ph::<EVEN>(low), _mm256_cvtps_ph::<EVEN>(high)])
            }
        }
    }
}

#[target_feature(enable = "avx,f16c")]
unsafe fn with_f16c<K: Lanewise>(arch: Arch, rows: usize, lanes: usize, all: &[&Operand; 4]) {
    // SAFETY: the caller's operands cover the strip.
    unsafe { strip::<Converting<K, false>>(arch, rows, lanes, all) }
}

#[target_feature(enable = "avx512f")]
unsafe fn with_avx512<K: Lanewise>(arch: Arch, rows: usize, lanes: usize, all: &[&Operand; 4]) {
    // SAFETY: the caller's operands cover the strip.
    unsafe { strip::<Converting<K, true>>(arch, rows, lanes, all) }
}

impl Kernel {
    /// For a conversion between `f16` and `f32`.
    pub(super) fn half<K: Lanewise>() -> Kernel {
        let strip = |arch, rows, lanes, all: &[&Operand; 4]| {
            // SAFETY: this is a `StripFn`, whose caller's operands cover the strip.
            unsafe {
                if matches!(arch, Arch::V4(_)) {
                    with_avx512::<K>(arch, rows, lanes, all);
                } else if matches!(arch, Arch::V3(_)) && is_x86_feature_detected!("f16c") {
                    with_f16c::<K>(arch, rows, lanes, all);
                } else {
                    strip::<K>(arch, rows, lanes, all);
                }
            }
        };
        Kernel::with::<K>(strip, 1)
    }
}
