//! The maths library's arithmetic as instructions, and the hardware's own approximations.

use std::cell::RefCell;
use std::f64::consts::{LN_2, LOG2_E};

use tile_ir::math::{Arithmetic, Fp8, MathFn};
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, UnaryOp};

use super::words;
use crate::Target;
use crate::thread::{Builder, Kind, Reg, Rough};

/// One lane of `function`, which ignores `y` if it has one operand.
pub(super) fn apply(b: &mut Builder, function: MathFn, x: Reg, y: Reg) -> Reg {
    let (dtype, b) = (b.dtype(x), &RefCell::new(b));
    if dtype == Dtype::F64 {
        return function.apply(Floats::<true>(b), x, y);
    }
    approximate(Floats(b), function, x, y)
        .unwrap_or_else(|| function.apply(Floats::<false>(b), x, y))
}

/// The `f32` that equals an 8-bit float.
pub(super) fn decode(b: &mut Builder, format: Fp8, byte: Reg) -> Reg {
    format.decode(Floats::<false>(&RefCell::new(b)), byte)
}

/// An `f32` rounded to an 8-bit float.
pub(super) fn encode(b: &mut Builder, format: Fp8, x: Reg) -> Reg {
    format.encode(Floats::<false>(&RefCell::new(b)), x)
}

/// Flushing subnormals is what makes each of these a single instruction of the hardware.
fn approximate(a: Floats<'_, '_, false>, function: MathFn, x: Reg, y: Reg) -> Option<Reg> {
    let unary = |op, x| a.pure(Kind::Approximate(op), &[x]);
    let (exp2, log2) = (|x| unary(Rough::Exp2, x), |x| unary(Rough::Log2, x));
    let recip = |x| unary(Rough::Recip, x);
    let times = |x, factor| a.binary(BinaryOp::Mul, x, a.constant(factor));
    Some(match function {
        MathFn::ExpApprox => exp2(times(x, LOG2_E)),
        MathFn::Exp2Approx => exp2(x),
        MathFn::SigmoidApprox => recip(a.add(exp2(times(x, -LOG2_E)), a.constant(1.0))),
        MathFn::LnApprox => times(log2(x), LN_2),
        MathFn::Log2Approx => log2(x),
        // Vulkan promises too little of these.
        MathFn::SinApprox | MathFn::CosApprox | MathFn::TanhApprox if a.is_for_vulkan() => {
            return None;
        }
        MathFn::SinApprox => unary(Rough::Sin, x),
        MathFn::CosApprox => unary(Rough::Cos, x),
        MathFn::TanhApprox => unary(Rough::Tanh, x),
        MathFn::RsqrtApprox => unary(Rough::Rsqrt, x),
        MathFn::SqrtApprox => unary(Rough::Sqrt, x),
        MathFn::RecipApprox => recip(x),
        MathFn::DivApprox => a.pure(Kind::Approximate(Rough::Div), &[x, y]),
        _ => return None,
    })
}

/// Arithmetic on `f32`, or on `f64` if `DOUBLE`.
#[derive(Clone, Copy)]
struct Floats<'a, 'b, const DOUBLE: bool>(&'a RefCell<&'b mut Builder>);

impl<const DOUBLE: bool> Floats<'_, '_, DOUBLE> {
    const DTYPE: Dtype = if DOUBLE { Dtype::F64 } else { Dtype::F32 };

    fn pure(self, kind: Kind, operands: &[Reg]) -> Reg {
        self.0.borrow_mut().pure(kind, operands)
    }

    fn is_for_vulkan(self) -> bool {
        self.0.borrow().target == Target::SpirV
    }

    fn binary(self, op: BinaryOp, x: Reg, y: Reg) -> Reg {
        self.pure(Kind::Binary(op), &[x, y])
    }

    /// `x`, or `limit` where `x` is `past` it, which `op` does at once for `f32`.
    fn limited(self, x: Reg, limit: f64, past: CompareOp, op: BinaryOp) -> Reg {
        let limit = self.constant(limit);
        if DOUBLE || self.is_for_vulkan() {
            self.select(self.pure(Kind::Compare(past), &[x, limit]), limit, x)
        } else {
            self.pure(Kind::KeepingNan(op), &[x, limit])
        }
    }
}

/// Defines each method as one instruction on its arguments.
macro_rules! instructions {
    ($($method:ident($($argument:ident),*) = $kind:expr;)*) => {$(
        fn $method(self, $($argument: Reg),*) -> Reg {
            self.pure($kind, &[$($argument),*])
        }
    )*};
}

impl<const DOUBLE: bool> Arithmetic for Floats<'_, '_, DOUBLE> {
    type Float = Reg;
    type Int = Reg;
    type Mask = Reg;

    const DOUBLE: bool = DOUBLE;

    instructions! {
        neg(x) = Kind::Unary(UnaryOp::Neg);
        abs(x) = Kind::Unary(UnaryOp::Abs);
        sqrt(x) = Kind::Unary(UnaryOp::Sqrt);
        round(x) = Kind::Unary(UnaryOp::RoundTiesEven);
        add(x, y) = Kind::Binary(BinaryOp::Add);
        sub(x, y) = Kind::Binary(BinaryOp::Sub);
        mul(x, y) = Kind::Binary(BinaryOp::Mul);
        div(x, y) = Kind::Binary(BinaryOp::Div);
        mul_add(x, y, z) = Kind::MulAdd;
        less(x, y) = Kind::Compare(CompareOp::Lt);
        equal(x, y) = Kind::Compare(CompareOp::Eq);
        select(mask, x, y) = Kind::Select;
        bits_of(x) = Kind::Bitcast(words::word_type(Self::DTYPE));
        with_bits(bits) = Kind::Bitcast(Self::DTYPE);
        int_add(x, y) = Kind::Binary(BinaryOp::Add);
        int_sub(x, y) = Kind::Binary(BinaryOp::Sub);
        int_and(x, y) = Kind::Binary(BinaryOp::And);
        int_xor(x, y) = Kind::Binary(BinaryOp::Xor);
    }

    fn constant(self, value: f64) -> Reg {
        self.0.borrow_mut().constant(Scalar::from_f64(Self::DTYPE, value))
    }

    fn int_constant(self, value: i64) -> Reg {
        self.0.borrow_mut().int(words::word_type(Self::DTYPE), value)
    }

    fn int_is_zero(self, x: Reg) -> Reg {
        self.0.borrow_mut().is(x, CompareOp::Eq, 0)
    }

    fn shift_left(self, x: Reg, count: u32) -> Reg {
        self.0.borrow_mut().with(BinaryOp::Shl, x, count)
    }

    fn shift_right(self, x: Reg, count: u32) -> Reg {
        self.0.borrow_mut().with(BinaryOp::Shr, x, count)
    }

    fn at_most(self, x: Reg, limit: f64) -> Reg {
        self.limited(x, limit, CompareOp::Gt, BinaryOp::Min)
    }

    fn at_least(self, x: Reg, limit: f64) -> Reg {
        self.limited(x, limit, CompareOp::Lt, BinaryOp::Max)
    }

    fn rarely(self, mask: Reg, rare: impl FnOnce() -> Reg, common: Reg) -> Reg {
        self.0.borrow_mut().open_arm();
        let rare = rare();
        let mut b = self.0.borrow_mut();
        let then = b.close(&[rare]);
        b.open_arm();
        let otherwise = b.close(&[common]);
        b.branch(mask, then, otherwise)[0]
    }
}
