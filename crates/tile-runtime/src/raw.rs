//! Beneath kernels: device addresses, memory that others own, and PTX from other compilers.

use std::any::Any;

pub use tile_codegen::MapArguments;

pub use crate::gpu::{EncodedMap, Geometry};
use crate::gpu::{Entry, Gpu};
use crate::queue::{Access, Destination, refuse_in_recording};
use crate::{Device, Element, Error, Tensor, TensorMut};

/// The address of a tensor's first element in its device's memory. It means nothing if the tensor
/// is empty.
pub fn address<T: Element, const N: usize>(tensor: &Tensor<T, N>) -> u64 {
    tensor.address()
}

/// The [`address`] of a tensor that raw work on this thread's queue is about to read. That queue
/// waits for the tensor's last write, and later writes will wait for that queue.
pub fn input<T: Element, const N: usize>(tensor: &Tensor<T, N>) -> Result<u64, Error> {
    tensor.buffer().claim(Access::Read).map(|()| tensor.address())
}

/// Like [`input`], for a tensor that the work may write.
pub fn output<T: Element, const N: usize>(tensor: &mut impl TensorMut<T, N>) -> Result<u64, Error> {
    let tensor = tensor.as_tensor();
    tensor.buffer().claim(Access::Write).map(|()| tensor.address())
}

/// The same as [`Tensor::copy_from`].
pub fn copy<T: Element, const N: usize>(
    from: &Tensor<T, N>,
    to: &mut impl TensorMut<T, N>,
) -> Result<(), Error> {
    to.view_mut().copy_from(from)
}

/// A tensor over memory that something else allocated, whose first element is at `address`.
/// Strides are in elements. Dropping the tensor waits for the work on it, and then drops `owner`.
///
/// It is an error if the address is null or misaligned, or if two elements could be at one place.
/// A launch whose output spans any of the same bytes as another argument is refused.
///
/// # Safety
/// The memory from the lowest element to the highest is on `device`, and stays there until `owner`
/// is dropped. It holds valid elements by the time that this thread's queue gets here. Until the
/// tensor is dropped, nothing else writes it, or reads it while work on the tensor may write it,
/// unless that is ordered with such work by the caller.
pub unsafe fn import<T: Element, const N: usize>(
    device: &Device,
    address: u64,
    shape: [usize; N],
    strides: [isize; N],
    owner: impl Any + Send + Sync,
) -> Result<Tensor<T, N>, Error> {
    // SAFETY: the caller's promise.
    unsafe { Tensor::foreign(device, address, shape, strides, Box::new(owner)) }
}

/// One entry of a PTX module, loaded on a CUDA or simulated GPU until this is dropped.
#[derive(Debug)]
pub struct Function {
    device: Device,
    entry: Entry,
}

fn gpu_of<'a>(device: &'a Device, operation: &'static str) -> Result<&'a Gpu, Error> {
    device.gpu().ok_or(Error::Raw { operation, needs: "a CUDA or simulated GPU" })
}

/// Like [`Device::simulated`], but it allows the few things that Triton does and PTX forbids.
#[cfg(feature = "sim")]
pub fn lenient_simulator(target: crate::Target, seed: u64) -> Result<Device, Error> {
    Device::new_simulator(target, seed, true)
}

/// A tensor map, to pass as a parameter.
pub fn encode_map(device: &Device, arguments: &MapArguments) -> Result<EncodedMap, Error> {
    if !(1..=arguments.extents.len()).contains(&arguments.rank) {
        return Err(Error::Raw { operation: "encode_map", needs: "a rank from 1 to 5" });
    }
    gpu_of(device, "encode_map")?.encode_map(arguments)
}

impl Function {
    /// Loads `entry` from `ptx`, for launches with up to `shared_bytes` of dynamic shared memory.
    pub fn load(
        device: &Device,
        ptx: &str,
        entry: &str,
        shared_bytes: u32,
    ) -> Result<Function, Error> {
        let entry = gpu_of(device, "Function")?.load(ptx, entry, shared_bytes as usize)?;
        Ok(Function { device: device.clone(), entry })
    }

    /// Queues one hardware launch on this thread's queue. An entry with `.reqnctapercluster` runs in
    /// clusters of that shape.
    ///
    /// # Safety
    /// `params` has the bytes of each of the entry's parameters, in order. With them the kernel
    /// reads only live tensors, and writes only valid elements to ones that the caller may write.
    /// A tensor that is ever used on another queue has just been given to [`input`] or [`output`].
    pub unsafe fn launch(&self, geometry: Geometry, params: &[&[u8]]) -> Result<(), Error> {
        refuse_in_recording("launch a raw function")?;
        let Destination { gpu, lane } = Destination::current(gpu_of(&self.device, "Function")?);
        // SAFETY: the caller's promise, and the entry is loaded on this device.
        unsafe { gpu.launch(lane.stream, &self.entry, geometry, params) }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: this owns the entry.
        let _ = self.device.gpu().map(|gpu| unsafe { gpu.unload(self.entry) });
    }
}
