//! Runs a launch: one block at a time, its warps interleaved at random, each over all its lanes.
//!
//! Warps are independent agents. They meet only in `barriers`, and what one may assume of another's
//! accesses is held in its vector `clock`. A new way to synchronise is a new place where clocks
//! are handed over; the race check in `history` does not change.

mod access;
mod barriers;
mod block;
mod clock;
mod collective;
mod copies;
mod flow;
mod history;
mod registers;
mod step;
mod traffic;
mod transfer;

use crate::memory::GlobalMemory;
use crate::program::{Pc, Program, Row};
use crate::{Counts, Violation, ViolationKind};
use block::Block;

/// The arguments of a launch that has passed the driver's checks.
pub(crate) struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub params: &'a [u8],
    pub budget: u64,
}

/// Gives the counts of each instruction.
pub(crate) fn run(
    program: &Program,
    launch: &Launch,
    global: &mut GlobalMemory,
    rng: &mut fastrand::Rng,
) -> Result<Vec<Counts>, Box<Violation>> {
    let mut block = Block::new(program, launch, global);
    for index in shuffled(volume(launch.grid), rng) {
        block.run(coordinates(index, launch.grid), rng)?;
    }
    Ok(block.into_counts())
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
#[derive(Clone, Copy)]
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
    #[cold]
    fn fault(self, kind: ViolationKind) -> Box<Fault> {
        Box::new(Fault { kind, at: self, other: None })
    }

    #[cold]
    fn fault_against(self, other: Place, kind: ViolationKind) -> Box<Fault> {
        Box::new(Fault { kind, at: self, other: Some(other) })
    }
}
