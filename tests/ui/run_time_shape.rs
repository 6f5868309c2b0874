use tile_kernel::prelude::*;

#[tile_kernel]
fn fill(a: &mut Tensor<f32, 1>, value: f32, n: usize) {
    let i = block_id(0);
    a.store([i], full([n], value));
}

fn main() -> Result<(), tile_kernel::Error> {
    let mut a = Tensor::zeros(&Device::cpu(), [8])?;
    launch!(fill(&mut a, 1.0, 8), grid = [1])
}
