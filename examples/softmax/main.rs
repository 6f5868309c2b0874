//! The softmax of each row of a matrix, in one pass over memory.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::softmax;
use report::Work;
use tile_kernel::prelude::*;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (rows, cols): (usize, usize) =
        if device.is_simulated() { (16, 1000) } else { (8192, 4096) };
    println!("softmax of {rows} rows of {cols} f32 values on {device}");

    let x_host = report::random::<f32>(rows * cols, 1);
    let x = Tensor::from_slice(&device, &x_host, [rows, cols])?;
    let mut y = Tensor::<f32, 2>::zeros(&device, [rows, cols])?;
    // A tile of `cols` would do too. Rounding up lets many widths share one compiled kernel.
    let tile = cols.next_power_of_two();
    launch!(softmax(&x, &mut y, tile), grid = [rows])?;

    let expected = x_host.chunks(cols).flat_map(|row| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter().map(move |&x| f64::from(x).exp() / total)
    });
    report::check(y.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 1e-5);

    report::rate(&device, Work::Bytes(2 * rows * cols * size_of::<f32>()), || {
        launch!(softmax(&x, &mut y, tile), grid = [rows])
    })
}
