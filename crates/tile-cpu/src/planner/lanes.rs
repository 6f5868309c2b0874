//! Ops that a [`Routine`] does on whole row-major tiles.

use smallvec::SmallVec;
use tile_ir::{AtomicOp, Dtype, Op, OpKind, Ordering, ParamId, TableId, Value};

use super::Planner;
use super::frame::Buffer;
use super::values::Place;
use crate::analysis::{Idiom, Placement};
use crate::kernels::{self, Routine};
use crate::plan::{Input, Reg, Step};

impl<'k> Planner<'k> {
    /// Runs `routine` on `addresses` and then those of row-major `tiles`, spending a use of each.
    pub(super) fn routine(&mut self, routine: Routine, addresses: &[Reg], tiles: &[Value]) {
        let (mut operands, mut copies) = (SmallVec::from(addresses), Vec::<Buffer>::new());
        for &tile in tiles {
            self.force(tile);
            operands.push(match self.places[tile] {
                Place::Buffer(Buffer { address, .. }) | Place::Table(address) => address,
                _ => copies.push_mut(self.duplicate(tile)).address,
            });
        }
        self.frame.emit(Step::Routine(Box::new((routine, operands))));
        copies.into_iter().for_each(|copy| self.frame.free(copy));
        tiles.iter().for_each(|&tile| self.release(tile));
    }

    pub(super) fn gather(&mut self, op: &Op, tensor: ParamId, idiom: Option<&Idiom>) -> Place<'k> {
        match idiom {
            Some(Idiom::Window(placement)) => {
                let site = self.placed_site(placement);
                self.load(op.result(), tensor, site)
            }
            Some(Idiom::Rows(placement)) => self.gather_rows(op, tensor, placement),
            _ if self.kernel.shape(op.result()).elements() == 1 => self.gather_one(op, tensor),
            _ => self.gather_lanes(op, tensor),
        }
    }

    fn gather_one(&mut self, op: &Op, tensor: ParamId) -> Place<'k> {
        let [mask, offset] = [0, 1].map(|at| self.register(op.operands[at]));
        let size = self.frame.constant(self.kernel.dtype(op.result()).size() as u64);
        let (tensor, zero) =
            (self.frame.input(Input::Address(tensor)), self.frame.table(vec![0; 8]));
        let element = self.frame.call(
            |tensor, offset, size| tensor.wrapping_add(offset.wrapping_mul(size)),
            [tensor, offset, size],
        );
        Place::Table(self.frame.compute(OpKind::Select, Dtype::U64, &[mask, element, zero]))
    }

    fn gather_rows(&mut self, op: &Op, tensor: ParamId, placement: &Placement) -> Place<'k> {
        let ty = self.kernel.type_of(op.result());
        let (last, (first, steps)) = (ty.shape.rank() - 1, self.linear(placement.offsets));
        let (starts, ends) = self.passing(&placement.tests, &ty.shape);
        let fill = placement
            .fill
            .map(|fill| self.register(fill))
            .unwrap_or_else(|| self.frame.constant(0));
        let (result, tensor) =
            (self.frame.buffer_for(ty), self.frame.input(Input::Address(tensor)));
        let routine = kernels::gather_rows(
            ty.shape.elements() / ty.shape[last],
            ty.shape[last],
            ty.dtype.size(),
        );
        let scalars = [result.address, tensor, first, steps[last], starts[last], ends[last], fill];
        self.routine(routine, &scalars, &op.operands);
        Place::Buffer(result)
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

    pub(super) fn take_lanes(&mut self, op: &Op) -> Place<'k> {
        let (ty, source) = (self.kernel.type_of(op.result()), self.kernel.shape(op.operands[0]));
        let result = self.frame.buffer_for(ty);
        let routine = kernels::take(ty.shape.elements(), ty.dtype.size(), source.elements());
        self.routine(routine, &[result.address], &op.operands);
        Place::Buffer(result)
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
