//! Chooses how to cut a large tile, and finds the ops that must be run again for each chunk.

use rustc_hash::FxHashSet;

use super::Splitting;
use crate::{Effect, MAX_RANK, Op, OpKind, Ordering, Shape, Value, Window};

/// For each axis of a value, the axis of the root tile whose chunks it follows, if any.
pub(super) type Cuts = [Option<u8>; MAX_RANK];

const UNCUT: Cuts = [None; MAX_RANK];

/// A value, of which one chunk is wanted.
pub(super) type Piece = (Value, Cuts);

/// A way to make the tiles that a write or a reduction takes.
pub(super) struct Plan {
    /// The shape of a chunk of those tiles.
    pub chunk: Shape,
    /// What goes into a chunk, in an order to make it in.
    pub cone: Vec<Piece>,
    /// The chunks themselves.
    pub roots: Vec<Piece>,
}

/// The shape of one chunk of a value of this shape.
pub(super) fn piece_shape(shape: Shape, cuts: Cuts, chunk: Shape) -> Shape {
    let cut =
        cuts.iter().enumerate().filter_map(|(axis, root)| Some((axis, usize::from((*root)?))));
    cut.fold(shape, |shape, (axis, root)| shape.with_extent(axis, chunk[root]))
}

/// The cuts on an operand of shape `from`, given those on the result of an op of this kind.
pub(super) fn operand_cuts(kind: OpKind, from: Shape, cuts: Cuts) -> Cuts {
    let mut moved = UNCUT;
    match kind {
        OpKind::Permute(order) => order.iter().zip(cuts).for_each(|(axis, cut)| moved[axis] = cut),
        OpKind::Reshape(to) => {
            from.long_axes().zip(to.long_axes()).for_each(|(old, new)| moved[old] = cuts[new])
        }
        _ => from.long_axes().for_each(|axis| moved[axis] = cuts[axis]),
    }
    moved
}

impl Splitting<'_> {
    /// A plan for the tiles among the operands of `root`, if there is one.
    pub(super) fn plan(&self, root: &Op) -> Option<Plan> {
        let shape = self.rewriter.old.shape(*root.operands.last()?);
        match root.kind {
            _ if shape.elements() <= self.max_elements => None,
            OpKind::Reduce(_, axis) => {
                let small = shape.elements() / shape[axis] <= self.max_elements;
                small.then(|| self.plan_along(root, shape, axis))?
            }
            OpKind::Atomic(..) if self.used[root.result()] => None,
            // The outermost axis comes first, to keep rows whole.
            OpKind::Store(_) | OpKind::Scatter(_) | OpKind::Atomic(_, _, Ordering::Relaxed) => {
                shape
                    .long_axes()
                    .find_map(|axis| self.plan_along(root, shape, axis))
                    .or_else(|| self.plan_for(root, shape, self.innermost_chunk(shape)))
            }
            _ => None,
        }
    }

    /// Cuts one axis, into the longest chunks that keep every value small.
    fn plan_along(&self, root: &Op, shape: Shape, axis: usize) -> Option<Plan> {
        let thinnest = self.plan_for(root, shape, shape.with_extent(axis, 1))?;
        let length = 1 << (self.max_elements / self.widest(&thinnest)).ilog2();
        Some(Plan { chunk: shape.with_extent(axis, length), ..thinnest })
    }

    /// The chunk that has as much of the last axes as fits.
    fn innermost_chunk(&self, shape: Shape) -> Shape {
        let mut room = self.max_elements;
        (0..shape.rank()).rfold(shape, |chunk, axis| {
            let length = if shape[axis] <= room { shape[axis] } else { 1 << room.ilog2() };
            room /= length;
            chunk.with_extent(axis, length)
        })
    }

    fn widest(&self, plan: &Plan) -> usize {
        let shape =
            |&(value, cuts): &Piece| piece_shape(self.rewriter.old.shape(value), cuts, plan.chunk);
        plan.cone.iter().map(|piece| shape(piece).elements()).max().unwrap_or(1)
    }

    fn plan_for(&self, root: &Op, shape: Shape, chunk: Shape) -> Option<Plan> {
        let old = self.rewriter.old;
        let mut whole = UNCUT;
        shape
            .long_axes()
            .filter(|&axis| chunk[axis] < shape[axis])
            .for_each(|axis| whole[axis] = Some(axis as u8));
        let tiles = root.operands.iter().filter(|&&x| !old.shape(x).is_empty());
        let roots: Vec<_> = tiles.map(|&x| (x, whole)).collect();
        let (mut cone, mut pending) = (FxHashSet::default(), roots.clone());
        while let Some((value, cuts)) = pending.pop() {
            if cuts == UNCUT {
                (old.shape(value).elements() <= self.max_elements).then_some(())?;
            } else if cone.insert((value, cuts)) {
                let op =
                    old.producer(value).filter(|op| self.can_repeat(op, root, cuts == whole))?;
                pending.extend(
                    op.operands.iter().map(|&x| (x, operand_cuts(op.kind, old.shape(x), cuts))),
                );
            }
        }
        // Values are numbered after those that they are made from.
        let mut cone: Vec<_> = cone.into_iter().collect();
        cone.sort_unstable();
        Some(Plan { chunk, cone, roots }).filter(|plan| self.widest(plan) <= self.max_elements)
    }

    /// Whether a chunk of the result of `op` can be made just before that chunk goes to `root`.
    fn can_repeat(&self, op: &Op, root: &Op, cut_as_root: bool) -> bool {
        let old = self.rewriter.old;
        match op.kind {
            OpKind::Load(tensor, _) | OpKind::Gather(tensor)
                if self.read_at[op.result()] != self.versions.of(tensor) =>
            {
                false
            }
            // In place, each chunk must read only what it alone will write.
            OpKind::Load(tensor, shape) if root.kind == OpKind::Store(tensor) => {
                let [read, written] = [op, root].map(|op| Window::of(&op.operands));
                cut_as_root
                    && root.operands.last().is_some_and(|&stored| old.shape(stored) == shape)
                    && read == Window { extents: read.extents, ..written }
            }
            OpKind::Load(tensor, _) | OpKind::Gather(tensor) => {
                root.kind.effect() != Effect::Writes(tensor)
            }
            OpKind::Reshape(to) => old.shape(op.operands[0]).differs_by_units(to),
            OpKind::Iota(_) | OpKind::LanesBelow(_) => true,
            OpKind::Broadcast(_) | OpKind::Permute(_) | OpKind::Reduce(..) => true,
            kind => kind.is_elementwise(),
        }
    }
}
