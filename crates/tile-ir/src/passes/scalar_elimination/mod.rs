//! Leaves only whole-tile ops: broadcasts become explicit, and the body of a `map` is run for all
//! its lanes at once.
//!
//! A value that differs from lane to lane gets the map's axes in front of its own, so a scalar in a
//! map over `[4, 8]` becomes a tile of that shape. One that does not differ keeps its shape.

mod combiners;
mod control;
mod indexed;
mod levels;
mod refusals;

use super::rewrite::{Pass, Rewriter, Values};
use crate::{
    CompareOp, Diagnostics, Kernel, Lanes, Op, OpKind, Permutation, Shape, Value, ValueMap,
};

/// Takes a kernel from [`Stage::Traced`](crate::Stage::Traced) to [`Stage::Tiled`](crate::Stage::Tiled).
pub fn eliminate_scalars(kernel: &Kernel) -> Result<Kernel, Diagnostics> {
    let mut pass = Tiling {
        rewriter: Rewriter::new(kernel),
        levels: levels::levels(kernel),
        lanes: vec![Shape::SCALAR],
        witness: None,
        active: None,
    };
    let mut mistakes = Vec::new();
    pass.check(Kernel::BODY, None, &mut mistakes);
    if !mistakes.is_empty() {
        return Err(kernel.report(mistakes));
    }
    pass.run();
    Ok(pass.rewriter.new.finish())
}

/// A new value whose first axes are those of the maps up to `level`.
#[derive(Clone, Copy)]
struct Spread {
    value: Value,
    level: usize,
}

struct Tiling<'k> {
    rewriter: Rewriter<'k>,
    levels: ValueMap<usize>,
    /// The axes in front of a value of each level.
    lanes: Vec<Shape>,
    /// A `bool` that matters only for carrying the padding of every operand of the open maps.
    witness: Option<Spread>,
    /// The lanes that are running, unless all are.
    active: Option<Spread>,
}

impl<'k> Pass<'k> for Tiling<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        match op.kind {
            OpKind::Map => self.map(op),
            OpKind::If => self.branch(op),
            OpKind::For | OpKind::Loop => self.repeat(op),
            OpKind::Exit => self.exit(op),
            OpKind::Scan(..) | OpKind::Fold(_) => self.scan(op),
            OpKind::Sort(axis) => {
                let (keys, front) = self.tiles(&op.operands, op.results[0]);
                let sorted = self.rewriter.results(OpKind::Sort(front + axis), &keys, &[]);
                self.rewriter.bind(&op.results, &sorted);
            }
            kind if kind.is_indexed_access() => self.access(op),
            OpKind::Store(_) => self.keep(op),
            _ => {
                let result = self.whole_tile(op);
                self.rewriter.bind(&op.results, &[result]);
            }
        }
    }
}

impl<'k> Tiling<'k> {
    /// The shape that the operands of `op` broadcast to.
    fn common_shape(&self, op: &Op) -> Shape {
        let shapes = op.operands.iter().map(|&operand| self.rewriter.old.shape(operand));
        shapes.fold(Shape::SCALAR, |x, y| x.broadcast(y).expect("the operands broadcast"))
    }

    fn whole_tile(&mut self, op: &Op) -> Value {
        let (own, level) = (self.rewriter.old.shape(op.result()), self.levels[op.result()]);
        let (shape, front) = (self.spread_shape(level, own), self.lanes[level].rank());
        let mut operands = self.rewriter.images(&op.operands);
        let kind = match op.kind {
            OpKind::Broadcast(_) => return self.operand(op.operands[0], level, own),
            kind if kind.is_elementwise() || matches!(kind, OpKind::Fill | OpKind::Step(_)) => {
                operands = op.operands.iter().map(|&x| self.operand(x, level, own)).collect();
                kind
            }
            OpKind::Take => return self.take(op),
            OpKind::Mma(_) => {
                operands = self.tiles(&op.operands, op.result()).0;
                op.kind
            }
            OpKind::Reshape(_) => OpKind::Reshape(shape),
            OpKind::Slice(lanes) => OpKind::Slice(Lanes { axis: front + lanes.axis, ..lanes }),
            OpKind::Reduce(reduce, axis) => OpKind::Reduce(reduce, front + axis),
            OpKind::Permute(order) => {
                let order: Vec<_> =
                    (0..front).chain(order.iter().map(|axis| front + axis)).collect();
                OpKind::Permute(Permutation::new(&order).expect("each axis is named once"))
            }
            OpKind::LanesBelow(lanes) if level > 0 => {
                let iota = self.rewriter.new.value(OpKind::Iota(lanes), &[]);
                let iota = self.rewriter.new.broadcast(iota, shape);
                let count = self.condition(op.operands[0]);
                operands = Values::from_slice(&[iota, self.raise(count, level, own)]);
                OpKind::Compare(CompareOp::Lt)
            }
            kind => kind,
        };
        self.rewriter.new.value(kind, &operands)
    }

    /// The images of `values` at the level of `result`, and how many axes that puts in front.
    fn tiles(&mut self, values: &[Value], result: Value) -> (Values, usize) {
        let (old, level) = (self.rewriter.old, self.levels[result]);
        let tiles = values.iter().map(|&x| self.operand(x, level, old.shape(x))).collect();
        (tiles, self.lanes[level].rank())
    }

    /// The number of open maps.
    fn level(&self) -> usize {
        self.lanes.len() - 1
    }

    fn spread_shape(&self, level: usize, own: Shape) -> Shape {
        if level == 0 {
            return own;
        }
        Shape::new(&[&*self.lanes[level], &*own].concat()).expect("`check` refuses larger tiles")
    }

    fn image(&self, old: Value) -> Spread {
        Spread { value: self.rewriter.image(old), level: self.levels[old] }
    }

    /// The image of `old`, raised to `level` and broadcast to `own` in each lane.
    fn operand(&mut self, old: Value, level: usize, own: Shape) -> Value {
        self.raise(self.image(old), level, own)
    }

    fn raise(
        &mut self,
        Spread { mut value, level: from }: Spread,
        level: usize,
        own: Shape,
    ) -> Value {
        let (has, shape) = (self.rewriter.shape(value), self.spread_shape(level, own));
        if from > 0 && has != shape && !has.is_empty() {
            value = self.with_axes_at(value, self.lanes[from].rank(), shape.rank() - has.rank());
        }
        self.rewriter.new.broadcast(value, shape)
    }

    /// `value` with `count` axes of extent 1 before its axis `at`.
    fn with_axes_at(&mut self, value: Value, at: usize, count: usize) -> Value {
        let has = self.rewriter.shape(value);
        let (front, back) = has.split_at(at);
        let shape = Shape::new(&[front, &vec![1; count], back].concat());
        let reshaped = self.rewriter.reshape(value, shape.expect("it has no new lanes"));
        if count == 0 || front.iter().any(|&extent| extent > 1) {
            return reshaped;
        }
        // A reshape takes leading axes of extent 1 to be the new ones, and moves padding to match.
        let order = (count..count + at).chain(0..count).chain(count + at..count + has.rank());
        let order = Permutation::new(&Vec::from_iter(order)).expect("each axis is named once");
        self.rewriter.new.value(OpKind::Permute(order), &[reshaped])
    }
}
