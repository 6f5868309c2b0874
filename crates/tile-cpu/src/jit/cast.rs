//! Conversions of vectors. A narrow float goes only to and from `f32`.

use tile_ir::math::Fp8;
use tile_ir::{Dtype, UnaryOp};

use super::builder::{Builder, Bundle};
use super::isa::{FloatTest, Kind, Op};
use super::maths::Floats;

/// From here `f64`s count in ones, far each way, so the low bits of a sum with it are an integer's.
const SHIFTER: f64 = 1.5 * (1_u64 << 52) as f64;

impl Builder<'_> {
    pub fn cast(&self, from: Dtype, to: Dtype, x: Bundle) -> Bundle {
        let singles = Floats::<false>(self);
        match (from, to) {
            (Dtype::F16, _) => self.op(Op::FromHalf, &[x]),
            (_, Dtype::F16) => self.op(Op::ToHalf, &[x]),
            (Dtype::BF16, _) => self.op(Op::ShlBy(16), &[x]),
            (_, Dtype::BF16) => self.to_bf16(x),
            _ if let Some(format) = Fp8::of(from) => format.decode(singles, x),
            _ if let Some(format) = Fp8::of(to) => format.encode(singles, x),
            (Dtype::F32, Dtype::F64) => self.widen(Kind::Float, x),
            (Dtype::F64, Dtype::F32) => self.join(Op::Join { floats: true }, x),
            (Dtype::F32 | Dtype::F64, Dtype::Bool) => {
                self.test(Op::CompareFloats(FloatTest::Unequal), x, self.constant(0, x.wide))
            }
            (_, Dtype::Bool) => self.mask(x),
            (Dtype::F32 | Dtype::F64, _) => self.to_integer(to, x),
            (_, Dtype::F32 | Dtype::F64) => self.to_float(from, to, self.extended(from, x)),
            _ => self.resize(from, to, self.extended(from, x)),
        }
    }

    fn resize(&self, from: Dtype, to: Dtype, x: Bundle) -> Bundle {
        let x = match (x.wide, to.size()) {
            (false, 8) => self.widen(kind_of(from), x),
            (true, _) if let Some(bits) = self.constant_in(x) => self.constant(bits, false),
            (true, _) => self.join(Op::Join { floats: false }, x),
            _ => x,
        };
        if to.size() > from.size() && !from.is_signed_int() {
            x
        } else {
            self.wrapped(to.size(), x)
        }
    }

    fn to_float(&self, from: Dtype, to: Dtype, x: Bundle) -> Bundle {
        let signed = from.is_signed_int() || from.size() < 4;
        match (x.wide, to == Dtype::F64) {
            (false, true) => self.to_double(kind_of(from), x),
            (true, false) => self.join(Op::JoinAsFloats { signed }, x),
            _ => self.op(Op::ToFloat { signed }, &[x]),
        }
    }

    /// Of 32-bit integers.
    pub fn to_double(&self, kind: Kind, x: Bundle) -> Bundle {
        let shifted = self.with(Op::Add, self.widen(kind, x), SHIFTER.to_bits());
        self.with(Op::FloatSub, shifted, SHIFTER.to_bits())
    }

    /// The low 32 bits of whole numbers that are below 2^51.
    pub fn of_whole_double(&self, x: Bundle) -> Bundle {
        self.join(Op::Join { floats: false }, self.with(Op::FloatAdd, x, SHIFTER.to_bits()))
    }

    /// It saturates, and NaN gives zero.
    fn to_integer(&self, to: Dtype, x: Bundle) -> Bundle {
        let (wide, (least, greatest)) = (to.size() == 8, to.int_range());
        let x = if wide && !x.wide { self.widen(Kind::Float, x) } else { x };
        let [zero, low, high] = [0, least, greatest].map(|bound| self.float(bound as f64, x.wide));
        let test = |test, x, y| self.test(Op::CompareFloats(test), x, y);
        let number = self.select(test(FloatTest::Equal, x, x), x, zero);
        let inside = self.op(Op::Lesser, &[self.op(Op::Greater, &[number, low]), high]);
        let whole = match x.wide && !wide {
            true => self.of_whole_double(self.float_unary(UnaryOp::Trunc, inside)),
            false => self.op(Op::ToInteger { signed: least < 0 || to.size() < 4 }, &[inside]),
        };
        if to.size() < if x.wide { 8 } else { 4 } {
            return self.wrapped(to.size(), whole);
        }
        // The float nearest the greatest integer is past it.
        self.select(
            test(FloatTest::NotGreater, high, x),
            self.constant(greatest as u64, wide),
            whole,
        )
    }

    fn to_bf16(&self, x: Bundle) -> Bundle {
        let upper = |x| self.op(Op::ShrBy(16), &[x]);
        let odd = self.with(Op::And, upper(x), 1);
        let rounded = upper(self.op(Op::Add, &[self.with(Op::Add, x, 0x7fff), odd]));
        let is_number = self.test(Op::CompareFloats(FloatTest::Equal), x, x);
        self.select(is_number, rounded, self.constant(0x7fc0, false))
    }
}

fn kind_of(integer: Dtype) -> Kind {
    if integer.is_signed_int() { Kind::Signed } else { Kind::Unsigned }
}
