//! The steps along `k` that every product's kernel takes.

use tile_kernel::prelude::*;

/// How a step multiplies. Weights are loaded, and converted, the way round that they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// `mma`, with weights stored as `[k, n]`.
    AlongN,
    /// `mma`, with weights stored as `[n, k]`.
    AlongK,
    /// The same for the transposed result. A warpgroup takes its left operand from registers, which
    /// is where converted weights are.
    Transposed,
    /// One row, which leaves `mma` nothing to reuse: a dot product with each row of `[n, k]`. With
    /// 4-bit weights there may be a few rows.
    Dots,
}

/// A block's tile of the result, and how much of `k` it takes at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Constant)]
pub(super) struct Steps {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub method: Method,
}

impl Steps {
    fn is_transposed(self) -> bool {
        matches!(self.method, Method::Transposed | Method::Dots)
    }
}

#[tile_fn]
pub(super) fn no_products<S: Number>(#[constant] steps: Steps) -> Tile<S> {
    let none = zeros::<S>([steps.rows, steps.columns]);
    if steps.is_transposed() { none.transpose() } else { none }
}

/// The tile of `b` at `[k, j]`, the way round that it is stored.
#[tile_fn]
pub(super) fn weights<B: Number>(
    b: &Tensor<B, 2>,
    [k, j]: [usize; 2],
    #[constant] steps: Steps,
) -> Tile<B> {
    if steps.method == Method::AlongN {
        b.load([k, j], [steps.depth, steps.columns])
    } else {
        b.permute([1, 0]).load([j, k], [steps.columns, steps.depth])
    }
}

#[tile_fn]
pub(super) fn add_product<A: Number, B: Number>(
    a: Tile<A>,
    weights: Tile<B>,
    sum: Tile<A::Acc>,
    #[constant] steps: Steps,
) -> Tile<A::Acc> {
    match steps.method {
        Method::AlongN => mma(a, weights.cast::<A>(), sum),
        Method::AlongK => mma(a, weights.cast::<A>().transpose(), sum),
        Method::Transposed => mma(weights.cast::<A>(), a.transpose(), sum),
        Method::Dots => sum + (weights.cast::<A::Acc>() * a.cast::<A::Acc>()).sum_axis(1),
    }
}

/// The sum as `[rows, columns]`.
#[tile_fn]
pub(super) fn total<S: Number>(sum: Tile<S>, #[constant] steps: Steps) -> Tile<S> {
    if steps.is_transposed() { sum.transpose() } else { sum }
}
