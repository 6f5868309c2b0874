//! Groups of ops that have a quicker way than one at a time. The last of each is replaced by an op
//! with fewer operands, which leaves the rest unused.

mod reductions;

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tile_ir::facts::IntFacts;
use tile_ir::{
    BinaryOp, Dtype, Kernel, Lanes, Op, OpKind, ParamId, ReduceOp, Scalar, Value, ValueMap,
};

use crate::analysis::forms::{Forms, Test, Tests, keeps_axes, source_axis};

/// How many ops deep a constant tile is worked out.
const DEEPEST: usize = 8;

pub enum Idiom {
    /// A gather or a scatter that moves a box, as a load or a store does.
    Window(Placement),
    /// A gather of part of a row for each of its operands' lanes, which are a mask and offsets.
    Rows(Placement),
    /// A store of such a gather from this tensor, whose operands follow the window's.
    StoredRows(ParamId, Placement),
    /// Its two operands, one after the other along this axis.
    Join(usize),
    /// Half of the product of a `u32` and a uniform `u64` that would fit one.
    Product { high: bool },
    /// A reduction along its axis and all after it, which a reshape had made one.
    MergedReduction,
    /// A minimum of lanes that each hold their own number or the identity. The first number ends it.
    Search,
    /// The numbers of its lanes, as `u32`. A table of them saves each launch from counting.
    NarrowIota,
}

pub struct Placement {
    /// Linear.
    pub offsets: Value,
    pub tests: Tests,
    /// A uniform value for the lanes that fail, if they are not to be zero.
    pub fill: Option<Value>,
}

/// Ops are told apart by their addresses.
pub struct Idioms(FxHashMap<*const Op, (Op, Idiom)>);

type Found = (OpKind, SmallVec<[Value; 4]>, Idiom);

impl Idioms {
    pub fn of(kernel: &Kernel, forms: &Forms, bounds: &ValueMap<IntFacts>) -> Idioms {
        let (finder, mut idioms) = (Finder { kernel, forms, bounds }, FxHashMap::default());
        kernel.walk(Kernel::BODY, &mut |op| {
            if let Some((kind, operands, idiom)) = finder.find(op) {
                idioms.insert(std::ptr::from_ref(op), (Op { kind, operands, ..op.clone() }, idiom));
            }
        });
        Idioms(idioms)
    }

    /// The idiom that ends at one of the kernel's own ops.
    pub fn at(&self, op: &Op) -> Option<&Idiom> {
        self.0.get(&std::ptr::from_ref(op)).map(|(_, idiom)| idiom)
    }

    pub fn replacement<'a>(&'a self, op: &'a Op) -> &'a Op {
        self.0.get(&std::ptr::from_ref(op)).map_or(op, |(replacement, _)| replacement)
    }
}

struct Finder<'a> {
    kernel: &'a Kernel,
    forms: &'a Forms,
    bounds: &'a ValueMap<IntFacts>,
}

impl Finder<'_> {
    fn find(&self, op: &Op) -> Option<Found> {
        if op.results.first().is_some_and(|&result| self.forms.is_uniform(result)) {
            return None;
        }
        match (op.kind, &op.operands[..]) {
            (OpKind::Gather(_), _) => self.gather(op, None),
            (OpKind::Select, &[mask, read, fill]) if self.forms.is_uniform(fill) => {
                let (gather, _) = self.movable_gather(read)?;
                (gather.operands[0] == mask).then(|| self.gather(gather, Some(fill)))?
            }
            (OpKind::Store(_), &[ref window @ .., value])
                if self.kernel.shape(value).rank() == 2 =>
            {
                // It is the gather, or a select of that and its fill.
                let last = self.kernel.producer(value)?;
                let (_, source) = self.movable_gather(if last.kind == OpKind::Select {
                    last.operands[1]
                } else {
                    value
                })?;
                let (_, rows, Idiom::Rows(placement)) = self.find(last)? else { return None };
                Some((
                    op.kind,
                    window.iter().copied().chain(rows).collect(),
                    Idiom::StoredRows(source, placement),
                ))
            }
            (OpKind::Select, &[mask, first, second]) => self.join(mask, first, second),
            (OpKind::Scatter(_), &[mask, offsets, values])
                if !self.kernel.shape(mask).is_empty() =>
            {
                Some((
                    op.kind,
                    smallvec![values],
                    Idiom::Window(self.placement(mask, offsets, None)?),
                ))
            }
            (OpKind::Cast(Dtype::U32), &[wide]) if self.is_modest_iota(wide) => {
                Some((op.kind, smallvec![], Idiom::NarrowIota))
            }
            (OpKind::Cast(Dtype::U32), &[wide]) if self.kernel.dtype(wide) == Dtype::U64 => {
                self.product(op, wide)
            }
            (OpKind::Reduce(ReduceOp::Min, axis), &[x]) if self.is_search(x, axis) => {
                Some((op.kind, smallvec![x], Idiom::Search))
            }
            (OpKind::Reduce(_, axis), &[merged]) => self.merged_reduction(op, merged, axis),
            _ => None,
        }
    }

    /// The gather that makes `value`, if it can be done later because nothing stores to its tensor.
    fn movable_gather(&self, value: Value) -> Option<(&Op, ParamId)> {
        let op = self.kernel.producer(value)?;
        let OpKind::Gather(tensor) = op.kind else { return None };
        (!self.kernel[tensor].is_writable()).then_some((op, tensor))
    }

    fn placement(&self, mask: Value, offsets: Value, fill: Option<Value>) -> Option<Placement> {
        let tests = self.forms.tests(mask)?;
        self.forms.is_linear(offsets).then_some(Placement { offsets, tests, fill })
    }

    fn gather(&self, op: &Op, fill: Option<Value>) -> Option<Found> {
        if let Some(placement) = self.placement(op.operands[0], op.operands[1], fill) {
            return Some((op.kind, smallvec![], Idiom::Window(placement)));
        }
        let (row_mask, mask) = self.by_row(BinaryOp::And, op.operands[0])?;
        let (row_offsets, offsets) = self.by_row(BinaryOp::Add, op.operands[1])?;
        let (placement, last) =
            (self.placement(mask, offsets, fill)?, self.kernel.shape(mask).rank() - 1);
        let is_along_rows = |test: &Test| match *test {
            Test::Uniform(_) => true,
            Test::Below { axis, .. } | Test::Inside { axis, .. } => axis == last,
        };
        let repeated = self.made_by(OpKind::Broadcast(self.kernel.shape(offsets)), offsets);
        let is_one_row = repeated.is_some_and(|[row]| {
            self.kernel.shape(row).elements() == self.kernel.shape(offsets)[last]
                && self.kernel.shape(row).last() > Some(&1)
        });
        (is_one_row && placement.tests.iter().all(is_along_rows))
            .then(|| (op.kind, smallvec![row_mask, row_offsets], Idiom::Rows(placement)))
    }

    /// If `value` joins a repeated column with something else, that column and the other.
    fn by_row(&self, join: BinaryOp, value: Value) -> Option<(Value, Value)> {
        let ([x, y], shape) =
            (self.made_by(OpKind::Binary(join), value)?, self.kernel.shape(value));
        [(x, y), (y, x)].into_iter().find_map(|(repeated, other)| {
            let [column] = self.made_by(OpKind::Broadcast(shape), repeated)?;
            (self.kernel.shape(column) == shape.with_extent(shape.rank() - 1, 1))
                .then_some((column, other))
        })
    }

    fn join(&self, mask: Value, first: Value, second: Value) -> Option<Found> {
        let (axis, limit) = match self.forms.tests(mask)?[..] {
            [Test::Below { axis, count }] => (axis, count),
            [Test::Inside { axis, index, step: 1, limit }]
                if self.at_lane(index, Some(axis), 0, DEEPEST)?.bits() == 0 =>
            {
                (axis, limit)
            }
            _ => return None,
        };
        let len = self.kernel.shape(mask)[axis];
        let split = usize::try_from(self.bounds[limit].value()?)
            .ok()
            .filter(|split| (1..len).contains(split))?;
        let parts =
            smallvec![self.part(first, axis, 0..split)?, self.part(second, axis, split..len)?];
        Some((
            OpKind::Slice(Lanes { axis, start: 0, len, reversed: false }),
            parts,
            Idiom::Join(axis),
        ))
    }

    /// The tile that `value` has in these lanes. One of a single lane is repeated, and not moved.
    fn part(&self, value: Value, axis: usize, lanes: Range<usize>) -> Option<Value> {
        let (op, shape) = (self.kernel.producer(value)?, self.kernel.shape(value));
        let placed =
            Lanes { axis, start: -(lanes.start as i32), len: shape[axis], reversed: false };
        let part = match (op.kind, &op.operands[..]) {
            (OpKind::Slice(own), &[part]) if own == placed => part,
            (OpKind::Broadcast(_), &[part]) => part,
            (OpKind::Select, &[mask, chosen, _]) if lanes.len() == 1 => {
                let chooses = self.at_lane(mask, Some(axis), lanes.start, DEEPEST)?.bits() != 0;
                self.made_by(OpKind::Broadcast(shape), chosen)
                    .filter(|_| chooses)
                    .map(|[part]| part)?
            }
            _ => return None,
        };
        (self.kernel.shape(part) == shape.with_extent(axis, lanes.len())).then_some(part)
    }

    /// The value of a constant tile at a lane of `axis`, if it depends on no other axis.
    fn at_lane(
        &self,
        value: Value,
        axis: Option<usize>,
        lane: usize,
        depth: usize,
    ) -> Option<Scalar> {
        let (op, depth) = (self.kernel.producer(value)?, depth.checked_sub(1)?);
        match op.kind {
            OpKind::Constant(scalar) => Some(scalar),
            OpKind::Iota(_) => axis.map(|_| Scalar::from_bits(Dtype::U64, lane as u64)),
            _ if keeps_axes(self.kernel, op) => self.at_lane(
                op.operands[0],
                axis.and_then(|axis| source_axis(self.kernel, op, axis)),
                lane,
                depth,
            ),
            kind if kind.is_elementwise() => {
                let operands = op.operands.iter().map(|&x| self.at_lane(x, axis, lane, depth));
                Scalar::evaluate(kind, &operands.collect::<Option<Vec<_>>>()?)
            }
            _ => None,
        }
    }

    fn product(&self, op: &Op, wide: Value) -> Option<Found> {
        let shifted = self.made_by(OpKind::Binary(BinaryOp::Shr), wide);
        let high = shifted.filter(|&[_, by]| self.bounds[by].value() == Some(32));
        let [x, y] =
            self.made_by(OpKind::Binary(BinaryOp::Mul), high.map_or(wide, |[product, _]| product))?;
        [(x, y), (y, x)].into_iter().find_map(|(widened, other)| {
            let [narrow] = self.made_by(OpKind::Cast(Dtype::U64), widened)?;
            let fits = self.kernel.dtype(narrow) == Dtype::U32
                && self.forms.is_uniform(other)
                && self.bounds[other].max() <= u32::MAX.into();
            fits.then(|| {
                (op.kind, smallvec![narrow, other], Idiom::Product { high: high.is_some() })
            })
        })
    }

    fn made_by<const N: usize>(&self, kind: OpKind, value: Value) -> Option<[Value; N]> {
        self.kernel.producer(value).filter(|op| op.kind == kind)?.operands[..].try_into().ok()
    }
}
