//! `Scalar` against rustc's own casts and operators, and on the cases that trip compilers.

use std::convert::identity;

use fastrand::Rng;
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, UnaryOp};

/// Bits that are often at an edge of some type.
pub fn edgy_bits(rng: &mut Rng) -> u64 {
    let near = |centre: u64, rng: &mut Rng| centre.wrapping_add(rng.u64(..5)).wrapping_sub(2);
    match rng.u8(..4) {
        0 => near(0, rng),
        1 => near(1 << rng.u32(..64), rng),
        2 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    }
}

/// A Rust number that has a [`Dtype`].
trait Number: Copy {
    fn scalar(self) -> Scalar;
    fn random(rng: &mut Rng) -> Self;
}

macro_rules! numbers {
    ($($ty:ident $dtype:ident $to_bits:expr, $from_bits:expr;)*) => {$(
        impl Number for $ty {
            fn scalar(self) -> Scalar {
                Scalar::from_bits(Dtype::$dtype, $to_bits(self) as u64)
            }

            fn random(rng: &mut Rng) -> $ty {
                let bits = edgy_bits(rng);
                if rng.bool() { $from_bits(bits as _) } else { bits as i64 as $ty }
            }
        }
    )*};
}

numbers! {
    i8 I8 identity, identity;
    i16 I16 identity, identity;
    i32 I32 identity, identity;
    i64 I64 identity, identity;
    u8 U8 identity, identity;
    u16 U16 identity, identity;
    u32 U32 identity, identity;
    u64 U64 identity, identity;
    f32 F32 f32::to_bits, f32::from_bits;
    f64 F64 f64::to_bits, f64::from_bits;
}

#[track_caller]
fn assert_same(got: Scalar, expected: impl Number, what: impl std::fmt::Debug) {
    let expected = expected.scalar();
    let both_nan = got.to_f64().is_nan() && expected.to_f64().is_nan();
    assert!(got == expected || both_nan, "{what:?}: got {got:?}, expected {expected:?}");
}

#[test]
fn casts_are_rusts() {
    let mut rng = Rng::with_seed(3);
    macro_rules! from {
        ($($from:ident)*) => {$(
            let x = $from::random(&mut rng);
            from!(x => i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
        )*};
        ($x:ident => $($to:ident)*) => {$(
            assert_same($x.scalar().cast(($x as $to).scalar().dtype()), $x as $to, $x);
        )*};
    }
    for _ in 0..2000 {
        from!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
    }
}

fn check_compares<T: Number + PartialOrd>(x: T, y: T) {
    let expected = [x == y, x != y, x < y, x <= y, x > y, x >= y];
    let got: Vec<_> = CompareOp::ALL.iter().map(|&op| x.scalar().compare(op, y.scalar())).collect();
    assert_eq!(got, expected, "{:?} and {:?}", x.scalar(), y.scalar());
}

#[test]
fn integer_operators_are_rusts() {
    let mut rng = Rng::with_seed(4);
    macro_rules! check {
        ($($ty:ident)*) => {$(
            let (x, y) = ($ty::random(&mut rng), $ty::random(&mut rng));
            for (op, expected) in [
                (BinaryOp::Add, x.wrapping_add(y)),
                (BinaryOp::Sub, x.wrapping_sub(y)),
                (BinaryOp::Mul, x.wrapping_mul(y)),
                (BinaryOp::Div, if y == 0 { 0 } else { x.wrapping_div(y) }),
                (BinaryOp::Rem, if y == 0 { x } else { x.wrapping_rem(y) }),
                (BinaryOp::Min, x.min(y)),
                (BinaryOp::Max, x.max(y)),
                (BinaryOp::And, x & y),
                (BinaryOp::Or, x | y),
                (BinaryOp::Xor, x ^ y),
                (BinaryOp::Shl, x.wrapping_shl(y as u32)),
                (BinaryOp::Shr, x.wrapping_shr(y as u32)),
                (BinaryOp::SaturatingSub, x.saturating_sub(y)),
            ] {
                if op.accepts(x.scalar().dtype()) {
                    assert_same(x.scalar().binary(op, y.scalar()), expected, (x, op, y));
                }
            }
            assert_same(x.scalar().unary(UnaryOp::Neg), x.wrapping_neg(), x);
            assert_same(x.scalar().unary(UnaryOp::Not), !x, x);
            check_compares(x, y);
        )*};
    }
    for _ in 0..2000 {
        check!(i8 i16 i32 i64 u8 u16 u32 u64);
    }
}

#[test]
fn float_operators_are_rusts() {
    use BinaryOp::{Add, Div, Mul, Rem, Sub};
    let mut rng = Rng::with_seed(5);
    macro_rules! check {
        ($($ty:ident)*) => {$(
            let (x, y) = ($ty::random(&mut rng) / 4.0, $ty::random(&mut rng));
            for (op, expected) in [(Add, x + y), (Sub, x - y), (Mul, x * y), (Div, x / y), (Rem, x % y)] {
                assert_same(x.scalar().binary(op, y.scalar()), expected, (x, op, y));
            }
            for (op, expected) in [
                (UnaryOp::Neg, -x),
                (UnaryOp::Abs, x.abs()),
                (UnaryOp::Sqrt, x.sqrt()),
                (UnaryOp::Floor, x.floor()),
                (UnaryOp::Ceil, x.ceil()),
                (UnaryOp::Trunc, x.trunc()),
                (UnaryOp::RoundTiesEven, x.round_ties_even()),
            ] {
                assert_same(x.scalar().unary(op), expected, (op, x));
            }
            check_compares(x, y);
        )*};
    }
    for _ in 0..5000 {
        check!(f32 f64);
    }
}

#[test]
fn narrow_floats_round_once_and_to_even() {
    let power = |exponent| 2_f64.powi(exponent);
    for (dtype, value, rounded) in [
        (Dtype::BF16, 1.0 + power(-8), 1.0),
        (Dtype::BF16, 1.0 + 3.0 * power(-8), 1.015625),
        // By way of f32 these would be ties, and round down.
        (Dtype::BF16, 1.0 + power(-8) + power(-40), 1.0078125),
        (Dtype::F16, 1.0 + power(-11) + power(-40), 1.0 + power(-10)),
        (Dtype::F16, 65519.999999, 65504.0),
        (Dtype::F16, 65520.0, f64::INFINITY),
        (Dtype::F16, power(-25) + power(-70), power(-24)),
        (Dtype::BF16, -1e300, f64::NEG_INFINITY),
    ] {
        assert_eq!(value.scalar().cast(dtype).to_f64(), rounded, "{value} as {dtype}");
    }
    let just_over_a_tie = (1_u64 << 63) + (1 << 55) + 1;
    assert_eq!(just_over_a_tie.scalar().cast(Dtype::BF16).to_f64(), power(63) + power(56));
}

#[test]
fn division_shifts_and_extremes() {
    fn check<T: Number>(x: T, op: BinaryOp, y: T, expected: T) {
        assert_same(x.scalar().binary(op, y.scalar()), expected, (x.scalar(), op, y.scalar()));
    }
    check(-7, BinaryOp::Div, 2, -3);
    check(-7, BinaryOp::Rem, 2, -1);
    check(-1, BinaryOp::Rem, 3, -1);
    check(-7.0, BinaryOp::Rem, 2.0, -1.0);
    check(i64::MIN, BinaryOp::Div, -1, i64::MIN);
    check(-8, BinaryOp::Shr, 1, -4);
    check(0x8000_u16, BinaryOp::Shr, 15, 1);
    check(1_u32, BinaryOp::Shl, 32, 1);
    check(f32::NAN, BinaryOp::Max, -1.0, -1.0);
    check(1.0, BinaryOp::Min, f32::NAN, 1.0);
    check(0.0, BinaryOp::Min, -0.0, -0.0);
    check(-0.0, BinaryOp::Max, 0.0, 0.0);
    assert_eq!([0, 1, 256].map(|x: i32| x.scalar().cast(Dtype::Bool).bits()), [0, 1, 1]);
}
