//! Runs a kernel on memory that is known only by its address, as a C library would give it.

mod kernel;

use tile_kernel::{Device, Error, Tensor, raw};

fn main() -> Result<(), Error> {
    let device = Device::best()?;
    let owner = Tensor::from_slice(&device, &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [6])?;
    let address = raw::address(&owner);

    // SAFETY: `owner` keeps six elements there, and nothing else uses them.
    let by_columns = unsafe { raw::import::<f32, 2>(&device, address, [2, 3], [1, 2], owner)? };
    let mut y = Tensor::zeros(&device, [2, 3])?;
    kernel::double(&by_columns, &mut y)?;
    assert_eq!(y.to_vec()?, [2.0, 6.0, 10.0, 4.0, 8.0, 12.0]);
    println!("{y:?}");
    Ok(())
}
