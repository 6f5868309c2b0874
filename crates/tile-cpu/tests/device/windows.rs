//! Loads and stores at ragged, strided and reversed edges.

use tile_ir::{BinaryOp, Dtype, OpKind, Scalar};

use crate::harness::{Case, Layout};

const SIZES: [Dtype; 4] = [Dtype::U8, Dtype::I16, Dtype::F32, Dtype::U64];

/// Copies through `order` into a tensor one longer on each axis, so that padding is seen too.
fn check_copy(
    dtype: Dtype,
    extents: &[usize],
    tile: &[usize],
    order: &[usize],
    layouts: [Layout; 2],
) {
    let mut case = Case::new();
    let from = case.tensor_of(extents, layouts[0], |at| Scalar::from_int(dtype, at as i128 + 1));
    let larger: Vec<_> = order.iter().map(|&axis| extents[axis] + 1).collect();
    let to = case.tensor(dtype, &larger, layouts[1]);
    let origins = case.block_origins(tile);
    let loaded = case.load(from, &origins, tile);
    let permuted = case.permute(loaded, order);
    case.store(to, &order.iter().map(|&axis| origins[axis]).collect::<Vec<_>>(), permuted);
    let blocks = |axis| tile.get(axis).map_or(1, |lanes| (extents[axis] / lanes + 1) as u64);
    case.check([0, 1, 2].map(blocks), (dtype, extents, tile, order, layouts));
}

fn layout_pairs() -> impl Iterator<Item = [Layout; 2]> {
    let sources = Layout::WRITABLE.into_iter().chain([Layout::Repeated]);
    sources.flat_map(|from| Layout::WRITABLE.map(|to| [from, to]))
}

#[test]
fn vectors_of_every_length_around_a_tile() {
    for (layouts, &dtype) in layout_pairs().zip(SIZES.iter().cycle()) {
        for length in [0, 1, 39, 40, 41, 80] {
            check_copy(dtype, &[length], &[40], &[0], layouts);
        }
        check_copy(dtype, &[], &[], &[], layouts);
    }
}

#[test]
fn matrices_copied_and_transposed() {
    for layouts in layout_pairs() {
        for (dtype, order) in SIZES.into_iter().flat_map(|dtype| [(dtype, [0, 1]), (dtype, [1, 0])])
        {
            check_copy(dtype, &[22, 53], &[19, 50], &order, layouts);
        }
    }
}

#[test]
fn three_axes_in_every_order() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (layouts, order) in layout_pairs().zip(orders.iter().cycle()) {
        check_copy(Dtype::F32, &[5, 18, 20], &[4, 17, 18], order, layouts);
    }
}

#[test]
fn tensors_large_enough_to_be_prefetched() {
    for layout in [Layout::Dense, Layout::Reversed, Layout::ColumnMajor] {
        check_copy(Dtype::U8, &[363, 363], &[50, 70], &[1, 0], [layout, Layout::Padded]);
    }
}

#[test]
fn a_ragged_window_that_every_block_shares() {
    let mut case = Case::new();
    let shared = case.tensor(Dtype::F32, &[50], Layout::Repeated);
    let tensor = case.tensor(Dtype::F32, &[500], Layout::Dense);
    let (start, origins) = (case.origins(&[0]), case.block_origins(&[64]));
    let (bias, old) = (case.load(shared, &start, &[64]), case.load(tensor, &origins, &[64]));
    let new = case.builder.binary(BinaryOp::Add, bias, old);
    case.store(tensor, &origins, new);
    case.check([8, 1, 1], "shared");
}

#[test]
fn the_greatest_rank() {
    for layout in Layout::WRITABLE {
        let mut case = Case::new();
        let tensor = case.tensor(Dtype::I32, &[2, 1, 3, 2, 2, 1, 2, 3], layout);
        let origins = case.origins(&[0; 8]);
        for tile in [[2, 1, 3, 2, 2, 1, 2, 3], [3, 2, 2, 2, 1, 1, 3, 2]] {
            let loaded = case.load(tensor, &origins, &tile);
            let permuted = case.permute(loaded, &[7, 0, 6, 1, 5, 2, 4, 3]);
            case.output(permuted);
        }
        case.check([1; 3], layout);
    }
}

#[test]
fn origins_far_out_of_bounds_do_not_wrap() {
    for origin in [1 << 62, 1 << 63, u64::MAX - 3, u64::MAX] {
        let mut case = Case::new();
        let tensor = case.tensor(Dtype::F32, &[8, 32], Layout::Dense);
        for origins in [[origin, 0], [0, origin]] {
            let origins = case.origins(&origins);
            let loaded = case.load(tensor, &origins, &[8, 32]);
            case.output(loaded);
            case.store(tensor, &origins, loaded);
        }
        case.check([1; 3], origin);
    }
}

#[test]
fn a_store_leaves_earlier_loads_as_they_were() {
    for (shift, reuse) in [(0, false), (0, true), (1, false), (17, true), (1500, false)] {
        let mut case = Case::new();
        let tensor = case.tensor(Dtype::I32, &[5000], Layout::Dense);
        let (here, there) = (case.origins(&[0]), case.origins(&[shift]));
        let old = case.load(tensor, &here, &[3000]);
        let square = case.builder.binary(BinaryOp::Mul, old, old);
        let negated = reuse.then(|| case.op(OpKind::Unary(tile_ir::UnaryOp::Neg), &[old]));
        case.store(tensor, &there, square);
        let new = case.load(tensor, &here, &[3000]);
        negated.into_iter().chain([new]).for_each(|value| case.output(value));
        case.check([1; 3], (shift, reuse));
    }
}

#[test]
fn a_window_is_transposed_onto_itself() {
    let mut case = Case::new();
    let tensor = case.tensor(Dtype::F32, &[64, 64], Layout::Dense);
    let origins = case.origins(&[0, 0]);
    let old = case.load(tensor, &origins, &[64, 64]);
    let transposed = case.permute(old, &[1, 0]);
    let difference = case.builder.binary(BinaryOp::Sub, old, transposed);
    case.store(tensor, &origins, difference);
    case.check([1; 3], "in place");
}
