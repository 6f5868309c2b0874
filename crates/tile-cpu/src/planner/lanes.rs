//! Ops that a [`Routine`] does on whole row-major tiles.

use smallvec::{SmallVec, smallvec};
use tile_ir::{AtomicOp, BinaryOp, Dtype, Op, OpKind, Ordering, ParamId, TableId, Value};

use super::Planner;
use super::frame::Buffer;
use super::values::Place;
use crate::analysis::{Idiom, Placement, long_axes};
use crate::kernels::{self, Routine};
use crate::plan::{Input, Reg, Step, View};

impl<'k> Planner<'k> {
    /// Runs `routine` on `addresses` and then those of row-major `tiles`, spending a use of each.
    pub(super) fn routine(&mut self, routine: Routine, addresses: &[Reg], tiles: &[Value]) {
        let (mut operands, mut copies) = (SmallVec::from(addresses), Vec::<Buffer>::new());
        for &tile in tiles {
            self.force(tile);
            operands.push(match self.places[tile] {
                Place::Buffer(Buffer { address, .. }) | Place::Table(address) => address,
                Place::Loaded(ref view, _) => {
                    let view = view.clone();
                    self.in_place_if_dense(tile, &view, &mut copies)
                }
                _ => copies.push_mut(self.duplicate(tile)).address,
            });
        }
        self.frame.emit(Step::Routine(Box::new((routine, operands))));
        copies.into_iter().for_each(|copy| self.frame.free(copy));
        tiles.iter().for_each(|&tile| self.release(tile));
    }

    /// The address of a loaded tile if its strides turn out to be row-major, and else of a copy.
    fn in_place_if_dense(&mut self, tile: Value, view: &View, copies: &mut Vec<Buffer>) -> Reg {
        let (ty, address) = (self.kernel.type_of(tile), self.frame.variable());
        let (dense, mut condition) = (self.frame.dense(view.address, ty), self.frame.constant(0));
        for axis in long_axes(ty.shape) {
            let differs =
                self.frame.integer(BinaryOp::Xor, view.strides[axis], dense.strides[axis]);
            condition = self.frame.integer(BinaryOp::Or, condition, differs);
        }
        self.frame.assign(address, view.address);
        let start = self.frame.position();
        let copy = copies.push_mut(self.duplicate(tile)).address;
        self.frame.assign(address, copy);
        let then = self.frame.steps_since(start);
        self.frame.emit(Step::If { condition, then, otherwise: Vec::new() });
        address
    }

    pub(super) fn gather(&mut self, op: &Op, tensor: ParamId, idiom: Option<&Idiom>) -> Place<'k> {
        match idiom {
            Some(Idiom::Window(placement)) => {
                let site = self.placed_site(placement);
                self.load(op.result(), tensor, site)
            }
            Some(Idiom::Rows(placement)) => {
                let ty = self.kernel.type_of(op.result());
                let (result, cols) = (self.frame.buffer_for(ty), ty.shape[ty.shape.rank() - 1]);
                let strides =
                    [cols, 1].map(|lanes| self.frame.constant((lanes * ty.dtype.size()) as u64));
                let view = View { address: result.address, strides: strides.into_iter().collect() };
                let all = [ty.shape.elements() / cols, cols]
                    .map(|lanes| self.frame.constant(lanes as u64));
                self.gather_rows(&view, all, tensor, placement, &op.operands);
                Place::Buffer(result)
            }
            _ if self.kernel.shape(op.result()).elements() == 1 => self.gather_one(op, tensor),
            _ => self.gather_lanes(op, tensor),
        }
    }

    fn gather_one(&mut self, op: &Op, tensor: ParamId) -> Place<'k> {
        let [mask, offset] = [0, 1].map(|at| self.register(op.operands[at]));
        let size = self.frame.constant(self.kernel.dtype(op.result()).size() as u64);
        let (tensor, zero) =
            (self.frame.input(Input::Address(tensor)), self.frame.table(vec![0; 8]));
        let bytes = self.frame.integer(BinaryOp::Mul, offset, size);
        let element = self.frame.integer(BinaryOp::Add, tensor, bytes);
        Place::Table(self.frame.compute(OpKind::Select, Dtype::U64, &[mask, element, zero]))
    }

    /// `to` is a matrix of which `reach` is wanted, and `rows` are the mask and the offsets of its rows.
    pub(super) fn gather_rows(
        &mut self,
        to: &View,
        reach: [Reg; 2],
        tensor: ParamId,
        placement: &Placement,
        rows: &[Value],
    ) {
        let (shape, size) =
            (self.kernel.shape(placement.offsets), self.kernel[tensor].dtype.size());
        let (last, (first, steps)) = (shape.rank() - 1, self.linear(placement.offsets));
        let ((starts, ends), zero) =
            (self.passing(&placement.tests, &shape), self.frame.constant(0));
        let fill = placement.fill.map_or(zero, |fill| self.register(fill));
        let tensor = self.frame.input(Input::Address(tensor));
        let routine = kernels::gather_rows(shape.elements(), size);
        let scalars = [
            to.address,
            to.strides[0],
            to.strides[1],
            reach[0],
            reach[1],
            tensor,
            first,
            steps[last],
            starts[last],
            ends[last],
            fill,
        ];
        self.routine(routine, &scalars, rows);
    }

    fn gather_lanes(&mut self, op: &Op, tensor: ParamId) -> Place<'k> {
        let ty = self.kernel.type_of(op.result());
        let (result, tensor) =
            (self.frame.buffer_for(ty), self.frame.input(Input::Address(tensor)));
        let routine = kernels::gather(ty.shape.elements(), ty.dtype.size());
        self.routine(routine, &[result.address, tensor], &op.operands);
        Place::Buffer(result)
    }

    pub(super) fn scatter_lanes(&mut self, op: &Op, tensor: ParamId) {
        self.prepare_for(op.kind.effect());
        let (ty, tensor) =
            (self.kernel.type_of(op.operands[2]), self.frame.input(Input::Address(tensor)));
        self.routine(
            kernels::scatter(ty.shape.elements(), ty.dtype.size()),
            &[tensor],
            &op.operands,
        );
    }

    pub(super) fn atomic(
        &mut self,
        op: &Op,
        tensor: ParamId,
        update: AtomicOp,
        ordering: Ordering,
    ) -> Place<'k> {
        self.prepare_for(op.kind.effect());
        let (ty, mut tiles) = (self.kernel.type_of(op.result()), op.operands.clone());
        if let [_, _, x] = tiles[..] {
            self.uses[x] += 1;
            tiles.push(x);
        }
        let (old, tensor) = (self.frame.buffer_for(ty), self.frame.input(Input::Address(tensor)));
        let routine = kernels::atomic(update, ordering, ty.dtype, ty.shape.elements());
        self.routine(routine, &[old.address, tensor], &tiles);
        Place::Buffer(old)
    }

    pub(super) fn tally(&mut self, op: &Op, id: ParamId) {
        let (ty, tensor) = (self.kernel.type_of(op.result()), self.frame.input(Input::Address(id)));
        let sums = *self.tallies.entry(id).or_insert_with(|| {
            let sums = self.frame.permanent(kernels::TALLY_BYTES);
            self.frame
                .emit_once(Step::Routine(Box::new((kernels::start_tally(), smallvec![sums]))));
            self.frame.emit_at_end(Step::Routine(Box::new((
                kernels::settle(ty.dtype.size()),
                smallvec![sums, tensor],
            ))));
            sums
        });
        self.routine(
            kernels::tally(ty.shape.elements(), ty.dtype.size()),
            &[sums, tensor],
            &op.operands,
        );
    }

    pub(super) fn take_lanes(&mut self, op: &Op) -> Place<'k> {
        let (ty, source) = (self.kernel.type_of(op.result()), self.kernel.shape(op.operands[0]));
        if ty.shape.elements() == 1 {
            return self.take_one(op);
        }
        let result = self.frame.buffer_for(ty);
        let routine = kernels::take(ty.shape.elements(), source.elements(), ty.dtype.size());
        self.routine(routine, &[result.address], &op.operands);
        Place::Buffer(result)
    }

    fn take_one(&mut self, op: &Op) -> Place<'k> {
        let (source, position) = (op.operands[0], self.register(op.operands[1]));
        let (ty, View { mut address, strides }) = (self.kernel.type_of(source), self.view(source));
        let (frame, mut rest) = (&mut self.frame, position);
        for axis in long_axes(ty.shape).rev() {
            let lanes = frame.constant(ty.shape[axis] as u64);
            let lane = frame.integer(BinaryOp::Rem, rest, lanes);
            let offset = frame.integer(BinaryOp::Mul, lane, strides[axis]);
            address = frame.integer(BinaryOp::Add, address, offset);
            rest = frame.integer(BinaryOp::Div, rest, lanes);
        }
        let (to, zero) = (frame.variable(), frame.table(vec![0; 8]));
        let is_past = frame.compute(OpKind::Cast(Dtype::Bool), Dtype::U64, &[rest]);
        let address = frame.compute(OpKind::Select, Dtype::U64, &[is_past, zero, address]);
        frame.emit(Step::Read { to, address, size: ty.dtype.size() });
        self.release(source);
        Place::Register(to)
    }

    pub(super) fn histogram(&mut self, op: &Op, bins: usize) -> Place<'k> {
        let bytes = (bins + 1) * Dtype::U32.size();
        let (counts, lanes) =
            (self.frame.buffer(bytes), self.kernel.shape(op.operands[0]).elements());
        self.frame.clear(counts.address, bytes);
        self.routine(kernels::histogram(lanes, bins), &[counts.address], &op.operands);
        Place::Buffer(counts)
    }

    pub(super) fn table(&mut self, id: TableId) -> Place<'k> {
        let table = &self.kernel[id];
        let bytes = table
            .bits
            .iter()
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(table.dtype.size()));
        let address = self.tables.entry(OpKind::Table(id));
        Place::Table(*address.or_insert_with(|| self.frame.table(bytes.collect())))
    }
}
