//! Devices, tensors and launches.
//!
//! A [`Tensor`] owns memory on a [`Device`], and its views borrow it. `launch!` and `compile!`
//! expand to a [`Call`], which traces a kernel once, compiles a variant of it for what the
//! arguments have in common with later ones, and runs that.

mod device;
mod disk;
mod element;
mod error;
pub mod expression;
mod fp8;
mod gpu;
pub mod interop;
mod launch;
mod queue;
pub mod raw;
mod tensor;
mod trie;

pub use device::Device;
pub use disk::DiskCache;
pub use element::{Element, ElementType, Field, scalars_of};
pub use error::{Error, Failure};
pub use fp8::{e4m3, e5m2};
pub use launch::{
    Argument, Call, CompileOptions, Compiled, Constant, Grid, KernelCache, LaunchOptions, Trial,
    TuneOptions, Tuned, TuningCache, Verdict, Visit,
};
pub use queue::{Buffers, Completion, Event, Graph, Loans, Pinned, Queue};
pub use tensor::{Tensor, TensorMut, View, ViewMut};
pub use tile_codegen::{DeviceFeature, Feature, Features, Schedule, Target, VulkanProfile};
#[cfg(feature = "sim")]
pub use tile_sim::{Counters, Counts};

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
