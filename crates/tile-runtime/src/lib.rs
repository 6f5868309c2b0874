//! Devices, tensors and launches for tile-kernel.
