//! Matrix products of whole numbers, which are exact in any order.

use tile_ir::{Dtype, OpKind, Scalar};

use crate::harness::{Case, Layout};

fn check(dtype: Dtype, [m, n, k]: [usize; 3], layouts: [Layout; 2]) {
    let mut case = Case::new();
    let (a, b) = (case.input(dtype, &[m, k], layouts[0]), case.input(dtype, &[k, n], layouts[1]));
    let acc = case.input(dtype.accumulator().unwrap(), &[m, n], Layout::Padded);
    let product = case.op(OpKind::Mma(tile_ir::Precision::Full), &[a, b, acc]);
    case.output(product);
    case.check([1; 3], (dtype, [m, n, k], layouts));
}

#[test]
fn every_type() {
    for &dtype in Dtype::ALL.iter().filter(|dtype| dtype.accumulator().is_some()) {
        for extents in [[1, 1, 1], [1, 1, 3], [11, 115, 5]] {
            check(dtype, extents, [Layout::Dense; 2]);
        }
    }
}

#[test]
fn every_remainder_of_rows_and_columns() {
    for dtype in [Dtype::F32, Dtype::F64] {
        (1..=15).for_each(|m| check(dtype, [m, 113, 2], [Layout::Dense; 2]));
        (1..=66).for_each(|n| check(dtype, [7, n, 2], [Layout::Dense; 2]));
    }
}

#[test]
fn every_layout_and_more_depth_than_a_panel() {
    for layout in Layout::WRITABLE.into_iter().chain([Layout::Repeated]) {
        check(Dtype::F32, [7, 67, 131], [layout; 2]);
        check(Dtype::F16, [9, 33, 18], [Layout::Dense, layout]);
    }
}

#[test]
fn an_accumulator_that_is_also_a_factor_or_is_used_again() {
    let mut case = Case::new();
    let x = case.input(Dtype::F32, &[20, 20], Layout::Dense);
    let twos = case.splat(Scalar::from_int(Dtype::F32, 2), &[20, 20]);
    let first = case.op(OpKind::Mma(tile_ir::Precision::Full), &[x, twos, twos]);
    let second = case.op(OpKind::Mma(tile_ir::Precision::Full), &[twos, x, first]);
    let third = case.op(OpKind::Mma(tile_ir::Precision::Full), &[first, x, first]);
    case.output(second);
    case.output(third);
    case.check([1; 3], "shared");
}

#[test]
fn batches_and_tf32() {
    let mut case = Case::new();
    let a = case.input_of(&[2, 3, 5, 4], Layout::Padded, |at| {
        Scalar::from_int(Dtype::F32, 4090 + at as i128)
    });
    let b = case.input(Dtype::F32, &[2, 3, 4, 19], Layout::ColumnMajor);
    let acc = case.input(Dtype::F32, &[2, 3, 5, 19], Layout::Dense);
    for &precision in tile_ir::Precision::ALL {
        let product = case.op(OpKind::Mma(precision), &[a, b, acc]);
        case.output(product);
    }
    case.check([1; 3], "batch");
}
