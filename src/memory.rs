//! A kernel's parameters, and its loads and stores.

use std::marker::PhantomData;

use tile_ir::{BinaryOp, Dtype, OpKind, Param, ParamId, ParamKind, Scalar, Shape, Value, Window};

use crate::shape::no_such_axis;
use crate::trace::{self, Handle, Tracer};
use crate::{CompileTime, Element, IntoShape, IntoTile, Tile};

/// What a [`Tensor`](crate::Tensor) parameter is inside a kernel or a `#[tile_fn]`.
///
/// Accesses take a *tile index*: with shape `[M, N]`, index `[i, j]` starts at element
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
#[derive(Debug)]
pub struct KernelTensor<T, const N: usize, Tail: ?Sized = [()]> {
    /// Not known outside a kernel.
    param: Option<ParamId>,
    offset: Handle,
    extents: [Handle; N],
    strides: [Handle; N],
    element: PhantomData<Tile<T>>,
    /// Makes the type unsized. Otherwise `mem::swap` in a run-time loop would exchange two tensors
    /// once, at compile time.
    _tail: Tail,
}

impl<T: Element, const N: usize> KernelTensor<T, N> {
    /// The extent along `axis`, which is a run-time value.
    pub fn dim(&self, axis: impl CompileTime<usize>) -> Tile<usize> {
        let axis = axis.into_constant();
        Tile::new(
            self.extents.get(axis).copied().unwrap_or_else(|| {
                trace::refuse(|span| no_such_axis(span, "this tensor", axis, N))
            }),
        )
    }

    /// The tile of `shape` at `index`. Lanes outside the tensor hold zero, and are padding.
    pub fn load(&self, index: [impl IntoTile<usize>; N], shape: impl IntoShape) -> Tile<T> {
        let (index, shape) = (index.map(|at| at.into_tile().handle), shape.into_shape());
        Tile::new(trace::build(|tracer| {
            let window = self.view().window(tracer, &index, shape?)?;
            tracer.op(OpKind::Load(self.param?, shape?), &window)
        }))
    }

    /// Like [`load`](Self::load), but lanes outside the tensor hold `fill`, and count as data.
    pub fn load_or(
        &self,
        index: [impl IntoTile<usize>; N],
        shape: impl IntoShape,
        fill: impl IntoTile<T>,
    ) -> Tile<T> {
        self.load(index, shape).fill(fill)
    }

    /// Writes `value` at `index`, but for lanes outside the tensor. A scalar is one element.
    pub fn store(&mut self, index: [impl IntoTile<usize>; N], value: impl IntoTile<T>) {
        let (index, mut value) = (index.map(|at| at.into_tile().handle), value.into_tile());
        if value.known_shape() == Some(Shape::SCALAR) {
            value = value.reshape([1; N]);
        }
        trace::with(|tracer| {
            let shape = tracer.shape(value.handle)?;
            let mut operands = self.view().window(tracer, &index, shape)?;
            operands.push(tracer.value(value.handle)?);
            tracer.add(OpKind::Store(self.param?), &operands, &[])
        });
    }

    fn view(&self) -> Layout<'_> {
        Layout { offset: self.offset, extents: &self.extents, strides: &self.strides }
    }
}

/// A [`KernelTensor`] of any type and rank.
struct Layout<'a> {
    offset: Handle,
    extents: &'a [Handle],
    strides: &'a [Handle],
}

impl Layout<'_> {
    /// The operands that place a tile of `shape`. A wrong rank is left for the op to report.
    fn window(&self, tracer: &mut Tracer, index: &[Handle], shape: Shape) -> Option<Vec<Value>> {
        let origin = |(axis, &at): (usize, &Handle)| {
            let at = tracer.one_element(at, "an index", "an index places the whole tile")?;
            let extent = shape.get(axis).map_or(1, |&extent| extent as u64);
            // No tensor reaches element 2^63, so a huge index is out of bounds rather than wrapped.
            let limit = tracer.builder.index((1_u64 << 63).div_ceil(extent));
            let at = tracer.builder.binary(BinaryOp::Min, at, limit);
            let extent = tracer.builder.index(extent);
            Some(tracer.builder.binary(BinaryOp::Mul, at, extent))
        };
        let origins = index.iter().enumerate().map(origin).collect::<Option<Vec<_>>>()?;
        let window = Window {
            offset: tracer.value(self.offset)?,
            origins: &origins,
            extents: &tracer.values(self.extents)?,
            strides: &tracer.values(self.strides)?,
        };
        Some(window.operands())
    }
}

fn declare(name: &str, dtype: Dtype, kind: ParamKind) -> Option<ParamId> {
    trace::with(|tracer| Some(tracer.builder.param(Param { name: name.into(), dtype, kind })))
}

/// Adds a scalar parameter to the kernel.
pub fn scalar_parameter<T: Element>(name: &str) -> Tile<T> {
    let param = declare(name, T::DTYPE, ParamKind::Scalar);
    Tile::new(trace::build(|tracer| tracer.op(OpKind::Argument(param?), &[])))
}

/// Adds a tensor parameter to the kernel.
pub fn tensor_parameter<T: Element, const N: usize>(
    name: &str,
    writable: bool,
) -> KernelTensor<T, N, [(); 0]> {
    let param = declare(name, T::DTYPE, ParamKind::Tensor { rank: N, writable });
    let each_axis = |kind: fn(ParamId, usize) -> OpKind| {
        std::array::from_fn(|axis| trace::build(|tracer| tracer.op(kind(param?, axis), &[])))
    };
    KernelTensor {
        param,
        offset: trace::emit(OpKind::Constant(Scalar::from_int(Dtype::I64, 0)), &[]),
        extents: each_axis(OpKind::Extent),
        strides: each_axis(OpKind::Stride),
        element: PhantomData,
        _tail: [],
    }
}
