//! Turns tile ops into thread IR, following the plan. A tile becomes a list of registers.

mod cast;
mod channel;
mod compare;
mod control;
mod cooperative;
mod element;
mod flights;
mod global;
mod grid;
mod indexed;
mod math;
mod pairs;
mod pipeline;
mod product;
mod rearrange;
mod reduce;
mod ring;
mod roles;
mod scan;
mod shared;
mod sort;
mod tile;
mod tuples;
mod turns;
mod warpgroup;
mod window;
mod words;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tile_ir::facts::IntFacts;
use tile_ir::{
    Diagnostic, Dtype, Kernel, MAX_RANK, Mistake, Op, OpId, OpKind, RegionId, Value, ValueMap,
};

use crate::layout::{Coord, Layout, RegisterMap};
use crate::plan::{Plan, Reach};
use crate::thread::{Builder, Kind, Program, Reg, Regs};
use crate::{Features, SlotSource, TensorMap};
use flights::Flight;
use ring::{Held, RingEnd};
use roles::Role;
use shared::SharedTile;
use tile::Tile;

/// The most values that a thread's code may define. Past it the driver takes minutes to compile.
const MAX_CODE_SIZE: usize = 500_000;

type Lowered<T = ()> = Result<T, Box<Diagnostic>>;

struct Lowering<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan<'a>,
    stages: usize,
    b: Builder,
    role: Role,
    /// The number of the logical block at hand.
    block_number: Reg,
    warp: Option<Reg>,
    /// Each value, in each layout that it is used in.
    tiles: ValueMap<SmallVec<[Rc<Tile>; 1]>>,
    /// Where the loads that have been fetched ahead, or are resident, lie just now.
    in_shared: FxHashMap<Value, SharedTile>,
    /// The cooperative matrices of the values that are made as those.
    matrices: FxHashMap<Value, Vec<Reg>>,
    /// The ways in which threads divide up a tensor; an index into this is a resource's owner.
    ownerships: Vec<(Layout, Vec<Reg>)>,
    /// The reductions that scans have worked out, since the last branch or loop began or ended.
    totals: FxHashMap<(OpKind, Value), Rc<Tile>>,
    rings: Vec<RingEnd>,
    /// The slot of each delivery.
    held: FxHashMap<usize, Held>,
    /// The mbarrier and the parity of a delivery for the op at hand.
    received: Option<[Reg; 2]>,
    /// The products that have been started and not waited for, oldest first.
    flights: Vec<Flight>,
    /// The product of the loop at hand that stays in flight between iterations.
    running: Option<Value>,
    /// The first and last product of a warpgroup's turn in that loop.
    turns: Option<[Value; 2]>,
    maps: Vec<TensorMap>,
    used: Features,
}

pub(crate) fn lower(plan: &Plan<'_>, stages: usize) -> Lowered<Program> {
    let mut b = Builder::new(&plan.settings);
    let mut lowering = Lowering {
        kernel: plan.kernel,
        plan,
        stages,
        block_number: b.int(Dtype::U32, 0),
        b,
        role: Role::Consumer,
        warp: None,
        tiles: plan.kernel.value_map(SmallVec::new()),
        in_shared: FxHashMap::default(),
        matrices: FxHashMap::default(),
        ownerships: Vec::new(),
        totals: FxHashMap::default(),
        rings: Vec::new(),
        held: FxHashMap::default(),
        received: None,
        flights: Vec::new(),
        running: None,
        turns: None,
        maps: Vec::new(),
        used: Features::default(),
    };
    let outline = lowering.whole_block()?;
    Ok(lowering.b.finish(outline, lowering.maps, lowering.used))
}

impl Lowering<'_> {
    /// Lowers the ops of `region`, and leaves no product in flight.
    fn region(&mut self, region: RegionId) -> Lowered {
        self.ops(region)?;
        self.await_products(|_| true);
        self.advance_rings();
        Ok(())
    }

    /// Whether this role has `value`. A producer has just what one thread can work out.
    fn has(&self, value: Value) -> bool {
        self.role == Role::Consumer || self.plan.reaches[value] <= Reach::Thread
    }

    fn consumer_op(&mut self, id: OpId) -> Lowered {
        let op = &self.kernel[id];
        self.await_products(|flight| {
            !op.regions.is_empty() || op.operands.contains(&flight.result)
        });
        self.receive_for(id);
        match op.kind {
            OpKind::If | OpKind::For | OpKind::Loop => self.control(op)?,
            OpKind::Load(..) => self.load(op),
            OpKind::Store(_) => self.store(op),
            OpKind::Exit => self.exit(),
            OpKind::Scan(axis, reverse) => self.scan(op, axis, reverse),
            OpKind::Sort(axis) => self.sort(op, axis),
            OpKind::Mma(_) if self.plan.tiling(op.result()).is_some() => {
                self.cooperative_product(op)
            }
            _ if self.plan.is_by_warpgroups(op) => {
                self.start_product(op, self.running == Some(op.result()))
            }
            kind if kind.is_indexed_access() => self.indexed_access(op),
            _ => self.pure_op(op),
        }
        self.release_after(id);
        Ok(())
    }

    fn producer_op(&mut self, op: &Op) -> Lowered {
        let is_wanted = op.results.iter().any(|&result| self.has(result));
        match op.kind {
            OpKind::Load(..) if self.plan.channels.places.contains_key(&op.result()) => {
                self.produce(op)
            }
            OpKind::If | OpKind::For | OpKind::Loop
                if is_wanted || self.plan.holds_delivery(op) =>
            {
                self.control(op)?
            }
            _ if !is_wanted => {}
            OpKind::Gather(_) => self.indexed_access(op),
            kind => {
                let (layout, always) =
                    (Layout::replicated(self.kernel.shape(op.result())), self.b.truth(true));
                let tile = if matches!(kind, OpKind::Load(..)) {
                    self.read_global(op, layout, always)
                } else {
                    self.compute(op, layout)
                };
                self.define(op.result(), [Rc::new(tile)].into());
            }
        }
        Ok(())
    }

    fn ops(&mut self, region: RegionId) -> Lowered {
        self.totals.clear();
        for &id in &self.kernel[region].ops {
            let op = &self.kernel[id];
            self.b.span = op.span;
            match self.role {
                Role::Consumer => self.consumer_op(id)?,
                Role::Producer => self.producer_op(op)?,
            }
            if self.b.size() > MAX_CODE_SIZE {
                let mistake = Diagnostic::new(
                    Mistake::Limit,
                    op.span,
                    format!("`{}` is too large for a GPU", self.kernel.name),
                );
                let mistake = mistake
                    .label(format!("by here each thread has over {MAX_CODE_SIZE} instructions"));
                return Err(mistake.help("use smaller tiles, or unroll less").into());
            }
        }
        Ok(())
    }

    fn pure_op(&mut self, op: &Op) {
        let tiles = self
            .plan
            .computed_in(op.result())
            .into_iter()
            .map(|layout| Rc::new(self.compute(op, layout)))
            .collect();
        self.define(op.result(), tiles);
    }

    /// Records `value`, and converts the first of `tiles` to every other layout that it is used in.
    fn define(&mut self, value: Value, mut tiles: SmallVec<[Rc<Tile>; 1]>) {
        let demands = if self.role == Role::Consumer { self.plan.demands(value) } else { &[] };
        for layout in demands {
            if tiles.iter().all(|tile| tile.layout.threads != layout.threads) {
                let converted = self.convert_layout(&tiles[0], self.kernel.dtype(value), *layout);
                tiles.push(Rc::new(converted));
            }
        }
        self.tiles[value] = tiles;
    }

    fn tile(&self, value: Value, layout: &Layout) -> Rc<Tile> {
        let found = self.tiles[value].iter().find(|tile| tile.layout.threads == layout.threads);
        found.expect("the plan demands every layout that is used").clone()
    }

    fn scalar(&self, value: Value) -> Reg {
        self.tile(value, &Layout::replicated(self.kernel.shape(value))).regs[0]
    }

    /// Operand `index` of `op` in registers, read there now if it is resident.
    fn operand(&mut self, op: &Op, index: usize, layout: &Layout) -> Rc<Tile> {
        match self.resident_tile(op, index) {
            Some(resident) => Rc::new(resident.read(&mut self.b, *layout)),
            None => self.tile(op.operands[index], layout),
        }
    }

    /// Operand `index` of `op` where it lies in shared memory, if it is resident.
    fn resident_tile(&self, op: &Op, index: usize) -> Option<SharedTile> {
        let feed = self.plan.feed(op, index)?;
        let layout = feed.matrix.panels.layout(self.kernel.shape(op.operands[index]), feed.along);
        Some(SharedTile { layout: Rc::new(layout), ..self.in_shared[&feed.load.result()].clone() })
    }

    /// The result of a pure op, in `layout`.
    fn compute(&mut self, op: &Op, layout: Layout) -> Tile {
        if op.kind == OpKind::Take {
            return self.take(op, layout);
        }
        let operand =
            |index| self.operand(op, index, &self.plan.operand_layout(op, index, &layout));
        let operands: SmallVec<[Rc<Tile>; 3]> = (0..op.operands.len()).map(operand).collect();
        let dtype = self.kernel.dtype(*op.operands.first().unwrap_or(&op.result()));
        match op.kind {
            OpKind::Compare(how)
                if let Some(regs) = compare::by_differences(
                    &mut self.b,
                    how,
                    &operands[0].regs,
                    &operands[1].regs,
                ) =>
            {
                Tile::new(layout, regs)
            }
            OpKind::Cast(to)
                if let Some(tile) = pairs::cast_tile(&mut self.b, &operands[0], dtype, to) =>
            {
                Tile::new(layout, tile.regs)
            }
            kind if kind.is_elementwise() => {
                let lane = |index: usize| {
                    let lanes: Regs = operands.iter().map(|tile| tile.regs[index]).collect();
                    element::apply(&mut self.b, kind, dtype, &lanes)
                };
                Tile::new(layout, (0..operands[0].regs.len()).map(lane).collect())
            }
            OpKind::Iota(_) => {
                let thread = tile::thread_coords(&mut self.b, &layout)[0];
                Tile::from_fn(layout, |offset| {
                    let lane = self.b.with(tile_ir::BinaryOp::Add, thread, offset[0]);
                    self.b.convert(lane, Dtype::U64)
                })
            }
            OpKind::LanesBelow(_) => {
                let bounds = window::Bounds::leading(&mut self.b, &layout, &operands[0].regs);
                Tile::from_fn(layout, |offset| bounds.contain(&mut self.b, offset))
            }
            OpKind::Broadcast(_) => {
                let from = operands[0].layout.shape;
                let source = |offset: &Coord| {
                    std::array::from_fn(|axis| {
                        if from.get(axis).is_some_and(|&extent| extent > 1) {
                            offset[axis]
                        } else {
                            0
                        }
                    })
                };
                Tile::from_fn(layout, |offset| operands[0].at(&source(offset)))
            }
            OpKind::Permute(order) => Tile::from_fn(layout, |offset| {
                let mut source = [0; MAX_RANK];
                order.iter().zip(offset).for_each(|(axis, &step)| source[axis] = step);
                operands[0].at(&source)
            }),
            OpKind::Reshape(_) if layout.reshaped(operands[0].layout.shape).is_some() => {
                Tile::new(layout, operands[0].regs.clone())
            }
            OpKind::Reshape(_) => self.reshape_through_shared(&operands[0], dtype, layout),
            OpKind::Reduce(how, axis) => match self.totals.get(&(op.kind, op.operands[0])) {
                Some(total) if total.layout.threads == layout.threads => {
                    Tile::new(layout, total.regs.clone())
                }
                _ => self.reduce(how, axis, dtype, &operands[0], layout),
            },
            OpKind::Slice(lanes) => self.slice(&operands[0], dtype, lanes, layout),
            OpKind::Table(table) => self.table(table, layout),
            OpKind::Histogram(_) => self.histogram(&operands[0], layout),
            OpKind::Mma(precision) => product::multiply(
                &mut self.b,
                self.plan.product(op),
                dtype,
                precision,
                [0, 1, 2].map(|index| &*operands[index]),
            ),
            kind => {
                Tile::new(layout, vec![self.leaf(kind, dtype); RegisterMap::new(&layout).len()])
            }
        }
    }

    /// The scalar that an op with no operands gives.
    fn leaf(&mut self, kind: OpKind, dtype: Dtype) -> Reg {
        let launch = &self.kernel.facts;
        match kind {
            OpKind::Constant(scalar) => self.b.constant(scalar),
            OpKind::Argument(param) => {
                let word = words::word_type(dtype);
                let bits = self.b.input(
                    Kind::Parameter(SlotSource::Scalar(param)),
                    word,
                    IntFacts::of_type(word),
                );
                words::unpack(&mut self.b, dtype, &[bits], 1)[0]
            }
            OpKind::Extent(tensor, axis) => integer_parameter(
                &mut self.b,
                SlotSource::Extent(tensor, axis),
                launch.tensors[tensor.index()].extents[axis],
                dtype,
            ),
            OpKind::Stride(tensor, axis) => integer_parameter(
                &mut self.b,
                SlotSource::Stride(tensor, axis),
                launch.tensors[tensor.index()].strides[axis],
                dtype,
            ),
            OpKind::NumBlocks(axis) => {
                integer_parameter(&mut self.b, SlotSource::Grid(axis), launch.grid[axis], dtype)
            }
            OpKind::BlockId(axis) => {
                grid::block_ids(&mut self.b, launch, self.plan.settings.group, self.block_number)
                    [axis]
            }
            _ => unreachable!("`{}` is not in lowered IR", kind.name()),
        }
    }
}

/// A parameter as a `dtype`, passed in 32 bits if its facts allow.
fn integer_parameter(b: &mut Builder, source: SlotSource, facts: IntFacts, dtype: Dtype) -> Reg {
    let passed = b.input(
        Kind::Parameter(source),
        if facts.fits(Dtype::U32) { Dtype::U32 } else { dtype },
        facts,
    );
    b.convert(passed, dtype)
}
