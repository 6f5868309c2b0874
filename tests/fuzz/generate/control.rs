//! Branches, loops, maps and exits.

use tile_ir::{BinaryOp, CompareOp, Dtype, Iteration, Lanes, OpKind, RegionId, Shape, Type, Value};

use super::exact::Note;
use super::{Generator, Scale};

impl Generator<'_> {
    /// A region whose parameters are like `like`. `body` gives its yields.
    fn region(
        &mut self,
        like: &[(Type, Note)],
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> RegionId {
        let outer = self.scope.clone();
        let params = self.b.open_region(&Vec::from_iter(like.iter().map(|&(ty, _)| ty)));
        params.iter().zip(like).for_each(|(&param, &(_, note))| *self.note(param) = note);
        let mut yields = body(self, &params);
        // Where lanes differ, a result has the padding of code that its lane did not run. The
        // reference runs one lane at a time, and cannot tell.
        if !outer.outer.is_empty() {
            yields = yields.into_iter().map(|value| self.filled(value, 4)).collect();
        }
        yields.iter().for_each(|&value| self.note(value).used = true);
        if !self.in_map() {
            self.store_unused(outer.tiles.len());
        }
        self.scope = outer;
        self.b.close_region(&yields)
    }

    /// The last of `results`. The others come into scope.
    fn last_of(&mut self, mut results: Vec<Value>) -> Option<Value> {
        let last = results.pop();
        self.scope.tiles.extend(results);
        last
    }

    pub(super) fn branch(&mut self) -> Option<Value> {
        let condition = self.condition();
        let like = Vec::from_iter((0..self.tape.pick(&[1, 1, 2, 0])).map(|_| self.recent()));
        let arms = [(); 2].map(|()| {
            self.region(&[], |it, _| {
                it.statements(2);
                like.iter().map(|&tile| it.successor(tile)).collect()
            })
        });
        let results = self.results(OpKind::If, &[condition], &arms);
        self.last_of(results)
    }

    /// `tile`, or another of its type.
    fn successor(&mut self, tile: Value) -> Value {
        if self.tape.below(4) == 0 { tile } else { self.matching(self.type_of(tile)) }
    }

    pub(super) fn exit(&mut self) -> Option<Value> {
        let [x, y] = [(); 2].map(|()| self.any_index());
        let condition = self.op(OpKind::Compare(CompareOp::Eq), &[x, y]);
        let then = self.region(&[], |it, _| it.results(OpKind::Exit, &[], &[]));
        let otherwise = self.region(&[], |_, _| Vec::new());
        self.results(OpKind::If, &[condition], &[then, otherwise]).pop()
    }

    /// A counted loop, or an open one that does much the same. `body` gets the counter and the variables.
    pub(super) fn looping(
        &mut self,
        [start, end]: [Value; 2],
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let is_open = self.tape.one_in(if self.scale == Scale::Products { 12 } else { 4 });
        let varies = self.in_map();
        let like = |&value: &Value| {
            let ty = self.type_of(value);
            (ty, Note { loose: ty.dtype.is_float(), padded: true, varies, ..Note::default() })
        };
        let like = Vec::from_iter([start].iter().chain(initial).map(like));
        let region = self.region(&like, |it, params| {
            let counter = it.cast(params[0], Dtype::U64);
            it.scope.indices.push(counter);
            it.scope.counter = Some(counter);
            let next = body(it, counter, &params[1..]);
            if !is_open {
                return next;
            }
            let again = it.op(OpKind::Compare(CompareOp::Lt), &[params[0], end]);
            // It must not be filled, which would make it true.
            it.note(again).padded = false;
            [vec![again, it.with_constant(BinaryOp::Add, params[0], 1)], next].concat()
        });
        let results = if is_open {
            self.results(OpKind::Loop, &[&[start], initial].concat(), &[region]).split_off(1)
        } else {
            self.results(OpKind::For, &[&[start, end], initial].concat(), &[region])
        };
        // Lanes that are padding skip it.
        results.iter().for_each(|&result| self.note(result).varies |= varies);
        results
    }

    /// A range of at most four integers, which may be empty, backwards or at the end of its type.
    fn bounds(&mut self) -> [Value; 2] {
        let count = match self.tape.below(3) {
            1 if self.in_map() => self.index_from_data(),
            2 => self.any_extent(),
            _ => self.any_index(),
        };
        let count = match self.tape.below(4) {
            0 => self.index(2),
            1 => {
                let lanes = self.scope.axes[self.tape.below(3)].lanes;
                let tiles = self.div_ceil(count, lanes);
                self.with_constant(BinaryOp::Min, tiles, 4)
            }
            2 => self.with_constant(BinaryOp::Min, count, 3),
            _ => self.with_constant(BinaryOp::Rem, count, 4),
        };
        if !self.tape.one_in(4) {
            let start = self.tape.pick(&[0, 0, 0, 1]);
            return [self.index(start), count];
        }
        let dtype = self.dtype(Dtype::is_int);
        let (least, greatest) = dtype.int_range();
        let start = self.tape.pick(&[0, least.max(-2), least, greatest - 4, greatest / 2 - 1]);
        let (start, count) = (self.number(dtype, start), self.cast(count, dtype));
        let end = self.binary(BinaryOp::Add, start, count);
        if self.tape.one_in(8) { [end, start] } else { [start, end] }
    }

    pub(super) fn repeat(&mut self) -> Value {
        let bounds = self.bounds();
        let initial = Vec::from_iter((0..self.tape.pick(&[1, 1, 2, 3])).map(|_| self.recent()));
        let results = self.looping(bounds, &initial, |it, counter, variables| {
            if !it.note(counter).varies && !it.tape.one_in(3) {
                it.scope.axes[it.tape.below(3)].index = counter;
            }
            variables.iter().for_each(|&variable| it.note(variable).used = true);
            it.scope.tiles.extend(variables);
            it.statements(3);
            variables.iter().map(|&variable| it.next_value(variable, 2)).collect()
        });
        self.last_of(results).expect("there is a variable")
    }

    /// What a loop makes of `variable`: often a step, which skips padding, perhaps within branches.
    fn next_value(&mut self, variable: Value, depth: usize) -> Value {
        let Type { dtype, shape } = self.type_of(variable);
        match self.tape.below(if depth == 0 { 4 } else { 8 }) {
            3 => {
                let other = self.successor(variable);
                if other == variable { other } else { self.filled(other, 3) }
            }
            4 | 5 => {
                let condition = self.condition();
                let arms = [(); 2]
                    .map(|()| self.region(&[], |it, _| vec![it.next_value(variable, depth - 1)]));
                self.results(OpKind::If, &[condition], &arms)[0]
            }
            6 => {
                let (mask, next) = (self.mask(shape), self.next_value(variable, depth - 1));
                let mask = self.filled(mask, 3);
                self.op(OpKind::Select, &[mask, next, variable])
            }
            7 => {
                let next = self.next_value(variable, depth - 1);
                self.next_value(next, 0)
            }
            _ => {
                let term = self.fitting(dtype, shape);
                self.step(variable, term)
            }
        }
    }

    /// `variable ⊕ term`.
    fn step(&mut self, variable: Value, term: Value) -> Value {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Sub, Xor};
        let dtype = self.type_of(variable).dtype;
        match self.tape.pick(&[Add, Add, Max, Min, Mul, Sub, And, Or, Xor]) {
            Mul if dtype.is_float() => {
                let factors = [term, self.fitting(dtype, self.type_of(variable).shape)];
                let [x, y] = factors.map(|factor| self.summable(factor));
                self.op(OpKind::MulAdd, &[x, y, variable])
            }
            op if !op.accepts(dtype) => self.binary(Max, variable, term),
            op if self.tape.one_in(4) => self.binary(op, term, variable),
            op => self.binary(op, variable, term),
        }
    }

    /// The steps of an unrolled loop, whose loads move along one axis.
    pub(super) fn unrolled(&mut self) -> Value {
        let (mut variable, axis) = (self.recent(), self.tape.below(3));
        let Type { dtype, shape } = self.type_of(variable);
        let (first, series) = (self.scope.axes[axis].index, self.index(0).index() as u32);
        for index in 0..self.tape.pick(&[2, 3]) {
            self.scope.axes[axis].index = self.with_constant(BinaryOp::Add, first, index as usize);
            let term = self.fresh(dtype, shape);
            let next = self.step(variable, term);
            variable = self.op(OpKind::Step(Iteration { series, index }), &[variable, next]);
        }
        self.scope.axes[axis].index = first;
        variable
    }

    /// `tile`, or its first few lanes: the reference runs a map's body once for each.
    fn few_lanes(&mut self, mut tile: Value) -> Value {
        let most = if self.in_map() { 2 } else { 64 };
        while self.type_of(tile).shape.elements() > most {
            let shape = self.type_of(tile).shape;
            let axis = (0..shape.rank()).max_by_key(|&axis| shape[axis]).expect("it has lanes");
            let len = (shape[axis] * most / shape.elements()).max(1);
            tile = self.op(OpKind::Slice(Lanes { axis, start: 0, len, reversed: false }), &[tile]);
        }
        let shape = self.type_of(tile).shape;
        if shape.rank() > 2 { self.reshape(tile, &[shape.elements()]) } else { tile }
    }

    pub(super) fn map(&mut self) -> Value {
        let (tile, _) = self.recent_with_axis();
        let mut operands = vec![self.few_lanes(tile)];
        if self.tape.one_in(2) {
            let dtype = self.dtype(|_| true);
            operands.push(self.fitting(dtype, self.type_of(operands[0]).shape));
        }
        // The result has the padding of the outer map's operands too, which the reference must be shown.
        let own = operands.len();
        operands.extend(&self.scope.lanes);
        let like = |&tile: &Value| {
            (Type::scalar(self.type_of(tile).dtype), Note { varies: true, ..*self.note(tile) })
        };
        let like = Vec::from_iter(operands.iter().map(like));
        let region = self.region(&like, |it, params| {
            if !it.in_map() {
                it.scope.may_exit = it.tape.one_in(4);
                it.budget += 3;
            }
            it.scope.outer.extend(it.scope.tiles.drain(..).chain([tile]));
            it.scope.tiles.extend(&params[..own]);
            it.scope.lanes = params.to_vec();
            it.statements(4);
            (0..it.tape.pick(&[1, 1, 2])).map(|_| it.lane_result()).collect()
        });
        let results = self.results(OpKind::Map, &operands, &[region]);
        let varies = self.in_map();
        results.iter().for_each(|&result| self.note(result).varies = varies);
        self.last_of(results).expect("it yields a scalar")
    }

    /// One element of a recent tile.
    fn lane_result(&mut self) -> Value {
        let tile = self.recent();
        match self.type_of(tile).shape.elements() {
            1 => self.reshape(tile, &[]),
            count => {
                let position = self.scattered(Shape::SCALAR, count - 1);
                self.op(OpKind::Take, &[tile, position])
            }
        }
    }
}
