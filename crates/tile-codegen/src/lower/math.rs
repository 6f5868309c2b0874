//! The maths library's arithmetic, as instructions.

use tile_ir::math::Arithmetic;
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar};

use super::words;
use crate::thread::{Builder, Kind, Reg};

/// Arithmetic on `dtype`.
pub(super) struct Floats<'a> {
    pub b: &'a mut Builder,
    pub dtype: Dtype,
}

impl Arithmetic for Floats<'_> {
    type Float = Reg;
    type Int = Reg;
    type Mask = Reg;

    fn is_double(&self) -> bool {
        self.dtype == Dtype::F64
    }
    fn constant(&mut self, value: f64) -> Reg {
        self.b.constant(Scalar::from_f64(self.dtype, value))
    }
    fn add(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Add), &[x, y])
    }
    fn sub(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Sub), &[x, y])
    }
    fn mul(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.pure(Kind::Unfused(BinaryOp::Mul), &[x, y])
    }
    fn div(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.binary(BinaryOp::Div, x, y)
    }
    fn mul_add(&mut self, x: Reg, y: Reg, z: Reg) -> Reg {
        self.b.pure(Kind::MulAdd, &[x, y, z])
    }
    fn less(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.compare(CompareOp::Lt, x, y)
    }
    fn select(&mut self, mask: Reg, x: Reg, y: Reg) -> Reg {
        self.b.select(mask, x, y)
    }
    fn bits_of(&mut self, x: Reg) -> Reg {
        self.b.bitcast(x, words::word_type(self.dtype))
    }
    fn with_bits(&mut self, bits: Reg) -> Reg {
        self.b.bitcast(bits, self.dtype)
    }
    fn int_constant(&mut self, value: i64) -> Reg {
        self.b.int(words::word_type(self.dtype), value)
    }
    fn int_add(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.add(x, y)
    }
    fn int_sub(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.binary(BinaryOp::Sub, x, y)
    }
    fn int_and(&mut self, x: Reg, y: Reg) -> Reg {
        self.b.and(x, y)
    }
    fn shift_left(&mut self, x: Reg, count: u32) -> Reg {
        self.b.with(BinaryOp::Shl, x, count)
    }
    fn shift_right(&mut self, x: Reg, count: u32) -> Reg {
        self.b.with(BinaryOp::Shr, x, count)
    }

    fn clamp(&mut self, x: Reg, low: f64, high: f64) -> Reg {
        [(low, BinaryOp::Max, CompareOp::Lt), (high, BinaryOp::Min, CompareOp::Gt)]
            .into_iter()
            .fold(x, |x, (limit, op, past)| {
                let limit = self.constant(limit);
                if self.is_double() {
                    let is_past = self.b.compare(past, x, limit);
                    self.b.select(is_past, limit, x)
                } else {
                    self.b.pure(Kind::KeepingNan(op), &[x, limit])
                }
            })
    }
}
