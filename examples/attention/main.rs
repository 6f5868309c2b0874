//! Causal attention in f16, flash style, for any length.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::attention;
use report::Work;
use tile_kernel::prelude::*;

const QUERIES: usize = 128;
const KEYS: usize = 64;
const DEPTH: usize = 64;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (heads, length): (usize, usize) = if device.is_simulated() { (2, 200) } else { (16, 2000) };
    println!("causal attention, {heads} heads of {length} x {DEPTH} f16 values on {device}");

    let shape = [heads, length, DEPTH];
    let host = [1, 2, 3].map(|seed| report::random::<f16>(heads * length * DEPTH, seed));
    let tensor = |at: usize| Tensor::from_slice(&device, &host[at], shape);
    let (q, k, v, mut out) = (tensor(0)?, tensor(1)?, tensor(2)?, Tensor::zeros(&device, shape)?);
    let scale = (DEPTH as f32).sqrt().recip();
    let grid = [length.div_ceil(QUERIES), heads];
    launch!(attention::<QUERIES, KEYS, DEPTH>(&q, &k, &v, &mut out, scale, true), grid)?;

    let found = out.to_vec()?;
    let pairs = (0..heads * length).step_by(37).flat_map(|row| {
        let found = found[row * DEPTH..][..DEPTH].iter().map(|x| x.to_f64());
        found.zip(expected_row(&host, row - row % length..=row, scale.into()))
    });
    report::check(pairs, 1e-3, 2e-3);

    report::rate(&device, Work::Flops(2 * heads * length * length * DEPTH), || {
        launch!(attention::<QUERIES, KEYS, DEPTH>(&q, &k, &v, &mut out, scale, true), grid)
    })
}

/// The result for the query that is the last of `rows`, which are those that it sees.
fn expected_row(
    host: &[Vec<f16>; 3],
    rows: std::ops::RangeInclusive<usize>,
    scale: f64,
) -> [f64; DEPTH] {
    let [q, k, v] = host.each_ref().map(|x| |row: usize, at: usize| x[row * DEPTH + at].to_f64());
    let score = |key| (0..DEPTH).map(|at| q(*rows.end(), at) * k(key, at)).sum::<f64>() * scale;
    let weights: Vec<_> = rows.clone().map(|key| (key, score(key).exp())).collect();
    let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
    std::array::from_fn(|at| weights.iter().map(|&(key, weight)| weight * v(key, at) / total).sum())
}
