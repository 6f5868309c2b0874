//! The variables outside the function, each declared when it is first used.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass, Word};
use tile_ir::TableId;

use super::Writer;
use super::memory::{Unit, WORD};
use super::types::Type;
use crate::DeviceFeature;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Variable {
    /// A built-in input, with its type.
    Input(BuiltIn, Word),
    PushConstants,
    /// Shared memory, as an array of these.
    Shared(Unit),
    /// The words of a table.
    Table(TableId),
}

impl Writer<'_> {
    pub(super) fn variable(&mut self, variable: Variable) -> Word {
        if let Some(&id) = self.variables.get(&variable) {
            return id;
        }
        let id = match variable {
            Variable::Input(input, ty) => {
                let id = self.declare(StorageClass::Input, ty, None);
                self.out.decorate(id, Decoration::BuiltIn, [input.into()]);
                id
            }
            Variable::PushConstants => self.push_constants(),
            Variable::Shared(unit) => self.shared_array(unit),
            Variable::Table(table) => self.table(table),
        };
        self.variables.insert(variable, id);
        id
    }

    fn push_constants(&mut self) -> Word {
        let sizes = match self.slots_in_buffer() {
            true => vec![8],
            false => self.slots.iter().map(|slot| slot.bytes as u32).collect(),
        };
        let member = |end: &mut u32, bytes: u32| {
            *end += bytes;
            Some((self.ty(Type::Int(8 * bytes)), *end - bytes))
        };
        let members: Vec<_> = sizes.into_iter().scan(0, member).collect();
        let block = self.block_type(&members);
        self.declare(StorageClass::PushConstant, block, None)
    }

    fn shared_array(&mut self, unit: Unit) -> Word {
        let array = self.array_type(unit, self.program.shared_bytes().div_ceil(unit.bytes));
        if !self.take(&[DeviceFeature::SharedLayout]) {
            return self.declare(StorageClass::Workgroup, array, None);
        }
        self.out.decorate(array, Decoration::ArrayStride, [(unit.bytes as u32).into()]);
        let block = self.block_type(&[(array, 0)]);
        let id = self.declare(StorageClass::Workgroup, block, None);
        self.out.decorate(id, Decoration::Aliased, []);
        id
    }

    fn table(&mut self, id: TableId) -> Word {
        let table = &self.kernel[id];
        let size = table.dtype.size();
        let bytes: Vec<_> =
            table.bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)).collect();
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let words: Vec<_> = bytes.chunks(WORD).map(|bytes| self.word(word(bytes))).collect();
        let array = self.array_type(Unit::WORD, words.len());
        let contents = self.out.constant_composite(array, words);
        self.declare(StorageClass::Private, array, Some(contents))
    }

    /// A new type, which can be decorated without changing another.
    fn array_type(&mut self, unit: Unit, count: usize) -> Word {
        let (unit, count, id) = (self.unit(unit), self.word(count as u32), self.out.id());
        self.out.type_array_id(Some(id), unit, count)
    }

    /// A structure whose members have these types and offsets.
    fn block_type(&mut self, members: &[(Word, u32)]) -> Word {
        let id = self.out.id();
        self.out.type_struct_id(Some(id), members.iter().map(|&(ty, _)| ty));
        self.out.decorate(id, Decoration::Block, []);
        for (index, &(_, offset)) in members.iter().enumerate() {
            self.out.member_decorate(id, index as u32, Decoration::Offset, [offset.into()]);
        }
        id
    }

    fn declare(&mut self, class: StorageClass, ty: Word, contents: Option<Word>) -> Word {
        let (pointer, id) = (self.ty(Type::Pointer(class, ty)), self.out.id());
        let operands = [class.into()].into_iter().chain(contents.map(Operand::IdRef)).collect();
        let declaration = Instruction::new(Op::Variable, Some(pointer), Some(id), operands);
        self.out.module_mut().types_global_values.push(declaration);
        id
    }
}
