//! Loads, stores, atomic updates and barriers.
//!
//! Tensors are reached through pointers made from their addresses. Shared memory is one array for
//! each size of access, all overlaid, if the device can lay it out. Otherwise it is one array of
//! words, as a table is. Where parts of a word cannot be reached, they are cut out of it.

use rspirv::dr::Operand;
use rspirv::spirv::{MemoryAccess, MemorySemantics, Op, Scope, StorageClass, Word};
use tile_ir::{AtomicOp, Dtype, Ordering, Scalar};

use super::types::Type;
use super::variables::Variable;
use super::{Typed, Writer};
use crate::DeviceFeature;
use crate::thread::{Fence, Inst, Reg, Space, Update};

pub(super) const WORD: usize = 4;

/// What one access moves: whole words of 4 or 8 bytes, or the low part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    pub bytes: usize,
    pub word: usize,
}

impl Unit {
    pub const WORD: Unit = Unit { bytes: WORD, word: WORD };
}

impl Writer<'_> {
    pub(super) fn load(&mut self, space: Space, bytes: usize, offset: i32, inst: &Inst) {
        let results = self.if_wanted(inst, |this| {
            let mut address = this.address(inst.operands[1], offset);
            if let Some(zero) = this.varied_zero.filter(|_| address.dtype == Dtype::U64) {
                address.id = this.op(Op::IAdd, zero.ty, &[address.id, zero.id]);
            }
            this.read(space, address, Unit { bytes, word: this.dtype(inst.results[0]).size() })
        });
        self.define(&inst.results, results);
    }

    pub(super) fn store(&mut self, space: Space, bytes: usize, offset: i32, inst: &Inst) {
        self.if_wanted(inst, |this| {
            let address = this.address(inst.operands[1], offset);
            let words: Vec<_> = inst.operands[2..].iter().map(|&reg| this.id(reg)).collect();
            this.write(
                space,
                address,
                Unit { bytes, word: this.dtype(inst.operands[2]).size() },
                &words,
            );
            Vec::new()
        });
    }

    pub(super) fn atomic(&mut self, update: Update, inst: &Inst) {
        let dtype = self.dtype(inst.results[0]);
        match dtype {
            Dtype::F32 => self.need(DeviceFeature::Float32AtomicAdd),
            Dtype::F64 => self.need(DeviceFeature::Float64AtomicAdd),
            _ if dtype.size() == 8 => self.need(DeviceFeature::Int64Atomics),
            _ => {}
        }
        let old = self.if_wanted(inst, |this| {
            let address = this.address(inst.operands[1], 0);
            // SPIR-V has the new value before the expected one.
            let values: Vec<_> = inst.operands[2..].iter().rev().map(|&reg| this.id(reg)).collect();
            vec![this.update(update, dtype, address, &values)]
        });
        self.define(&inst.results, old);
    }

    pub(super) fn barrier(&mut self) {
        let (scope, tensors) = match self.program.fence {
            Fence::Shared => (Scope::Workgroup, MemorySemantics::empty()),
            Fence::Tensors => (Scope::Workgroup, MemorySemantics::UNIFORM_MEMORY),
            Fence::Device => (Scope::Device, MemorySemantics::UNIFORM_MEMORY),
        };
        let semantics = semantics(Ordering::AcqRel, MemorySemantics::WORKGROUP_MEMORY | tensors);
        let operands = [Scope::Workgroup as u32, scope as u32, semantics].map(|x| self.word(x));
        self.append(Op::ControlBarrier, None, operands.map(Operand::IdRef).into());
    }

    /// The results that `access` gives if the predicate of `inst` holds, else zeros.
    fn if_wanted(
        &mut self,
        inst: &Inst,
        access: impl FnOnce(&mut Self) -> Vec<Word>,
    ) -> Vec<Typed> {
        let zero = inst.results.first().map(|&result| {
            let dtype = self.dtype(result);
            Typed { id: self.constant(Scalar::from_bits(dtype, 0)), ty: self.type_of(dtype) }
        });
        let zeros: Vec<_> = inst.results.iter().flat_map(|_| zero).collect();
        self.choose(
            inst.operands[0],
            |this| {
                access(this)
                    .into_iter()
                    .zip(&zeros)
                    .map(|(id, &zero)| Typed { id, ..zero })
                    .collect()
            },
            |_| zeros.clone(),
        )
    }

    /// A zero that a driver takes to differ between threads. In a branch that one thread takes, it
    /// would know better, so this is made before any.
    pub(super) fn make_varied_zero(&mut self) -> Typed {
        let [word, wide] = [Dtype::U32, Dtype::U64].map(|dtype| self.type_of(dtype));
        let (thread, past_any) = (self.thread_id(), self.word(16));
        let zero = self.op(Op::ShiftRightLogical, word, &[thread, past_any]);
        Typed { id: self.op(Op::UConvert, wide, &[zero]), ty: wide }
    }

    fn address(&mut self, base: Reg, offset: i32) -> Address {
        let base = Address { id: self.id(base), dtype: self.dtype(base) };
        self.adjusted(base, Op::IAdd, offset.into())
    }

    fn adjusted(&mut self, address: Address, op: Op, constant: i128) -> Address {
        if constant == 0 {
            return address;
        }
        let (ty, y) =
            (self.type_of(address.dtype), self.constant(Scalar::from_int(address.dtype, constant)));
        Address { id: self.op(op, ty, &[address.id, y]), ..address }
    }

    /// The words of `unit`, with zeros above if it is part of one.
    pub(super) fn read(&mut self, space: Space, address: Address, unit: Unit) -> Vec<Word> {
        let (bytes, word) = (unit.bytes, self.ty(Type::Int(8 * unit.word as u32)));
        if self.moves_at_once(space, bytes) {
            let (ty, pointer) = (self.unit(unit), self.pointer(space, address, unit));
            let operands = [Operand::IdRef(pointer)].into_iter().chain(access(space, bytes));
            let value = self.append(Op::Load, Some(ty), operands.collect());
            return match bytes / unit.word {
                0 => vec![self.op(Op::UConvert, word, &[value])],
                1 => vec![value],
                count => (0..count).map(|index| self.part(value, word, index as u32)).collect(),
            };
        }
        if bytes < WORD {
            let (aligned, first) = self.within_word(address, bytes);
            let (whole, bits) =
                (self.read(space, aligned, Unit::WORD)[0], self.word(8 * bytes as u32));
            return vec![self.op(Op::BitFieldUExtract, word, &[whole, first, bits])];
        }
        let each = |offset: usize| {
            let address = self.adjusted(address, Op::IAdd, offset as i128);
            self.read(space, address, Unit::WORD)[0]
        };
        let parts: Vec<_> = (0..bytes).step_by(WORD).map(each).collect();
        if unit.word == WORD {
            parts
        } else {
            parts.chunks(2).map(|halves| self.join(halves)).collect()
        }
    }

    fn write(&mut self, space: Space, address: Address, unit: Unit, words: &[Word]) {
        let (bytes, word) = (unit.bytes, self.type_of(Dtype::U32));
        if self.moves_at_once(space, bytes) {
            let (ty, pointer) = (self.unit(unit), self.pointer(space, address, unit));
            let value = match bytes / unit.word {
                0 => self.op(Op::UConvert, ty, words),
                1 => words[0],
                _ => self.op(Op::CompositeConstruct, ty, words),
            };
            let operands =
                [pointer, value].map(Operand::IdRef).into_iter().chain(access(space, bytes));
            self.append(Op::Store, None, operands.collect());
        } else if bytes < WORD {
            // Other threads may be writing the rest of the word.
            let (aligned, first) = self.within_word(address, bytes);
            let [zeros, ones, bits] = [0, u32::MAX, 8 * bytes as u32].map(|value| self.word(value));
            for (op, around, part) in
                [(AtomicOp::And, ones, zeros), (AtomicOp::Or, zeros, words[0])]
            {
                let operand = self.op(Op::BitFieldInsert, word, &[around, part, first, bits]);
                let update = Update { space, op, ordering: Ordering::Relaxed };
                self.update(update, Dtype::U32, aligned, &[operand]);
            }
        } else {
            for offset in (0..bytes).step_by(WORD) {
                let mut part = words[offset / unit.word];
                if unit.word > WORD {
                    let (wide, low) =
                        (self.type_of(Dtype::U64), self.word(8 * (offset % 8) as u32));
                    let lowered = self.op(Op::ShiftRightLogical, wide, &[part, low]);
                    part = self.op(Op::UConvert, word, &[lowered]);
                }
                let address = self.adjusted(address, Op::IAdd, offset as i128);
                self.write(space, address, Unit::WORD, &[part]);
            }
        }
    }

    fn update(&mut self, update: Update, dtype: Dtype, address: Address, values: &[Word]) -> Word {
        let (Update { space, op, ordering }, ty) = (update, self.type_of(dtype));
        let (pointer, scope) = match space {
            Space::Shared => (self.pointer(space, address, Unit::WORD), Scope::Workgroup),
            _ => (self.global_pointer(address, ty), Scope::Device),
        };
        let ordered = |ordering| semantics(ordering, MemorySemantics::UNIFORM_MEMORY);
        let mut operands = vec![pointer, self.word(scope as u32), self.word(ordered(ordering))];
        if op == AtomicOp::CompareExchange {
            let acquires = matches!(ordering, Ordering::Acquire | Ordering::AcqRel);
            let on_failure = if acquires { Ordering::Acquire } else { Ordering::Relaxed };
            operands.push(self.word(ordered(on_failure)));
        }
        self.op(atomic_opcode(op, dtype), ty, &[&operands, values].concat())
    }

    /// The address of the word that holds these few bytes, and their first bit in it.
    fn within_word(&mut self, address: Address, bytes: usize) -> (Address, Word) {
        let word = self.type_of(Dtype::U32);
        let low = match address.dtype {
            Dtype::U64 => self.op(Op::UConvert, word, &[address.id]),
            _ => address.id,
        };
        let byte = self.with(Op::BitwiseAnd, low, (WORD - bytes) as u32);
        let aligned = self.adjusted(address, Op::BitwiseAnd, -(WORD as i128));
        (aligned, self.with(Op::ShiftLeftLogical, byte, 3))
    }

    /// Whether one instruction can move this many bytes.
    fn moves_at_once(&mut self, space: Space, bytes: usize) -> bool {
        use DeviceFeature::{Int8, Int16, Shared8, Shared16, SharedLayout, Storage8, Storage16};
        match (space, bytes) {
            (_, WORD) => true,
            (Space::Table(_), _) => false,
            (Space::Shared, 1) => self.take(&[SharedLayout, Shared8, Int8]),
            (Space::Shared, 2) => self.take(&[SharedLayout, Shared16, Int16]),
            (Space::Shared, _) => self.take(&[SharedLayout]),
            (_, 1) => self.take(&[Storage8]),
            (_, 2) => self.take(&[Storage16]),
            _ => true,
        }
    }

    pub(super) fn pointer(&mut self, space: Space, address: Address, unit: Unit) -> Word {
        let pointee = self.unit(unit);
        let (array, class) = match space {
            Space::Shared => (Variable::Shared(unit), StorageClass::Workgroup),
            Space::Table(table) => (Variable::Table(table), StorageClass::Private),
            _ => return self.global_pointer(address, pointee),
        };
        let (ty, mut chain) = (self.ty(Type::Pointer(class, pointee)), vec![self.variable(array)]);
        if space == Space::Shared && self.machine.has(DeviceFeature::SharedLayout) {
            chain.push(self.word(0));
        }
        chain.push(self.adjusted(address, Op::ShiftRightLogical, unit.bytes.ilog2().into()).id);
        self.op(Op::AccessChain, ty, &chain)
    }

    fn global_pointer(&mut self, address: Address, pointee: Word) -> Word {
        let ty = self.ty(Type::Pointer(StorageClass::PhysicalStorageBuffer, pointee));
        self.op(Op::ConvertUToPtr, ty, &[address.id])
    }
}

/// A `u64` device address, or a `u32` count of bytes into shared memory or a table.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub id: Word,
    pub dtype: Dtype,
}

/// The memory operands of a load or a store. Barriers order only accesses that are not private.
pub(super) fn access(space: Space, bytes: usize) -> Vec<Operand> {
    let (aligned, seen) = (MemoryAccess::ALIGNED, MemoryAccess::NON_PRIVATE_POINTER);
    match space {
        Space::Table(_) => Vec::new(),
        Space::Shared => vec![seen.into()],
        Space::ReadOnly => vec![aligned.into(), (bytes as u32).into()],
        _ => vec![(aligned | seen).into(), (bytes as u32).into()],
    }
}

fn semantics(ordering: Ordering, memory: MemorySemantics) -> u32 {
    use MemorySemantics as M;
    let order = match ordering {
        Ordering::Relaxed => return 0,
        Ordering::Acquire => M::ACQUIRE | M::MAKE_VISIBLE,
        Ordering::Release => M::RELEASE | M::MAKE_AVAILABLE,
        Ordering::AcqRel => M::ACQUIRE_RELEASE | M::MAKE_VISIBLE | M::MAKE_AVAILABLE,
    };
    (order | memory).bits()
}

fn atomic_opcode(op: AtomicOp, dtype: Dtype) -> Op {
    match op {
        AtomicOp::Add if dtype.is_float() => Op::AtomicFAddEXT,
        AtomicOp::Add => Op::AtomicIAdd,
        AtomicOp::Min if dtype.is_signed_int() => Op::AtomicSMin,
        AtomicOp::Min => Op::AtomicUMin,
        AtomicOp::Max if dtype.is_signed_int() => Op::AtomicSMax,
        AtomicOp::Max => Op::AtomicUMax,
        AtomicOp::And => Op::AtomicAnd,
        AtomicOp::Or => Op::AtomicOr,
        AtomicOp::Xor => Op::AtomicXor,
        AtomicOp::Exchange => Op::AtomicExchange,
        AtomicOp::CompareExchange => Op::AtomicCompareExchange,
    }
}
