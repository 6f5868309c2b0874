//! Finds a block's place in the logical grid from its number in the flat hardware one.
//!
//! Numbers run down `group` blocks of axis 0, then along axis 1, then to the next group, then along
//! axis 2. With a group of 1 that is row-major order.

use tile_ir::facts::{IntFacts, LaunchFacts};
use tile_ir::{BinaryOp, CompareOp, Dtype};

use super::integer_parameter;
use crate::thread::{Builder, Kind, Reg};
use crate::{GpuCode, SlotSource, Target};

/// What holds for a block's number in the hardware's grid.
pub(super) fn hardware_blocks() -> IntFacts {
    IntFacts::between(0, i128::from(GpuCode::MAX_BLOCKS) - 1)
}

/// The number of the first logical block that this hardware block runs: a `u32` if all fit one.
pub(super) fn first_number(b: &mut Builder, launch: &LaunchFacts) -> Reg {
    if b.target == Target::SpirV && launch.blocks.max() > GpuCode::MAX_WORKGROUPS.into() {
        return_if_spare(b, launch);
    }
    number(b, launch, hardware_blocks())
}

/// A Vulkan grid is a rectangle, which can have a few more blocks than the launch.
fn return_if_spare(b: &mut Builder, launch: &LaunchFacts) {
    let facts = IntFacts::of_type(Dtype::U32);
    let (own, number) = (b.input(Kind::BlockId, Dtype::U32, facts), number(b, launch, facts));
    let [rows, columns, layers] = extents(b, launch, b.dtype(number));
    let plane = b.binary(BinaryOp::Mul, rows, columns);
    let blocks = b.binary(BinaryOp::Mul, plane, layers);
    let past_launch = b.compare(CompareOp::Ge, number, blocks);
    let past_turn = b.is(own, CompareOp::Ge, GpuCode::MAX_BLOCKS);
    let is_spare = b.binary(BinaryOp::Or, past_launch, past_turn);
    b.open_arm();
    b.act(Kind::Exit, &[]);
    let leave = b.close(&[]);
    b.branch(is_spare, leave, Default::default());
    b.assume(own, hardware_blocks());
}

fn number(b: &mut Builder, launch: &LaunchFacts, own: IntFacts) -> Reg {
    let own = b.input(Kind::BlockId, Dtype::U32, own);
    if launch.blocks.max() <= GpuCode::MAX_BLOCKS.into() {
        return own;
    }
    let (earlier, own) = (
        integer_parameter(b, SlotSource::FirstBlock, IntFacts::of_type(Dtype::U64), Dtype::U64),
        b.convert(own, Dtype::U64),
    );
    b.add(earlier, own)
}

pub(super) fn extents(b: &mut Builder, launch: &LaunchFacts, dtype: Dtype) -> [Reg; 3] {
    [0, 1, 2].map(|axis| {
        let extent = integer_parameter(b, SlotSource::Grid(axis), launch.grid[axis], Dtype::U64);
        b.convert(extent, dtype)
    })
}

/// The id along each axis, as `u64`, of the block with this `number`.
pub(super) fn block_ids(
    b: &mut Builder,
    launch: &LaunchFacts,
    group: usize,
    number: Reg,
) -> [Reg; 3] {
    let dtype = b.dtype(number);
    let [rows, columns, _] = extents(b, launch, dtype);
    let (zero, is_single) = (b.int(dtype, 0), |axis: usize| launch.grid[axis].value() == Some(1));

    let plane = b.binary(BinaryOp::Mul, rows, columns);
    let (layer, in_layer) = if is_single(2) { (zero, number) } else { divide(b, number, plane) };
    let (row, column) =
        if is_single(1) { (in_layer, zero) } else { in_groups(b, in_layer, rows, columns, group) };
    [row, column, layer].map(|id| b.convert(id, Dtype::U64))
}

fn in_groups(b: &mut Builder, number: Reg, rows: Reg, columns: Reg, group: usize) -> (Reg, Reg) {
    let height = b.with(BinaryOp::Min, rows, group as u64);
    let blocks = b.binary(BinaryOp::Mul, height, columns);
    let (index, within) = divide(b, number, blocks);
    if group == 1 {
        return (index, within);
    }
    let first_row = b.binary(BinaryOp::Mul, index, height);
    let rows_left = b.binary(BinaryOp::Sub, rows, first_row);
    let own_height = b.binary(BinaryOp::Min, height, rows_left);
    let (column, row) = divide(b, within, own_height);
    (b.add(first_row, row), column)
}

/// The quotient and the remainder, for a divisor that is not zero.
fn divide(b: &mut Builder, x: Reg, divisor: Reg) -> (Reg, Reg) {
    let quotient = b.binary(BinaryOp::Div, x, divisor);
    let whole = b.binary(BinaryOp::Mul, quotient, divisor);
    (quotient, b.binary(BinaryOp::Sub, x, whole))
}
