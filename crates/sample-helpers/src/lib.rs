//! Helpers, a struct and a trait, for kernels in another crate to use.

use tile_kernel::prelude::*;

/// The steps that the Collatz sequence takes from `n` to 1.
#[tile_fn]
pub fn collatz_steps(mut n: u32) -> u32 {
    let mut steps = 0;
    while n > 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

/// The least and the greatest of what has been seen.
#[derive(Clone, Copy, RunTime)]
pub struct Extremes<T: Number> {
    /// The least.
    pub low: Tile<T>,
    /// The greatest.
    pub high: Tile<T>,
}

/// What takes in tiles one by one.
pub trait Summary<T: Number>: Traced {
    /// Takes in `x`.
    #[tile_fn]
    fn absorb(&mut self, x: T);
}

impl<T: Number> Summary<T> for Extremes<T> {
    #[tile_fn]
    fn absorb(&mut self, x: T) {
        if x < self.low {
            self.low = x;
        }
        self.high = self.high.max(x);
    }
}

/// `summary` after each element of `x`.
#[tile_fn]
pub fn summarise<T: Number, S: Summary<T>>(mut summary: S, x: &Tensor<T, 1>) -> S {
    for k in 0..x.dim(0) {
        summary.absorb(x.gather([k]));
    }
    summary
}
