//! Queues, graphs, caches, export and interop, on the CPU and on simulated GPUs that put off their
//! work, or on the device that `TILE_DEVICE` names.

mod cache;
mod compilation;
mod events;
mod export;
mod graphs;
mod imports;
mod interop;
mod load;
mod queues;
mod transfers;
mod tuning;

use tile_kernel::Error;
use tile_kernel::prelude::*;

type Outcome = Result<(), Error>;
type Vector = Tensor<i32, 1>;

fn chosen_device() -> Option<Device> {
    std::env::var_os("TILE_DEVICE").filter(|name| !name.is_empty()).map(|_| Device::best().unwrap())
}

/// Each seed orders the simulator's queues differently.
fn on_each_device(test: impl Fn(&Device) -> Outcome) -> Outcome {
    if let Some(device) = chosen_device() {
        return test(&device);
    }
    test(&Device::cpu())?;
    (0..16).try_for_each(|seed| test(&Device::simulated(Target::Sm80, seed)?))
}

/// The chosen device if it is a GPU, or else a simulated one.
fn gpu() -> Device {
    let chosen = chosen_device().filter(|device| device.target().is_some());
    chosen.unwrap_or_else(|| Device::simulated(Target::Sm80, 0).unwrap())
}

#[tile_kernel]
fn axpy_tiles(a: i32, x: &Tensor<i32, 1>, y: &mut Tensor<i32, 1>) {
    let i = block_id(0);
    y.store([i], a * y.load([i], [64]) + x.load([i], [64]));
}

/// `y = a * y + x`.
fn axpy(a: i32, x: &Vector, y: &mut impl TensorMut<i32, 1>) -> Outcome {
    launch!(axpy_tiles(a, x, y), grid = [x.len().div_ceil(64)])
}

fn vector(device: &Device, values: &[i32]) -> Result<Vector, Error> {
    Tensor::from_slice(device, values, [values.len()])
}

/// Checks the variant of an error, and that it says these words.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $pattern:pat, $words:expr) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, $pattern) && error.to_string().contains($words), "{error}");
    }};
}
