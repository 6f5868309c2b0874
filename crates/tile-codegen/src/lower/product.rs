//! Matrix products: on tensor cores where an instruction fits, else by multiply-adds.

use tile_ir::{BinaryOp, Dtype, MAX_RANK, OpKind, Scalar};

use super::element;
use super::tile::Tile;
use super::window::Bounds;
use super::words::{self, Elements};
use crate::layout::{Bit, Coord, ProductLayouts, TensorCore, spread};
use crate::thread::{Builder, Kind, Reg, Regs};

fn at(row: u32, column: u32) -> Coord {
    let mut coord = [0; MAX_RANK];
    (coord[0], coord[1]) = (row, column);
    coord
}

/// `accumulator + left right`, for operands of type `dtype`.
pub(super) fn multiply(
    b: &mut Builder,
    layouts: ProductLayouts,
    dtype: Dtype,
    [left, right, accumulator]: [&Tile; 3],
) -> Tile {
    let mut sum = Tile::new(layouts.accumulator, accumulator.regs.clone());
    match layouts.core {
        Some(core) => on_tensor_cores(b, core, dtype, left, right, &mut sum),
        None => by_multiply_adds(b, dtype, left, right, &mut sum),
    }
    sum
}

fn on_tensor_cores(
    b: &mut Builder,
    core: TensorCore,
    dtype: Dtype,
    left: &Tile,
    right: &Tile,
    sum: &mut Tile,
) {
    let (sum_type, accumulators) = (b.dtype(sum.regs[0]), TensorCore::accumulators());
    let rows: Vec<_> = sum.map.along(0).filter(|row| row % TensorCore::ROWS as u32 == 0).collect();
    let columns: Vec<_> =
        sum.map.along(1).filter(|column| column % TensorCore::COLUMNS as u32 == 0).collect();
    let (left_bounds, right_bounds) =
        (Bounds::of_shape(b, &left.layout), Bounds::of_shape(b, &right.layout));
    let [zero, unused] = [dtype, sum_type].map(|dtype| b.constant(Scalar::from_bits(dtype, 0)));

    // The words of one instruction's operand. Junk past the end of `k` would reach real sums.
    let fragment = |b: &mut Builder,
                    (tile, bounds, depth_axis): (&Tile, &Bounds, usize),
                    start: Coord,
                    words: &[Bit]|
     -> Regs {
        let bits: Vec<_> =
            Bit::lowest(depth_axis, core.word_bits).chain(words.iter().copied()).collect();
        let element = |offset: Coord| {
            let exists = bounds.contain_along(b, depth_axis, offset[depth_axis]);
            b.select(exists, tile.get(&offset).unwrap_or(zero), zero)
        };
        let elements: Elements = spread(start, &bits).map(element).collect();
        words::pack(b, dtype, &elements)
    };
    for depth in (0..left.layout.shape[1] as u32).step_by(core.depth()) {
        let of_columns: Vec<_> = columns
            .iter()
            .map(|&column| {
                fragment(b, (right, &right_bounds, 0), at(depth, column), &core.right_words())
            })
            .collect();
        for &row in &rows {
            let of_row = fragment(b, (left, &left_bounds, 1), at(row, depth), &core.left_words());
            for (&column, of_column) in columns.iter().zip(&of_columns) {
                let before = spread(at(row, column), &accumulators)
                    .map(|offset| sum.get(&offset).unwrap_or(unused));
                let operands: Elements =
                    of_row.iter().chain(of_column).copied().chain(before).collect();
                let after = b.emit(Kind::Mma(dtype), &operands, sum_type, 4);
                spread(at(row, column), &accumulators)
                    .zip(after)
                    .for_each(|(offset, reg)| sum.set(&offset, reg));
            }
        }
    }
}

fn by_multiply_adds(b: &mut Builder, dtype: Dtype, left: &Tile, right: &Tile, sum: &mut Tile) {
    let sum_type = b.dtype(sum.regs[0]);
    let (rows, columns) = (sum.map.along(0), sum.map.along(1));
    let widen =
        |b: &mut Builder, reg: Reg| element::apply(b, OpKind::Cast(sum_type), dtype, &[reg]);
    for depth in 0..left.layout.shape[1] as u32 {
        let of_rows: Vec<_> = rows.clone().map(|row| widen(b, left.at(&at(row, depth)))).collect();
        let of_columns: Vec<_> =
            columns.clone().map(|column| widen(b, right.at(&at(depth, column)))).collect();
        let pairs = of_rows.iter().flat_map(|&x| of_columns.iter().map(move |&y| (x, y)));
        for (total, (x, y)) in sum.regs.iter_mut().zip(pairs) {
            *total = if sum_type.is_float() {
                b.pure(Kind::MulAdd, &[x, y, *total])
            } else {
                let product = b.binary(BinaryOp::Mul, x, y);
                b.add(product, *total)
            };
        }
    }
}
