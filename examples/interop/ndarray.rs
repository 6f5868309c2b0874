//! Runs a kernel on `ndarray` arrays: in place on the CPU, and on copies on any device.

mod kernel;

use tile_kernel::interop::ndarray::{Array2, array};
use tile_kernel::{Device, Error, Tensor, View, ViewMut};

fn main() -> Result<(), Error> {
    let x = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let mut y = Array2::zeros((3, 2));
    let input = View::try_from(x.t())?;
    kernel::double(&input, &mut ViewMut::try_from(y.view_mut())?)?;
    assert_eq!(y, &x.t() * 2.0);

    let device = Device::best()?;
    let mut z = Tensor::zeros(&device, [3, 2])?;
    let copy = Tensor::from_array(&device, &y)?;
    kernel::double(&copy, &mut z)?;
    assert_eq!(z.to_array()?, &x.t() * 4.0);
    println!("{z:?}");
    Ok(())
}
