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

#[test]
fn thin_products_and_dot_instructions_in_every_layout() {
    let layouts = [Layout::Dense, Layout::ColumnMajor, Layout::Spread];
    for layouts in layouts.into_iter().flat_map(|a| layouts.map(|b| [a, b])) {
        for extents in [[37, 1, 45], [1, 37, 32], [3, 6, 19], [7, 35, 6]] {
            for dtype in [Dtype::F32, Dtype::I64, Dtype::BF16, Dtype::I8, Dtype::U8] {
                check(dtype, extents, layouts);
            }
        }
    }
}

#[test]
fn deep_products_with_every_count_of_few_rows_or_columns() {
    for (few, dtype) in (1..=25).zip([Dtype::F32, Dtype::F64, Dtype::I32].into_iter().cycle()) {
        for extents in [[few, 27, 259], [30, few, 256]] {
            check(dtype, extents, [Layout::Dense, Layout::ColumnMajor]);
        }
    }
}

#[test]
fn a_loop_over_tiles_that_overhang_every_edge() {
    for (dtype, [m, n, k]) in [Dtype::F32, Dtype::F16, Dtype::BF16, Dtype::I8]
        .into_iter()
        .zip([[11, 83, 21], [3, 49, 9]].into_iter().cycle())
    {
        let (mut case, sum) = (Case::new(), dtype.accumulator().unwrap());
        let [a, b, c] = [(dtype, [m, k]), (dtype, [k, n]), (sum, [m, n])]
            .map(|(dtype, extents)| case.tensor(dtype, &extents, Layout::Padded));
        let (origins, bounds) = (case.block_origins(&[8, 64]), case.origins(&[0, 4, 8]));
        let zeros = case.splat(Scalar::from_int(sum, 0), &[8, 64]);
        let types = [bounds[0], zeros].map(|x| case.builder.kernel().type_of(x));
        let state = case.builder.open_region(&types);
        let depth = case.builder.binary(tile_ir::BinaryOp::Mul, state[0], bounds[2]);
        let (a, b) = (
            case.load(a, &[origins[0], depth], &[8, 8]),
            case.load(b, &[depth, origins[1]], &[8, 64]),
        );
        let next = case.op(OpKind::Mma(tile_ir::Precision::Full), &[a, b, state[1]]);
        let body = case.builder.close_region(&[next]);
        let product =
            case.builder.op(OpKind::For, &[bounds[0], bounds[1], zeros], &[body]).result();
        case.store(c, &origins, product);
        case.check([3, 2, 1], dtype);
    }
}
