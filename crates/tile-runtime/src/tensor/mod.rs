//! Tensors: memory on a device, seen through a shape and strides.

mod copy;
mod layout;
mod print;
mod transfer;
mod view;

use std::any::Any;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

pub(crate) use print::write_axis;
pub(crate) use transfer::{bytes_of, try_vec};
pub use view::{TensorMut, View, ViewMut};

use self::layout::Layout;
use crate::device::Buffer;
use crate::{Device, Element, Error};

/// The strides of a contiguous tensor.
#[cfg(any(feature = "cudarc", feature = "dlpack"))]
pub(crate) fn dense_strides<T, const N: usize>(shape: [usize; N]) -> Result<[isize; N], Error> {
    Layout::row_major(shape, size_of::<T>()).map(|layout| layout.strides)
}

/// An array of `T` with `N` axes, at most [`tile_ir::MAX_RANK`], in a device's memory.
///
/// ```
/// # use tile_runtime::{Device, Tensor};
/// let x = Tensor::from_slice(&Device::cpu(), &[0, 1, 2, 3, 4, 5], [2, 3])?;
/// assert_eq!(x.slice([0..2, 1..3])?.permute([1, 0])?.to_vec()?, [1, 4, 2, 5]);
/// # Ok::<(), tile_runtime::Error>(())
/// ```
// Not `Clone`: a second handle could be passed as an input beside this one as an output.
pub struct Tensor<T, const N: usize> {
    buffer: Arc<Buffer>,
    layout: Layout<N>,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// A tensor of zeros.
    pub fn zeros(device: &Device, shape: [usize; N]) -> Result<Self, Error> {
        let layout = Layout::row_major(shape, size_of::<T>())?;
        Ok(Tensor::new(Buffer::zeroed(device, layout.len() * size_of::<T>())?, layout))
    }

    /// A tensor for a kernel to fill: its elements are unspecified until then. Unlike
    /// [`Tensor::zeros`] it puts no work on a GPU's queue or in a graph.
    pub fn scratch(device: &Device, shape: [usize; N]) -> Result<Self, Error> {
        if !T::TYPE.takes_any_bits() {
            return Tensor::zeros(device, shape);
        }
        let layout = Layout::row_major(shape, size_of::<T>())?;
        Ok(Tensor::new(Arc::new(Buffer::allocate(device, layout.len() * size_of::<T>())?), layout))
    }

    /// A copy of `data`, which is in row-major order.
    pub fn from_slice(device: &Device, data: &[T], shape: [usize; N]) -> Result<Self, Error> {
        // SAFETY: these are the bytes of valid elements.
        unsafe { Tensor::from_bytes(device, &bytes_of(data)?, shape) }
    }

    /// # Safety
    /// The bytes are those of valid elements, though they need not be aligned.
    pub(crate) unsafe fn from_bytes(
        device: &Device,
        bytes: &[u8],
        shape: [usize; N],
    ) -> Result<Self, Error> {
        let layout = Layout::row_major(shape, size_of::<T>())?;
        layout.check_length(bytes.len().checked_div(size_of::<T>()).unwrap_or(layout.len()))?;
        let buffer = Buffer::allocate(device, layout.len() * size_of::<T>())?;
        // SAFETY: the buffer is new, and this long.
        unsafe { buffer.write(buffer.address(), &bytes[..buffer.bytes()])? };
        Ok(Tensor::new(Arc::new(buffer), layout))
    }

    /// # Safety
    /// As [`raw::import`](crate::raw::import).
    pub(crate) unsafe fn foreign(
        device: &Device,
        address: u64,
        shape: [usize; N],
        strides: [isize; N],
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self, Error> {
        let refuse = |reason: String| Error::Convert { what: "memory to a tensor", reason };
        let (layout, span) = Layout::strided(shape, strides, size_of::<T>())?;
        let (below, bytes) = ((layout.offset * size_of::<T>()) as u64, span * size_of::<T>());
        let aligned = address.is_multiple_of(align_of::<T>() as u64);
        let start = address.checked_sub(below).filter(|&start| {
            bytes == 0 || aligned && start != 0 && start.checked_add(bytes as u64).is_some()
        });
        let start = start.ok_or_else(|| {
            let element = std::any::type_name::<T>();
            refuse(format!("{shape:?} elements of {element} cannot be at address {address:#x}"))
        })?;
        Ok(Tensor::new(Arc::new(Buffer::foreign(device, start, bytes, owner)?), layout))
    }

    /// The elements in row-major order, once the work queued on them is done.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        transfer::to_vec(self)
    }

    /// The address of the first element in the device's memory. It means nothing if there is none.
    pub(crate) fn address(&self) -> u64 {
        self.buffer.address() + (self.layout.offset * size_of::<T>()) as u64
    }

    /// A view of one range along each axis.
    pub fn slice(&self, ranges: [impl RangeBounds<usize>; N]) -> Result<View<'_, T, N>, Error> {
        self.view().slice(ranges)
    }

    /// A view whose axis `i` is this tensor's axis `order[i]`.
    pub fn permute(&self, order: [usize; N]) -> Result<View<'_, T, N>, Error> {
        self.view().permute(order)
    }

    /// A view that runs backwards along `axis`.
    pub fn flip(&self, axis: usize) -> Result<View<'_, T, N>, Error> {
        self.view().flip(axis)
    }

    /// A view of the same elements, in row-major order, with another shape. It is an error if no
    /// strides can express that.
    pub fn reshape<const M: usize>(&self, shape: [usize; M]) -> Result<View<'_, T, M>, Error> {
        self.view().reshape(shape)
    }

    /// A writable view of one range along each axis.
    pub fn slice_mut(
        &mut self,
        ranges: [impl RangeBounds<usize>; N],
    ) -> Result<ViewMut<'_, T, N>, Error> {
        self.view_mut().slice(ranges)
    }
}

impl<T: Element> Tensor<T, 2> {
    /// A view of the transpose.
    pub fn t(&self) -> View<'_, T, 2> {
        self.permute([1, 0]).expect("each axis is named once")
    }
}

impl<T, const N: usize> Tensor<T, N> {
    fn new(buffer: Arc<Buffer>, layout: Layout<N>) -> Self {
        Buffer::suits::<T>();
        Tensor { buffer, layout, element: PhantomData }
    }

    pub(crate) fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    /// Another handle on the same memory. Only a view may hold it, to keep the borrow.
    fn alias<const M: usize>(&self, layout: Layout<M>) -> Tensor<T, M> {
        Tensor { buffer: self.buffer.clone(), layout, element: PhantomData }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// The extent of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// The extent of `axis`.
    ///
    /// # Panics
    /// If there is no such axis, as indexing [`Tensor::shape`] would.
    #[track_caller]
    pub fn dim(&self, axis: usize) -> usize {
        assert!(axis < N, "{}", Error::Axis { axis, rank: N });
        self.layout.shape[axis]
    }

    /// How many elements apart the neighbours along each axis are.
    pub fn strides(&self) -> [isize; N] {
        self.layout.strides
    }

    pub(crate) fn axes(&self) -> (&[usize], &[isize]) {
        (&self.layout.shape, &self.layout.strides)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some extent is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// A read-only view of the whole.
    pub fn view(&self) -> View<'_, T, N> {
        View::of(self)
    }

    /// A writable view of the whole.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut::of(self)
    }
}
