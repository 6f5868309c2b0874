//! What a back end supplies: a few exact operations, on one float or on a register of them.

/// Correctly rounded operations on `f32` or `f64`, none of which may be fused with another.
pub trait Arithmetic: Copy {
    /// A float, or several.
    type Float: Copy;
    /// An integer as wide as the float. Its arithmetic wraps.
    type Int: Copy;
    /// The result of a comparison.
    type Mask: Copy;

    /// Whether the float is `f64`.
    const DOUBLE: bool;
    /// How many bits the float stores below its exponent.
    const FRACTION_BITS: u32 = if Self::DOUBLE { 52 } else { 23 };
    /// The exponent field of 1.
    const BIAS: i64 = if Self::DOUBLE { 1023 } else { 127 };
    /// The number from which floats count in ones.
    const WHOLE: f64 = (1_i64 << Self::FRACTION_BITS) as f64;

    /// `value`, rounded to the float's type.
    fn constant(self, value: f64) -> Self::Float;
    /// `-x`.
    fn neg(self, x: Self::Float) -> Self::Float;
    /// The magnitude of `x`.
    fn abs(self, x: Self::Float) -> Self::Float;
    /// The square root of `x`.
    fn sqrt(self, x: Self::Float) -> Self::Float;
    /// `x + y`.
    fn add(self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x - y`.
    fn sub(self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x * y`.
    fn mul(self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x / y`.
    fn div(self, x: Self::Float, y: Self::Float) -> Self::Float;
    /// `x * y + z`, rounded once.
    fn mul_add(self, x: Self::Float, y: Self::Float, z: Self::Float) -> Self::Float;
    /// `x < y`, which is false with a NaN.
    fn less(self, x: Self::Float, y: Self::Float) -> Self::Mask;
    /// `x == y`, which is false with a NaN.
    fn equal(self, x: Self::Float, y: Self::Float) -> Self::Mask;
    /// `x` where `mask` holds, else `y`.
    fn select(self, mask: Self::Mask, x: Self::Float, y: Self::Float) -> Self::Float;
    /// The bits of `x`.
    fn bits_of(self, x: Self::Float) -> Self::Int;
    /// The float with these bits.
    fn with_bits(self, bits: Self::Int) -> Self::Float;
    /// `value`, wrapped to the integer's width.
    fn int_constant(self, value: i64) -> Self::Int;
    /// `x + y`.
    fn int_add(self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x - y`.
    fn int_sub(self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x & y`.
    fn int_and(self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// `x ^ y`.
    fn int_xor(self, x: Self::Int, y: Self::Int) -> Self::Int;
    /// Whether `x` is zero.
    fn int_is_zero(self, x: Self::Int) -> Self::Mask;
    /// `x << count`.
    fn shift_left(self, x: Self::Int, count: u32) -> Self::Int;
    /// `x >> count`, shifting zeros in.
    fn shift_right(self, x: Self::Int, count: u32) -> Self::Int;

    /// The whole number nearest `x`, the even one at a tie. A zero may have either sign.
    #[inline(always)]
    fn round(self, x: Self::Float) -> Self::Float {
        let (up, down) = (self.constant(Self::WHOLE), self.constant(-Self::WHOLE));
        let shifter = self.select(self.less(x, self.constant(0.0)), down, up);
        self.select(self.less(self.abs(x), up), self.sub(self.add(x, shifter), shifter), x)
    }

    /// `x`, or `limit` if that is less. `limit` is not zero, and a NaN stays NaN.
    #[inline(always)]
    fn at_most(self, x: Self::Float, limit: f64) -> Self::Float {
        let limit = self.constant(limit);
        self.select(self.less(limit, x), limit, x)
    }

    /// `x`, or `limit` if that is greater. `limit` is not zero, and a NaN stays NaN.
    #[inline(always)]
    fn at_least(self, x: Self::Float, limit: f64) -> Self::Float {
        let limit = self.constant(limit);
        self.select(self.less(x, limit), limit, x)
    }

    /// `x 2^n` for a whole `n`, rounded once, if one instruction does that.
    #[inline(always)]
    fn scale(self, _x: Self::Float, _n: Self::Float) -> Option<Self::Float> {
        None
    }

    /// `n` and `m`, where a positive and finite `x` is `2^n m` and `1 ≤ m < 2`, if instructions give them.
    #[inline(always)]
    fn unscale(self, _x: Self::Float) -> Option<[Self::Float; 2]> {
        None
    }

    /// `rare()` where `mask` holds, else `common`. `rare` is long, and worth branching around.
    #[inline(always)]
    fn rarely(
        self,
        mask: Self::Mask,
        rare: impl FnOnce() -> Self::Float,
        common: Self::Float,
    ) -> Self::Float {
        self.select(mask, rare(), common)
    }
}
