//! Matrix products: alone, in a matmul's loop, and chained as in attention.

use tile_ir::{
    BinaryOp, Dtype, OpKind, Permutation, Precision, ReduceOp, Shape, Type, UnaryOp, Value,
};

use super::exact::Size;
use super::views::View;
use super::{Axis, Generator, Scale};
use crate::case::Data;

fn matrix(rows: usize, columns: usize) -> Shape {
    Shape::new(&[rows, columns]).unwrap()
}

/// A matrix that a loop takes tiles from.
struct Factor {
    view: View,
    /// The places in [`Scope::axes`](super::Scope::axes) of its tensor's axes.
    axes: [usize; 2],
    is_transposed: bool,
}

impl Generator<'_> {
    fn factor_type(&mut self) -> Dtype {
        use Dtype::{BF16, E4M3, E5M2, F16, F32, F64, I8, U8};
        if self.scale == Scale::Products || self.tape.one_in(2) {
            return self
                .tape
                .pick(&[F16, F16, F16, F16, BF16, BF16, I8, I8, U8, F32, E4M3, E5M2, F64]);
        }
        self.dtype(|dtype| dtype.accumulator().is_some())
    }

    fn mma(&mut self, a: Value, b: Value, mut sum: Value) -> Value {
        let is_tf32 = self.type_of(a).dtype == Dtype::F32 && self.tape.one_in(2);
        let [a, b] = [a, b].map(|factor| self.summable(factor));
        let [a, b] = [a, b].map(|factor| self.contractible(factor));
        if self.note(sum).size == Size::Any {
            sum = self.summable(sum);
        }
        let precision = if is_tf32 { Precision::Tf32 } else { Precision::Full };
        let result = self.op(OpKind::Mma(precision), &[a, b, sum]);
        self.summed(result)
    }

    /// A product that a recent tile is a factor of, or is added to.
    pub(super) fn product(&mut self) -> Value {
        let (mut tile, dtype) = (self.recent(), self.factor_type());
        if self.type_of(tile).shape.rank() < 2 {
            tile = self.reshape(tile, &self.type_of(tile).shape.with_rank(2));
        }
        let (shape, role) = (self.type_of(tile).shape, self.tape.below(3));
        let last = shape.rank() - 1;
        let thinnest = shape[last].min(shape[last - 1]);
        let most = (self.room() * thinnest / shape.elements()).max(1);
        let lanes = self.scope.axes[self.tape.below(3)].lanes.min(most);
        let [rows, columns] = [shape[last - 1], shape[last]];
        let [m, k, n] =
            [[rows, columns, lanes], [lanes, rows, columns], [rows, lanes, columns]][role];
        let sum_type = dtype.accumulator().expect("it is a factor's");
        let mut slot = 0..;
        let [a, b, sum] =
            [(dtype, [m, k]), (dtype, [k, n]), (sum_type, [m, n])].map(|(dtype, own)| {
                let shape = Shape::new(&[&shape[..last - 1], &own].concat()).unwrap();
                if slot.next() == Some(role) {
                    self.cast(tile, dtype)
                } else {
                    self.matching(Type { dtype, shape })
                }
            });
        self.mma(a, b, sum)
    }

    fn factor(&mut self, dtype: Dtype, mut axes: [usize; 2]) -> Factor {
        let is_transposed = self.tape.one_in(4);
        if is_transposed {
            axes.reverse();
        }
        let own = axes.map(|axis| self.scope.axes[axis]);
        let extent = |axis: &Axis| {
            if self.tape.one_in(12) { self.length(axis.lanes, 2) } else { axis.length }
        };
        let (extents, data) = (
            own.iter().map(extent).collect(),
            if dtype.is_float() { Data::Small } else { Data::Wild },
        );
        let tensor = self.new_input(dtype, matrix(own[0].lanes, own[1].lanes), data, extents);
        let view = self.whole(tensor);
        Factor { view: self.varied(view), axes, is_transposed }
    }

    fn load_factor(&mut self, factor: &Factor) -> Value {
        let axes = factor.axes.map(|axis| self.scope.axes[axis]);
        let origins = axes.map(|axis| self.tile_origin(axis.index, axis.lanes));
        let shape = matrix(axes[0].lanes, axes[1].lanes);
        let mut tile = self.load_window(factor.view.tensor, shape, &factor.view.window(&origins));
        if factor.is_transposed {
            tile = self.op(OpKind::Permute(Permutation::new(&[1, 0]).unwrap()), &[tile]);
        }
        if self.tape.one_in(16) && UnaryOp::Neg.accepts(self.type_of(tile).dtype) {
            tile = self.op(OpKind::Unary(UnaryOp::Neg), &[tile]);
            self.note(tile).size = Size::Small;
        }
        tile
    }

    /// A loop along axis 2 that sums products, with the rows of axis 0 and the columns of axis 1.
    pub(super) fn product_loop(&mut self) -> Value {
        let outer = self.scope.axes.clone();
        if self.scale == Scale::Medium {
            self.scope.axes.iter_mut().for_each(|axis| {
                (axis.lanes, axis.length) = (axis.lanes.min(33), axis.length.min(100))
            });
        }
        let (dtype, is_chained) = (self.factor_type(), self.tape.one_in(3));
        let [rows, columns, depth] = [0, 1, 2].map(|axis| self.scope.axes[axis].lanes);
        let (a, b) =
            (self.factor(dtype, [0, if is_chained { 1 } else { 2 }]), self.factor(dtype, [2, 1]));
        let chain = is_chained.then(|| (self.load_factor(&a), self.factor(dtype, [1, 2])));
        let ty = Type {
            dtype: dtype.accumulator().expect("it is a factor's"),
            shape: matrix(rows, columns),
        };
        let first = if self.tape.one_in(4) { self.matching(ty) } else { self.number(ty.dtype, 0) };
        let first = self.summable(first);
        let first = self.broadcast(first, ty.shape);
        let mut end = self.div_ceil(b.view.extents[usize::from(b.is_transposed)], depth);
        if self.tape.one_in(6) {
            let reach = self.with_constant(BinaryOp::Add, self.scope.axes[0].index, 2);
            end = self.binary(BinaryOp::Min, end, reach);
        }
        let start = usize::from(self.tape.one_in(8));
        let bounds = [self.index(start), end];
        let results = self.looping(bounds, &[first], |it, counter, variables| {
            let mut sum = it.summed(variables[0]);
            it.scope.axes[2].index = counter;
            if it.tape.one_in(4) {
                it.statements(2);
            }
            let left = match &chain {
                Some((queries, keys)) => it.weights(*queries, keys, &mut sum),
                None => it.load_factor(&a),
            };
            let right = it.load_factor(&b);
            vec![it.mma(left, right, sum)]
        });
        self.scope.axes = outer;
        self.summed(results[0])
    }

    /// Masked scores as the left factor of a second product, whose `sum` their row maxima change.
    fn weights(&mut self, queries: Value, keys: &Factor, sum: &mut Value) -> Value {
        let (keys, sum_type) = (self.load_factor(keys), self.type_of(*sum).dtype);
        let (shape, zero) =
            (matrix(self.scope.axes[0].lanes, self.scope.axes[2].lanes), self.number(sum_type, 0));
        let zeros = self.broadcast(zero, shape);
        let mut scores = self.mma(queries, keys, zeros);
        if !self.tape.one_in(4) {
            let [rows, columns] = [0, 1].map(|axis| {
                let Axis { lanes, index, .. } = self.scope.axes[2 * axis];
                let (first, lanes) =
                    (self.with_constant(BinaryOp::Mul, index, lanes), self.lanes(shape, axis));
                self.binary(BinaryOp::Add, first, lanes)
            });
            let shift = self.tape.pick(&[0, 0, 1, shape[1], 2 * shape[1] - 1]);
            let rows = self.with_constant(BinaryOp::Add, rows, shift);
            let mask = self.compare(columns, rows);
            scores = self.op(OpKind::Select, &[mask, scores, zero]);
        }
        if !self.tape.one_in(4) {
            let peak = self.op(OpKind::Reduce(ReduceOp::Max, 1), &[scores]);
            let peak = self.small(peak, sum_type);
            let shifted = self.binary(BinaryOp::Sub, *sum, peak);
            *sum = self.summed(shifted);
        }
        self.small(scores, self.type_of(queries).dtype)
    }
}
