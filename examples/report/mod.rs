//! What the examples share: inputs, the check of a result, and the measurement of a rate.

#![allow(dead_code, reason = "each example reports only one kind of work")]

use std::time::Duration;

use tile_kernel::{Device, Error, Float};

/// `len` values between -1 and 1.
pub fn random<T: Float>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::from_f64(2.0 * rng.f64() - 1.0)).collect()
}

/// Exits unless each `(found, expected)` is within `absolute + relative * |expected|`.
pub fn check(pairs: impl Iterator<Item = (f64, f64)>, absolute: f64, relative: f64) {
    let mut count = 0;
    for (found, expected) in pairs {
        let close = (found - expected).abs() <= absolute + relative * expected.abs();
        if !close {
            eprintln!("wrong result: found {found}, but plain Rust gives {expected}");
            std::process::exit(1);
        }
        count += 1;
    }
    println!("result: {count} values agree with plain Rust in f64");
}

/// What one launch does.
pub enum Work {
    /// Floating-point operations.
    Flops(usize),
    /// Bytes read and written.
    Bytes(usize),
}

/// Prints the best rate of a few batches of `launch`, whose kernel has run once already.
pub fn rate(
    device: &Device,
    work: Work,
    mut launch: impl FnMut() -> Result<(), Error>,
) -> Result<(), Error> {
    if device.is_simulated() {
        println!("rate:   not measured, since the simulator's speed says nothing of a GPU's");
        return Ok(());
    }
    let once = device.time(&mut launch)?;
    let batch = Duration::from_millis(50).div_duration_f64(once).clamp(1.0, 1000.0) as u32;
    let mut best = once;
    for _ in 0..5 {
        best = best.min(device.time(|| (0..batch).try_for_each(|_| launch()))? / batch);
    }
    let (amount, unit) = match work {
        Work::Flops(flops) => (flops as f64 / 1e12, "TFLOP/s"),
        Work::Bytes(bytes) => (bytes as f64 / 1e9, "GB/s"),
    };
    println!("rate:   {:.3} {unit}, {best:.1?} a launch", amount / best.as_secs_f64());
    Ok(())
}
