//! Random tiles: Philox's known answers, the stream's positions, and the distributions.

use tile_kernel::prelude::*;

use crate::harness::{Outcome, Value, on_each_device};

#[tile_kernel]
fn encrypt(inputs: &Tensor<([u32; 4], [u32; 2]), 1>, out: &mut Tensor<[u32; 4], 1>) {
    let (counter, key) = inputs.load([0], [3]);
    out.store([0], philox(counter, key));
}

fn encrypted(device: &Device, inputs: [([u32; 4], [u32; 2]); 3]) -> Vec<[u32; 4]> {
    let (inputs, mut out) =
        (Tensor::from_slice(device, &inputs, [3]).unwrap(), Tensor::zeros(device, [3]).unwrap());
    launch!(encrypt(&inputs, &mut out), grid = [1]).and_then(|()| out.to_vec()).unwrap()
}

/// The answers are those published with Random123.
#[test]
fn philox_gives_its_known_answers() -> Outcome {
    let pi = ([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]);
    let answers = [
        [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
        [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ];
    on_each_device(|device| {
        assert_eq!(encrypted(device, [([0; 4], [0; 2]), ([!0; 4], [!0; 2]), pi]), answers);
        Ok(())
    })
}

#[tile_kernel]
fn bits_of_rows(out: &mut Tensor<[u32; 4], 2>, seed: u64, first: usize) {
    out.store([0, 0], rand_bits(seed, first + arange(2).reshape([2, 1]) * 10, [2, 3]));
}

#[test]
fn a_position_is_the_offset_plus_the_last_index() -> Outcome {
    on_each_device(|device| {
        let mut out = Tensor::zeros(device, [2, 3])?;
        launch!(bits_of_rows(&mut out, (5 << 32) + 6, (1 << 32) - 1), grid = [1])?;
        let rows = [[(!0, 0), (0, 1), (1, 1)], [(9, 1), (10, 1), (11, 1)]];
        let expected =
            rows.map(|row| encrypted(device, row.map(|(low, high)| ([low, high, 0, 0], [6, 5]))));
        assert_eq!(out.to_vec()?, expected.concat());
        Ok(())
    })
}

#[tile_kernel]
fn fill_uniform<T: Float>(a: &mut Tensor<T, 1>, seed: u64, #[constant] n: usize) {
    let i = block_id(0);
    a.store([i], rand::<T>(seed, i * n, [n]));
}

const DRAWS: usize = 20_001;

/// The stream that `fill` gives for a tile size, which must not depend on that or on the device.
fn stream<T: Value>(fill: impl Fn(&mut Tensor<T, 1>, usize) -> Outcome) -> Vec<f64> {
    let draw = |device: &Device, tile| {
        let mut out = Tensor::zeros(device, [DRAWS])?;
        fill(&mut out, tile).and_then(|()| out.to_vec())
    };
    let first = draw(&Device::cpu(), 100).unwrap();
    on_each_device(|device| {
        assert!(draw(device, 1024)? == first, "{device} has another stream");
        Ok(())
    })
    .unwrap();
    first.into_iter().map(T::as_f64).collect()
}

/// Asserts that the mean of `samples` is within four standard errors of `mean`.
#[track_caller]
fn assert_mean(samples: impl Iterator<Item = f64>, mean: f64, variance: f64) {
    let found = samples.sum::<f64>() / DRAWS as f64;
    assert!((found - mean).abs() < 4.0 * (variance / DRAWS as f64).sqrt(), "{found}, not {mean}");
}

fn check_uniform<T: Value + Float>() {
    let draws = stream::<T>(|out, n| launch!(fill_uniform(out, 42, n), grid = [DRAWS.div_ceil(n)]));
    assert!(draws.iter().all(|x| (0.0..1.0).contains(x)));
    assert_mean(draws.iter().copied(), 1.0 / 2.0, 1.0 / 12.0);
    assert_mean(draws.iter().map(|x| x * x), 1.0 / 3.0, 4.0 / 45.0);
    assert_mean(draws.windows(2).map(|pair| (pair[0] - 0.5) * (pair[1] - 0.5)), 0.0, 1.0 / 144.0);
    let last_bits = draws.iter().map(|x| (2.0 * x / T::EPSILON.to_f64()) % 2.0);
    assert_mean(last_bits, 0.5, 0.25);
}

#[test]
fn uniform_draws_have_the_right_moments_and_use_every_bit() {
    check_uniform::<f16>();
    check_uniform::<f32>();
    check_uniform::<f64>();
}

#[tile_kernel]
fn fill_normal(a: &mut Tensor<f32, 1>, seed: u64, #[constant] n: usize) {
    let i = block_id(0);
    a.store([i], randn::<f32>(seed, i * n, [n]));
}

#[tile_kernel]
fn fill_normal_f64(a: &mut Tensor<f64, 1>, seed: u64, #[constant] n: usize) {
    a.store([block_id(0)], randn::<f64>(seed, block_id(0) * n, [n]));
}

#[test]
fn normal_draws_have_the_right_moments() {
    let singles = stream(|out, n| launch!(fill_normal(out, 7, n), grid = [DRAWS.div_ceil(n)]));
    let doubles = stream(|out, n| launch!(fill_normal_f64(out, 8, n), grid = [DRAWS.div_ceil(n)]));
    for draws in [singles, doubles] {
        for (power, mean, variance) in
            [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)]
        {
            assert_mean(draws.iter().map(|x| x.powi(power)), mean, variance);
        }
        assert_mean(draws.iter().map(|x| f64::from(x.abs() > 1.96)), 0.05, 0.05 * 0.95);
        assert_mean(draws.windows(2).map(|pair| pair[0] * pair[1]), 0.0, 1.0);
    }
}
