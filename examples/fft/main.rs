//! Many small Fourier transforms, each within one tile.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::fft;
use report::Work;
use tile_kernel::prelude::*;

const ROWS: usize = 16;
const N: usize = 64;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let rows: usize = if device.is_simulated() { 20 } else { 50_000 };
    println!("{rows} Fourier transforms of {N} complex f32 values on {device}");

    let parts = report::random::<f32>(2 * rows * N, 1);
    let x_host: Vec<_> = parts.chunks(2).map(|z| Complex::new(z[0], z[1])).collect();
    let x = Tensor::from_slice(&device, &x_host, [rows, N])?;
    let mut y = Tensor::zeros(&device, [rows, N])?;
    launch!(fft::<ROWS, N>(&x, &mut y), grid = [rows.div_ceil(ROWS)])?;

    let wide = |z: &Complex<f32>| Complex::new(f64::from(z.re), f64::from(z.im));
    let roots: [_; N] =
        std::array::from_fn(|k| Complex::cis(-std::f64::consts::TAU * k as f64 / N as f64));
    let expected = x_host.chunks(N).step_by(19).flat_map(|row| {
        (0..N).map(|k| (0..N).map(|n| wide(&row[n]) * roots[k * n % N]).sum::<Complex<f64>>())
    });
    let found = y.to_vec()?;
    let pairs = found
        .chunks(N)
        .step_by(19)
        .flatten()
        .map(wide)
        .zip(expected)
        .flat_map(|(a, b)| [(a.re, b.re), (a.im, b.im)]);
    report::check(pairs, 1e-5, 0.0);

    report::rate(&device, Work::Bytes(2 * x_host.len() * size_of::<Complex<f32>>()), || {
        launch!(fft::<ROWS, N>(&x, &mut y), grid = [rows.div_ceil(ROWS)])
    })
}
