//! Ops that move elements between lanes, or combine them.

use tile_ir::{
    BinaryOp, CompareOp, Dtype, Lanes, OpKind, Permutation, ReduceOp, Scalar, Shape, Type, Value,
};

use super::Generator;

impl Generator<'_> {
    pub(super) fn reduction(&mut self) -> Value {
        let (tile, axis) = self.recent_with_axis();
        let op = self.tape.pick(&[&[ReduceOp::Sum], ReduceOp::ALL].concat());
        let tile = self.suited(tile, |dtype| op.accepts(dtype));
        let terms = self.combinable(op.combiner(), tile);
        let terms = self.contractible(terms);
        let mut reduced = self.op(OpKind::Reduce(op, axis), &[terms]);
        if op == ReduceOp::Sum {
            reduced = self.summed(reduced);
        }
        if !self.tape.one_in(3) {
            return reduced;
        }
        let is_bool = self.type_of(tile).dtype == Dtype::Bool;
        self.binary(if is_bool { BinaryOp::Xor } else { BinaryOp::Sub }, tile, reduced)
    }

    /// `tile`, without padding if it differs between the lanes of a map. Whether such padding outlasts
    /// a contraction depends on the map's axes, which the reference does not see from within a lane.
    pub(super) fn contractible(&mut self, tile: Value) -> Value {
        if self.note(tile).varies { self.filled(tile, 4) } else { tile }
    }

    /// `tile`, changed so that `op` gives the same whichever way it combines the lanes.
    fn combinable(&mut self, op: BinaryOp, tile: Value) -> Value {
        let dtype = self.type_of(tile).dtype;
        match op {
            BinaryOp::Add => self.summable(tile),
            BinaryOp::Mul if dtype.is_float() => {
                let [zero, plus, minus] = [0, 1, -1].map(|value| self.number(dtype, value));
                let is_negative = self.op(OpKind::Compare(CompareOp::Lt), &[tile, zero]);
                self.op(OpKind::Select, &[is_negative, minus, plus])
            }
            // Even factors would soon make every product zero.
            BinaryOp::Mul => self.with_constant(BinaryOp::Or, tile, 1),
            _ => tile,
        }
    }

    pub(super) fn rearranged(&mut self) -> Value {
        let tile = self.recent();
        let shape = self.type_of(tile).shape;
        let mut extents = shape.to_vec();
        match self.tape.below(6) {
            0 | 1 if shape.rank() > 1 => {
                let mut order = self.tape.permutation(shape.rank());
                order.reverse();
                return self.op(OpKind::Permute(Permutation::new(&order).unwrap()), &[tile]);
            }
            2 => extents.retain(|&extent| extent > 1),
            3 if shape.rank() < 3 => {
                let (axis, lanes) =
                    (self.tape.below(shape.rank() + 1), self.scope.axes[self.tape.below(3)].lanes);
                extents.insert(axis, 1);
                let thin = self.reshape(tile, &extents);
                extents[axis] = if lanes * shape.elements() <= self.room() { lanes } else { 1 };
                return self.broadcast(thin, Shape::new(&extents).unwrap());
            }
            _ => {
                extents = vec![shape.elements()];
                for _ in
                    0..self.tape.pick(if self.in_map() { &[0, 1] } else { &[0, 1, 1, 2, 2, 3] })
                {
                    let rest = extents.pop().expect("there is a last");
                    let divisors =
                        Vec::from_iter((1..=rest.min(128)).filter(|&it| rest.is_multiple_of(it)));
                    let divisor = self.tape.pick(&divisors);
                    extents.extend([divisor, rest / divisor]);
                }
            }
        }
        self.op(OpKind::Reshape(Shape::new(&extents).unwrap()), &[tile])
    }

    pub(super) fn slice(&mut self) -> Value {
        let (tile, axis) = self.recent_with_axis();
        let ty = self.type_of(tile);
        let (extent, may_grow) = (ty.shape[axis], 2 * ty.shape.elements() <= self.room());
        if may_grow && self.tape.one_in(4) {
            let other = self.matching(ty);
            let [first, second] = [(tile, 0), (other, -(extent as i32))].map(|(part, start)| {
                self.op(
                    OpKind::Slice(Lanes { axis, start, len: 2 * extent, reversed: false }),
                    &[part],
                )
            });
            let count = self.index(extent);
            let mask = self.op(OpKind::LanesBelow(2 * extent), &[count]);
            let mask = self.reshape(mask, &self.type_of(first).shape.keeping(|own| own == axis));
            return self.op(OpKind::Select, &[mask, first, second]);
        }
        let len = self.tape.pick(&[extent, 1, extent.div_ceil(2), extent << usize::from(may_grow)]);
        let (last, reversed) = (extent as i32 - 1, self.tape.one_in(4));
        let start = self.tape.pick(&[0, 1, -1, extent as i32 / 2, last, -(extent as i32) / 2]);
        let start = if reversed { last - start } else { start };
        self.op(OpKind::Slice(Lanes { axis, start, len, reversed }), &[tile])
    }

    pub(super) fn take(&mut self) -> Value {
        let tile = self.recent();
        let own = self.type_of(tile).shape;
        let shape = if self.tape.one_in(2) { self.shape() } else { own };
        let positions = self.scattered(shape, own.elements());
        self.op(OpKind::Take, &[tile, positions])
    }

    /// In a map, one element of a tile from outside it.
    pub(super) fn outer_lane(&mut self) -> Value {
        let tile = self.tape.pick(&self.scope.outer);
        let position = self.scattered(Shape::SCALAR, self.type_of(tile).shape.elements());
        self.op(OpKind::Take, &[tile, position])
    }

    pub(super) fn scan(&mut self) -> Value {
        let (tile, axis) = self.recent_with_axis();
        let kind = self.tape.pick(&[
            OpKind::Scan(axis, false),
            OpKind::Scan(axis, true),
            OpKind::Fold(axis),
        ]);
        let tile = if kind == OpKind::Fold(axis) { self.contractible(tile) } else { tile };
        match self.tape.below(6) {
            3 => self.composed_maps(kind, tile),
            4 => self.greatest_with_place(kind, tile, axis),
            5 => self.offset_sums(kind, tile),
            _ => self.scan_by_operator(kind, tile),
        }
    }

    /// `operands` are tiles and then their identities. `combine` takes those met first, then the next.
    fn scan_with(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        combine: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Value {
        let types = Vec::from_iter(operands.iter().map(|&x| Type::scalar(self.type_of(x).dtype)));
        let params = self.b.open_region(&types);
        let combined = combine(self, &params);
        let region = self.b.close_region(&combined);
        self.results(kind, operands, &[region]).pop().expect("it has a result for each tile")
    }

    fn scan_by_operator(&mut self, kind: OpKind, tile: Value) -> Value {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Xor};
        let op = self.tape.pick(&[Add, Add, Add, Max, Min, Mul, And, Or, Xor]);
        let tile = self.suited(tile, |dtype| op.accepts(dtype));
        let (terms, dtype) = (self.combinable(op, tile), self.type_of(tile).dtype);
        let identity = match ReduceOp::ALL.iter().find(|reduce| reduce.combiner() == op) {
            // An infinity would not leave a NaN as it is.
            Some(ReduceOp::Min | ReduceOp::Max) if dtype.is_float() => {
                Scalar::from_f64(dtype, f64::NAN)
            }
            Some(reduce) => reduce.identity(dtype),
            None => Scalar::from_int(dtype, -i128::from(op == And)),
        };
        let identity = self.op(OpKind::Constant(identity), &[]);
        let result = self
            .scan_with(kind, &[terms, identity], |it, pair| vec![it.binary(op, pair[0], pair[1])]);
        if op == Add { self.summed(result) } else { result }
    }

    /// Composes the maps `x -> m x + c`, which do not commute.
    fn composed_maps(&mut self, kind: OpKind, tile: Value) -> Value {
        let addends = self.suited(tile, Dtype::is_int);
        let factors = self.with_constant(BinaryOp::Or, addends, 1);
        let [one, zero] = [1, 0].map(|value| self.number(self.type_of(addends).dtype, value));
        self.scan_with(kind, &[factors, addends, one, zero], |it, params| {
            let [factor, scaled] =
                [0, 1].map(|slot| it.binary(BinaryOp::Mul, params[slot], params[2]));
            vec![factor, it.binary(BinaryOp::Add, scaled, params[3])]
        })
    }

    /// Where the first greatest lane is, by a combiner that branches. Zero is below every key.
    fn greatest_with_place(&mut self, kind: OpKind, tile: Value, axis: usize) -> Value {
        let (keys, shape) = (self.suited(tile, is_key), self.type_of(tile).shape);
        let (keys, lanes) = (self.with_constant(BinaryOp::Max, keys, 1), self.lanes(shape, axis));
        let lanes = self.broadcast(lanes, shape);
        let [least, nowhere] = [keys, lanes].map(|tile| self.number(self.type_of(tile).dtype, 0));
        self.scan_with(kind, &[keys, lanes, least, nowhere], |it, params| {
            let rises = it.op(OpKind::Compare(CompareOp::Lt), &[params[0], params[2]]);
            let arms = [&params[2..], &params[..2]].map(|winner| {
                it.b.open_region(&[]);
                it.b.close_region(winner)
            });
            it.results(OpKind::If, &[rises], &arms)
        })
    }

    /// `x + y - k`, whose identity `k` is known only at run time.
    fn offset_sums(&mut self, kind: OpKind, tile: Value) -> Value {
        let (terms, offset) = (self.suited(tile, Dtype::is_int), self.uniform_index());
        let offset = self.cast(offset, self.type_of(terms).dtype);
        self.scan_with(kind, &[terms, offset], |it, pair| {
            let sum = it.binary(BinaryOp::Add, pair[0], pair[1]);
            vec![it.binary(BinaryOp::Sub, sum, offset)]
        })
    }

    pub(super) fn sort(&mut self) -> Value {
        let (tile, axis) = self.recent_with_axis();
        let mut keys = vec![self.suited(tile, is_key)];
        for _ in 0..self.tape.pick(&[0, 1, 1, 2]) {
            let dtype = self.dtype(is_key);
            keys.push(self.matching(Type { dtype, ..self.type_of(tile) }));
        }
        let mut sorted = self.results(OpKind::Sort(axis), &keys, &[]);
        let last = sorted.pop().expect("there is a key");
        self.scope.tiles.extend(sorted.pop());
        last
    }

    pub(super) fn histogram(&mut self) -> Value {
        let (tile, bins) = (self.recent(), self.tape.pick(&[1, 2, 4, 7, 32, 100]));
        let keys = self.cast(tile, Dtype::U64);
        self.op(OpKind::Histogram(bins), &[keys])
    }
}

fn is_key(dtype: Dtype) -> bool {
    !dtype.is_float() && !dtype.is_signed_int()
}
