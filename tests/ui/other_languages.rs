use tile_kernel::prelude::*;

#[tile_kernel]
fn from_triton(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, #[constant] block: usize) {
    let _ = program_id(0);
    let offsets = block_id(0) * block + arange(0, block);
    let _ = x.load(offsets, [block]);
    let _ = x + arange(block);
    let tile = x.load([0], [block]);
    let _ = tile.to(f16);
    let _ = dot(tile, tile);
    let _ = exp(tile);
    let _ = x.load([0]);
    y.store(block_id(0), tile);
}

#[tile_kernel]
fn from_numpy(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>) {
    let mut tile = x.load([0, 0], [4, 4]);
    let _ = tile[0];
    tile[0] = 1.0;
    let _ = x[[0, 0]];
    y[[0, 0]] = tile;
    let _ = zeros::<f32>((4, 4));
    let _ = tile.sum_axis(-1);
    let _ = tile.reshape([-1]);
    let _ = tile.astype::<f16>();
    let _ = tile.T;
    let _ = x.shape[0];
    let _ = tile ^ 2.0;
    let _ = (tile > 0.0) * tile;
}

fn main() {}
