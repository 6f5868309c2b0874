//! Random well-typed kernels of one block.
//!
//! Every float is a whole number, with a known bound that is kept small enough for any order of
//! summation to be exact. So two devices must agree to the last bit.

mod across_lanes;

use fastrand::Rng;
use tile_ir::{
    BinaryOp, Builder, CompareOp, Dtype, Kernel, OpKind, Param, ParamId, ParamKind, Permutation,
    Precision, ReduceOp, Scalar, Shape, Type, Value, Window,
};

use crate::tensors::{MAGNITUDE, Spec};

/// The bound of what is stored, carried by a loop, multiplied or summed.
const SMALL: i128 = MAGNITUDE;

const EXTENTS: [usize; 16] = [1, 2, 3, 4, 8, 8, 16, 16, 24, 32, 32, 33, 48, 64, 64, 128];
const WARPGROUP_EXTENTS: [usize; 6] = [32, 48, 64, 64, 128, 128];
const NUMBERS: [Dtype; 7] =
    [Dtype::F32, Dtype::F32, Dtype::F16, Dtype::I32, Dtype::I8, Dtype::F64, Dtype::I64];

struct Generator<'a> {
    rng: &'a mut Rng,
    b: Builder,
    tensors: Vec<ParamId>,
    /// The tiles in scope, and whether each is within [`SMALL`].
    tiles: Vec<(Value, bool)>,
    /// The loop counters in scope.
    counters: Vec<Value>,
    /// Extents are drawn from these, so that shapes often meet.
    extents: [usize; 3],
    /// Whether to make mostly products and loops.
    for_tensor_cores: bool,
}

pub fn kernel(rng: &mut Rng, specs: &[Spec], for_tensor_cores: bool) -> Kernel {
    let mut b = Builder::new("random");
    let param = |(index, spec): (usize, &Spec)| {
        b.param(Param {
            name: format!("t{index}"),
            dtype: spec.dtype,
            kind: ParamKind::Tensor { rank: 2, writable: spec.writable },
        })
    };
    let tensors = specs.iter().enumerate().map(param).collect();
    let choices = if for_tensor_cores { &WARPGROUP_EXTENTS[..] } else { &EXTENTS };
    let extents = [(); 3].map(|()| *rng.choice(choices).unwrap());
    let mut generator = Generator {
        rng,
        b,
        tensors,
        tiles: Vec::new(),
        counters: Vec::new(),
        extents,
        for_tensor_cores,
    };
    for _ in 0..generator.rng.usize(1..if for_tensor_cores { 2 } else { 4 }) {
        generator.statements(if for_tensor_cores { 2 } else { 4 });
        generator.store();
    }
    generator.b.finish()
}

impl Generator<'_> {
    fn statements(&mut self, most: usize) {
        for _ in 0..self.rng.usize(1..=most) {
            let may_nest = self.b.open_regions().len() < 3;
            let tile = match self.rng.u8(if self.for_tensor_cores { 3..9 } else { 0..19 }) {
                14.. => self.across_lanes(),
                0 | 1 => self.elementwise(),
                2 | 3 => self.reduction(),
                4 | 5 => self.product(None),
                6 | 7 if may_nest => self.counted_loop(),
                8 if may_nest => self.branch(),
                9 | 10 => self.rearranged(),
                11 => {
                    self.store();
                    continue;
                }
                _ => {
                    let shape = self.shape();
                    self.load(self.tensors.len(), shape)
                }
            };
            let is_load =
                matches!(self.b.kernel().producer(tile).map(|op| op.kind), Some(OpKind::Load(..)));
            self.tiles.push((tile, is_load));
        }
    }

    fn extent(&mut self) -> usize {
        self.rng.choice(self.extents).unwrap()
    }

    fn shape(&mut self) -> Shape {
        Shape::new(&[self.extent(), self.extent()]).unwrap()
    }

    fn number(&mut self, dtype: Dtype, value: i128) -> Value {
        self.b.constant(Scalar::from_int(dtype, value))
    }

    /// Each lane's number along `axis`, in a tile that broadcasts to `shape`.
    fn lanes(&mut self, shape: Shape, axis: usize) -> Value {
        let lanes = self.b.value(OpKind::Iota(shape[axis]), &[]);
        self.b.value(OpKind::Reshape(shape.with_extent(1 - axis, 1)), &[lanes])
    }

    fn window(&mut self, tensor: ParamId, shape: Shape) -> Vec<Value> {
        let origins = [0, 1].map(|axis| {
            let index = match self.rng.choice(&self.counters) {
                Some(&counter) if self.rng.bool() => counter,
                _ => self.b.index(self.rng.choice([0, 0, 0, 0, 1, 1, 2]).unwrap()),
            };
            let step = self.b.index(if self.rng.u8(..8) == 0 { 5 } else { shape[axis] as u64 });
            self.b.binary(BinaryOp::Mul, index, step)
        });
        let [extents, strides] = [OpKind::Extent, OpKind::Stride]
            .map(|kind| [0, 1].map(|axis| self.b.value(kind(tensor, axis), &[])));
        Window {
            offset: self.number(Dtype::I64, 0),
            origins: &origins,
            extents: &extents,
            strides: &strides,
        }
        .operands()
    }

    /// A load from one of the first `among` tensors, perhaps by way of a transpose.
    fn load(&mut self, among: usize, shape: Shape) -> Value {
        let (tensor, swap) =
            (self.tensors[self.rng.usize(..among)], Permutation::new(&[1, 0]).unwrap());
        let transposed = self.rng.u8(..4) == 0;
        let shape = if transposed { shape.permuted(swap) } else { shape };
        let window = self.window(tensor, shape);
        let tile = self.b.value(OpKind::Load(tensor, shape), &window);
        if transposed { self.b.value(OpKind::Permute(swap), &[tile]) } else { tile }
    }

    fn store(&mut self) {
        let tensor = self.tensors[self.rng.usize(3..5)];
        let (tile, dtype) = (self.recent(), self.b.kernel()[tensor].dtype);
        let tile = self.small(tile, dtype);
        let mut operands = self.window(tensor, self.b.kernel().shape(tile));
        operands.push(tile);
        self.b.op(OpKind::Store(tensor), &operands, &[]);
    }

    /// Most often the latest tile.
    fn recent(&mut self) -> Value {
        match self.tiles.len() {
            0 => {
                let shape = self.shape();
                self.load(self.tensors.len(), shape)
            }
            count if self.rng.u8(..4) > 0 => self.tiles[count - 1].0,
            count => self.tiles[self.rng.usize(..count)].0,
        }
    }

    /// A small tile of `dtype` that broadcasts to `shape`, or has it if `exact`.
    fn fitting(&mut self, dtype: Dtype, shape: Shape, exact: bool) -> Value {
        let fits = |&&(tile, _): &&(Value, bool)| {
            self.b.kernel().shape(tile).broadcast(shape) == Some(shape)
        };
        let known = self.tiles.iter().rfind(fits).map(|&(tile, _)| tile);
        let (axis, choice) = (self.rng.usize(..2), self.rng.u8(..8));
        let tile = match known {
            Some(tile) if choice < 4 => tile,
            _ if choice == 4 => self.lanes(shape, axis),
            _ => self.load(
                self.tensors.len(),
                if choice == 5 { shape.with_extent(axis, 1) } else { shape },
            ),
        };
        let tile = self.small(tile, dtype);
        if exact { self.b.broadcast(tile, shape) } else { tile }
    }

    /// `tile` as a `dtype` within [`SMALL`]. It wraps round rather than clamps, to stay sensitive to errors.
    fn small(&mut self, mut tile: Value, dtype: Dtype) -> Value {
        let from = self.b.kernel().dtype(tile);
        if from != Dtype::Bool && (!self.tiles.contains(&(tile, true)) || dtype == Dtype::U8) {
            let whole = self.b.value(OpKind::Cast(Dtype::I32), &[tile]);
            let op = if dtype == Dtype::U8 { BinaryOp::And } else { BinaryOp::Rem };
            let operand = self.number(Dtype::I32, SMALL);
            tile = self.b.binary(op, whole, operand);
        }
        self.b.value(OpKind::Cast(dtype), &[tile])
    }

    /// `tile`, usually with its padding made data, since some mixtures of padding are refused.
    fn filled(&mut self, tile: Value, chance_in_eight: u8) -> Value {
        if self.rng.u8(..8) >= chance_in_eight {
            return tile;
        }
        let fill = self.number(self.b.kernel().dtype(tile), 1);
        self.b.value(OpKind::Fill, &[tile, fill])
    }

    fn elementwise(&mut self) -> Value {
        let (tile, dtype) = (self.recent(), self.rng.choice(NUMBERS).unwrap());
        let (x, shape) = (self.small(tile, dtype), self.b.kernel().shape(tile));
        let y = self.fitting(dtype, shape, false);
        let op =
            self.rng.choice([BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Max]).unwrap();
        let mut result = self.b.binary(op, x, y);
        if self.rng.u8(..4) == 0 {
            let mask = self.b.value(OpKind::Compare(CompareOp::Lt), &[x, y]);
            result = self.b.value(OpKind::Select, &[mask, result, y]);
        }
        self.filled(result, 5)
    }

    fn reduction(&mut self) -> Value {
        let (tile, op) = (
            self.recent(),
            self.rng.choice([ReduceOp::Sum, ReduceOp::Sum, ReduceOp::Max, ReduceOp::Min]).unwrap(),
        );
        let dtype = if op != ReduceOp::Sum && self.rng.u8(..4) == 0 {
            Dtype::Bool
        } else {
            self.rng.choice(NUMBERS).unwrap()
        };
        let tile = self.small(tile, dtype);
        let reduced = self.b.value(OpKind::Reduce(op, self.rng.usize(..2)), &[tile]);
        if dtype == Dtype::Bool || self.rng.bool() {
            return reduced;
        }
        let reduced = self.small(reduced, dtype);
        self.b.binary(BinaryOp::Sub, tile, reduced)
    }

    fn product(&mut self, accumulator: Option<Value>) -> Value {
        let dtype = self.b.kernel()[self.tensors[0]].dtype;
        let shape = accumulator
            .map(|tile| self.b.kernel().shape(tile))
            .unwrap_or_else(|| self.shape_of_recent_rows());
        let depth = self.extent();
        let [left, right] =
            [shape.with_extent(1, depth), shape.with_extent(0, depth)].map(|shape| {
                if self.rng.u8(..3) > 0 {
                    self.load(2, shape)
                } else {
                    self.fitting(dtype, shape, true)
                }
            });
        let accumulator =
            accumulator.unwrap_or_else(|| self.fitting(dtype.accumulator().unwrap(), shape, true));
        let precision =
            if dtype == Dtype::F32 && self.rng.bool() { Precision::Tf32 } else { Precision::Full };
        let batches = self.rng.choice([1, 1, 1, 2, 3]).unwrap();
        if batches == 1 || !shape[0].is_multiple_of(batches) {
            return self.b.value(OpKind::Mma(precision), &[left, right, accumulator]);
        }
        let [left, accumulator] =
            [(left, depth), (accumulator, shape[1])].map(|(tile, columns)| {
                let tile = self.filled(tile, 8);
                self.b.value(
                    OpKind::Reshape(Shape::new(&[batches, shape[0] / batches, columns]).unwrap()),
                    &[tile],
                )
            });
        let right = self.b.broadcast(right, Shape::new(&[batches, depth, shape[1]]).unwrap());
        let products = self.b.value(OpKind::Mma(precision), &[left, right, accumulator]);
        self.b.value(OpKind::Reshape(shape), &[products])
    }

    /// One step of something shaped like causal attention.
    fn chained_products(&mut self, counter: Value, accumulator: Value) -> Value {
        let (dtype, Type { dtype: sum_type, shape }) =
            (self.b.kernel()[self.tensors[0]].dtype, self.b.kernel().type_of(accumulator));
        let (between, zero) = (shape.with_extent(1, self.extent()), self.number(sum_type, 0));
        let zeros = self.b.broadcast(zero, between);
        let scores = self.product(Some(zeros));
        let scores = self.filled(scores, 8);
        let [step, reach] =
            [between[1] as u64, self.rng.u64(..300)].map(|constant| self.b.index(constant));
        let (first, columns, rows) = (
            self.b.binary(BinaryOp::Mul, counter, step),
            self.lanes(between, 1),
            self.lanes(between, 0),
        );
        let (keys, queries) = (
            self.b.binary(BinaryOp::Add, first, columns),
            self.b.binary(BinaryOp::Add, reach, rows),
        );
        let mask = self
            .b
            .value(OpKind::Compare(*self.rng.choice(CompareOp::ALL).unwrap()), &[keys, queries]);
        let masked = self.b.value(OpKind::Select, &[mask, scores, zero]);
        let (weights, values) =
            (self.small(masked, dtype), self.load(2, shape.with_extent(0, between[1])));
        let peak = self.b.value(OpKind::Reduce(ReduceOp::Max, 1), &[masked]);
        let peak = self.small(peak, sum_type);
        let shifted = self.b.binary(BinaryOp::Sub, accumulator, peak);
        self.b.value(OpKind::Mma(Precision::Full), &[weights, values, shifted])
    }

    /// A shape with the rows of the latest tile, so that one product can feed the next.
    fn shape_of_recent_rows(&mut self) -> Shape {
        let rows = self
            .tiles
            .last()
            .map(|&(tile, _)| self.b.kernel().shape(tile)[0])
            .filter(|&rows| rows <= 128);
        let shape = self.shape();
        shape.with_extent(0, rows.unwrap_or(shape[0]))
    }

    /// A transpose or a reshape, perhaps by way of three axes.
    fn rearranged(&mut self) -> Value {
        let tile = self.recent();
        let tile = self.filled(tile, 7);
        let elements = self.b.kernel().shape(tile).elements();
        let mut divisor = |of: usize| {
            self.rng
                .choice((1..=128).filter(|&divisor| of.is_multiple_of(divisor)).collect::<Vec<_>>())
                .unwrap()
        };
        let (outer, columns) = (divisor(elements), divisor(elements));
        let middle = divisor(elements / outer);
        if self.rng.bool() || elements / columns > 256 {
            return self.b.value(OpKind::Permute(Permutation::new(&[1, 0]).unwrap()), &[tile]);
        }
        let mut order = [0, 1, 2];
        self.rng.shuffle(&mut order);
        let cube = self.b.value(
            OpKind::Reshape(Shape::new(&[outer, middle, elements / outer / middle]).unwrap()),
            &[tile],
        );
        let cube = self.b.value(OpKind::Permute(Permutation::new(&order).unwrap()), &[cube]);
        self.b.value(OpKind::Reshape(Shape::new(&[elements / columns, columns]).unwrap()), &[cube])
    }

    /// A scalar from 0 to 5 that is known only at run time.
    fn count(&mut self) -> Value {
        let extent = self
            .b
            .value(OpKind::Extent(self.tensors[self.rng.usize(..5)], self.rng.usize(..2)), &[]);
        let [shift, modulus] = [self.rng.u64(..6), 6].map(|value| self.b.index(value));
        let shifted = self.b.binary(BinaryOp::Add, extent, shift);
        self.b.binary(BinaryOp::Rem, shifted, modulus)
    }

    fn counted_loop(&mut self) -> Value {
        let dtype = self.b.kernel()[self.tensors[0]].dtype.accumulator().unwrap();
        let (shape, start, end) = (self.shape(), self.b.index(self.rng.u64(..2)), self.count());
        let initial = self.fitting(dtype, shape, true);
        let initial = self.filled(initial, 8);
        let outer = self.tiles.len();
        let params = self.b.open_region(&[Type::scalar(Dtype::U64), Type { dtype, shape }]);
        self.counters.push(params[0]);
        self.tiles.push((params[1], false));
        if self.rng.bool() {
            self.statements(3);
        }
        let next = if self.rng.u8(..4) == 0 {
            self.chained_products(params[0], params[1])
        } else if self.rng.u8(..3) > 0 {
            self.product(Some(params[1]))
        } else {
            let term = self.fitting(dtype, shape, false);
            self.b.binary(BinaryOp::Add, params[1], term)
        };
        let next = self.filled(next, 6);
        self.counters.pop();
        self.tiles.truncate(outer);
        if self.rng.u8(..4) == 0 {
            let one = self.b.index(1);
            let following = self.b.binary(BinaryOp::Add, params[0], one);
            let again = self.b.value(OpKind::Compare(CompareOp::Lt), &[following, end]);
            let body = self.b.close_region(&[again, following, next]);
            return self.b.op(OpKind::Loop, &[start, initial], &[body]).results[1];
        }
        let body = self.b.close_region(&[next]);
        self.b.op(OpKind::For, &[start, end, initial], &[body]).result()
    }

    fn branch(&mut self) -> Value {
        let (count, half) =
            (self.counters.last().copied().unwrap_or_else(|| self.count()), self.b.index(2));
        let condition = self.b.value(OpKind::Compare(CompareOp::Lt), &[count, half]);
        let (shape, dtype) = (self.shape(), self.rng.choice(NUMBERS).unwrap());
        let arms = [(); 2].map(|()| {
            let outer = self.tiles.len();
            self.b.open_region(&[]);
            self.statements(2);
            if self.rng.u8(..16) == 0 {
                self.b.op(OpKind::Exit, &[], &[]);
            }
            let result = self.fitting(dtype, shape, true);
            let result = self.filled(result, 7);
            self.tiles.truncate(outer);
            self.b.close_region(&[result])
        });
        self.b.op(OpKind::If, &[condition], &arms).result()
    }
}
