//! Other libraries' arrays, files, streams and memory, each behind the cargo feature of its name.
//!
//! The conversions are methods of [`Tensor`](crate::Tensor), its views and
//! [`Queue`](crate::Queue). This module has the versions of those libraries that they take.

#[cfg(feature = "ndarray")]
mod arrays;
#[cfg(feature = "dlpack")]
mod capsules;
#[cfg(any(feature = "dlpack", feature = "npy", feature = "safetensors"))]
mod formats;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "cudarc")]
mod slices;
#[cfg(feature = "safetensors")]
mod weights;

#[cfg(feature = "cudarc")]
pub use cudarc;
#[cfg(feature = "dlpack")]
pub use dlpark;
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "safetensors")]
pub use safetensors;
#[cfg(feature = "safetensors")]
pub use weights::Safetensor;
