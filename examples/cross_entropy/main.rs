//! The cross-entropy loss of rows of logits, for any number of classes.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::cross_entropy;
use report::Work;
use tile_kernel::prelude::*;

const TILE: usize = 2048;

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (rows, classes): (usize, usize) =
        if device.is_simulated() { (4, 5000) } else { (512, 50_257) };
    println!("cross-entropy of {rows} rows of {classes} f32 logits on {device}");

    let logits_host = report::random::<f32>(rows * classes, 1);
    let labels_host: Vec<_> = (0..rows).map(|row| (row * 7919 % classes) as u32).collect();
    let logits = Tensor::from_slice(&device, &logits_host, [rows, classes])?;
    let labels = Tensor::from_slice(&device, &labels_host, [rows])?;
    let mut loss = Tensor::zeros(&device, [rows])?;
    launch!(cross_entropy::<TILE>(&logits, &labels, &mut loss), grid = [rows])?;

    let expected = logits_host.chunks(classes).zip(labels_host).map(|(row, label)| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        total.ln() - f64::from(row[label as usize])
    });
    report::check(loss.to_vec()?.into_iter().map(f64::from).zip(expected), 0.0, 1e-6);

    report::rate(&device, Work::Bytes(rows * classes * size_of::<f32>()), || {
        launch!(cross_entropy::<TILE>(&logits, &labels, &mut loss), grid = [rows])
    })
}
