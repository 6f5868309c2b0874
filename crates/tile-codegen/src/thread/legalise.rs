//! Makes the instructions that Turing and Vulkan lack out of ones that they have.

use tile_ir::{BinaryOp, CompareOp, Dtype};

use super::{Builder, Kind, Reg};
use crate::Target;

impl Builder {
    /// What takes the place of a pure instruction that the target does not have.
    pub(super) fn legalise(&mut self, kind: Kind, operands: &[Reg]) -> Option<Reg> {
        if self.target.is_since_ampere() {
            return None;
        }
        Some(match (kind, operands) {
            (Kind::Convert(Dtype::F32), &[x]) if self.dtype(x) == Dtype::BF16 => {
                let zero = self.int(Dtype::BF16, 0);
                let word = self.pure(Kind::Pack(Dtype::BF16), &[zero, x]);
                self.bitcast(word, Dtype::F32)
            }
            (Kind::Convert(Dtype::BF16), &[x]) => {
                let bits = self.bitcast(x, Dtype::U32);
                let kept = self.with(BinaryOp::Shr, bits, 16);
                let is_odd = self.with(BinaryOp::And, kept, 1);
                let half = self.with(BinaryOp::Add, is_odd, 0x7fff);
                let rounded = self.rounded(x, half);
                self.pure(Kind::Unpack(Dtype::BF16, 1), &[rounded])
            }
            (Kind::RoundToTf32, &[x]) => {
                let half = self.int(Dtype::U32, 0x1000);
                let rounded = self.rounded(x, half);
                self.bitcast(rounded, Dtype::F32)
            }
            (Kind::KeepingNan(op), &[x, y]) => {
                let (chosen, sum) = (self.binary(op, x, y), self.add(x, y));
                let [x_is_nan, y_is_nan] =
                    [x, y].map(|side| self.compare(CompareOp::Ne, side, side));
                let has_nan = self.binary(BinaryOp::Or, x_is_nan, y_is_nan);
                self.select(has_nan, sum, chosen)
            }
            _ if self.target == Target::SpirV => return self.for_vulkan(kind, operands),
            _ => return None,
        })
    }

    /// The bits of the `f32` `x` with `half` added, or of a NaN if it is one.
    fn rounded(&mut self, x: Reg, half: Reg) -> Reg {
        let (bits, is_nan, nan) = (
            self.bitcast(x, Dtype::U32),
            self.compare(CompareOp::Ne, x, x),
            self.int(Dtype::U32, i32::MAX),
        );
        let sum = self.add(bits, half);
        self.select(is_nan, nan, sum)
    }
}
