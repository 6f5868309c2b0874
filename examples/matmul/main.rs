//! Multiplies two `f16` matrices, on tensor cores where the device has them.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::matmul;
use report::Work;
use tile_kernel::prelude::*;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let n: usize = match device.target() {
        Some(_) if device.is_simulated() => 200,
        Some(_) => 4096,
        None => 1024,
    };
    println!("matmul of two {n} x {n} f16 matrices on {device}");

    let (a_host, b_host) = (report::random::<f16>(n * n, 1), report::random::<f16>(n * n, 2));
    let a = Tensor::from_slice(&device, &a_host, [n, n])?;
    let b = Tensor::from_slice(&device, &b_host, [n, n])?;
    let mut c = Tensor::<f16, 2>::zeros(&device, [n, n])?;
    let grid = [n.div_ceil(128), n.div_ceil(128)];
    launch!(matmul::<f16, 128, 128, 64>(&a, &b, &mut c), grid = grid)?;

    // Plain loops would take minutes over a large product, so check an odd stride of its elements.
    let stride = (n * n * n / 50_000_000) | 1;
    let c_host = c.to_vec()?;
    let product = |i, j, k| f64::from(a_host[i * n + k]) * f64::from(b_host[k * n + j]);
    let expected = |at| (0..n).map(|k| product(at / n, at % n, k)).sum();
    let pairs = (0..n * n).step_by(stride).map(|at| (f64::from(c_host[at]), expected(at)));
    report::check(pairs, 2e-3, 1e-3);

    report::rate(&device, Work::Flops(2 * n * n * n), || {
        launch!(matmul::<f16, 128, 128, 64>(&a, &b, &mut c), grid = grid)
    })
}
