//! A plain, slow interpreter that says what a kernel means. Tests judge passes and devices by it.
//!
//! It shares no logic with the passes. It runs a `map` lane by lane, and keeps each padding test as
//! a `bool` for every lane. It refuses nothing: what [`lower`](crate::passes::lower) refuses has no
//! meaning, and gets some result.

mod control;
mod lanes;
mod map;
mod origin;
mod steps;
mod test;
mod tile;
mod unrolled;

use rustc_hash::FxHashMap;

use self::origin::{Origin, name};
use self::test::Test;
use self::tile::{Position, Tile, positions};
use self::unrolled::Series;
use crate::{
    AtomicOp, Dtype, Kernel, Op, OpKind, ParamId, RegionId, Scalar, Shape, Stage, Value, Window,
};

/// What a kernel's parameter is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// One value.
    Scalar(Scalar),
    /// A view of some elements.
    Tensor(Tensor),
}

/// A view, and the memory that it is a view of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// The memory.
    pub elements: Vec<Scalar>,
    /// Where in it the view's first element is.
    pub offset: usize,
    /// The view's extents.
    pub extents: Vec<u64>,
    /// The view's strides, in elements.
    pub strides: Vec<i64>,
}

impl Tensor {
    /// A row-major view of all of `elements`.
    pub fn new(elements: Vec<Scalar>, extents: &[u64]) -> Tensor {
        let stride = |axis: usize| extents[axis + 1..].iter().product::<u64>() as i64;
        Tensor {
            elements,
            offset: 0,
            extents: extents.to_vec(),
            strides: (0..extents.len()).map(stride).collect(),
        }
    }
}

/// Runs each block of `grid` in turn. At [`Stage::Lowered`] no lane is padding.
///
/// # Panics
/// If the arguments do not fit the parameters, or an access leaves a tensor's memory.
pub fn run(kernel: &Kernel, stage: Stage, grid: [u64; 3], arguments: &mut [Argument]) {
    watch(kernel, stage, grid, arguments, &mut |_| {});
}

/// Like [`run`], but `watcher` is shown the lanes of every tile that is computed.
pub fn watch(
    kernel: &Kernel,
    stage: Stage,
    grid: [u64; 3],
    arguments: &mut [Argument],
    watcher: &mut dyn FnMut(&[Scalar]),
) {
    let mut machine = Machine {
        kernel,
        watcher,
        pads: stage < Stage::Lowered,
        grid,
        block: [0; 3],
        arguments,
        values: FxHashMap::default(),
        origins: FxHashMap::default(),
        steps: FxHashMap::default(),
        series: FxHashMap::default(),
        maps: Vec::new(),
        loops: 0,
        loops_round_branch: 0,
        rehearsing: false,
        exited: false,
        diverged: false,
        lane_is_padding: false,
        lane_is_absent: false,
    };
    machine.find_lasting_tests();
    for block in 0..grid.iter().product() {
        machine.block = [block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]];
        machine.exited = false;
        machine.region(Kernel::BODY, Vec::new());
    }
}

struct Machine<'a> {
    kernel: &'a Kernel,
    watcher: &'a mut dyn FnMut(&[Scalar]),
    pads: bool,
    grid: [u64; 3],
    block: [u64; 3],
    arguments: &'a mut [Argument],
    values: FxHashMap<Value, Tile>,
    origins: FxHashMap<Value, Origin>,
    /// For the result of each `acc ⊕ x`: which operand is `acc`, and its loop's depth.
    steps: FxHashMap<Value, (usize, usize)>,
    series: FxHashMap<u32, Series>,
    /// The shapes of the maps that are running.
    maps: Vec<Shape>,
    /// How many loops are running.
    loops: usize,
    /// How many of them are outside the innermost branch. Tiles that are made in it change with those.
    loops_round_branch: usize,
    /// Whether code is being run only to see which tests it gives, and so must not store or loop.
    rehearsing: bool,
    /// Whether the block has ended. The rest of its code is gone through as in a rehearsal.
    exited: bool,
    /// Whether this is in a branch on which the lanes of a map may differ.
    diverged: bool,
    lane_is_padding: bool,
    /// Whether this is the arm of such a branch that the lane did not choose.
    lane_is_absent: bool,
}

fn index(value: u64) -> Scalar {
    Scalar::from_bits(Dtype::U64, value)
}

impl Machine<'_> {
    fn region(&mut self, region: RegionId, params: Vec<Tile>) -> Vec<Tile> {
        let kernel = self.kernel;
        self.values.extend(kernel[region].params.iter().copied().zip(params));
        for op in kernel.ops(region) {
            let operands: Vec<_> = op.operands.iter().map(|x| self.values[x].clone()).collect();
            let mut results = match op.kind {
                OpKind::If => self.branch(op, &operands[0]),
                OpKind::For | OpKind::Loop => self.repeat(op, &operands),
                OpKind::Scan(axis, _) | OpKind::Fold(axis) => self.scan(op, &operands, axis),
                OpKind::Sort(axis) => Tile::sort(&operands, axis),
                OpKind::Exit => {
                    self.exited |= self.acts();
                    Vec::new()
                }
                kind if kind.is_indexed_access() => self.access(op, &operands),
                OpKind::Map => self.map(op, &operands),
                OpKind::Step(iteration) => vec![self.unrolled_step(op, iteration, &operands)],
                OpKind::Store(tensor) => {
                    self.store(tensor, op, &operands[operands.len() - 1]);
                    Vec::new()
                }
                _ => {
                    let result = self.evaluate(op, &operands);
                    let varies = operands.iter().map(|x| x.varies).fold(result.varies, usize::max);
                    vec![Tile { varies, ..result }]
                }
            };
            if self.loops > 0 && !self.is_index_work(op) {
                let is_branch = op.kind == OpKind::If && self.spread(&op.operands) == 0;
                let least = if is_branch { self.loops } else { self.loops_round_branch };
                results.iter_mut().for_each(|tile| tile.varies = tile.varies.max(least));
            }
            results.iter().for_each(|tile| (self.watcher)(&tile.lanes));
            for (slot, tile) in results.iter().enumerate() {
                self.origins.insert(op.results[slot], self.origin(op, slot, tile));
            }
            self.values.extend(op.results.iter().copied().zip(results));
        }
        kernel[region].yields.iter().map(|value| self.values[value].clone()).collect()
    }

    fn evaluate(&self, op: &Op, operands: &[Tile]) -> Tile {
        let shape = self.kernel.shape(op.result());
        let scalar = |scalar| Tile::new(shape, |_| scalar);
        match (op.kind, operands) {
            (OpKind::Constant(constant), _) => scalar(constant),
            (OpKind::Argument(param), _) => match self.arguments[param.index()] {
                Argument::Scalar(value) => scalar(value),
                Argument::Tensor(_) => panic!("`{}` takes a scalar", self.kernel[param].name),
            },
            (OpKind::Extent(tensor, axis), _) => scalar(index(self.tensor(tensor).extents[axis])),
            (OpKind::Stride(tensor, axis), _) => {
                scalar(Scalar::from_int(Dtype::I64, self.tensor(tensor).strides[axis].into()))
            }
            (OpKind::BlockId(axis), _) => scalar(index(self.block[axis])),
            (OpKind::NumBlocks(axis), _) => scalar(index(self.grid[axis])),
            (OpKind::Iota(_), _) => Tile::new(shape, |lane| index(lane as u64)),
            (OpKind::LanesBelow(_), [count]) => {
                Tile::new(shape, |lane| Scalar::from_bool((lane as u64) < count.lanes[0].bits()))
            }
            (OpKind::Broadcast(_), [x]) => x.broadcast(shape),
            (OpKind::Reshape(_), [x]) => x.reshape(shape),
            (OpKind::Permute(order), [x]) => x.permute(order),
            (OpKind::Reduce(reduce, axis), [x]) => x.reduce(reduce, axis),
            (OpKind::Mma(precision), [a, b, acc]) => Tile::mma(precision, a, b, acc),
            (OpKind::Slice(lanes), [x]) => x.slice(lanes),
            (OpKind::Take, [x, positions]) => self.take(op, x, positions),
            (OpKind::Histogram(_), [x]) => Tile::new(shape, |bin| {
                let counts = |&lane: &usize| x.is_data(lane) && x.lanes[lane].bits() == bin as u64;
                Scalar::from_bits(Dtype::U32, (0..x.lanes.len()).filter(counts).count() as u64)
            }),
            (OpKind::Table(table), _) => {
                let table = &self.kernel[table];
                Tile::new(shape, |lane| Scalar::from_bits(table.dtype, table.bits[lane]))
            }
            (OpKind::Load(tensor, _), _) => self.load(tensor, op),
            (OpKind::Valid, [x]) => Tile::new(shape, |lane| Scalar::from_bool(x.is_data(lane))),
            (OpKind::Fill, [x, fill]) => {
                let (x, fill) = (x.broadcast(shape), fill.broadcast(shape));
                Tile::new(
                    shape,
                    |lane| if x.is_data(lane) { x.lanes[lane] } else { fill.lanes[lane] },
                )
            }
            (OpKind::Binary(_) | OpKind::MulAdd, _)
                if let Some(&(acc, depth)) = self.steps.get(&op.result()) =>
            {
                Tile::accumulate(op.kind, operands, acc, shape, depth)
            }
            _ => Tile::elementwise(op.kind, operands, shape),
        }
    }

    /// Whether the code that is running has its effects, and goes round its loops.
    fn acts(&self) -> bool {
        !(self.rehearsing || self.exited || self.lane_is_padding)
    }

    /// A gather, a scatter or an atomic update, whose lanes go in row-major order.
    fn access(&mut self, op: &Op, operands: &[Tile]) -> Vec<Tile> {
        let (OpKind::Gather(id) | OpKind::Scatter(id) | OpKind::Atomic(id, ..)) = op.kind else {
            unreachable!("`{}` is no indexed access", op.kind.name())
        };
        let (param, acts, runs) = (&self.kernel[id], self.acts(), !self.rehearsing && !self.exited);
        let operands = Tile::together(operands);
        let Argument::Tensor(tensor) = &mut self.arguments[id.index()] else {
            panic!("`{}` takes a tensor", param.name)
        };
        let (reads, all) = (op.kind == OpKind::Gather(id), &operands[0]);
        let lanes = (0..all.lanes.len()).map(|lane| {
            let operand = |index: usize| operands[index].lanes[lane];
            if operand(0).bits() == 0 || !(reads && runs || acts && all.is_data(lane)) {
                return Scalar::from_bits(param.dtype, 0);
            }
            let cell = &mut tensor.elements[(tensor.offset as i128 + operand(1).to_int()) as usize];
            let new = match op.kind {
                OpKind::Gather(_) => *cell,
                OpKind::Atomic(_, AtomicOp::CompareExchange, _) if *cell != operand(2) => *cell,
                OpKind::Atomic(_, update, _) if let Some(combiner) = update.combiner() => {
                    cell.binary(combiner, operand(2))
                }
                _ => operand(operands.len() - 1),
            };
            std::mem::replace(cell, new)
        });
        let varies = if param.is_writable() { self.loops } else { all.varies };
        let old = Tile { lanes: lanes.collect(), varies, ..all.clone() };
        vec![old; op.results.len()]
    }

    fn tensor(&self, tensor: ParamId) -> &Tensor {
        match &self.arguments[tensor.index()] {
            Argument::Tensor(tensor) => tensor,
            Argument::Scalar(_) => panic!("`{}` takes a tensor", self.kernel[tensor].name),
        }
    }

    fn int(&self, value: Value) -> i128 {
        self.values[&value].lanes[0].to_int()
    }

    /// For each lane along `axis`, how many elements it is from the view's first, if it is in bounds.
    fn distances(&self, window: Window<'_>, shape: Shape, axis: usize) -> Vec<Option<i128>> {
        let [origin, extent, stride] =
            [window.origins, window.extents, window.strides].map(|list| self.int(list[axis]));
        let indices = origin..origin + shape[axis] as i128;
        indices.map(|index| (index < extent).then(|| index * stride)).collect()
    }

    /// Where in the tensor's memory each lane is, if it is in bounds.
    fn addresses(&self, tensor: ParamId, window: Window<'_>, shape: Shape) -> Vec<Option<usize>> {
        let first = self.tensor(tensor).offset as i128 + self.int(window.offset);
        let axes: Vec<_> =
            (0..shape.rank()).map(|axis| self.distances(window, shape, axis)).collect();
        let address = |position: Position| {
            let steps = axes.iter().zip(position).map(|(distances, lane)| distances[lane]);
            Some((first + steps.sum::<Option<i128>>()?) as usize)
        };
        positions(shape).map(address).collect()
    }

    fn load(&self, tensor: ParamId, op: &Op) -> Tile {
        let (window, ty) = (Window::of(&op.operands), self.kernel.type_of(op.result()));
        let (addresses, memory) =
            (self.addresses(tensor, window, ty.shape), &self.tensor(tensor).elements);
        let zero = Scalar::from_bits(ty.dtype, 0);
        let mut tile = Tile::new(ty.shape, |lane| addresses[lane].map_or(zero, |at| memory[at]));
        tile.varies = if self.kernel[tensor].is_writable() { self.loops } else { 0 };
        for axis in (0..ty.shape.rank()).filter(|_| self.pads) {
            let [origin, extent] =
                [window.origins, window.extents].map(|list| &self.values[&list[axis]]);
            let distances = self.distances(window, ty.shape, axis);
            tile.tests.push(Test {
                passes: positions(ty.shape).map(|at| distances[at[axis]].is_some()).collect(),
                name: name([window.origins, window.extents].map(|it| self.origins[&it[axis]].name)),
                axes: vec![axis],
                along: Vec::from_iter((ty.shape[axis] > 1).then_some(axis)),
                is_edge: true,
                varies: origin.varies.max(extent.varies),
                guards: Vec::new(),
            });
        }
        tile
    }

    fn store(&mut self, tensor: ParamId, op: &Op, tile: &Tile) {
        let addresses = self.addresses(tensor, Window::of(&op.operands), tile.shape);
        if self.acts()
            && let Argument::Tensor(tensor) = &mut self.arguments[tensor.index()]
        {
            for (address, &lane) in addresses.into_iter().zip(&*tile.lanes) {
                address.into_iter().for_each(|at| tensor.elements[at] = lane);
            }
        }
    }
}
