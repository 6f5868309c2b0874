//! Leaves only whole-tile ops: broadcasts become explicit, and the body of a `map` is run for all
//! its lanes at once.
//!
//! A value that differs from lane to lane gets the map's axes in front of its own, so a scalar in a
//! map over `[4, 8]` becomes a tile of that shape. One that does not differ keeps its shape.

mod control;
mod levels;

use super::rewrite::{Pass, Rewriter, Values};
use crate::{
    CompareOp, Diagnostic, Diagnostics, Effect, Kernel, Mistake, Op, OpKind, Permutation, Shape,
    Span, Value, ValueMap,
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
            OpKind::For => self.counted_loop(op),
            OpKind::Store(_) => self.keep(op),
            _ => {
                let result = self.whole_tile(op);
                self.rewriter.bind(&op.results, &[result]);
            }
        }
    }
}

impl<'k> Tiling<'k> {
    /// Finds the ops that cannot be run for all lanes at once. `map` is the innermost one.
    fn check(
        &mut self,
        region: crate::RegionId,
        map: Option<Span>,
        mistakes: &mut Vec<Diagnostic>,
    ) {
        let old = self.rewriter.old;
        for op in old.ops(region) {
            let found = mistakes.len();
            mistakes.extend(map.and_then(|map| self.refusal(op, map)));
            if op.kind != OpKind::Map {
                op.regions.iter().for_each(|&inner| self.check(inner, map, mistakes));
            } else if mistakes.len() == found {
                self.lanes.push(self.spread_shape(self.level(), self.map_shape(op)));
                self.check(op.regions[0], Some(op.span), mistakes);
                self.lanes.pop();
            }
        }
    }

    fn refusal(&self, op: &Op, map: Span) -> Option<Diagnostic> {
        let varies = op.results.iter().any(|&result| self.levels[result] > 0);
        let memory = matches!(op.kind.effect(), Effect::Reads(_) | Effect::Writes(_));
        if memory || (matches!(op.kind, OpKind::Mma(_)) && varies) {
            let message = format!("`{}` cannot be used inside `map`", op.kind.name());
            let mistake = Diagnostic::new(Mistake::Misplaced, op.span, message);
            let help = "do it on whole tiles, before or after the `map`";
            return Some(mistake.related(map, "this runs once for each lane").help(help));
        }
        let results = op.results.iter().filter(|_| varies);
        let shapes = results.map(|&result| self.rewriter.old.shape(result));
        let mut shapes = shapes.chain((op.kind == OpKind::Map).then(|| self.map_shape(op)));
        let lanes = self.lanes[self.level()];
        let error = shapes.find_map(|own| Shape::new(&[&*lanes, &*own].concat()).err())?;
        let label = format!("each of these {lanes} lanes has a tile of its own");
        Some(Diagnostic::bad_shape(op.span, &error).related(map, label))
    }

    fn map_shape(&self, op: &Op) -> Shape {
        let shapes = op.operands.iter().map(|&operand| self.rewriter.old.shape(operand));
        shapes.fold(Shape::SCALAR, |x, y| x.broadcast(y).expect("a map's operands broadcast"))
    }

    fn whole_tile(&mut self, op: &Op) -> Value {
        let (own, level) = (self.rewriter.old.shape(op.result()), self.levels[op.result()]);
        let (shape, front) = (self.spread_shape(level, own), self.lanes[level].rank());
        let mut operands = self.rewriter.images(&op.operands);
        let kind = match op.kind {
            OpKind::Broadcast(_) => return self.operand(op.operands[0], level, own),
            kind if kind.is_elementwise() || kind == OpKind::Fill => {
                operands = op.operands.iter().map(|&x| self.operand(x, level, own)).collect();
                kind
            }
            OpKind::Reshape(_) => OpKind::Reshape(shape),
            OpKind::Reduce(reduce, axis) => OpKind::Reduce(reduce, front + axis),
            OpKind::Permute(order) => {
                let order: Vec<_> =
                    (0..front).chain(order.iter().map(|axis| front + axis)).collect();
                OpKind::Permute(Permutation::new(&order).expect("each axis is named once"))
            }
            OpKind::LanesBelow(lanes) if level > 0 => {
                let iota = self.rewriter.new.value(OpKind::Iota(lanes), &[]);
                let iota = self.rewriter.new.broadcast(iota, shape);
                operands = Values::from_slice(&[iota, self.operand(op.operands[0], level, own)]);
                OpKind::Compare(CompareOp::Lt)
            }
            kind => kind,
        };
        self.rewriter.new.value(kind, &operands)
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
            let (front, back) = has.split_at(self.lanes[from].rank());
            let extents = [front, &vec![1; shape.rank() - has.rank()], back].concat();
            value =
                self.rewriter.reshape(value, Shape::new(&extents).expect("it has no new lanes"));
        }
        self.rewriter.new.broadcast(value, shape)
    }
}
