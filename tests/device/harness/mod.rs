//! What every test needs: devices, reference arrays, and tensors with guards around them.

mod array;
mod guarded;
mod value;

pub use array::Array;
pub use guarded::{Guarded, Placement};
use tile_kernel::{Device, DeviceFeature, Error, Schedule, Target};
pub use value::{Exact, Value};

/// The result of a test.
pub type Outcome = Result<(), Error>;

/// Runs `test` on the CPU and the simulator, or on the device that `TILE_DEVICE` names.
pub fn on_each_device(test: impl Fn(&Device) -> Outcome) -> Outcome {
    on_devices(1, &test)
}

/// Like [`on_each_device`], with several orders of the simulator's blocks and warps.
pub fn in_several_orders(test: impl Fn(&Device) -> Outcome) -> Outcome {
    on_devices(3, &test)
}

fn on_devices(seeds: u64, test: &dyn Fn(&Device) -> Outcome) -> Outcome {
    if std::env::var_os("TILE_DEVICE").is_some_and(|name| !name.is_empty()) {
        return test(&Device::best()?);
    }
    test(&Device::cpu())?;
    for target in [Target::Sm80, Target::Sm90a] {
        for seed in 0..seeds {
            println!("on a simulated {target}, with seed {seed}");
            test(&Device::simulated(target, seed)?)?;
        }
    }
    Ok(())
}

/// Whether `x` is a subnormal that `device` need not keep, as only a Vulkan device may not.
pub fn may_flush<T: Value>(device: &Device, x: T) -> bool {
    let (least_normal, kept) = match size_of::<T>() {
        8 => (f64::MIN_POSITIVE, DeviceFeature::Subnormals64),
        _ => (f32::MIN_POSITIVE.into(), DeviceFeature::Subnormals32),
    };
    let flushes = device.vulkan_profile().is_some_and(|profile| !profile.features.contains(kept));
    flushes && x.as_f64() != 0.0 && x.as_f64().abs() < least_normal
}

/// The default schedule, and others with few and many warps.
pub fn warp_counts() -> [Schedule; 3] {
    let default = Schedule::default();
    [default, default.with_warps(1), default.with_warps(8)]
}

/// Empty, one element, and either side of one tile and of two.
pub fn sizes_around(tile: usize) -> [usize; 6] {
    [0, 1, tile - 1, tile, tile + 1, 2 * tile + 1]
}

/// The grid whose tiles cover `shape`.
pub fn covering<const N: usize>(shape: [usize; N], tile: [usize; N]) -> [usize; N] {
    std::array::from_fn(|axis| shape[axis].div_ceil(tile[axis]))
}
