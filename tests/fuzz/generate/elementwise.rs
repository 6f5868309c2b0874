//! Constants, every elementwise op, and the ops that read padding.

use fastrand::Rng;
use tile_ir::math::MathFn;
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, Scalar, Shape, Table, Type, UnaryOp, Value};

use super::{Choices, Generator};
use crate::case::Data;

impl Generator<'_> {
    fn scalars(&mut self, dtype: Dtype) -> impl Iterator<Item = Scalar> + use<> {
        let data = self.tape.pick(&[Data::Small, Data::Small, Data::Ordinary, Data::Wild]);
        let mut rng = Rng::with_seed(self.tape.below(1 << 16) as u64);
        std::iter::repeat_with(move || data.element(dtype, &mut rng))
    }

    /// Often one that a pass could make use of: 0, 1, -1 or a power of two.
    pub(super) fn constant(&mut self, dtype: Dtype) -> Value {
        let scalar = match self.tape.below(6) {
            0 => Scalar::from_int(dtype, self.tape.pick(&[0, 1, -1])),
            1 => Scalar::from_int(dtype, 1 << self.tape.below(dtype.bits() as usize)),
            _ => self.scalars(dtype).next().expect("they never end"),
        };
        self.op(OpKind::Constant(scalar), &[])
    }

    pub(super) fn table(&mut self, dtype: Dtype, len: usize) -> Value {
        let bits = self.scalars(dtype).take(len.min(256)).map(Scalar::bits).collect::<Vec<_>>();
        let table =
            self.b.table(Table { dtype, bits: bits.into_iter().cycle().take(len).collect() });
        self.op(OpKind::Table(table), &[])
    }

    /// A recent tile, converted if need be to a type that `suits`.
    fn operand(&mut self, suits: impl Fn(Dtype) -> bool) -> Value {
        let tile = self.recent();
        self.suited(tile, suits)
    }

    pub(super) fn suited(&mut self, tile: Value, suits: impl Fn(Dtype) -> bool) -> Value {
        if suits(self.type_of(tile).dtype) {
            return tile;
        }
        let dtype = self.dtype(suits);
        self.cast(tile, dtype)
    }

    /// `x` and a second operand for it, in either order. Now and then both are broadcast.
    fn pair(&mut self, x: Value) -> [Value; 2] {
        let Type { dtype, mut shape } = self.type_of(x);
        let lanes = self.scope.axes[self.tape.below(3)].lanes;
        let unit = (0..shape.rank()).find(|&axis| shape[axis] == 1);
        if let Some(axis) = unit.filter(|_| shape.elements() * lanes <= self.room()) {
            shape = shape.with_extent(axis, if self.tape.one_in(2) { lanes } else { 1 });
        }
        let y = self.fitting(dtype, shape);
        if self.tape.one_in(3) { [y, x] } else { [x, y] }
    }

    pub(super) fn elementwise(&mut self) -> Value {
        let kinds: Choices<Self, Value, _> = [
            (10, Self::arithmetic),
            (3, Self::unary),
            (2, Self::math),
            (4, Self::select),
            (1, Self::comparison),
            (1, Self::mul_add),
            (3, Self::conversion),
            (1, Self::bitcast),
        ];
        self.tape.weighted(&kinds)(self)
    }

    fn arithmetic(&mut self) -> Value {
        let op = self
            .tape
            .pick(&[&[BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul], BinaryOp::ALL].concat());
        let x = self.operand(|dtype| op.accepts(dtype));
        let [x, y] = self.pair(x);
        match op {
            BinaryOp::Mul => self.multiply(x, y),
            BinaryOp::Div => {
                let y = self.with_signs(y);
                self.binary(op, x, y)
            }
            _ => self.binary(op, x, y),
        }
    }

    fn unary(&mut self) -> Value {
        let op = self.tape.pick(UnaryOp::ALL);
        let x = self.operand(|dtype| op.accepts(dtype));
        self.op(OpKind::Unary(op), &[x])
    }

    /// An approximate form has one right result only in `f64`.
    fn math(&mut self) -> Value {
        let function = self.tape.pick(MathFn::ALL);
        let is_rough = function.name().ends_with("_approx");
        let x = self.operand(|dtype| if is_rough { dtype == Dtype::F64 } else { dtype.is_float() });
        let operands = if function.arity() == 2 { self.pair(x).to_vec() } else { vec![x] };
        let operands = Vec::from_iter(operands.into_iter().map(|x| self.with_signs(x)));
        self.op(OpKind::Math(function), &operands)
    }

    fn comparison(&mut self) -> Value {
        let x = self.recent();
        let [x, y] = self.pair(x);
        self.compare(x, y)
    }

    pub(super) fn compare(&mut self, x: Value, y: Value) -> Value {
        let op = self.tape.pick(CompareOp::ALL);
        self.op(OpKind::Compare(op), &[x, y])
    }

    fn select(&mut self) -> Value {
        let x = self.recent();
        let [x, y] = self.pair(x);
        let mask = self.mask(self.type_of(x).shape);
        self.op(OpKind::Select, &[mask, x, y])
    }

    /// A `bool` tile that broadcasts to `shape`.
    pub(super) fn mask(&mut self, shape: Shape) -> Value {
        match self.tape.below(if shape.is_empty() { 2 } else { 6 }) {
            0 => self.condition(),
            1 | 2 => {
                let dtype = self.dtype(|_| true);
                let [x, y] = [(); 2].map(|()| self.fitting(dtype, shape));
                self.compare(x, y)
            }
            3 => {
                let (axis, count) = (self.tape.below(shape.rank()), self.any_index());
                let mask = self.op(OpKind::LanesBelow(shape[axis]), &[count]);
                self.reshape(mask, &shape.keeping(|own| own == axis))
            }
            4 => {
                let [x, y] = [(); 2].map(|()| self.ramp(shape));
                self.compare(x, y)
            }
            _ => {
                let (x, y) = (self.ramp(shape), self.any_index());
                self.compare(x, y)
            }
        }
    }

    fn mul_add(&mut self) -> Value {
        let x = self.operand(Dtype::is_float);
        let Type { dtype, shape } = self.type_of(x);
        let [y, z] = [(); 2].map(|()| self.fitting(dtype, shape));
        self.op(OpKind::MulAdd, &[x, y, z])
    }

    fn conversion(&mut self) -> Value {
        let (x, dtype) = (self.recent(), self.tape.pick(Dtype::ALL));
        self.op(OpKind::Cast(dtype), &[x])
    }

    fn bitcast(&mut self) -> Value {
        let x = self.operand(|dtype| dtype != Dtype::Bool);
        let (x, size) = (self.with_bits(x), self.type_of(x).dtype.size());
        let dtype = self.dtype(|dtype| dtype.size() == size && dtype != Dtype::Bool);
        self.op(OpKind::Bitcast(dtype), &[x])
    }

    pub(super) fn padding(&mut self) -> Value {
        let x = self.recent();
        let Type { dtype, shape } = self.type_of(x);
        let result = if self.tape.one_in(3) {
            self.op(OpKind::Valid, &[x])
        } else {
            let fill = self.fitting(dtype, shape);
            self.op(OpKind::Fill, &[x, fill])
        };
        self.note(result).padded = false;
        result
    }

    /// `tile`, with its padding made data this many times in four. Some padding would be refused.
    pub(super) fn filled(&mut self, tile: Value, times: usize) -> Value {
        if !self.note(tile).padded || self.tape.below(4) < 4 - times {
            return tile;
        }
        let fill = self.number(self.type_of(tile).dtype, 1);
        let result = self.op(OpKind::Fill, &[tile, fill]);
        self.note(result).padded = false;
        result
    }
}
