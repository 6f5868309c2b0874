//! Adds two vectors: the smallest whole program.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::vector_add;
use report::Work;
use tile_kernel::prelude::*;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let n: usize = if device.is_simulated() { 10_000 } else { 1 << 25 };
    println!("vector add of {n} f32 values on {device}");

    let (a_host, b_host) = (report::random::<f32>(n, 1), report::random::<f32>(n, 2));
    let a = Tensor::from_slice(&device, &a_host, [n])?;
    let b = Tensor::from_slice(&device, &b_host, [n])?;
    let mut c = Tensor::<f32, 1>::zeros(&device, [n])?;
    let grid = [n.div_ceil(1024)];
    launch!(vector_add::<f32, 1024>(&a, &b, &mut c), grid = grid)?;

    let expected = a_host.iter().zip(&b_host).map(|(&a, &b)| f64::from(a) + f64::from(b));
    report::check(c.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 1e-7);

    report::rate(&device, Work::Bytes(3 * n * size_of::<f32>()), || {
        launch!(vector_add::<f32, 1024>(&a, &b, &mut c), grid = grid)
    })
}
