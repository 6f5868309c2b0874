//! Every 8- and 16-bit value converted to every type, and every rounding boundary of the narrow floats.

use std::any::type_name;

use tile_kernel::prelude::*;

use crate::harness::{Exact, Outcome, Value, may_flush, on_each_device};

#[tile_kernel]
fn convert<T: Primitive, U: Primitive>(x: &Tensor<T, 1>, y: &mut Tensor<U, 1>) {
    y.store([block_id(0)], x.load([block_id(0)], [4096]).cast::<U>());
}

fn converted<T: Value, U: Value>(
    device: &Device,
    values: &[T],
) -> Result<Vec<U>, tile_kernel::Error> {
    let x = Tensor::from_slice(device, values, [values.len()])?;
    let mut y = Tensor::zeros(device, [values.len()])?;
    launch!(convert::<T, U>(&x, &mut y), grid = [values.len().div_ceil(4096)])?;
    y.to_vec()
}

fn check<T: Value, U: Value>(values: &[T]) -> Outcome {
    let (from, to) = (type_name::<T>(), type_name::<U>());
    // A cast to the same type changes nothing, even an infinity that would otherwise saturate.
    let cast =
        |value: &T| if from == to { value.exact() } else { U::nearest(value.exact()).exact() };
    let expected: Vec<_> = values.iter().map(cast).collect();
    on_each_device(|device| {
        for (at, found) in converted::<T, U>(device, values)?.into_iter().enumerate() {
            // The way to a `bf16` is through an `f32`.
            let on_the_way =
                size_of::<U>() == 2 && may_flush(device, f32::nearest(values[at].exact()));
            if on_the_way
                || may_flush(device, values[at])
                || may_flush(device, U::nearest(expected[at]))
            {
                continue;
            }
            assert_eq!(found.exact(), expected[at], "{:?}{from} as {to} on {device}", values[at]);
        }
        Ok(())
    })
}

fn check_all<T: Value>(values: impl Iterator<Item = T>) -> Outcome {
    macro_rules! to {
        ($($ty:ident)*) => { [$(check::<T, $ty>),*] };
    }
    let values: Vec<_> = values.collect();
    let checks = to!(bool i8 i16 i32 i64 u8 u16 u32 u64 e4m3 e5m2 f16 bf16 f32 f64);
    checks.iter().try_for_each(|check| check(&values))
}

macro_rules! every_value {
    ($($test:ident $values:expr,)*) => {$(
        #[test]
        fn $test() -> Outcome {
            check_all($values)
        }
    )*};
}

every_value! {
    every_i8 i8::MIN..=i8::MAX,
    every_u8 0..=u8::MAX,
    every_i16 i16::MIN..=i16::MAX,
    every_u16 0..=u16::MAX,
    every_e4m3 (0..=u8::MAX).map(e4m3::from_bits),
    every_e5m2 (0..=u8::MAX).map(e5m2::from_bits),
    every_f16 (0..=u16::MAX).map(f16::from_bits),
    every_bf16 (0..=u16::MAX).map(bf16::from_bits),
}

/// Converts each tie between two of the rising `values`, and its neighbours in `f32` and `f64`.
fn check_ties<T: Value>(values: impl Iterator<Item = T>) -> Outcome {
    let mut steps: Vec<_> = values.map(T::as_f64).take_while(|step| step.is_finite()).collect();
    steps.push(2.0 * steps[steps.len() - 1] - steps[steps.len() - 2]);
    let signed = |(at, pair): (usize, &[f64])| (pair[0] + pair[1]) / [2.0, 2.0, -2.0][at % 3];
    let ties: Vec<_> = steps.windows(2).enumerate().map(signed).collect();
    let doubles = ties.iter().flat_map(|&tie| [tie.next_down(), tie, tie.next_up()]);
    check::<f64, T>(&doubles.chain([f64::INFINITY, f64::MIN, f64::NAN]).collect::<Vec<_>>())?;
    let singles =
        ties.iter().map(|&tie| tie as f32).flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
    check::<f32, T>(&singles.chain([f32::INFINITY, f32::MIN, f32::NAN]).collect::<Vec<_>>())?;
    let whole = ties.iter().filter(|tie| (2.0..4e18).contains(&tie.abs())).map(|&tie| tie as i64);
    let whole: Vec<_> = whole.flat_map(|tie| [tie - 1, tie, tie + 1]).collect();
    check::<i32, T>(&whole.iter().map(|&tie| tie as i32).collect::<Vec<_>>())?;
    check::<i64, T>(&whole)
}

#[test]
fn every_tie_of_the_8_bit_floats() -> Outcome {
    check_ties((0..=u8::MAX).map(e4m3::from_bits))?;
    check_ties((0..=u8::MAX).map(e5m2::from_bits))
}

#[test]
fn every_tie_of_f16() -> Outcome {
    check_ties((0..=u16::MAX).map(f16::from_bits))
}

#[test]
fn every_tie_of_bf16() -> Outcome {
    check_ties((0..=u16::MAX).map(bf16::from_bits))
}

#[test]
fn narrow_floats_round_to_even_and_fp8_saturates() -> Outcome {
    fn rounded<T: Value>(device: &Device, values: [f32; 2]) -> Vec<f64> {
        converted::<f32, T>(device, &values).unwrap().into_iter().map(T::as_f64).collect()
    }
    on_each_device(|device| {
        assert_eq!(rounded::<e5m2>(device, [9.0, 11.0]), [8.0, 12.0]);
        assert_eq!(rounded::<e4m3>(device, [1.0625 + 2_f32.powi(-20), 1000.0]), [1.125, 448.0]);
        assert_eq!(
            rounded::<bf16>(device, [1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0]),
            [1.0, 1.015625]
        );
        Ok(())
    })
}

#[test]
fn the_host_types_round_as_devices_do() {
    for value in (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()) {
        assert_eq!(Exact::Float(e4m3::from_f32(value).into()), e4m3::of(value.into()).exact());
        assert_eq!(Exact::Float(e5m2::from_f32(value).into()), e5m2::of(value.into()).exact());
    }
    let narrow = [e4m3::ONE, e4m3::EPSILON, e4m3::MIN, e4m3::MAX + e4m3::MAX, -e4m3::ONE];
    assert_eq!(narrow.map(f32::from), [1.0, 0.125, -448.0, 448.0, -1.0]);
    let wide = [e5m2::ONE, e5m2::EPSILON, e5m2::MAX, e5m2::NEG_INFINITY];
    assert_eq!(wide.map(f32::from), [1.0, 0.25, 57344.0, f32::NEG_INFINITY]);
    assert!(e4m3::NAN.is_nan() && e5m2::NAN.is_nan());
}

#[tile_kernel]
fn softmax_of_bytes(x: &Tensor<e4m3, 1>, y: &mut Tensor<f32, 1>) {
    let row = x.load([0], [4]).cast::<f32>();
    let e = (row - row.max_axis(0)).exp();
    y.store([0], e / e.sum_axis(0));
}

#[test]
fn the_padding_of_an_fp8_row_does_not_count() -> Outcome {
    on_each_device(|device| {
        let mut y = Tensor::zeros(device, [3])?;
        launch!(softmax_of_bytes(&Tensor::zeros(device, [3])?, &mut y), grid = [1])?;
        assert_eq!(y.to_vec()?, [1.0 / 3.0; 3]);
        Ok(())
    })
}
