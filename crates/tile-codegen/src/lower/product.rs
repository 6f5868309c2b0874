//! Matrix products: on tensor cores where an instruction fits, else by multiply-adds.

use smallvec::SmallVec;
use tile_ir::{BinaryOp, Dtype, Precision, Scalar};

use super::cast::cast;
use super::pairs;
use super::tile::Tile;
use super::window::Bounds;
use super::words::{self, Elements};
use crate::layout::{Bit, Coord, MatrixAxes, ProductLayouts, TensorCore, spread};
use crate::thread::{Builder, Kind, Reg, Regs};

struct Product<'a> {
    left: &'a Tile,
    right: &'a Tile,
    sum: Tile,
    dtype: Dtype,
    precision: Precision,
    axes: MatrixAxes,
    /// The offset of the matrix at hand.
    matrix: Coord,
}

/// `accumulator + left right`, for operands of type `dtype`.
pub(super) fn multiply(
    b: &mut Builder,
    layouts: ProductLayouts,
    dtype: Dtype,
    precision: Precision,
    [left, right, accumulator]: [&Tile; 3],
) -> Tile {
    let (sum, axes) = (
        Tile::new(layouts.accumulator, accumulator.regs.clone()),
        MatrixAxes::of(left.layout.shape),
    );
    let matrices = sum
        .map
        .offsets()
        .into_iter()
        .filter(|offset| offset[axes.rows] == 0 && offset[axes.columns] == 0);
    let mut product =
        Product { left, right, sum, dtype, precision, axes, matrix: Coord::default() };
    for matrix in matrices {
        product.matrix = matrix;
        match layouts.core {
            Some(core) => product.on_tensor_cores(b, core),
            None => product.by_multiply_adds(b),
        }
    }
    product.sum
}

impl Product<'_> {
    fn at(&self, row: u32, column: u32) -> Coord {
        let mut offset = self.matrix;
        (offset[self.axes.rows], offset[self.axes.columns]) = (row, column);
        offset
    }

    fn depths(&self) -> std::ops::Range<u32> {
        0..self.left.layout.shape[self.axes.columns] as u32
    }

    fn on_tensor_cores(&mut self, b: &mut Builder, core: TensorCore) {
        let (sum_type, accumulators) = (b.dtype(self.sum.regs[0]), core.accumulators());
        let starts = |axis, step: usize| {
            self.sum.map.along(axis).filter(|offset| offset % step as u32 == 0).collect::<Vec<_>>()
        };
        let (rows, columns) = (
            starts(self.axes.rows, TensorCore::ROWS),
            starts(self.axes.columns, TensorCore::COLUMNS),
        );
        let left = (self.left, &Bounds::of_shape(b, &self.left.layout), self.axes.columns);
        let right = (self.right, &Bounds::of_shape(b, &self.right.layout), self.axes.rows);
        let unused = b.constant(Scalar::from_bits(sum_type, 0));
        for depth in self.depths().step_by(core.depth()) {
            let of_column = |&column| {
                self.fragment(b, core, right, self.at(depth, column), &core.right_words())
            };
            let of_columns: Vec<_> = columns.iter().map(of_column).collect();
            for &row in &rows {
                let of_row = self.fragment(b, core, left, self.at(row, depth), &core.left_words());
                for (&column, of_column) in columns.iter().zip(&of_columns) {
                    let start = self.at(row, column);
                    let mut sums: Regs = spread(start, &accumulators)
                        .map(|offset| self.sum.get(&offset).unwrap_or(unused))
                        .collect();
                    for (left, right) in of_row.iter().zip(of_column) {
                        let operands: Elements =
                            left.iter().chain(right).copied().chain(sums).collect();
                        sums = b.emit(Kind::Mma(core.multiplied), &operands, sum_type, 4);
                    }
                    spread(start, &accumulators)
                        .zip(sums)
                        .for_each(|(offset, reg)| self.sum.set(&offset, reg));
                }
            }
        }
    }

    /// An operand's words for each instruction that a fragment takes. Elements that widen take two,
    /// which see `k` out of order; that is harmless, as both operands are in the same order.
    fn fragment(
        &self,
        b: &mut Builder,
        core: TensorCore,
        (tile, bounds, depth): (&Tile, &Bounds, usize),
        start: Coord,
        words: &[Bit],
    ) -> SmallVec<[Regs; 1]> {
        let bits: Vec<_> =
            Bit::lowest(depth, core.word_bits).chain(words.iter().copied()).collect();
        let (zero, multiplied) = (b.constant(Scalar::from_bits(self.dtype, 0)), core.multiplied);
        let element = |offset: Coord| {
            // Junk past the end of `k` would reach real sums.
            let exists = bounds.contain_along(b, depth, offset[depth]);
            let element = b.select(exists, tile.get(&offset).unwrap_or(zero), zero);
            match self.precision {
                Precision::Full => element,
                Precision::Tf32 => b.pure(Kind::RoundToTf32, &[element]),
            }
        };
        let mut elements: Elements = spread(start, &bits).map(element).collect();
        if self.dtype != multiplied {
            for pair in elements.as_chunks_mut().0 {
                *pair = pairs::cast_both(b, *pair, self.dtype, multiplied);
            }
        }
        let (packed, instructions) =
            (words::pack(b, multiplied, &elements), multiplied.size() / self.dtype.size());
        let each = (0..instructions)
            .map(|turn| packed.iter().copied().skip(turn).step_by(instructions).collect::<Regs>());
        // Turing's instruction is half as deep.
        let halves = if b.target.is_since_ampere() { 1 } else { 2 };
        each.flat_map(|words| {
            words.chunks(words.len() / halves).map(Regs::from).collect::<Vec<_>>()
        })
        .collect()
    }

    fn by_multiply_adds(&mut self, b: &mut Builder) {
        let sum_type = b.dtype(self.sum.regs[0]);
        let (rows, columns) =
            (self.sum.map.along(self.axes.rows), self.sum.map.along(self.axes.columns));
        let first = self.sum.map.index(&self.matrix).expect("the matrix is in the tile");
        for depth in self.depths() {
            let of_rows: Vec<_> = rows
                .clone()
                .map(|row| self.factor(b, self.left.at(&self.at(row, depth)), sum_type))
                .collect();
            let of_columns: Vec<_> = columns
                .clone()
                .map(|column| self.factor(b, self.right.at(&self.at(depth, column)), sum_type))
                .collect();
            let pairs = of_rows.iter().flat_map(|&x| of_columns.iter().map(move |&y| (x, y)));
            for (total, (x, y)) in self.sum.regs[first..].iter_mut().zip(pairs) {
                *total = if sum_type.is_float() {
                    b.multiply_add(x, y, *total)
                } else {
                    let product = b.binary(BinaryOp::Mul, x, y);
                    b.add(product, *total)
                };
            }
        }
    }

    /// An operand's element as a `sum_type`.
    fn factor(&self, b: &mut Builder, element: Reg, sum_type: Dtype) -> Reg {
        if self.precision == Precision::Full {
            return cast(b, element, self.dtype, sum_type);
        }
        let rounded = b.pure(Kind::RoundToTf32, &[element]);
        let bits = b.bitcast(rounded, Dtype::U32);
        let kept = b.with(BinaryOp::And, bits, !0x1fff);
        b.bitcast(kept, sum_type)
    }
}
