//! Every elementwise op and reduction on every type, at the values where they go wrong.

use tile_ir::math::MathFn;
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, ReduceOp, Scalar, UnaryOp};

use crate::harness::{Case, Layout, small};

fn edges(dtype: Dtype) -> Vec<Scalar> {
    let (least, greatest) = dtype.int_range();
    let ints = [0, 1, -1, 2, -7, 3, 8, 31, 32, 64, least, least + 1, greatest, greatest - 1];
    let mut edges = ints.map(|x| Scalar::from_int(dtype, x)).to_vec();
    if dtype.is_float() {
        let floats = [-0.0, 0.5, -1.5, 2.5, 0.1, 1e-40, 1e-310, 3e38, -1e308, f64::INFINITY];
        let floats = floats.into_iter().chain([f64::NEG_INFINITY, f64::NAN, -f64::NAN]);
        edges.extend(floats.map(|x| Scalar::from_f64(dtype, x)));
    }
    edges
}

/// Each power of two, its neighbours, and numbers at and just off a tie for each narrower float.
fn conversion_edges(dtype: Dtype) -> Vec<Scalar> {
    let mut all = edges(dtype);
    for power in 0..=64 {
        for tie in [0, 8, 11, 24].map(|kept| (1_i128 << power) + ((1 << power) >> kept)) {
            for x in [tie, -tie].map(|x| Scalar::from_int(dtype, x)) {
                let near = |by| Scalar::from_bits(dtype, x.bits().wrapping_add_signed(by));
                all.extend([-1, 0, 1].map(near));
            }
        }
    }
    all
}

fn computed_types() -> impl Iterator<Item = Dtype> {
    Dtype::ALL.iter().copied().filter(|dtype| !dtype.is_narrow_float())
}

/// Checks `kinds` on every combination of values, in tiles of `tile` lanes.
fn check(kinds: &[OpKind], operands: &[&[Scalar]], tile: usize) {
    let count: usize = operands.iter().map(|values| values.len()).product();
    let mut case = Case::new();
    let origins = case.block_origins(&[tile]);
    let (mut period, mut tiles) = (1, Vec::new());
    for values in operands {
        let tensor =
            case.tensor_of(&[count], Layout::Dense, |at| values[at / period % values.len()]);
        tiles.push(case.load(tensor, &origins, &[tile]));
        period *= values.len();
    }
    for &kind in kinds {
        let result = case.op(kind, &tiles);
        let tensor = case.tensor(case.builder.kernel().dtype(result), &[count], Layout::Dense);
        case.store(tensor, &origins, result);
    }
    case.check([count.div_ceil(tile) as u64, 1, 1], (operands[0][0].dtype(), tile, kinds));
}

/// A tile of one lane takes the scalar path.
fn check_both_paths(kinds: impl IntoIterator<Item = OpKind>, operands: &[&[Scalar]]) {
    let kinds: Vec<_> = kinds.into_iter().collect();
    [1, 53].into_iter().for_each(|tile| check(&kinds, operands, tile));
}

fn maths(dtype: Dtype, arity: usize) -> impl Iterator<Item = OpKind> {
    let all = MathFn::ALL.iter().copied();
    all.filter(move |f| f.accepts(dtype) && f.arity() == arity).map(OpKind::Math)
}

#[test]
fn unary_ops_and_maths() {
    for dtype in computed_types() {
        let ops = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| OpKind::Unary(op));
        let maths = maths(dtype, 1);
        let mut values = edges(dtype);
        values.extend((-300..300).map(|x| Scalar::from_f64(dtype, f64::from(x).powi(3) / 3e4)));
        check_both_paths(ops.chain(maths), &[&values]);
    }
}

#[test]
fn binary_ops_and_comparisons() {
    for dtype in computed_types() {
        let ops = BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| OpKind::Binary(op));
        let tests = CompareOp::ALL.iter().map(|&op| OpKind::Compare(op));
        check_both_paths(ops.chain(tests).chain(maths(dtype, 2)), &[&edges(dtype), &edges(dtype)]);
    }
}

#[test]
fn quotients_and_remainders_at_and_beside_whole_multiples() {
    let mut random = fastrand::Rng::with_seed(1);
    for dtype in [Dtype::U64, Dtype::I64, Dtype::F32, Dtype::F64] {
        for bits in [2, 11, 22, 33, 52, 54, 63] {
            let [divisor, factor] = [bits, 64 - bits].map(|it| random.i128(1 << (it - 1)..1 << it));
            let beside = |x: i128| {
                let bits = Scalar::from_int(dtype, x).bits();
                [-1, 0, 1].map(|by| Scalar::from_bits(dtype, bits.wrapping_add_signed(by)))
            };
            let factors = (0..=64 - bits).map(|shift| factor >> shift);
            let ys = [divisor, -divisor].map(beside).concat();
            for sign in [1, -1] {
                let xs = Vec::from_iter(factors.clone().flat_map(|it| beside(sign * it * divisor)));
                check(&[BinaryOp::Div, BinaryOp::Rem].map(OpKind::Binary), &[&xs, &ys], 16);
            }
        }
    }
}

#[test]
fn mul_add_rounds_once() {
    for dtype in [Dtype::F32, Dtype::F64] {
        let values = &edges(dtype)[10..];
        let cancelling = [&edges(dtype)[..3], &[Scalar::from_f64(dtype, -0.01)], values].concat();
        check_both_paths([OpKind::MulAdd], &[values, values, &cancelling]);
    }
}

#[test]
fn selects() {
    for &dtype in Dtype::ALL {
        let masks = [true, false].map(Scalar::from_bool);
        check_both_paths([OpKind::Select], &[&masks, &edges(dtype), &edges(dtype)[..3]]);
    }
}

#[test]
fn casts_and_bitcasts_between_all_types() {
    for &from in Dtype::ALL {
        let fits = |to: &&Dtype| to.size() == from.size() && ![from, **to].contains(&Dtype::Bool);
        let bitcasts = Dtype::ALL.iter().filter(fits).map(|&to| OpKind::Bitcast(to));
        let kinds: Vec<_> = Dtype::ALL.iter().map(|&to| OpKind::Cast(to)).chain(bitcasts).collect();
        check(&kinds, &[&conversion_edges(from)], 500);
        check(&kinds, &[&edges(from)], 1);
    }
}

#[test]
fn every_narrow_float_widens() {
    for &dtype in Dtype::ALL.iter().filter(|dtype| dtype.is_narrow_float()) {
        let all: Vec<_> =
            (0..1 << dtype.bits()).map(|bits| Scalar::from_bits(dtype, bits)).collect();
        check(&[OpKind::Cast(Dtype::F32)], &[&all], 4096);
    }
}

/// Rounding is monotonic, so the values at and beside every tie pin all of it.
#[test]
fn every_tie_between_narrow_floats_rounds_to_even() {
    for &dtype in Dtype::ALL.iter().filter(|dtype| dtype.is_narrow_float()) {
        let value = |bits| Scalar::from_bits(dtype, bits).to_f64();
        let around = (0..1 << dtype.bits()).flat_map(|bits| {
            let gap = value(bits | 1) - value(bits & !1);
            let tie = (value(bits) + gap / 2.0) as f32;
            [tie.next_down(), tie, tie.next_up()].map(|x| Scalar::from_f64(Dtype::F32, x.into()))
        });
        check(&[OpKind::Cast(dtype)], &[&around.collect::<Vec<_>>()], 4096);
    }
}

#[test]
fn reductions_along_every_axis() {
    let tiles: [&[usize]; 6] = [&[1], &[1111], &[3, 96], &[70, 3], &[19, 1, 37], &[2, 3, 16]];
    for (index, dtype) in computed_types().enumerate() {
        for (tile, layout) in tiles.into_iter().zip(Layout::WRITABLE.iter().cycle().skip(index)) {
            let mut case = Case::new();
            let mut number = small(dtype, 1);
            let sign = |at| Scalar::from_f64(dtype, number(at).to_f64().signum());
            let signs = case.input_of(tile, *layout, sign);
            let numbers = case.input(dtype, tile, *layout);
            for &op in ReduceOp::ALL.iter().filter(|op| op.accepts(dtype)) {
                let source =
                    if op == ReduceOp::Product && dtype.is_float() { signs } else { numbers };
                for axis in 0..tile.len() {
                    let totals = case.op(OpKind::Reduce(op, axis), &[source]);
                    case.output(totals);
                }
            }
            case.check([1; 3], (dtype, tile, layout));
        }
    }
}

#[test]
fn min_and_max_skip_nan_and_order_zeros() {
    let mixes = [[f64::NAN; 2], [f64::NAN, -3.0], [-f64::NAN, 3.0], [0.0, -0.0], [-0.0, 0.0]];
    for dtype in [Dtype::F32, Dtype::F64] {
        for [usual, rare] in mixes {
            let mut case = Case::new();
            let element = |at| Scalar::from_f64(dtype, if at % 86 == 0 { rare } else { usual });
            let diagonal = case.input_of(&[85, 85], Layout::Dense, element);
            for op in [ReduceOp::Min, ReduceOp::Max] {
                for axis in 0..2 {
                    let totals = case.op(OpKind::Reduce(op, axis), &[diagonal]);
                    case.output(totals);
                }
            }
            case.check([1; 3], (dtype, usual, rare));
        }
    }
}
