//! Numbers of type `u64` that place tiles, count loops and choose lanes.

use tile_ir::{BinaryOp, Dtype, OpKind, Shape, Value};

use super::Generator;

impl Generator<'_> {
    /// A scalar that is most often small, and may be anything.
    pub(super) fn any_index(&mut self) -> Value {
        let index = match self.tape.below(16) {
            3..8 if !self.scope.indices.is_empty() => {
                return self
                    .tape
                    .pick(&Vec::from_iter(self.scope.indices.iter().rev().take(4).copied()));
            }
            8 => {
                let kind = self.tape.pick(&[OpKind::BlockId, OpKind::BlockId, OpKind::NumBlocks]);
                let axis = self.tape.below(3);
                self.op(kind(axis), &[])
            }
            9 => self.scalar_argument(Dtype::U64),
            10 => self.any_extent(),
            11 | 12 => {
                let [x, y] = [(); 2].map(|()| self.any_index());
                let op = self.tape.pick(BinaryOp::ALL);
                self.binary(op, x, y)
            }
            13 if !self.scope.tiles.is_empty() => self.index_from_data(),
            14 if self.tape.one_in(3) => {
                let huge = self.tape.pick(&[1 << 31, (1 << 32) - 1, 1 << 32, 1 << 63, usize::MAX]);
                self.index(huge)
            }
            15 => self.scope.axes[self.tape.below(3)].index,
            _ => {
                let value = self.tape.pick(&[0, 1, 2, 3, 4, 7, 16]);
                return self.index(value);
            }
        };
        self.scope.indices.push(index);
        index
    }

    /// One that is the same in every lane of a map.
    pub(super) fn uniform_index(&mut self) -> Value {
        let index = self.any_index();
        if self.note(index).varies { self.index(1) } else { index }
    }

    pub(super) fn index_from_data(&mut self) -> Value {
        let mut tile = self.recent();
        let shape = self.type_of(tile).shape;
        if shape.elements() > 1 {
            let position = self.tape.below(shape.elements());
            let position = self.index(position);
            tile = self.op(OpKind::Take, &[tile, position]);
        }
        let scalar = self.reshape(tile, &[]);
        let (whole, low_bits) = (self.cast(scalar, Dtype::U64), self.index(3));
        let whole = self.changing(whole);
        self.binary(BinaryOp::And, whole, low_bits)
    }

    /// `index`, made to change with the iteration. To the padding pass, one that a loop works out
    /// from tiles may do so anyway.
    fn changing(&mut self, index: Value) -> Value {
        self.scope.counter.map_or(index, |counter| self.binary(BinaryOp::Add, index, counter))
    }

    pub(super) fn condition(&mut self) -> Value {
        let x = if self.in_map() && !self.tape.one_in(4) {
            self.index_from_data()
        } else {
            self.any_index()
        };
        let y = self.any_index();
        self.compare(x, y)
    }

    /// `x op constant`.
    pub(super) fn with_constant(&mut self, op: BinaryOp, x: Value, constant: usize) -> Value {
        let constant = self.number(self.type_of(x).dtype, constant as i128);
        self.binary(op, x, constant)
    }

    /// As the front end writes it.
    pub(super) fn div_ceil(&mut self, x: Value, divisor: usize) -> Value {
        let [whole, rest] =
            [BinaryOp::Div, BinaryOp::Rem].map(|op| self.with_constant(op, x, divisor));
        let more = self.with_constant(BinaryOp::Min, rest, 1);
        self.binary(BinaryOp::Add, whole, more)
    }

    /// Where the tile at `index` starts. The front end guards against a product that wraps.
    pub(super) fn tile_origin(&mut self, mut index: Value, lanes: usize) -> Value {
        if let Some(index) = self.b.kernel().constant(index).filter(|index| index.bits() < 100) {
            return self.index(index.bits() as usize * lanes);
        }
        if self.guards_origins {
            index = self.with_constant(BinaryOp::Min, index, (1_usize << 63).div_ceil(lanes));
        }
        self.with_constant(BinaryOp::Mul, index, lanes)
    }

    /// Where a tile of this many lanes starts. Most often that is where the others like it do.
    pub(super) fn origin(&mut self, lanes: usize) -> Value {
        let index = match (self.tape.below(16), self.scope.axes.iter().find(|it| it.lanes == lanes))
        {
            (15, _) => return self.uniform_index(),
            (14, _) => self.uniform_index(),
            (_, Some(axis)) => axis.index,
            (_, None) => self.index(0),
        };
        self.tile_origin(index, lanes)
    }

    /// Each lane's number along `axis`, in a tile that broadcasts to `shape`.
    pub(super) fn lanes(&mut self, shape: Shape, axis: usize) -> Value {
        let lanes = self.op(OpKind::Iota(shape[axis]), &[]);
        self.reshape(lanes, &shape.keeping(|own| own == axis))
    }

    /// Numbers that rise or fall evenly along `axis`, so that no two there are equal.
    pub(super) fn ramp_along(&mut self, shape: Shape, axis: usize) -> Value {
        let (mut lanes, origin) = (self.lanes(shape, axis), self.origin(shape[axis]));
        match self.tape.below(8) {
            5 => lanes = self.with_constant(BinaryOp::Mul, lanes, 2),
            6 => lanes = self.with_constant(BinaryOp::Sub, lanes, 1),
            7 => {
                let last = self.index(shape[axis] - 1);
                lanes = self.binary(BinaryOp::Sub, last, lanes);
            }
            _ => {}
        }
        self.binary(BinaryOp::Add, origin, lanes)
    }

    pub(super) fn ramp(&mut self, shape: Shape) -> Value {
        let axis = self.tape.below(shape.rank());
        self.ramp_along(shape, axis)
    }

    /// Numbers from 0 to a little past `limit`, in a tile that broadcasts to `shape`.
    pub(super) fn scattered(&mut self, shape: Shape, limit: usize) -> Value {
        let mut sum = self.any_index();
        if self.tape.one_in(3) {
            let dtype = self.dtype(Dtype::is_int);
            let data = self.fitting(dtype, shape);
            sum = self.cast(data, Dtype::U64);
        }
        for axis in 0..shape.rank() {
            let factor = self.tape.pick(&[0, 1, 1, 3, 8, 37]);
            if factor > 0 {
                let lanes = self.lanes(shape, axis);
                let term = self.with_constant(BinaryOp::Mul, lanes, factor);
                sum = self.binary(BinaryOp::Add, sum, term);
            }
        }
        match self.tape.below(4) {
            0 => sum,
            1 => self.with_constant(BinaryOp::And, sum, limit.next_power_of_two() - 1),
            _ => self.with_constant(BinaryOp::Rem, sum, limit + 1),
        }
    }
}
