//! Views go wherever tensors do, also when they are made in the launch itself.

use tile_kernel::prelude::*;

#[tile_kernel]
fn copy<T: Element>(x: &Tensor<T, 2>, y: &mut Tensor<T, 2>) {
    y.store([0, 0], x.load([0, 0], [2, 4]));
}

#[test]
fn views_can_be_made_in_the_call() -> Result<(), tile_kernel::Error> {
    for device in [Device::cpu(), Device::simulated(Target::Sm80, 0)?] {
        let flat = Tensor::from_slice(&device, &[1, 2, 3, 4, 5, 6], [6])?;
        let mut y = Tensor::<i32, 2>::zeros(&device, [2, 4])?;
        launch!(
            copy(&flat.reshape([2, 3])?, &mut y.slice_mut([0..2, 1..4])?.flip(1)?),
            grid = [1]
        )?;
        assert_eq!(y.to_vec()?, [0, 3, 2, 1, 0, 6, 5, 4]);
    }
    Ok(())
}
