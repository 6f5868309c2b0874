//! Random ops that move elements between lanes, or reach memory lane by lane.

use tile_ir::{
    AtomicOp, BinaryOp, CompareOp, Dtype, Lanes, OpKind, Ordering, ParamId, Shape, Table, Type,
    Value,
};

use super::{Generator, NUMBERS};

impl Generator<'_> {
    pub(super) fn across_lanes(&mut self) -> Value {
        let tile = self.recent();
        let tile = self.filled(tile, 5);
        let axis = self.rng.usize(..2);
        match self.rng.u8(..9) {
            0 | 1 => self.slice(tile, axis),
            2 => self.take(tile),
            3 | 4 => self.scan(tile, axis),
            5 => self.sort(tile, axis),
            6 => self.histogram(tile),
            7 => self.gather(),
            _ => self.update(tile),
        }
    }

    fn slice(&mut self, tile: Value, axis: usize) -> Value {
        let extent = self.b.kernel().shape(tile)[axis];
        let len = self.rng.choice([1, extent.div_ceil(2), extent, (2 * extent).min(128)]).unwrap();
        let start = self
            .rng
            .choice([0, 1, -1, extent as i32 / 2, extent as i32 - 1, -(extent as i32)])
            .unwrap();
        self.b.value(
            OpKind::Slice(Lanes { axis, start, len, reversed: self.rng.u8(..4) == 0 }),
            &[tile],
        )
    }

    /// Numbers from 0 to a little past `limit`, which differ along both axes of `shape`.
    fn scrambled(&mut self, shape: Shape, limit: usize) -> Value {
        let [rows, columns] = [0, 1].map(|axis| {
            let (lanes, factor) = (self.lanes(shape, axis), self.b.index(self.rng.u64(1..40)));
            self.b.binary(BinaryOp::Mul, lanes, factor)
        });
        let (sum, modulus) =
            (self.b.binary(BinaryOp::Add, rows, columns), self.b.index(limit as u64 + 2));
        self.b.binary(BinaryOp::Rem, sum, modulus)
    }

    fn take(&mut self, mut tile: Value) -> Value {
        let shape = self.shape();
        if self.rng.bool() {
            let table = self.b.table(Table {
                dtype: Dtype::I8,
                bits: (0..shape[1]).map(|_| self.rng.u64(..256)).collect(),
            });
            tile = self.b.value(OpKind::Table(table), &[]);
            if self.rng.bool() {
                return self.b.broadcast(tile, shape);
            }
        }
        let positions = self.scrambled(shape, self.b.kernel().shape(tile).elements());
        self.b.value(OpKind::Take, &[tile, positions])
    }

    /// A running sum, or a composition of the maps `x -> m x + c`, which does not commute.
    fn scan(&mut self, tile: Value, axis: usize) -> Value {
        let kind = if self.rng.u8(..4) == 0 {
            OpKind::Fold(axis)
        } else {
            OpKind::Scan(axis, self.rng.bool())
        };
        if self.rng.bool() {
            let dtype = self.rng.choice(NUMBERS).unwrap();
            let operands = [self.small(tile, dtype), self.number(dtype, 0)];
            let terms = self.b.open_region(&[Type::scalar(dtype); 2]);
            let sum = self.b.binary(BinaryOp::Add, terms[0], terms[1]);
            let combiner = self.b.close_region(&[sum]);
            return self.b.op(kind, &operands, &[combiner]).result();
        }
        let (addends, one, zero) =
            (self.small(tile, Dtype::I32), self.number(Dtype::I32, 1), self.number(Dtype::I32, 0));
        let factors = self.b.binary(BinaryOp::Or, addends, one);
        let [m, c, next_m, next_c] = self.b.open_region(&[Type::scalar(Dtype::I32); 4])[..] else {
            unreachable!("there are four")
        };
        let (factor, scaled) =
            (self.b.binary(BinaryOp::Mul, m, next_m), self.b.binary(BinaryOp::Mul, c, next_m));
        let addend = self.b.binary(BinaryOp::Add, scaled, next_c);
        let combiner = self.b.close_region(&[factor, addend]);
        self.b.op(kind, &[factors, addends, one, zero], &[combiner]).results[1]
    }

    fn sort(&mut self, tile: Value, axis: usize) -> Value {
        let (shape, dtype) = (
            self.b.kernel().shape(tile),
            self.rng.choice([Dtype::U8, Dtype::U32, Dtype::U64]).unwrap(),
        );
        let key = self.small(tile, Dtype::U8);
        let mut keys = vec![self.b.value(OpKind::Cast(dtype), &[key])];
        if self.rng.bool() {
            keys.push(self.scrambled(shape, 100));
        }
        *self.b.op(OpKind::Sort(axis), &keys, &[]).results.last().unwrap()
    }

    fn histogram(&mut self, tile: Value) -> Value {
        let (keys, bins) = (self.small(tile, Dtype::I64), self.extent());
        let keys = self.b.value(OpKind::Cast(Dtype::U64), &[keys]);
        let counts = self.b.value(OpKind::Histogram(bins), &[keys]);
        self.b.value(OpKind::Reshape(Shape::new(&[1, bins]).unwrap()), &[counts])
    }

    /// A mask and offsets for a tile of `shape`. If `distinct`, no two lanes have one element.
    fn indices(&mut self, tensor: ParamId, shape: Shape, distinct: bool) -> [Value; 2] {
        let [rows, columns] = [0, 1].map(|axis| {
            let index = if !distinct && self.rng.u8(..3) == 0 {
                self.scrambled(shape, 70)
            } else {
                let (lanes, first) = (
                    self.lanes(shape, axis),
                    self.b.index(self.rng.choice([0, 0, 8, 16, 1, u64::MAX]).unwrap()),
                );
                self.b.binary(BinaryOp::Add, lanes, first)
            };
            let [extent, stride] =
                [OpKind::Extent, OpKind::Stride].map(|kind| self.b.value(kind(tensor, axis), &[]));
            let signed = self.b.value(OpKind::Cast(Dtype::I64), &[index]);
            [
                self.b.value(OpKind::Compare(CompareOp::Lt), &[index, extent]),
                self.b.binary(BinaryOp::Mul, signed, stride),
            ]
        });
        [
            self.b.binary(BinaryOp::And, rows[0], columns[0]),
            self.b.binary(BinaryOp::Add, rows[1], columns[1]),
        ]
    }

    fn gather(&mut self) -> Value {
        let (tensor, shape) = (self.tensors[self.rng.usize(..5)], self.shape());
        let indices = self.indices(tensor, shape, false);
        self.b.value(OpKind::Gather(tensor), &indices)
    }

    /// A scatter or an atomic update that leaves the tensor small, whatever the order of its lanes.
    fn update(&mut self, tile: Value) -> Value {
        let (tensor, shape) = (self.tensors[self.rng.usize(3..5)], self.b.kernel().shape(tile));
        let (dtype, distinct) = (self.b.kernel()[tensor].dtype, self.rng.bool());
        let ops = [
            AtomicOp::Min,
            AtomicOp::Max,
            AtomicOp::Or,
            AtomicOp::Exchange,
            AtomicOp::CompareExchange,
        ];
        // Which zero a float holds can depend on the order of a sum, so its bits are not compared.
        let allowed = |op: &AtomicOp| {
            op.accepts(dtype)
                && (distinct || op.combiner().is_some())
                && !(dtype.is_float() && *op == AtomicOp::CompareExchange)
        };
        let op = self.rng.choice(ops.into_iter().filter(allowed).collect::<Vec<_>>()).unwrap();
        let mut operands = self.indices(tensor, shape, distinct).to_vec();
        operands.push(self.small(tile, dtype));
        if distinct && self.rng.bool() {
            self.b.op(OpKind::Scatter(tensor), &operands, &[]);
            return tile;
        }
        if op == AtomicOp::CompareExchange {
            operands.push(self.number(dtype, 1));
        }
        let old = self
            .b
            .value(OpKind::Atomic(tensor, op, *self.rng.choice(Ordering::ALL).unwrap()), &operands);
        if distinct { old } else { tile }
    }
}
