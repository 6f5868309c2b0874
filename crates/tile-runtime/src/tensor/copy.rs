//! Copies into a tensor: from the host, from its own device, or from another.

use std::sync::Arc;

use super::layout::Layout;
use super::transfer::bytes_of;
use crate::device::Buffer;
use crate::gpu::Direction;
use crate::queue::{Access, Destination, perform, refuse_in_recording};
use crate::{Device, Element, Error, Tensor};

fn require(holds: bool, needs: &'static str) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Copy { needs })
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// Overwrites this contiguous tensor with `data`, which is in row-major order. It waits for this
    /// thread's queue; an upload from [`Pinned`](crate::Pinned) memory does not.
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<(), Error> {
        self.layout.check_length(data.len())?;
        require(self.is_contiguous(), "contiguous tensors")?;
        // SAFETY: the tensor is one range of that length, and is borrowed exclusively.
        unsafe { self.buffer.write(self.address(), &bytes_of(data)?) }
    }

    /// Overwrites this tensor with `from`, which may be on any device. Both are contiguous and of one
    /// shape. On one device or between CUDA GPUs it only queues the copy.
    pub fn copy_from(&mut self, from: &Tensor<T, N>) -> Result<(), Error> {
        require(from.shape() == self.shape(), "tensors of the same shape")?;
        require(from.is_contiguous() && self.is_contiguous(), "contiguous tensors")?;
        let (target, source, bytes) = (self.address(), from.address(), from.len() * size_of::<T>());
        if from.device() == self.device() {
            require(target.abs_diff(source) >= bytes as u64, "tensors that do not overlap")?;
            let device = self.device().clone();
            let touches = [(&from.buffer, Access::Read), (&self.buffer, Access::Write)];
            // SAFETY: each tensor is one range of that length, and they are apart.
            return perform(self.device(), &touches, move |stream| unsafe {
                device.copy(stream, Direction::OnDevice, target, source, bytes)
            });
        }
        refuse_in_recording("use another device")?;
        let [here, there] = [&*self, from].map(|tensor| {
            let gpu = tensor.device().gpu()?;
            Some((Destination::current(gpu), gpu.cuda()?))
        });
        let (Some((here, cuda)), Some((there, peer)), 1..) = (here, there, bytes) else {
            return self.copy_from_slice(&from.to_vec()?);
        };
        // The source's queue spans the copy, so that its history need know of no other GPU.
        there.claim(&from.buffer, Access::Read)?;
        here.claim(&self.buffer, Access::Write)?;
        here.gpu.wait(here.lane, &there.gpu.mark(there.lane, false)?)?;
        // SAFETY: each tensor is one range of that length, on its own GPU.
        let copied =
            unsafe { cuda.copy_from_peer(here.lane.stream, target, (peer, source), bytes) };
        here.gpu.check(copied)?;
        there.gpu.wait(there.lane, &here.gpu.mark(here.lane, false)?)
    }

    /// A contiguous copy on `device`. A view that is not contiguous goes by way of the host.
    pub fn to_device(&self, device: &Device) -> Result<Tensor<T, N>, Error> {
        refuse_in_recording("copy to a new tensor")?;
        if !self.is_contiguous() {
            return Tensor::from_slice(device, &self.to_vec()?, self.shape());
        }
        let buffer = Arc::new(Buffer::allocate(device, self.len() * size_of::<T>())?);
        let mut copy = Tensor::new(buffer, Layout::row_major(self.shape(), size_of::<T>())?);
        copy.copy_from(self)?;
        Ok(copy)
    }
}
