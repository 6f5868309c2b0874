//! The ops that an instruction set may lack, in terms of those that it has.

use super::builder::{Builder, Bundle};
use super::isa::{FloatTest, Form, Op, Test};

impl Builder<'_> {
    pub(super) fn expand(&self, form: Form, operands: &[Bundle]) -> Option<Bundle> {
        let (wide, sign) = (form.wide, if form.wide { 1 << 63 } else { 1 << 31 });
        let compare = |test, x, y| self.test(Op::Compare(test), x, y);
        let less = |signed, x, y| compare(if signed { Test::Less } else { Test::Below }, x, y);
        let float_less = |x, y| self.test(Op::CompareFloats(FloatTest::Less), x, y);
        Some(match (form.op, operands) {
            (Op::Lesser, &[x, y]) => self.select(float_less(x, y), x, y),
            (Op::Greater, &[x, y]) => self.select(float_less(y, x), x, y),
            // Equal operands differ at most in the sign of zero, which `|` and `&` settle.
            (Op::Least, &[x, y]) => self.both_ways(Op::Lesser, Op::Or, x, y),
            (Op::Greatest, &[x, y]) => self.both_ways(Op::Greater, Op::And, x, y),
            (Op::Min { signed }, &[x, y]) => self.select(less(signed, x, y), x, y),
            (Op::Max { signed }, &[x, y]) => self.select(less(signed, y, x), x, y),
            (Op::CompareFloats(FloatTest::Unequal), &[x, y]) => {
                self.not(self.test(Op::CompareFloats(FloatTest::Equal), x, y))
            }
            (Op::Compare(Test::Unequal), &[x, y]) => self.not(compare(Test::Equal, x, y)),
            (Op::Compare(Test::NotGreater), &[x, y]) => self.not(less(true, y, x)),
            (Op::Compare(Test::NotAbove), &[x, y]) => self.not(less(false, y, x)),
            (Op::Compare(Test::Below), &[x, y]) => {
                less(true, self.with(Op::Xor, x, sign), self.with(Op::Xor, y, sign))
            }
            (Op::Sar, &[x, count]) => self.signed_shift(x, |x| self.op(Op::Shr, &[x, count])),
            (Op::SarBy(count), &[x]) => self.signed_shift(x, |x| self.op(Op::ShrBy(count), &[x])),
            (Op::Mul, &[x, y]) if wide => {
                let across = |x, y| self.op(Op::MulHalves, &[self.op(Op::ShrBy(32), &[x]), y]);
                let middle =
                    self.op(Op::ShlBy(32), &[self.op(Op::Add, &[across(x, y), across(y, x)])]);
                self.op(Op::Add, &[self.op(Op::MulHalves, &[x, y]), middle])
            }
            (Op::ToFloat { signed: false }, &[x]) if !wide => {
                let halves = [self.op(Op::ShrBy(16), &[x]), self.with(Op::And, x, 0xffff)];
                let [high, low] = halves.map(|half| self.op(Op::ToFloat { signed: true }, &[half]));
                self.op(Op::MulAdd, &[high, self.float(65536.0, false), low])
            }
            (Op::PermuteTwo, &[positions, x, y]) => {
                let lanes = self.sizes().lanes as u64;
                let within = self.with(Op::And, positions, lanes - 1);
                let [x, y] = [x, y].map(|it| self.op(Op::Permute, &[within, it.viewed(false)]));
                self.select(less(true, positions, self.constant(lanes, false)), x, y).viewed(wide)
            }
            _ => return None,
        })
    }

    fn both_ways(&self, op: Op, merge: Op, x: Bundle, y: Bundle) -> Bundle {
        self.op(merge, &[self.op(op, &[x, y]), self.op(op, &[y, x])])
    }

    /// Shifts zeros into whichever of `x` and `!x` starts with one.
    fn signed_shift(&self, x: Bundle, shift: impl Fn(Bundle) -> Bundle) -> Bundle {
        let top = self.op(Op::ShrBy(if x.wide { 63 } else { 31 }), &[x]);
        let signs = self.op(Op::Sub, &[self.constant(0, x.wide), top]);
        self.op(Op::Xor, &[shift(self.op(Op::Xor, &[x, signs])), signs])
    }
}
