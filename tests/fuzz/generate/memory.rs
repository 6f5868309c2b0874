//! Loads, stores, gathers, scatters and atomic updates.

use tile_ir::{
    AtomicOp, BinaryOp, CompareOp, Dtype, OpKind, Ordering, ParamId, Shape, Type, Value,
};

use super::Generator;
use super::params::Role;
use super::views::View;
use crate::case::MAX_TENSOR_RANK;

impl Generator<'_> {
    /// Now and then, an earlier output with this many axes.
    fn earlier_output(&mut self, dtype: Dtype, rank: usize) -> Option<ParamId> {
        self.reused(dtype, |it| matches!(it.role, Role::Cells(_)) && it.tile.rank() == rank)
    }

    pub(super) fn load(&mut self, dtype: Dtype, shape: Shape) -> Value {
        if shape.rank() > MAX_TENSOR_RANK || shape.is_empty() && !self.tape.one_in(4) {
            let flat = self.load(dtype, Shape::new(&[shape.elements()]).unwrap());
            return self.reshape(flat, &shape);
        }
        if let Some(tensor) = self.earlier_output(dtype, shape.rank()) {
            let window = self.cell_window(tensor, shape);
            return self.load_window(tensor, shape, &window);
        }
        let view = self.input_view(dtype, shape);
        let origins = Vec::from_iter(shape.iter().map(|&lanes| self.origin(lanes)));
        self.load_window(view.tensor, shape, &view.window(&origins))
    }

    pub(super) fn load_window(&mut self, tensor: ParamId, shape: Shape, window: &[Value]) -> Value {
        let fields = [vec![tensor], self.later_fields(tensor)].concat();
        let mut tiles = Vec::new();
        for field in fields {
            let tile = self.op(OpKind::Load(field, shape), window);
            self.note(tile).padded = true;
            tiles.push(self.read_from(field, tile));
        }
        self.scope.tiles.extend(&tiles[1..]);
        tiles[0]
    }

    /// Stores `tile`, and most often something in each later field too.
    fn store_window(&mut self, tensor: ParamId, window: &[Value], tile: Value) {
        let mut stores = vec![(tensor, tile)];
        for field in self.later_fields(tensor) {
            if !self.tape.one_in(12) {
                stores.push((field, self.matching(self.type_of(tile))));
            }
        }
        for (field, tile) in stores {
            self.results(OpKind::Store(field), &[window, &[tile]].concat(), &[]);
            self.written_to(field, tile);
        }
    }

    /// `tile` with as many axes as an output can have.
    fn storable(&mut self, tile: Value) -> Value {
        let shape = self.type_of(tile).shape;
        if (1..=MAX_TENSOR_RANK).contains(&shape.rank()) {
            tile
        } else {
            self.reshape(tile, &[shape.elements()])
        }
    }

    fn store(&mut self, tile: Value, may_overwrite: bool) {
        let tile = self.storable(tile);
        let Type { dtype, shape } = self.type_of(tile);
        let earlier = may_overwrite.then(|| self.earlier_output(dtype, shape.rank())).flatten();
        let tensor = earlier.unwrap_or_else(|| self.new_output(dtype, shape));
        let window = self.cell_window(tensor, shape);
        self.store_window(tensor, &window, tile);
    }

    /// It may read the tensor before or after, at the same place or at another.
    pub(super) fn store_recent(&mut self) -> Option<Value> {
        let tile = self.recent();
        let mut tile = self.storable(tile);
        let Type { dtype, shape } = self.type_of(tile);
        if self.tape.one_in(3) {
            let tensor = self.new_output(dtype, shape);
            let mut operands = self.cell_window(tensor, shape);
            let old = self.load_window(tensor, shape, &operands);
            tile = self.binary(
                if dtype == Dtype::Bool { BinaryOp::Xor } else { BinaryOp::Add },
                old,
                tile,
            );
            if self.tape.one_in(3) {
                operands = self.cell_window(tensor, shape);
            }
            self.store_window(tensor, &operands, tile);
        } else {
            self.store(tile, true);
        }
        self.tape.one_in(2).then(|| self.load(dtype, shape))
    }

    /// Stores the tiles that nothing has used, of those after the `first` in scope.
    pub(super) fn store_unused(&mut self, first: usize) {
        for tile in self.scope.tiles.split_off(first) {
            if !self.note(tile).used {
                let (tile, may_overwrite) = (self.filled(tile, 1), self.tape.one_in(6));
                self.store(tile, may_overwrite);
            }
        }
    }

    /// The mask and the offsets of the elements at these indices, as the front end writes them.
    fn places(&mut self, view: &View, indices: &[Value], shape: Shape) -> Vec<Value> {
        let (mut mask, mut offsets) = (None, view.offset);
        for (axis, &index) in indices.iter().enumerate() {
            let inside = self.op(OpKind::Compare(CompareOp::Lt), &[index, view.extents[axis]]);
            mask = Some(mask.map_or(inside, |mask| self.binary(BinaryOp::And, mask, inside)));
            let steps = self.cast(index, Dtype::I64);
            let distance = self.binary(BinaryOp::Mul, steps, view.strides[axis]);
            offsets = self.binary(BinaryOp::Add, offsets, distance);
        }
        let mut mask = mask.unwrap_or_else(|| self.number(Dtype::Bool, 1));
        if self.tape.one_in(4) {
            let more = self.mask(shape);
            mask = self.binary(BinaryOp::And, mask, more);
        }
        vec![mask, offsets]
    }

    /// Places in `view` for a tile of `shape`, which may be in order along some axes, or repeat.
    fn any_places(&mut self, view: &View, shape: Shape) -> Vec<Value> {
        let (rank, tile) = (view.extents.len(), self.arguments[view.tensor.index()].tile);
        let index = |axis: usize| match self.tape.below(3) {
            0 | 1 if rank == shape.rank() => self.ramp_along(shape, axis),
            _ => self.scattered(shape, tile.get(axis).copied().unwrap_or(4)),
        };
        let indices = Vec::from_iter((0..rank).map(index));
        self.places(view, &indices, shape)
    }

    pub(super) fn gather(&mut self) -> Value {
        let (dtype, shape) = (self.dtype(|_| true), self.shape());
        let tile =
            if self.tape.one_in(3) || shape.is_empty() { Shape::new(&[8]).unwrap() } else { shape };
        let view = match self.earlier_output(dtype, tile.rank()) {
            Some(tensor) => self.cell_view(tensor),
            None => self.input_view(dtype, tile),
        };
        let places = self.any_places(&view, shape);
        let tile = self.op(OpKind::Gather(view.tensor), &places);
        self.read_from(view.tensor, tile)
    }

    /// A scatter or any atomic update of the block's own cell, with one lane for each element.
    pub(super) fn update(&mut self) -> Option<Value> {
        let op = self.tape.one_in(2).then(|| self.tape.pick(AtomicOp::ALL));
        let tile = self.recent();
        let tile = self.suited(tile, |dtype| op.is_none_or(|op| op.accepts(dtype)));
        let (tile, compares) = (self.storable(tile), op == Some(AtomicOp::CompareExchange));
        let (Type { dtype, shape }, mut values) = (self.type_of(tile), vec![self.filled(tile, 1)]);
        // Every bit of a float that is compared must be known, so nothing else may write it.
        let is_private = compares && dtype.is_float();
        let earlier = (!is_private).then(|| self.earlier_output(dtype, shape.rank())).flatten();
        let tensor = earlier.unwrap_or_else(|| self.new_output(dtype, shape));
        self.arguments[tensor.index()].is_shared = !is_private;
        if compares {
            let expected = self.fitting(dtype, shape);
            values.insert(0, self.small(expected, dtype));
            values = values.into_iter().map(|value| self.with_bits(value)).collect();
        }
        let view = self.cell_view(tensor);
        let indices = Vec::from_iter((0..shape.rank()).map(|axis| self.own_ramp(shape, axis)));
        let operands = [self.places(&view, &indices, shape), values].concat();
        self.written_to(tensor, operands[operands.len() - 1]);
        let kind = op.map_or(OpKind::Scatter(tensor), |op| {
            OpKind::Atomic(tensor, op, self.tape.pick(Ordering::ALL))
        });
        let old = self.results(kind, &operands, &[]).pop().filter(|_| !self.tape.one_in(3))?;
        Some(self.read_from(tensor, old))
    }

    /// A cell has no tiles beyond its first, so this mostly starts at zero.
    fn own_ramp(&mut self, shape: Shape, axis: usize) -> Value {
        if self.tape.one_in(3) { self.ramp_along(shape, axis) } else { self.lanes(shape, axis) }
    }

    /// An update of elements that other lanes and blocks update too. An exchange writes only ones.
    pub(super) fn tally(&mut self) -> Option<Value> {
        use AtomicOp::{Add, And, Exchange, Max, Min, Or, Xor};
        let (op, tile) =
            (self.tape.pick(&[Add, Add, Add, Xor, Min, Max, And, Or, Exchange]), self.recent());
        let tile =
            self.suited(tile, |dtype| op.accepts(dtype) && !(op == Add && dtype.is_narrow_float()));
        let Type { dtype, shape } = self.type_of(tile);
        let tensor = self.reused(dtype, |it| it.role == Role::Tally(op));
        let tensor = tensor.unwrap_or_else(|| self.new_tally(dtype, op));
        let value = match op {
            Add => self.summable(tile),
            Exchange => self.number(dtype, 1),
            _ => tile,
        };
        let (value, view) = (self.filled(value, 1), self.whole(tensor));
        self.written_to(tensor, value);
        let operands = [self.any_places(&view, shape), vec![value]].concat();
        let kind = match self.tape.pick(&[&[Ordering::Relaxed; 4], Ordering::ALL].concat()) {
            Ordering::Relaxed if op == Exchange => OpKind::Scatter(tensor),
            ordering => OpKind::Atomic(tensor, op, ordering),
        };
        self.results(kind, &operands, &[]);
        None
    }
}
