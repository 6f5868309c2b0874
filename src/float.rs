//! The methods of `std`'s floats, and a few more. `docs/maths.md` has their errors.
//!
//! One that takes several steps works in `T::Acc`, so that a narrow float is rounded only once.

use std::f64::consts::PI;

use tile_ir::CompareOp::{Eq, Ge, Gt, Lt, Ne};
use tile_ir::math::MathFn;
use tile_ir::{OpKind, Scalar, UnaryOp};

use crate::{Float, IntoTile, Number, Primitive, Tile, scalar, select};

macro_rules! ops {
    ($($(#[$doc:meta])* $name:ident($($other:ident),*) $kind:ident $(($op:expr))?,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $($other: impl IntoTile<T>),*) -> Self {
            Tile::emit(OpKind::$kind $(($op))?, &[self.handle, $($other.into_tile().handle),*])
        }
    )*};
}

/// Exact and correctly rounded functions.
impl<T: Float> Tile<T> {
    ops! {
        /// The square root.
        sqrt() Unary(UnaryOp::Sqrt),
        /// The greatest whole number not above each lane.
        floor() Unary(UnaryOp::Floor),
        /// The least whole number not below each lane.
        ceil() Unary(UnaryOp::Ceil),
        /// The whole part.
        trunc() Unary(UnaryOp::Trunc),
        /// The nearest whole number, the even one at a tie.
        round_ties_even() Unary(UnaryOp::RoundTiesEven),
        /// `self * factor + addend`, rounded once.
        mul_add(factor, addend) MulAdd,
    }

    /// The nearest whole number, the one further from zero at a tie.
    pub fn round(self) -> Self {
        let (x, under_half) = (self.wide(), 0.5 - T::Acc::EPSILON.to_f64() / 4.0);
        // Unlike `+`, `mul_add` cannot fuse with a product that `self` came from.
        x.mul_add(T::Acc::ONE, Self::wide_constant(under_half).copysign(x)).trunc().cast()
    }

    /// `self - self.trunc()`.
    pub fn fract(self) -> Self {
        self.wide().trunc().mul_add(-T::Acc::ONE, self.wide()).cast()
    }

    /// `1 / self`.
    pub fn recip(self) -> Self {
        T::ONE / self
    }

    /// Halfway between the two, with no overflow on the way.
    pub fn midpoint(self, other: impl IntoTile<T>) -> Self {
        let (x, y, half) = (self.wide(), other.into_tile().wide(), Self::wide_constant(0.5));
        let sum = x + y;
        select::<T::Acc>(sum.is_finite(), sum * half, x * half + y * half).cast()
    }

    /// The magnitude of `self`, with the sign of `sign`.
    pub fn copysign(self, sign: impl IntoTile<T>) -> Self {
        let (sign, mask) = (sign.into_tile().to_bits(), Self::sign_bit());
        Self::from_bits((self.to_bits() & !mask) | (sign & mask))
    }

    /// The least number above each lane. NaN and `T::INFINITY` stay as they are.
    pub fn next_up(self) -> Self {
        let (bits, one) = (self.to_bits(), T::Bits::ONE);
        let next = Self::from_bits(select::<T::Bits>(
            self.below_zero(),
            bits - one,
            self.abs().to_bits() + one,
        ));
        select(self.compare(Lt, T::INFINITY), next, self)
    }

    /// The greatest number below each lane. NaN and `T::NEG_INFINITY` stay as they are.
    pub fn next_down(self) -> Self {
        -(-self).next_up()
    }

    /// The floats with these bits.
    pub fn from_bits(bits: impl IntoTile<T::Bits>) -> Self {
        bits.into_tile().bitcast()
    }

    fn sign_bit() -> T::Bits {
        T::Bits::from_scalar(Scalar::from_bits(T::Bits::DTYPE, 1 << (T::DTYPE.bits() - 1)))
    }

    fn wide(self) -> Tile<T::Acc> {
        self.cast()
    }

    fn wide_constant(value: f64) -> Tile<T::Acc> {
        scalar(T::Acc::from_f64(value))
    }
}

/// Tests of each lane.
impl<T: Float> Tile<T> {
    /// Which lanes are NaN.
    pub fn is_nan(self) -> Tile<bool> {
        self.compare(Ne, self)
    }

    /// Which lanes are infinite.
    pub fn is_infinite(self) -> Tile<bool> {
        self.wide().abs().compare(Eq, T::Acc::INFINITY)
    }

    /// Which lanes are neither infinite nor NaN.
    pub fn is_finite(self) -> Tile<bool> {
        self.wide().abs().compare(Lt, T::Acc::INFINITY)
    }

    /// Which lanes are finite, and neither zero nor subnormal.
    pub fn is_normal(self) -> Tile<bool> {
        self.is_finite() & self.abs().compare(Ge, Self::least_normal())
    }

    /// Which lanes are subnormal.
    pub fn is_subnormal(self) -> Tile<bool> {
        self.compare(Ne, T::ZERO) & self.abs().compare(Lt, Self::least_normal())
    }

    /// Which lanes have the sign bit, as -0 does.
    pub fn is_sign_negative(self) -> Tile<bool> {
        self.to_bits().compare(Ge, Self::sign_bit())
    }

    /// Which lanes lack the sign bit, as +0 does.
    pub fn is_sign_positive(self) -> Tile<bool> {
        self.to_bits().compare(Lt, Self::sign_bit())
    }

    /// -1, 0 or 1 as `self` is before, at or after `other` in the order of [`f32::total_cmp`].
    pub fn total_cmp(self, other: impl IntoTile<T>) -> Tile<i32> {
        let [x, y] = [self, other.into_tile()].map(|x| {
            select::<T::Bits>(x.is_sign_negative(), !x.to_bits(), x.to_bits() | Self::sign_bit())
        });
        x.compare(Gt, y).cast::<i32>() - x.compare(Lt, y).cast::<i32>()
    }

    fn least_normal() -> T {
        T::from_scalar(Scalar::from_bits(T::DTYPE, T::EPSILON.to_f64().recip() as u64))
    }
}

/// Functions that are within a few ulp, and have the same bits on every device.
impl<T: Float> Tile<T> {
    ops! {
        /// `e` to the power of each lane.
        exp() Math(MathFn::Exp),
        /// 2 to the power of each lane.
        exp2() Math(MathFn::Exp2),
        /// `exp(self) - 1`, accurate near zero.
        exp_m1() Math(MathFn::ExpM1),
        /// `1 / (1 + exp(-self))`.
        sigmoid() Math(MathFn::Sigmoid),
        /// The natural logarithm.
        ln() Math(MathFn::Ln),
        /// The logarithm to base 2.
        log2() Math(MathFn::Log2),
        /// The logarithm to base 10.
        log10() Math(MathFn::Log10),
        /// `ln(1 + self)`, accurate near zero.
        ln_1p() Math(MathFn::Ln1p),
        /// `self` to the power of `exponent`.
        powf(exponent) Math(MathFn::Powf),
        /// `1 / self.sqrt()`.
        rsqrt() Math(MathFn::Rsqrt),
        /// The cube root.
        cbrt() Math(MathFn::Cbrt),
        /// `sqrt(self² + other²)`, with no overflow on the way.
        hypot(other) Math(MathFn::Hypot),
        /// The sine of an angle in radians.
        sin() Math(MathFn::Sin),
        /// The cosine of an angle in radians.
        cos() Math(MathFn::Cos),
        /// The tangent of an angle in radians.
        tan() Math(MathFn::Tan),
        /// The inverse sine, from `-π/2` to `π/2`.
        asin() Math(MathFn::Asin),
        /// The inverse cosine, from 0 to `π`.
        acos() Math(MathFn::Acos),
        /// The inverse tangent, from `-π/2` to `π/2`.
        atan() Math(MathFn::Atan),
        /// The angle of the point `(x, self)`, from `-π` to `π`.
        atan2(x) Math(MathFn::Atan2),
        /// The hyperbolic sine.
        sinh() Math(MathFn::Sinh),
        /// The hyperbolic cosine.
        cosh() Math(MathFn::Cosh),
        /// The hyperbolic tangent.
        tanh() Math(MathFn::Tanh),
        /// The inverse hyperbolic sine.
        asinh() Math(MathFn::Asinh),
        /// The inverse hyperbolic cosine.
        acosh() Math(MathFn::Acosh),
        /// The inverse hyperbolic tangent.
        atanh() Math(MathFn::Atanh),
        /// The error function.
        erf() Math(MathFn::Erf),
    }

    /// The sine and the cosine.
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// The logarithm to `base`, as `self.ln() / base.ln()`.
    pub fn log(self, base: impl IntoTile<T>) -> Self {
        (self.wide().ln() / base.into_tile().wide().ln()).cast()
    }

    /// `self` to a whole power, by repeated squaring. The error grows with the exponent. One that
    /// is known at compile time costs only the products that it needs.
    pub fn powi(self, exponent: impl IntoTile<i32>) -> Self {
        let exponent = exponent.into_tile();
        let has_any = |bits: u32| (exponent.unsigned_abs() & bits).compare(Ne, 0);
        let (mut power, mut square) = (Self::wide_constant(1.0), self.wide());
        for bit in (0..u32::BITS).map(|place| 1 << place) {
            let product = select::<T::Acc>(has_any(bit - 1), power * square, square);
            (power, square) = (select(has_any(bit), product, power), square * square);
        }
        select::<T::Acc>(exponent.below_zero(), power.recip(), power).cast()
    }

    /// An angle in radians, in degrees.
    pub fn to_degrees(self) -> Self {
        (self.wide() * Self::wide_constant(180.0 / PI)).cast()
    }

    /// An angle in degrees, in radians.
    pub fn to_radians(self) -> Self {
        (self.wide() * Self::wide_constant(PI / 180.0)).cast()
    }
}

/// Approximate forms, which a GPU has instructions for. Their results differ between devices, and
/// subnormal operands and results may count as zero. For `f64` they are the accurate functions.
impl<T: Float> Tile<T> {
    ops! {
        /// [`exp`](Self::exp), to a relative error of `2^-23 (3 + |self|)`.
        exp_approx() Math(MathFn::ExpApprox),
        /// [`exp2`](Self::exp2), to 2.5 ulp.
        exp2_approx() Math(MathFn::Exp2Approx),
        /// [`sigmoid`](Self::sigmoid), to a relative error of `2^-23 (5 + |self|)`.
        sigmoid_approx() Math(MathFn::SigmoidApprox),
        /// [`ln`](Self::ln), to `2^-21`: absolute for results up to 1, and relative beyond.
        ln_approx() Math(MathFn::LnApprox),
        /// [`log2`](Self::log2), to `2^-22`: absolute for results up to 1, and relative beyond.
        log2_approx() Math(MathFn::Log2Approx),
        /// [`sin`](Self::sin), to an absolute error of `2^-20.5` within `±2π`. It worsens beyond.
        sin_approx() Math(MathFn::SinApprox),
        /// [`cos`](Self::cos), to an absolute error of `2^-20.5` within `±2π`. It worsens beyond.
        cos_approx() Math(MathFn::CosApprox),
        /// [`tanh`](Self::tanh), to a relative error of `2^-11`.
        tanh_approx() Math(MathFn::TanhApprox),
        /// [`sqrt`](Self::sqrt), to a relative error of `2^-23`.
        sqrt_approx() Math(MathFn::SqrtApprox),
        /// [`rsqrt`](Self::rsqrt), to a relative error of `2^-22.9`.
        rsqrt_approx() Math(MathFn::RsqrtApprox),
        /// [`recip`](Self::recip), to 1 ulp.
        recip_approx() Math(MathFn::RecipApprox),
        /// `self / divisor`, to 2 ulp if `divisor` is at most `2^126` in size.
        div_approx(divisor) Math(MathFn::DivApprox),
    }
}
