//! Layer normalisation of each row of a matrix, in one pass over memory.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::layer_norm;
use report::Work;
use tile_kernel::prelude::*;

const EPSILON: f32 = 1e-5;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (rows, cols): (usize, usize) =
        if device.is_simulated() { (16, 1000) } else { (8192, 4096) };
    println!("layer norm of {rows} rows of {cols} f32 values on {device}");

    let x_host = report::random::<f32>(rows * cols, 1);
    let (weight_host, bias_host) = (report::random(cols, 2), report::random(cols, 3));
    let x = Tensor::from_slice(&device, &x_host, [rows, cols])?;
    let weight = Tensor::from_slice(&device, &weight_host, [cols])?;
    let bias = Tensor::from_slice(&device, &bias_host, [cols])?;
    let mut y = Tensor::<f32, 2>::zeros(&device, [rows, cols])?;
    let tile = cols.next_power_of_two();
    launch!(layer_norm(&x, &weight, &bias, &mut y, EPSILON, tile), grid = [rows])?;

    let expected = x_host.chunks(cols).flat_map(|row| in_f64(row, &weight_host, &bias_host));
    report::check(y.to_vec()?.into_iter().map(f64::from).zip(expected), 1e-5, 0.0);

    report::rate(&device, Work::Bytes(2 * rows * cols * size_of::<f32>()), || {
        launch!(layer_norm(&x, &weight, &bias, &mut y, EPSILON, tile), grid = [rows])
    })
}

fn in_f64(row: &[f32], weight: &[f32], bias: &[f32]) -> Vec<f64> {
    let (row, n) = (row.iter().map(|&x| f64::from(x)), row.len() as f64);
    let mean = row.clone().sum::<f64>() / n;
    let variance = row.clone().map(|x| (x - mean) * (x - mean)).sum::<f64>() / n;
    let normal = row.map(|x| (x - mean) / (variance + f64::from(EPSILON)).sqrt());
    normal.enumerate().map(|(at, x)| x * f64::from(weight[at]) + f64::from(bias[at])).collect()
}
