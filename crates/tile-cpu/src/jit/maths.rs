//! The maths library on vectors.

use tile_ir::UnaryOp;
use tile_ir::math::{Arithmetic, MathFn};

use super::builder::{Builder, Bundle};
use super::isa::{FloatTest, Op, Rounding, Test};

impl Builder<'_> {
    pub fn maths(&self, function: MathFn, x: Bundle, y: Bundle) -> Bundle {
        let results = match x.wide {
            true => function.apply(Floats::<true>(self), x, y),
            false => function.apply(Floats::<false>(self), x, y),
        };
        if !function.has_rare_branch() {
            return results;
        }
        let missed = self.test(Op::CompareFloats(FloatTest::Unequal), results, results);
        self.op(Op::Mend(function), &[results, missed, x])
    }
}

/// Where a function would take its rare branch, it gives NaN.
#[derive(Clone, Copy)]
pub struct Floats<'a, const DOUBLE: bool>(pub &'a Builder<'a>);

macro_rules! methods {
    ($($method:ident($($operand:ident),*) = $op:expr;)*) => {$(
        fn $method(self, $($operand: Bundle),*) -> Bundle {
            self.0.op($op, &[$($operand),*])
        }
    )*};
}

impl<const DOUBLE: bool> Arithmetic for Floats<'_, DOUBLE> {
    type Float = Bundle;
    type Int = Bundle;
    type Mask = Bundle;

    const DOUBLE: bool = DOUBLE;

    methods! {
        sqrt(x) = Op::Sqrt;
        round(x) = Op::Round(Rounding::Even);
        add(x, y) = Op::FloatAdd;
        sub(x, y) = Op::FloatSub;
        mul(x, y) = Op::FloatMul;
        div(x, y) = Op::FloatDiv;
        mul_add(x, y, z) = Op::MulAdd;
        select(mask, x, y) = Op::Select;
        int_add(x, y) = Op::Add;
        int_sub(x, y) = Op::Sub;
        int_and(x, y) = Op::And;
        int_xor(x, y) = Op::Xor;
    }

    fn constant(self, value: f64) -> Bundle {
        self.0.float(value, DOUBLE)
    }

    fn int_constant(self, value: i64) -> Bundle {
        self.0.constant(value as u64, DOUBLE)
    }

    fn neg(self, x: Bundle) -> Bundle {
        self.0.float_unary(UnaryOp::Neg, x)
    }

    fn abs(self, x: Bundle) -> Bundle {
        self.0.float_unary(UnaryOp::Abs, x)
    }

    fn less(self, x: Bundle, y: Bundle) -> Bundle {
        self.0.test(Op::CompareFloats(FloatTest::Less), x, y)
    }

    fn equal(self, x: Bundle, y: Bundle) -> Bundle {
        self.0.test(Op::CompareFloats(FloatTest::Equal), x, y)
    }

    fn int_is_zero(self, x: Bundle) -> Bundle {
        self.0.test(Op::Compare(Test::Equal), x, self.int_constant(0))
    }

    fn bits_of(self, x: Bundle) -> Bundle {
        x
    }

    fn with_bits(self, bits: Bundle) -> Bundle {
        bits
    }

    fn shift_left(self, x: Bundle, count: u32) -> Bundle {
        self.0.op(Op::ShlBy(count as u8), &[x])
    }

    fn shift_right(self, x: Bundle, count: u32) -> Bundle {
        self.0.op(Op::ShrBy(count as u8), &[x])
    }

    fn at_most(self, x: Bundle, limit: f64) -> Bundle {
        self.0.op(Op::Lesser, &[self.constant(limit), x])
    }

    fn at_least(self, x: Bundle, limit: f64) -> Bundle {
        self.0.op(Op::Greater, &[self.constant(limit), x])
    }

    fn scale(self, x: Bundle, n: Bundle) -> Option<Bundle> {
        self.0.has(Op::Scale, DOUBLE).then(|| self.0.op(Op::Scale, &[x, n]))
    }

    fn unscale(self, x: Bundle) -> Option<[Bundle; 2]> {
        let has = self.0.has(Op::Exponent, DOUBLE);
        has.then(|| [Op::Exponent, Op::Mantissa].map(|op| self.0.op(op, &[x])))
    }

    fn rarely(self, mask: Bundle, _: impl FnOnce() -> Bundle, common: Bundle) -> Bundle {
        self.select(mask, self.constant(f64::NAN), common)
    }
}
