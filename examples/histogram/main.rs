//! Counts keys with atomic additions.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::histogram;
use report::Work;
use tile_kernel::prelude::*;

const TILE: usize = 1024;
const BINS: usize = 1000;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let len: usize = if device.is_simulated() { 5000 } else { 10_000_000 };
    println!("histogram of {len} keys in {BINS} bins on {device}");

    let mut rng = fastrand::Rng::with_seed(1);
    let keys_host: Vec<_> = (0..len).map(|_| rng.u32(..BINS as u32)).collect();
    let keys = Tensor::from_slice(&device, &keys_host, [len])?;
    let mut bins = Tensor::zeros(&device, [BINS])?;
    launch!(histogram::<TILE>(&keys, &mut bins), grid = [len.div_ceil(TILE)])?;

    let mut expected = [0.0; BINS];
    keys_host.iter().for_each(|&key| expected[key as usize] += 1.0);
    report::check(bins.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 0.0);

    report::rate(&device, Work::Bytes(len * size_of::<u32>()), || {
        launch!(histogram::<TILE>(&keys, &mut bins), grid = [len.div_ceil(TILE)])
    })
}
