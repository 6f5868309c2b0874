//! Compiles lowered IR to a [`Plan`], in one pass over the ops.
//!
//! Scalar work is emitted as it comes. Elementwise work on tiles is put off until something needs
//! the result in memory (a store, a reduction, an `mma`, a change of layout, a loop), and then all
//! that leads to it becomes one sweep. Counts of each value's remaining uses say what that sweep
//! must also save, when a buffer is free, and when it may be overwritten in place.

mod control;
mod draft;
mod formula;
mod frame;
mod fusion;
mod lanes;
mod layout;
mod memory;
mod outputs;
mod product;
mod scalars;
mod scan;
mod sort;
mod sweep;
mod values;

use pulp::Arch;
use rustc_hash::FxHashMap;
use tile_ir::{
    BinaryOp, Diagnostic, Diagnostics, Kernel, Lowered, Mistake, Op, OpKind, ParamId, ReduceOp,
    RegionId, Scalar, Span, Value, ValueMap,
};

use crate::analysis::{Analysis, Class, Idiom, Usage};
use crate::plan::{Input, Plan, Reg, Step};
use frame::Frame;
use fusion::Sink;
use memory::Site;
use outputs::Output;
use values::Place;

/// The most memory that one thread may need for a kernel's tiles.
pub const MAX_SCRATCH_BYTES: usize = 1 << 31;

/// Compiles `kernel`.
pub fn plan(kernel: &Lowered, arch: Arch) -> Result<Plan, Diagnostics> {
    let analysis = &Analysis::of(kernel);
    let mut planner = Planner {
        kernel,
        analysis,
        arch,
        frame: Frame::new(),
        places: kernel.value_map(Place::Nowhere),
        uses: analysis.uses.clone(),
        counts: FxHashMap::default(),
        first_trips: FxHashMap::default(),
        tallies: FxHashMap::default(),
        loads: Vec::new(),
        outputs: Vec::new(),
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
    analysis: &'k Analysis<'k>,
    arch: Arch,
    frame: Frame,
    places: ValueMap<Place<'k>>,
    /// How many operands and yields have yet to read each value.
    uses: ValueMap<u32>,
    /// How many lanes of each class matter.
    counts: FxHashMap<Class, Reg>,
    /// The accumulators that are not zeroed before their loops, and whether it is the first trip.
    first_trips: FxHashMap<Value, Reg>,
    /// Where each thread keeps its own sums for a tensor.
    tallies: FxHashMap<ParamId, Reg>,
    /// The loads that may still be views of a writable tensor.
    loads: Vec<(Value, ParamId, Site)>,
    /// What waits to be written.
    outputs: Vec<Output<'k>>,
    /// How many loads and stores there have been.
    accesses: usize,
    /// For each open region, the deferred masks from outside it that it uses.
    borrowed: Vec<Vec<&'k Op>>,
    /// The constant tiles behind `Iota`, `LanesBelow` and `Table`.
    tables: FxHashMap<OpKind, Reg>,
    /// The op at which scratch memory passed its limit.
    too_large: Option<Span>,
}

impl<'k> Planner<'k> {
    fn ops(&mut self, region: RegionId) {
        let mut ops = self.kernel.ops(region).peekable();
        while let Some(op) = ops.next() {
            self.op(op);
            if ops.peek().is_none() {
                self.flush();
            }
            if self.frame.scratch_bytes() > MAX_SCRATCH_BYTES {
                self.too_large.get_or_insert(op.span);
            }
        }
    }

    fn op(&mut self, original: &'k Op) {
        let Some(op) = self.analysis.actual(original) else { return };
        if op.results.first().is_some_and(|&result| self.in_register(result).is_some()) {
            // It was needed early.
            return;
        }
        op.results.iter().for_each(|&result| _ = self.reach(result));
        let idiom = self.analysis.idioms.at(original);
        if !self.can_overtake(op, idiom) {
            self.flush();
        }
        let mut input = |input| Place::Register(self.frame.input(input));
        let place = match op.kind {
            OpKind::Store(tensor)
                if let Some(&Idiom::StoredRows(source, ref placement)) = idiom =>
            {
                return self.store_rows(op, tensor, source, placement);
            }
            OpKind::Store(tensor) => {
                let site = self.window_site(op);
                return self.output(Output::Store { op, tensor, site });
            }
            OpKind::Scatter(tensor) if let Some(Idiom::Window(placement)) = idiom => {
                let site = self.placed_site(placement);
                return self.output(Output::Store { op, tensor, site });
            }
            OpKind::If => return self.branch(op),
            OpKind::For => return self.counted_loop(op),
            OpKind::Loop => return self.open_loop(op),
            OpKind::Exit => return self.frame.emit(Step::Exit),
            OpKind::Scatter(tensor) => return self.output(Output::Scatter(op, tensor)),
            OpKind::Atomic(tensor, ..)
                if self.analysis.usages[&tensor] == Usage::Tallies
                    && self.kernel[tensor].dtype.is_int() =>
            {
                return self.tally(op, tensor);
            }
            OpKind::Scan(axis, reversed) => return self.scan(op, axis, reversed),
            OpKind::Sort(axis) => return self.sort(op, axis),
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
            OpKind::Reduce(reduce, axis) => self.reduce(op, reduce, axis, idiom),
            _ if let Some(&Idiom::Join(axis)) = idiom => self.join(op, axis),
            OpKind::Slice(lanes) => self.slice(op, lanes),
            OpKind::Table(table) => self.table(table),
            OpKind::Take => self.take_lanes(op),
            OpKind::Histogram(bins) => self.histogram(op, bins),
            _ if self.analysis.is_lanewise_gather(original) => Place::Deferred(op),
            OpKind::Gather(tensor) => self.gather(op, tensor, idiom),
            OpKind::Atomic(tensor, update, ordering) => self.atomic(op, tensor, update, ordering),
            OpKind::Mma(precision) => self.mma(op, precision),
            OpKind::Load(tensor, _) => {
                let site = self.window_site(op);
                self.load(op.result(), tensor, site)
            }
            _ if let Some(Idiom::NarrowIota) = idiom => self.narrow_iota(op),
            _ if idiom.is_some() => Place::Deferred(op),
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

    fn narrow_iota(&mut self, op: &Op) -> Place<'k> {
        let lanes = 0..self.kernel.shape(op.result()).elements() as u32;
        Place::Table(self.frame.table(lanes.flat_map(u32::to_le_bytes).collect()))
    }

    /// The mask is a window on a table of ones and then zeros, so no block has to write it.
    fn lanes_below(&mut self, op: &Op, lanes: usize) -> Place<'k> {
        let (count, all) = (self.register(op.operands[0]), self.frame.constant(lanes as u64));
        let frame = &mut self.frame;
        if lanes == 1 {
            return Place::Register(frame.at_least(count, all));
        }
        let zeros = *self.tables.entry(op.kind).or_insert_with(|| frame.ones_then_zeros(lanes));
        let ones = frame.integer(BinaryOp::Min, count, all);
        Place::Table(frame.integer(BinaryOp::Sub, zeros, ones))
    }

    fn reduce(
        &mut self,
        op: &Op,
        reduce: ReduceOp,
        axis: usize,
        idiom: Option<&Idiom>,
    ) -> Place<'k> {
        let (source, ty) = (op.operands[0], self.kernel.type_of(op.result()));
        let totals = self.frame.buffer_for(ty);
        let identity = self.frame.constant(reduce.identity(ty.dtype).bits());
        self.frame.fill(totals.address, ty, identity);
        let mut view = self.frame.dense(totals.address, ty);
        view.strides[axis] = self.frame.constant(0);
        if let Some(Idiom::MergedReduction) = idiom {
            view.strides.resize(self.kernel.shape(source).rank(), view.strides[axis]);
        }
        self.consume(
            source,
            Sink::Reduce {
                totals: view,
                op: reduce,
                is_search: matches!(idiom, Some(Idiom::Search)),
            },
        );
        Place::Buffer(totals)
    }
}
