//! The ops in which lanes meet: slices, takes, scans, sorts, histograms and indexed accesses.

use fastrand::Rng;
use tile_cpu::Program;
use tile_ir::{
    AtomicOp, BinaryOp, CompareOp, Dtype, Lanes, OpKind, Ordering, ReduceOp, Scalar, Table, Type,
    Value,
};

use crate::harness::{Case, Layout, run};

const TILES: [&[usize]; 6] = [&[1], &[150], &[3, 64], &[9, 35], &[37, 2], &[2, 5, 17]];

fn random_input(case: &mut Case, dtype: Dtype, tile: &[usize], below: u64) -> Value {
    let mut random = Rng::with_seed(below ^ dtype as u64);
    case.input_of(tile, Layout::Dense, |_| Scalar::from_bits(dtype, random.u64(..below)))
}

fn output_all(case: &mut Case, kind: OpKind, operands: &[Value], regions: &[tile_ir::RegionId]) {
    let results = case.builder.op(kind, operands, regions).results.clone();
    results.into_iter().for_each(|result| case.output(result));
}

#[test]
fn slices_inside_and_outside() {
    for (tile, layout) in TILES.into_iter().zip(Layout::WRITABLE.into_iter().cycle()) {
        let mut case = Case::new();
        let inputs =
            [case.input(Dtype::I16, tile, layout), case.splat(Scalar::from_bool(true), tile)];
        for (x, axis) in inputs.into_iter().flat_map(|x| (0..tile.len()).map(move |axis| (x, axis)))
        {
            for (start, len) in [(0, 1), (1, 1), (1, 20), (-3, 7), (30, 18), (500, 2)] {
                for reversed in [false, true] {
                    output_all(
                        &mut case,
                        OpKind::Slice(Lanes { axis, start, len, reversed }),
                        &[x],
                        &[],
                    );
                }
            }
        }
        case.check([1; 3], tile);
    }
}

#[test]
fn takes_tables_and_histograms() {
    for (tile, &dtype) in TILES.into_iter().cycle().zip(Dtype::ALL) {
        let mut case = Case::new();
        let positions = random_input(&mut case, Dtype::U64, tile, 40);
        let bits = (0..29).map(|at| Scalar::from_int(dtype, at % 5).bits()).collect();
        let table = case.builder.table(Table { dtype, bits });
        for source in
            [case.op(OpKind::Table(table), &[]), case.input(dtype, &[5, 7], Layout::Reversed)]
        {
            output_all(&mut case, OpKind::Take, &[source, positions], &[]);
        }
        for bins in [1, 16, 33] {
            output_all(&mut case, OpKind::Histogram(bins), &[positions], &[]);
        }
        case.check([1; 3], (tile, dtype));
    }
}

#[test]
fn sums_and_linear_recurrences_along_every_axis() {
    for (tile, layout) in TILES.into_iter().zip(Layout::WRITABLE.into_iter().cycle()) {
        for (axis, reversed) in (0..tile.len()).flat_map(|axis| [(axis, false), (axis, true)]) {
            let (mut case, scan) = (Case::new(), OpKind::Scan(axis, reversed));
            for dtype in [Dtype::F32, Dtype::F64, Dtype::I32, Dtype::U64, Dtype::U8] {
                let x = case.input(dtype, tile, layout);
                let zero = case.builder.constant(Scalar::from_int(dtype, 0));
                let pair = case.builder.open_region(&[Type::scalar(dtype); 2]);
                let sum = case.builder.binary(BinaryOp::Add, pair[0], pair[1]);
                let region = case.builder.close_region(&[sum]);
                output_all(&mut case, scan, &[x, zero], &[region]);
            }
            let odd =
                case.input_of(tile, layout, |at| Scalar::from_int(Dtype::I32, 2 * at as i128 + 1));
            let terms = case.input(Dtype::I32, tile, Layout::Dense);
            let [one, zero] =
                [1, 0].map(|x| case.builder.constant(Scalar::from_int(Dtype::I32, x)));
            let maps = case.builder.open_region(&[Type::scalar(Dtype::I32); 4]);
            let [factor, scaled] =
                [0, 1].map(|at| case.builder.binary(BinaryOp::Mul, maps[at], maps[2]));
            let term = case.builder.binary(BinaryOp::Add, scaled, maps[3]);
            let term = case.builder.binary(BinaryOp::Mul, term, one);
            let region = case.builder.close_region(&[factor, term]);
            output_all(&mut case, scan, &[odd, terms, one, zero], &[region]);
            case.check([1; 3], (tile, scan));
        }
    }
}

#[test]
fn sorts_by_keys_of_every_width() {
    use Dtype::{Bool, U8, U16, U32, U64};
    let lists: [&[Dtype]; 6] =
        [&[U32], &[U64], &[U8, Bool, U16], &[Bool, U32, U8], &[U32, U32], &[Bool, U64, U16]];
    for tile in TILES.into_iter().chain([&[1100][..]]) {
        for (axis, dtypes) in (0..tile.len()).flat_map(|axis| lists.map(|list| (axis, list))) {
            let mut case = Case::new();
            let keys: Vec<_> = dtypes
                .iter()
                .map(|&dtype| random_input(&mut case, dtype, tile, u64::MAX))
                .collect();
            output_all(&mut case, OpKind::Sort(axis), &keys, &[]);
            case.check([1; 3], (tile, axis, dtypes));
        }
    }
}

/// A mask, and offsets of which some are outside a tensor of 30 elements.
fn choose(case: &mut Case, tile: &[usize]) -> [Value; 2] {
    let indices = random_input(case, Dtype::U64, tile, 40);
    let limit = case.splat(Scalar::from_int(Dtype::U64, 30), tile);
    [
        case.op(OpKind::Compare(CompareOp::Lt), &[indices, limit]),
        case.op(OpKind::Cast(Dtype::I64), &[indices]),
    ]
}

#[test]
fn gathers_scatters_and_atomics_on_every_type() {
    for (tile, &dtype) in TILES.into_iter().cycle().zip(Dtype::ALL) {
        let mut case = Case::new();
        let ([mask, offsets], origins) = (choose(&mut case, tile), case.origins(&[0]));
        let [x, y] = [Layout::Dense, Layout::Spread].map(|layout| case.input(dtype, tile, layout));
        let updates = AtomicOp::ALL
            .iter()
            .zip(Ordering::ALL.iter().cycle())
            .filter(|(op, _)| op.accepts(dtype));
        for update in updates.map(Some).chain([None]) {
            let tensor = case.tensor(dtype, &[30], Layout::Dense);
            let kind = update
                .map_or(OpKind::Scatter(tensor), |(&op, &order)| OpKind::Atomic(tensor, op, order));
            let before = [
                case.load(tensor, &origins, &[30]),
                case.op(OpKind::Gather(tensor), &[mask, offsets]),
            ];
            let count = if matches!(update, Some((AtomicOp::CompareExchange, _))) { 4 } else { 3 };
            output_all(&mut case, kind, &[mask, offsets, x, y][..count], &[]);
            before.into_iter().for_each(|value| case.output(value));
        }
        case.check([1; 3], (tile, dtype));
    }
}

#[test]
fn threads_lose_no_atomic_update() {
    for dtype in [Dtype::U32, Dtype::F64, Dtype::I16] {
        let mut case = Case::new();
        let tensor = case.tensor_of(&[40_000], Layout::Dense, |_| Scalar::from_int(dtype, 0));
        for offset in [0, 39_999] {
            let operands = [(Dtype::Bool, 1), (Dtype::I64, offset), (dtype, 1)];
            let operands = operands.map(|(dtype, x)| case.splat(Scalar::from_int(dtype, x), &[50]));
            case.op(OpKind::Atomic(tensor, AtomicOp::Add, Ordering::Relaxed), &operands);
        }
        let (kernel, mut tensors) = case.finish();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        pool.install(|| run(&Program::new(&kernel).unwrap(), [20_000, 1, 1], &mut tensors));
        let sums = tensors[0].elements();
        assert_eq!([sums[0], sums[39_999]], [Scalar::from_int(dtype, 1_000_000); 2]);
    }
}

#[test]
fn an_open_loop_that_ends_its_block() {
    let mut case = Case::new();
    let (tensor, origins) =
        (case.tensor(Dtype::I32, &[8, 20], Layout::Dense), case.block_origins(&[1]));
    let window = [origins[0], case.builder.index(0)];
    let (row, [one, three]) =
        (case.load(tensor, &window, &[1, 20]), [1, 3].map(|x| case.builder.index(x)));
    let types = [window[1], row].map(|x| case.builder.kernel().type_of(x));
    let state = case.builder.open_region(&types);
    let done = case.op(OpKind::Compare(CompareOp::Eq), &[state[0], three]);
    let arms = [true, false].map(|exits| {
        case.builder.open_region(&[]);
        if exits {
            case.builder.op(OpKind::Exit, &[], &[]);
        }
        case.builder.close_region(&[])
    });
    case.builder.op(OpKind::If, &[done], &arms);
    let next =
        [(state[0], one), (state[1], row)].map(|(x, y)| case.builder.binary(BinaryOp::Add, x, y));
    let again = case.op(OpKind::Compare(CompareOp::Lt), &[next[0], window[0]]);
    let body = case.builder.close_region(&[again, next[0], next[1]]);
    let sum = case.builder.op(OpKind::Loop, &[window[1], row], &[body]).results[1];
    case.store(tensor, &window, sum);
    case.check([8, 1, 1], "loop");
}

#[test]
fn running_extremes_skip_nan_and_stop_where_the_row_does() {
    use Dtype::{F32, F64, I32, I64, U32, U64};
    for (dtype, op) in [F32, F64, I32, I64, U32, U64]
        .map(|it| [BinaryOp::Min, BinaryOp::Max].map(|op| (it, op)))
        .concat()
    {
        let (mut case, mut random) = (Case::new(), Rng::with_seed(dtype as u64));
        let specials = [f64::NAN, -f64::NAN, 0.0, -0.0];
        let source = case.tensor_of(&[4, 53], Layout::Padded, |at| match at % 53 < 6 * (at / 53) {
            true => Scalar::from_f64(dtype, specials[at % 53 / 3 % 4]),
            false => Scalar::from_bits(dtype, random.u64(..)),
        });
        let (origins, target) =
            (case.origins(&[0, 0]), case.tensor(dtype, &[4, 53], Layout::Dense));
        let x = case.load(source, &origins, &[4, 128]);
        let reduce = if op == BinaryOp::Min { ReduceOp::Min } else { ReduceOp::Max };
        let identity = case.builder.constant(reduce.identity(dtype));
        let pair = case.builder.open_region(&[Type::scalar(dtype); 2]);
        let extreme = case.builder.binary(op, pair[0], pair[1]);
        let region = case.builder.close_region(&[extreme]);
        let running = case.builder.op(OpKind::Scan(1, false), &[x, identity], &[region]).result();
        case.store(target, &origins, running);
        case.check([1; 3], (dtype, op));
    }
}
