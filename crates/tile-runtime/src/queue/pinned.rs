//! Host memory that a GPU copies to and from while the host and its kernels go on.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Access, Destination, refuse_in_recording};
use crate::device::Buffer;
use crate::gpu::Direction;
use crate::{Device, Element, Error, Tensor, TensorMut};

/// Page-locked host memory, for copies that do not block.
///
/// Its elements can be reached only through calls that first wait for the copies that use them.
pub struct Pinned<T> {
    buffer: Arc<Buffer>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Pinned<T> {
    /// `len` zeros, for copies to and from `device`. Pinning is slow, so keep it and use it again.
    pub fn zeros(device: &Device, len: usize) -> Result<Pinned<T>, Error> {
        Buffer::suits::<T>();
        // A copy would read the padding that a write through a slice leaves undefined.
        if !T::TYPE.is_dense() {
            return Err(Error::Copy { needs: "elements with no padding" });
        }
        let too_large = || Error::TooLarge { shape: vec![len], element_size: size_of::<T>() };
        let bytes = std::alloc::Layout::array::<T>(len).map_err(|_| too_large())?.size();
        Ok(Pinned { buffer: Arc::new(Buffer::pinned(device, bytes)?), len, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, once the last download is done.
    pub fn as_slice(&self) -> Result<&[T], Error> {
        self.buffer.block(Access::Read)?;
        // SAFETY: they are valid and aligned, and a download needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(self.buffer.address() as _, self.len) })
    }

    /// The elements, once all copies that use them are done.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], Error> {
        self.buffer.block(Access::Write)?;
        // SAFETY: they are valid and aligned, and nothing else uses them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.buffer.address() as _, self.len) })
    }

    /// Queues a copy of its first elements to all of a contiguous tensor.
    pub fn upload<const N: usize>(&self, to: &mut impl TensorMut<T, N>) -> Result<(), Error> {
        let to = to.as_tensor();
        self.check(to)?;
        // SAFETY: both ranges are this long, and `to` is borrowed exclusively.
        unsafe { transfer(Direction::FromHost, end(to), self.end(), to.len() * size_of::<T>()) }
    }

    /// Queues a copy of all of a contiguous tensor to its first elements.
    pub fn download<const N: usize>(&mut self, from: &Tensor<T, N>) -> Result<(), Error> {
        self.check(from)?;
        // SAFETY: both ranges are this long, and `self` is borrowed exclusively.
        unsafe { transfer(Direction::ToHost, self.end(), end(from), from.len() * size_of::<T>()) }
    }

    fn end(&self) -> End<'_> {
        (&self.buffer, self.buffer.address())
    }

    fn check<const N: usize>(&self, tensor: &Tensor<T, N>) -> Result<(), Error> {
        refuse_in_recording("copy to or from the host")?;
        let require = |holds: bool, needs| holds.then_some(()).ok_or(Error::Copy { needs });
        require(tensor.device() == self.buffer.device(), "memory pinned for the tensor's device")?;
        require(tensor.is_contiguous(), "contiguous tensors")?;
        require(tensor.len() <= self.len, "pinned memory at least as long as the tensor")
    }
}

/// One side of a copy: a buffer, and an address in it.
type End<'a> = (&'a Arc<Buffer>, u64);

fn end<T: Element, const N: usize>(tensor: &Tensor<T, N>) -> End<'_> {
    (tensor.buffer(), tensor.address())
}

/// # Safety
/// The ranges are within their buffers, which are one device's, and the caller may write `to`.
unsafe fn transfer(
    direction: Direction,
    to: End<'_>,
    from: End<'_>,
    bytes: usize,
) -> Result<(), Error> {
    let device = to.0.device();
    // SAFETY: the caller's promise, and a buffer waits for its uses before it is freed.
    let copy = |stream| unsafe { device.copy(stream, direction, to.1, from.1, bytes) };
    let touches = [(from.0, Access::Read), (to.0, Access::Write)];
    match device.gpu() {
        Some(gpu) => Destination::current(gpu).submit_with_waits(touches.into_iter(), true, copy),
        None => copy(0),
    }
}

impl<T> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} elements pinned for {}", self.len, self.buffer.device())
    }
}
