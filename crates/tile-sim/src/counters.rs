//! What a launch did, counted for each instruction. These are proxies for speed, not times.

use std::fmt;
use std::iter::Sum;

use crate::{Function, Site};

/// Events summed over every block of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Instructions issued, one for each warp, even if its guard is false in every lane.
    pub warp_instructions: u64,
    /// Distinct 32-byte sectors of global memory in each warp's load, `cp.async` or atomic.
    pub sectors_loaded: u64,
    /// Distinct 32-byte sectors of global memory in each warp's store or atomic.
    pub sectors_stored: u64,
    /// Passes through the 32 banks of shared memory.
    pub shared_wavefronts: u64,
    /// The wavefronts that a conflict-free access of the same width would not need.
    pub bank_conflicts: u64,
    /// Block barriers completed: one for all the warps that meet. `bar.warp.sync` is not counted.
    pub barriers: u64,
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Counts>>(counts: I) -> Counts {
        counts.fold(Counts::default(), |a, b| Counts {
            warp_instructions: a.warp_instructions + b.warp_instructions,
            sectors_loaded: a.sectors_loaded + b.sectors_loaded,
            sectors_stored: a.sectors_stored + b.sectors_stored,
            shared_wavefronts: a.shared_wavefronts + b.shared_wavefronts,
            bank_conflicts: a.bank_conflicts + b.bank_conflicts,
            barriers: a.barriers + b.barriers,
        })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} warp instructions, ", self.warp_instructions)?;
        write!(f, "{} sectors loaded, {} stored, ", self.sectors_loaded, self.sectors_stored)?;
        write!(f, "{} shared wavefronts, ", self.shared_wavefronts)?;
        write!(f, "{} bank conflicts, {} barriers", self.bank_conflicts, self.barriers)
    }
}

/// The [`Counts`] of one launch, for each instruction of its function.
#[derive(Clone)]
pub struct Counters {
    pub(crate) function: Function,
    pub(crate) counts: Vec<Counts>,
}

impl Counters {
    /// The sum over all instructions.
    pub fn total(&self) -> Counts {
        self.sum_where(|_| true)
    }

    /// The sum over the chosen instructions: `|site| site.loop_depth > 0` picks those in loops.
    pub fn sum_where(&self, mut chosen: impl FnMut(&Site) -> bool) -> Counts {
        self.instructions().filter(|(site, _)| chosen(site)).map(|(_, counts)| counts).sum()
    }

    /// Every instruction in the order of the text, whether it ran or not.
    pub fn instructions(&self) -> impl Iterator<Item = (&Site, Counts)> {
        self.function.program().sites.iter().zip(self.counts.iter().copied())
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Counters").field(&self.function.name()).field(&self.total()).finish()
    }
}
