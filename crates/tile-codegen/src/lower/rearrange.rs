//! Ops that pick elements out of a tile or a table by position.

use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, Lanes, MAX_RANK, Op, Scalar, TableId};

use super::shared::SharedTile;
use super::tile::{Tile, is_first_copy, thread_coords};
use super::window::Bounds;
use super::{Lowering, words};
use crate::Target;
use crate::layout::{Layout, SharedLayout};
use crate::thread::{Builder, Kind, Reg, Space, Update, Use};

/// Elements in row-major order, at an address.
struct Array {
    space: Space,
    address: Reg,
    dtype: Dtype,
    len: usize,
}

impl Array {
    /// The element at `position`, or zero if that is past the end or not `wanted`.
    fn get(&self, b: &mut Builder, wanted: Reg, position: Reg) -> Reg {
        let (inside, address) = self.locate(b, position);
        let (wanted, address) = (b.and(wanted, inside), b.split_address(address));
        let word = words::load(b, self.space, wanted, address, self.dtype, 1);
        words::unpack(b, self.dtype, &word, 1)[0]
    }

    /// Whether `position` is in the array, and its address.
    fn locate(&self, b: &mut Builder, position: Reg) -> (Reg, Reg) {
        let index = b.convert(position, b.dtype(self.address));
        let bytes = b.with(BinaryOp::Mul, index, self.dtype.size() as u64);
        (b.is(position, CompareOp::Lt, self.len as u64), b.add(self.address, bytes))
    }
}

impl Lowering<'_> {
    pub(super) fn slice(
        &mut self,
        from: &Tile,
        dtype: Dtype,
        lanes: Lanes,
        layout: Layout,
    ) -> Tile {
        let (shape, axis) = (from.layout.shape, lanes.axis);
        let in_place = layout
            .slice_source(shape, lanes)
            .is_some_and(|source| source.threads == from.layout.threads);
        let array = (!in_place).then(|| self.spill(from, dtype));
        let b = &mut self.b;
        let (threads, zero) = (thread_coords(b, &layout), b.constant(Scalar::from_bits(dtype, 0)));
        let (own, origin) = (b.convert(threads[axis], Dtype::I64), b.int(Dtype::I64, 0));
        let own = if lanes.reversed { b.binary(BinaryOp::Sub, origin, own) } else { own };
        Tile::from_fn(layout, |offset| {
            let first = lanes.source(offset[axis] as usize);
            let (reached, ends) = (
                b.is(own, CompareOp::Ge, -first),
                b.is(own, CompareOp::Lt, shape[axis] as i64 - first),
            );
            let (inside, mut source) = (b.and(reached, ends), *offset);
            let Some(array) = &array else {
                source[axis] = first.rem_euclid(shape[axis].next_power_of_two() as i64) as u32;
                return b.select(inside, from.get(&source).unwrap_or(zero), zero);
            };
            source[axis] = first as u32;
            let (mut position, mut constant) = (b.int(Dtype::U32, 0), 0_u32);
            for (index, &extent) in shape.iter().enumerate() {
                let coord = b.convert(if index == axis { own } else { threads[index] }, Dtype::U32);
                let outer = b.with(BinaryOp::Mul, position, extent as u64);
                (position, constant) = (
                    b.add(outer, coord),
                    constant.wrapping_mul(extent as u32).wrapping_add(source[index]),
                );
            }
            let position = b.with(BinaryOp::Add, position, constant);
            array.get(b, inside, position)
        })
    }

    pub(super) fn take(&mut self, op: &Op, layout: Layout) -> Tile {
        let array = match self.plan.table_of(op) {
            Some(table) => self.table_array(table),
            None => {
                let from = self.tile(op.operands[0], &self.plan.operand_layout(op, 0, &layout));
                self.spill(&from, self.kernel.dtype(op.result()))
            }
        };
        let (positions, always) = (self.tile(op.operands[1], &layout), self.b.truth(true));
        Tile::new(
            layout,
            positions
                .regs
                .iter()
                .map(|&position| array.get(&mut self.b, always, position))
                .collect(),
        )
    }

    pub(super) fn table(&mut self, id: TableId, layout: Layout) -> Tile {
        let (array, table, b) = (self.table_array(id), &self.kernel[id], &mut self.b);
        let (thread, always) = (thread_coords(b, &layout)[0], b.truth(true));
        Tile::from_fn(layout, |offset| {
            let position = b.with(BinaryOp::Add, thread, offset[0]);
            match b.constant_of(position) {
                Some(known) => {
                    b.constant(Scalar::from_bits(table.dtype, table.bits[known.bits() as usize]))
                }
                None => array.get(b, always, position),
            }
        })
    }

    /// Counts in shared memory, with atomic additions.
    pub(super) fn histogram(&mut self, keys: &Tile, layout: Layout) -> Tile {
        let zeros = Tile::filled(layout, self.b.int(Dtype::U32, 0));
        let (counts, array) = self.write_array(&zeros, Dtype::U32);
        let b = &mut self.b;
        counts.touch(b, Use::Write);
        let (bounds, counter, one) = (
            Bounds::of_shape(b, &keys.layout),
            is_first_copy(b, &keys.layout),
            b.int(Dtype::U32, 1),
        );
        for (offset, &key) in keys.map.offsets().iter().zip(&keys.regs) {
            let (exists, (has_bin, address)) = (bounds.contain(b, offset), array.locate(b, key));
            let counted = b.and(exists, has_bin);
            let counted = b.and(counted, counter);
            b.emit(Kind::Atomic(Update::SHARED_ADD), &[counted, address, one], Dtype::U32, 1);
        }
        counts.read(b, layout)
    }

    /// `tile` in shared memory, ready for any thread to read.
    fn spill(&mut self, tile: &Tile, dtype: Dtype) -> Array {
        let (shared, array) = self.write_array(tile, dtype);
        shared.touch(&mut self.b, Use::Read);
        array
    }

    fn write_array(&mut self, tile: &Tile, dtype: Dtype) -> (SharedTile, Array) {
        let (b, shape) = (&mut self.b, tile.layout.shape);
        let shared = SharedTile::new(b, SharedLayout::row_major(shape, dtype.size()), dtype, 1);
        shared.touch(b, Use::Write);
        shared.write(b, tile, &[0; MAX_RANK]);
        let array = Array {
            space: Space::Shared,
            address: shared.address(b),
            dtype,
            len: shape.elements(),
        };
        (shared, array)
    }

    fn table_array(&mut self, id: TableId) -> Array {
        let (space, address) = if self.b.target == Target::SpirV {
            (Space::Table(id), self.b.int(Dtype::U32, 0))
        } else {
            let facts = IntFacts::of_type(Dtype::U64);
            (Space::ReadOnly, self.b.input(Kind::TableAddress(id), Dtype::U64, facts))
        };
        Array { space, address, dtype: self.kernel[id].dtype, len: self.kernel[id].bits.len() }
    }
}
