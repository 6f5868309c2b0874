//! How a kernel is laid onto a GPU. A schedule changes speed, never meaning.

mod features;
mod settings;

pub use features::{Feature, Features};
pub(crate) use settings::{Settings, choose_stages};
use tile_ir::{Diagnostic, Mistake, Span};

/// The choices of a schedule. Each one left as `None` is made from the kernel's shapes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Schedule {
    /// Warps of a block that compute: a power of two from 1 to 32. On Vulkan too a warp is 32
    /// threads, and the count is brought within what the device can run.
    pub warps: Option<usize>,
    /// Copies of each `mma` operand that a loop keeps in shared memory, from 1 to 8. All but one
    /// are being fetched for later iterations. Vulkan keeps at most two, and one if two do not fit.
    pub stages: Option<usize>,
    /// How many blocks along grid axis 0 start before axis 1 advances, from 1 to 1024. Blocks that
    /// run together then share more of their inputs in the L2 cache.
    pub group: Option<usize>,
    /// The features not to use.
    pub disabled: Features,
}

impl Schedule {
    /// This schedule with [`Schedule::warps`] set.
    pub fn with_warps(self, warps: usize) -> Schedule {
        Schedule { warps: Some(warps), ..self }
    }

    /// This schedule with [`Schedule::stages`] set.
    pub fn with_stages(self, stages: usize) -> Schedule {
        Schedule { stages: Some(stages), ..self }
    }

    /// This schedule with [`Schedule::group`] set.
    pub fn with_group(self, group: usize) -> Schedule {
        Schedule { group: Some(group), ..self }
    }

    /// This schedule with `feature` switched off.
    pub fn without(self, feature: Feature) -> Schedule {
        Schedule { disabled: self.disabled.with(feature), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Box<Diagnostic>> {
        let refuse = |name: &str, value: usize, allowed: &str| {
            let message = format!("the schedule has `{name}` = {value}, but it must be {allowed}");
            Err(Diagnostic::new(Mistake::Limit, Span::UNKNOWN, message).into())
        };
        match *self {
            Schedule { warps: Some(warps), .. } if !warps.is_power_of_two() || warps > 32 => {
                refuse("warps", warps, "1, 2, 4, 8, 16 or 32")
            }
            Schedule { stages: Some(stages), .. } if !(1..=8).contains(&stages) => {
                refuse("stages", stages, "from 1 to 8")
            }
            Schedule { group: Some(group), .. } if !(1..=1024).contains(&group) => {
                refuse("group", group, "from 1 to 1024")
            }
            _ => Ok(()),
        }
    }
}
