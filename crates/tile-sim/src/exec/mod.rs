//! Runs a launch: one cluster at a time, its warps interleaved at random, each over all its lanes.
//!
//! Warps are independent agents, numbered across the cluster. What one may assume of another's
//! accesses is held in its vector `clock`. Each way to synchronise is a place where clocks are
//! handed over; the checks in `ledger` are the same for all.
//!
//! Asynchronous work moves its data when it is issued, and owns that memory until it is known to
//! be complete. So one run covers every moment at which the data could have moved.

mod access;
mod barriers;
mod bulk;
mod claims;
mod clock;
mod cluster;
mod collective;
mod copies;
mod flow;
mod history;
mod inputs;
mod ledger;
mod lifetimes;
mod mbarriers;
mod product;
mod proxy;
mod registers;
mod step;
mod traffic;
mod transfer;
mod waits;
mod wgmma;

use crate::memory::GlobalMemory;
use crate::program::{Pc, Program, Row, WARP_SIZE, in_block, owner};
use crate::{Counts, Violation, ViolationKind};
use cluster::Cluster;

/// The arguments of a launch that has passed the driver's checks.
pub(crate) struct Launch<'a> {
    pub grid: [u32; 3],
    pub cluster: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub params: &'a [u8],
    pub budget: u64,
    pub lenient: bool,
}

impl Launch<'_> {
    /// The clusters along each axis.
    fn clusters(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// The index in the grid of one block of a cluster.
    fn block_index(&self, cluster: [u32; 3], rank: usize) -> [u32; 3] {
        let within = coordinates(rank as u64, self.cluster);
        [0, 1, 2].map(|axis| cluster[axis] * self.cluster[axis] + within[axis])
    }

    fn team(&self) -> Team {
        let warps_per_block = (volume(self.block) as usize).div_ceil(WARP_SIZE);
        Team { blocks: volume(self.cluster) as usize, warps_per_block }
    }
}

/// The size of a cluster, and the numbers of the agents in it. Its warps come first.
#[derive(Clone, Copy)]
struct Team {
    blocks: usize,
    warps_per_block: usize,
}

impl Team {
    fn warps(self) -> usize {
        self.blocks * self.warps_per_block
    }

    fn rank(self, warp: usize) -> usize {
        warp / self.warps_per_block
    }

    fn warps_of(self, rank: usize) -> std::ops::Range<usize> {
        rank * self.warps_per_block..(rank + 1) * self.warps_per_block
    }

    /// The agent whose time counts a warp's groups of `wgmma`.
    fn tensor_core(self, warp: usize) -> usize {
        self.warps() + warp
    }

    /// The agent whose one act is to start every block.
    fn starter(self) -> usize {
        2 * self.warps()
    }

    /// An agent whose time counts the phases of an mbarrier.
    fn mbarrier(self, index: usize) -> usize {
        self.starter() + 1 + index
    }
}

/// Gives the counts of each instruction.
pub(crate) fn run(
    program: &Program,
    launch: &Launch,
    global: &mut GlobalMemory,
    rng: &mut fastrand::Rng,
) -> Result<Vec<Counts>, Box<Violation>> {
    let mut cluster = Cluster::new(program, launch, global);
    for index in shuffled(volume(launch.clusters()), rng) {
        cluster.run(coordinates(index, launch.clusters()), rng)?;
    }
    Ok(cluster.into_counts())
}

pub(crate) fn volume(sides: [u32; 3]) -> u64 {
    sides.into_iter().fold(1, |product, side| u64::saturating_mul(product, side.into()))
}

fn coordinates(index: u64, sides: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sides.map(u64::from);
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

/// Every number below `count`, by a random stride from a random start. A grid may be too large
/// to list.
fn shuffled(count: u64, rng: &mut fastrand::Rng) -> impl Iterator<Item = u64> + use<> {
    fn coprime(a: u64, b: u64) -> bool {
        if b == 0 { a == 1 } else { coprime(b, a % b) }
    }
    let mut stride = rng.u64(1..=count);
    while !coprime(stride, count) {
        stride += 1;
    }
    let mut index = rng.u64(..count);
    (0..count).map(move |_| {
        index = (index + stride) % count;
        index
    })
}

/// A set of the lanes of a warp.
type Lanes = u32;

const ALL_LANES: Lanes = Lanes::MAX;

fn each(mut lanes: Lanes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| first(lanes));
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

fn first(lanes: Lanes) -> usize {
    lanes.trailing_zeros() as usize
}

fn lanes_where(row: &Row, test: impl Fn(u64) -> bool) -> Lanes {
    row.iter().enumerate().fold(0, |lanes, (lane, &value)| lanes | Lanes::from(test(value)) << lane)
}

/// A thread at an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    warp: usize,
    lane: usize,
    pc: Pc,
}

/// A violation, before names are put to it.
struct Fault {
    kind: ViolationKind,
    at: Place,
    other: Option<Place>,
}

type Outcome<T = ()> = Result<T, Box<Fault>>;

impl Place {
    /// Refuses an operand unless a rule `holds`.
    fn require(self, holds: bool, reason: &'static str) -> Outcome {
        if holds { Ok(()) } else { Err(self.fault(ViolationKind::InvalidOperand { reason })) }
    }

    #[cold]
    fn fault(self, kind: ViolationKind) -> Box<Fault> {
        Box::new(Fault { kind, at: self, other: None })
    }

    #[cold]
    fn fault_against(self, other: Place, kind: ViolationKind) -> Box<Fault> {
        Box::new(Fault { kind, at: self, other: Some(other) })
    }
}
