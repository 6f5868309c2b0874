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
mod thread;

pub use code::{GpuCode, Slot, SlotSource};
pub use schedule::Schedule;
pub use target::Target;
use tile_ir::passes::split_large_tiles;
use tile_ir::{Diagnostic, Diagnostics, Kernel, Lowered, Mistake};

use plan::Plan;
use thread::Program;

/// Compiles `kernel` for `target`. What `schedule` leaves open is chosen from the kernel's shapes.
pub fn compile(
    kernel: &Lowered,
    target: Target,
    schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    let generate = || {
        schedule.check()?;
        let kernel = &split_large_tiles(kernel, schedule.largest_tile());
        let warps = schedule.warps.unwrap_or_else(|| schedule::choose_warps(kernel));
        let plan = Plan::new(kernel, layout::LANE_BITS + layout::bits_for(warps))?;
        let group = schedule.group.unwrap_or_else(|| schedule::choose_group(kernel));
        let mut stages = schedule.stages.unwrap_or_else(|| schedule::choose_stages(&plan, target));
        loop {
            let mut program = lower::lower(&plan, stages, group)?;
            program.complete();
            if program.shared_bytes() <= target.shared_memory() {
                let used =
                    Schedule { warps: Some(warps), stages: Some(stages), group: Some(group) };
                return Ok(ptx::print(kernel, &program, target, used));
            }
            if stages == 1 || schedule.stages.is_some() {
                return Err(out_of_shared_memory(kernel, &program, target, stages));
            }
            stages -= 1;
        }
    };
    generate().map_err(|mistake: Box<Diagnostic>| kernel.report([*mistake]))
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
