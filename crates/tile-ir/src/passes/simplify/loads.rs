//! A load already zeroes the lanes past its extents, so a mask that zeroes can often be left to it.
//! That keeps a load next to its `mma`, where a back end can copy it straight to shared memory.

use smallvec::SmallVec;

use super::Simplifier;
use super::masks::Mask;
use crate::passes::rewrite::Values;
use crate::{BinaryOp, CompareOp, Dtype, Lanes, OpKind, ParamId, Scalar, Shape, Value, Window};

/// How many ops back a zero is traced to its load.
const LOOK_BACK: usize = 5;

impl Simplifier<'_> {
    /// Whether every bit of `x` is zero in the lanes where `mask` is false.
    pub(super) fn is_zero_outside(&self, x: Value, mask: Mask) -> bool {
        self.traces_to_zero(x, mask, LOOK_BACK)
    }

    fn traces_to_zero(&self, x: Value, mask: Mask, depth: usize) -> bool {
        let Some(op) = self.kernel().producer(x).filter(|_| depth > 0) else { return false };
        let zero = |index: usize| self.traces_to_zero(op.operands[index], mask, depth - 1);
        let dtype = self.kernel().dtype(x);
        match op.kind {
            _ if self.is_zero(x) => true,
            OpKind::Load(..) => self.is_own_bound(Window::of(&op.operands), mask),
            OpKind::Select => zero(1) && zero(2),
            OpKind::Binary(BinaryOp::Mul | BinaryOp::And) if !dtype.is_float() => {
                zero(0) || zero(1)
            }
            kind if kind.is_elementwise() => {
                let zeros =
                    op.operands.iter().map(|&x| Scalar::from_bits(self.kernel().dtype(x), 0));
                let result = Scalar::evaluate(kind, &zeros.collect::<SmallVec<[_; 3]>>());
                result.is_some_and(|result| result.bits() == 0) && (0..op.operands.len()).all(zero)
            }
            _ => (self.through_view(x, mask))
                .is_some_and(|(_, source, mask)| self.traces_to_zero(source, mask, depth - 1)),
        }
    }

    fn is_own_bound(&self, window: Window<'_>, mask: Mask) -> bool {
        (0..window.origins.len()).any(|axis| {
            let extent = self.extent_of(mask, axis, window.origins[axis]);
            extent.is_some_and(|extent| self.same(extent, window.extents[axis]))
        })
    }

    /// The extent that `mask` tests against, if it is a test of a tile at `origin` on `axis`. A
    /// uniform mask tests the tile's first lane.
    fn extent_of(&self, mask: Mask, axis: usize, origin: Value) -> Option<Value> {
        let [start, extent] = match mask {
            Mask::Uniform(any) => self.made_by(OpKind::Compare(CompareOp::Lt), any)?,
            Mask::Below { axis: other, .. } if other != axis => return None,
            Mask::Below { count, .. } if self.is_zero(origin) => return Some(count),
            Mask::Below { count, .. } => {
                let [extent, start] =
                    self.made_by(OpKind::Binary(BinaryOp::SaturatingSub), count)?;
                [start, extent]
            }
        };
        self.same(start, origin).then_some(extent)
    }

    /// The load that made `x`, if it would read the same again here.
    fn repeatable_load(&self, x: Value) -> Option<(ParamId, Shape, Values)> {
        let op = self.kernel().producer(x)?;
        let OpKind::Load(tensor, shape) = op.kind else { return None };
        (!self.kernel()[tensor].is_writable() && !self.in_combiner)
            .then(|| (tensor, shape, op.operands[..].into()))
    }

    /// `x`, a load or a view of one, loaded again with extents that leave out what `mask` does.
    pub(super) fn load_within(&mut self, x: Value, mask: Mask) -> Option<Value> {
        let (mut views, mut x, mut mask) = (SmallVec::<[OpKind; 2]>::new(), x, mask);
        while let Some((view, source, moved)) =
            self.through_view(x, mask).filter(|_| views.len() < LOOK_BACK)
        {
            views.push(view);
            (x, mask) = (source, moved);
        }
        let (tensor, shape, mut operands) =
            self.repeatable_load(x).filter(|load| !load.1.is_empty())?;
        let (axis, extent) = self.tighter_extent(Window::of(&operands), shape, mask);
        operands[1 + shape.rank() + axis] = extent;
        let load = self.load_like(x, OpKind::Load(tensor, shape), &operands);
        Some(views.into_iter().rfold(load, |x, view| self.make(view, &[x])))
    }

    fn tighter_extent(&mut self, window: Window<'_>, shape: Shape, mask: Mask) -> (usize, Value) {
        let exact = |&axis: &usize| matches!(mask, Mask::Below { .. }) || shape[axis] == 1;
        let mut axes = (0..shape.rank()).filter(exact);
        let alike =
            axes.find_map(|axis| Some((axis, self.extent_of(mask, axis, window.origins[axis])?)));
        match (alike, mask) {
            (Some((axis, limit)), _) => {
                (axis, self.binary(BinaryOp::Min, window.extents[axis], limit))
            }
            (None, Mask::Uniform(any)) => (0, self.extent_if(any, window.extents[0])),
            (None, Mask::Below { axis, count }) => {
                let origin = window.origins[axis];
                let left = self.binary(BinaryOp::SaturatingSub, window.extents[axis], origin);
                let count = self.binary(BinaryOp::Min, left, count);
                (axis, self.binary(BinaryOp::Add, origin, count))
            }
        }
    }

    fn extent_if(&mut self, condition: Value, extent: Value) -> Value {
        let none = self.rewriter.new.index(0);
        self.make(OpKind::Select, &[condition, extent, none])
    }

    /// Adds a load with the span of the one that made `original`.
    fn load_like(&mut self, original: Value, load: OpKind, operands: &[Value]) -> Value {
        let span = self.kernel().producer(original).map_or(self.rewriter.new.span, |op| op.span);
        let outer = std::mem::replace(&mut self.rewriter.new.span, span);
        let value = self.rewriter.new.value(load, operands);
        self.rewriter.new.span = outer;
        value
    }

    /// Loads just the lanes of `x` that a slice wants, if they are all there and in order.
    pub(super) fn load_slice(&mut self, x: Value, lanes: Lanes) -> Option<Value> {
        let (tensor, shape, mut operands) = self.repeatable_load(x)?;
        if lanes.reversed || lanes.within(shape[lanes.axis]).len() < lanes.len {
            return None;
        }
        // An origin that would wrap stops at the greatest, which is out of every tensor's bounds.
        let [start, limit] =
            [lanes.start as u64, u64::MAX - lanes.start as u64].map(|n| self.rewriter.new.index(n));
        let origin = self.binary(BinaryOp::Min, operands[1 + lanes.axis], limit);
        operands[1 + lanes.axis] = self.binary(BinaryOp::Add, origin, start);
        let load = OpKind::Load(tensor, shape.with_extent(lanes.axis, lanes.len));
        Some(self.load_like(x, load, &operands))
    }

    /// Loads a matrix of a batch as a matrix, so that no reshape stands between it and its `mma`.
    pub(super) fn mma_of_loads(
        &mut self,
        mma: OpKind,
        a: Value,
        b: Value,
        acc: Value,
    ) -> Option<Value> {
        let direct = [a, b].map(|x| match self.made(x) {
            Some((permute @ OpKind::Permute(_), [source])) => {
                self.matrix_load(source).map_or(x, |load| self.make(permute, &[load]))
            }
            _ => self.matrix_load(x).unwrap_or(x),
        });
        (direct != [a, b]).then(|| self.make(mma, &[direct[0], direct[1], acc]))
    }

    fn matrix_load(&mut self, x: Value) -> Option<Value> {
        let matrix = Some(self.shape(x)).filter(|shape| shape.rank() == 2)?;
        let [load] = self.made_by(OpKind::Reshape(matrix), x)?;
        let (tensor, shape, operands) = self.repeatable_load(load)?;
        let (window, long) = (Window::of(&operands), shape.long_axes().collect::<Vec<_>>());
        let kept: [usize; 2] = long.try_into().ok().filter(|_| shape.differs_by_units(matrix))?;
        let pick = |values: &[Value]| kept.map(|axis| values[axis]);
        let (mut offset, mut extents) = (window.offset, pick(window.extents));
        for axis in (0..shape.rank()).filter(|axis| !kept.contains(axis)) {
            let origin = window.origins[axis];
            let inside = self.make(OpKind::Compare(CompareOp::Lt), &[origin, window.extents[axis]]);
            extents[0] = self.extent_if(inside, extents[0]);
            let index = self.make(OpKind::Cast(Dtype::I64), &[origin]);
            let step = self.binary(BinaryOp::Mul, index, window.strides[axis]);
            offset = self.binary(BinaryOp::Add, offset, step);
        }
        let (origins, strides) = (pick(window.origins), pick(window.strides));
        let window = Window { offset, origins: &origins, extents: &extents, strides: &strides };
        Some(self.load_like(load, OpKind::Load(tensor, matrix), &window.operands()))
    }
}
