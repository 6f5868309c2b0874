//! What machine code does in its own way: patterns of strides, gathers, several outputs, and more
//! values than there are registers.

use fastrand::Rng;
use tile_ir::math::MathFn;
use tile_ir::{BinaryOp, CompareOp, Dtype, Lanes, OpKind, ReduceOp, Scalar, Value};

use crate::harness::{Case, Layout, shape};

/// A tile of this shape that is a slice, a broadcast or the whole of a new tensor.
fn operand(case: &mut Case, random: &mut Rng, dtype: Dtype, tile: &[usize]) -> Value {
    let (layout, axis) = (random.choice(Layout::WRITABLE).unwrap(), random.usize(..tile.len()));
    let (mut own, layout) = (tile.to_vec(), if random.bool() { layout } else { Layout::Dense });
    own[axis] = random.choice([1, tile[axis], 2 * tile[axis]]).unwrap();
    let x = case.input(dtype, &own, layout);
    if own[axis] > tile[axis] {
        let (len, reversed) = (tile[axis], random.bool());
        return case.op(OpKind::Slice(Lanes { axis, start: len as i32, len, reversed }), &[x]);
    }
    case.builder.broadcast(x, shape(tile))
}

#[test]
fn known_strides_of_every_pattern() {
    for seed in 0..600 {
        let (mut case, mut random) = (Case::new(), Rng::with_seed(seed));
        case.knows_strides = true;
        let mut tile = vec![random.choice([1, 3, 9, 37]).unwrap()];
        tile.extend((0..random.usize(..3)).map(|_| random.choice([1, 2, 2, 3, 4, 8, 16]).unwrap()));
        let dtypes = [Dtype::F32, Dtype::F32, Dtype::F64, Dtype::I8, Dtype::U16, Dtype::I64];
        let dtype = random.choice(dtypes).unwrap();
        let [x, y] = [(); 2].map(|()| operand(&mut case, &mut random, dtype, &tile));
        let (sum, origins) =
            (case.builder.binary(BinaryOp::Add, x, y), case.origins(&vec![0; tile.len()]));
        for _ in 0..random.usize(..3) {
            let to = random.choice([dtype, dtype, Dtype::F16, Dtype::Bool, Dtype::F64]).unwrap();
            let (value, layout) =
                (case.op(OpKind::Cast(to), &[sum]), random.choice(Layout::WRITABLE).unwrap());
            let tensor = case.tensor(to, &tile, layout);
            case.store(tensor, &origins, value);
        }
        let reduce = random.choice([ReduceOp::Sum, ReduceOp::Min, ReduceOp::Max]).unwrap();
        let totals = case.op(OpKind::Reduce(reduce, random.usize(..tile.len())), &[sum]);
        case.output(totals);
        case.check([1; 3], ("seed", seed));
    }
}

#[test]
fn gathers_and_scatters_of_runs_and_of_strays() {
    const LEN: i128 = 400;
    let dtypes = [Dtype::F32, Dtype::U64, Dtype::I16];
    for (seed, (dtype, lanes)) in
        dtypes.into_iter().flat_map(|it| [3, 8, 61, 128].map(|lanes| (it, lanes))).enumerate()
    {
        let (mut case, mut random) = (Case::new(), Rng::with_seed(seed as u64));
        // Runs of about 20, some of which start before the tensor. No two offsets are equal.
        let mut next = -5;
        let offsets = case.input_of(&[lanes], Layout::Dense, |_| {
            next += if random.u8(..20) == 0 { random.i128(2..20) } else { 1 };
            Scalar::from_int(Dtype::I64, if random.u8(..30) == 0 { next << 40 } else { next })
        });
        let (index, limit) =
            (case.op(OpKind::Cast(Dtype::U64), &[offsets]), Scalar::from_int(Dtype::U64, LEN));
        let limit = case.splat(limit, &[lanes]);
        let mask = case.op(OpKind::Compare(CompareOp::Lt), &[index, limit]);
        let to = case.tensor(dtype, &[LEN as usize], Layout::Dense);
        case.read_only = true;
        let from = case.tensor_of(&[LEN as usize], Layout::Dense, |at| {
            Scalar::from_int(dtype, at as i128 + 1)
        });
        case.read_only = false;
        let gathered = case.op(OpKind::Gather(from), &[mask, offsets]);
        let doubled = case.builder.binary(BinaryOp::Add, gathered, gathered);
        case.builder.op(OpKind::Scatter(to), &[mask, offsets, doubled], &[]);
        case.output(gathered);
        case.check([1; 3], (dtype, lanes));
    }
}

/// A stencil on a list of cells, whose runs meet every edge, a wrap, a clamp and a mask of data.
#[test]
fn gathers_around_a_list_of_cells() {
    const WIDTH: i128 = 300;
    for (seed, (dtype, index)) in
        [(Dtype::F64, Dtype::U16), (Dtype::F32, Dtype::I32), (Dtype::I64, Dtype::U64)]
            .into_iter()
            .enumerate()
    {
        let (mut case, mut random) = (Case::new(), Rng::with_seed(seed as u64));
        let cells: Vec<i128> = (0..5 * (WIDTH + 20)).filter(|_| random.u8(..150) != 0).collect();
        let tile = [cells.len()];
        let [j, i] = [|cell| cell / (WIDTH + 20), |cell| cell % (WIDTH + 20)].map(
            |part: fn(i128) -> i128| {
                let narrow = case
                    .input_of(&tile, Layout::Dense, |at| Scalar::from_int(index, part(cells[at])));
                case.op(OpKind::Cast(Dtype::U64), &[narrow])
            },
        );
        case.read_only = true;
        let field = case.tensor_of(&[4 * WIDTH as usize], Layout::Dense, |at| {
            Scalar::from_int(dtype, at as i128 % 97)
        });
        case.read_only = false;
        let [zero, one, rows, width, middle] =
            [0, 1, 4, WIDTH, 200].map(|x| case.splat(Scalar::from_int(Dtype::U64, x), &tile));
        let next = case.builder.binary(BinaryOp::Add, i, one);
        let wraps = case.op(OpKind::Compare(CompareOp::Eq), &[next, width]);
        let places = [
            (j, case.op(OpKind::Select, &[wraps, zero, next])),
            (j, case.builder.binary(BinaryOp::Sub, i, one)),
            (
                case.builder.binary(BinaryOp::Sub, j, one),
                case.builder.binary(BinaryOp::Rem, i, middle),
            ),
            (j, case.builder.binary(BinaryOp::Min, i, middle)),
        ];
        let (mut sum, mut wanted) = (case.splat(Scalar::from_int(dtype, 0), &tile), None);
        for (j, i) in places {
            let inside =
                [[j, rows], [i, width]].map(|pair| case.op(OpKind::Compare(CompareOp::Lt), &pair));
            let mask = inside
                .into_iter()
                .chain(wanted)
                .reduce(|x, y| case.builder.binary(BinaryOp::And, x, y))
                .unwrap();
            let row = case.builder.binary(BinaryOp::Mul, j, width);
            let offsets = case.builder.binary(BinaryOp::Add, row, i);
            let offsets = case.op(OpKind::Cast(Dtype::I64), &[offsets]);
            let value = case.op(OpKind::Gather(field), &[mask, offsets]);
            wanted = Some(case.op(OpKind::Compare(CompareOp::Ne), &[value, sum]));
            sum = case.builder.binary(BinaryOp::Add, sum, value);
        }
        case.output(sum);
        case.check([1; 3], dtype);
    }
}

#[test]
fn two_tensors_trade_places() {
    for (layout, lanes) in Layout::WRITABLE.into_iter().flat_map(|it| [(it, 5), (it, 70)]) {
        let mut case = Case::new();
        case.knows_strides = true;
        let (tensors, origins) =
            ([(); 2].map(|()| case.tensor(Dtype::F32, &[lanes], layout)), case.origins(&[0]));
        let [x, y] = tensors.map(|tensor| case.load(tensor, &origins, &[lanes]));
        case.store(tensors[0], &origins, y);
        case.store(tensors[1], &origins, x);
        case.check([1; 3], (layout, lanes));
    }
}

/// The sine's rare branch is a call, which all those values have to outlast.
#[test]
fn more_live_values_and_masks_than_registers() {
    for dtype in [Dtype::F32, Dtype::F64] {
        let (mut case, tile) = (Case::new(), [3, 45]);
        let angles = case.input_of(&tile, Layout::Dense, |at| {
            Scalar::from_f64(dtype, 1.7_f64.powi(at as i32 - 9))
        });
        let values: Vec<Value> = (0..40).map(|_| case.input(dtype, &tile, Layout::Dense)).collect();
        let less = |pair: &[Value]| case.op(OpKind::Compare(CompareOp::Lt), pair);
        let masks: Vec<Value> = values.windows(2).map(less).collect();
        let mut result = case.op(OpKind::Math(MathFn::Sin), &[angles]);
        for (&mask, &value) in masks.iter().zip(&values).rev() {
            let [sum, difference] =
                [BinaryOp::Add, BinaryOp::Sub].map(|op| case.builder.binary(op, result, value));
            result = case.op(OpKind::Select, &[mask, sum, difference]);
        }
        let greatest = case.op(OpKind::Reduce(ReduceOp::Max, 1), &[result]);
        case.output(greatest);
        case.output(result);
        case.check([1; 3], dtype);
    }
}

#[test]
fn a_scatter_to_one_element_keeps_a_real_lane() {
    let mut case = Case::new();
    let x = case.input_of(&[5], Layout::Dense, |at| Scalar::from_int(Dtype::I32, 10 + at as i128));
    let to = case.tensor(Dtype::I32, &[4], Layout::Dense);
    let mask = case.splat(Scalar::from_bool(true), &[5]);
    let offsets = case.splat(Scalar::from_int(Dtype::I64, 2), &[5]);
    case.builder.op(OpKind::Scatter(to), &[mask, offsets, x], &[]);
    case.check([1; 3], "scatter");
}

#[test]
fn a_store_with_a_stride_of_zero_keeps_its_one_lane() {
    let mut case = Case::new();
    let x = case.input_of(&[64], Layout::Dense, |at| Scalar::from_int(Dtype::I32, 10 + at as i128));
    let to = case.tensor(Dtype::I32, &[1], Layout::Dense);
    let z = case.builder.constant(Scalar::from_int(Dtype::I64, 0));
    let [o, e] = [0, 1].map(|x| case.builder.index(x));
    case.builder.op(OpKind::Store(to), &[z, o, e, z, x], &[]);
    case.check([1; 3], "store");
}

#[test]
fn a_branch_of_several_shapes_follows_a_prefetched_window() {
    let mut case = Case::new();
    case.knows_strides = true;
    case.read_only = true;
    let t = case.tensor(Dtype::F32, &[100], Layout::Dense);
    case.read_only = false;
    let o = case.block_origins(&[64]);
    let (iota, first) =
        (case.op(OpKind::Iota(64), &[]), case.builder.broadcast(o[0], shape(&[64])));
    let index = case.builder.binary(BinaryOp::Add, iota, first);
    let limit = case.splat(Scalar::from_int(Dtype::U64, 100), &[64]);
    let mask = case.op(OpKind::Compare(CompareOp::Lt), &[index, limit]);
    let offsets = case.op(OpKind::Cast(Dtype::I64), &[index]);
    let x = case.op(OpKind::Gather(t), &[mask, offsets]);
    let fill = case.splat(Scalar::from_f64(Dtype::F32, f64::NEG_INFINITY), &[64]);
    let x = case.op(OpKind::Select, &[mask, x, fill]);
    let most = case.op(OpKind::Reduce(ReduceOp::Max, 0), &[x]);
    case.output(most);
    let (id, zero) = (case.op(OpKind::BlockId(0), &[]), case.builder.index(0));
    let first = case.op(OpKind::Compare(CompareOp::Eq), &[id, zero]);
    case.builder.open_region(&[]);
    let v = case.input(Dtype::F32, &[8, 64], Layout::Dense);
    let v = case.op(OpKind::Math(MathFn::Exp), &[v]);
    case.output(v);
    let out = case.tensor(Dtype::F32, &[64], Layout::Dense);
    let [z, one] = [0, 1].map(|x| case.builder.constant(Scalar::from_int(Dtype::I64, x)));
    let n = case.builder.index(64);
    case.builder.op(OpKind::Store(out), &[z, zero, n, one, x], &[]);
    let then = case.builder.close_region(&[]);
    case.builder.open_region(&[]);
    let other = case.builder.close_region(&[]);
    case.builder.op(OpKind::If, &[first], &[then, other]);
    case.check([1; 3], "fill");
}
