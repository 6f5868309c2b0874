use tile_kernel::prelude::*;

#[tile_kernel]
fn copy(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    y.store([0], x.load([0], [8]));
}

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::cpu();
    let x = Tensor::<f32, 1>::zeros(&device, [8])?;
    let mut y = Tensor::<f32, 1>::zeros(&device, [8])?;
    let mut matrix = Tensor::<f32, 2>::zeros(&device, [8, 8])?;
    let mut halves = Tensor::<f16, 1>::zeros(&device, [8])?;
    launch!(copy(&matrix, &mut y), grid = [1])?;
    launch!(copy(&x, &mut matrix), grid = [1])?;
    launch!(copy(&x, &mut halves), grid = [1])?;
    launch!(copy(&x, &y), grid = [1])?;
    launch!(copy(&x, &mut y.view()), grid = [1])?;
    launch!(copy(&x), grid = [1])?;
    launch!(copy(&x, &mut y), grid = 1)?;
    launch!(copy(&x, &mut y))?;
    launch!(copy(&x, &mut y), grid = [1], warps = 4)?;
    launch!(copy, grid = [1])?;
    compile!(copy(&x, &mut y), grid = [1])?;
    Ok(())
}

fn aliased(y: &mut Tensor<f32, 1>) -> Result<(), tile_kernel::Error> {
    launch!(copy(y, y), grid = [1])
}
