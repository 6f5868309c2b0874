//! Grids, threads and scalar arguments.

use tile_cpu::{Argument, Program};
use tile_ir::{BinaryOp, Dtype, OpKind, Param, ParamKind, Scalar, Type};

use crate::harness::{Case, Layout, run, shape};

/// Each block adds one to its own element.
fn count_visits(grid: [usize; 3], launched: [u64; 3]) -> Vec<Scalar> {
    let mut case = Case::new();
    let tensor = case.tensor_of(&grid, Layout::Dense, |_| Scalar::from_int(Dtype::U32, 0));
    let origins = case.block_origins(&[1, 1, 1]);
    let old = case.load(tensor, &origins, &[1, 1, 1]);
    let ones = case.splat(Scalar::from_int(Dtype::U32, 1), &[1, 1, 1]);
    let new = case.builder.binary(BinaryOp::Add, old, ones);
    case.store(tensor, &origins, new);
    let (kernel, mut tensors) = case.finish();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    pool.install(|| run(&Program::new(&kernel).unwrap(), launched, &mut tensors));
    tensors[0].elements()
}

#[test]
fn every_block_runs_once() {
    for grid in [[1, 1, 1], [3, 1, 2], [70_000, 1, 1], [1, 70_000, 1], [37, 41, 43]] {
        let visits = count_visits(grid, grid.map(|extent| extent as u64));
        assert!(visits.iter().all(|count| count.bits() == 1), "{grid:?}");
    }
}

#[test]
fn an_empty_grid_does_nothing() {
    for grid in [[0, 1, 1], [2, 0, 2], [u64::MAX, u64::MAX, 0]] {
        assert!(count_visits([2, 2, 2], grid).iter().all(|count| count.bits() == 0), "{grid:?}");
    }
}

/// Every block moves the indices far away and back, as the others test and follow them.
#[test]
fn blocks_that_race_on_indices_stay_in_bounds() {
    const LANES: usize = 4096;
    let mut case = Case::new();
    let (indices, origins) = (case.tensor(Dtype::I64, &[LANES], Layout::Dense), case.origins(&[0]));
    let bytes = case.tensor(Dtype::U8, &[9], Layout::Dense);
    let offsets = case.load(indices, &origins, &[LANES]);
    let [nine, one] =
        [Dtype::U64, Dtype::U8].map(|dtype| case.splat(Scalar::from_int(dtype, 9), &[LANES]));
    let index = case.op(OpKind::Cast(Dtype::U64), &[offsets]);
    let mask = case.op(OpKind::Compare(tile_ir::CompareOp::Lt), &[index, nine]);
    case.builder.op(OpKind::Scatter(bytes), &[mask, offsets, one], &[]);
    let (block, by) = (case.op(OpKind::BlockId(0), &[]), case.builder.index(63));
    let far = case.builder.binary(tile_ir::BinaryOp::Shl, block, by);
    let far = case.op(OpKind::Cast(Dtype::I64), &[far]);
    let far = case.builder.broadcast(far, crate::harness::shape(&[LANES]));
    case.store(indices, &origins, far);
    let (kernel, mut tensors) = case.finish();
    run(&Program::new(&kernel).unwrap(), [40_000, 1, 1], &mut tensors);
    assert_eq!(tensors[1].elements()[0].to_int(), 9);
}

#[test]
fn blocks_that_race_leave_bools_valid() {
    let mut case = Case::new();
    let (tensor, origins) = (case.tensor(Dtype::Bool, &[1000], Layout::Dense), case.origins(&[0]));
    let old = case.load(tensor, &origins, &[1000]);
    let flipped = case.op(OpKind::Unary(tile_ir::UnaryOp::Not), &[old]);
    case.store(tensor, &origins, flipped);
    let (kernel, _) = case.finish();
    let mut bytes = [0_u8; 1000];
    let flags = Argument::Tensor { address: bytes.as_mut_ptr(), extents: &[1000], strides: &[1] };
    // SAFETY: the argument is as the parameter says.
    unsafe { Program::new(&kernel).unwrap().run([50_000, 1, 1], &[flags]) }.unwrap();
    assert!(bytes.iter().all(|&byte| byte <= 1));
}

#[test]
fn a_signed_loop_runs_between_scalar_arguments_whatever_their_high_bits() {
    let mut case = Case::new();
    let tensor = case.tensor(Dtype::I8, &[20], Layout::Dense);
    let bounds = ["start", "end"].map(|name| {
        let param = Param { name: name.into(), dtype: Dtype::I8, kind: ParamKind::Scalar };
        let param = case.builder.param(param);
        case.op(OpKind::Argument(param), &[])
    });
    let zero = case.builder.constant(Scalar::from_int(Dtype::I8, 0));
    let params = case.builder.open_region(&[Type::scalar(Dtype::I8); 2]);
    let next = case.builder.binary(BinaryOp::Add, params[0], params[1]);
    let body = case.builder.close_region(&[next]);
    let sum = case.builder.op(OpKind::For, &[bounds[0], bounds[1], zero], &[body]).result();
    let (sums, origins) = (case.builder.broadcast(sum, shape(&[20])), case.origins(&[0]));
    case.store(tensor, &origins, sums);
    let (kernel, mut tensors) = case.finish();
    let program = Program::new(&kernel).unwrap();
    for (start, end, wanted) in
        [(-4_i64, 2_i64, -9), (2, -4, 0), (126, 127, 126), (-128, -127, -128)]
    {
        let [start, end] = [start, end].map(|bound| Argument::Scalar(bound as u64));
        // SAFETY: the arguments are as the parameters say.
        unsafe { program.run([1; 3], &[tensors[0].argument(), start, end]) }.unwrap();
        assert_eq!(tensors[0].elements(), [Scalar::from_int(Dtype::I8, wanted); 20]);
    }
}

/// The pool's other thread does nothing until the launch has returned.
#[test]
fn a_launch_does_not_wait_for_a_busy_pool() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let finished = std::sync::Barrier::new(2);
    let visits = pool.broadcast(|thread| {
        let visits = (thread.index() == 0).then(|| count_visits([100, 30, 10], [100, 30, 10]));
        finished.wait();
        visits
    });
    assert_eq!(visits[0], Some(vec![Scalar::from_int(Dtype::U32, 1); 30_000]));
}
