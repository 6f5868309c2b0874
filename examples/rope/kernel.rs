use tile_kernel::prelude::*;

/// Rotary position embedding of `x`, which is `[tokens, heads, D]`, for `HEADS` heads of one token
/// in each block. Features `d` and `d + D / 2` are one complex number, which is multiplied by
/// `turns[position, d]`.
#[tile_kernel]
pub fn rope<const HEADS: usize, const D: usize>(
    x: &Tensor<f16, 3>,
    positions: &Tensor<u32, 1>,
    turns: &Tensor<Complex<f32>, 2>,
    y: &mut Tensor<f16, 3>,
) {
    let (token, heads) = (block_id(0), block_id(1));
    let turn = turns.load([positions.gather([token]) as usize, 0], [1, D / 2]);
    let [re, im] = x.load([token, heads, 0], [1, HEADS, D]).cast::<f32>().split(2);
    let turned = complex(re, im) * turn;
    y.store([token, heads, 0], concatenate(2, [turned.re, turned.im]).cast::<f16>());
}
