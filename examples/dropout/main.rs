//! Dropout with random numbers made in the kernel.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::dropout;
use report::Work;
use tile_kernel::prelude::*;

const TILE: usize = 1024;
const P: f32 = 0.25;
const SEED: u64 = 7;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let len: usize = if device.is_simulated() { 20_000 } else { 10_000_000 };
    println!("dropout of {len} f32 values on {device}");

    let x_host = report::random::<f32>(len, 1);
    let x = Tensor::from_slice(&device, &x_host, [len])?;
    let mut y = Tensor::zeros(&device, [len])?;
    launch!(dropout::<TILE>(&x, &mut y, P, SEED), grid = [len.div_ceil(TILE)])?;

    // Dropping from ones, with another tile size, shows which elements this seed keeps.
    let ones = Tensor::from_slice(&device, &vec![1.0; len], [len])?;
    let mut mask = Tensor::zeros(&device, [len])?;
    launch!(dropout::<300>(&ones, &mut mask, P, SEED), grid = [len.div_ceil(300)])?;
    let kept: Vec<_> = mask.to_vec()?.into_iter().map(|scale| f64::from(scale != 0.0)).collect();
    let share = 1.0 - f64::from(P);
    let expected = x_host.iter().zip(&kept).map(|(&x, kept)| f64::from(x) * kept / share);
    report::check(y.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 1e-6);

    let spread = (len as f64 * share * (1.0 - share)).sqrt();
    let count: f64 = kept.iter().sum();
    assert!((count - share * len as f64).abs() < 4.0 * spread, "{count} of {len} were kept");

    report::rate(&device, Work::Bytes(2 * len * size_of::<f32>()), || {
        launch!(dropout::<TILE>(&x, &mut y, P, SEED), grid = [len.div_ceil(TILE)])
    })
}
