//! Transposes a matrix. The compiler works out the trip through shared memory.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::transpose;
use report::Work;
use tile_kernel::prelude::*;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (rows, cols): (usize, usize) =
        if device.is_simulated() { (200, 100) } else { (8192, 4096) };
    println!("transpose of a {rows} x {cols} f32 matrix on {device}");

    let x_host = report::random::<f32>(rows * cols, 1);
    let x = Tensor::from_slice(&device, &x_host, [rows, cols])?;
    let mut y = Tensor::<f32, 2>::zeros(&device, [cols, rows])?;
    let grid = [rows.div_ceil(64), cols.div_ceil(64)];
    launch!(transpose::<f32, 64>(&x, &mut y), grid = grid)?;

    let expected = (0..rows * cols).map(|at| f64::from(x_host[at % rows * cols + at / rows]));
    report::check(y.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 0.0);

    report::rate(&device, Work::Bytes(2 * rows * cols * size_of::<f32>()), || {
        launch!(transpose::<f32, 64>(&x, &mut y), grid = grid)
    })
}
