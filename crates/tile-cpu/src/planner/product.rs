//! Matrix products, whose factors are first converted to what their routine multiplies.

use tile_ir::{Dtype, Op, OpKind, Precision, RegionId, Type, Value};

use super::Planner;
use super::frame::Buffer;
use super::fusion::Sink;
use super::values::Place;
use crate::kernels;
use crate::plan::{Known, Mma, Step, View};

impl<'k> Planner<'k> {
    pub(super) fn mma(&mut self, op: &Op, precision: Precision) -> Place<'k> {
        let (a, b, acc) = (op.operands[0], op.operands[1], op.operands[2]);
        let dtype = self.kernel.dtype(acc);
        let (left, right) = (self.kernel.shape(a), self.kernel.shape(b));
        let (last, narrow) = (left.rank() - 1, self.kernel.dtype(a));
        let extents = [left[last - 1], right[last], left[last]];
        // A lone column would waste most of every vector.
        let dots = kernels::dot_product(self.arch, narrow).filter(|_| extents[1] > 1);
        let factors = if dots.is_some() { narrow } else { dtype };
        let [(a_view, a_copy), (b_view, b_copy)] =
            [a, b].map(|x| self.factor(x, factors, precision));
        let packed = dots.map_or(0, |_| kernels::packed_bytes(extents, narrow.size()));
        let (c, is_first) = if self.is_zero(acc) {
            (self.frame.buffer_for(self.kernel.type_of(acc)), self.frame.constant(1))
        } else {
            (
                self.take(acc),
                self.first_trips.remove(&acc).unwrap_or_else(|| self.frame.constant(0)),
            )
        };
        let scratch = self.frame.buffer(kernels::scratch_bytes(extents[2]) + packed);
        let (outer, inner) = (self.reach(op.result()), self.reach(a));
        self.frame.emit(Step::Mma(Box::new(Mma {
            routine: dots.unwrap_or_else(|| kernels::product(dtype)),
            a: a_view,
            b: b_view,
            c: c.address,
            is_first,
            reach: [outer[last - 1], outer[last], inner[last]],
            batch: left[..last - 1].to_vec(),
            extents,
            size: dtype.size(),
            scratch: scratch.address,
        })));
        self.frame.free(scratch);
        for (factor, copy) in [(a, a_copy), (b, b_copy)] {
            match copy {
                Some(buffer) => self.frame.free(buffer),
                None => self.release(factor),
            }
        }
        Place::Buffer(c)
    }

    pub(super) fn is_zero(&self, value: Value) -> bool {
        self.in_register(value)
            .is_some_and(|register| self.frame.known(register) == Known::Always(0))
    }

    /// Whether all that each trip of a loop does with a variable is to add a product to it.
    pub(super) fn only_accumulates(&self, body: RegionId, variable: Value) -> bool {
        let adds = |op: &Op| matches!(op.kind, OpKind::Mma(_)) && op.operands[2] == variable;
        self.uses[variable] == 1
            && self.kernel.shape(variable).elements() > 1
            && self.kernel.ops(body).any(|op| self.analysis.actual(op).is_some_and(adds))
    }

    /// A view of `value` as `dtype`. If that takes a conversion, the use of `value` is spent on it.
    fn factor(
        &mut self,
        value: Value,
        dtype: Dtype,
        precision: Precision,
    ) -> (View, Option<Buffer>) {
        if self.kernel.dtype(value) == dtype && precision == Precision::Full {
            return (self.view(value), None);
        }
        let ty = Type { dtype, shape: self.kernel.shape(value) };
        let buffer = self.frame.buffer_for(ty);
        let view = self.frame.dense(buffer.address, ty);
        let sink = match precision {
            Precision::Full => Sink::Write(view.clone(), dtype),
            Precision::Tf32 => Sink::Apply(view.clone(), kernels::to_tf32()),
        };
        self.consume(value, sink);
        (view, Some(buffer))
    }
}
