//! cudarc: its streams as queues, its slices as tensors, and tensors as its views.
//!
//! Memory is lent to a closure rather than to a guard, which could be forgotten while work is still
//! queued. At each end of a loan one stream waits for the other, so the host never does.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};

use crate::gpu::{Handle, Lane};
use crate::queue::{Access, Destination, refuse_in_recording};
use crate::tensor::dense_strides;
use crate::{Device, Element, Error, Queue, Tensor, View, ViewMut};

const PER_THREAD_STREAM: Handle = 2;

fn refuse(reason: impl Into<String>) -> Error {
    Error::Convert { what: "between cudarc and tile-kernel", reason: reason.into() }
}

fn device_of(stream: &CudaStream) -> Result<Device, Error> {
    if !stream.context().is_primary() {
        return Err(refuse("the context is not a primary one, as `CudaContext::new` gives"));
    }
    Device::cuda(stream.context().ordinal())
}

/// This thread's queue, and a stream of cudarc's on the same GPU.
struct Border<'a> {
    ours: Destination<'a>,
    theirs: Lane,
}

impl<'a> Border<'a> {
    fn new(device: &'a Device, stream: &CudaStream) -> Result<Border<'a>, Error> {
        refuse_in_recording("share memory with cudarc")?;
        let theirs = device_of(stream)?;
        let gpu = device.gpu().filter(|_| *device == theirs);
        let gpu = gpu
            .ok_or_else(|| refuse(format!("the tensor is on {device}, the stream on {theirs}")))?;
        let ours = Destination::current(gpu);
        Ok(Border { ours, theirs: Lane { stream: stream.cu_stream() as Handle, ..ours.lane } })
    }

    fn wait_for_theirs(&self) -> Result<(), Error> {
        self.ours.gpu.join(self.ours.lane, self.theirs)
    }

    fn wait_for_ours(&self) -> Result<(), Error> {
        self.ours.gpu.join(self.theirs, self.ours.lane)
    }
}

/// Runs `work`, and then `end`, also if `work` panics.
fn ending<R>(
    work: impl FnOnce() -> R,
    end: impl FnOnce() -> Result<(), Error>,
) -> Result<R, Error> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    let ended = end();
    let value = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    ended.map(|()| value)
}

impl Queue {
    /// A queue that is this stream, so that launches on it take turns with cuBLAS's or NCCL's work.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Queue, Error> {
        let handle = stream.cu_stream() as Handle;
        if handle == PER_THREAD_STREAM {
            return Err(refuse("the per-thread stream is another stream on each thread"));
        }
        Queue::lease(&device_of(stream)?, Some((handle, stream.clone())))
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// A row-major tensor of the `len` elements at `address`, behind the work on `stream`.
    ///
    /// # Safety
    /// Work on that stream may use them, and nothing else does while the tensor is in use.
    unsafe fn behind(
        stream: &CudaStream,
        (address, len): (u64, usize),
        shape: [usize; N],
        owner: impl Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let (device, strides) = (device_of(stream)?, dense_strides::<T, N>(shape)?);
        let expected = shape.iter().product();
        if len != expected {
            return Err(Error::DataLength { shape: shape.into(), expected, found: len });
        }
        Border::new(&device, stream)?.wait_for_theirs()?;
        // SAFETY: the caller's promise.
        unsafe { Tensor::foreign(&device, address, shape, strides, Box::new(owner)) }
    }

    /// Calls `work` with a tensor from [`Tensor::behind`], and then puts `stream` behind its uses.
    fn returned_after<R>(
        self,
        stream: &CudaStream,
        work: impl FnOnce(Self) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let buffer = self.buffer().clone();
        let give_back = || {
            buffer.claim(Access::Write)?;
            Border::new(buffer.device(), stream)?.wait_for_ours().map(|()| buffer.history.clear())
        };
        ending(|| work(self), give_back)?
    }

    /// Takes over a slice, whose elements are in row-major order, with no copy. Dropping the tensor
    /// waits for the work on it. An error drops the slice.
    pub fn from_cuda_slice(mut slice: CudaSlice<T>, shape: [usize; N]) -> Result<Self, Error> {
        let (stream, len) = (slice.stream().clone(), slice.len());
        let address = slice.device_ptr_mut(&stream).0;
        // SAFETY: cudarc has put the stream behind the slice's uses, and the tensor owns the slice.
        unsafe { Tensor::behind(&stream, (address, len), shape, slice) }
    }

    /// Lends this contiguous tensor to `work` as a view that cudarc's calls on `stream` may read.
    pub fn with_cuda_view<R>(
        &self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(CudaView<'_, T>) -> R,
    ) -> Result<R, Error> {
        self.lend(stream, Access::Read, |slice| work(slice.as_view()))
    }

    /// Like [`Tensor::with_cuda_view`], to write.
    pub fn with_cuda_view_mut<R>(
        &mut self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(CudaViewMut<'_, T>) -> R,
    ) -> Result<R, Error> {
        self.lend(stream, Access::Write, |slice| work(slice.as_view_mut()))
    }

    fn lend<R>(
        &self,
        stream: &Arc<CudaStream>,
        access: Access,
        work: impl FnOnce(&mut CudaSlice<T>) -> R,
    ) -> Result<R, Error> {
        let border = Border::new(self.device(), stream)?;
        if !self.is_contiguous() {
            return Err(refuse("the tensor is not contiguous"));
        }
        border.ours.claim(self.buffer(), access)?;
        border.wait_for_ours()?;
        // SAFETY: these elements are valid, and the slice is leaked, so it never frees them.
        let mut slice = unsafe { stream.upgrade_device_ptr(self.address(), self.len()) };
        // This has cudarc put any other stream that uses the slice behind this one, as leaking it
        // puts this one behind them.
        drop(slice.device_ptr_mut(stream));
        let slice = std::cell::RefCell::new(Some(slice));
        let take_back = || {
            slice.take().map(CudaSlice::leak);
            border.wait_for_theirs()
        };
        ending(|| work(slice.borrow_mut().as_mut().expect("it is not yet taken")), take_back)
    }
}

impl<T: Element, const N: usize> View<'_, T, N> {
    /// Lends a cudarc slice or view, whose elements are in row-major order, to `work` as a view.
    pub fn with_cuda_slice<R>(
        slice: &impl DevicePtr<T>,
        shape: [usize; N],
        work: impl FnOnce(View<'_, T, N>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let stream = slice.stream();
        let (address, _note_read) = slice.device_ptr(stream);
        // SAFETY: cudarc has put the stream behind the last write. The view cannot leave `work`.
        let tensor = unsafe { Tensor::behind(stream, (address, slice.len()), shape, ())? };
        tensor.returned_after(stream, |tensor| work(View::over(tensor)))
    }
}

impl<T: Element, const N: usize> ViewMut<'_, T, N> {
    /// Like [`View::with_cuda_slice`], to write.
    pub fn with_cuda_slice<R>(
        slice: &mut impl DevicePtrMut<T>,
        shape: [usize; N],
        work: impl FnOnce(ViewMut<'_, T, N>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (stream, len) = (slice.stream().clone(), slice.len());
        let (address, _note_write) = slice.device_ptr_mut(&stream);
        // SAFETY: cudarc has put the stream behind all uses. The view cannot leave `work`.
        let tensor = unsafe { Tensor::behind(&stream, (address, len), shape, ())? };
        tensor.returned_after(&stream, |tensor| work(ViewMut::over(tensor)))
    }
}
