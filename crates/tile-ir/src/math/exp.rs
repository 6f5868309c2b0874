//! `exp(x) = 2^n exp(r)`, where `n` is the whole number nearest `x / ln 2` and `r = x - n ln 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Arithmetic, polynomial};

/// The Taylor series of `exp`, from the power `N - 1` down.
const fn taylor<const N: usize>() -> [f64; N] {
    let mut coefficients = [1.0; N];
    let mut power = 1;
    while power < N {
        coefficients[N - 1 - power] = coefficients[N - power] / power as f64;
        power += 1;
    }
    coefficients
}

#[inline(always)]
pub(super) fn exp<A: Arithmetic>(a: &mut A, x: A::Float) -> A::Float {
    let double = a.is_double();
    let (limit, mantissa_bits, bias) = if double { (746.0, 52, 1023) } else { (104.0, 23, 127) };
    let (ln_2_high, ln_2_low) = if double {
        (LN_2, 2.319_046_813_846_299_6e-17)
    } else {
        (f64::from(LN_2 as f32), LN_2 - f64::from(LN_2 as f32))
    };
    let x = a.clamp(x, -limit, limit);

    // This addend rounds to a whole number, and leaves `n + 2 bias` in the low bits.
    let shifter = a.constant(((3_u64 << (mantissa_bits - 1)) + 2 * bias) as f64);
    let log2_e = a.constant(LOG2_E);
    let shifted = a.mul_add(x, log2_e, shifter);
    let n = a.sub(shifted, shifter);
    let (high, low) = (a.constant(-ln_2_high), a.constant(-ln_2_low));
    let r = a.mul_add(n, high, x);
    let r = a.mul_add(n, low, r);
    let series = if double {
        polynomial(a, r, &const { taylor::<14>() })
    } else {
        polynomial(a, r, &const { taylor::<8>() })
    };

    // 2^n comes as two factors, so that each is a normal number even when the result is not.
    let whole = a.bits_of(shifted);
    let half = a.shift_right(whole, 1);
    let rest = a.int_sub(whole, half);
    let (half, rest) = (a.shift_left(half, mantissa_bits), a.shift_left(rest, mantissa_bits));
    let (half, rest) = (a.with_bits(half), a.with_bits(rest));
    let partly = a.mul(series, half);
    a.mul(partly, rest)
}
