//! Patterns that the planner has a quicker way for: gathers of boxes and of rows, halves of
//! products, rows that end before their tiles do, and stores past the caches.

use tile_cpu::Program;
use tile_ir::{BinaryOp, CompareOp, Dtype, Lanes, OpKind, ParamId, ReduceOp, Scalar, Value};

use crate::harness::{Case, Layout, run, shape};

const TILE: [usize; 2] = [3, 20];

/// `first` plus `step` times each lane's place along `axis`.
fn indices(case: &mut Case, first: Value, step: i128, axis: usize) -> Value {
    let lanes = case.op(OpKind::Iota(TILE[axis]), &[]);
    let step = case.splat(Scalar::from_int(Dtype::U64, step), &[TILE[axis]]);
    let lanes = case.builder.binary(BinaryOp::Mul, lanes, step);
    let first = case.builder.broadcast(first, shape(&[TILE[axis]]));
    let indices = case.builder.binary(BinaryOp::Add, first, lanes);
    case.op(OpKind::Reshape(shape(&TILE).keeping(|own| own == axis)), &[indices])
}

/// The mask and the offsets of a column and a row of indices.
fn choose(case: &mut Case, tensor: ParamId, indices: [Value; 2]) -> [Value; 2] {
    let [rows, cols] = [0, 1].map(|axis| {
        let thin = case.builder.kernel().shape(indices[axis]);
        let [extent, stride] = [OpKind::Extent, OpKind::Stride].map(|kind| {
            let scalar = case.op(kind(tensor, axis), &[]);
            case.builder.broadcast(scalar, thin)
        });
        let signed = case.op(OpKind::Cast(Dtype::I64), &[indices[axis]]);
        let inside = case.op(OpKind::Compare(CompareOp::Lt), &[indices[axis], extent]);
        let offsets = case.builder.binary(BinaryOp::Mul, signed, stride);
        [inside, offsets].map(|x| case.builder.broadcast(x, shape(&TILE)))
    });
    [
        case.builder.binary(BinaryOp::And, rows[0], cols[0]),
        case.builder.binary(BinaryOp::Add, rows[1], cols[1]),
    ]
}

#[test]
fn boxes_and_rows_at_every_edge() {
    let firsts = [0, 1, 4, 5, 24, 25, -1, -2, -19, -20, i64::MAX, i64::MIN];
    for (layout, first) in Layout::WRITABLE
        .into_iter()
        .chain([Layout::Repeated])
        .flat_map(|x| firsts.map(|first| (x, first)))
    {
        for (other, step) in [(0, 1), (-1, 1), (3, 1), (3, -1), (-1, 2), (6, -3)] {
            let mut case = Case::new();
            let (source, target) = (
                case.tensor(Dtype::F32, &[5, 25], layout),
                case.tensor(Dtype::F32, &[5, 25], Layout::Padded),
            );
            let firsts = case.origins(&[other, first].map(i64::cast_unsigned));
            let (fill, whole) = (
                case.splat(Scalar::from_int(Dtype::F32, 70), &TILE),
                [0, 1].map(|axis| indices(&mut case, firsts[axis], step, axis)),
            );
            let rows = case.input_of(&[3, 1], Layout::Dense, |at| {
                Scalar::from_int(Dtype::U64, 6 - 2 * at as i128)
            });
            let swapped = [0, 1].map(|axis| indices(&mut case, firsts[1 - axis], step, axis));
            for chosen in [whole, swapped, [rows, whole[1]]] {
                let [mask, offsets] = choose(&mut case, source, chosen);
                let read = case.op(OpKind::Gather(source), &[mask, offsets]);
                let filled = case.op(OpKind::Select, &[mask, read, fill]);
                case.output(read);
                case.output(filled);
                let [mask, offsets] = choose(&mut case, target, chosen);
                let before = case.op(OpKind::Gather(target), &[mask, offsets]);
                case.builder.op(OpKind::Scatter(target), &[mask, offsets, filled], &[]);
                case.output(before);
            }
            case.check([1; 3], (layout, first, other, step));
        }
    }
}

#[test]
fn both_halves_of_a_product() {
    for factor in [0xD251_1F53, 0x1_D251_1F53] {
        let mut case = Case::new();
        let x = case.input(Dtype::U32, &[50], Layout::Dense);
        let [factor, half] =
            [factor, 32].map(|x| case.splat(Scalar::from_int(Dtype::U64, x), &[50]));
        let wide = case.op(OpKind::Cast(Dtype::U64), &[x]);
        let product = case.builder.binary(BinaryOp::Mul, factor, wide);
        for half in [product, case.builder.binary(BinaryOp::Shr, product, half)] {
            let narrow = case.op(OpKind::Cast(Dtype::U32), &[half]);
            case.output(narrow);
        }
        case.check([1; 3], "product");
    }
}

/// The row that is read, the lanes that are counted and the row that is written all end apart.
#[test]
fn rows_that_end_before_their_tile() {
    for [read, counted, written] in
        [[300; 3], [77, 77, 401], [401, 77, 5], [5, 401, 77], [0, 0, 9], [512, 600, 511]]
    {
        let mut case = Case::new();
        let [x, y] = [read, written].map(|cols| case.tensor(Dtype::F32, &[3, cols], Layout::Dense));
        let (origins, count) = (case.block_origins(&[2, 512]), case.builder.index(counted as u64));
        let (rows, lanes) =
            (case.load(x, &origins, &[2, 512]), case.op(OpKind::LanesBelow(512), &[count]));
        let mask = case.builder.broadcast(lanes, shape(&[2, 512]));
        let mut result = rows;
        for op in [ReduceOp::Sum, ReduceOp::Min] {
            let identity = case.splat(op.identity(Dtype::F32), &[2, 512]);
            let kept = if op == ReduceOp::Sum {
                result
            } else {
                case.op(OpKind::Select, &[mask, result, identity])
            };
            let totals = case.op(OpKind::Reduce(op, 1), &[kept]);
            let totals = case.builder.broadcast(totals, shape(&[2, 512]));
            result = case.builder.binary(BinaryOp::Sub, result, totals);
        }
        case.store(y, &origins, result);
        case.check([2, 1, 1], [read, counted, written]);
    }
}

#[test]
fn a_result_too_large_for_the_caches() {
    let (mut case, extents) = (Case::new(), [4099, 1025]);
    let row =
        case.input_of(&[1, 1025], Layout::Dense, |at| Scalar::from_int(Dtype::F32, at as i128));
    let zero = Scalar::from_bits(Dtype::F32, 0);
    let (y, origins) =
        (case.tensor_of(&extents, Layout::Dense, |_| zero), case.block_origins(&[2, 1025]));
    let rows = case.builder.broadcast(row, shape(&[2, 1025]));
    case.store(y, &origins, rows);
    let (kernel, mut tensors) = case.finish();
    run(&Program::new(&kernel).unwrap(), [2050, 1, 1], &mut tensors);
    let wanted = tensors[0].elements();
    assert!(tensors[1].elements().chunks(1025).all(|row| row == wanted));
}

#[test]
fn tiles_joined_and_nearly_joined() {
    for (axis, split, chosen) in [(0, 1, 1), (0, 2, 2), (1, 7, 7), (1, 7, 8)] {
        let mut case = Case::new();
        let [left, right] = [(0, split), (split, TILE[axis] - split)].map(|(start, len)| {
            let part = case.input(Dtype::F32, &shape(&TILE).with_extent(axis, len), Layout::Dense);
            let square = case.builder.binary(BinaryOp::Mul, part, part);
            let lanes = Lanes { axis, start: -(start as i32), len: TILE[axis], reversed: false };
            case.op(OpKind::Slice(lanes), &[square])
        });
        let zero = case.builder.index(0);
        let places = indices(&mut case, zero, 1, axis);
        let (places, limit) = (
            case.builder.broadcast(places, shape(&TILE)),
            case.splat(Scalar::from_int(Dtype::U64, chosen), &TILE),
        );
        let mask = case.op(OpKind::Compare(CompareOp::Lt), &[places, limit]);
        let joined = case.op(OpKind::Select, &[mask, left, right]);
        case.output(joined);
        case.check([1; 3], (axis, split, chosen));
    }
}

#[test]
fn a_lookup_by_narrow_indices() {
    for layout in [Layout::Dense, Layout::Spread] {
        let mut case = Case::new();
        let (table, narrow) =
            (case.tensor(Dtype::F32, &[7], layout), case.input(Dtype::U32, &[50], layout));
        let (index, limit) = (
            case.op(OpKind::Cast(Dtype::U64), &[narrow]),
            case.splat(Scalar::from_int(Dtype::U64, 7), &[50]),
        );
        let (mask, offsets) = (
            case.op(OpKind::Compare(CompareOp::Lt), &[index, limit]),
            case.op(OpKind::Cast(Dtype::I64), &[index]),
        );
        let stride = case.op(OpKind::Stride(table, 0), &[]);
        let stride = case.builder.broadcast(stride, shape(&[50]));
        let offsets = case.builder.binary(BinaryOp::Mul, offsets, stride);
        let found = case.op(OpKind::Gather(table), &[mask, offsets]);
        case.output(found);
        case.check([1; 3], layout);
    }
}

#[test]
fn the_start_of_a_sort() {
    for (dtype, len) in [Dtype::U32, Dtype::U64]
        .into_iter()
        .flat_map(|dtype| [1, 5, 16, 17].map(|len| (dtype, len)))
    {
        let (mut case, mut random) = (Case::new(), fastrand::Rng::with_seed(1));
        let keys = case
            .input_of(&[3, 301], Layout::Dense, |_| Scalar::from_int(dtype, random.i128(-3..200)));
        let sorted = case.op(OpKind::Sort(1), &[keys]);
        let least =
            case.op(OpKind::Slice(Lanes { axis: 1, start: 0, len, reversed: false }), &[sorted]);
        case.output(least);
        case.check([1; 3], (dtype, len));
    }
}

#[test]
fn reductions_of_merged_axes() {
    let tiles: [&[usize]; 5] =
        [&[3, 64], &[5, 4, 64], &[2, 3, 70], &[3, 2, 2, 128], &[1, 1, 2, 64]];
    let dtypes = [Dtype::F32, Dtype::F64, Dtype::I16];
    for (tile, dtype) in tiles.into_iter().flat_map(|tile| dtypes.map(|dtype| (tile, dtype))) {
        for (layout, knows_strides) in
            [(Layout::Dense, true), (Layout::Padded, false), (Layout::ColumnMajor, true)]
        {
            let mut case = Case::new();
            case.knows_strides = knows_strides;
            let [x, y] = [layout, Layout::Dense].map(|layout| case.input(dtype, tile, layout));
            for (kept, reduce) in [ReduceOp::Max, ReduceOp::Sum].into_iter().enumerate() {
                let merged = [&tile[..kept], &[tile[kept..].iter().product()]].concat();
                let terms = case.builder.binary([BinaryOp::Sub, BinaryOp::Add][kept], x, y);
                let terms = case.op(OpKind::Reshape(shape(&merged)), &[terms]);
                let totals = case.op(OpKind::Reduce(reduce, kept), &[terms]);
                case.output(totals);
            }
            case.check([1; 3], (tile, dtype, layout));
        }
    }
}

#[test]
fn a_search_finds_the_first_wherever_it_lies() {
    const LEN: usize = 601;
    let firsts = [0, 15, 63, 64, 300, 575, 576, 600, LEN];
    for is_used_again in [false, true] {
        let (mut case, tile) = (Case::new(), [firsts.len(), LEN]);
        let found = case.input_of(&tile, Layout::Dense, |at| {
            Scalar::from_bool(
                (at % LEN).checked_sub(firsts[at / LEN]).is_some_and(|it| it % 7 == 0),
            )
        });
        let lanes = case.op(OpKind::Iota(LEN), &[]);
        let lanes = case.op(OpKind::Cast(Dtype::U32), &[lanes]);
        let lanes = case.builder.broadcast(lanes, shape(&tile));
        let none = case.splat(Scalar::from_int(Dtype::U32, -1), &tile);
        let terms = case.op(OpKind::Select, &[found, lanes, none]);
        let first = case.op(OpKind::Reduce(ReduceOp::Min, 1), &[terms]);
        case.output(first);
        if is_used_again {
            case.output(terms);
        }
        case.check([1; 3], is_used_again);
    }
}
