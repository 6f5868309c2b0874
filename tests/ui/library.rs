use tile_kernel::prelude::*;

#[derive(Clone, Copy, Element)]
enum Colour {
    Red,
}

#[derive(Clone, Copy, Element)]
#[repr(C, packed)]
struct Packed(u8, f32);

#[derive(Clone, Copy, Element)]
struct Letter {
    code: char,
}

#[tile_kernel]
fn views(x: &mut Tensor<f32, 2>) {
    let mut row = x.index_axis_mut(0, block_id(0));
    row.store([0], 1.0);
    let _ = x.slice([0, ..]);
}

#[tile_kernel]
fn compounds(z: &mut Tensor<Complex<f32>, 1>) {
    let tile = z.load([0], [4]);
    let _ = tile * zeros::<f64>([4]);
    let _ = tile.cast::<f32>();
}

fn main() {}
