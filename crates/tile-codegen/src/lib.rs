//! Turns tile IR into GPU code. It needs no device.
//!
//! ```text
//! schedule   warps, pipeline stages and block order, from the kernel's shapes
//! plan       a layout for every value, and the loads that loops fetch ahead
//! lower      tile ops into thread IR, which is simplified as it is made
//! thread     places in shared memory, then barriers, then the names of registers
//! ptx        text, or
//! spirv      a module for Vulkan
//! ```

mod code;
mod layout;
mod lower;
mod machine;
mod plan;
mod ptx;
mod schedule;
mod spirv;
mod target;
mod tensor_map;
mod thread;
mod vulkan;

pub use code::{GpuCode, Slot, SlotSource};
pub use schedule::{Feature, Features, Schedule};
pub use target::Target;
pub use tensor_map::{Formula, MapArguments, MapAxis, TensorMap};
use tile_ir::passes::{
    fuse_multiply_adds, join_fields, restart_fp8_sums, rotate_loops, split_edges, split_large_tiles,
};
use tile_ir::{Diagnostic, Diagnostics, Dtype, Kernel, Lowered, Mistake};
pub use vulkan::{DeviceFeature, DeviceFeatures, MatrixShape, SpirVModule, VulkanProfile};

use machine::Machine;
use plan::Plan;
use schedule::Settings;
use thread::Program;

/// Compiles `kernel` for `target`. What `schedule` leaves open is chosen from the kernel's shapes.
pub fn compile(
    kernel: &Lowered,
    target: Target,
    schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    compile_for(kernel, target, Machine::of_target(target), schedule)
}

/// Compiles `kernel` to SPIR-V for the Vulkan device that `profile` describes.
pub fn compile_for_vulkan(
    kernel: &Lowered,
    profile: &VulkanProfile,
    schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    let machine = Machine::checked(profile).map_err(|mistake| kernel.report([*mistake]))?;
    compile_for(kernel, Target::SpirV, machine, schedule)
}

fn compile_for(
    kernel: &Lowered,
    target: Target,
    machine: Machine,
    schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    let fuses = machine.fuses(Dtype::F32) && machine.fuses(Dtype::F64);
    let fused = fuses.then(|| fuse_multiply_adds(kernel));
    schedule
        .check()
        .and_then(|()| generate(fused.as_ref().unwrap_or(kernel), target, machine, *schedule))
        .map_err(|mistake| kernel.report([*mistake]))
}

fn generate(
    whole: &Lowered,
    target: Target,
    machine: Machine,
    schedule: Schedule,
) -> Result<GpuCode, Box<Diagnostic>> {
    let settings = Settings::new(whole, target, machine, schedule);
    let mut kernel = split_large_tiles(whole, settings.largest_tile());
    kernel = join_fields(&kernel).unwrap_or(kernel);
    if settings.allows(Feature::Wgmma) {
        kernel = restart_fp8_sums(&kernel).unwrap_or(kernel);
    }
    let drops_masks = settings.allows(Feature::Edges);
    let split = |kernel: &Lowered| drops_masks.then(|| split_edges(kernel)).flatten();
    // Only products that can stay in flight gain from a rotation.
    let overlaps = settings.allows(Feature::Overlap) && schedule.stages != Some(1);
    let rotated = overlaps.then(|| rotate_loops(&kernel, drops_masks)).flatten();
    let rotated = rotated.map(|rotated| split(&rotated).unwrap_or(rotated));
    let edges = split(&kernel);
    let has_edges = edges.is_some();
    kernel = edges.unwrap_or(kernel);
    let plan = match rotated.as_ref().map(|rotated| Plan::new(rotated, settings)) {
        Some(Ok(plan)) if plan.streams_every_product() => plan,
        _ => Plan::new(&kernel, settings)?,
    };
    let kernel = plan.kernel;
    // On Vulkan, stages are only a limit.
    let wanted = schedule.stages.filter(|&stages| target != Target::SpirV || stages == 1);
    let mut stages = wanted.unwrap_or_else(|| schedule::choose_stages(&plan));
    loop {
        let mut program = lower::lower(&plan, stages)?;
        program.complete();
        let waits = settings.allows(Feature::Dependent).then_some(Feature::Dependent);
        let others = has_edges.then_some(Feature::Edges).into_iter().chain(waits);
        program.features = program.features.iter().chain(others).collect();
        if program.shared_bytes() <= machine.shared_bytes {
            let used = Schedule {
                warps: Some(settings.warps),
                stages: Some(stages),
                group: Some(settings.group),
                ..schedule
            };
            return match target {
                Target::SpirV => spirv::write(kernel, program, machine, used),
                _ => Ok(ptx::print(kernel, program, target, used)),
            };
        }
        // A second stage is worth more than any of these features, and a third is worth less.
        let spare = [
            Feature::TmaStore,
            Feature::Spread,
            Feature::Tma,
            Feature::Wgmma,
            Feature::Cooperative,
        ]
        .into_iter()
        .find(|&feature| program.features.contains(feature));
        match (spare, wanted) {
            (_, None) if stages > 2 || stages == 2 && spare.is_none() => stages -= 1,
            (Some(feature), _) => {
                return generate(whole, target, machine, schedule.without(feature));
            }
            _ => return Err(out_of_shared_memory(kernel, &program, &settings, stages)),
        }
    }
}

fn out_of_shared_memory(
    kernel: &Kernel,
    program: &Program,
    &Settings { target, machine, .. }: &Settings,
    stages: usize,
) -> Box<Diagnostic> {
    let kib = |bytes: usize| bytes.div_ceil(1024);
    let mut buffers = program.buffers.clone();
    buffers.sort_by_key(|buffer| std::cmp::Reverse(buffer.bytes));
    let (needed, limit) = (kib(program.shared_bytes()), kib(machine.shared_bytes));
    let message = format!(
        "`{}` needs {needed} KiB of shared memory, but {target} has {limit} KiB for a block",
        kernel.name
    );
    let label = |bytes| format!("this tile takes {} KiB", kib(bytes));
    let help = match stages {
        1 => "use smaller tiles".to_string(),
        _ => format!("use smaller tiles, or fewer than {stages} stages in the schedule"),
    };
    let mistake = Diagnostic::new(Mistake::SharedMemory, buffers[0].span, message)
        .label(label(buffers[0].bytes))
        .help(help);
    let others = buffers.iter().skip(1).take(2).filter(|buffer| buffer.bytes >= 1024);
    others.fold(mistake, |mistake, buffer| mistake.related(buffer.span, label(buffer.bytes))).into()
}
