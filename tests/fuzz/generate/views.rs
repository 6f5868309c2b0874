//! Views made inside a kernel. Every index within a view's extents leads to an element of its tensor.

use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, ParamId, Shape, Value, Window};

use super::params::Role;
use super::{Generator, Scale};
use crate::case::MAX_TENSOR_RANK;

#[derive(Clone)]
pub struct View {
    pub tensor: ParamId,
    pub offset: Value,
    pub extents: Vec<Value>,
    pub strides: Vec<Value>,
}

impl View {
    pub fn window(&self, origins: &[Value]) -> Vec<Value> {
        Window { offset: self.offset, origins, extents: &self.extents, strides: &self.strides }
            .operands()
    }
}

impl Generator<'_> {
    pub(super) fn whole(&mut self, tensor: ParamId) -> View {
        let rank = self.b.kernel()[tensor].rank();
        let [extents, strides] = [OpKind::Extent, OpKind::Stride]
            .map(|kind| (0..rank).map(|axis| self.op(kind(tensor, axis), &[])).collect());
        View { tensor, offset: self.number(Dtype::I64, 0), extents, strides }
    }

    fn advance(&mut self, view: &mut View, axis: usize, steps: Value) {
        let steps = self.cast(steps, Dtype::I64);
        let distance = self.binary(BinaryOp::Mul, steps, view.strides[axis]);
        view.offset = self.binary(BinaryOp::Add, view.offset, distance);
    }

    /// Keeps at most `len` elements along `axis`, from `start`.
    fn narrow(&mut self, view: &mut View, axis: usize, start: Value, len: Option<Value>) {
        let rest = self.binary(BinaryOp::SaturatingSub, view.extents[axis], start);
        view.extents[axis] = len.map_or(rest, |len| self.binary(BinaryOp::Min, rest, len));
        self.advance(view, axis, start);
    }

    /// Most often `view` as it is; or else sliced, flipped, thinned or with two axes swapped.
    pub(super) fn varied(&mut self, mut view: View) -> View {
        let rank = view.extents.len();
        while rank > 0 && self.tape.one_in(if self.scale == Scale::Products { 16 } else { 6 }) {
            let axis = self.tape.below(rank);
            match self.tape.below(5) {
                0 => {
                    let start = self.uniform_index();
                    self.narrow(&mut view, axis, start, None);
                }
                1 => {
                    let end = self.uniform_index();
                    view.extents[axis] = self.binary(BinaryOp::Min, view.extents[axis], end);
                }
                2 => {
                    let last = self.with_constant(BinaryOp::Sub, view.extents[axis], 1);
                    self.advance(&mut view, axis, last);
                    view.strides[axis] =
                        self.op(OpKind::Unary(tile_ir::UnaryOp::Neg), &[view.strides[axis]]);
                }
                3 => {
                    view.extents[axis] = self.div_ceil(view.extents[axis], 2);
                    view.strides[axis] = self.with_constant(BinaryOp::Mul, view.strides[axis], 2);
                }
                _ => [&mut view.extents, &mut view.strides]
                    .into_iter()
                    .for_each(|it| it.swap(axis, rank - 1)),
            }
        }
        view
    }

    /// A view of an input, for tiles of `shape`. The tensor may have an axis more, or an axis less.
    pub(super) fn input_view(&mut self, dtype: Dtype, shape: Shape) -> View {
        let (rank, mut extents) = (shape.rank(), shape.to_vec());
        let (axis, choice) = (self.tape.below(rank.max(1)), self.tape.below(12));
        match choice {
            10 if rank > 0 => _ = extents.remove(axis),
            11 if (1..MAX_TENSOR_RANK).contains(&rank) && self.scale == Scale::Tiny => {
                extents.insert(axis, 3)
            }
            _ => {}
        }
        let tensor = self.input(dtype, Shape::new(&extents).unwrap());
        let mut view = self.whole(tensor);
        if extents.len() < rank {
            let repeats = if self.tape.one_in(2) {
                self.uniform_index()
            } else {
                self.index(4 * shape[axis])
            };
            view.extents.insert(axis, self.with_constant(BinaryOp::Min, repeats, 1 << 40));
            view.strides.insert(axis, self.number(Dtype::I64, 0));
        } else if extents.len() > rank {
            let index = self.uniform_index();
            self.advance(&mut view, axis, index);
            view.strides.remove(axis);
            let inside =
                self.op(OpKind::Compare(CompareOp::Lt), &[index, view.extents.remove(axis)]);
            let none = self.index(0);
            view.extents[0] = self.op(OpKind::Select, &[inside, view.extents[0], none]);
        }
        self.varied(view)
    }

    /// Where this block's cell starts along `axis`, unless it takes the whole axis.
    fn cell_start(&mut self, tensor: ParamId, axis: usize) -> Option<Value> {
        let (role, cell) =
            (self.arguments[tensor.index()].role, self.arguments[tensor.index()].tile);
        let Role::Cells(along) = role else { unreachable!("only these have cells") };
        let (grid, mut number) = (self.grid, None);
        for grid_axis in (0..3).filter(|&it| along[it] == axis && grid[it] > 1) {
            let id = self.op(OpKind::BlockId(grid_axis), &[]);
            number = Some(number.map_or(id, |outer| {
                let first = self.with_constant(BinaryOp::Mul, outer, grid[grid_axis]);
                self.binary(BinaryOp::Add, first, id)
            }));
        }
        Some(self.tile_origin(number?, cell[axis]))
    }

    /// A view of nothing but this block's cell of `tensor`.
    pub(super) fn cell_view(&mut self, tensor: ParamId) -> View {
        let (mut view, cell) = (self.whole(tensor), self.arguments[tensor.index()].tile);
        for axis in 0..cell.rank() {
            if let Some(start) = self.cell_start(tensor, axis) {
                let len = self.index(cell[axis]);
                self.narrow(&mut view, axis, start, Some(len));
            }
        }
        self.varied(view)
    }

    /// A window for a tile of `shape` that stays within this block's cell of `tensor`.
    pub(super) fn cell_window(&mut self, tensor: ParamId, shape: Shape) -> Vec<Value> {
        let cell = self.arguments[tensor.index()].tile;
        if shape.iter().zip(cell.iter()).any(|(lanes, room)| lanes > room) || self.tape.one_in(6) {
            let view = self.cell_view(tensor);
            let origins = shape
                .iter()
                .map(|_| if self.tape.one_in(4) { self.uniform_index() } else { self.index(0) });
            return view.window(&Vec::from_iter(origins));
        }
        let view = self.whole(tensor);
        let origin = |axis: usize| {
            let Some(start) = self.cell_start(tensor, axis) else {
                return self.origin(shape[axis]);
            };
            match self.tape.below(1 + cell[axis] - shape[axis]) {
                0 => start,
                shift => self.with_constant(BinaryOp::Add, start, shift),
            }
        };
        view.window(&Vec::from_iter((0..shape.rank()).map(origin)))
    }
}
