//! Transcendental functions, written once over [`Arithmetic`].
//!
//! A GPU back end implements the trait by emitting instructions, and the CPU device with SIMD
//! registers, so every device computes the same bits and none needs a maths library.
//!
//! Each polynomial is a Remez fit that minimises the function's greatest relative error.

mod arc;
mod arithmetic;
mod circular;
mod erf;
mod exp;
mod fp8;
mod hyperbolic;
mod ln;
mod native;
mod pair;
mod power;
mod real;
#[cfg(test)]
mod tests;

pub use arithmetic::Arithmetic;
use circular::{Ratio, circular};
pub use fp8::Fp8;
use native::{Double, Single};
use real::Real;

use crate::Dtype;
use crate::op::op_table;

op_table! {
    /// A function of a float `x`, or of two, `x` and `y`, that is accurate to a stated bound rather
    /// than correctly rounded.
    ///
    /// Here an approximate form is the accurate function. A device may compute it less accurately
    /// in `f32`, as far as the manual allows.
    MathFn {
        /// `e` to the power `x`.
        Exp "exp" Dtype::is_float,
        /// 2 to the power `x`.
        Exp2 "exp2" Dtype::is_float,
        /// `exp(x) - 1`.
        ExpM1 "exp_m1" Dtype::is_float,
        /// `1 / (1 + exp(-x))`.
        Sigmoid "sigmoid" Dtype::is_float,
        /// The natural logarithm: `-inf` at zero, and NaN below.
        Ln "ln" Dtype::is_float,
        /// The logarithm to base 2.
        Log2 "log2" Dtype::is_float,
        /// The logarithm to base 10.
        Log10 "log10" Dtype::is_float,
        /// `ln(1 + x)`.
        Ln1p "ln_1p" Dtype::is_float,
        /// `x` to the power `y`.
        Powf "powf" Dtype::is_float,
        /// The cube root.
        Cbrt "cbrt" Dtype::is_float,
        /// `sqrt(x² + y²)`.
        Hypot "hypot" Dtype::is_float,
        /// The sine.
        Sin "sin" Dtype::is_float,
        /// The cosine.
        Cos "cos" Dtype::is_float,
        /// The tangent.
        Tan "tan" Dtype::is_float,
        /// The inverse sine.
        Asin "asin" Dtype::is_float,
        /// The inverse cosine.
        Acos "acos" Dtype::is_float,
        /// The inverse tangent.
        Atan "atan" Dtype::is_float,
        /// The angle of the point that is `x` up and `y` along.
        Atan2 "atan2" Dtype::is_float,
        /// The hyperbolic sine.
        Sinh "sinh" Dtype::is_float,
        /// The hyperbolic cosine.
        Cosh "cosh" Dtype::is_float,
        /// The hyperbolic tangent.
        Tanh "tanh" Dtype::is_float,
        /// The inverse hyperbolic sine.
        Asinh "asinh" Dtype::is_float,
        /// The inverse hyperbolic cosine.
        Acosh "acosh" Dtype::is_float,
        /// The inverse hyperbolic tangent.
        Atanh "atanh" Dtype::is_float,
        /// The error function.
        Erf "erf" Dtype::is_float,
        /// `1 / sqrt(x)`.
        Rsqrt "rsqrt" Dtype::is_float,
        /// Roughly [`MathFn::Exp`].
        ExpApprox "exp_approx" Dtype::is_float,
        /// Roughly [`MathFn::Exp2`].
        Exp2Approx "exp2_approx" Dtype::is_float,
        /// Roughly [`MathFn::Sigmoid`].
        SigmoidApprox "sigmoid_approx" Dtype::is_float,
        /// Roughly [`MathFn::Ln`].
        LnApprox "ln_approx" Dtype::is_float,
        /// Roughly [`MathFn::Log2`].
        Log2Approx "log2_approx" Dtype::is_float,
        /// Roughly [`MathFn::Sin`].
        SinApprox "sin_approx" Dtype::is_float,
        /// Roughly [`MathFn::Cos`].
        CosApprox "cos_approx" Dtype::is_float,
        /// Roughly [`MathFn::Tanh`].
        TanhApprox "tanh_approx" Dtype::is_float,
        /// Roughly [`MathFn::Rsqrt`].
        RsqrtApprox "rsqrt_approx" Dtype::is_float,
        /// Roughly `sqrt(x)`.
        SqrtApprox "sqrt_approx" Dtype::is_float,
        /// Roughly `1 / x`.
        RecipApprox "recip_approx" Dtype::is_float,
        /// Roughly `x / y`.
        DivApprox "div_approx" Dtype::is_float,
    }
}

impl MathFn {
    /// How many operands it takes.
    pub const fn arity(self) -> usize {
        match self {
            MathFn::Powf | MathFn::Hypot | MathFn::Atan2 | MathFn::DivApprox => 2,
            _ => 1,
        }
    }

    /// Whether some operands take a branch of [`Arithmetic::rarely`].
    pub const fn has_rare_branch(self) -> bool {
        use MathFn::{Cos, CosApprox, Sin, SinApprox, Tan};
        matches!(self, Sin | Cos | Tan | SinApprox | CosApprox)
    }

    /// Computes the function with `a`. A function of one operand ignores `y`.
    #[inline(always)]
    pub fn apply<A: Arithmetic>(self, a: A, x: A::Float, y: A::Float) -> A::Float {
        let (x, y) = (Real(a, x), Real(a, y));
        let result = match self {
            MathFn::Exp | MathFn::ExpApprox => exp::exp(x),
            MathFn::Exp2 | MathFn::Exp2Approx => exp::exp2(x),
            MathFn::ExpM1 => exp::exp_m1(x),
            MathFn::Sigmoid | MathFn::SigmoidApprox => exp::sigmoid(x),
            MathFn::Ln | MathFn::LnApprox => ln::ln(x),
            MathFn::Log2 | MathFn::Log2Approx => ln::log2(x),
            MathFn::Log10 => ln::log10(x),
            MathFn::Ln1p => ln::ln_1p(x),
            MathFn::Powf => power::powf(x, y),
            MathFn::Cbrt => power::cbrt(x),
            MathFn::Hypot => power::hypot(x, y),
            MathFn::Sin | MathFn::SinApprox => circular(Ratio::Sin, x),
            MathFn::Cos | MathFn::CosApprox => circular(Ratio::Cos, x),
            MathFn::Tan => circular(Ratio::Tan, x),
            MathFn::Asin => arc::asin(x),
            MathFn::Acos => arc::acos(x),
            MathFn::Atan => arc::atan(x),
            MathFn::Atan2 => arc::atan2(x, y),
            MathFn::Sinh => hyperbolic::sinh(x),
            MathFn::Cosh => hyperbolic::cosh(x),
            MathFn::Tanh | MathFn::TanhApprox => hyperbolic::tanh(x),
            MathFn::Asinh => hyperbolic::asinh(x),
            MathFn::Acosh => hyperbolic::acosh(x),
            MathFn::Atanh => hyperbolic::atanh(x),
            MathFn::Erf => erf::erf(x),
            MathFn::Rsqrt | MathFn::RsqrtApprox => 1.0 / x.sqrt(),
            MathFn::SqrtApprox => x.sqrt(),
            MathFn::RecipApprox => 1.0 / x,
            MathFn::DivApprox => x / y,
        };
        result.1
    }

    /// The function on `f32`.
    pub fn of_f32(self, x: f32, y: f32) -> f32 {
        self.apply(Single::<false>, x, y)
    }

    /// The function on `f64`.
    pub fn of_f64(self, x: f64, y: f64) -> f64 {
        self.apply(Double::<false>, x, y)
    }

    /// [`MathFn::of_f32`], or NaN where that would take a rare branch. It vectorises.
    #[inline(always)]
    pub fn hasty_f32(self, x: f32, y: f32) -> f32 {
        self.apply(Single::<true>, x, y)
    }

    /// [`MathFn::of_f64`], or NaN where that would take a rare branch. It vectorises.
    #[inline(always)]
    pub fn hasty_f64(self, x: f64, y: f64) -> f64 {
        self.apply(Double::<true>, x, y)
    }
}
