//! Reads a `.npy` file, runs a kernel on it, and writes one that `numpy.load` reads.

mod kernel;

use tile_kernel::{Device, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (device, folder) = (Device::best()?, tempfile::tempdir()?);
    let path = folder.path().join("x.npy");
    Tensor::from_slice(&device, &[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?.write_npy(&path)?;

    let x = Tensor::<f32, 2>::read_npy(&device, &path)?;
    let mut y = Tensor::zeros(&device, x.shape())?;
    kernel::double(&x, &mut y)?;
    assert_eq!(y.to_vec()?, [2.0, 4.0, 6.0, 8.0]);
    println!("{y:?}");
    Ok(y.write_npy(folder.path().join("y.npy"))?)
}
