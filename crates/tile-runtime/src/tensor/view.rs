//! Views: tensors that borrow another's memory.
//!
//! Both kinds dereference to `&Tensor`, and neither to `&mut Tensor`, through which `mem::swap`
//! could carry the memory out of its borrow. So outputs are taken as [`TensorMut`].

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, RangeBounds};

use crate::{Element, Error, Tensor};

/// A read-only view. `&view` is a `&Tensor`.
pub struct View<'a, T, const N: usize> {
    tensor: Tensor<T, N>,
    borrow: PhantomData<&'a T>,
}

/// A writable view. `&view` is a `&Tensor`, and `&mut view` is a kernel's output.
///
/// It excludes every other use of its tensor:
///
/// ```compile_fail,E0502
/// # use tile_runtime::{Argument, Device, Tensor};
/// let mut x = Tensor::<f32, 1>::zeros(&Device::cpu(), [4]).unwrap();
/// let mut output = x.view_mut();
/// let arguments = [Argument::tensor(&x), Argument::tensor_mut(&mut output)];
/// ```
///
/// And it cannot be traded for a tensor that borrows nothing:
///
/// ```compile_fail,E0596
/// # use tile_runtime::{Device, Tensor};
/// let mut x = Tensor::<f32, 1>::zeros(&Device::cpu(), [4]).unwrap();
/// let mut y = Tensor::<f32, 1>::zeros(&Device::cpu(), [4]).unwrap();
/// std::mem::swap(&mut *x.view_mut(), &mut y);
/// ```
pub struct ViewMut<'a, T, const N: usize> {
    tensor: Tensor<T, N>,
    borrow: PhantomData<&'a mut T>,
}

macro_rules! view {
    ($view:ident, $source:ty, $($by_reference:tt)?) => {
        impl<'a, T, const N: usize> $view<'a, T, N> {
            pub(super) fn of(tensor: $source) -> Self {
                $view::over(tensor.alias(tensor.layout))
            }

            /// The caller chooses the lifetime for which the tensor's memory may be so used.
            pub(crate) fn over(tensor: Tensor<T, N>) -> Self {
                $view { tensor, borrow: PhantomData }
            }
        }

        impl<'a, T: Element, const N: usize> $view<'a, T, N> {
            /// As [`Tensor::slice`].
            pub fn slice($($by_reference)? self, ranges: [impl RangeBounds<usize>; N]) -> Result<Self, Error> {
                Ok($view { tensor: self.alias(self.layout.slice(ranges)?), borrow: PhantomData })
            }

            /// As [`Tensor::permute`].
            pub fn permute($($by_reference)? self, order: [usize; N]) -> Result<Self, Error> {
                Ok($view { tensor: self.alias(self.layout.permute(order)?), borrow: PhantomData })
            }

            /// As [`Tensor::flip`].
            pub fn flip($($by_reference)? self, axis: usize) -> Result<Self, Error> {
                Ok($view { tensor: self.alias(self.layout.flip(axis)?), borrow: PhantomData })
            }

            /// As [`Tensor::reshape`].
            pub fn reshape<const M: usize>(
                $($by_reference)? self,
                shape: [usize; M],
            ) -> Result<$view<'a, T, M>, Error> {
                let layout = self.layout.reshape(shape, size_of::<T>())?;
                Ok($view { tensor: self.alias(layout), borrow: PhantomData })
            }
        }

        impl<T: Element + fmt::Display, const N: usize> fmt::Display for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.tensor.fmt(f)
            }
        }

        impl<T: Element + fmt::Debug, const N: usize> fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.tensor.fmt(f)
            }
        }

        impl<T, const N: usize> Deref for $view<'_, T, N> {
            type Target = Tensor<T, N>;

            fn deref(&self) -> &Tensor<T, N> {
                &self.tensor
            }
        }
    };
}

view!(View, &'a Tensor<T, N>, &);
view!(ViewMut, &'a mut Tensor<T, N>,);

impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        View { tensor: self.alias(self.layout), borrow: PhantomData }
    }
}

impl<T: Element, const N: usize> ViewMut<'_, T, N> {
    /// A writable view of the whole that borrows this one.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut::of(&mut self.tensor)
    }

    /// As [`Tensor::copy_from`].
    pub fn copy_from(&mut self, from: &Tensor<T, N>) -> Result<(), Error> {
        self.tensor.copy_from(from)
    }

    /// As [`Tensor::copy_from_slice`].
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<(), Error> {
        self.tensor.copy_from_slice(data)
    }

    /// Like [`ViewMut::slice`], but it borrows this view.
    pub fn slice_mut(
        &mut self,
        ranges: [impl RangeBounds<usize>; N],
    ) -> Result<ViewMut<'_, T, N>, Error> {
        self.tensor.slice_mut(ranges)
    }
}

mod sealed {
    pub trait Sealed {}
}

/// What a kernel can write to: a [`Tensor`] or a [`ViewMut`]. A function that passes an output on
/// takes it as `&mut impl TensorMut<T, N>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable tensor of `{T}` with {N} axes",
    note = "an output is a `&mut Tensor`, or a `&mut` of a view from `view_mut` or `slice_mut`",
    note = "a kernel cannot call another kernel; make the one that is called a `#[tile_fn]`"
)]
pub trait TensorMut<T, const N: usize>: sealed::Sealed {
    /// It, to read.
    fn as_tensor(&self) -> &Tensor<T, N>;

    /// A writable view of the whole.
    fn view_mut(&mut self) -> ViewMut<'_, T, N>;
}

impl<T, const N: usize> sealed::Sealed for Tensor<T, N> {}

impl<T, const N: usize> TensorMut<T, N> for Tensor<T, N> {
    fn as_tensor(&self) -> &Tensor<T, N> {
        self
    }

    fn view_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut::of(self)
    }
}

impl<T, const N: usize> sealed::Sealed for ViewMut<'_, T, N> {}

impl<T, const N: usize> TensorMut<T, N> for ViewMut<'_, T, N> {
    fn as_tensor(&self) -> &Tensor<T, N> {
        self
    }

    fn view_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut::of(&mut self.tensor)
    }
}
