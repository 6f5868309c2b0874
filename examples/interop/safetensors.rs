//! Saves weights in the safetensors format, loads them onto a device, and runs a kernel on them.

mod kernel;

use tile_kernel::interop::safetensors::{SafeTensors, serialize};
use tile_kernel::{Device, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let weight = Tensor::from_slice(&Device::cpu(), &[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
    let file = serialize([("layer.weight", weight.to_safetensor()?)], None)?;

    let device = Device::best()?;
    let x = Tensor::from_safetensors(&device, &SafeTensors::deserialize(&file)?, "layer.weight")?;
    let mut y = Tensor::zeros(&device, x.shape())?;
    kernel::double(&x, &mut y)?;
    assert_eq!(y.to_vec()?, [2.0, 4.0, 6.0, 8.0]);
    println!("{y:?}");
    Ok(())
}
