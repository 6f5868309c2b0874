//! Beneath kernels: device addresses, plain copies, and PTX from other compilers.

use crate::gpu::Entry;
pub use crate::gpu::Geometry;
use crate::{Device, Element, Error, Tensor, TensorMut};

/// The address of a tensor's first element in its device's memory. It means nothing if the tensor
/// is empty.
pub fn address<T: Element, const N: usize>(tensor: &Tensor<T, N>) -> u64 {
    tensor.address()
}

/// Queues the device's own copy between contiguous tensors of one shape.
pub fn copy<T: Element, const N: usize>(
    from: &Tensor<T, N>,
    to: &mut impl TensorMut<T, N>,
) -> Result<(), Error> {
    let to = to.as_tensor();
    let require =
        |holds: bool, needs| holds.then_some(()).ok_or(Error::Raw { operation: "copy", needs });
    require(from.device() == to.device(), "both tensors on one device")?;
    require(from.shape() == to.shape(), "tensors of the same shape")?;
    require(from.is_contiguous() && to.is_contiguous(), "contiguous tensors")?;
    let bytes = from.len() * size_of::<T>();
    // SAFETY: each tensor is one range of that length, and the borrows keep them apart.
    unsafe {
        match from.device().gpu() {
            Some(gpu) => gpu.copy(to.address(), from.address(), bytes)?,
            None => {
                std::ptr::copy_nonoverlapping(from.address() as *const u8, to.address() as _, bytes)
            }
        }
    }
    Ok(())
}

/// One entry of a PTX module, loaded on a CUDA or simulated GPU until this is dropped.
#[derive(Debug)]
pub struct Function {
    device: Device,
    entry: Entry,
}

const NO_GPU: Error = Error::Raw { operation: "Function", needs: "a CUDA or simulated GPU" };

impl Function {
    /// Loads `entry` from `ptx`, for launches with up to `shared_bytes` of dynamic shared memory.
    pub fn load(
        device: &Device,
        ptx: &str,
        entry: &str,
        shared_bytes: u32,
    ) -> Result<Function, Error> {
        let entry = device.gpu().ok_or(NO_GPU)?.load(ptx, entry, shared_bytes as usize)?;
        Ok(Function { device: device.clone(), entry })
    }

    /// Queues one hardware launch.
    ///
    /// # Safety
    /// `params` has the bytes of each of the entry's parameters, in order. With them the kernel
    /// reads only live tensors, and writes only valid elements to ones that the caller may write.
    pub unsafe fn launch(&self, geometry: Geometry, params: &[&[u8]]) -> Result<(), Error> {
        // SAFETY: the caller's promise, and the entry is loaded on this device.
        unsafe { self.device.gpu().ok_or(NO_GPU)?.launch(self.entry, geometry, params) }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if let Some(gpu) = self.device.gpu() {
            // SAFETY: this owns the entry.
            unsafe { gpu.unload(self.entry) }
        }
    }
}
