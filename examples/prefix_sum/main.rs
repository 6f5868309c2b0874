//! The running sum along each row of a matrix.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::prefix_sum;
use report::Work;
use tile_kernel::prelude::*;

const TILE: usize = 1024;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (rows, cols): (usize, usize) =
        if device.is_simulated() { (4, 2500) } else { (2048, 10_000) };
    println!("prefix sums of {rows} rows of {cols} f32 values on {device}");

    let x_host = report::random::<f32>(rows * cols, 1);
    let x = Tensor::from_slice(&device, &x_host, [rows, cols])?;
    let mut y = Tensor::zeros(&device, [rows, cols])?;
    launch!(prefix_sum::<TILE>(&x, &mut y), grid = [rows])?;

    let expected = x_host.chunks(cols).flat_map(|row| {
        row.iter().scan(0.0, |sum, &x| {
            *sum += f64::from(x);
            Some(*sum)
        })
    });
    report::check(y.to_vec()?.into_iter().map(f64::from).zip(expected), 2e-4, 1e-6);

    report::rate(&device, Work::Bytes(2 * rows * cols * size_of::<f32>()), || {
        launch!(prefix_sum::<TILE>(&x, &mut y), grid = [rows])
    })
}
