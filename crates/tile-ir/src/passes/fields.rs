//! Moves the fields of a compound element together.
//!
//! Each field is a tensor of its own, so a complex tile is two loads that each use half of every
//! sector. As one load of the first field with a last axis of two, it is a vector.

use super::rewrite::{Pass, Rewriter, Values};
use crate::{
    CompareOp, Dtype, Effect, Kernel, Lanes, Lowered, MAX_RANK, Op, OpKind, ParamId, RegionId,
    Scalar, Shape, Value, Window,
};

/// A parameter's place among the fields of one element.
#[derive(Clone, Copy)]
struct Field {
    first: ParamId,
    index: usize,
    count: usize,
}

/// Joins the loads and stores of each two or four fields that lie side by side. It gives `None` if
/// there are none, or if the kernel has an `mma`, whose operands are better fetched one by one.
pub fn join_fields(kernel: &Lowered) -> Option<Lowered> {
    let mut fields = find_fields(kernel);
    fields.iter().flatten().next()?;
    // Until their strides have one name, the fields' windows differ.
    let merged = super::merge_common(&rewritten(kernel, &fields, false));
    keep_joinable(&merged, Kernel::BODY, &mut fields);
    fields.iter().flatten().next()?;
    let joined = super::merge_common(&rewritten(&merged, &fields, true));
    Some(Lowered::new(super::remove_dead(&joined)).expect("joining keeps a kernel valid"))
}

fn find_fields(kernel: &Kernel) -> Vec<Option<Field>> {
    let params: Vec<_> = kernel.params().map(|(id, _)| id).collect();
    let elements = params.chunk_by(|before, own| {
        let alike = (kernel[*before].dtype, kernel[*before].kind)
            == (kernel[*own].dtype, kernel[*own].kind);
        alike && kernel.facts.tensors[own.index()].is_next_field
    });
    let of_element = |element: &[ParamId]| {
        let (first, count) = (element[0], element.len());
        (0..count).map(move |index| matches!(count, 2 | 4).then_some(Field { first, index, count }))
    };
    elements.flat_map(of_element).collect()
}

/// Forgets the fields of each element that has an access which cannot be joined. Barriers go by
/// parameter, so those of a writable tensor must all name the same one.
fn keep_joinable(kernel: &Kernel, region: RegionId, fields: &mut [Option<Field>]) {
    let effects: Vec<_> = kernel
        .ops(region)
        .filter(|op| op.kind.effect() != Effect::Pure || !op.regions.is_empty())
        .collect();
    for (at, op) in effects.iter().enumerate() {
        op.regions.iter().for_each(|&inner| keep_joinable(kernel, inner, fields));
        let (OpKind::Load(tensor, _)
        | OpKind::Store(tensor)
        | OpKind::Gather(tensor)
        | OpKind::Scatter(tensor)
        | OpKind::Atomic(tensor, ..)) = op.kind
        else {
            continue;
        };
        let Some(Field { first, index, count }) = fields[tensor.index()] else { continue };
        let is_sibling = |place: usize| {
            let other = (at + place).checked_sub(index).and_then(|at| effects.get(at));
            other.is_some_and(|other| {
                matches!(other.kind, OpKind::Store(own) if own.index() == first.index() + place)
                    && other.operands.split_last().map(|it| it.1)
                        == op.operands.split_last().map(|it| it.1)
                    && other.operands.last().map(|&tile| kernel.shape(tile))
                        == op.operands.last().map(|&tile| kernel.shape(tile))
            })
        };
        let has_room = || Window::of(&op.operands).origins.len() < MAX_RANK;
        let can_join = match op.kind {
            OpKind::Load(..) => has_room(),
            OpKind::Store(_) => has_room() && (0..count).all(is_sibling),
            _ => !kernel[tensor].is_writable(),
        };
        if !can_join {
            fields[first.index()..][..count].fill(None);
        }
    }
    if kernel.ops(region).any(|op| matches!(op.kind, OpKind::Mma(_))) {
        fields.fill(None);
    }
}

fn rewritten(kernel: &Kernel, fields: &[Option<Field>], joins: bool) -> Kernel {
    let mut pass =
        Joining { rewriter: Rewriter::new(kernel), fields, joins, stored: Values::new() };
    pass.run();
    pass.rewriter.new.finish()
}

struct Joining<'k> {
    rewriter: Rewriter<'k>,
    fields: &'k [Option<Field>],
    /// If not, it only names strides by the first field.
    joins: bool,
    /// The tiles of the stores that wait for their last field.
    stored: Values,
}

impl<'k> Pass<'k> for Joining<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        let field = |tensor: ParamId| self.fields[tensor.index()];
        let result = match op.kind {
            OpKind::Stride(tensor, axis) if let Some(field) = field(tensor) => {
                self.rewriter.new.value(OpKind::Stride(field.first, axis), &[])
            }
            OpKind::Load(tensor, shape)
                if self.joins
                    && let Some(field) = field(tensor) =>
            {
                self.load(op, field, shape)
            }
            OpKind::Store(tensor)
                if self.joins
                    && let Some(field) = field(tensor) =>
            {
                return self.store(op, field);
            }
            _ => return self.keep(op),
        };
        self.rewriter.bind(&op.results, &[result]);
    }
}

fn with_last(shape: Shape, extent: usize) -> Shape {
    Shape::new(&[&shape[..], &[extent]].concat()).expect("the tile has room for an axis")
}

impl Joining<'_> {
    fn load(&mut self, op: &Op, Field { first, index, count }: Field, shape: Shape) -> Value {
        let (window, new) = (self.window(op, count), &mut self.rewriter.new);
        let all = new.value(OpKind::Load(first, with_last(shape, count)), &window);
        let own = Lanes { axis: shape.rank(), start: index as i32, len: 1, reversed: false };
        let own = new.value(OpKind::Slice(own), &[all]);
        new.value(OpKind::Reshape(shape), &[own])
    }

    fn store(&mut self, op: &Op, Field { first, count, .. }: Field) {
        self.stored.push(self.rewriter.image(*op.operands.last().expect("a store has a tile")));
        if self.stored.len() < count {
            return;
        }
        let (mut operands, own) = (self.window(op, count), self.rewriter.shape(self.stored[0]));
        let (shape, new) = (with_last(own, count), &mut self.rewriter.new);
        let lanes = new.value(OpKind::Iota(count), &[]);
        let lanes = new.broadcast(lanes, shape);
        let mut all = None;
        for (index, tile) in std::mem::take(&mut self.stored).into_iter().enumerate() {
            let (column, place) =
                (new.value(OpKind::Reshape(with_last(own, 1)), &[tile]), new.index(index as u64));
            let [spread, place] = [column, place].map(|value| new.broadcast(value, shape));
            let is_own = new.value(OpKind::Compare(CompareOp::Eq), &[lanes, place]);
            all = Some(
                all.map_or(spread, |others| new.value(OpKind::Select, &[is_own, spread, others])),
            );
        }
        operands.extend(all);
        new.op(OpKind::Store(first), &operands, &[]);
    }

    /// The window of `op`, with a last axis of `count` neighbours.
    fn window(&mut self, op: &Op, count: usize) -> Vec<Value> {
        let operands = self.rewriter.images(&op.operands);
        let (Window { offset, origins, extents, strides }, new) =
            (Window::of(&operands), &mut self.rewriter.new);
        let (zero, count, one) =
            (new.index(0), new.index(count as u64), new.constant(Scalar::from_int(Dtype::I64, 1)));
        [&[offset], origins, &[zero], extents, &[count], strides, &[one]].concat()
    }
}
