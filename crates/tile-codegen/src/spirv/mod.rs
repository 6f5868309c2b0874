//! Writes thread IR as SPIR-V. It decides nothing but which instruction does each job.
//!
//! Every integer has an unsigned type, as instructions say whether they are signed, and a 16-bit
//! float is held as the low bits of a `u32`.

mod arithmetic;
mod matrix;
mod memory;
mod module;
mod types;
mod variables;

use rspirv::dr::{self, InsertPoint, Instruction, Operand};
use rspirv::spirv::{self, Capability, GlslStd450Op, Op, Word};
use rustc_hash::FxHashMap;
use tile_ir::{Dtype, Kernel, Scalar, Span};

use crate::machine::Machine;
use crate::thread::{Block, Inst, Kind, Program, Reg};
use crate::{DeviceFeature, DeviceFeatures, Slot};
pub(crate) use module::write;
use types::Type;
use variables::Variable;

/// An id, with that of its type.
#[derive(Clone, Copy, Debug)]
struct Typed {
    id: Word,
    ty: Word,
}

struct Writer<'a> {
    kernel: &'a Kernel,
    program: &'a Program,
    machine: Machine,
    slots: &'a [Slot],
    out: dr::Builder,
    /// The value of each register that has been defined.
    values: Vec<Option<Typed>>,
    types: FxHashMap<Type, Word>,
    constants: FxHashMap<Scalar, Word>,
    variables: FxHashMap<Variable, Word>,
    capabilities: Vec<Capability>,
    needs: DeviceFeatures,
    /// The first feature that is needed and missing, and where.
    lacks: Option<(DeviceFeature, Span)>,
    glsl: Word,
    /// The name of each source file.
    files: Vec<Word>,
    /// What is added to the address of each load, for a driver that ignores their guards.
    varied_zero: Option<Typed>,
    /// The block being written.
    label: Word,
    span: Span,
}

impl Writer<'_> {
    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            self.locate(inst.span);
            match (inst.kind, &inst.blocks[..]) {
                (Kind::If, [then, otherwise]) => {
                    let arm = |this: &mut Self, block: &Block| {
                        this.block(block);
                        this.all_typed(&block.yields)
                    };
                    let results = self.choose(
                        inst.operands[0],
                        |this| arm(this, then),
                        |this| arm(this, otherwise),
                    );
                    self.define(&inst.results, results);
                }
                (Kind::Loop, [body]) => {
                    let initial = self.all_typed(&inst.operands[1..]);
                    let results = self.choose(
                        inst.operands[0],
                        |this| this.repeat(body, &initial),
                        |_| initial.clone(),
                    );
                    self.define(&inst.results, results);
                }
                _ => self.instruction(inst),
            }
        }
    }

    fn instruction(&mut self, inst: &Inst) {
        match inst.kind {
            Kind::Load { space, bytes, offset } => self.load(space, bytes, offset, inst),
            Kind::Store { space, bytes, offset } => self.store(space, bytes, offset, inst),
            Kind::Atomic(update) => self.atomic(update, inst),
            Kind::Barrier(_) => self.barrier(),
            Kind::Matrix(kind) => self.matrix(kind, inst),
            Kind::Exit => self.exit(),
            _ => {
                let (ty, id) = (self.type_of(self.dtype(inst.results[0])), self.compute(inst));
                self.define(&inst.results, [Typed { id, ty }]);
            }
        }
    }

    /// Returns under a condition that is always true. Mesa refuses a loop whose end cannot be reached.
    fn exit(&mut self) {
        let (always, [leave, merge]) =
            (self.constant(Scalar::from_bool(true)), [(); 2].map(|()| self.out.id()));
        self.select_block(always, [leave, merge], merge);
        self.out.ret().expect("a block is open");
        self.begin(merge);
    }

    /// Ends the block with a branch to one of two that meet at `merge`, and begins the first.
    fn select_block(&mut self, condition: Word, [first, second]: [Word; 2], merge: Word) {
        let control = Operand::SelectionControl(spirv::SelectionControl::NONE);
        self.append(Op::SelectionMerge, None, vec![Operand::IdRef(merge), control]);
        self.out.branch_conditional(condition, first, second, []).expect("a block is open");
        self.begin(first);
    }

    fn locate(&mut self, span: Span) {
        if std::mem::replace(&mut self.span, span) == span {
            return;
        }
        if let Some(at) = self.kernel.sources().location(span) {
            self.out.line(self.files[at.source.index()], at.start.line, at.start.column);
        }
    }

    /// The values that `then` gives if `condition` holds, else those that `otherwise` does.
    fn choose(
        &mut self,
        condition: Reg,
        then: impl FnOnce(&mut Self) -> Vec<Typed>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Typed>,
    ) -> Vec<Typed> {
        if let Some(known) = self.program.regs[condition.index()].constant {
            return if known.bits() != 0 { then(self) } else { otherwise(self) };
        }
        let (condition, [first, second, merge]) =
            (self.id(condition), [(); 3].map(|()| self.out.id()));
        self.select_block(condition, [first, second], merge);
        let (taken, from_first) = (then(self), self.jump(merge, second));
        let (other, from_second) = (otherwise(self), self.jump(merge, merge));
        let merged = |(x, y): (Typed, Typed)| Typed {
            id: self.op(Op::Phi, x.ty, &[x.id, from_first, y.id, from_second]),
            ty: x.ty,
        };
        taken.into_iter().zip(other).map(merged).collect()
    }

    /// Runs `body` at least once, and gives the last carried values.
    fn repeat(&mut self, body: &Block, initial: &[Typed]) -> Vec<Typed> {
        let [head, first, latch, merge] = [(); 4].map(|()| self.out.id());
        let before = self.jump(head, head);
        let head_index = self.out.selected_block().expect("a block is open");
        let carried: Vec<_> = initial
            .iter()
            .map(|start| Typed {
                id: self.op(Op::Phi, start.ty, &[start.id, before]),
                ty: start.ty,
            })
            .collect();
        self.define(&body.params, carried);
        let control = Operand::LoopControl(spirv::LoopControl::NONE);
        self.append(
            Op::LoopMerge,
            None,
            vec![Operand::IdRef(merge), Operand::IdRef(latch), control],
        );
        self.jump(first, first);
        self.block(body);
        let (again, next) = (self.id(body.yields[0]), self.all_typed(&body.yields[1..]));
        self.jump(latch, latch);
        self.out.branch_conditional(again, head, merge, []).expect("a block is open");
        self.begin(merge);
        let phis = &mut self.out.module_mut().functions[0].blocks[head_index].instructions;
        for (phi, value) in phis.iter_mut().zip(&next) {
            phi.operands.extend([value.id, latch].map(Operand::IdRef));
        }
        next
    }

    /// Ends the block, whose label it returns, with a branch to `target`, and begins `next`.
    fn jump(&mut self, target: Word, next: Word) -> Word {
        let ended = self.label;
        self.out.branch(target).expect("a block is open");
        self.begin(next);
        ended
    }

    fn begin(&mut self, label: Word) {
        self.label = self.out.begin_block(Some(label)).expect("the last block has ended");
    }

    /// Adds an instruction, which has a result if it has a type.
    fn append(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = ty.map(|_| self.out.id());
        let inst = Instruction::new(op, ty, id, operands);
        self.out.insert_into_block(InsertPoint::End, inst).expect("a block is open");
        id.unwrap_or_default()
    }

    fn op(&mut self, op: Op, ty: Word, operands: &[Word]) -> Word {
        self.append(op, Some(ty), operands.iter().copied().map(Operand::IdRef).collect())
    }

    fn extended(&mut self, op: GlslStd450Op, ty: Word, operands: &[Word]) -> Word {
        let operands = operands.iter().copied().map(Operand::IdRef);
        self.out.ext_inst(ty, None, self.glsl, op as Word, operands).expect("a block is open")
    }

    /// `x op constant`, on `u32`.
    fn with(&mut self, op: Op, x: Word, constant: u32) -> Word {
        let (ty, y) = (self.type_of(Dtype::U32), self.word(constant));
        self.op(op, ty, &[x, y])
    }

    fn define(&mut self, regs: &[Reg], values: impl IntoIterator<Item = Typed>) {
        regs.iter().zip(values).for_each(|(reg, value)| self.values[reg.index()] = Some(value));
    }

    fn typed(&mut self, reg: Reg) -> Typed {
        match self.program.regs[reg.index()].constant {
            Some(scalar) => Typed { id: self.constant(scalar), ty: self.type_of(scalar.dtype()) },
            None => self.values[reg.index()].expect("a register is defined before its use"),
        }
    }

    fn all_typed(&mut self, regs: &[Reg]) -> Vec<Typed> {
        regs.iter().map(|&reg| self.typed(reg)).collect()
    }

    fn id(&mut self, reg: Reg) -> Word {
        self.typed(reg).id
    }

    fn dtype(&self, reg: Reg) -> Dtype {
        self.program.regs[reg.index()].dtype
    }
}
