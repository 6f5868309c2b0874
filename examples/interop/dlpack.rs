//! Hands a tensor over as DLPack and takes it back, with no copy. With `dlpark`'s feature `pyo3`, a
//! `Dlpack` is the capsule that PyTorch, CuPy, JAX and NumPy exchange.

mod kernel;

use tile_kernel::{Device, Error, Tensor, raw};

fn main() -> Result<(), Error> {
    let device = Some(Device::best()?).filter(|best| !best.is_simulated()).unwrap_or(Device::cpu());
    let x = Tensor::from_slice(&device, &[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
    let address = raw::address(&x);
    let dlpack = x.into_dlpack().map_err(|(_, error)| error)?;

    // SAFETY: the producer has waited for its work, and keeps no other handle.
    let x = unsafe { Tensor::<f32, 2>::from_dlpack(dlpack)? };
    assert_eq!(raw::address(&x), address);
    let mut y = Tensor::zeros(&device, x.shape())?;
    kernel::double(&x, &mut y)?;
    assert_eq!(y.to_vec()?, [2.0, 4.0, 6.0, 8.0]);
    println!("{y:?}");
    Ok(())
}
