//! A kernel's parameters, and its loads and stores.

mod atomic;
mod indexed;
mod layout;
mod view;

use std::marker::PhantomData;

use tile_ir::{OpKind, Param, ParamId, ParamKind, Shape};
use tile_runtime::ElementType;

pub use self::atomic::{Atomics, Ordering};
pub(crate) use self::layout::Layout;
use self::view::Views;
pub use self::view::bounds;
use crate::parts::{aligned, assemble, known_shape, parts};
use crate::trace::{self, Handle};
use crate::{CompileTime, Element, IntoShape, IntoTile, Tile, Tiles};

/// What a [`Tensor`](crate::Tensor) parameter is inside a kernel or a `#[tile_fn]`.
///
/// `load` and `store` take a *tile index*: with shape `[M, N]`, index `[i, j]` starts at element
/// `[i * M, j * N]`. No access leaves the tensor, whatever the index.
///
/// Which tensor a name stands for is fixed at compile time, so tensors cannot be swapped:
///
/// ```compile_fail,E0277
/// # use tile_kernel::prelude::*;
/// #[tile_kernel]
/// fn ping_pong(from: &mut Tensor<f32, 1>, to: &mut Tensor<f32, 1>, steps: usize) {
///     for _ in 0..steps {
///         to.store([0], from.load([0], [4]) + 1.0);
///         std::mem::swap(from, to);
///     }
/// }
/// ```
///
/// Nor can an optional one come or go at run time:
///
/// ```compile_fail,E0502
/// # use tile_kernel::prelude::*;
/// #[tile_kernel]
/// fn once(mut y: Option<&mut Tensor<f32, 1>>, steps: usize) {
///     for step in 0..steps {
///         if let Some(y) = y.take() {
///             y.store([step], 1.0);
///         }
///     }
/// }
/// ```
#[derive(Debug)]
pub struct KernelTensor<T, const N: usize, Tail: ?Sized = [()]> {
    layout: Layout,
    views: Views,
    element: PhantomData<(T, *const ())>,
    /// Makes the type unsized. Otherwise `mem::swap` in a run-time loop would exchange two tensors
    /// once, at compile time.
    _tail: Tail,
}

impl<T, const N: usize> KernelTensor<T, N, [(); 0]> {
    fn new(layout: Layout) -> Self {
        KernelTensor { layout, views: Views::default(), element: PhantomData, _tail: [] }
    }
}

impl<T: Element, const N: usize> KernelTensor<T, N> {
    /// The extent along `axis`, which is a run-time value.
    #[doc(alias("len", "size"))]
    pub fn dim(&self, axis: impl CompileTime<usize>) -> Tile<usize> {
        self.layout.extent(axis.into_constant())
    }

    /// Every extent: `let [rows, columns] = x.shape();`.
    pub fn shape(&self) -> [Tile<usize>; N] {
        std::array::from_fn(|axis| self.dim(axis))
    }

    /// The tile of `shape` at `index`. Lanes outside the tensor hold zero, and are padding.
    pub fn load(&self, index: [impl IntoTile<usize>; N], shape: impl IntoShape) -> T::Tiles {
        let (index, shape) = (index.map(IntoTile::into_tile), shape.into_shape());
        assemble(shape.map(|shape| self.layout.load(&index, shape)).unwrap_or_default())
    }

    /// Like [`load`](Self::load), but lanes outside the tensor hold `fill`, and count as data.
    pub fn load_or(
        &self,
        index: [impl IntoTile<usize>; N],
        shape: impl IntoShape,
        fill: impl IntoTile<T>,
    ) -> T::Tiles {
        self.load(index, shape).fill(fill)
    }

    /// Writes `value` at `index`, but for lanes outside the tensor. A scalar is one element.
    pub fn store(&mut self, index: [impl IntoTile<usize>; N], value: impl IntoTile<T>) {
        let index = index.map(IntoTile::into_tile);
        if let Some((value, shape)) = aligned(&parts(Self::with_axes(value))) {
            self.layout.store(&index, shape, &value);
        }
    }

    /// `value`, with `N` axes of extent 1 if it is a scalar.
    fn with_axes(value: impl IntoTile<T>) -> T::Tiles {
        let value = value.into_tile();
        match known_shape(value) {
            Some(Shape::SCALAR) => value.reshape([1; N]),
            _ => value,
        }
    }
}

/// Adds a parameter for each field of `element`. None is known outside a kernel.
pub(crate) fn declare(name: &str, element: &ElementType, kind: ParamKind) -> Vec<Option<ParamId>> {
    let fields = element.fields();
    let declare = |(at, field): (usize, &tile_runtime::Field)| {
        let name = if fields.len() == 1 { name.into() } else { format!("{name}.{at}") };
        trace::with(|tracer| Some(tracer.builder.param(Param { name, dtype: field.dtype, kind })))
    };
    fields.iter().enumerate().map(declare).collect()
}

/// Adds a scalar parameter to the kernel.
pub fn scalar_parameter<T: Element>(name: &str) -> T::Tiles {
    assemble(scalar_fields(name, T::TYPE))
}

/// Adds a scalar parameter for each field of `element`, and gives their values.
pub(crate) fn scalar_fields(name: &str, element: &ElementType) -> Vec<Handle> {
    let params = declare(name, element, ParamKind::Scalar).into_iter();
    params.map(|param| trace::build(|tracer| tracer.op(OpKind::Argument(param?), &[]))).collect()
}

/// A tensor parameter as its kernel's caller owns it. A reference coerces to a [`KernelTensor`].
pub type Declared<T, const N: usize> = KernelTensor<T, N, [(); 0]>;

/// Adds a tensor parameter to the kernel.
pub fn tensor_parameter<T: Element, const N: usize>(name: &str, writable: bool) -> Declared<T, N> {
    let params = declare(name, T::TYPE, ParamKind::Tensor { rank: N, writable });
    KernelTensor::new(Layout::of_parameter(&params, N))
}
