//! Conversions, as chains of up to three kernels.
//!
//! Narrow floats convert only to and from `f32`. On the way to one, each earlier step that could
//! be inexact rounds to odd, so the chain as a whole rounds once.

use smallvec::{SmallVec, smallvec};
use tile_ir::math::Fp8;
use tile_ir::{Dtype, OpKind};

use super::Kernel;
use super::elementwise::{by_float, by_integer, by_size, with_type};
use super::lanewise::kernel;

type Chain = SmallVec<[Kernel; 3]>;

/// The kernels that convert `from` to `to`; none if the bits stay as they are.
pub fn cast(from: Dtype, to: Dtype) -> Chain {
    let then = |mut chain: Chain, rest: Chain| {
        chain.extend(rest);
        chain
    };
    let kernel = match (from.is_float(), to.is_float()) {
        _ if from == to => return smallvec![],
        _ if from.is_narrow_float() && to == Dtype::F32 => widen(from),
        _ if to.is_narrow_float() && from == Dtype::F32 => narrow(to),
        _ if from.is_narrow_float() => return then(cast(from, Dtype::F32), cast(Dtype::F32, to)),
        _ if to.is_narrow_float() => return then(to_odd_f32(from), cast(Dtype::F32, to)),
        _ if to == Dtype::Bool => is_nonzero(from),
        (true, true) if to == Dtype::F64 => kernel!(simd |x: f32| -> f64 { x.into() }),
        (true, true) => kernel!(simd |x: f64| -> f32 { x as f32 }),
        (true, false) => float_to_integer(from, to),
        (false, true) => integer_to_float(from, to),
        (false, false) if from.size() == to.size() => return smallvec![],
        (false, false) => resize(from, to),
    };
    smallvec![kernel.doing(OpKind::Cast(to), from)]
}

fn is_nonzero(from: Dtype) -> Kernel {
    if from.is_float() {
        by_float!(from, T => kernel!(simd |x: T| -> u8 { u8::from(x != 0.0) }))
    } else {
        by_size!(from.size(), T => kernel!(simd |x: T| -> u8 { u8::from(x != 0) }))
    }
}

fn resize(from: Dtype, to: Dtype) -> Kernel {
    macro_rules! pairs {
        ($($signed:pat, $from:ty => $to:ty;)*) => {
            match (from.is_signed_int(), from.size(), to.size()) {
                $(($signed, x, y) if (x, y) == (size_of::<$from>(), size_of::<$to>()) => {
                    kernel!(simd |x: $from| -> $to { x as $to })
                })*
                _ => unreachable!("the sizes differ"),
            }
        };
    }
    pairs! {
        false, u8 => u16; false, u8 => u32; false, u8 => u64;
        false, u16 => u32; false, u16 => u64; false, u32 => u64;
        true, i8 => u16; true, i8 => u32; true, i8 => u64;
        true, i16 => u32; true, i16 => u64; true, i32 => u64;
        _, u16 => u8; _, u32 => u8; _, u32 => u16; _, u64 => u8; _, u64 => u16; _, u64 => u32;
    }
}

fn integer_to_float(from: Dtype, to: Dtype) -> Kernel {
    by_integer!(from, I => by_float!(to, F => kernel!(simd |x: I| -> F { x as F })))
}

/// `as`, spelt out because LLVM does its saturating conversion one lane at a time.
fn float_to_integer(from: Dtype, to: Dtype) -> Kernel {
    by_float!(from, F => by_integer!(to, I => kernel!(simd |x: F| -> I {
        let (low, high) = (x <= I::MIN as F, x >= I::MAX as F);
        let inside = if (x > I::MIN as F) & (x < I::MAX as F) { x } else { 0.0 };
        // SAFETY: `inside` is zero or between the type's bounds.
        let whole = unsafe { inside.to_int_unchecked::<I>() };
        whole | if low { I::MIN } else { 0 } | if high { I::MAX } else { 0 }
    })))
}

fn to_odd_f32(from: Dtype) -> Chain {
    // Keeps 53 bits at most, and a trace of any that it drops.
    macro_rules! to_odd_f64 {
        ($T:ty) => {
            kernel!(simd |x: $T| -> f64 {
                let shortened = (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff;
                (if x.abs_diff(0) >> 53 == 0 { x } else { shortened }) as f64
            })
        };
    }
    let mut chain = match from {
        Dtype::U64 => smallvec![to_odd_f64!(u64)],
        Dtype::I64 => smallvec![to_odd_f64!(i64)],
        Dtype::U32 | Dtype::I32 | Dtype::F64 => cast(from, Dtype::F64),
        _ => return cast(from, Dtype::F32),
    };
    chain.push(kernel!(simd |x: f64| -> u32 {
        let nearest = x as f32;
        let (wanted, got) = (x.abs(), f64::from(nearest).abs());
        nearest.to_bits().wrapping_sub((got > wanted).into()) | u32::from(got != wanted)
    }));
    chain
}

fn widen(from: Dtype) -> Kernel {
    match from {
        Dtype::E4M3 => kernel!(simd |x: u8| -> f32 { Fp8::E4M3.to_f32(x) }),
        Dtype::E5M2 => kernel!(simd |x: u8| -> f32 { Fp8::E5M2.to_f32(x) }),
        Dtype::F16 => kernel!(half |x: u16| -> u32 { f16_to_f32(x) }),
        _ => kernel!(simd |x: u16| -> u32 { u32::from(x) << 16 }),
    }
}

fn narrow(to: Dtype) -> Kernel {
    match to {
        Dtype::E4M3 => kernel!(simd |x: f32| -> u8 { Fp8::E4M3.to_byte(x) }),
        Dtype::E5M2 => kernel!(simd |x: f32| -> u8 { Fp8::E5M2.to_byte(x) }),
        Dtype::F16 => kernel!(half |x: u32| -> u16 { f32_to_f16(x) }),
        _ => kernel!(simd |x: u32| -> u16 { f32_to_bf16(x) }),
    }
}

/// What the exponent fields of equal `f32` and `f16` numbers differ by, in place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// The bits of the `f32` that equals the least normal `f16`.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);

/// `bits >> count`, rounded to even.
#[inline(always)]
fn round_off(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1).wrapping_add(bits >> count & 1) >> count
}

#[inline(always)]
fn f16_to_f32(half: u16) -> u32 {
    let half = u32::from(half);
    let magnitude = (half & 0x7fff) << 13;
    let subnormal = f32::from_bits(magnitude | LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL);
    let normal = magnitude + if magnitude >= 0x1f << 23 { 2 * REBIAS } else { REBIAS };
    (half & 0x8000) << 16 | if magnitude < 1 << 23 { subnormal.to_bits() } else { normal }
}

#[inline(always)]
fn f32_to_f16(single: u32) -> u16 {
    let magnitude = single & 0x7fff_ffff;
    // The floats from ½ up are spaced as `f16`'s subnormals are, so this sum does the rounding.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
    let normal = round_off(magnitude.wrapping_sub(REBIAS), 13).min(0x7c00);
    let number = if magnitude < LEAST_NORMAL { subnormal } else { normal };
    (single >> 16 & 0x8000 | if magnitude > 0x7f80_0000 { 0x7e00 } else { number }) as u16
}

/// Rounds an `f32` as [`tile_ir::Scalar::to_tf32`] does.
pub fn to_tf32() -> Kernel {
    kernel!(simd |x: u32| -> u32 {
        if f32::from_bits(x).is_nan() { 0x7fff_e000 } else { x.wrapping_add(0x1000) & !0x1fff }
    })
}

#[inline(always)]
fn f32_to_bf16(single: u32) -> u16 {
    let (nan, number) = (single >> 16 | 0x40, round_off(single, 16));
    (if single & 0x7fff_ffff > 0x7f80_0000 { nan } else { number }) as u16
}
