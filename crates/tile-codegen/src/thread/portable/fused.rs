//! A multiply-add that rounds once, for a driver that does not promise it.
//!
//! The product is found exactly. Sums are *rounded to odd*, which keeps in the last bit whether
//! anything was dropped, so that the one rounding at the end goes as the exact value's would.

use tile_ir::{BinaryOp, CompareOp, Dtype, UnaryOp};

use super::rounded::Format;
use crate::thread::{Builder, Reg};

/// Past this many powers of two between the product and the addend, their distance does not matter.
const FAR: i128 = 128;

impl Builder {
    pub(super) fn fused(&mut self, x: Reg, y: Reg, z: Reg) -> Option<Reg> {
        if self.machine.fuses(self.dtype(x)) {
            return None;
        }
        if self.dtype(x) == Dtype::F64 {
            return Some(self.fused_doubles(x, y, z));
        }
        let [x, y, z] = [x, y, z].map(|single| self.convert(single, Dtype::F64));
        let product = self.times(x, y);
        let sum = self.odd_sum(product, z);
        Some(self.convert(sum, Dtype::F32))
    }

    /// Works on factors scaled to near 1, with the addend scaled as their product is.
    fn fused_doubles(&mut self, x: Reg, y: Reg, z: Reg) -> Reg {
        use BinaryOp::{Add, Max, Min, Shl, Shr, Sub};
        let Format { unit, one, .. } = Format::of(Dtype::F64);
        let [(a, a_power), (b, b_power), (c, c_power)] = [x, y, z].map(|x| self.normalised(x));
        let powers = self.add(a_power, b_power);
        let [of_product, of_addend] = [powers, c_power].map(|bits| {
            let exponent = self.with(Shr, bits, unit.ilog2());
            self.convert(exponent, Dtype::I32)
        });
        // The product's exponent has the bias twice, so this has it once.
        let lead = self.binary(Sub, of_addend, of_product);
        let lead = self.with(Add, lead, 2 * one / unit);
        let near = self.with(Max, lead, one / unit - 2 * FAR);
        let near = self.with(Min, near, one / unit + FAR);
        let near = self.convert(near, Dtype::U64);
        let shift = self.with(Shl, near, unit.ilog2());
        let shift = self.bitcast(shift, Dtype::F64);
        let addend = self.times(c, shift);

        let (product, product_error) = self.exact_product(a, b);
        let (sum, sum_error) = self.exact_sum(addend, product);
        let tail = self.odd_sum(sum_error, product_error);
        let total = self.add(sum, tail);
        let regular = self.scaled(total, powers);

        let (is_far, has_addend) =
            (self.is(lead, CompareOp::Gt, one / unit + FAR), self.holds(z, CompareOp::Ne, 0.0));
        let dwarfs = self.and(is_far, has_addend);
        let regular = self.select(dwarfs, z, regular);
        // A zero, an infinity or a NaN among the factors, or an addend that is not finite.
        let (special, size) = (self.add(product, z), self.unary(UnaryOp::Abs, total));
        let (is_finite, has_product) = (
            self.holds(size, CompareOp::Lt, f64::INFINITY),
            self.holds(product, CompareOp::Ne, 0.0),
        );
        let is_regular = self.and(is_finite, has_product);
        self.select(is_regular, regular, special)
    }

    /// `x + y`, and what rounding took from it.
    fn exact_sum(&mut self, x: Reg, y: Reg) -> (Reg, Reg) {
        let sum = self.add(x, y);
        let of_y = self.binary(BinaryOp::Sub, sum, x);
        let of_x = self.binary(BinaryOp::Sub, sum, of_y);
        let lost = [(x, of_x), (y, of_y)].map(|(all, kept)| self.binary(BinaryOp::Sub, all, kept));
        (sum, self.add(lost[0], lost[1]))
    }

    /// `x * y`, and what rounding took from it: halves of 26 bits multiply exactly.
    fn exact_product(&mut self, x: Reg, y: Reg) -> (Reg, Reg) {
        let [xs, ys] = [x, y].map(|whole| {
            let bits = self.bits(whole);
            let rounded = self.with(BinaryOp::Add, bits, 1 << 26);
            let upper = self.with(BinaryOp::And, rounded, -1 << 27);
            let upper = self.bitcast(upper, Dtype::F64);
            [upper, self.binary(BinaryOp::Sub, whole, upper)]
        });
        let product = self.times(x, y);
        let mut error = self.unary(UnaryOp::Neg, product);
        for (x, y) in xs.into_iter().flat_map(|x| ys.map(|y| (x, y))) {
            let part = self.times(x, y);
            error = self.add(error, part);
        }
        (product, error)
    }

    /// `x + y`, rounded to odd. An infinite sum's error is NaN, which passes neither test.
    fn odd_sum(&mut self, x: Reg, y: Reg) -> Reg {
        let (sum, error) = self.exact_sum(x, y);
        let (direction, bits) = (self.times(error, sum), self.bits(sum));
        let below = self.with(BinaryOp::Sub, bits, 1);
        let odd = [(bits, CompareOp::Gt), (below, CompareOp::Lt)].into_iter().fold(
            bits,
            |odd, (truncated, op)| {
                let applies = self.holds(direction, op, 0.0);
                let marked = self.with(BinaryOp::Or, truncated, 1);
                self.select(applies, marked, odd)
            },
        );
        self.bitcast(odd, Dtype::F64)
    }
}
