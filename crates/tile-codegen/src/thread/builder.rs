//! Makes thread IR, simplifying as it goes.
//!
//! A pure instruction is folded if it can be, shared with an equal one if there is one, and placed
//! outside every loop that it does not depend on. Lowering can therefore spell out each element's
//! address and mask on its own, and still get one computation for all that agree.

use rustc_hash::FxHashMap;
use smallvec::smallvec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, Span};

use super::{
    Block, Buffer, BufferId, Fence, Inst, Kind, Outline, Program, Reg, RegType, Regs, Rough,
    register_type,
};
use crate::layout::bits_for;
use crate::machine::Machine;
use crate::schedule::Settings;
use crate::{Features, Target, TensorMap};

struct RegInfo {
    ty: RegType,
    facts: IntFacts,
    /// How many scopes enclose its definition.
    depth: usize,
    definition: Option<(Kind, Regs)>,
}

#[derive(Default)]
struct Scope {
    block: Block,
    /// Whether what does not change in it is moved out.
    hoists: bool,
    /// Whether it is the body of one of the kernel's own loops.
    repeats: bool,
    /// The results of its pure instructions, to forget when it closes.
    shared: Vec<Reg>,
}

pub(crate) struct Builder {
    /// The span that new instructions get.
    pub span: Span,
    pub target: Target,
    pub machine: Machine,
    /// How many blocks act as one.
    pub spread: usize,
    regs: Vec<RegInfo>,
    scopes: Vec<Scope>,
    known: FxHashMap<(Kind, Regs), Reg>,
    constants: FxHashMap<Scalar, Reg>,
    buffers: Vec<Buffer>,
    threads: usize,
}

impl Builder {
    pub fn new(settings: &Settings) -> Builder {
        Builder {
            span: Span::UNKNOWN,
            regs: Vec::new(),
            scopes: vec![Scope::default()],
            known: FxHashMap::default(),
            constants: FxHashMap::default(),
            buffers: Vec::new(),
            threads: settings.block_threads(),
            target: settings.target,
            machine: settings.machine,
            spread: settings.spread,
        }
    }

    pub fn finish(mut self, outline: Outline, maps: Vec<TensorMap>, features: Features) -> Program {
        let (body, regs) = (self.close(&[]), self.regs.iter().map(|info| info.ty).collect());
        Program { body, regs, buffers: self.buffers, outline, maps, features, fence: Fence::Device }
    }

    /// How many registers have been defined, as a measure of the code so far.
    pub fn size(&self) -> usize {
        self.regs.len()
    }

    pub fn dtype(&self, reg: Reg) -> Dtype {
        self.regs[reg.index()].ty.dtype
    }

    pub fn facts(&self, reg: Reg) -> IntFacts {
        self.regs[reg.index()].facts
    }

    pub fn constant_of(&self, reg: Reg) -> Option<Scalar> {
        self.regs[reg.index()].ty.constant
    }

    /// The pure instruction that gives `reg`, if one does.
    pub fn definition(&self, reg: Reg) -> Option<(Kind, &[Reg])> {
        self.regs[reg.index()].definition.as_ref().map(|(kind, operands)| (*kind, &operands[..]))
    }

    /// How many loops and branches enclose the definition of `reg`.
    pub fn depth(&self, reg: Reg) -> usize {
        self.regs[reg.index()].depth
    }

    /// Whether `reg` is defined outside every loop of the kernel, and so has one value throughout.
    pub fn is_invariant(&self, reg: Reg) -> bool {
        !self.scopes[..=self.regs[reg.index()].depth].iter().any(|scope| scope.repeats)
    }

    /// Records what the caller knows of `reg`, and that could not be worked out.
    pub fn assume(&mut self, reg: Reg, facts: IntFacts) {
        self.regs[reg.index()].facts = facts;
    }

    pub fn constant(&mut self, scalar: Scalar) -> Reg {
        let held = register_type(scalar.dtype());
        let scalar = if held.is_int() { Scalar::from_int(held, scalar.to_int()) } else { scalar };
        *self.constants.entry(scalar).or_insert_with(|| {
            let ty = RegType { dtype: scalar.dtype(), constant: Some(scalar) };
            self.regs.push(RegInfo {
                ty,
                facts: IntFacts::exactly(scalar.to_int()),
                depth: 0,
                definition: None,
            });
            Reg(self.regs.len() as u32 - 1)
        })
    }

    pub fn int(&mut self, dtype: Dtype, value: impl Into<i128>) -> Reg {
        self.constant(Scalar::from_int(dtype, value.into()))
    }

    pub fn truth(&mut self, value: bool) -> Reg {
        self.constant(Scalar::from_bool(value))
    }

    /// A value that the launch or the hardware supplies.
    pub fn input(&mut self, kind: Kind, dtype: Dtype, facts: IntFacts) -> Reg {
        match facts.value() {
            Some(value) => self.int(dtype, value),
            None => self.share(kind, &[], dtype, facts),
        }
    }

    /// The thread's number among all that share tiles.
    pub fn thread_id(&mut self) -> Reg {
        let [own, block] =
            [(Kind::ThreadId, self.threads), (Kind::SpreadId, self.spread)].map(|(kind, count)| {
                self.input(kind, Dtype::U32, IntFacts::between(0, count as i128 - 1))
            });
        let first = self.with(BinaryOp::Shl, block, bits_for(self.threads) as u32);
        self.add(own, first)
    }

    /// Zero, which the assembler does not know.
    pub fn hidden_zero(&mut self) -> Reg {
        self.input(Kind::HiddenZero, Dtype::U32, IntFacts::of_type(Dtype::U32))
    }

    /// The `u32` `x`, which the assembler will keep in each thread's own registers. It would keep what
    /// a warp's lanes agree on in a uniform one, and copy that for each instruction that cannot read it.
    pub fn per_thread(&mut self, x: Reg) -> Reg {
        let (zero, thread) = (self.hidden_zero(), self.thread_id());
        let own = self.binary(BinaryOp::And, thread, zero);
        self.add(own, x)
    }

    pub fn buffer(&mut self, bytes: usize, alignment: usize) -> BufferId {
        self.buffers.push(Buffer { bytes, alignment, lasts: false, offset: 0, span: self.span });
        BufferId(self.buffers.len() - 1)
    }

    pub fn lasting_buffer(&mut self, bytes: usize, alignment: usize) -> BufferId {
        let buffer = self.buffer(bytes, alignment);
        self.buffers[buffer.0].lasts = true;
        buffer
    }

    pub fn shared_address(&mut self, buffer: BufferId) -> Reg {
        self.input(Kind::SharedAddress(buffer), Dtype::U32, IntFacts::of_type(Dtype::U32))
    }

    /// Adds a pure instruction as it stands, unless an equal one is in scope.
    pub(super) fn share(
        &mut self,
        kind: Kind,
        operands: &[Reg],
        dtype: Dtype,
        facts: IntFacts,
    ) -> Reg {
        let key = (kind, Regs::from_slice(operands));
        if let Some(&reg) = self.known.get(&key) {
            return reg;
        }
        let needed = operands.iter().map(|operand| self.regs[operand.index()].depth).max();
        // Work stays in its branch, which may be rare, but leaves the loops within that.
        let branch =
            self.scopes.iter().rposition(|scope| !scope.hoists).expect("the body is no loop");
        let depth = needed.map_or(0, |needed| needed.max(branch));
        let reg = Reg(self.regs.len() as u32);
        self.regs.push(RegInfo {
            ty: RegType { dtype, constant: None },
            facts,
            depth,
            definition: Some(key.clone()),
        });
        let scope = &mut self.scopes[depth];
        scope.block.insts.push(Inst {
            kind,
            operands: key.1.clone(),
            results: smallvec![reg],
            blocks: Vec::new(),
            span: self.span,
        });
        scope.shared.push(reg);
        self.known.insert(key, reg);
        reg
    }

    /// Adds an instruction that stays where it is, with `count` results of type `dtype`.
    pub fn emit(&mut self, kind: Kind, operands: &[Reg], dtype: Dtype, count: usize) -> Regs {
        let results: Regs = (0..count).map(|_| self.fresh(dtype)).collect();
        self.push(kind, operands, results.clone(), Vec::new());
        results
    }

    /// Likewise, with a result of the type of each operand.
    pub fn emit_like(&mut self, kind: Kind, operands: &[Reg]) -> Vec<Reg> {
        let results = self.fresh_like(operands);
        self.push(kind, operands, results[..].into(), Vec::new());
        results
    }

    pub fn copy(&mut self, x: Reg) -> Reg {
        self.emit(Kind::Copy, &[x], self.dtype(x), 1)[0]
    }

    /// Adds an instruction that has no results.
    pub fn act(&mut self, kind: Kind, operands: &[Reg]) {
        self.push(kind, operands, Regs::new(), Vec::new());
    }

    /// Starts an arm of a branch.
    pub fn open_arm(&mut self) {
        self.scopes.push(Scope::default());
    }

    /// Starts the body of a loop that carries values like `initial`, and returns them.
    pub fn open_loop(&mut self, initial: &[Reg]) -> Vec<Reg> {
        let params = self.open_outer_loop(initial);
        self.innermost().hoists = true;
        params
    }

    /// Likewise, but nothing leaves it, as that would hold registers throughout the loops inside it.
    pub fn open_outer_loop(&mut self, initial: &[Reg]) -> Vec<Reg> {
        let params = self.open_loop_of_blocks(initial);
        self.innermost().repeats = true;
        params
    }

    /// Likewise, for a loop that runs the whole kernel.
    pub fn open_loop_of_blocks(&mut self, initial: &[Reg]) -> Vec<Reg> {
        self.open_arm();
        let params = self.fresh_like(initial);
        self.innermost().block.params = params.clone();
        params
    }

    /// Ends the innermost arm or loop body.
    pub fn close(&mut self, yields: &[Reg]) -> Block {
        let scope = self.scopes.pop().expect("a scope is open");
        if !self.scopes.is_empty() {
            for key in
                scope.shared.iter().filter_map(|reg| self.regs[reg.index()].definition.as_ref())
            {
                self.known.remove(key);
            }
        }
        Block { yields: yields.to_vec(), ..scope.block }
    }

    /// Adds a branch between two closed arms, and returns its results.
    pub fn branch(&mut self, condition: Reg, then: Block, otherwise: Block) -> Vec<Reg> {
        let results = self.fresh_like(&then.yields);
        self.push(Kind::If, &[condition], results[..].into(), vec![then, otherwise]);
        results
    }

    /// Ends the loop that `open_loop(initial)` started, and returns the last carried values.
    pub fn close_loop(
        &mut self,
        enter: Reg,
        initial: &[Reg],
        again: Reg,
        next: &[Reg],
    ) -> Vec<Reg> {
        let body = self.close(&[&[again], next].concat());
        let results = self.fresh_like(initial);
        self.push(Kind::Loop, &[&[enter], initial].concat(), results[..].into(), vec![body]);
        results
    }

    pub fn binary(&mut self, op: BinaryOp, x: Reg, y: Reg) -> Reg {
        self.pure(Kind::Binary(op), &[x, y])
    }

    /// `x op constant`.
    pub fn with(&mut self, op: BinaryOp, x: Reg, constant: impl Into<i128>) -> Reg {
        let y = self.int(self.dtype(x), constant);
        self.binary(op, x, y)
    }

    pub fn compare(&mut self, op: CompareOp, x: Reg, y: Reg) -> Reg {
        self.pure(Kind::Compare(op), &[x, y])
    }

    /// Whether `x op constant`.
    pub fn is(&mut self, x: Reg, op: CompareOp, constant: impl Into<i128>) -> Reg {
        let y = self.int(self.dtype(x), constant);
        self.compare(op, x, y)
    }

    pub fn and(&mut self, x: Reg, y: Reg) -> Reg {
        self.binary(BinaryOp::And, x, y)
    }

    pub fn add(&mut self, x: Reg, y: Reg) -> Reg {
        self.binary(BinaryOp::Add, x, y)
    }

    /// `x * y + z` of floats, rounded once or twice, whichever is cheaper.
    pub fn multiply_add(&mut self, x: Reg, y: Reg, z: Reg) -> Reg {
        let loose = self.target == Target::SpirV;
        self.pure(if loose { Kind::Approximate(Rough::MulAdd) } else { Kind::MulAdd }, &[x, y, z])
    }

    pub fn select(&mut self, condition: Reg, x: Reg, y: Reg) -> Reg {
        self.pure(Kind::Select, &[condition, x, y])
    }

    pub fn convert(&mut self, x: Reg, dtype: Dtype) -> Reg {
        self.pure(Kind::Convert(dtype), &[x])
    }

    pub fn bitcast(&mut self, x: Reg, dtype: Dtype) -> Reg {
        self.pure(Kind::Bitcast(dtype), &[x])
    }

    fn push(&mut self, kind: Kind, operands: &[Reg], results: Regs, blocks: Vec<Block>) {
        let inst = Inst { kind, operands: operands.into(), results, blocks, span: self.span };
        self.innermost().block.insts.push(inst);
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a scope is open")
    }

    fn fresh(&mut self, dtype: Dtype) -> Reg {
        let (ty, depth) = (RegType { dtype, constant: None }, self.scopes.len() - 1);
        self.regs.push(RegInfo { ty, facts: IntFacts::of_type(dtype), depth, definition: None });
        Reg(self.regs.len() as u32 - 1)
    }

    fn fresh_like(&mut self, regs: &[Reg]) -> Vec<Reg> {
        regs.iter().map(|&reg| self.fresh(self.dtype(reg))).collect()
    }
}
