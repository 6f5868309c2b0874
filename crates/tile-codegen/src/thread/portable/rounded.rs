//! Correctly rounded division and square root, from the driver's estimates.
//!
//! Operands are scaled to near 1 by powers of two, so that nothing on the way leaves the range.
//! Newton's method then comes within one place, and exact residuals choose the nearer neighbour.

use tile_ir::{BinaryOp, CompareOp, Dtype, UnaryOp};

use crate::thread::{Builder, Kind, Reg, Rough};

/// The bits of a float format, as integers.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub dtype: Dtype,
    /// One step of the exponent.
    pub unit: i128,
    /// The bits of 1.
    pub one: i128,
}

impl Format {
    pub fn of(dtype: Dtype) -> Format {
        let (unit, bias) = if dtype == Dtype::F64 { (1 << 52, 1023) } else { (1 << 23, 127) };
        Format { dtype, unit, one: bias * unit }
    }

    /// The bits of the exponent.
    pub fn exponent(self) -> i128 {
        2 * self.one + self.unit
    }

    /// How many of Newton's steps make an estimate good. Vulkan promises `f64` only `f32`'s precision.
    fn refinements(self) -> usize {
        if self.dtype == Dtype::F64 { 2 } else { 0 }
    }
}

impl Builder {
    pub(super) fn quotient(&mut self, x: Reg, y: Reg) -> Reg {
        let format = Format::of(self.dtype(x));
        let [(x, x_power), (y, y_power)] = [x, y].map(|side| self.normalised(side));
        let (minus_y, one) = (self.unary(UnaryOp::Neg, y), self.float(y, 1.0));
        let estimate = self.raw(Kind::Approximate(Rough::Recip), &[y], format.dtype);
        let inverse = (0..format.refinements()).fold(estimate, |inverse, _| {
            let error = self.multiply_add(minus_y, inverse, one);
            self.multiply_add(error, inverse, inverse)
        });
        let residual = |b: &mut Builder, guess| b.pure(Kind::MulAdd, &[minus_y, guess, x]);
        let first = self.times(x, inverse);
        let error = residual(self, first);
        let close = self.multiply_add(error, inverse, first);

        // The residual has the sign of `x` if the magnitude is too small.
        let error = residual(self, close);
        let direction = self.times(error, x);
        let is_short = self.holds(direction, CompareOp::Gt, 0.0);
        let [above, below] = self.neighbours(close);
        let rival = self.select(is_short, above, below);
        let [own, rivals] =
            [error, residual(self, rival)].map(|error| self.unary(UnaryOp::Abs, error));
        let is_nearer = self.compare(CompareOp::Lt, rivals, own);
        let nearest = self.select(is_nearer, rival, close);

        // With a zero, an infinity or a NaN the estimate is exact, and the steps give zero or NaN.
        let (magnitude, special) = (self.unary(UnaryOp::Abs, close), self.times(x, estimate));
        let is_regular = self.holds(magnitude, CompareOp::Gt, 0.0);
        let result = self.select(is_regular, nearest, special);
        let difference = self.binary(BinaryOp::Sub, x_power, y_power);
        let raised = self.with(BinaryOp::Add, difference, 2 * format.one);
        self.scaled(result, raised)
    }

    pub(super) fn square_root(&mut self, x: Reg) -> Reg {
        let (format, bits) = (Format::of(self.dtype(x)), self.bits(x));
        let halved = self.with(BinaryOp::Shr, bits, 1);
        let halved = self.with(BinaryOp::And, halved, format.one);
        let power = self.with(BinaryOp::Add, halved, (format.one + format.unit) / 2);
        let shrink = self.inverse_power(power, format);
        let square = self.times(x, shrink);
        let square = self.times(square, shrink);
        let (is_positive, is_finite) = (
            self.holds(square, CompareOp::Gt, 0.0),
            self.holds(square, CompareOp::Lt, f64::INFINITY),
        );
        let (is_regular, one) = (self.and(is_positive, is_finite), self.float(x, 1.0));
        let safe = self.select(is_regular, square, one);

        let (inverse, half) =
            (self.raw(Kind::Approximate(Rough::Rsqrt), &[safe], format.dtype), self.float(x, 0.5));
        let (first, slope) = (self.times(safe, inverse), self.times(inverse, half));
        let residual = |b: &mut Builder, root, factor| {
            let negated = b.unary(UnaryOp::Neg, root);
            b.pure(Kind::MulAdd, &[negated, factor, safe])
        };
        let close = (0..=format.refinements()).fold(first, |root, _| {
            let error = residual(self, root, root);
            self.multiply_add(error, slope, root)
        });

        // A root is nearest if the square lies between its products with its two neighbours.
        let [above, below] = self.neighbours(close);
        let nearest = [(above, CompareOp::Gt), (below, CompareOp::Le)].into_iter().fold(
            close,
            |nearest, (neighbour, op)| {
                let error = residual(self, close, neighbour);
                let is_nearer = self.holds(error, op, 0.0);
                self.select(is_nearer, neighbour, nearest)
            },
        );
        let grow = self.bitcast(power, format.dtype);
        let root = self.times(nearest, grow);
        let (is_negative, nan) = (self.holds(square, CompareOp::Lt, 0.0), self.float(x, f64::NAN));
        let special = self.select(is_negative, nan, square);
        self.select(is_regular, root, special)
    }

    /// `x` over a power of two, and that power's bits. A normal number comes out between 1 and 4.
    pub(super) fn normalised(&mut self, x: Reg) -> (Reg, Reg) {
        let (format, bits) = (Format::of(self.dtype(x)), self.bits(x));
        let power = self.with(BinaryOp::And, bits, format.exponent());
        let power = self.with(BinaryOp::Min, power, 2 * format.one - format.unit);
        let inverse = self.inverse_power(power, format);
        (self.times(x, inverse), power)
    }

    /// `x` times two powers of two whose bits sum to `powers`, which reach further than one would.
    pub(super) fn scaled(&mut self, x: Reg, powers: Reg) -> Reg {
        let format = Format::of(self.dtype(x));
        let first = self.with(BinaryOp::Shr, powers, 1);
        let first = self.with(BinaryOp::And, first, format.exponent());
        [first, self.binary(BinaryOp::Sub, powers, first)].into_iter().fold(x, |x, power| {
            let factor = self.bitcast(power, format.dtype);
            self.times(x, factor)
        })
    }

    fn inverse_power(&mut self, power: Reg, format: Format) -> Reg {
        let both = self.int(self.dtype(power), 2 * format.one);
        let bits = self.binary(BinaryOp::Sub, both, power);
        self.bitcast(bits, format.dtype)
    }

    /// The floats next to `x`: the one of greater magnitude, then the one of less.
    pub(super) fn neighbours(&mut self, x: Reg) -> [Reg; 2] {
        let bits = self.bits(x);
        [1, -1].map(|step| {
            let next = self.with(BinaryOp::Add, bits, step);
            self.bitcast(next, self.dtype(x))
        })
    }

    pub(super) fn times(&mut self, x: Reg, y: Reg) -> Reg {
        self.binary(BinaryOp::Mul, x, y)
    }
}
