//! Which instructions a device gets, and what it is refused.

use tile_codegen::{DeviceFeature, Feature, GpuCode, VulkanProfile};
use tile_kernel::prelude::*;

use crate::corpus::{compile_hazards, recompile};
use crate::profiles::{SUBGROUP_SIZES, poor, rich, without};
use crate::workload::Workload::{self, Matmul, Softmax, VectorAdd};

fn compile(workload: Workload, profile: &VulkanProfile) -> GpuCode {
    recompile(&workload.compile(Target::Sm80), profile).unwrap()
}

fn count(text: &str, instruction: &str) -> usize {
    text.matches(instruction).count()
}

#[test]
fn the_target_alone_means_the_default_profile() {
    let compiled = Softmax([8, 512]).compile(Target::SpirV);
    assert_eq!(compiled.text(), recompile(&compiled, &VulkanProfile::default()).unwrap().text);
}

#[test]
fn aligned_tensors_move_in_vectors() {
    let code = compile(VectorAdd(1 << 20), &VulkanProfile::default());
    let vectors = 1024 / 4 / code.threads;
    assert_eq!(count(&code.text, "Aligned 16"), 2 * vectors);
    assert_eq!(count(&code.text, "Aligned|NonPrivatePointer 16"), vectors);
    assert_eq!(count(&code.text, "Aligned"), 3 * vectors);
}

#[test]
fn a_reduction_shuffles_across_its_whole_subgroup() {
    for lanes in SUBGROUP_SIZES {
        let code = compile(Softmax([8, 1024]), &rich(lanes, 16));
        let subgroups = code.threads / lanes;
        // Past four subgroups, their results are shuffled too.
        let shuffled = lanes * if subgroups > 4 { subgroups.min(lanes) } else { 1 };
        let counts =
            ["OpGroupNonUniformShuffleXor", "OpControlBarrier"].map(|op| count(&code.text, op));
        assert_eq!(
            counts,
            [2 * shuffled.ilog2() as usize, 2 * usize::from(subgroups > 1)],
            "{lanes} lanes"
        );
    }
}

#[test]
fn an_accumulator_stays_in_matrices_throughout_its_loop() {
    let code = compile(Matmul([512, 512, 512]), &rich(32, 16));
    assert!(code.features.contains(Feature::Cooperative) && code.shared_bytes <= 32 * 1024);
    let (_, rest) = code.text.split_once("OpLoopMerge").unwrap();
    let (body, after) = rest.rsplit_once("OpCooperativeMatrixMulAddKHR").unwrap();
    let matrices = 128 * 128 / (16 * 16) / (code.threads / 32);
    assert_eq!(count(rest, "OpCooperativeMatrixMulAddKHR"), matrices);
    assert_eq!([body, after].map(|part| count(part, "OpCooperativeMatrixStoreKHR")), [0, matrices]);
    assert_eq!(count(body, "OpControlBarrier"), 2);
}

#[test]
fn without_matrices_a_product_is_multiply_adds_in_one_stage() {
    let code = compile(Matmul([512, 512, 512]), &poor(32));
    assert_eq!((code.schedule.stages, code.shared_bytes), (Some(1), 32 * 1024));
    assert_eq!(count(&code.text, " Fma "), 128 * 128 * 64 / code.threads);
}

#[test]
fn a_missing_feature_is_named_at_the_line_that_needs_it() {
    for (feature, line) in
        [(DeviceFeature::Float64, "f.load("), (DeviceFeature::Int64Atomics, "out.atomic_add(")]
    {
        let refusal = recompile(&compile_hazards(), &without(poor(32), &[feature])).unwrap_err();
        let text = refusal.to_string();
        assert!(text.contains(feature.name()) && text.contains(line), "{text}");
    }
}

#[test]
fn a_device_past_the_limits_is_refused() {
    let kernel = Matmul([512, 512, 512]).compile(Target::Sm80);
    let refusal = |profile| recompile(&kernel, &profile).unwrap_err().to_string();
    let small = VulkanProfile { shared_bytes: 16 * 1024, ..rich(32, 16) };
    assert!(refusal(small).contains("needs 32 KiB of shared memory, but spirv has 16 KiB"));
    for lanes in [0, 2, 24, 256] {
        assert!(refusal(poor(lanes)).contains(&format!("subgroups of {lanes} ")));
    }
}

#[test]
fn a_grid_fits_the_least_dispatch_limit() {
    let code = compile(VectorAdd(1 << 20), &VulkanProfile::default());
    for blocks in [1, 65_535, 65_536, 1 << 20, GpuCode::MAX_BLOCKS as u32] {
        let [columns, rows, layers] = code.hardware_grid(blocks, 1);
        assert!(columns.max(rows) <= 65_535 && layers == 1);
        assert!((blocks..blocks + rows).contains(&(columns * rows)), "{columns} by {rows}");
    }
}
