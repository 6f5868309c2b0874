//! Greedy choice, and sampling with top-k and top-p.

use tile_kernel::prelude::*;
use tile_ops::{Sampling, argmax, sample};

use crate::cases::{Case, Real, assert_refused, for_every_case};
use crate::harness::{Array, Outcome, on_each_device};

fn check_argmax<T: Real>(device: &Device, case: Case) -> Outcome {
    let [height, width] = case.shape;
    // Many ties, and in a long row, none of them in the first strip.
    let x = Array::integers(case.shape, 20, 1);
    let x = Array::from_fn(x.shape, |[i, j]| match j {
        _ if (i + j) % 11 == 3 => f64::NAN,
        _ if j < width / 2 => x[[i, j]].min(19.0),
        _ => x[[i, j]],
    });
    let mut tokens = case.output(device, [height]);
    let outcome = argmax(&case.input::<T, 2>(device, &x).view(), &mut tokens.view());
    if width == 0 {
        assert_refused(outcome, "`logits` has 0 columns");
        return Ok(());
    }
    outcome?;
    let first = |row: &[f64]| {
        let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.iter().position(|&x| x == greatest).unwrap() as f64
    };
    tokens.assert_equals(&Array::new([height], x.reduce(1, first).data), case);
    Ok(())
}

#[test]
fn argmax_takes_the_first_greatest_and_skips_nan() -> Outcome {
    for_every_case!(check_argmax)
}

/// Each token's probability, by sorting.
fn distribution(logits: &[f64], Sampling { temperature, top_k, top_p }: Sampling) -> Vec<f64> {
    let mut sorted = Vec::from_iter(logits.iter().copied().filter(|x| !x.is_nan()));
    sorted.sort_by(|a, b| b.total_cmp(a));
    let weight = |x: f64| ((x - sorted[0]) / f64::from(temperature)).exp();
    let mass = |cut| sorted.iter().take_while(|&&x| x >= cut).map(|&x| weight(x)).sum::<f64>();
    let cut = sorted[top_k.unwrap_or(usize::MAX).min(sorted.len()) - 1];
    let mut needed = f64::from(top_p) * mass(cut);
    let enough = |&x: &f64| {
        needed -= weight(x);
        needed <= 0.0
    };
    let cut = sorted.iter().copied().find(enough).map_or(cut, |last| last.max(cut));
    let total = mass(cut);
    logits.iter().map(|&x| if x >= cut { weight(x) / total } else { 0.0 }).collect()
}

#[tile_kernel]
fn first_uniform(seeds: &Tensor<u64, 1>, uniforms: &mut Tensor<f32, 1>) {
    let i = block_id(0);
    uniforms.store([i], rand::<f32>(seeds.gather([i]), 0_usize, [1]));
}

/// Each draw must be the token in whose share of `0..1` its seed's first random number lies.
fn check_draws<T: Real>(device: &Device, case: Case, x: &Array<2>, sampling: Sampling) -> Outcome {
    let height = x.shape[0];
    let seeds = Vec::from_iter((0..height as u64).map(|row| row * 0x1234_5678_9abc + 1));
    let (seeds, mut uniforms) =
        (Tensor::from_slice(device, &seeds, [height])?, Tensor::zeros(device, [height])?);
    launch!(first_uniform(&seeds, &mut uniforms), grid = [height])?;
    let mut tokens = case.output(device, [height]);
    sample(&case.input::<T, 2>(device, x).view(), &seeds, &mut tokens.view(), sampling)?;
    for (i, (token, uniform)) in tokens.read(case).into_iter().zip(uniforms.to_vec()?).enumerate() {
        let (p, token) = (distribution(&x.line([i, 0], 1), sampling), token as usize);
        let start: f64 = p[..token].iter().sum();
        let share = start - 1e-6..start + p[token] + 1e-6;
        assert!(
            p[token] > 0.0 && share.contains(&f64::from(uniform)),
            "token {token} of row {i} has {share:?}, not {uniform}: {case:?}, {sampling:?}",
        );
    }
    Ok(())
}

#[test]
fn draws_follow_the_distribution_that_sorting_gives() -> Outcome {
    let samplings = [(1.0, None, 1.0), (0.7, Some(5), 1.0), (1.5, None, 0.8), (0.9, Some(40), 0.6)]
        .map(|(temperature, top_k, top_p)| Sampling { temperature, top_k, top_p });
    on_each_device(|device| {
        for sampling in samplings {
            for case in Case::small().filter(|case| case.shape[1] > 0 && case.shape[0] < 100) {
                check_draws::<f32>(device, case, &case.values::<f32>(4.0, 1), sampling)?;
            }
            let tied = Case::dense([8, 50]);
            let x = Array::integers(tied.shape, 6, 2).map(|x| match x {
                -6.0 => f64::NAN,
                -5.0 => f64::NEG_INFINITY,
                x => x,
            });
            check_draws::<bf16>(device, tied, &x, sampling)?;
        }
        Ok(())
    })
}

#[test]
fn a_long_row_keeps_its_likeliest_tokens_wherever_they_lie() -> Outcome {
    let case = Case::dense([3, 41_001]);
    let spread = case.values::<f32>(8.0, 3);
    // In the second row they all fall in two lanes of the strips, and in the third there are few.
    let x = Array::from_fn(case.shape, |[i, j]| match i {
        1 if j % 4096 < 2 => spread[[i, j]] / 8.0 + 10.0,
        2 if j % 2000 != 7 => [f64::NAN, f64::NEG_INFINITY][j % 2],
        _ => spread[[i, j]],
    });
    on_each_device(|device| {
        for (top_k, top_p) in [(Some(12), 1.0), (Some(40), 0.6), (None, 0.1)] {
            check_draws::<f32>(device, case, &x, Sampling { temperature: 0.9, top_k, top_p })?;
        }
        Ok(())
    })
}

#[test]
fn extreme_logits_and_settings_give_the_only_token_that_they_can() -> Outcome {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let rows = [[0.0, inf, 5.0], [-inf, nan, -inf], [f32::MIN, -inf, f32::MAX], [nan, -inf, -3.0]];
    on_each_device(|device| {
        let logits = Tensor::from_slice(device, rows.as_flattened(), [4, 3])?;
        let (seeds, mut tokens) = (Tensor::zeros(device, [4])?, Tensor::zeros(device, [4])?);
        for (temperature, top_k, top_p) in
            [(1.0, None, 1.0), (1e-30, Some(2), 1e-30), (0.0, None, 1.0)]
        {
            sample(&logits, &seeds, &mut tokens, Sampling { temperature, top_k, top_p })?;
            assert_eq!(tokens.to_vec()?, [1, 0, 2, 2]);
        }
        let mut with = |sampling| sample(&logits, &seeds, &mut tokens, sampling);
        assert_refused(
            with(Sampling { temperature: -1.0, ..Sampling::default() }),
            "`temperature`",
        );
        assert_refused(with(Sampling { top_k: Some(0), ..Sampling::default() }), "`top_k`");
        assert_refused(with(Sampling { top_p: nan, ..Sampling::default() }), "`top_p`");
        Ok(())
    })
}
