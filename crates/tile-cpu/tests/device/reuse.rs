//! What the planner promises about memory.

use tile_cpu::{MAX_SCRATCH_BYTES, Program};
use tile_ir::{BinaryOp, Dtype, MAX_TILE_ELEMENTS, Mistake, OpKind, ReduceOp, Scalar, Type};

use crate::harness::{Case, Layout};

const TILE: [usize; 2] = [512, 512];

/// How many whole `f32` tiles a thread needs room for.
fn tiles_needed(case: Case) -> usize {
    Program::new(&case.finish().0).unwrap().scratch_bytes() / (4 * TILE[0] * TILE[1])
}

fn load(case: &mut Case, dtype: Dtype, tile: &[usize]) -> tile_ir::Value {
    let (tensor, origins) = (case.tensor(dtype, &[1, 1], Layout::Dense), case.origins(&[0, 0]));
    case.load(tensor, &origins, tile)
}

#[test]
fn a_long_chain_with_broadcasts_needs_no_tile_of_its_own() {
    let mut case = Case::new();
    let (x, column) = (load(&mut case, Dtype::F32, &TILE), load(&mut case, Dtype::F32, &[512, 1]));
    let column = case.builder.broadcast(column, crate::harness::shape(&TILE));
    let chain = (0..20_000).fold(x, |sum, _| case.builder.binary(BinaryOp::Add, sum, column));
    let totals = case.op(OpKind::Reduce(ReduceOp::Sum, 1), &[chain]);
    case.output(totals);
    assert_eq!(tiles_needed(case), 1, "only the load's, for edges");
}

#[test]
fn a_rescaled_accumulator_stays_in_one_buffer() {
    let mut case = Case::new();
    let (a, b) = (load(&mut case, Dtype::F32, &[512, 2]), load(&mut case, Dtype::F32, &[2, 512]));
    let (twos, bounds) =
        (case.splat(Scalar::from_int(Dtype::F32, 2), &TILE), case.origins(&[0, 9]));
    let types = [Type::scalar(Dtype::U64), case.builder.kernel().type_of(twos)];
    let acc = case.builder.open_region(&types)[1];
    let scaled = case.builder.binary(BinaryOp::Mul, acc, twos);
    let next = case.op(OpKind::Mma(tile_ir::Precision::Full), &[a, b, scaled]);
    let body = case.builder.close_region(&[next]);
    let last = case.builder.op(OpKind::For, &[bounds[0], bounds[1], twos], &[body]).result();
    let totals = case.op(OpKind::Reduce(ReduceOp::Sum, 1), &[last]);
    case.output(totals);
    assert_eq!(tiles_needed(case), 1);
}

#[test]
fn tiles_past_the_limit_are_refused() {
    let mut case = Case::new();
    let count = MAX_SCRATCH_BYTES / (8 * MAX_TILE_ELEMENTS) + 1;
    let tiles: Vec<_> =
        (0..count).map(|_| load(&mut case, Dtype::F64, &[1, MAX_TILE_ELEMENTS])).collect();
    let sum = tiles.into_iter().reduce(|x, y| case.builder.binary(BinaryOp::Add, x, y)).unwrap();
    let total = case.op(OpKind::Reduce(ReduceOp::Sum, 1), &[sum]);
    case.output(total);
    let error = Program::new(&case.finish().0).unwrap_err();
    assert_eq!(error.items()[0].kind, Mistake::Limit);
    assert!(error.to_string().contains("the limit is 2147483648"), "{error}");
}
