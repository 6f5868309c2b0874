//! Powers and roots.

use super::pair::Pair;
use super::real::{Real, two_to};
use super::{Arithmetic, exp, ln};

/// `1 / cbrt(m)` to 8 bits, for `m` from `√⅛` to `√8`.
const INVERSE_CBRT: &[f64] =
    &[-0.035666425, 0.33438286, -1.2351998, 2.3056524, -2.386522, 2.0150878];

/// `exp(y ln |x|)`. The exponential magnifies any error in the product, so that is a pair.
#[inline(always)]
pub(super) fn powf<A: Arithmetic>(x: Real<A>, y: Real<A>) -> Real<A> {
    // A power of 1, and a zeroth power, are 1 whatever the other operand is. An infinite exponent
    // acts as any huge one does, and a finite stand-in keeps `0 * inf` out of the product.
    let huge = two_to(100);
    let y = x.equals(1.0).select(0.0, y.at_least(-huge).at_most(huge));
    let size = y.equals(0.0).select(1.0, x.abs());
    let log = ln::ln_as_pair(size);
    let of_positive = size.below(f64::INFINITY).select(log.high, size);
    let high = size.equals(0.0).select(f64::NEG_INFINITY, of_positive);
    let power = exp::exp_of_pair(Pair { high, ..log }.scaled(y));

    let parity = (y * 0.5).round().mul_add(-2.0, y).abs();
    let of_negative = x.equals(f64::NEG_INFINITY).select(power, f64::NAN);
    let of_fraction = x.below(0.0).select(of_negative, power);
    parity
        .equals(1.0)
        .select(power.flipped(x.sign()), parity.equals(0.0).select(power, of_fraction))
}

/// `2^k cbrt(m)` for `|x| = 8^k m`. Newton's method on the inverse root needs no division.
#[inline(always)]
pub(super) fn cbrt<A: Arithmetic>(x: Real<A>) -> Real<A> {
    let (n, mantissa) = ln::split(x.abs());
    let shifter = Real::<A>::SHIFTER + A::BIAS as f64;
    let k = n.mul_add(1.0 / 3.0, shifter);
    let m = mantissa * ((k - shifter).mul_add(-3.0, n) + shifter).bits().power();

    let mut inverse = m.horner(INVERSE_CBRT);
    for _ in 0..if A::DOUBLE { 2 } else { 1 } {
        let shortfall = (inverse * inverse).mul_add(-(inverse * m), 1.0);
        inverse = shortfall.mul_add(inverse * (1.0 / 3.0), inverse);
    }
    let slope = inverse * inverse;
    let root = m * slope;
    let square = Pair::product(root, root);
    let excess = square.low.mul_add(root, square.high.mul_add(root, -m));
    let root = excess.mul_add(slope * (-1.0 / 3.0), root) * k.bits().power();
    // Zeros, infinities and NaN are their own roots.
    x.abs().below(x.abs() * 2.0).select(root.flipped(x.sign()), x)
}

/// Scaled by a power of two where the squares would overflow or lose digits.
#[inline(always)]
pub(super) fn hypot<A: Arithmetic>(x: Real<A>, y: Real<A>) -> Real<A> {
    let (x, y) = (x.abs(), y.abs());
    let (long, short) = (x.below(y).select(y, x), x.below(y).select(x, y));
    let (up, down) = (two_to(3 * A::BIAS / 4), two_to(-3 * A::BIAS / 4));
    let (huge, tiny) = (long.above(two_to(3 * A::BIAS / 8)), long.below(two_to(-3 * A::BIAS / 8)));
    let scale = huge.select(down, tiny.select(up, 1.0));
    let (long, short) = (long * scale, short * scale);
    let length = long.mul_add(long, short * short).sqrt() * huge.select(up, tiny.select(down, 1.0));
    // An infinite side wins even over a NaN.
    x.equals(f64::INFINITY).select(x, y.equals(f64::INFINITY).select(y, length))
}
