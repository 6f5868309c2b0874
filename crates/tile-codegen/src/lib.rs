//! Turns tile IR into GPU code. It needs no device.

mod code;
mod schedule;
mod target;

pub use code::{GpuCode, Slot, SlotSource};
pub use schedule::Schedule;
pub use target::Target;

use tile_ir::{Diagnostic, Diagnostics, Lowered, Mistake, Span};

/// Compiles `kernel` for `target`. What `schedule` leaves open is chosen from the kernel's shapes.
pub fn compile(
    kernel: &Lowered,
    target: Target,
    _schedule: &Schedule,
) -> Result<GpuCode, Diagnostics> {
    Err(kernel.report([Diagnostic::new(
        Mistake::Limit,
        Span::UNKNOWN,
        format!("no back end for {target}"),
    )]))
}
