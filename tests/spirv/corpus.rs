//! Modules of many kernels, for devices with few features and with all.

use std::sync::LazyLock;

use tile_codegen::{GpuCode, Schedule, Target, VulkanProfile, compile_for_vulkan};
use tile_ir::{Diagnostics, Lowered};
use tile_kernel::Compiled;
use tile_kernel::prelude::*;

use crate::generate::{self, Tape};
use crate::profiles::{SUBGROUP_SIZES, poor, rich};
use crate::workload::Workload::{
    LayerNorm, Matmul, MatmulTransposed, Softmax, Transpose, VectorAdd,
};

const RANDOM_KERNELS: u64 = 36;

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

/// `None` if it is refused, as some are.
fn compile_random(seed: u64) -> Option<Compiled> {
    generate::case(&mut Tape::random(seed)).compile(Target::Sm80).ok()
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
