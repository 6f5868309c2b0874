//! Loops over tiles that are too large for registers.
//!
//! A store, a scatter, an atomic update or a reduction of a large tile becomes a loop that makes the tile a chunk at a time, by
//! running the ops that lead to it again, back to their loads. A softmax of a long row becomes three
//! loops that each read the row. What cannot be made in chunks is left as it is.

mod plan;

use rustc_hash::FxHashMap;

use self::plan::{Cuts, Piece, Plan, operand_cuts, piece_shape};
use super::rewrite::{Pass, Rewriter, Values};
use super::versions::Versions;
use crate::{
    BinaryOp, Dtype, Kernel, Lowered, MAX_RANK, Op, OpKind, ReduceOp, Shape, Type, Value, ValueMap,
    Window,
};

/// Rewrites the writes and reductions of tiles with more than `max_elements` as loops over chunks.
///
/// Large values remain where they reach an `mma`, a loop variable or an op that moves lanes along an
/// axis, or where reading them again could see a later write. So does an atomic update that orders
/// memory, or whose old values are used.
pub fn split_large_tiles(kernel: &Lowered, max_elements: usize) -> Lowered {
    let max_elements = max_elements.max(1);
    if kernel.values.iter().all(|(ty, _)| ty.shape.elements() <= max_elements) {
        return kernel.clone();
    }
    let mut used = kernel.value_map(false);
    kernel.walk(Kernel::BODY, &mut |op| {
        let yields = op.regions.iter().flat_map(|&region| &kernel[region].yields);
        yields.chain(&op.operands).for_each(|&value| used[value] = true);
    });
    let mut pass = Splitting {
        used,
        rewriter: Rewriter::new(kernel),
        max_elements,
        versions: Versions::new(kernel),
        read_at: kernel.value_map(0),
    };
    pass.run();
    let split = super::remove_dead(&pass.rewriter.new.finish());
    Lowered::new(super::optimise(split)).expect("splitting keeps a kernel valid")
}

struct Splitting<'k> {
    rewriter: Rewriter<'k>,
    max_elements: usize,
    versions: Versions,
    /// The version of its tensor that each load or gather saw.
    read_at: ValueMap<usize>,
    used: ValueMap<bool>,
}

/// The first lane of the present chunk, along each axis of the root tile that is cut.
type Starts = [Option<Value>; MAX_RANK];

impl<'k> Pass<'k> for Splitting<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let plan = self.plan(op);
        self.versions.enter(self.rewriter.old, op);
        match (op.kind, plan) {
            (OpKind::Reduce(reduce, axis), Some(plan)) => self.reduce(op, reduce, axis, &plan),
            (_, Some(plan)) => self.write(op, &plan, 0, [None; MAX_RANK]),
            (OpKind::Load(tensor, _) | OpKind::Gather(tensor), _) => {
                self.read_at[op.result()] = self.versions.of(tensor);
                self.keep(op);
            }
            _ => self.keep(op),
        }
    }
}

impl Splitting<'_> {
    /// Writes every chunk, with a loop for each axis from `axis` on that is cut.
    fn write(&mut self, op: &Op, plan: &Plan, axis: usize, mut starts: Starts) {
        let shape = self.rewriter.old.shape(op.operands[op.operands.len() - 1]);
        let Some(axis) = (axis..shape.rank()).find(|&axis| plan.chunk[axis] < shape[axis]) else {
            let mut operands = self.chunks(plan, starts);
            if op.kind.is_indexed_access() {
                operands[0] = self.within_tile(operands[0], shape, starts);
            } else {
                operands.insert_many(0, self.window(op, shape, starts));
            }
            self.rewriter.new.op(op.kind, &operands, &[]);
            return;
        };
        self.for_each_chunk(shape[axis], plan.chunk[axis], &[], |pass, start, _| {
            starts[axis] = Some(start);
            pass.write(op, plan, axis + 1, starts);
            Values::new()
        });
    }

    /// Combines the chunks lane by lane, so that lanes meet only once, after the loop.
    fn reduce(&mut self, op: &Op, reduce: ReduceOp, axis: usize, plan: &Plan) {
        let Type { dtype, shape } = self.rewriter.old.type_of(op.operands[0]);
        let (extent, length) = (shape[axis], plan.chunk[axis]);
        let initial = self.rewriter.splat(reduce.identity(dtype), plan.chunk);
        let partial = self.for_each_chunk(extent, length, &[initial], |pass, start, carried| {
            let mut chunk =
                pass.chunks(plan, std::array::from_fn(|cut| (cut == axis).then_some(start)))[0];
            if !extent.is_multiple_of(length) {
                let mask = pass.lanes_left(extent, start, plan.chunk, axis);
                let identity = pass.rewriter.splat(reduce.identity(dtype), plan.chunk);
                chunk = pass.rewriter.new.value(OpKind::Select, &[mask, chunk, identity]);
            }
            Values::from_slice(&[pass.rewriter.new.binary(reduce.combiner(), carried[0], chunk)])
        });
        let result = self.rewriter.new.value(op.kind, &partial);
        self.rewriter.bind(&op.results, &[result]);
    }

    /// The mask of a chunk's lanes along `axis` that lie within the `extent` of the whole tile.
    fn lanes_left(&mut self, extent: usize, start: Value, chunk: Shape, axis: usize) -> Value {
        let extent = self.rewriter.new.index(extent as u64);
        let left = self.rewriter.new.binary(BinaryOp::SaturatingSub, extent, start);
        let lanes = self.rewriter.new.value(OpKind::LanesBelow(chunk[axis]), &[left]);
        let thin = self.rewriter.reshape(lanes, chunk.keeping(|other| other == axis));
        self.rewriter.new.broadcast(thin, chunk)
    }

    /// A chunk of the mask of an indexed access, but false past the end of the `whole` tile.
    fn within_tile(&mut self, mut mask: Value, whole: Shape, starts: Starts) -> Value {
        let chunk = self.rewriter.shape(mask);
        for axis in (0..whole.rank()).filter(|&axis| !whole[axis].is_multiple_of(chunk[axis])) {
            let start = starts[axis].expect("only an axis that is cut can be ragged");
            let left = self.lanes_left(whole[axis], start, chunk, axis);
            mask = self.rewriter.new.binary(BinaryOp::And, mask, left);
        }
        mask
    }

    /// Adds a loop whose `body` is given the first lane of a chunk, and the carried values.
    fn for_each_chunk(
        &mut self,
        extent: usize,
        length: usize,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Values,
    ) -> Values {
        let new = &mut self.rewriter.new;
        let [first, count, length] =
            [0, extent.div_ceil(length), length].map(|n| new.index(n as u64));
        let operands = [&[first, count], initial].concat();
        let types: Vec<_> = operands[1..].iter().map(|&x| new.kernel().type_of(x)).collect();
        let params = new.open_region(&types);
        let start = new.binary(BinaryOp::Mul, params[0], length);
        let yields = body(self, start, &params[1..]);
        let region = self.rewriter.new.close_region(&yields);
        self.rewriter.results(OpKind::For, &operands, &[region])
    }

    /// Makes one chunk of each root tile.
    fn chunks(&mut self, plan: &Plan, starts: Starts) -> Values {
        let (old, root_span) = (self.rewriter.old, self.rewriter.new.span);
        let mut made = FxHashMap::<Piece, Value>::default();
        for &(value, cuts) in &plan.cone {
            let op = old.producer(value).expect("a cone is made of ops");
            let operands = op.operands.iter().map(|&x| {
                let piece = (x, operand_cuts(op.kind, old.shape(x), cuts));
                made.get(&piece).copied().unwrap_or_else(|| self.rewriter.image(x))
            });
            let operands: Values = operands.collect();
            self.rewriter.new.span = op.span;
            made.insert((value, cuts), self.piece(op, &operands, cuts, plan.chunk, starts));
        }
        self.rewriter.new.span = root_span;
        plan.roots.iter().map(|root| made[root]).collect()
    }

    fn piece(
        &mut self,
        op: &Op,
        operands: &[Value],
        cuts: Cuts,
        chunk: Shape,
        starts: Starts,
    ) -> Value {
        let whole = self.rewriter.old.shape(op.result());
        let shape = piece_shape(whole, cuts, chunk);
        let starts = cuts.map(|cut| starts[usize::from(cut?)]);
        let new = &mut self.rewriter.new;
        match (op.kind, starts[0]) {
            (OpKind::Load(tensor, _), _) => {
                let window = self.window(op, whole, starts);
                self.rewriter.new.value(OpKind::Load(tensor, shape), &window)
            }
            (OpKind::Gather(_), _) => {
                let mask = self.within_tile(operands[0], whole, starts);
                self.rewriter.new.value(op.kind, &[mask, operands[1]])
            }
            (OpKind::Iota(_), Some(start)) => {
                let (lanes, start) =
                    (new.value(OpKind::Iota(shape[0]), &[]), new.broadcast(start, shape));
                new.binary(BinaryOp::Add, lanes, start)
            }
            (OpKind::LanesBelow(_), Some(start)) => {
                let left = new.binary(BinaryOp::SaturatingSub, operands[0], start);
                new.value(OpKind::LanesBelow(shape[0]), &[left])
            }
            (OpKind::Broadcast(_), _) => new.broadcast(operands[0], shape),
            (OpKind::Reshape(_), _) => new.value(OpKind::Reshape(shape), operands),
            (kind, _) => new.value(kind, operands),
        }
    }

    /// The window of a chunk of the tile that `access` moves.
    ///
    /// Along a cut axis the view becomes the tile itself. So the last chunk stops where the tile
    /// does, and no origin can wrap.
    fn window(&mut self, access: &Op, whole: Shape, starts: Starts) -> Vec<Value> {
        let operands = self.rewriter.images(&access.operands);
        let Window { mut offset, origins, extents, strides } = Window::of(&operands);
        let (mut origins, mut extents) = (origins.to_vec(), extents.to_vec());
        let new = &mut self.rewriter.new;
        for (axis, start) in
            starts.iter().enumerate().filter_map(|(axis, start)| Some((axis, (*start)?)))
        {
            let origin = std::mem::replace(&mut origins[axis], start);
            let index = new.value(OpKind::Cast(Dtype::I64), &[origin]);
            let step = new.binary(BinaryOp::Mul, index, strides[axis]);
            offset = new.binary(BinaryOp::Add, offset, step);
            let left = new.binary(BinaryOp::SaturatingSub, extents[axis], origin);
            let lanes = new.index(whole[axis] as u64);
            extents[axis] = new.binary(BinaryOp::Min, left, lanes);
        }
        Window { offset, origins: &origins, extents: &extents, strides }.operands()
    }
}
