//! The activation functions, for the ops that fuse one and for users' own kernels.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tile_kernel::prelude::*;

/// The `tanh` form of GELU is `x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x²))`.
pub(crate) const GELU_LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
pub(crate) const GELU_CUBIC: f64 = 0.044715 * GELU_LINEAR;

/// A function of each element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Constant)]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// 0 where `x` is negative, and otherwise `x`.
    Relu,
    /// `x` times the normal distribution's probability of a value below `x`.
    Gelu,
    /// The usual approximation of that by `tanh`.
    GeluTanh,
    /// `x * sigmoid(x)`.
    Silu,
}

/// `activation` of each lane, in a kernel, as accurately as a result of type `T` needs.
#[tile_fn]
pub fn activate<T: Float>(x: Tile<T::Acc>, #[constant] activation: Activation) -> Tile<T::Acc> {
    let constant = T::Acc::from_f64;
    match activation {
        Activation::Identity => x,
        Activation::Relu => select(x < 0.0, 0.0, x),
        Activation::Gelu => x * 0.5 * ((x * constant(FRAC_1_SQRT_2)).erf() + 1.0),
        Activation::GeluTanh => {
            x * sigmoid::<T>(x * (x * x * constant(GELU_CUBIC) + constant(GELU_LINEAR)))
        }
        Activation::Silu => x * sigmoid::<T>(x),
    }
}

/// The GPU's approximation is good to 16 bits, which is more than a narrow float keeps.
#[tile_fn]
pub(crate) fn sigmoid<T: Float>(x: Tile<T::Acc>) -> Tile<T::Acc> {
    if size_of::<T>() <= 2 { x.sigmoid_approx() } else { x.sigmoid() }
}
