//! Turns tile IR into GPU code. It needs no device.
//!
//! ```text
//! schedule   warps, pipeline stages and block order, from the kernel's shapes
//! plan       a layout for every value, and the loads that loops fetch ahead
//! lower      tile ops into thread IR, which is simplified as it is made
//! thread     places in shared memory, then barriers
//! ptx        text
//! ```

mod code;
mod layout;
mod lower;
mod plan;
mod ptx;
mod schedule;
mod target;
mod tensor_map;
mod thread;

pub use code::{GpuCode, Slot, SlotSource};
pub use schedule::{Feature, Features, Schedule};
pub use target::Target;
pub use tensor_map::{Formula, MapArguments, MapAxis, TensorMap};
use tile_ir::passes::{
    fuse_multiply_adds, restart_fp8_sums, rotate_loops, split_edges, split_large_tiles,
};
use tile_ir::{Diagnostic, Diagnostics, Kernel, Lowered, Mistake};

use plan::Plan;
use schedule::Settings;
use thread::Program;

/// Compiles `kernel` for `target`. What `schedule` leaves open is chosen from the kernel's shapes.
pub fn compile(
    kernel: &Lowered,
    target: Target,
    schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    schedule
        .check()
        .and_then(|()| generate(&fuse_multiply_adds(kernel), target, *schedule))
        .map_err(|mistake| kernel.report([*mistake]))
}

fn generate(
    whole: &Lowered,
    target: Target,
    schedule: Schedule,
) -> Result<GpuCode, Box<Diagnostic>> {
    let settings = Settings::new(whole, target, schedule);
    let mut kernel = split_large_tiles(whole, settings.largest_tile());
    if settings.allows(Feature::Wgmma) {
        kernel = restart_fp8_sums(&kernel).unwrap_or(kernel);
    }
    let edges = settings.allows(Feature::Edges).then(|| split_edges(&kernel)).flatten();
    let has_edges = edges.is_some();
    kernel = edges.unwrap_or(kernel);
    // Only products that can stay in flight gain from a rotation.
    let overlaps = settings.allows(Feature::Overlap) && schedule.stages != Some(1);
    let rotated = overlaps.then(|| rotate_loops(&kernel)).flatten();
    let plan = match rotated.as_ref().map(|rotated| Plan::new(rotated, settings)) {
        Some(Ok(plan)) if plan.streams_every_product() => plan,
        _ => Plan::new(&kernel, settings)?,
    };
    let kernel = plan.kernel;
    let mut stages = schedule.stages.unwrap_or_else(|| schedule::choose_stages(&plan));
    loop {
        let mut program = lower::lower(&plan, stages)?;
        program.complete();
        let waits = settings.allows(Feature::Dependent).then_some(Feature::Dependent);
        let others = has_edges.then_some(Feature::Edges).into_iter().chain(waits);
        program.features = program.features.iter().chain(others).collect();
        if program.shared_bytes() <= target.shared_memory() {
            let used = Schedule {
                warps: Some(settings.warps),
                stages: Some(stages),
                group: Some(settings.group),
                ..schedule
            };
            return Ok(ptx::print(kernel, program, target, used));
        }
        // A second stage is worth more than any of these features, and a third is worth less.
        let spare = [Feature::TmaStore, Feature::Spread, Feature::Tma, Feature::Wgmma]
            .into_iter()
            .find(|&feature| program.features.contains(feature));
        match (spare, schedule.stages) {
            (_, None) if stages > 2 || stages == 2 && spare.is_none() => stages -= 1,
            (Some(feature), _) => return generate(whole, target, schedule.without(feature)),
            _ => return Err(out_of_shared_memory(kernel, &program, target, stages)),
        }
    }
}

fn out_of_shared_memory(
    kernel: &Kernel,
    program: &Program,
    target: Target,
    stages: usize,
) -> Box<Diagnostic> {
    let kib = |bytes: usize| bytes.div_ceil(1024);
    let mut buffers = program.buffers.clone();
    buffers.sort_by_key(|buffer| std::cmp::Reverse(buffer.bytes));
    let (needed, limit) = (kib(program.shared_bytes()), kib(target.shared_memory()));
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
