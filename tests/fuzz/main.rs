//! Kernels built straight as IR, to hold every device to the meaning that the reference gives them.
//!
//! They run on the CPU and the simulator, or on `TILE_DEVICE`. `TILE_FUZZ_SEED` is the first random kernel's
//! seed, and `TILE_FUZZ_CASES` their number.

mod approximate;
mod elementwise;
mod generate;
mod tensors;

use std::any::TypeId;

use fastrand::Rng;
use tile_codegen::Feature;
use tile_ir::{Kernel, Mistake, Scalar, Stage, reference};
use tile_runtime::{Argument, Call, Device, Error, KernelCache, LaunchOptions, Schedule, Target};

use tensors::{Spec, Tensors};

/// The refusals that the language allows.
const REFUSALS: [Mistake; 3] = [Mistake::Padding, Mistake::Limit, Mistake::SharedMemory];

fn devices(seed: u64) -> Vec<Device> {
    match std::env::var_os("TILE_DEVICE") {
        Some(_) => vec![Device::best().unwrap()],
        None => {
            let other = [Target::Sm80, Target::Sm80, Target::Sm75, Target::Sm89, Target::Sm120]
                [seed as usize % 5];
            let simulated =
                [other, Target::Sm90a].map(|target| Device::simulated(target, seed).unwrap());
            [Device::cpu()].into_iter().chain(simulated).collect()
        }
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
    let for_tensor_cores = seed.is_multiple_of(3);
    let specs = tensors::choose(&mut rng, for_tensor_cores);
    let kernel = generate::kernel(&mut rng, &specs, for_tensor_cores);
    let mut schedule = Schedule::default();
    schedule.warps = rng.bool().then(|| 1 << rng.usize(..5));
    schedule.stages = rng.bool().then(|| rng.usize(1..5));

    schedule.disabled = Feature::ALL.iter().copied().filter(|_| rng.u8(..8) == 0).collect();

    let mut expected = None;
    for device in devices(seed) {
        let mut tensors = Tensors::new(&device, &specs);
        let options = LaunchOptions::new([1]).schedule(schedule);
        let failure = match tensors.with_arguments(|arguments| launch(&kernel, arguments, &options))
        {
            Err(Error::Compile(refusal)) if REFUSALS.contains(&refusal.items()[0].kind) => {
                return false;
            }
            Err(error) => Some(error.to_string()),
            Ok(()) => tensors::first_difference(
                expected.get_or_insert_with(|| interpret(&kernel, &specs)),
                &tensors.contents(),
            ),
        };
        if let Some(failure) = failure {
            panic!(
                "seed {seed} on {}: {failure}\n{schedule:?}\n{specs:?}\n{kernel}",
                device.name()
            );
        }
    }
    true
}

fn interpret(kernel: &Kernel, specs: &[Spec]) -> Vec<Vec<f64>> {
    let mut arguments: Vec<_> = specs.iter().map(Spec::for_reference).collect();
    reference::run(kernel, Stage::Traced, [1; 3], &mut arguments);
    let contents = |argument| match argument {
        reference::Argument::Tensor(tensor) => {
            tensor.elements.into_iter().map(Scalar::to_f64).collect()
        }
        reference::Argument::Scalar(_) => unreachable!("every argument is a tensor"),
    };
    arguments.into_iter().map(contents).collect()
}

#[test]
fn random_kernels_agree_with_the_reference() {
    let (first, cases) = (setting("TILE_FUZZ_SEED", 0), setting("TILE_FUZZ_CASES", 200));
    let compared = (first..first + cases).filter(|&seed| check_case(seed)).count() as u64;
    assert!(compared >= cases * 3 / 4, "only {compared} of {cases} kernels were compared");
}
