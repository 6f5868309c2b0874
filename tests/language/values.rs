//! Literals, operators, casts and reductions.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::{get, vector};

#[tile_kernel]
fn matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    c: &mut Tensor<T, 2>,
) {
    let (i, j) = (block_id(0), block_id(1));
    let mut acc = zeros::<T::Acc>([BM, BN]); // f32, or f64 for f64
    for k in 0..a.dim(1).div_ceil(BK) {
        acc = mma(a.load([i, k], [BM, BK]), b.load([k, j], [BK, BN]), acc);
    }
    c.store([i, j], acc.cast::<T>());
}

#[tile_kernel]
fn softmax(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
    let row = x.load([block_id(0), 0], [1, cols]);
    let e = (row - row.max_axis(1)).exp();
    y.store([block_id(0), 0], e / e.sum_axis(1));
}

#[test]
fn matmul_and_softmax_run() -> Result<(), Error> {
    let device = Device::cpu();
    let (m, k, n) = (300_usize, 200_usize, 100_usize);
    let a = Tensor::from_slice(&device, &vec![f16::ONE; m * k], [m, k])?;
    let b = Tensor::from_slice(&device, &vec![f16::ONE; k * n], [k, n])?;
    let mut c = Tensor::<f16, 2>::zeros(&device, [m, n])?;
    launch!(
        matmul::<f16, 128, 128, 32>(&a, &b, &mut c),
        grid = [m.div_ceil(128), n.div_ceil(128)]
    )?;
    assert!(c.to_vec()?.iter().all(|x| x.to_f32() == 200.0));

    let x = Tensor::from_slice(&device, &[5.0, 5.0, -7.0, -7.0], [2, 2])?;
    let mut y = Tensor::zeros(&device, [2, 2])?;
    launch!(softmax(&x, &mut y, 3), grid = [y.dim(0)])?;
    assert_eq!(y.to_vec()?, [0.5; 4]);
    Ok(())
}

mod library {
    use tile_kernel::prelude::{Float, Tensor, Tile, block_id, select, tile_fn, tile_kernel};

    #[tile_fn]
    fn leaky<T: Float>(x: Tile<T>, slope: T) -> Tile<T> {
        select(x > 0.0, x, x * slope)
    }

    /// Literals in `T` and in `T::Acc`.
    #[tile_kernel]
    pub fn mix<T: Float>(x: &Tensor<T, 1>, y: &mut Tensor<T, 1>, #[constant] n: usize) {
        let x = leaky(x.load_or([block_id(0)], [n], -2.0), 0.25 as T);
        let mut wide: T::Acc = 1.0;
        wide += (2.0 - x.cast::<T::Acc>()).max(0.5) * (1.0 / n as T::Acc);
        y.store([0], (T::ONE * 0.5 + wide.cast::<T>()).clamp(0.0, 2.0625));
    }
}

#[test]
fn literals_take_the_type_of_a_generic_float() {
    fn check<T: Float>() {
        use library::mix;
        let (x, mut y) = (vector(&[4.0, -4.0, 1.0].map(T::from_f64)), vector(&[T::ZERO; 4]));
        launch!(mix(&x, &mut y, 4), grid = [1]).unwrap();
        assert_eq!(y.to_vec().unwrap(), [1.625, 2.0625, 1.75, 2.0625].map(T::from_f64));
        launch!(library::mix::<T>(&x.view(), &mut y.view_mut(), 2), grid = [1]).unwrap();
        assert_eq!(y.to_vec().unwrap()[0], T::from_f64(1.75));
    }
    check::<f16>();
    check::<bf16>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn an_f32_literal_is_rounded_once() {
    let y = run!(x: f32 = [1.0], y: [f32; 1], { y.store([0], x.load([0], [1]) * 7.038531e-26) });
    assert_eq!(y, [7.038531e-26]);
}

#[test]
fn integers_behave_as_in_release_mode() {
    let y = run!(x: i32 = [-7, 2, 0, 33], y: [i32; 9], {
        let [a, b, zero, count] = [get(x, 0), get(x, 1), get(x, 2), get(x, 3)];
        let results = [a / b, a % b, a / zero, -a, a >> 1, 1 << count, a & !3, a.abs(), 9];
        #[unroll]
        for (at, result) in results.into_iter().enumerate() {
            y.store([at], result);
        }
    });
    assert_eq!(y, [-3, -1, 0, 7, -4, 2, -8, 7, 9]);
}

#[test]
fn a_constant_can_receive_a_run_time_argument() {
    const LIMIT: usize = 10;
    let y = run!(x: usize = [4], y: [usize; 6], {
        let four = get(x, 0);
        y.store([0], LIMIT.min(four));
        y.store([1], LIMIT.div_ceil(four));
        y.store([2], 7.max(four));
        y.store([3], four.saturating_sub(LIMIT) + (1_u64 << (four as u8)) as usize);
        let two = LIMIT.div_ceil(4).min(2);
        y.store([2], arange(two) + (LIMIT - four));
    });
    assert_eq!(y, [4, 3, 7, 16, 6, 7]);
}

#[test]
fn casts_convert_constants_and_tiles() {
    #[derive(Clone, Copy)]
    enum Level {
        High = 3,
    }
    let y = run!(x: f32 = [300.7, -1.0], y: [u32; 4], {
        let (big, negative) = (get(x, 0), get(x, 1));
        y.store([0], big as u8 as u32 + negative as u32);
        y.store([1], (big > negative) as u32 + Level::High as u32);
        y.store([2], negative.bitcast::<u32>());
        y.store([3], full([2.9_f32 as usize], f16::MAX as u32).sum_axis(0));
    });
    assert_eq!(y, [255, 4, 0xbf80_0000, 131_008]);
}

#[test]
fn float_methods_match_std() {
    let input = [0.25_f64, 2.5, 9.0];
    let y = run!(x: f64 = input, y: [f64; 33], {
        let x = x.load([0], [3]);
        let exact = [x.sqrt(), x.floor(), x.ceil(), (-x).trunc(), x.round_ties_even(), x.recip()];
        let others = [x.rsqrt(), x.mul_add(2.0, x), x.exp(), x.ln(), x.tanh()];
        #[unroll]
        for (at, result) in exact.into_iter().chain(others).enumerate() {
            y.store([at], result);
        }
    });
    let expected: [fn(f64) -> f64; 11] = [
        f64::sqrt,
        f64::floor,
        f64::ceil,
        |x| (-x).trunc(),
        f64::round_ties_even,
        f64::recip,
        |x| x.sqrt().recip(),
        |x| 3.0 * x,
        f64::exp,
        f64::ln,
        f64::tanh,
    ];
    for (got, wanted) in y.into_iter().zip(expected.into_iter().flat_map(|f| input.map(f))) {
        assert!(
            (got - wanted).abs() <= 2.0 * f64::EPSILON * wanted.abs(),
            "{got} against {wanted}"
        );
    }
}

#[test]
fn nan_is_skipped_by_max_and_kept_by_clamp() {
    let y = run!(x: f32 = [f32::NAN, 5.0], y: [bool; 4], {
        let x = x.load([0], [2]);
        y.store([0], x.clamp(0.0, 1.0).is_nan());
        y.store([1], x.max(1.0) == 1.0);
    });
    assert_eq!(y, [true, false, true, false]);
}

#[test]
fn reductions_skip_padding() {
    let y = run!(x: f32 = [-3.0, f32::NAN, -1.0, -9.0, -1.0], y: [usize; 6], {
        let (tile, nothing) = (x.load([0], [8]), x.load([usize::MAX / 8 + 1], [8]));
        y.store([0], tile.argmax_axis(0));
        y.store([1], tile.argmin_axis(0));
        y.store([2], nothing.argmin_axis(0) + 7);
        y.store([3], tile.valid().cast::<usize>().sum_axis(0));
        y.store([4], (tile != 0.0).all() as usize + 2 * (tile == 0.0).any() as usize);
        y.store([5], tile.fill(2.0).abs().max(1.0).product_axis(0) as usize);
    });
    assert_eq!(y, [2, 3, 7, 5, 1, 216]);
}

#[test]
fn tiles_are_rearranged() {
    let y = run!(x: i32 = [0, 1, 2, 3, 4, 5], y: [i32; 18], {
        let tile = x.load([0], [6]).reshape([2, 3]);
        y.store([0], tile.transpose().reshape([tile.shape().elements()]));
        y.store([1], tile.reshape([2, 1, 3]).permute([2, 0, 1]).reshape([6]));
        let columns = tile.shape()[1];
        y.store([2], tile.min_axis(1).broadcast(tile.shape()).reshape([2 * columns]));
    });
    assert_eq!(y, [0, 3, 1, 4, 2, 5, 0, 3, 1, 4, 2, 5, 0, 0, 0, 3, 3, 3]);
}
