//! Explains a run-time value that is passed to a plain function.
//!
//! The macros cannot see what a function takes, but rustc can. `f(x)` becomes
//!
//! ```text
//! f(match parameter() { p => given(p, p.beside(&x).argument(x)) })
//! ```
//!
//! Rustc gives `p` the type that `f` expects before it looks at `x`, so a [`Probe`] of both types
//! can choose between passing `x` on and refusing it.

use std::marker::PhantomData;

use super::probe::{Probe, probe_element};
use super::structs::any;
use crate::trace::flatten::Flatten;
use crate::{Element, IntoTile, KernelTensor, Lane, Tensor, TensorMut, Tile};

/// Stands for a parameter of type `P`.
pub struct Parameter<P>(PhantomData<fn() -> P>);

impl<P> Clone for Parameter<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Parameter<P> {}

/// A parameter whose type is yet to be inferred.
pub fn parameter<P>() -> Parameter<P> {
    Parameter(PhantomData)
}

/// `value`, for that parameter.
pub fn given<P>(_: Parameter<P>, value: P) -> P {
    value
}

/// Stands for a `V` that is passed for a `P`.
pub struct Passed<P, V>(P, V);

impl<P> Parameter<P> {
    /// A probe of this parameter and its argument.
    pub fn beside<V>(self, _: &V) -> Probe<Passed<P, V>> {
        probe_element()
    }
}

/// What a plain function takes for a `V` of a kernel.
pub trait PlainFor<V> {}

impl<P: Element, V: Flatten> PlainFor<V> for P {}

impl<T, const N: usize> PlainFor<&KernelTensor<T, N>> for &Tensor<T, N> {}

impl<T, const N: usize> PlainFor<&mut KernelTensor<T, N>> for &Tensor<T, N> {}

impl<T, const N: usize> PlainFor<&mut KernelTensor<T, N>> for &mut Tensor<T, N> {}

impl<T: Element, const N: usize> PlainFor<&mut KernelTensor<T, N>>
    for &mut (dyn TensorMut<T, N> + '_)
{
}

/// Nothing has this trait.
#[diagnostic::on_unimplemented(
    message = "this function takes compile-time values, but is given a tile or a tensor",
    label = "not a helper",
    note = "mark it `#[tile_fn]`: its `f32` is then a tile, and its `Tensor` a kernel's",
    note = "a plain `fn` can be called only on constants, and a `#[tile_kernel]` only by `launch!`"
)]
pub trait Helper {}

impl<T> Probe<Passed<T, T>, 0> {
    /// An argument of the type that is wanted, or of one that is yet to be inferred.
    pub fn argument(&self, value: T, _: ()) -> T {
        value
    }
}

impl<P: PlainFor<V>, V> Probe<Passed<P, V>, 1> {
    /// Does not compile. The error is the same for each argument of a call, so rustc shows it once.
    pub fn argument(&self, _: V, _: impl Helper) -> P {
        any()
    }
}

impl<P: Lane, V: Lane> Probe<Passed<Tile<P>, Tile<V>>, 2> {
    /// Does not compile, and says that nothing converts implicitly.
    pub fn argument(&self, value: impl IntoTile<P>, _: ()) -> Tile<P> {
        value.into_tile()
    }
}

impl<P, V> Probe<Passed<P, V>, 3> {
    /// An argument that rustc may coerce, or will refuse in its own words.
    pub fn argument(&self, value: P, _: ()) -> P {
        value
    }
}
