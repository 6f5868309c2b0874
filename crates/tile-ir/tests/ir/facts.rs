//! `IntFacts` is sound: whatever it says of a result holds for what `Scalar` computes.

use fastrand::Rng;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, Scalar, UnaryOp};

use crate::scalar::edgy_bits;

fn holds(facts: IntFacts, value: i128) -> bool {
    (facts.min()..=facts.max()).contains(&value)
        && value.unsigned_abs().is_multiple_of(facts.divisor().into())
}

/// A value, and some of what is true of it.
fn known(rng: &mut Rng, dtype: Dtype) -> (Scalar, IntFacts) {
    let factor = rng.choice([1, 1, 2, 3, 16, 48, 1 << 32]).unwrap();
    let scalar = Scalar::from_bits(dtype, edgy_bits(rng).wrapping_mul(factor));
    let (value, (least, greatest)) = (scalar.to_int(), dtype.int_range());
    let mut slack = || if rng.bool() { 0 } else { i128::from(edgy_bits(rng)) };
    let bounds = IntFacts::between((value - slack()).max(least), (value + slack()).min(greatest));
    (scalar, bounds.multiple_of(if value % i128::from(factor) == 0 { factor } else { 1 }))
}

#[test]
fn results_are_what_the_facts_allow() {
    let mut rng = Rng::with_seed(6);
    let integers: Vec<_> = Dtype::ALL.iter().copied().filter(|dtype| !dtype.is_float()).collect();
    let mut sharp = 0;
    for _ in 0..10_000 {
        let [dtype, to] = [0, 1].map(|_| *rng.choice(&integers).unwrap());
        let [mask, x, y] = [Dtype::Bool, dtype, dtype].map(|dtype| known(&mut rng, dtype));
        let binary =
            BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| OpKind::Binary(op));
        let unary = UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| OpKind::Unary(op));
        let compares = CompareOp::ALL.iter().map(|&op| OpKind::Compare(op));
        let bitcast = (dtype.size() == to.size() && dtype.is_int() && to.is_int())
            .then_some(OpKind::Bitcast(to));
        let ops = (binary.chain(compares).map(|kind| (kind, vec![x, y])))
            .chain(unary.chain([OpKind::Cast(to)]).chain(bitcast).map(|kind| (kind, vec![x])))
            .chain([(OpKind::Select, vec![mask, x, y])]);
        for (kind, operands) in ops {
            let values: Vec<_> = operands.iter().map(|operand| operand.0).collect();
            let result = Scalar::evaluate(kind, &values).unwrap();
            let facts = IntFacts::elementwise(kind, values[0].dtype(), result.dtype(), |index| {
                operands[index].1
            });
            assert!(
                holds(facts, result.to_int()),
                "{kind:?} of {operands:?} is {result:?}, not {facts:?}"
            );
            sharp += usize::from(facts != IntFacts::of_type(result.dtype()));
        }
    }
    assert!(sharp > 50_000, "the facts say something of only {sharp} results");
}
