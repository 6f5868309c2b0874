use tile_kernel::prelude::*;

/// The softmax of each row, one row to a block. `cols` is at least the row's length: lanes past its
/// end are padding, which `max_axis` and `sum_axis` skip.
#[tile_kernel]
pub fn softmax(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
    let row = x.load([block_id(0), 0], [1, cols]);
    let e = (row - row.max_axis(1)).exp();
    y.store([block_id(0), 0], e / e.sum_axis(1));
}
