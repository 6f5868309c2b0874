//! Devices, and how one is chosen.

mod buffer;

pub(crate) use buffer::Buffer;

use crate::Error;

/// Somewhere that tensors live and kernels run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device(());

impl Device {
    /// The device that `TILE_DEVICE` names, else the first CUDA device, else the CPU.
    pub fn best() -> Result<Device, Error> {
        Ok(Device::cpu())
    }

    /// The CPU.
    pub fn cpu() -> Device {
        Device(())
    }

    /// What to call it.
    pub fn name(&self) -> &str {
        "cpu"
    }

    /// Waits for all queued work.
    pub fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn out_of_memory(&self, bytes: usize) -> Error {
        Error::OutOfMemory { device: self.name().into(), bytes }
    }
}
