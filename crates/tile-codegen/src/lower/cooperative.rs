//! Products by cooperative matrices. No one knows which lane holds which element of one, so
//! elements reach them and leave them through shared memory.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::{BinaryOp, CompareOp, Dtype, MAX_RANK, Op, Value};

use super::Lowering;
use super::cast::cast;
use super::shared::{SharedCursor, SharedTile};
use super::tile::Tile;
use crate::layout::{Bit, Coord, Layout, SharedLayout, Tiling, spread};
use crate::thread::{Builder, Kind, Lines, Matrix, MatrixType, Part, Reg, Use};
use crate::{Feature, MatrixShape};

impl Lowering<'_> {
    pub(super) fn cooperative_product(&mut self, op: &Op) {
        let (matrix, tiling) = self.plan.cooperative(op).expect("the plan has found matrices");
        self.used = self.used.with(Feature::Cooperative);
        let sums = self.matrices_of(op.operands[2], op.result());
        let [left, right] = self.share_operands(op, matrix.operand, &tiling);

        let MatrixShape { rows, columns, depth, operand: dtype, sum } = matrix;
        let (steps, b) = (self.kernel.shape(op.operands[1])[0] / depth, &mut self.b);
        // A driver makes many instructions of each product, so it is left to unroll the steps of `k`.
        let initial = [&sums[..], &[b.int(Dtype::U32, 0)]].concat();
        let mut sums = b.open_loop(&initial);
        let step = sums.pop().expect("the loop carries its step");
        let [of_rows, of_columns] =
            [(left, Part::Left, [rows, depth]), (right, Part::Right, [depth, columns])].map(
                |((tile, lines), part, extents)| {
                    let (extents, kept) =
                        (extents.map(|it| it as u8), usize::from(part == Part::Right));
                    let stride = tile.layout.of_bit(Some(Bit::new(1 - kept, 0))).step;
                    let start = b.with(BinaryOp::Mul, step, stride * depth as u32);
                    let load = Matrix::Load(MatrixType { dtype, extents, part }, lines);
                    fragments(b, &SharedTile { start, ..tile }, &tiling, kept, load)
                },
            );
        let pairs = of_rows.iter().flat_map(|&x| of_columns.iter().map(move |&y| (x, y)));
        for (total, (x, y)) in sums.iter_mut().zip(pairs) {
            *total = b.emit(Kind::Matrix(Matrix::MulAdd), &[x, y, *total], sum, 1)[0];
        }
        let following = b.with(BinaryOp::Add, step, 1);
        let (always, again) = (b.truth(true), b.is(following, CompareOp::Lt, steps as u64));
        sums.push(following);
        let mut sums = b.close_loop(always, &initial, again, &sums);
        sums.pop();
        self.define_matrices(op.result(), sums);
    }

    /// Writes both operands to shared memory as `dtype`, each along the axis that its threads follow.
    fn share_operands(
        &mut self,
        op: &Op,
        dtype: Dtype,
        tiling: &Tiling,
    ) -> [(SharedTile, Lines); 2] {
        let tiles = [0, 1].map(|index| {
            let layout = self.plan.operand_layout(op, index, &tiling.registers);
            let (tile, from) =
                (self.tile(op.operands[index], &layout), self.kernel.dtype(op.operands[index]));
            Tile::new(
                layout,
                tile.regs.iter().map(|&x| cast(&mut self.b, x, from, dtype)).collect(),
            )
        });
        let lines = |tile: &Tile, padded| {
            SharedLayout::lines(tile.layout.shape, fastest(&tile.layout), dtype.size(), padded)
        };
        let padded_bytes: usize = tiles.iter().map(|tile| lines(tile, true).bytes).sum();
        let (b, padded) = (&mut self.b, padded_bytes <= self.plan.settings.machine.shared_bytes);
        let shared = tiles.each_ref().map(|tile| {
            let (layout, along) = (lines(tile, padded), fastest(&tile.layout));
            let stride = layout.of_bit(Some(Bit::new(1 - along, 0))).step;
            (SharedTile::new(b, layout, dtype, 1), Lines { are_columns: along == 0, stride })
        });
        for ((shared, _), tile) in shared.iter().zip(&tiles) {
            shared.touch(b, Use::Write);
            shared.write(b, tile, &[0; MAX_RANK]);
        }
        SharedTile::touch_for_reading(b, shared.iter().map(|(tile, _)| tile));
        shared
    }

    /// `value` as the matrices of the `result` that it becomes.
    pub(super) fn matrices_of(&mut self, value: Value, result: Value) -> Vec<Reg> {
        if self.plan.stays_in_matrices(value, result) {
            return self.matrices[&value].clone();
        }
        let (tiling, dtype) = (self.tiling(result), self.kernel.dtype(result));
        let (tile, starts) = (self.tile(value, &self.home(result)), tiling.starts());
        let extents = tiling.extents.map(|extent| extent as u8);
        let (ty, first) = (MatrixType { dtype, extents, part: Part::Accumulator }, tile.regs[0]);
        if self.b.constant_of(first).is_some() && tile.regs.iter().all(|&reg| reg == first) {
            let filled = self.b.emit(Kind::Matrix(Matrix::Fill(ty)), &[first], dtype, 1)[0];
            return vec![filled; starts.len()];
        }
        let ((scratch, lines), b) = (self.exchange(&tiling, dtype), &mut self.b);
        let (cursor, mut matrices) =
            (scratch.cursor(b, &tiling.subgroups.threads), vec![first; starts.len()]);
        for turn in spread([0; MAX_RANK], &scratch.layout.turns) {
            scratch.touch(b, Use::Write);
            scratch.write(b, &tile, &turn);
            scratch.touch(b, Use::Read);
            for (matrix, start) in matrices.iter_mut().zip(&starts) {
                if scratch.has_turn(start, &turn) {
                    let address = address(b, &cursor, start);
                    *matrix =
                        b.emit(Kind::Matrix(Matrix::Load(ty, lines)), &[address], dtype, 1)[0];
                }
            }
        }
        matrices
    }

    /// Records the `matrices` of `value`, and moves them to registers if anything wants them there.
    pub(super) fn define_matrices(&mut self, value: Value, matrices: Vec<Reg>) {
        if !self.plan.demands(value).is_empty() {
            let tile = self.leave_matrices(value, &matrices);
            self.define(value, smallvec![Rc::new(tile)]);
        }
        self.matrices.insert(value, matrices);
    }

    fn leave_matrices(&mut self, value: Value, matrices: &[Reg]) -> Tile {
        let (tiling, dtype) = (self.tiling(value), self.kernel.dtype(value));
        let ((scratch, lines), b) = (self.exchange(&tiling, dtype), &mut self.b);
        let (cursor, thread) = (scratch.cursor(b, &tiling.subgroups.threads), b.thread_id());
        let lanes = (1 << b.machine.lane_bits) - 1;
        let copy = b.with(BinaryOp::And, thread, tiling.subgroups.copies() & !lanes);
        let is_writer = b.is(copy, CompareOp::Eq, 0);
        let mut tile = Tile::filled(tiling.registers, thread);
        for turn in spread([0; MAX_RANK], &scratch.layout.turns) {
            scratch.touch(b, Use::Write);
            b.open_arm();
            for (&matrix, start) in matrices.iter().zip(&tiling.starts()) {
                if scratch.has_turn(start, &turn) {
                    let address = address(b, &cursor, start);
                    b.act(Kind::Matrix(Matrix::Store(lines)), &[address, matrix]);
                }
            }
            let stores = b.close(&[]);
            b.branch(is_writer, stores, Default::default());
            scratch.touch(b, Use::Read);
            scratch.read_vectors(b, &mut tile, &turn);
        }
        tile
    }

    fn exchange(&mut self, tiling: &Tiling, dtype: Dtype) -> (SharedTile, Lines) {
        let layout = tiling.exchange(self.conversion_bytes());
        let lines = Lines { are_columns: false, stride: layout.of_bit(Some(Bit::new(0, 0))).step };
        (SharedTile::new(&mut self.b, layout, dtype, 1), lines)
    }

    fn tiling(&self, value: Value) -> Tiling {
        *self.plan.tiling(value).expect("the value is made as matrices")
    }
}

/// Does `load` for each of a subgroup's matrices along the `kept` axis of an operand.
fn fragments(
    b: &mut Builder,
    tile: &SharedTile,
    tiling: &Tiling,
    kept: usize,
    load: Matrix,
) -> Vec<Reg> {
    let threads = tiling.subgroups.threads.map(|bit| bit.filter(|bit| bit.axis() == kept));
    let cursor = tile.cursor(b, &threads);
    let at = |start| {
        let mut offset = [0; MAX_RANK];
        offset[kept] = start;
        let address = address(b, &cursor, &offset);
        b.emit(Kind::Matrix(load), &[address], tile.dtype, 1)[0]
    };
    tiling.starts_along(kept).into_iter().map(at).collect()
}

/// The axis along which a thread's vectors, or else its neighbours, lie.
fn fastest(layout: &Layout) -> usize {
    layout.threads[0].map_or(1, Bit::axis)
}

fn address(b: &mut Builder, cursor: &SharedCursor<'_>, offset: &Coord) -> Reg {
    let (address, immediate) = cursor.address(b, offset);
    b.with(BinaryOp::Add, address, immediate)
}
