//! The SPIR-V of cooperative matrices.

use rspirv::dr::Operand;
use rspirv::spirv::{CooperativeMatrixLayout, CooperativeMatrixOperands, Op};
use tile_ir::Dtype;

use super::memory::{Address, Unit, WORD, access};
use super::types::Type;
use super::{Typed, Writer};
use crate::thread::{Inst, Lines, Matrix, Space};

impl Writer<'_> {
    pub(super) fn matrix(&mut self, kind: Matrix, inst: &Inst) {
        let x = self.all_typed(&inst.operands);
        let (op, ty, operands) = match kind {
            Matrix::Fill(matrix) => (
                Op::CompositeConstruct,
                self.ty(Type::Matrix(matrix)),
                vec![Operand::IdRef(x[0].id)],
            ),
            Matrix::Load(matrix, lines) => {
                (Op::CooperativeMatrixLoadKHR, self.ty(Type::Matrix(matrix)), self.place(&x, lines))
            }
            Matrix::Store(lines) => {
                let operands = self.place(&x, lines);
                self.append(Op::CooperativeMatrixStoreKHR, None, operands);
                return;
            }
            Matrix::MulAdd => {
                let mut operands: Vec<_> = x.iter().map(|value| Operand::IdRef(value.id)).collect();
                if self.dtype(inst.results[0]).is_signed_int() {
                    let saturating = CooperativeMatrixOperands::SATURATING_ACCUMULATION_KHR;
                    operands.push((CooperativeMatrixOperands::all() - saturating).into());
                }
                (Op::CooperativeMatrixMulAddKHR, x[2].ty, operands)
            }
        };
        let id = self.append(op, Some(ty), operands);
        self.define(&inst.results, [Typed { id, ty }]);
    }

    /// The operands of a load or a store, from its address and any matrix. It goes through the array
    /// of words, which every device has.
    fn place(&mut self, operands: &[Typed], lines: Lines) -> Vec<Operand> {
        let address = Address { id: operands[0].id, dtype: Dtype::U32 };
        let order = match lines.are_columns {
            true => CooperativeMatrixLayout::ColumnMajorKHR,
            false => CooperativeMatrixLayout::RowMajorKHR,
        };
        let mut ids = vec![self.pointer(Space::Shared, address, Unit::WORD)];
        ids.extend(operands.get(1).map(|matrix| matrix.id));
        ids.extend([order as u32, lines.stride / WORD as u32].map(|value| self.word(value)));
        ids.into_iter().map(Operand::IdRef).chain(access(Space::Shared, WORD)).collect()
    }
}
