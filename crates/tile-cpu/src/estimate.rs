//! Rough sizes of a plan's work, which decide how many threads to use and how fast to prefetch.

use crate::kernels::{LANES, LINE};
use crate::plan::{Step, Sweep};

/// A loop's trip count is not known here, and wasting threads costs less than wanting them.
const TRIPS: u64 = 64;

/// What one block does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub cycles: u64,
    /// The cache lines that it loads and stores.
    lines: u64,
    reduces: bool,
    /// Whether it has a loop, and so may take far longer.
    pub loops: bool,
}

impl Estimate {
    pub fn of(steps: &[Step]) -> Estimate {
        steps.iter().map(Estimate::of_step).fold(Estimate::default(), |sum, step| Estimate {
            cycles: sum.cycles.saturating_add(step.cycles),
            lines: sum.lines.saturating_add(step.lines),
            reduces: sum.reduces || step.reduces,
            loops: sum.loops || step.loops,
        })
    }

    fn of_step(step: &Step) -> Estimate {
        let work = |cycles: usize| Estimate { cycles: cycles as u64, ..Estimate::default() };
        match step {
            Step::Expect(window) => {
                Estimate { lines: window.access.bytes.div_ceil(LINE) as u64, ..work(4) }
            }
            Step::Sweep(sweep) => {
                Estimate { reduces: sweep.reduction.is_some(), ..work(sweep_cycles(sweep)) }
            }
            Step::Mma(mma) => work(
                mma.extents.iter().chain(&mma.batch).product::<usize>() * mma.size / (2 * LINE),
            ),
            Step::Routine(call) => work(call.0.cycles),
            Step::If { then, otherwise, .. } => {
                let [then, otherwise] = [then, otherwise].map(|arm| Estimate::of(arm));
                Estimate {
                    cycles: then.cycles.midpoint(otherwise.cycles),
                    lines: then.lines.midpoint(otherwise.lines),
                    reduces: then.reduces || otherwise.reduces,
                    loops: then.loops || otherwise.loops,
                }
            }
            Step::While { body, .. } => {
                let Estimate { cycles, lines, reduces, .. } = Estimate::of(body);
                Estimate {
                    cycles: cycles.saturating_mul(TRIPS),
                    lines: lines.saturating_mul(TRIPS),
                    reduces,
                    loops: true,
                }
            }
            Step::Scalar(_) => work(1),
            _ => work(4),
        }
    }

    /// The cycles of a block, allowing for its memory coming from an outer cache.
    pub fn cycles_with_memory(self) -> u64 {
        self.cycles.saturating_add(self.lines.saturating_mul(2)).saturating_add(100)
    }

    /// Whether it reduces, and then passes over its tiles again for long enough to leave memory idle.
    pub fn leaves_memory_idle(self) -> bool {
        self.reduces && self.cycles >= self.lines.saturating_mul(2)
    }

    /// The lines to prefetch in each 256 cycles, so as to be done a little early.
    pub fn pace(self) -> usize {
        self.lines.saturating_mul(320).div_ceil(self.cycles.max(1)).min(1 << 12) as usize
    }
}

fn sweep_cycles(sweep: &Sweep) -> usize {
    let calls: usize = sweep.calls.iter().map(|call| call.kernel.cycles).sum();
    let chunks = sweep.shape.iter().product::<usize>().div_ceil(LANES);
    chunks * (calls + usize::from(sweep.reduction.is_some()))
}
