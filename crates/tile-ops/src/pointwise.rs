//! Activations as ops of their own, and gated linear units such as SwiGLU. A plain activation is a
//! unit with nothing to gate, so both have the same two kernels.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use tile_kernel::prelude::*;
use tile_kernel::{Error, ViewMut};

use crate::activation::{Activation, GELU_CUBIC, GELU_LINEAR, activate};
use crate::check::Op;
use crate::machine::Machine;
use crate::strips::{Strips, matrix_shape};

/// `y` is `function` of each element of `x`.
#[doc(alias("gelu", "relu", "silu"))]
pub fn activation<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    y: &mut impl TensorMut<T, N>,
    function: Activation,
) -> Result<(), Error> {
    forward(Op("activation"), x, None, y.view_mut(), function)
}

/// `dx` is the gradient of [`activation`]'s input `x`, from `dy`, that of its output.
pub fn activation_backward<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    function: Activation,
) -> Result<(), Error> {
    backward(Op("activation_backward"), x, None, dy, dx.view_mut(), None, function)
}

/// `y` is `function(x) * up`: SwiGLU with [`Activation::Silu`], and GeGLU with a GELU.
#[doc(alias("swiglu", "geglu"))]
pub fn glu<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    up: &Tensor<T, N>,
    y: &mut impl TensorMut<T, N>,
    function: Activation,
) -> Result<(), Error> {
    forward(Op("glu"), x, Some(up), y.view_mut(), function)
}

/// The gradients of [`glu`]'s inputs, from `dy`, that of its output.
pub fn glu_backward<T: Float, const N: usize>(
    x: &Tensor<T, N>,
    up: &Tensor<T, N>,
    dy: &Tensor<T, N>,
    dx: &mut impl TensorMut<T, N>,
    dup: &mut impl TensorMut<T, N>,
    function: Activation,
) -> Result<(), Error> {
    backward(Op("glu_backward"), x, Some(up), dy, dx.view_mut(), Some(dup.view_mut()), function)
}

fn forward<T: Float, const N: usize>(
    op: Op,
    x: &Tensor<T, N>,
    up: Option<&Tensor<T, N>>,
    y: ViewMut<'_, T, N>,
    function: Activation,
) -> Result<(), Error> {
    let (shape, strips) = plan(op, x, &[("up", up), ("y", Some(&y))])?;
    let (x, mut y) = (x.reshape(shape)?, y.reshape(shape)?);
    let up = up.map(|up| up.reshape(shape)).transpose()?;
    let grid = strips.tile_grid(shape);
    launch!(gate::<T>(&x, up.as_deref(), &mut y, function, strips.shape()), grid)
}

fn backward<T: Float, const N: usize>(
    op: Op,
    x: &Tensor<T, N>,
    up: Option<&Tensor<T, N>>,
    dy: &Tensor<T, N>,
    dx: ViewMut<'_, T, N>,
    dup: Option<ViewMut<'_, T, N>>,
    function: Activation,
) -> Result<(), Error> {
    let others = [("up", up), ("dy", Some(dy)), ("dx", Some(&dx)), ("dup", dup.as_deref())];
    let (shape, strips) = plan(op, x, &others)?;
    let (x, dy, mut dx) = (x.reshape(shape)?, dy.reshape(shape)?, dx.reshape(shape)?);
    let up = up.map(|up| up.reshape(shape)).transpose()?;
    let mut dup = dup.map(|dup| dup.reshape(shape)).transpose()?;
    let dup = dup.as_mut().map(|dup| dup as _);
    launch!(
        gate_gradient::<T>(&x, up.as_deref(), &dy, &mut dx, dup, function, strips.shape()),
        grid = strips.tile_grid(shape),
    )
}

/// Checks the operands, and gives the matrix as which to see them: one row if all are contiguous.
fn plan<T, const N: usize>(
    op: Op,
    x: &Tensor<T, N>,
    others: &[(&str, Option<&Tensor<T, N>>)],
) -> Result<([usize; 2], Strips), Error> {
    let mut others = others.iter().filter_map(|&(name, other)| Some((name, other?)));
    others.clone().try_for_each(|(name, other)| op.like(name, other, "x", x))?;
    let is_flat = x.is_contiguous() && others.all(|(_, other)| other.is_contiguous());
    let shape = if is_flat { [1, x.len()] } else { matrix_shape(&x.shape()) };
    let machine = Machine::of(x.device());
    Ok((shape, Strips::streaming(machine, if is_flat { usize::MAX } else { shape[1] })))
}

#[tile_kernel]
fn gate<T: Float>(
    x: &Tensor<T, 2>,
    up: Option<&Tensor<T, 2>>,
    y: &mut Tensor<T, 2>,
    #[constant] function: Activation,
    #[constant] tile: [usize; 2],
) {
    let at = [block_id(0), block_id(1)];
    let mut value = activate::<T>(x.load(at, tile).cast::<T::Acc>(), function);
    if let Some(up) = up {
        value *= up.load(at, tile).cast::<T::Acc>();
    }
    y.store(at, value.cast::<T>());
}

#[tile_kernel]
fn gate_gradient<T: Float>(
    x: &Tensor<T, 2>,
    up: Option<&Tensor<T, 2>>,
    dy: &Tensor<T, 2>,
    dx: &mut Tensor<T, 2>,
    dup: Option<&mut Tensor<T, 2>>,
    #[constant] function: Activation,
    #[constant] tile: [usize; 2],
) {
    let at = [block_id(0), block_id(1)];
    let (input, slope) = (x.load(at, tile).cast::<T::Acc>(), dy.load(at, tile).cast::<T::Acc>());
    let mut gradient = slope * derivative(input, function);
    if let Some(up) = up {
        gradient *= up.load(at, tile).cast::<T::Acc>();
    }
    dx.store(at, gradient.cast::<T>());
    if let Some(dup) = dup {
        dup.store(at, (slope * activate::<T>(input, function)).cast::<T>());
    }
}

#[tile_fn]
fn derivative<A: Float>(x: Tile<A>, #[constant] function: Activation) -> Tile<A> {
    // That of `x * sigmoid(u)`, where `rise` is that of `u`.
    let gated = |u: Tile<A>, rise: Tile<A>| {
        let share = u.sigmoid();
        share * (x * (A::ONE - share) * rise + 1.0)
    };
    match function {
        Activation::Identity => scalar(A::ONE),
        Activation::Relu => (x > 0.0).cast::<A>(),
        Activation::Gelu => {
            let density = (x * x * -0.5).exp() * A::from_f64(TAU.sqrt().recip());
            ((x * A::from_f64(FRAC_1_SQRT_2)).erf() + 1.0) * 0.5 + x * density
        }
        Activation::GeluTanh => {
            let (cubic, linear) = (x * x * A::from_f64(GELU_CUBIC), A::from_f64(GELU_LINEAR));
            // The bound is far past where the sigmoid is 0 or 1, and keeps infinity from meeting it.
            gated(x * (cubic + linear), cubic.min(1e6) * 3.0 + linear)
        }
        Activation::Silu => gated(x, scalar(A::ONE)),
    }
}
