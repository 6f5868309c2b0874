//! What a search tells: as it goes, and at its end.

use std::fmt;
use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use crate::Schedule;

/// What `tune!` launched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned<V> {
    /// The chosen value of the tuned constant, or a tuple if there are several.
    pub constants: V,
    /// The chosen schedule.
    pub schedule: Schedule,
    /// All that this call tried: nothing, if the choice was remembered.
    pub trials: Vec<Trial>,
}

/// One candidate with one schedule. `Display` prints it on a line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its constants and what its schedule sets, as in `(bm, bn) = (64, 128), 8 warps`.
    pub name: String,
    /// Its schedule.
    pub schedule: Schedule,
    /// What came of it.
    pub verdict: Verdict,
}

/// What came of a [`Trial`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The least time of its runs on the CPU or a real GPU.
    Time(Duration),
    /// The warp instructions that a simulated GPU ran. This is no measure of a real one's speed.
    SimulatedInstructions(u64),
    /// It is past this limit, and was dropped.
    DoesNotFit(String),
    /// It has the code of an earlier trial, and was dropped.
    SameCode,
}

impl Verdict {
    /// Less is better. One search has only one unit.
    pub(super) fn cost(&self) -> Option<u128> {
        match *self {
            Verdict::Time(time) => Some(time.as_nanos()),
            Verdict::SimulatedInstructions(count) => Some(count.into()),
            Verdict::DoesNotFit(_) | Verdict::SameCode => None,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Time(time) => write!(f, "{time:.1?}"),
            Verdict::SimulatedInstructions(count) => write!(f, "{count} simulated instructions"),
            Verdict::DoesNotFit(limit) => write!(f, "does not fit: {limit}"),
            Verdict::SameCode => f.write_str("the same code as an earlier trial"),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.verdict)
    }
}

/// A trial's name.
pub(super) fn name(constants: String, schedule: Schedule) -> String {
    let set = [
        (schedule.warps, "warps"),
        (schedule.stages, "stages"),
        (schedule.group, "blocks a group"),
    ];
    let set = set.into_iter().filter_map(|(count, what)| Some(format!(", {} {what}", count?)));
    let disabled = schedule.disabled.iter().map(|feature| format!(", no {}", feature.name()));
    [constants].into_iter().chain(set).chain(disabled).collect()
}

/// Gives events, and on a terminal keeps one line up to date, which it clears when dropped.
pub(super) struct Progress {
    kernel: String,
    /// The characters on that line.
    shown: usize,
}

impl Progress {
    pub fn new(kernel: String) -> Progress {
        Progress { kernel, shown: 0 }
    }

    pub fn compiling(&mut self, count: usize) {
        tracing::info!(target: "tile_kernel::tune", kernel = self.kernel, count, "compiling trials");
        self.show(&format!("tuning {}: compiling {count} trials", self.kernel));
    }

    pub fn tried(&mut self, trial: &Trial, done: usize, total: usize) {
        let kernel = &self.kernel;
        tracing::info!(target: "tile_kernel::tune", kernel, %trial, done, total, "tried");
        self.show(&format!("tuning {kernel}: tried {done} of {total}"));
    }

    pub fn chose(&self, trial: &Trial) {
        tracing::info!(target: "tile_kernel::tune", kernel = self.kernel, %trial, "chose");
    }

    fn show(&mut self, line: &str) {
        if stderr().is_terminal() {
            // Progress that cannot be shown is no reason to stop.
            let _ = write!(stderr(), "\r{line:<0$}\r", self.shown);
            self.shown = line.chars().count();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.show("");
    }
}
