//! Compiles lowered IR to a [`Plan`], in one pass over the ops.
//!
//! Scalar work is emitted as it comes. Elementwise work on tiles is put off until something needs
//! the result in memory (a store, a reduction, an `mma`, a change of layout, a loop), and then all
//! that leads to it becomes one sweep. Counts of each value's remaining uses say what that sweep
//! must also save, when a buffer is free, and when it may be overwritten in place.

mod chain;
mod control;
mod frame;
mod fusion;
mod layout;
mod memory;
mod sweep;
mod values;

use rustc_hash::FxHashMap;
use tile_ir::{
    BinaryOp, CompareOp, Diagnostic, Diagnostics, Dtype, Kernel, Lowered, Mistake, Op, OpKind,
    ReduceOp, RegionId, Scalar, Span, Type, Value, ValueMap,
};

use crate::kernels::{self, MMA_SCRATCH_BYTES};
use crate::plan::{Input, Mma, Plan, Reg, Step, View};
use frame::{Buffer, Frame};
use fusion::Sink;
use values::Place;

/// The most memory that one thread may need for a kernel's tiles.
pub const MAX_SCRATCH_BYTES: usize = 1 << 31;

/// Compiles `kernel`.
pub fn plan(kernel: &Lowered) -> Result<Plan, Diagnostics> {
    let mut planner = Planner {
        kernel,
        frame: Frame::new(),
        places: kernel.value_map(Place::Nowhere),
        uses: values::count_uses(kernel),
        full: kernel.value_map(None),
        loads: Vec::new(),
        accesses: 0,
        borrowed: Vec::new(),
        tables: FxHashMap::default(),
        too_large: None,
    };
    planner.ops(Kernel::BODY);
    let plan = planner.frame.finish();
    let Some(span) = planner.too_large else { return Ok(plan) };
    let message = format!(
        "this kernel's tiles need {} bytes on each CPU thread, but the limit is {MAX_SCRATCH_BYTES}",
        plan.scratch_bytes
    );
    let mistake = Diagnostic::new(Mistake::Limit, span, message).label("the limit is passed here");
    Err(kernel.report([mistake.help("use smaller tiles, and more blocks or a loop")]))
}

struct Planner<'k> {
    kernel: &'k Kernel,
    frame: Frame,
    places: ValueMap<Place<'k>>,
    /// How many operands and yields have yet to read each value.
    uses: ValueMap<u32>,
    /// For masks made from `LanesBelow` and scalars, a register that is true if every lane is.
    full: ValueMap<Option<Reg>>,
    /// The loads that may still be views of a writable tensor.
    loads: Vec<&'k Op>,
    /// How many loads and stores there have been.
    accesses: usize,
    /// For each open region, the deferred masks from outside it that it uses.
    borrowed: Vec<Vec<&'k Op>>,
    /// The constant tiles behind `Iota` and `LanesBelow`.
    tables: FxHashMap<OpKind, Reg>,
    /// The op at which scratch memory passed its limit.
    too_large: Option<Span>,
}

impl<'k> Planner<'k> {
    fn ops(&mut self, region: RegionId) {
        for op in self.kernel.ops(region) {
            self.op(op);
            if self.frame.scratch_bytes() > MAX_SCRATCH_BYTES {
                self.too_large.get_or_insert(op.span);
            }
        }
    }

    fn op(&mut self, op: &'k Op) {
        let mut input = |input| Place::Register(self.frame.input(input));
        let place = match op.kind {
            OpKind::Store(tensor) => return self.store(op, tensor),
            OpKind::If => return self.branch(op),
            OpKind::For => return self.counted_loop(op),
            OpKind::Argument(param) => {
                input(Input::Scalar(param, Scalar::from_bits(self.kernel[param].dtype, !0).bits()))
            }
            OpKind::Extent(tensor, axis) => input(Input::Extent(tensor, axis)),
            OpKind::Stride(tensor, axis) => input(Input::Stride(tensor, axis)),
            OpKind::NumBlocks(axis) => input(Input::NumBlocks(axis)),
            OpKind::BlockId(axis) => Place::Register(Plan::BLOCK_ID[axis]),
            OpKind::Constant(scalar) => Place::Register(self.frame.constant(scalar.bits())),
            OpKind::Iota(lanes) => self.iota(lanes),
            OpKind::LanesBelow(lanes) => self.lanes_below(op, lanes),
            OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) => self.rearrange(op),
            OpKind::Reduce(reduce, axis) => self.reduce(op, reduce, axis),
            OpKind::Mma(tile_ir::Precision::Full) => self.mma(op),
            OpKind::Load(tensor, _) => self.load(op, tensor),
            _ => self.elementwise(op),
        };
        self.define(op.result(), place);
    }

    fn elementwise(&mut self, op: &'k Op) -> Place<'k> {
        let last = op.operands[op.operands.len() - 1];
        let registers: Option<Vec<Reg>> =
            op.operands.iter().map(|&x| self.in_register(x)).collect();
        if let Some(registers) = registers {
            return Place::Register(self.frame.compute(
                op.kind,
                self.kernel.dtype(last),
                &registers,
            ));
        }
        if let OpKind::Binary(BinaryOp::And) = op.kind
            && let (Some(x), Some(y)) = (self.full[op.operands[0]], self.full[last])
        {
            self.full[op.result()] = Some(self.frame.both(x, y));
        }
        Place::Deferred(op)
    }

    fn iota(&mut self, count: usize) -> Place<'k> {
        let address = *self.tables.entry(OpKind::Iota(count)).or_insert_with(|| {
            let address = self.frame.permanent(8 * count);
            self.frame.emit_once(Step::Count { address, count });
            address
        });
        Place::Table(address)
    }

    /// The mask is a window on a table of ones and then zeros, so no block has to write it.
    fn lanes_below(&mut self, op: &Op, lanes: usize) -> Place<'k> {
        let (count, all) = (self.register(op.operands[0]), self.frame.constant(lanes as u64));
        let frame = &mut self.frame;
        let full = frame.compute(OpKind::Compare(CompareOp::Ge), Dtype::U64, &[count, all]);
        if lanes == 1 {
            return Place::Register(full);
        }
        self.full[op.result()] = Some(full);
        let zeros = *self.tables.entry(op.kind).or_insert_with(|| frame.ones_then_zeros(lanes));
        let count = frame.compute(OpKind::Binary(BinaryOp::Min), Dtype::U64, &[count, all]);
        Place::Table(frame.compute(OpKind::Binary(BinaryOp::Sub), Dtype::U64, &[zeros, count]))
    }

    fn reduce(&mut self, op: &Op, reduce: ReduceOp, axis: usize) -> Place<'k> {
        let (source, ty) = (op.operands[0], self.kernel.type_of(op.result()));
        let totals = self.frame.buffer_for(ty);
        let identity = self.frame.constant(reduce.identity(ty.dtype).bits());
        self.frame.fill(totals.address, ty, identity);
        let mut view = self.frame.dense(totals.address, ty);
        view.strides[axis] = self.frame.constant(0);
        self.consume(source, Sink::Reduce(view, reduce));
        Place::Buffer(totals)
    }

    fn mma(&mut self, op: &Op) -> Place<'k> {
        let (a, b, acc) = (op.operands[0], op.operands[1], op.operands[2]);
        let dtype = self.kernel.dtype(acc);
        let ((a_view, a_copy), (b_view, b_copy)) = (self.factor(a, dtype), self.factor(b, dtype));
        let (c, scratch) = (self.take(acc), self.frame.buffer(MMA_SCRATCH_BYTES));
        let (left, right) = (self.kernel.shape(a), self.kernel.shape(b));
        self.frame.emit(Step::Mma(Box::new(Mma {
            routine: kernels::product(dtype),
            a: a_view,
            b: b_view,
            c: c.address,
            extents: [left[0], right[1], left[1]],
            size: dtype.size(),
            scratch: scratch.address,
        })));
        self.frame.free(scratch);
        for (factor, copy) in [(a, a_copy), (b, b_copy)] {
            match copy {
                Some(buffer) => self.frame.free(buffer),
                None => self.release(factor),
            }
        }
        Place::Buffer(c)
    }

    /// A view of `value` as `dtype`. If that takes a conversion, the use of `value` is spent on it.
    fn factor(&mut self, value: Value, dtype: Dtype) -> (View, Option<Buffer>) {
        if self.kernel.dtype(value) == dtype {
            return (self.view(value), None);
        }
        let ty = Type { dtype, shape: self.kernel.shape(value) };
        let buffer = self.frame.buffer_for(ty);
        let view = self.frame.dense(buffer.address, ty);
        self.consume(value, Sink::Write(view.clone(), dtype));
        (view, Some(buffer))
    }
}
