//! A softmax's weighted sum, taken over a tile of keys at a time. Exponents are to base 2, which is
//! what a GPU computes.

use std::f64::consts::{LN_2, LOG2_E};

use tile_kernel::prelude::*;

/// For each query, the sums so far, both divided by 2 to the power `greatest`.
#[derive(Clone, Copy, RunTime)]
pub(super) struct Softmax<S: Float> {
    greatest: Tile<S>,
    total: Tile<S>,
    sum: Tile<S>,
}

/// `x` for an exponent to base 2.
#[tile_fn]
pub(super) fn in_base_2<S: Float>(x: Tile<S>) -> Tile<S> {
    x * S::from_f64(LOG2_E)
}

impl<S: Float<FloatAcc = S>> Softmax<S> {
    /// `greatest` starts finite, so that a query which sees no key never makes a NaN.
    #[tile_fn]
    pub fn new(#[constant] rows: usize, #[constant] depth: usize) -> Softmax<S> {
        let (total, sum) = (zeros::<S>([rows, 1]), zeros::<S>([rows, depth]));
        Softmax { greatest: total + S::MIN, total, sum }
    }

    /// Takes in `values`, with weights of 2 to the power `scores * scale`.
    #[tile_fn]
    pub fn add<T: Float<FloatAcc = S>>(
        &mut self,
        scores: Tile<S>,
        scale: Tile<S>,
        values: Tile<T>,
    ) {
        let greatest = self.greatest.max(scores.max_axis(1) * scale);
        let weights = (scores * scale - greatest).exp2_approx();
        let decay = (self.greatest - greatest).exp2_approx();
        self.total = self.total * decay + weights.sum_axis(1);
        self.sum = mma(weights.cast::<T>(), values, self.sum * decay);
        self.greatest = greatest;
    }

    /// The weighted mean of the values, or zero if there were none.
    #[tile_fn]
    pub fn mean(&self) -> Tile<S> {
        self.sum * select(self.total == 0.0, 0.0, self.total.recip_approx())
    }

    /// The natural logarithm of the sum of the weights, as a column.
    #[tile_fn]
    pub fn log_sum(&self) -> Tile<S> {
        (self.greatest + self.total.log2()) * S::from_f64(LN_2)
    }
}
