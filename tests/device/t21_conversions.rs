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

#[tile_kernel]
fn rounded_at_each_step<T: Float>(x: &Tensor<T, 1>, y: &Tensor<T, 1>, out: &mut Tensor<T, 2>) {
    let (i, zero) = (block_id(0), scalar(0_usize));
    let (x, y) = (x.load([i], [1024]).insert_axis(0), y.load([i], [1024]).insert_axis(0));
    out.store([zero, i], x + y);
    out.store([zero + 1, i], x - y);
    out.store([zero + 2, i], x * y);
    out.store([zero + 3, i], (x - 3.0) * y);
}

/// A GPU does these two at a time, in the narrow type itself.
fn check_pairs<T: Value + Float>(from_bits: fn(u16) -> T) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [0, 0x8000, 1, 0x7bff, 0x7c00, 0xfc00, 0x7f7f, 0x7f80, 0xff80, 0x7fff];
    let of_edges = edges.into_iter().flat_map(|x| edges.map(|y| (x, y)));
    // The second often has an exponent near the first's, so that sums round and cancel.
    let near = (0..4000).map(|_| random.u16(..)).map(|x| (x, x ^ x.rotate_left(7) & 0x8fff));
    let (x, y): (Vec<T>, Vec<T>) =
        of_edges.chain(near).map(|(x, y)| (from_bits(x), from_bits(y))).unzip();
    let steps: [fn(f64, f64) -> f64; 4] =
        [|x, y| x + y, |x, y| x - y, |x, y| x * y, |x, y| T::of(x - 3.0).as_f64() * y];
    on_each_device(|device| {
        let [left, right] = [&x, &y].map(|side| Tensor::from_slice(device, side, [side.len()]));
        let mut out = Tensor::zeros(device, [4, x.len()])?;
        launch!(rounded_at_each_step(&left?, &right?, &mut out), grid = [x.len().div_ceil(1024)])?;
        for (at, found) in out.to_vec()?.into_iter().enumerate() {
            let (step, [x, y]) = (at / x.len(), [&x, &y].map(|side| side[at % x.len()]));
            let expected = T::of(steps[step](x.as_f64(), y.as_f64()));
            if ![x, y, expected].iter().any(|&value| may_flush(device, value)) {
                assert_eq!(
                    found.exact(),
                    expected.exact(),
                    "step {step} of {x:?} and {y:?} on {device}"
                );
            }
        }
        Ok(())
    })
}

#[test]
fn narrow_arithmetic_rounds_once_at_each_step() -> Outcome {
    check_pairs(f16::from_bits)?;
    check_pairs(bf16::from_bits)
}

#[tile_kernel]
fn fields_of_words<T: Float>(
    words: &Tensor<u32, 2>,
    out: &mut Tensor<T, 2>,
    #[constant] bits: u32,
) {
    let shifts = arange(4).cast::<u32>() * 7;
    let fields = (words.load([0, 0], [512, 1]) >> shifts) & ((1 << bits) - 1);
    out.store([0, 0], fields.cast::<T>());
}

fn check_fields<T: Value + Float>(bits: u32) -> Outcome {
    let mut random = fastrand::Rng::with_seed(2);
    let words: Vec<u32> = (0..512).map(|_| random.u32(..)).collect();
    let field = |at: usize| f64::from(words[at / 4] >> (7 * (at % 4)) & ((1 << bits) - 1));
    on_each_device(|device| {
        let (words, mut out) = (
            Tensor::from_slice(device, &words, [512, 1])?,
            Tensor::<T, 2>::zeros(device, [512, 4])?,
        );
        launch!(fields_of_words(&words, &mut out, bits), grid = [1])?;
        for (at, found) in out.to_vec()?.into_iter().enumerate() {
            assert_eq!(
                found.exact(),
                T::of(field(at)).exact(),
                "field {at} of {bits} bits on {device}"
            );
        }
        Ok(())
    })
}

#[test]
fn bit_fields_become_the_floats_that_equal_them() -> Outcome {
    let checks = [check_fields::<f16>, check_fields::<bf16>, check_fields::<f32>];
    checks.iter().try_for_each(|check| [3, 7, 8, 9].into_iter().try_for_each(check))
}
