//! Slices, takes and sorts move lanes between threads, which is dear. Where the lanes are all
//! alike, or are computed from their own numbers, nothing has to move.

use super::Simplifier;
use crate::passes::rewrite::Values;
use crate::{BinaryOp, CompareOp, Dtype, Lanes, Op, OpKind, Scalar, Shape, Value};

impl Simplifier<'_> {
    pub(super) fn simpler_slice(&mut self, x: Value, lanes: Lanes) -> Option<Value> {
        let (from, axis) = (self.shape(x), lanes.axis);
        let (to, real) = (from.with_extent(axis, lanes.len), lanes.within(from[axis]));
        if real.is_empty() || self.is_zero(x) {
            return Some(self.zeros_like(x, to));
        }
        if from == to && real.len() == lanes.len && (!lanes.reversed || lanes.len == 1) {
            return Some(x);
        }
        if self.is_uniform(x, axis) {
            return Some(self.slice_of_uniform(x, lanes));
        }
        let op = self.kernel().producer(x)?;
        match (op.kind, op.operands.first().copied()) {
            (OpKind::Broadcast(_), Some(source)) => {
                let thin = self.make(OpKind::Slice(lanes), &[source]);
                Some(self.make(OpKind::Broadcast(to), &[thin]))
            }
            (OpKind::Reshape(_), Some(source)) if self.shape(source).differs_by_units(from) => {
                let mut pairs = from.long_axes().zip(self.shape(source).long_axes());
                let axis = pairs.find(|&(own, _)| own == axis)?.1;
                let sliced = self.simpler_slice(source, Lanes { axis, ..lanes })?;
                Some(self.make(OpKind::Reshape(to), &[sliced]))
            }
            (OpKind::Slice(first), Some(source)) => self.slice_of_slice(source, first, lanes),
            (OpKind::LanesBelow(_), Some(count)) if !lanes.reversed && lanes.start >= 0 => {
                let [extent, start] =
                    [from[0] as u64, lanes.start as u64].map(|n| self.rewriter.new.index(n));
                let count = self.binary(BinaryOp::Min, count, extent);
                let left = self.binary(BinaryOp::SaturatingSub, count, start);
                Some(self.make(OpKind::LanesBelow(lanes.len), &[left]))
            }
            (OpKind::Iota(_) | OpKind::LanesBelow(_), _) => {
                let sources = self.sources(lanes);
                Some(self.make(OpKind::Take, &[x, sources]))
            }
            _ => self.load_slice(x, lanes),
        }
    }

    /// Whether all the lanes of `x` along `axis` are one value.
    fn is_uniform(&self, x: Value, axis: usize) -> bool {
        self.shape(self.repeated(x).unwrap_or(x)).get(axis).is_none_or(|&extent| extent == 1)
    }

    fn slice_of_uniform(&mut self, x: Value, lanes: Lanes) -> Value {
        let from = self.shape(x);
        let to = from.with_extent(lanes.axis, lanes.len);
        let all = self.make(OpKind::Broadcast(to), &[self.repeated(x).unwrap_or(x)]);
        if lanes.within(from[lanes.axis]).len() == lanes.len {
            return all;
        }
        let sources = self.sources(lanes);
        let real = self.below(sources, from[lanes.axis]);
        let real = self.make(OpKind::Reshape(to.keeping(|axis| axis == lanes.axis)), &[real]);
        let real = self.make(OpKind::Broadcast(to), &[real]);
        self.zero_unless(real, all)
    }

    fn slice_of_slice(&mut self, source: Value, first: Lanes, second: Lanes) -> Option<Value> {
        // Lanes that the second makes up must not reach into `source`.
        let inside = first.axis == second.axis && second.within(first.len).len() == second.len;
        let start = first.source(usize::try_from(second.start).ok().filter(|_| inside)?);
        let both = Lanes {
            start: start.try_into().ok()?,
            reversed: first.reversed != second.reversed,
            ..second
        };
        Some(self.make(OpKind::Slice(both), &[source]))
    }

    /// The operand's lane for each lane of a slice. One before the first wraps to past the last.
    fn sources(&mut self, lanes: Lanes) -> Value {
        let numbers = self.make(OpKind::Iota(lanes.len), &[]);
        let start = Scalar::from_int(Dtype::U64, lanes.start.into());
        let start = self.rewriter.splat(start, self.shape(numbers));
        self.binary(if lanes.reversed { BinaryOp::Sub } else { BinaryOp::Add }, start, numbers)
    }

    pub(super) fn simpler_take(&mut self, x: Value, positions: Value) -> Option<Value> {
        let (count, to) = (self.shape(x).elements(), self.shape(positions));
        if let Some(thin) = self.repeated(positions) {
            let taken = self.make(OpKind::Take, &[x, thin]);
            return Some(self.make(OpKind::Broadcast(to), &[taken]));
        }
        if let Some((OpKind::Reshape(_), [source])) = self.made(x) {
            return Some(self.make(OpKind::Take, &[source, positions]));
        }
        let kind = self.kernel().producer(x).map(|op| op.kind);
        let source = self.repeated(x).unwrap_or(x);
        let taken = match (kind, self.constant(positions)) {
            (Some(OpKind::Table(table)), Some(at)) => {
                let table = &self.kernel()[table];
                let bits = usize::try_from(at.bits()).ok().and_then(|at| table.bits.get(at));
                let element = Scalar::from_bits(table.dtype, bits.copied().unwrap_or(0));
                return Some(self.rewriter.splat(element, to));
            }
            _ if self.shape(source).elements() == 1 => {
                let scalar = self.make(OpKind::Reshape(Shape::SCALAR), &[source]);
                self.make(OpKind::Broadcast(to), &[scalar])
            }
            (Some(OpKind::Iota(_)), _) => positions,
            (Some(OpKind::LanesBelow(lanes)), _) => {
                let [limit] = self.made_by(OpKind::LanesBelow(lanes), x)?;
                let limit = self.make(OpKind::Broadcast(to), &[limit]);
                self.make(OpKind::Compare(CompareOp::Lt), &[positions, limit])
            }
            _ => return self.take_as_slice(x, positions),
        };
        let real = self.below(positions, count);
        Some(self.zero_unless(real, taken))
    }

    /// A take at one constant position, or at `0..n`.
    fn take_as_slice(&mut self, x: Value, positions: Value) -> Option<Value> {
        let (count, to) = (self.shape(x).elements(), self.shape(positions));
        let flat = Shape::new(&[count]).expect("it has the elements of a tile");
        let numbers =
            self.made_by(OpKind::Reshape(to), positions).map_or(positions, |[inner]| inner);
        let start = match self.constant(positions) {
            Some(at) if to.elements() == 1 => at.bits().min(count as u64) as i32,
            _ => self.made_by(OpKind::Iota(to.elements()), numbers).map(|[]| 0)?,
        };
        let flat = self.make(OpKind::Reshape(flat), &[x]);
        let lanes = Lanes { axis: 0, start, len: to.elements(), reversed: false };
        let sliced = self.make(OpKind::Slice(lanes), &[flat]);
        Some(self.make(OpKind::Reshape(to), &[sliced]))
    }

    /// A key that is the same all along the axis decides nothing, and stays as it is.
    pub(super) fn sort(&mut self, op: &Op, axis: usize) {
        let mut results = self.rewriter.images(&op.operands);
        let slots: Vec<_> =
            (0..results.len()).filter(|&slot| !self.is_uniform(results[slot], axis)).collect();
        if !slots.is_empty() {
            let keys: Values = slots.iter().map(|&slot| results[slot]).collect();
            let sorted = self.rewriter.results(op.kind, &keys, &[]);
            slots.into_iter().zip(sorted).for_each(|(slot, key)| results[slot] = key);
        }
        self.rewriter.bind(&op.results, &results);
    }

    fn below(&mut self, positions: Value, limit: usize) -> Value {
        let limit = Scalar::from_bits(Dtype::U64, limit as u64);
        let limit = self.rewriter.splat(limit, self.shape(positions));
        self.make(OpKind::Compare(CompareOp::Lt), &[positions, limit])
    }

    fn zeros_like(&mut self, x: Value, shape: Shape) -> Value {
        self.rewriter.splat(Scalar::from_bits(self.kernel().dtype(x), 0), shape)
    }

    fn zero_unless(&mut self, mask: Value, x: Value) -> Value {
        if self.kernel().dtype(x) == Dtype::Bool {
            return self.binary(BinaryOp::And, mask, x);
        }
        let zeros = self.zeros_like(x, self.shape(x));
        self.make(OpKind::Select, &[mask, x, zeros])
    }
}
