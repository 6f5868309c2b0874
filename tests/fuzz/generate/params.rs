//! The kernel's parameters, each made when a statement first needs it, and who may write where.

use tile_ir::{AtomicOp, Dtype, OpKind, Param, ParamId, ParamKind, Shape, Value};

use super::exact::Size;
use super::{Generator, Scale};
use crate::case::{Data, FIELD_TYPES, MAX_TENSOR_RANK, Spec};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Scalar,
    Input,
    /// It is cut into cells, and each block reads and writes only its own. For each axis of the
    /// grid, this is the tensor's axis along which its blocks lie.
    Cells([usize; 3]),
    /// All blocks update it by this op, whose order does not matter, and none reads it.
    Tally(AtomicOp),
}

pub struct Argument {
    pub id: ParamId,
    pub spec: Spec,
    pub role: Role,
    /// The shape of the tile that it was made for, or of a cell.
    pub tile: Shape,
    /// Whether later statements may use it too.
    pub is_shared: bool,
}

impl Generator<'_> {
    /// An extent that about this many tiles cover.
    pub(super) fn length(&mut self, lanes: usize, tiles: usize) -> usize {
        let short = match self.tape.below(32) {
            0..14 => 0,
            31 => lanes * tiles,
            30 => lanes,
            // Rows of whole vectors.
            _ if self.scale == Scale::Products && !self.tape.one_in(8) => self.tape.pick(&[8, 16]),
            14..18 => lanes / 2,
            _ => 1 + self.tape.below(lanes) / 2,
        };
        (lanes * tiles).saturating_sub(short)
    }

    /// A tensor's extent along an axis that takes at least this many tiles of `lanes`.
    fn extent_for(&mut self, lanes: usize, tiles: usize) -> usize {
        let axis =
            self.scope.axes.iter().find(|it| it.lanes == lanes && it.length > lanes * (tiles - 1));
        match axis.copied() {
            Some(axis) if !self.tape.one_in(8) => axis.length,
            _ => self.length(lanes, tiles),
        }
    }

    fn spec(&mut self, data: Data, extents: Vec<usize>) -> Spec {
        let (rank, seed) = (extents.len(), self.tape.below(1 << 16) as u64);
        let order =
            if self.tape.one_in(3) { self.tape.permutation(rank) } else { (0..rank).collect() };
        let mut spec = Spec { data, seed, extents, order, ..Spec::default() };
        if self.tape.one_in(if self.scale == Scale::Products { 10 } else { 2 }) {
            for axis in 0..rank {
                let margins: &[usize] =
                    if spec.extents[axis] < 8 { &[0, 0, 1] } else { &[0, 0, 1, 2, 8] };
                [spec.before[axis], spec.after[axis]] = [(); 2].map(|()| self.tape.pick(margins));
                spec.flipped[axis] = self.tape.one_in(5);
            }
            spec.gap = self.tape.pick(&[0, 0, 0, 0, 1]);
            spec.misalignment = self.tape.pick(&[0, 0, 1, 2, 4]);
        }
        spec
    }

    fn add(&mut self, dtype: Dtype, role: Role, tile: Shape, spec: Spec) -> ParamId {
        let (letter, kind) = match role {
            Role::Scalar => ('s', ParamKind::Scalar),
            Role::Input => ('x', ParamKind::Tensor { rank: tile.rank(), writable: false }),
            _ => ('y', ParamKind::Tensor { rank: tile.rank(), writable: true }),
        };
        let is_compound =
            role != Role::Scalar && FIELD_TYPES.contains(&dtype) && self.tape.one_in(4);
        let (first, fields) =
            (self.arguments.len(), if is_compound { self.tape.pick(&[2, 2, 4, 3]) } else { 1 });
        for field in 0..fields {
            let id =
                self.b.param(Param { name: format!("{letter}{}", first + field), dtype, kind });
            let spec =
                Spec { seed: spec.seed + field as u64, is_next_field: field > 0, ..spec.clone() };
            self.arguments.push(Argument { id, spec, role, tile, is_shared: true });
        }
        self.arguments[first].id
    }

    /// The fields that follow `tensor` in its element. A window of one suits them all.
    pub(super) fn later_fields(&self, tensor: ParamId) -> Vec<ParamId> {
        let later = self.arguments[tensor.index() + 1..].iter();
        let later = later.take_while(|it| it.spec.is_next_field);
        later.filter(|it| it.is_shared).map(|it| it.id).collect()
    }

    fn data(&mut self) -> Data {
        self.tape.pick(&[Data::Small, Data::Small, Data::Ordinary, Data::Ordinary, Data::Wild])
    }

    /// Now and then, a parameter that is there already and `suits`.
    pub(super) fn reused(
        &mut self,
        dtype: Dtype,
        suits: impl Fn(&Argument) -> bool,
    ) -> Option<ParamId> {
        let is_fit =
            |it: &&Argument| it.is_shared && self.b.kernel()[it.id].dtype == dtype && suits(it);
        let known = Vec::from_iter(self.arguments.iter().rev().filter(is_fit).map(|it| it.id));
        (!known.is_empty() && self.tape.below(3) < 2).then(|| self.tape.pick(&known))
    }

    pub(super) fn scalar_argument(&mut self, dtype: Dtype) -> Value {
        let id = self.reused(dtype, |it| it.role == Role::Scalar).unwrap_or_else(|| {
            let spec = Spec {
                data: self.data(),
                seed: self.tape.below(1 << 16) as u64,
                ..Spec::default()
            };
            self.add(dtype, Role::Scalar, Shape::SCALAR, spec)
        });
        self.op(OpKind::Argument(id), &[])
    }

    /// The extent of some tensor, if there is one.
    pub(super) fn any_extent(&mut self) -> Value {
        let axes =
            self.arguments.iter().flat_map(|it| (0..it.tile.rank()).map(|axis| (it.id, axis)));
        let axes = Vec::from_iter(axes);
        if axes.is_empty() {
            return self.index(1);
        }
        let (id, axis) = self.tape.pick(&axes);
        self.op(OpKind::Extent(id, axis), &[])
    }

    /// A tensor to read tiles of this shape from.
    pub(super) fn input(&mut self, dtype: Dtype, tile: Shape) -> ParamId {
        self.reused(dtype, |it| it.role == Role::Input && it.tile == tile).unwrap_or_else(|| {
            let extents = tile.iter().map(|&lanes| self.extent_for(lanes, 1)).collect();
            let data = self.data();
            self.new_input(dtype, tile, data, extents)
        })
    }

    pub(super) fn new_input(
        &mut self,
        dtype: Dtype,
        tile: Shape,
        data: Data,
        extents: Vec<usize>,
    ) -> ParamId {
        let spec = self.spec(data, extents);
        self.add(dtype, Role::Input, tile, spec)
    }

    /// A new tensor with a cell for each block, into which this tile fits.
    pub(super) fn new_output(&mut self, dtype: Dtype, tile: Shape) -> ParamId {
        assert!((1..=MAX_TENSOR_RANK).contains(&tile.rank()));
        let along = [0, 1, 2].map(|grid_axis| {
            let lanes = self.scope.axes[grid_axis].lanes;
            let mut axes = (0..tile.rank()).cycle().skip(grid_axis).take(tile.rank());
            axes.find(|&axis| tile[axis] == lanes).unwrap_or(0)
        });
        let (mut cell, mut extents) = (tile, Vec::new());
        for axis in 0..tile.rank() {
            let blocks = (0..3).filter(|&it| along[it] == axis).map(|it| self.grid[it]).product();
            if self.scale == Scale::Tiny && self.tape.one_in(6) {
                cell = cell.with_extent(axis, tile[axis] + self.tape.pick(&[1, tile[axis]]));
            }
            extents.push(self.extent_for(cell[axis], blocks));
        }
        let spec = self.spec(Data::Small, extents);
        self.add(dtype, Role::Cells(along), cell, spec)
    }

    pub(super) fn new_tally(&mut self, dtype: Dtype, op: AtomicOp) -> ParamId {
        let extents =
            Vec::from_iter((0..self.tape.pick(&[1, 1, 2])).map(|_| self.tape.pick(&[1, 3, 8, 20])));
        let (tile, spec) = (Shape::new(&extents).unwrap(), self.spec(Data::Small, extents));
        self.add(dtype, Role::Tally(op), tile, spec)
    }

    /// Notes that `tile` was read from `tensor`.
    pub(super) fn read_from(&mut self, tensor: ParamId, tile: Value) -> Value {
        let Argument { role, ref spec, .. } = self.arguments[tensor.index()];
        let size =
            if role == Role::Input && spec.data == Data::Small { Size::Small } else { Size::Any };
        // What is written later, or in a later iteration, is not known yet.
        let loose = role != Role::Input && self.type_of(tile).dtype.is_float();
        let note = self.note(tile);
        (note.size, note.loose) = (size, loose);
        tile
    }

    /// Notes that `tile` is written to `tensor`.
    pub(super) fn written_to(&mut self, tensor: ParamId, tile: Value) {
        self.arguments[tensor.index()].spec.has_loose_zeros |= self.note(tile).loose;
    }
}
