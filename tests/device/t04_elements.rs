//! Every element type, on its awkward values, means what it does in release-mode Rust.

use std::any::type_name;

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Exact, Guarded, Outcome, Value, may_flush, on_each_device};

const TILE: usize = 128;

/// Zeros, limits, ties of rounding, subnormals and NaN: those that `T` has, each once.
fn awkward<T: Value>() -> Vec<T> {
    let limits = [7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|bit| [1 << bit, (1 << bit) - 1]);
    // The last two round wrongly to bf16 if they pass through f32 or f64.
    let near_ties = [(1 << 24) + (1 << 16) + 1, (1 << 60) + (1 << 52) + 1];
    let ints = [0, 1, -1, 2, 3, -7, -8, 33, 100].into_iter().chain(limits).chain(near_ties);
    let power = |exponent| 2_f64.powi(exponent);
    let floats = [
        [-0.0, 0.5, -1.5, 2.5, 0.1, -300.7, 65_520.0, -1e30, 1e300].as_slice(),
        &[power(-24), power(-133), 5e-324, f64::INFINITY, f64::NEG_INFINITY, f64::NAN],
        &[1.0 + power(-8), 1.0 + 3.0 * power(-8), 1.0 + power(-8) + power(-40)],
        &[1.0 + power(-11), 1.0 + power(-11) + power(-40)],
    ];
    let mut values: Vec<T> = Vec::new();
    for value in ints.map(Exact::Int).chain(floats.concat().into_iter().map(Exact::Float)) {
        let value = T::nearest(value);
        if !values.iter().any(|known| known.exact() == value.exact()) {
            values.push(value);
        }
    }
    values
}

/// Runs `launch` on every pair of awkward values. It fills one row for each of `names`, and
/// `agrees(name, a, b, found)` judges each element.
fn check_pairs<T: Value, R: Value>(
    names: &[&str],
    launch: impl Fn(&Tensor<T, 2>, &mut tile_kernel::ViewMut<'_, R, 2>, [usize; 1]) -> Outcome,
    agrees: impl Fn(&str, T, T, R) -> bool,
) -> Outcome {
    let values = awkward::<T>();
    let a: Vec<T> = values.iter().flat_map(|&value| vec![value; values.len()]).collect();
    let (b, n) = (values.repeat(values.len()), a.len());
    on_each_device(|device| {
        let pairs = Tensor::from_slice(device, &[a.as_slice(), &b].concat(), [2, n])?;
        let mut results = Guarded::output(device, [names.len(), n], Dense);
        launch(&pairs, &mut results.view(), [n.div_ceil(TILE)])?;
        for (at, found) in results.read(()).into_iter().enumerate() {
            let (name, a, b) = (names[at / n], a[at % n], b[at % n]);
            let element = type_name::<T>();
            let may_differ = may_flush(device, a) || may_flush(device, b);
            assert!(
                may_differ || agrees(name, a, b, found),
                "{element} {a:?} {name} {b:?} gave {found:?}"
            );
        }
        Ok(())
    })
}

#[tile_fn]
fn load_pair<T: Primitive>(pairs: &Tensor<T, 2>) -> (Tile<T>, Tile<T>) {
    (pairs.load([0, block_id(0)], [1, TILE]), pairs.load([1, block_id(0)], [1, TILE]))
}

/// The operation `name`, worked in a wider type and then wrapped or rounded.
fn reference<T: Value>(name: &str, a: T, b: T) -> T {
    T::nearest(match (a.exact(), b.exact()) {
        (Exact::Int(a), Exact::Int(b)) => Exact::Int(on_integers(name, a, b, 8 * size_of::<T>())),
        _ => Exact::Float(on_floats(name, a.as_f64(), b.as_f64())),
    })
}

fn on_integers(name: &str, a: i128, b: i128, bits: usize) -> i128 {
    let count = b.rem_euclid(bits as i128);
    match name {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b).unwrap_or(0),
        "%" => a.checked_rem(b).unwrap_or(a),
        "min" => a.min(b),
        "max" => a.max(b),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a << count,
        ">>" => a >> count,
        "not" => !a,
        "neg" => -a,
        "abs" => a.abs(),
        _ => unreachable!("{name} is not for integers"),
    }
}

/// An `f64` has over twice the digits of the other floats, so rounding these again is harmless.
fn on_floats(name: &str, a: f64, b: f64) -> f64 {
    match name {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "min" => a.min(b),
        "max" => a.max(b),
        "neg" => -a,
        "abs" => a.abs(),
        "sqrt" => a.sqrt(),
        "floor" => a.floor(),
        "ceil" => a.ceil(),
        "trunc" => a.trunc(),
        "round" => a.round_ties_even(),
        _ => unreachable!("{name} is not for floats"),
    }
}

fn is_exact<T: Value>(name: &str, a: T, b: T, found: T) -> bool {
    // Rust lets `min` and `max` of two zeros give either.
    let either_zero = ["min", "max"].contains(&name) && a == b && found == a;
    either_zero || found.exact() == reference(name, a, b).exact()
}

#[tile_kernel]
fn arithmetic<T: Number>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let (i, (a, b)) = (block_id(0), load_pair(pairs));
    out.store([0, i], a + b);
    out.store([1, i], a - b);
    out.store([2, i], a * b);
    out.store([3, i], a / b);
    out.store([4, i], a % b);
    out.store([5, i], a.min(b));
    out.store([6, i], a.max(b));
}

fn check_arithmetic<T: Value + Number>() -> Outcome {
    let names = ["+", "-", "*", "/", "%", "min", "max"];
    check_pairs(&names, |x, out, grid| launch!(arithmetic::<T>(x, out), grid = grid), is_exact)
}

#[tile_kernel]
fn bits<T: Integer>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let (i, (a, b)) = (block_id(0), load_pair(pairs));
    out.store([0, i], a & b);
    out.store([1, i], a | b);
    out.store([2, i], a ^ b);
    out.store([3, i], a << b);
    out.store([4, i], a >> b);
    out.store([5, i], !a);
}

fn check_bits<T: Value + Integer>() -> Outcome {
    let names = ["&", "|", "^", "<<", ">>", "not"];
    check_pairs(&names, |x, out, grid| launch!(bits::<T>(x, out), grid = grid), is_exact)
}

#[tile_kernel]
fn signs<T: Signed>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let (i, (a, _)) = (block_id(0), load_pair(pairs));
    out.store([0, i], -a);
    out.store([1, i], a.abs());
}

fn check_signs<T: Value + Signed>() -> Outcome {
    check_pairs(&["neg", "abs"], |x, out, grid| launch!(signs::<T>(x, out), grid = grid), is_exact)
}

#[tile_kernel]
fn rounding<T: Float>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let (i, (a, _)) = (block_id(0), load_pair(pairs));
    out.store([0, i], a.sqrt());
    out.store([1, i], a.floor());
    out.store([2, i], a.ceil());
    out.store([3, i], a.trunc());
    out.store([4, i], a.round_ties_even());
}

fn check_rounding<T: Value + Float>() -> Outcome {
    let names = ["sqrt", "floor", "ceil", "trunc", "round"];
    check_pairs(&names, |x, out, grid| launch!(rounding::<T>(x, out), grid = grid), is_exact)
}

#[tile_kernel]
fn exponential<T: Float>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    out.store([0, block_id(0)], load_pair(pairs).0.exp());
}

fn check_exponential<T: Value + Float>() -> Outcome {
    let within_two_ulp = |_: &str, a: T, _, found: T| {
        let expected = T::of(a.as_f64().exp());
        let error = (found.as_f64() / expected.as_f64() - 1.0).abs();
        found.exact() == expected.exact() || error <= 2.0 * T::EPSILON.as_f64()
    };
    check_pairs(&["exp"], |x, out, grid| launch!(exponential(x, out), grid = grid), within_two_ulp)
}

#[tile_kernel]
fn comparisons<T: Primitive>(pairs: &Tensor<T, 2>, out: &mut Tensor<bool, 2>) {
    let (i, (a, b)) = (block_id(0), load_pair(pairs));
    out.store([0, i], a == b);
    out.store([1, i], a != b);
    out.store([2, i], a < b);
    out.store([3, i], a <= b);
    out.store([4, i], a > b);
    out.store([5, i], a >= b);
    out.store([6, i], !(a < b) ^ ((a == b) | (a > b)));
    out.store([7, i], select(a < b, a, b) == a);
}

fn check_comparisons<T: Value>() -> Outcome {
    let agrees = |name: &str, a: T, b: T, found: bool| match name {
        "==" => found == (a == b),
        "!=" => found == (a != b),
        "<" => found == (a < b),
        "<=" | "selects the first of" => found == (a <= b),
        ">" => found == (a > b),
        ">=" => found == (a >= b),
        _ => found == a.partial_cmp(&b).is_none(),
    };
    let names = ["==", "!=", "<", "<=", ">", ">=", "is unordered with", "selects the first of"];
    check_pairs(&names, |x, out, grid| launch!(comparisons(x, out), grid = grid), agrees)
}

#[tile_kernel]
fn convert<T: Primitive, U: Primitive>(x: &Tensor<T, 1>, y: &mut Tensor<U, 1>, last: T) {
    y.store([0], x.load_or([0], [TILE], last).cast::<U>());
}

/// The last value comes as a scalar argument, so that those of every type are passed too.
fn check_cast<T: Value, U: Value>(device: &Device) -> Outcome {
    let mut values = awkward::<T>();
    let x = Tensor::from_slice(device, &values, [values.len()])?;
    let last = T::nearest(Exact::Int(-7));
    values.push(last);
    let mut y = Guarded::<U, 1>::output(device, [values.len()], Dense);
    launch!(convert::<T, U>(&x, &mut y.view(), last), grid = [1])?;
    for (value, found) in values.into_iter().zip(y.read(())) {
        let (from, to) = (type_name::<T>(), type_name::<U>());
        let expected = U::nearest(value.exact());
        if !may_flush(device, value) && !may_flush(device, expected) {
            assert_eq!(found.exact(), expected.exact(), "{value:?}{from} as {to}");
        }
    }
    Ok(())
}

fn check_casts<T: Value>() -> Outcome {
    macro_rules! to {
        ($($ty:ident)*) => { [$(check_cast::<T, $ty>),*] };
    }
    let casts = to!(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64);
    on_each_device(|device| casts.iter().try_for_each(|cast| cast(device)))
}

/// A module for each check, with a test for each type.
macro_rules! for_types {
    ($($module:ident $check:ident [$($ty:ident)*])*) => {$(
        mod $module {
            $(#[test]
            fn $ty() -> super::Outcome {
                #[allow(unused_imports, reason = "only some types are not primitive")]
                use tile_kernel::{bf16, f16};
                super::$check::<$ty>()
            })*
        }
    )*};
}

for_types! {
    arithmetic_of check_arithmetic [i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 bf16 f32 f64]
    bits_of check_bits [i8 i16 i32 i64 u8 u16 u32 u64]
    casts_from check_casts [bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64]
    comparisons_of check_comparisons [bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64]
    exponential_of check_exponential [f16 bf16 f32 f64]
    rounding_of check_rounding [f16 bf16 f32 f64]
    signs_of check_signs [i8 i16 i32 i64 f16 bf16 f32 f64]
}

#[tile_kernel]
fn literals(ints: &mut Tensor<i32, 1>, floats: &mut Tensor<f32, 1>) {
    ints.store([0], -7 / 2);
    ints.store([1], scalar(-7) / 2);
    ints.store([2], scalar(-7) % 2);
    ints.store([3], scalar(-1) % 3);
    ints.store([4], scalar(-8) >> 1);
    ints.store([5], (scalar(0x8000_u16) >> 15).cast::<i32>());
    ints.store([6], (scalar(1_u32) << 32).cast::<i32>());
    floats.store([0], scalar(-7.0_f32) % 2.0);
}

#[test]
fn constants_fold_as_data_is_computed() -> Outcome {
    on_each_device(|device| {
        let mut ints = Guarded::output(device, [7], Dense);
        let mut floats = Guarded::output(device, [1], Dense);
        launch!(literals(&mut ints.view(), &mut floats.view()), grid = [1])?;
        assert_eq!(ints.read(()), [-3, -3, -1, -1, -4, 1, 1]);
        assert_eq!(floats.read(()), [-1.0]);
        Ok(())
    })
}

#[tile_kernel]
fn by_constant<T: Integer>(pairs: &Tensor<T, 2>, out: &mut Tensor<T, 2>, #[constant] b: i64) {
    let (i, (a, _), b) = (block_id(0), load_pair(pairs), scalar(b).cast::<T>());
    out.store([0, i], a * b);
    out.store([1, i], a / b);
    out.store([2, i], a % b);
    out.store([3, i], a >> b);
}

fn check_constant_operands<T: Value + Integer>() -> Outcome {
    [0, 1, -1, 3, 8, -8, 64].into_iter().try_for_each(|constant| {
        let b = T::nearest(Exact::Int(constant.into()));
        check_pairs(
            &["*", "/", "%", ">>"],
            |x, out, grid| launch!(by_constant::<T>(x, out, constant), grid = grid),
            |name, a, _, found| is_exact(name, a, b, found),
        )
    })
}

for_types!(constant_operands_of check_constant_operands [i8 i32 i64 u16 u32 u64]);

#[tile_kernel]
fn tests_of_values(x: &Tensor<f32, 1>, n: &Tensor<i32, 1>, out: &mut Tensor<bool, 1>) {
    let x = x.load([0], [3]);
    #[allow(clippy::eq_op, reason = "NaN differs from itself")]
    out.store([0], x != x);
    out.store([1], n.load([0], [3]) != 0);
}

#[test]
fn nan_differs_from_itself_and_bools_are_stored_as_0_or_1() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[f32::NAN, 1.0], [2])?;
        let n = Tensor::from_slice(device, &[0, 1, 256], [3])?;
        let mut out = Guarded::output(device, [6], Dense);
        launch!(tests_of_values(&x, &n, &mut out.view()), grid = [1])?;
        assert_eq!(bytemuck::cast_slice::<bool, u8>(&out.read(())), [1, 0, 0, 0, 1, 1]);
        Ok(())
    })
}
