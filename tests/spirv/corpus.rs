//! Modules of many kernels, for devices with few features and with all.

use std::any::TypeId;
use std::sync::LazyLock;

use fastrand::Rng;
use tile_codegen::{
    DeviceFeature, GpuCode, MatrixShape, Schedule, Target, VulkanProfile, compile_for_vulkan,
};
use tile_ir::{Diagnostics, Dtype, Lowered};
use tile_kernel::Compiled;
use tile_kernel::prelude::*;
use tile_runtime::{Call, CompileOptions, KernelCache};

use crate::workload::Workload::{
    LayerNorm, Matmul, MatmulTransposed, Softmax, Transpose, VectorAdd,
};
use crate::{generate, tensors};

pub const SUBGROUP_SIZES: [usize; 6] = [4, 8, 16, 32, 64, 128];

const RANDOM_KERNELS: u64 = 36;

/// A device with every feature, and cooperative matrices of this many rows and columns.
pub fn rich(subgroup_size: usize, extent: usize) -> VulkanProfile {
    let shape =
        |(operand, sum, depth)| MatrixShape { rows: extent, columns: extent, depth, operand, sum };
    let types = [(Dtype::F16, Dtype::F32, extent), (Dtype::I8, Dtype::I32, 2 * extent)];
    VulkanProfile {
        subgroup_size,
        features: DeviceFeature::ALL.iter().copied().collect(),
        matrices: types.map(shape).into(),
        ..VulkanProfile::default()
    }
}

/// `profile` less these features.
pub fn without(profile: VulkanProfile, lacked: &[DeviceFeature]) -> VulkanProfile {
    let features = profile.features.iter().filter(|feature| !lacked.contains(feature)).collect();
    VulkanProfile { features, ..profile }
}

/// A device for which all that can be emulated must be.
pub fn poor(subgroup_size: usize) -> VulkanProfile {
    let small = VulkanProfile {
        subgroup_size,
        push_constant_bytes: 16,
        mishandles_64_bits: true,
        ..VulkanProfile::default()
    };
    without(small, &[DeviceFeature::Storage8, DeviceFeature::Storage16])
}

/// The kernel of `compiled`, with the same facts, for `profile`.
pub fn recompile(compiled: &Compiled, profile: &VulkanProfile) -> Result<GpuCode, Diagnostics> {
    compile_for_vulkan(&Lowered::new(compiled.ir().clone())?, profile, &Schedule::default())
}

#[tile_fn]
fn integer_hazards<T: Integer>(x: Tile<i64>, y: Tile<i64>, f: Tile<f64>) -> Tile<i64> {
    let (x, y) = (x.cast::<T>(), y.cast::<T>());
    let converted = f.cast::<T>() ^ f.cast::<f32>().cast::<T>();
    ((x / y) ^ (x % y) ^ (x << y) ^ (x >> y) ^ converted).cast::<i64>()
}

#[tile_fn]
fn float_hazards<T: Float>(x: Tile<i64>, f: Tile<f64>) -> Tile<f64> {
    let (x, y) = (x.cast::<T>(), f.cast::<T>());
    let rough = y.ln_approx() + y.sqrt_approx() + y.rsqrt_approx() + y.exp_approx();
    ((x / y).min(x % y).max(y.sqrt()) + rough).cast::<f64>()
}

#[tile_kernel]
fn hazards(
    x: &Tensor<i64, 1>,
    f: &Tensor<f64, 1>,
    bytes: &mut Tensor<u8, 1>,
    out: &mut Tensor<f64, 1>,
) {
    let (x, y, f) = (x.load([0], [32]), x.load([1], [32]), f.load([0], [32]));
    let signed = integer_hazards::<i8>(x, y, f)
        + integer_hazards::<i32>(x, y, f)
        + integer_hazards::<i64>(x, y, f);
    let unsigned = integer_hazards::<u16>(x, y, f)
        + integer_hazards::<u32>(x, y, f)
        + integer_hazards::<u64>(x, y, f);
    let floats =
        float_hazards::<f16>(x, f) + float_hazards::<f32>(x, f) + float_hazards::<f64>(x, f);
    bytes.store([0], (signed + unsigned).cast::<u8>());
    let _ = out.atomic_add([arange(32)], floats);
}

/// A kernel with every operation that SPIR-V leaves partly undefined.
pub fn compile_hazards() -> Compiled {
    let device = Device::cpu();
    let (x, f) = (Tensor::zeros(&device, [63]).unwrap(), Tensor::zeros(&device, [31]).unwrap());
    let (mut bytes, mut out) =
        (Tensor::zeros(&device, [31]).unwrap(), Tensor::zeros(&device, [31]).unwrap());
    compile!(hazards(&x, &f, &mut bytes, &mut out), target = Target::SpirV).unwrap()
}

/// `None` if it is refused, as some are too large.
fn compile_random(seed: u64) -> Option<Compiled> {
    let (mut rng, for_products) = (Rng::with_seed(seed), seed.is_multiple_of(3));
    let specs = tensors::choose(&mut rng, for_products);
    let kernel = generate::kernel(&mut rng, &specs, for_products);
    let (cache, trace) = (&KernelCache::new(), || Ok(kernel.clone()));
    tensors::Tensors::new(&Device::cpu(), &specs).with_arguments(|arguments| {
        let call = Call { cache, instance: TypeId::of::<()>(), constants: (), arguments, trace };
        call.compile(&CompileOptions::new(Target::Sm80)).ok()
    })
}

/// Each module, with words that say where it came from.
pub static MODULES: LazyLock<Vec<(String, GpuCode)>> = LazyLock::new(|| {
    let workloads = [
        VectorAdd(1 << 20),
        Softmax([100, 1000]),
        LayerNorm([100, 768]),
        Transpose([300, 200]),
        Matmul([256, 256, 256]),
        MatmulTransposed([250, 264, 250]),
    ];
    let mut kernels = vec![("hazards".to_string(), compile_hazards())];
    kernels.extend(workloads.map(|work| (format!("{work:?}"), work.compile(Target::Sm80))));
    let required = kernels.len();
    let random = |seed| Some((format!("seed {seed}"), compile_random(seed)?));
    kernels.extend((0..RANDOM_KERNELS).filter_map(random));

    let mut modules = Vec::new();
    for (index, (name, kernel)) in kernels.iter().enumerate() {
        let lanes = SUBGROUP_SIZES[index / 2 % SUBGROUP_SIZES.len()];
        for profile in [rich(lanes, 8 << (index % 2)), poor(lanes)] {
            match recompile(kernel, &profile) {
                Ok(code) => modules.push((format!("{name} for {profile:?}"), code)),
                Err(refusal) => assert!(index >= required, "{name}: {refusal}"),
            }
        }
    }
    assert!(modules.len() as u64 > RANDOM_KERNELS * 3 / 2, "only {} modules", modules.len());
    modules
});
