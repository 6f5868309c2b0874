//! Random graphs of `f32` ops on long rows.

use fastrand::Rng;
use tile_ir::math::MathFn;
use tile_ir::{BinaryOp, Dtype, OpKind, ReduceOp, Scalar, UnaryOp};

use crate::harness::{Case, Layout, shape};

fn check(seed: u64) {
    let (mut case, mut random) = (Case::new(), Rng::with_seed(seed));
    case.knows_strides = seed % 2 == 1;
    let tile =
        random.choice([[1, 256], [3, 128], [2, 64], [1, 1170], [5, 333], [2, 49], [1, 7]]).unwrap();
    let layout = random.choice([Layout::Dense, Layout::Padded, Layout::Reversed]).unwrap();
    let (tensor, origins) = (case.tensor(Dtype::F32, &tile, layout), case.origins(&[0, 0]));
    let mut values = vec![case.splat(Scalar::from_f64(Dtype::F32, 0.3), &tile)];
    for line in [[tile[0], 1], [1, tile[1]]] {
        let line = case.input(Dtype::F32, &line, layout);
        values.push(case.builder.broadcast(line, shape(&tile)));
    }
    values.push(case.load(tensor, &origins, &tile));

    for _ in 0..random.usize(2..10) {
        let last = values.len() - 1;
        let [x, y] =
            [(); 2].map(|()| values[if random.bool() { last } else { random.usize(..=last) }]);
        let arithmetic = [BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div];
        values.push(match random.u8(..10) {
            0 => case.op(
                OpKind::Unary(random.choice([UnaryOp::Neg, UnaryOp::Abs, UnaryOp::Floor]).unwrap()),
                &[x],
            ),
            1 | 2 => {
                let function = *random.choice(MathFn::ALL).unwrap();
                case.op(OpKind::Math(function), &[x, y][..function.arity()])
            }
            3 => case.builder.binary(random.choice([BinaryOp::Min, BinaryOp::Max]).unwrap(), x, y),
            _ => case.builder.binary(random.choice(arithmetic).unwrap(), x, y),
        });
    }
    let (last, other) = (values[values.len() - 1], *random.choice(&values).unwrap());
    if random.bool() {
        let greatest = case.op(
            OpKind::Reduce(
                random.choice([ReduceOp::Min, ReduceOp::Max]).unwrap(),
                random.usize(..2),
            ),
            &[last],
        );
        case.output(greatest);
    } else {
        case.store(tensor, &origins, last);
    }
    case.output(other);
    case.check([1; 3], ("seed", seed));
}

#[test]
fn random_graphs_agree_with_the_interpreter() {
    (0..300).for_each(check);
}

#[test]
fn maths_has_the_same_bits_over_the_whole_range() {
    for &function in MathFn::ALL {
        let mut case = Case::new();
        let spread = |at| Scalar::from_bits(Dtype::F32, (at as u64) << 20);
        let x = case.input_of(&[4096], Layout::Dense, spread);
        let negated = case.op(OpKind::Unary(UnaryOp::Neg), &[x]);
        let y = case.op(OpKind::Math(function), &[negated, x][..function.arity()]);
        case.output(y);
        case.check([1; 3], function);
    }
}
