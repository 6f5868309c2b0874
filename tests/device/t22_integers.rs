//! The integer methods, each compared with the same text run by rustc.

use tile_kernel::prelude::*;

use crate::harness::{Outcome, on_each_device};

/// A module whose kernel and plain function hold the same formulas of `a`, `b` and `count`.
macro_rules! compare {
    ($ty:ident $a:ident $b:ident $count:ident $($formula:expr,)*) => {
        mod $ty {
            use super::*;

            const FORMULAS: &[&str] = &[$(stringify!($formula)),*];

            #[tile_kernel]
            fn evaluate(pairs: &Tensor<($ty, $ty), 1>, out: &mut Tensor<u64, 2>) {
                let ($a, $b) = pairs.load([block_id(0)], [100]);
                let $count = $b.cast::<u32>();
                let results = [$(($formula).cast::<u64>()),*];
                #[unroll]
                for at in 0..FORMULAS.len() {
                    out.store([at, block_id(0)], results[at].reshape([1, 100]));
                }
            }

            trait MulHi {
                fn mul_hi(self, other: Self) -> Self;
            }

            impl MulHi for $ty {
                fn mul_hi(self, other: $ty) -> $ty {
                    ((self as i128).wrapping_mul(other as i128) >> $ty::BITS) as $ty
                }
            }

            #[allow(clippy::unnecessary_cast, reason = "it is needless for only some types")]
            fn expected(($a, $b): ($ty, $ty)) -> Vec<u64> {
                let $count = $b as u32;
                vec![$(($formula) as u64),*]
            }

            #[test]
            fn methods_are_those_of_std() -> Outcome {
                let mut rng = fastrand::Rng::with_seed(1);
                let ends = [0, 1, 2, 3, 7, 64, !0, !1, !6, $ty::MAX, $ty::MAX / 2, $ty::MIN, $ty::MIN + 1];
                let values: Vec<$ty> = ends.into_iter().chain((0..6).map(|_| rng.$ty(..))).collect();
                let pairs: Vec<_> = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).collect();
                on_each_device(|device| {
                    let x = Tensor::from_slice(device, &pairs, [pairs.len()])?;
                    let mut out = Tensor::zeros(device, [FORMULAS.len(), pairs.len()])?;
                    launch!(evaluate(&x, &mut out), grid = [pairs.len().div_ceil(100)])?;
                    let found = out.to_vec()?;
                    for (lane, &pair) in pairs.iter().enumerate() {
                        for (at, wanted) in expected(pair).into_iter().enumerate() {
                            assert_eq!(found[at * pairs.len() + lane], wanted, "{} of {pair:?}", FORMULAS[at]);
                        }
                    }
                    Ok(())
                })
            }
        }
    };
}

macro_rules! integers {
    ([$($ty:ident)*] $a:ident $b:ident $more:tt) => { $(integers!($ty $a $b $more);)* };
    ($ty:ident $a:ident $b:ident [$($more:expr,)*]) => {
        compare! {
            $ty $a $b count
            $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(),
            $a.wrapping_div($b | 1), $a.wrapping_rem($b | 1), $a.wrapping_shl(count), $a.wrapping_shr(count),
            $a.overflowing_add($b).1, $a.overflowing_sub($b).1, $a.overflowing_mul($b).1,
            $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b), $a.mul_hi($b),
            ($a & 3).pow(count & 3), ($a & 1).pow(count), $a.abs_diff($b),
            $a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.leading_ones(),
            $a.trailing_zeros(), $a.trailing_ones(), $a.max(1).ilog2(),
            $a.reverse_bits(), $a.swap_bytes(), $a.rotate_left(count), $a.rotate_right(count),
            ($a | 1).div_euclid($b | 2), ($a | 1).rem_euclid($b | 2),
            $($more,)*
        }
    };
}

integers!([i8 i16 i32 i64] a b [a.signum(), a.unsigned_abs(),]);
integers!([u8 u16 u32 u64] a b [
    a.div_ceil(b | 1), a.is_multiple_of(b), (a / 2).next_multiple_of((b / 2) | 1),
    a.is_power_of_two(), (a / 2).next_power_of_two(),
]);

#[tile_kernel]
fn add_signed(pairs: &Tensor<(u8, i8), 1>, out: &mut Tensor<(u8, u8), 1>) {
    let (a, b) = pairs.load([0], [32]);
    out.store([0], (a.wrapping_add_signed(b), a.saturating_add_signed(b)));
}

#[test]
fn signed_offsets_are_those_of_std() -> Outcome {
    let pairs = [0_u8, 1, 127, 128, 255].map(|a| [-128_i8, -1, 0, 1, 127].map(|b| (a, b))).concat();
    let sums = pairs.iter().map(|&(a, b)| (a.wrapping_add_signed(b), a.saturating_add_signed(b)));
    let expected = Vec::from_iter(sums);
    on_each_device(|device| {
        let mut out = Tensor::zeros(device, [25])?;
        launch!(add_signed(&Tensor::from_slice(device, &pairs, [25])?, &mut out), grid = [1])?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    })
}

#[tile_kernel]
fn signs_and_bits(pairs: &Tensor<(f32, f32), 1>, out: &mut Tensor<([f32; 4], u32), 1>) {
    let (a, b) = pairs.load([0], [8]);
    let halved = (a.bitcast::<i32>() - (1 << 23)).bitcast::<f32>();
    out.store([0], ([a.signum(), a.rem_euclid(b), a.div_euclid(b), halved], a.to_bits()));
}

#[test]
fn floats_have_signs_bits_and_euclidean_division() -> Outcome {
    let pairs = [(7.5_f32, 2.0), (-7.5, 2.0), (7.5, -2.0), (-7.5, -2.0), (-4.0, 2.0), (-0.0, 3.0)];
    let expected = pairs.map(|(a, b)| {
        let halved = f32::from_bits(a.to_bits().wrapping_sub(1 << 23));
        ([a.signum(), a.rem_euclid(b), a.div_euclid(b), halved], a.to_bits())
    });
    on_each_device(|device| {
        let mut out = Tensor::zeros(device, [6])?;
        launch!(signs_and_bits(&Tensor::from_slice(device, &pairs, [6])?, &mut out), grid = [1])?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    })
}

#[tile_kernel]
fn unpack<T: Integer>(
    x: &Tensor<T, 2>,
    out: &mut Tensor<(u8, i8), 2>,
    count: &mut Tensor<usize, 1>,
    #[constant] axis: usize,
) {
    let words = x.load([0, 0], [3, 6]);
    out.store([0, 0], (words.unpack_u4(axis), words.unpack_i4(axis)));
    count.store([0], words.unpack_u4(axis).count());
}

fn check_unpacking<T: Integer + Into<i64>>(words: [T; 10]) -> Outcome {
    let fields = 2 * size_of::<T>();
    on_each_device(|device| {
        for (axis, shape) in [[2 * fields, 5], [2, 5 * fields]].into_iter().enumerate() {
            let (mut out, mut count) = (Tensor::zeros(device, shape)?, Tensor::zeros(device, [1])?);
            launch!(
                unpack(&Tensor::from_slice(device, &words, [2, 5])?, &mut out, &mut count, axis),
                grid = [1]
            )?;
            for (at, found) in out.to_vec()?.into_iter().enumerate() {
                let mut index = [at / shape[1], at % shape[1]];
                let field = index[axis] % fields;
                index[axis] /= fields;
                let bits = (words[index[0] * 5 + index[1]].into() >> (4 * field)) & 15;
                assert_eq!(
                    found,
                    (bits as u8, (bits - 2 * (bits & 8)) as i8),
                    "at {at} along {axis}"
                );
            }
            assert_eq!(count.to_vec()?, [10 * fields]);
        }
        Ok(())
    })
}

#[test]
fn four_bit_weights_unpack_lowest_first() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(2);
    check_unpacking(std::array::from_fn(|_| rng.u8(..)))?;
    check_unpacking(std::array::from_fn(|_| rng.i32(..)))
}
