//! The IR's elementwise ops as ops on vectors. A `bool` is a mask or a lane of 0 or 1, whichever it
//! was made as, until something needs the other.

use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, UnaryOp};

use super::builder::{Builder, Bundle};
use super::isa::{FloatTest, Kind, Op, Rounding, Test};
use crate::kernels::Meaning;

impl Builder<'_> {
    /// What a kernel with this meaning makes of its operands. It asks only for those that it needs.
    pub fn apply(&self, meaning: Meaning, mut operand: impl FnMut(usize) -> Bundle) -> Bundle {
        let x = operand(0);
        let (kind, dtype) = match meaning {
            Meaning::Op(kind, dtype) => (kind, dtype),
            Meaning::Copy => return x,
            Meaning::HalfProduct { high } => return self.half_product(x, operand(1), high),
            Meaning::Gather(_) | Meaning::Other => return self.refuse(false),
        };
        match kind {
            OpKind::Unary(op) if dtype.is_float() => self.float_unary(op, x),
            OpKind::Unary(op) => self.integer_unary(op, dtype, x),
            OpKind::Math(function) => self.maths(function, x, operand(function.arity() - 1)),
            OpKind::Binary(op) => self.binary(op, dtype, x, operand(1)),
            OpKind::Compare(op) => self.compare(op, dtype, x, operand(1)),
            OpKind::MulAdd => self.op(Op::MulAdd, &[x, operand(1), operand(2)]),
            OpKind::Select => {
                self.select(self.mask(x), self.number(operand(1)), self.number(operand(2)))
            }
            OpKind::Cast(to) => self.cast(dtype, to, self.number(x)),
            _ => self.refuse(x.wide),
        }
    }

    pub fn mask(&self, x: Bundle) -> Bundle {
        if x.mask { x } else { self.test(Op::Compare(Test::Unequal), x, self.constant(0, x.wide)) }
    }

    pub fn number(&self, x: Bundle) -> Bundle {
        if x.mask { self.select(x, self.constant(1, false), self.constant(0, false)) } else { x }
    }

    /// Clears the bits above a narrow type's.
    pub fn wrapped(&self, size: usize, x: Bundle) -> Bundle {
        if size < 4 { self.with(Op::And, x, (1 << (8 * size)) - 1) } else { x }
    }

    /// Gives a narrow signed type's lanes their signs.
    pub fn extended(&self, dtype: Dtype, x: Bundle) -> Bundle {
        if !dtype.is_signed_int() || dtype.size() >= 4 {
            return x;
        }
        let unused = (32 - dtype.bits()) as u8;
        self.op(Op::SarBy(unused), &[self.op(Op::ShlBy(unused), &[x])])
    }

    pub fn float_unary(&self, op: UnaryOp, x: Bundle) -> Bundle {
        let sign = if x.wide { 1 << 63 } else { 1 << 31 };
        let op = match op {
            UnaryOp::Neg => return self.with(Op::Xor, x, sign),
            UnaryOp::Abs => return self.with(Op::And, x, !sign),
            UnaryOp::Sqrt => Op::Sqrt,
            UnaryOp::Floor => Op::Round(Rounding::Down),
            UnaryOp::Ceil => Op::Round(Rounding::Up),
            UnaryOp::Trunc => Op::Round(Rounding::ToZero),
            UnaryOp::RoundTiesEven => Op::Round(Rounding::Even),
            _ => return self.refuse(x.wide),
        };
        self.op(op, &[x])
    }

    fn integer_unary(&self, op: UnaryOp, dtype: Dtype, x: Bundle) -> Bundle {
        if dtype == Dtype::Bool {
            return if x.mask { self.not(x) } else { self.with(Op::Xor, x, 1) };
        }
        let x = self.number(x);
        let negated = |x: Bundle| self.op(Op::Sub, &[self.constant(0, x.wide), x]);
        let result = match op {
            UnaryOp::Not => self.with(Op::Xor, x, u64::MAX),
            UnaryOp::Neg => negated(x),
            UnaryOp::Abs => {
                let x = self.extended(dtype, x);
                self.op(Op::Max { signed: true }, &[x, negated(x)])
            }
            _ => self.refuse(x.wide),
        };
        self.wrapped(dtype.size(), result)
    }

    pub fn binary(&self, op: BinaryOp, dtype: Dtype, x: Bundle, y: Bundle) -> Bundle {
        if dtype.is_float() {
            return self.float_binary(op, x, y);
        }
        let logic = match op {
            BinaryOp::And => Some(Op::And),
            BinaryOp::Or => Some(Op::Or),
            BinaryOp::Xor => Some(Op::Xor),
            _ => None,
        };
        match logic {
            Some(op) if dtype == Dtype::Bool && (x.mask || y.mask) => {
                let (x, y) = (self.mask(x), self.mask(y));
                self.op(op, &[x, y].map(|mask| self.mask_for(mask, x.wide && y.wide)))
            }
            Some(op) => self.op(op, &[self.number(x), self.number(y)]),
            None => self.arithmetic(op, dtype, self.number(x), self.number(y)),
        }
    }

    fn arithmetic(&self, op: BinaryOp, dtype: Dtype, x: Bundle, y: Bundle) -> Bundle {
        let signed = dtype.is_signed_int();
        let with_signs = || [x, y].map(|it| self.extended(dtype, it));
        let result = match op {
            BinaryOp::Add => self.op(Op::Add, &[x, y]),
            BinaryOp::Sub => self.op(Op::Sub, &[x, y]),
            BinaryOp::Mul => self.op(Op::Mul, &[x, y]),
            BinaryOp::Min => self.op(Op::Min { signed }, &with_signs()),
            BinaryOp::Max => self.op(Op::Max { signed }, &with_signs()),
            BinaryOp::Shl => self.shift(Op::Shl, Op::ShlBy, dtype, x, y),
            BinaryOp::Shr if signed => self.shift(Op::Sar, Op::SarBy, dtype, with_signs()[0], y),
            BinaryOp::Shr => return self.shift(Op::Shr, Op::ShrBy, dtype, x, y),
            BinaryOp::Div => self.quotient(dtype, with_signs()),
            BinaryOp::Rem => {
                self.op(Op::Sub, &[x, self.op(Op::Mul, &[self.quotient(dtype, with_signs()), y])])
            }
            BinaryOp::SaturatingSub => {
                return self.op(Op::Sub, &[self.op(Op::Max { signed }, &[x, y]), y]);
            }
            _ => self.refuse(x.wide),
        };
        self.wrapped(dtype.size(), result)
    }

    fn shift(&self, op: Op, by: fn(u8) -> Op, dtype: Dtype, x: Bundle, count: Bundle) -> Bundle {
        let most = u64::from(dtype.bits() - 1);
        match self.constant_in(count) {
            Some(count) => self.op(by((count & most) as u8), &[x]),
            None => self.op(op, &[x, self.with(Op::And, count, most)]),
        }
    }

    fn quotient(&self, dtype: Dtype, [x, y]: [Bundle; 2]) -> Bundle {
        let power = self.constant_in(y).filter(|y| y.is_power_of_two() && !dtype.is_signed_int());
        if let Some(power) = power {
            return self.op(Op::ShrBy(power.ilog2() as u8), &[x]);
        }
        let whole = match dtype {
            Dtype::U64 => self.wide_quotient(x, y),
            Dtype::I64 => {
                let [top, bottom] = [x, y].map(|it| self.integer_unary(UnaryOp::Abs, dtype, it));
                let signs = self.op(Op::SarBy(63), &[self.op(Op::Xor, &[x, y])]);
                self.op(
                    Op::Sub,
                    &[self.op(Op::Xor, &[self.wide_quotient(top, bottom), signs]), signs],
                )
            }
            // A quotient of 32-bit integers is exact in `f64`.
            _ => {
                let kind = if dtype.is_signed_int() { Kind::Signed } else { Kind::Unsigned };
                let exact = self.op(Op::FloatDiv, &[x, y].map(|it| self.to_double(kind, it)));
                self.of_whole_double(self.float_unary(UnaryOp::Trunc, exact))
            }
        };
        let zero = self.constant(0, y.wide);
        self.select(self.test(Op::Compare(Test::Equal), y, zero), zero, whole)
    }

    /// The reciprocal is made small by more than four roundings can add. So the first guess is short by
    /// at most 2^15 and one, and the second, which divides what is left, by at most one.
    fn wide_quotient(&self, x: Bundle, y: Bundle) -> Bundle {
        let float = |it| self.op(Op::ToFloat { signed: false }, &[it]);
        let nearly_one = self.float(1.0 - 4.0 * f64::EPSILON, true);
        let reciprocal = self.op(Op::FloatDiv, &[nearly_one, float(y)]);
        let divide = |it| {
            let guess = self.op(Op::FloatMul, &[float(it), reciprocal]);
            let guess = self.op(Op::ToInteger { signed: false }, &[guess]);
            (guess, self.op(Op::Sub, &[it, self.op(Op::Mul, &[guess, y])]))
        };
        let (first, left) = divide(x);
        let (second, left) = divide(left);
        let sum = self.op(Op::Add, &[first, second]);
        self.select(self.test(Op::Compare(Test::Below), left, y), sum, self.with(Op::Add, sum, 1))
    }

    fn half_product(&self, x: Bundle, y: Bundle, high: bool) -> Bundle {
        let x = self.number(x);
        if !high {
            return self.op(Op::Mul, &[x, self.cast(Dtype::U64, Dtype::U32, y)]);
        }
        let upper = |pairs| self.op(Op::ShrBy(32), &[pairs]);
        let [even, odd] = [x.viewed(true), upper(x.viewed(true))]
            .map(|pairs| self.op(Op::MulHalves, &[pairs, y.part(0)]));
        self.select(self.lanes(0x5555, false), upper(even).viewed(false), odd.viewed(false))
    }

    fn float_binary(&self, op: BinaryOp, x: Bundle, y: Bundle) -> Bundle {
        let op = match op {
            BinaryOp::Add => Op::FloatAdd,
            BinaryOp::Sub => Op::FloatSub,
            BinaryOp::Mul => Op::FloatMul,
            BinaryOp::Div => Op::FloatDiv,
            BinaryOp::Min => return self.extreme([Op::Lesser, Op::Least], -0.0, x, y),
            BinaryOp::Max => return self.extreme([Op::Greater, Op::Greatest], 0.0, x, y),
            _ => return self.refuse(x.wide),
        };
        self.op(op, &[x, y])
    }

    /// The lesser or the greater, skipping NaN. Of two zeros, `winner` is the result.
    fn extreme(&self, [quick, exact]: [Op; 2], winner: f64, x: Bundle, y: Bundle) -> Bundle {
        let wins_ties = |it: Bundle| {
            let value = |bits| {
                if it.wide { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
            };
            let constant = self.constant_in(it).map(value);
            constant.is_some_and(|it| !it.is_nan() && it.to_bits() != (-winner).to_bits())
        };
        if let Some([other, constant]) = [[x, y], [y, x]].into_iter().find(|it| wins_ties(it[1])) {
            return self.op(quick, &[other, constant]);
        }
        let is_number = |it| self.test(Op::CompareFloats(FloatTest::Equal), it, it);
        let x = self.select(is_number(x), x, y);
        self.op(exact, &[x, self.select(is_number(y), y, x)])
    }

    /// No kernel does `>` or `>=`.
    fn compare(&self, op: CompareOp, dtype: Dtype, x: Bundle, y: Bundle) -> Bundle {
        if dtype.is_float() {
            let test = match op {
                CompareOp::Eq => FloatTest::Equal,
                CompareOp::Ne => FloatTest::Unequal,
                CompareOp::Lt => FloatTest::Less,
                _ => FloatTest::NotGreater,
            };
            return self.test(Op::CompareFloats(test), x, y);
        }
        let [x, y] = [x, y].map(|it| self.extended(dtype, self.number(it)));
        self.test(Op::Compare(integer_test(op, dtype)), x, y)
    }
}

/// The test for `==`, `!=`, `<` or `<=`.
pub fn integer_test(op: CompareOp, dtype: Dtype) -> Test {
    match (op, dtype.is_signed_int()) {
        (CompareOp::Eq, _) => Test::Equal,
        (CompareOp::Ne, _) => Test::Unequal,
        (CompareOp::Lt, true) => Test::Less,
        (CompareOp::Lt, false) => Test::Below,
        (_, true) => Test::NotGreater,
        (_, false) => Test::NotAbove,
    }
}
