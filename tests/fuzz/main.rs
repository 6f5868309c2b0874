//! Kernels built straight as IR, to hold GPU code to the meaning that the CPU device gives them.
//!
//! They run on the simulator, or on `TILE_DEVICE`. `TILE_FUZZ_SEED` is the first random kernel's
//! seed, and `TILE_FUZZ_CASES` their number.

mod elementwise;
mod generate;
mod tensors;

use std::any::TypeId;

use fastrand::Rng;
use tile_ir::{Kernel, Mistake};
use tile_runtime::{Argument, Call, Device, Error, KernelCache, LaunchOptions, Schedule, Target};

use tensors::Tensors;

fn device_under_test(seed: u64) -> Device {
    match std::env::var_os("TILE_DEVICE") {
        Some(_) => Device::best().unwrap(),
        None => Device::simulated(Target::Sm80, seed).unwrap(),
    }
}

fn launch(
    kernel: &Kernel,
    arguments: &[Argument<'_>],
    options: &LaunchOptions,
) -> Result<(), Error> {
    let (cache, trace) = (&KernelCache::new(), || Ok(kernel.clone()));
    // SAFETY: every window of these kernels is a whole tensor's, and the cache is this call's alone.
    unsafe {
        Call { cache, instance: TypeId::of::<()>(), constants: (), arguments, trace }
            .launch(options)
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// Whether the case was compared, rather than refused for a reason that the language gives.
fn check_case(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let specs = tensors::choose(&mut rng);
    let kernel = generate::kernel(&mut rng, &specs);
    let mut schedule = Schedule::default();
    schedule.warps = rng.bool().then(|| 1 << rng.usize(..5));
    schedule.stages = rng.bool().then(|| rng.usize(1..5));

    let run = |device: &Device| {
        let mut tensors = Tensors::new(device, &specs);
        tensors.with_arguments(|arguments| {
            launch(&kernel, arguments, &LaunchOptions::new([1]).schedule(schedule))
        })?;
        Ok(tensors.contents())
    };
    let failure = match (run(&Device::cpu()), run(&device_under_test(seed))) {
        (Err(Error::Compile(refusal)), _) if refusal.items()[0].kind == Mistake::Padding => {
            return false;
        }
        (_, Err(Error::Compile(refusal)))
            if [Mistake::Limit, Mistake::SharedMemory].contains(&refusal.items()[0].kind) =>
        {
            return false;
        }
        (Err(error), _) | (_, Err(error)) => error.to_string(),
        (Ok(expected), Ok(got)) => match tensors::first_difference(&expected, &got) {
            Some(difference) => difference,
            None => return true,
        },
    };
    panic!("seed {seed}: {failure}\n{schedule:?}\n{specs:?}\n{kernel}");
}

#[test]
fn random_kernels_agree_with_the_cpu() {
    let (first, cases) = (setting("TILE_FUZZ_SEED", 0), setting("TILE_FUZZ_CASES", 200));
    let compared = (first..first + cases).filter(|&seed| check_case(seed)).count() as u64;
    assert!(compared >= cases * 3 / 4, "only {compared} of {cases} kernels were compared");
}
